"""Workbooks, JSON, Parquet and frames."""

import contextvars
import datetime as dt
import decimal
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from ensemblery.errors import InputError
from ensemblery.tables import ColumnRoles, ReadOptions, limits, prepare_training_set, read_frame
from ensemblery.tables.readers import flat_json, json_files
from pyarrow import parquet

RECORDS = [
    {"zip": "00731", "price": 1.234, "day": "2024-03-25", "member": True, "y": 1},
    {"zip": "10115", "price": None, "day": "2024-03-04", "member": False, "y": 2},
]
FRAME = pd.DataFrame(RECORDS)
DATETIME_FRAME = FRAME.assign(day=pd.to_datetime(FRAME["day"]))
CELLS = [
    list(FRAME),
    *([None if pd.isna(cell) else cell for cell in row] for row in DATETIME_FRAME.itertuples(index=False)),
]


def make_workbook(merged_ranges=(), **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged_ranges:
            sheet.merge_cells(cells)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def make_parquet(**columns):
    parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


FILES = {
    "JSON array": json.dumps(RECORDS, indent=2),
    "JSON rows": json.dumps({"rows": RECORDS}),
    "JSON in an envelope": json.dumps({"count": 2, "results": RECORDS}),
    "JSON in a code fence": f"```json\n// prices\n{json.dumps(RECORDS)}\n```\n",
    "JSON with NaN": json.dumps(RECORDS).replace("null", "NaN"),
    "JSON without its nulls": json.dumps(RECORDS).replace('"price": null,', ""),
    "JSON keys in two spellings": json.dumps(RECORDS).replace('"zip": "1', '"ZIP ": "1'),
    "JSON in UTF-16": json.dumps(RECORDS).encode("utf-16"),
    "JSON Lines": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    "gzipped JSON Lines": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()),
    "JSON lists": json.dumps([list(FRAME), *(list(row.values()) for row in RECORDS)]),
    "JSON columns": json.dumps({name: [row[name] for row in RECORDS] for name in FRAME}),
    **{f"pandas {orient}": FRAME.to_json(orient=orient) for orient in ("columns", "index", "split")},
    "pandas table": FRAME.to_json(orient="table", index=False),
    "Parquet": DATETIME_FRAME.to_parquet(),
    "workbook": make_workbook(data=CELLS),
    "workbook with a cover": make_workbook(empty=[], cover=[["Read on"]], data=CELLS),
    "workbook with margins": make_workbook(
        data=[["Prices"], [], *([None, *row] for row in CELLS), [], [None, "Total", 1.234, None, None, 3]]
    ),
    "workbook with errors and text": make_workbook(data=[*CELLS[:2], [10115, "#N/A", "4 Mar 2024", "false", " 2"]]),
}


@pytest.mark.parametrize("name", FILES)
def test_all_formats_give_the_same_table(read_rows, name):
    assert read_rows(FILES[name]) == RECORDS


def test_read_frame_detects_types():
    assert read_frame(DATETIME_FRAME).preview_rows(2) == RECORDS
    mixed_frame = pd.DataFrame({0: [1, "b", pd.NA], "tier": pd.Categorical([2, 1, None]), "n": pd.array([1, None, 3])})
    table = read_frame(mixed_frame)
    assert [column.type for column in table.profile.columns] == ["category", "category", "number"]
    assert table.preview_rows(3)[::2] == [{"0": "1", "tier": 2, "n": 1}, {"0": None, "tier": None, "n": 3}]


def test_read_frame_does_not_modify_input():
    values = np.array([1.0, np.inf])
    read_frame({"x": values})
    assert values[1] == np.inf


def test_json_number_ignores_decimal_mark_of_strings(read_rows):
    assert read_rows(json.dumps([{"x": 1.234}, {"x": "1.234,5"}, {"x": "2.000"}])) == [
        {"x": 1.234},
        {"x": 1234.5},
        {"x": 2000},
    ]


def test_long_ids_keep_their_digits(read_rows):
    assert read_rows(json.dumps([{"x": 2**70 + 1}, {"x": 5}]))[0] == {"x": str(2**70 + 1)}
    assert read_rows(make_parquet(x=[2**60 + 1, 5]))[0] == {"x": str(2**60 + 1)}


