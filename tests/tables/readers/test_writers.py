"""Workbooks, Parquet files and archives as other programs write them."""

import datetime as dt
import io
import struct
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from ensemblery.tables import read_frame
from ensemblery.tables.readers.floats import widen_floats
from pyarrow import parquet

from .test_formats import make_workbook

SALES = [["store", "units", "y"], *([f"S{index % 5}", 10 + index, "ab"[index % 2]] for index in range(20))]
NOTES = [["Title", "Store sales"], ["Source", "Till export"], ["Rows", 20], ["Updated", "Every month"]]
DICTIONARY = [["column", "type", "width"], ["store", "text", 2], ["units", "number", 2], ["y", "text", 1]]


def write_parquet(table, **options):
    parquet.write_table(table, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("sheets", "expected_sheet"),
    [
        ({"Notes": NOTES, "Sales": SALES}, "Sales"),
        ({"Sheet1": NOTES, "Sheet2": DICTIONARY, "Sheet3": SALES}, "Sheet3"),
        ({"Read me": NOTES, "Sales": SALES[:2]}, "Sales"),
        ({"January": SALES[:4], "February": SALES}, "January"),
        ({"Notes": SALES, "Lookup": DICTIONARY}, "Notes"),
        ({"Sales": SALES[:2], "Notes": NOTES}, "Sales"),
    ],
)
def test_first_sheet_with_a_table_is_read(read_content, sheets, expected_sheet):
    assert read_content(make_workbook(**sheets)).profile.reading.sheet == expected_sheet


def test_reader_version_1_reads_the_first_sheet(read_content):
    assert read_content(make_workbook(Notes=NOTES, Sales=SALES), reader_version=1).profile.reading.sheet == "Notes"


def test_scoring_reads_the_sheet_with_the_input_columns(make_training_set, write_file):
    training_set = make_training_set(make_workbook(Sales=SALES))
    path = write_file(make_workbook(Prices=[["a", "b"], [1, 2], [3, 4]], Sales=SALES[:2]))
    np.testing.assert_array_equal(training_set.schema.encode_file(path)[0], training_set.values[:1])


def test_merged_cells_of_ods_fill_their_rows(read_rows):
    def make_row(*cells):
        empty_cells = '<table:table-cell table:number-columns-repeated="2"/>'
        return f"<table:table-row>{empty_cells}{''.join(cells)}</table:table-row>"

    def make_cell(text, row_span=1):
        attributes = f'office:value-type="string" table:number-rows-spanned="{row_span}"'
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    rows = [
        '<table:table-row table:number-rows-repeated="3"><table:table-cell/></table:table-row>',
        make_row(make_cell("land"), make_cell("n")),
        make_row(make_cell("Peru", 2), make_cell(1)),
        make_row("<table:covered-table-cell/>", make_cell(2, 2)),
        make_row("<table:table-cell/>", "<table:covered-table-cell/>"),
        make_row(make_cell("Chad"), make_cell(4)),
    ]
    prefixes = ("office", "table", "text")
    namespaces = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in prefixes)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {namespaces}><office:body><office:spreadsheet><table:table table:name="data">'
            f"{''.join(rows)}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    values = [tuple(row.values()) for row in read_rows(buffer.getvalue())]
    assert values == [("Peru", 1), ("Peru", 2), (None, 2), ("Chad", 4)]


def test_only_an_unnamed_index_is_dropped(read_content):
    frame = pd.concat([pd.DataFrame({"x": [1, 2]})] * 2)
    assert list(read_content(frame.to_parquet()).columns) == ["x"]
    assert list(read_content(frame.rename_axis("shop").to_parquet()).columns) == ["x", "shop"]
    assert list(read_content(frame.to_parquet(), reader_version=1).columns) == ["x", "__index_level_0__"]


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s"])
def test_parquet_periods_are_their_start_dates(read_rows, frequency):
    periods = pd.Series(pd.PeriodIndex(["2024-03-25 14:30:05", None, "1961-12-31"], freq=frequency))
    expected_rows = read_frame({"at": periods.dt.start_time}).preview_rows(3)
    assert read_rows(periods.to_frame("at").to_parquet()) == expected_rows


def test_int96_timestamps_do_not_overflow(read_rows):
    table = pa.table({"to": [dt.datetime(1600, 1, 1), dt.datetime(9999, 12, 31)]})
    content = write_parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_rows(content) == [{"to": "1600-01-01"}, {"to": "9999-12-31"}]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_narrow_floats_are_their_shortest_decimals(read_rows, dtype):
    frame = pd.DataFrame({"x": np.array([0.1, np.nan, 2.7], dtype)})
    assert read_rows(frame.to_parquet()) == read_frame(frame).preview_rows(3) == [{"x": 0.1}, {"x": None}, {"x": 2.7}]
    assert read_rows(frame.to_parquet(), reader_version=1)[0] == {"x": float(frame.x[0])}


def test_widened_floats_equal_their_parsed_text():
    random_bits = np.random.default_rng(0).integers(2**32, size=100_000, dtype=np.uint32)
    powers_of_two = np.arange(256, dtype=np.uint32) << 23
    values = np.concatenate([random_bits, powers_of_two, powers_of_two - 1]).view(np.float32)
    np.testing.assert_array_equal(widen_floats(values), values.astype(str).astype(np.float64))


@pytest.mark.parametrize("method", [0, 9, 12, 14, 93, 98])
@pytest.mark.parametrize("names", [["sales.csv"], ["xl/worksheets/sheet1.xml", "[Content_Types].xml"]])
def test_zip_with_a_wrong_method_is_rejected(get_read_error, names, method):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, str(SALES))
    content = bytearray(buffer.getvalue())
    struct.pack_into("<H", content, 8, method)  # local file header
    struct.pack_into("<H", content, content.index(b"PK\x01\x02") + 10, method)  # central directory
    assert "damaged" in str(get_read_error(bytes(content)))
