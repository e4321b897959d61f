import csv
import io

import pyarrow as pa
import pytest
from ensemblery.tables.writing import stream_csv, stream_parquet, stream_semicolon_csv
from pyarrow import parquet

FORMULAS = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", '"=1', "-cmd|' /C x'!A0", "-"]
NON_FORMULAS = [
    "-5",
    "-1.5e-3",
    "+4917012345",
    "-1.234,50",
    "-12%",
    "1;-2",
    "a-b",
    "a=b",
    "x@example.com",
    "'quoted",
    "",
    'a,"\n',
]


def write_and_parse_csv(*tables):
    return list(csv.reader(io.StringIO(b"".join(stream_csv(tables)).decode(), newline="")))


@pytest.mark.parametrize("text", FORMULAS + NON_FORMULAS)
def test_only_formulas_are_escaped(text):
    expected = f"'{text}" if text in FORMULAS else text
    table = pa.table([[text], pa.array([text]).dictionary_encode(), [text.encode()], [-2.5]], [text, "b", "c", "d"])
    assert write_and_parse_csv(table, table) == [
        [expected, "b", "c", "d"],
        *[[expected, expected, expected, "-2.5"]] * 2,
    ]


def test_formulas_after_semicolons_are_escaped():
    assert write_and_parse_csv(pa.table({"text": ["a;=1; @b"], "list": [["a;=1"]]}))[1] == ["a;'=1;' @b", '["a;\'=1"]']


def test_parquet_is_streamed_and_round_trips():
    chunk = pa.table({"text": pa.repeat("=1" * 500, 10_000)})
    chunks = iter([chunk] * 5)
    content = stream_parquet(chunks)
    first_bytes = next(content)
    assert len(unconsumed_chunks := list(chunks)) == 3
    assert parquet.read_table(pa.BufferReader(first_bytes + b"".join(content))).equals(
        pa.concat_tables([chunk] * (5 - len(unconsumed_chunks)))
    )


def test_semicolon_csv_has_decimal_commas_and_round_trips(read_rows):
    table = pa.table({"town; old": ["Köln; Süd", "St. Gallen"], "p": [-1.234, 1e-7], "n": [1200, None]})
    content = b"".join(stream_semicolon_csv([table, table]))
    assert content.decode().splitlines()[:2] == ['\ufeff"town; old";"p";"n"', '"Köln; Süd";"-1,234";1200']
    assert read_rows(content, decimal=",") == table.to_pylist() * 2