def test_nested_objects_become_columns(read_rows):
    assert read_rows('{"home": {"city": "Bonn"}, "tags": ["a"]}') == [{"home.city": "Bonn", "tags": '["a"]'}]


def test_parquet_types_are_converted(read_rows):
    timestamp = dt.datetime(2024, 3, 25, 12, tzinfo=dt.UTC)
    content = make_parquet(
        at=pa.array([timestamp], pa.timestamp("ns", "Asia/Tokyo")),
        day=[timestamp.date()],
        clock=[dt.time(14, 30)],
        took=[dt.timedelta(minutes=2)],
        price=[decimal.Decimal("1.234")],
        home=[{"city": "Bonn"}],
        raw=[b"\xff"],
        nothing=[None],
    )
    assert list(read_rows(content)[0].values()) == [
        *("2024-03-25T12:00:00Z", "2024-03-25", "14:30:00", 120, 1.234, "Bonn", "b'\\xff'", None)
    ]


def test_sheet_is_selected_by_name_or_number(read_content, get_read_error):
    content = make_workbook(First=[["a", "b"], [1, 2]], Second=[["c", "d"], [3, 4]])
    assert "'Second'" in read_content(content).profile.warnings[0].message
    assert (
        list(read_content(content, sheet="second").columns)
        == list(read_content(content, sheet=2).columns)
        == ["c", "d"]
    )
    assert "'First', 'Second'" in str(get_read_error(content, sheet="Third"))


def test_sheet_with_year_header_and_merged_cells(read_rows):
    content = make_workbook(merged_ranges=["A2:A3"], data=[["land", 2019, 2020], ["Peru", 1.5, 2], [None, 3, 4]])
    assert read_rows(content)[1] == {"land": "Peru", "2019": 3, "2020": 4}


def test_sheet_warning_has_row_number(read_content):
    content = make_workbook(data=[["Title"], [], ["x", "y"], *([row + 0.5, "a"] for row in range(30)), ["ca. 5", "b"]])
    assert "line 34" in read_content(content).profile.warnings[-1].message


def test_oversized_sheet_is_rejected_before_allocation(get_read_error):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(buffer := io.BytesIO())
    assert "limit" in str(get_read_error(buffer.getvalue()))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ('[{"a": 1},\n {"a": }]', "line 2"),
        ('{"a": 1}\n{"a": 2}\n{"a": ', "line 3"),
        ("[]", "no rows"),
        ('{"rows": []}', "no rows"),
        ("[{}]", "no rows"),
        ('{"rows": [{"a": 1}, 5]}', "Row 1"),
        ('[{"a": 1, "a": 2}]', "twice"),
        ('{"a": [1], "b": [1, 2]}', "lengths"),
        ('[["a", "b"], [1, 2, 3]]', "Row 1"),
        ('[{"a": "\\ud800"}]', "Unicode"),
        ('[{"\\ud800": 1}]', "Unicode"),
        ('[{"a": ' + "1" * 5000 + "}]", "digits"),
        ("[" * 100_000, "nested"),
        ("[" + '{"a":' * 30 + "1" + "}" * 30 + "]", "nested"),
        (FILES["workbook"][:-100], "damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "not a workbook"),
        (FILES["Parquet"][:-20], "not Parquet"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_malformed_file_is_rejected(get_read_error, content, expected_message):
    assert expected_message in str(get_read_error(content))


def test_categorical_column_reads_like_string_column():
    woods = ["oak", None, "Elm ", "elm", "ash", "elm"] * 5
    text = pd.DataFrame({"wood": woods, "size": ["1.5", "2", None] * 10, "y": ["a", "b"] * 15})
    categorical_frame = text.astype(
        {"wood": pd.CategoricalDtype(["teak", "oak", "elm", "Elm ", "ash"]), "size": "category"}
    )
    chunked_table = pa.concat_tables(
        [pa.table(categorical_frame[:7]), pa.table(text[7:].astype({"wood": "category", "size": "category"}))]
    )
    for options in (ReadOptions(types={"size": "number"}), ReadOptions(types={"size": "number"}, missing=["ash"])):
        expected = read_frame(text, options)
        training_set = prepare_training_set(expected, ColumnRoles("y"))
        for frame in (categorical_frame, chunked_table):
            assert read_frame(frame, options).profile == expected.profile
            np.testing.assert_array_equal(training_set.schema.encode_frame(frame)[0], training_set.values)


LONG_CELL = "x" * 30_000


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"a,b\n" + f"{LONG_CELL},1\n".encode() * 50),
        make_workbook(data=[["a", "b"], *([f"{row}{LONG_CELL}", 1] for row in range(50))]),
        make_parquet(a=[LONG_CELL] * 50),
        make_parquet(a=pa.array([LONG_CELL] * 50).dictionary_encode()),
    ],
    ids=["gzip", "workbook", "Parquet", "Parquet with a dictionary"],
)
def test_size_limit_applies_to_decompressed_content(read_content, get_read_error, content):
    assert len(read_content(content, types={"a": "text"})) == 50
    context = contextvars.copy_context()
    context.run(limits.max_decompressed_bytes.set, 2**20)
    assert "The decompressed file is larger than 1 MiB" in str(
        context.run(get_read_error, content, types={"a": "text"})
    )


