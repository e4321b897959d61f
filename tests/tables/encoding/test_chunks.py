"""Chunked encoding matches encoding of the entire file."""

import datetime as dt
import gzip
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from ensemblery.errors import InputError
from ensemblery.tables import ColumnRoles, ReadOptions, prepare_training_set, read_table
from ensemblery.tables.encoding.chunks import encode_file_chunks
from ensemblery.tables.readers import blocks, frames
from pyarrow import parquet


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 200)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(frames, "_CELLS_PER_CHUNK", 10)


@pytest.fixture
def schema(make_training_set):
    return make_training_set("price,day,wood,y\n" + "1.5,01/25/2024,ash,a\n900.25,03/26/2023,oak,b\n" * 5).schema


def make_random_csv(generator):
    header = generator.choice(["id;price;day;wood", "id;price;;day;wood;", ";price;day;wood"])
    lines = [generator.choice(["", "Report of sales\n\n"]) + header]
    for row in range(row_count := generator.randint(30, 80)):
        is_last_row = row == row_count - 1  # only this row determines the decimal mark and the date order
        cells = {
            "id": f"{row:04}",
            "price": "2,5" if is_last_row else f"{row + 1},125",
            "wood": generator.choice(["ash", '"o\nak"']),
        }
        cells["day"] = f"{25 if is_last_row else generator.randint(1, 12):02}/{generator.randint(1, 12):02}/2024"
        line = ";".join(cells.get(name, "" if index else cells["id"]) for index, name in enumerate(header.split(";")))
        lines += [line, *generator.choices([[], [""], [";;;"], [header]], [20, 1, 1, 1])[0]]
    text = "\r\n".join([*lines, *generator.choice([[], ["", "Source: our shop"]])])
    return generator.choice([text.encode(), text.encode("utf-16"), gzip.compress(text.encode())])


@pytest.mark.parametrize("seed", range(20))
def test_chunks_match_whole_file_rows_and_formats(write_file, schema, seed):
    path = write_file(make_random_csv(random.Random(seed)))
    table = read_table(path)
    id_column = next(iter(table.columns))
    chunks = list(encode_file_chunks(schema, path, ReadOptions(), [id_column], (len(table), len(table.columns))))
    assert len(chunks) > 2
    values = np.concatenate([chunk.values for chunk in chunks])
    np.testing.assert_array_equal(values, schema.encode_file(path)[0])
    assert values[0, 0] == 1.125
    ids = [cell for chunk in chunks for cell in chunk.id_columns[id_column].to_pylist()]
    expected_ids = [f"{row:04}" for row in range(len(table))]
    assert list(filter(None, ids)) == expected_ids
    assert [cell is None for cell in ids] == np.isnan(values).all(axis=1).tolist()
    chunks = encode_file_chunks(
        schema, path, ReadOptions(), [id_column], (len(table), len(table.columns)), keep_blank_rows=False
    )
    assert [cell for chunk in chunks for cell in chunk.id_columns[id_column].to_pylist()] == expected_ids


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b,y\n1,2,x\n,,\n\n3,4,x\n,,\n", [1, np.nan, 3]),
        ("a,b,y\r\n,,\r\n1,2,x\r\n3,4,x\r\n,,\r\nTotal,6,\r\n", [np.nan, 1, 3]),
        (",,\n1,2,x\n3,4,x\n", [np.nan, 1, 3]),
    ],
    ids=["empty line and padding", "footer", "no header"],
)
def test_blank_records_above_last_value_are_scored(write_file, content, expected):
    table = read_table(write_file("a,b,y\n" * content.startswith("a") + "1.5,2.5,x\n3.5,4.5,z\n" * 5))
    schema = prepare_training_set(table, ColumnRoles(list(table.columns)[-1])).schema
    path = write_file(content)
    np.testing.assert_array_equal(schema.encode_file(path)[0][:, 0], expected)
    chunks = encode_file_chunks(schema, path, ReadOptions(), [], (2, 3))
    np.testing.assert_array_equal(np.concatenate([chunk.values[:, 0] for chunk in chunks]), expected)


def test_cell_errors_have_file_level_locations(write_file, schema):
    lines = [f"{'lots' if row in (3, 70) else row},2024-01-25,ash" for row in range(80)]
    with pytest.raises(InputError) as error_info:
        list(encode_file_chunks(schema, write_file("\n".join(["price,day,wood", *lines])), ReadOptions(), [], (80, 3)))
    assert [(error.row, error.line) for error in error_info.value.faults] == [(3, 5), (70, 72)]


def test_parquet_id_columns_keep_their_types(tmp_path, schema):
    ids = {
        "long": pa.array([2**63 + row for row in range(5)], pa.uint64()),
        "money": [Decimal("1.50")] * 5,
        "at": pa.array([1_700_000_000_123_456_789] * 5, pa.timestamp("ns", "Europe/Berlin")),
    }
    table = pa.table({**ids, "price": [1.5] * 5, "day": [dt.date(2024, 1, 25)] * 5, "wood": ["ash"] * 5})
    parquet.write_table(table, path := tmp_path / "rows.parquet")
    chunks = list(encode_file_chunks(schema, path, ReadOptions(), list(ids)))
    assert len(chunks) == 5
    assert pa.concat_tables(pa.table(chunk.id_columns) for chunk in chunks).equals(table.select(list(ids)))