def test_numeric_categorical_survives_parquet(read_content):
    frame = pd.DataFrame({"store": pd.Categorical([7, 12, None]), "size": [7, 12, 3]})
    table = read_content(frame.to_parquet())
    assert [column.type for column in table.profile.columns] == ["category", "number"]
    assert [row["store"] for row in table.preview_rows(3)] == [7, 12, None]


def test_intervals_and_periods_are_read_as_strings():
    frame = pd.DataFrame({"age": pd.cut([5, 50], [0, 18]), "month": pd.period_range("2024-03", periods=2, freq="M")})
    assert read_frame(frame).preview_rows(2) == [
        {"age": "(0, 18]", "month": "2024-03-01"},
        {"age": None, "month": "2024-04-01"},
    ]


FLAT_ROW = '{"n": 1.5, "s": "2024-03-25T10:00:00+01:00", "b": true, "e": null}'
LAST_ROWS = [
    *(FLAT_ROW, "{}", '{"b": false, "n": -0.1e-7}', '{"n": NaN, "s": "\\u00e9\\n"}', '{"n": 9007199254740993}'),
    *('{"s": "},{"}', '{"s": "}, {", "n": 1}', '{"n": 1', '{"n": 1} x', "{} {}", "{},", ""),
    *('{"n": "1.5"}', '{"n": true}', '{"n": 1e999}', '{"n": -Infinity}', '{"s": 5}', '{"b": "true"}', '{"e": 1}'),
    *('{"new": 1}', '{"N ": 1}', '{"n": 1, "n": 2}', '{"n": null, "n": 2}', '{"s": {"a": 1}}', '{"s": []}'),
    *('{"s": "\\udc00"}', '{"s": "\udcff"}', "null", "5", "[]", '{"n": 01}', '{"n": 1,}', '{"s": ' + "[" * 10**5),
]


@pytest.mark.parametrize("template", ["[%s, %s]", '{"rows": [%s,\n%s]}', "%s\n%s\n", "%s, %s", "[%s] [%s]"])
def test_arrow_json_parser_matches_standard_parser(read_content, monkeypatch, template):
    def get_result(content):
        try:
            table = read_content(content)
        except InputError as error:
            return error.faults
        return table.profile, table.preview_rows(10)

    monkeypatch.setattr(flat_json, "_HEAD_BYTES", 2 * len(FLAT_ROW) + 2)
    first_rows = f"{FLAT_ROW}\n{FLAT_ROW}" if template == "%s\n%s\n" else f"{FLAT_ROW},{FLAT_ROW}"
    contents = [(template % (first_rows, last_row)).encode(errors="surrogateescape") for last_row in LAST_ROWS]
    assert (flat_json.parse_flat_json(contents[0]) is None) == (template in ("%s, %s", "[%s] [%s]"))
    arrow_results = list(map(get_result, contents))
    monkeypatch.setattr(json_files, "parse_flat_json", lambda _: None)
    for content, arrow_result in zip(contents, arrow_results, strict=True):
        assert arrow_result == get_result(content), content[-40:]
