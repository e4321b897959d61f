"""Random tables in random dialects, and random corruption."""

import contextlib
import csv
import datetime as dt
import gzip
import io
import json
import random

import numpy as np
import pytest
from ensemblery.errors import InputError
from ensemblery.tables import ColumnRoles, prepare_training_set
from ensemblery.tables.readers import blocks

WORDS = ["ash", "Zürich", "NA", "None", "a, b", "c;d", "e|f", '5" disk', '"Big" Joe', "it's", "two\nlines", "#1", "2"]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]


def make_random_column(generator, column_kind, row_count):
    """Return random values, one of which determines the format, so that no table is ambiguous."""
    unambiguous_value, draw_value = {
        "integer": (1234567, lambda: generator.randint(-5, 10 ** generator.randint(1, 9))),
        "digit": (1, lambda: generator.randint(0, 12)),
        "fraction": (1234.5, lambda: round(generator.gauss(0, 10 ** generator.randint(0, 5)), generator.randint(1, 4))),
        "word": ("ash", lambda: generator.choice(WORDS)),
        "code": ("00731", lambda: generator.choice(["00731", "731", "10115", "12345678901234567890"])),
        "boolean": (True, lambda: generator.random() < 0.5),
        "date": ("2024-03-25", lambda: str(dt.date(1990, 1, 1) + dt.timedelta(generator.randrange(20_000)))),
    }[column_kind]
    values = [unambiguous_value, *(None if generator.random() < 0.1 else draw_value() for _ in range(row_count - 1))]
    if column_kind == "word":
        values[1::2] = ["ash"] * (row_count // 2)
    generator.shuffle(values)
    return values


def make_random_formatter(generator, column_kind, separators):
    missing_marker = generator.choice(
        ["", " "] if column_kind in ("word", "code", "boolean") else ["", " ", "NA", "?", "null", "#N/A"]
    )
    grouping = generator.choice(["", ","])
    currency_template = generator.choice(["{}", "{}", "${}", "{} €"])
    date_format = generator.choice(DATE_FORMATS)
    convert_case = generator.choice([str.lower, str.upper, str])

    def format_value(value):
        if value is None:
            return missing_marker
        if column_kind in ("integer", "fraction"):
            return currency_template.format(f"{value:{grouping}}".translate(str.maketrans(".,", separators)))
        if column_kind == "date":
            return dt.date.fromisoformat(value).strftime(date_format)
        return convert_case(str(value)) if column_kind == "boolean" else str(value)

    return format_value


def make_random_file(seed):
    generator = random.Random(seed)
    row_count = generator.choice([3, 8, 40, 150])
    column_kinds = generator.choices(
        ["integer", "digit", "fraction", "word", "code", "boolean", "date"], k=generator.randint(1, 6)
    )
    names = [
        generator.choice(["x{}", "net price {}", "Größe {}", "a, b {}"]).format(index)
        for index in range(len(column_kinds))
    ]
    columns = {
        name: make_random_column(generator, column_kind, row_count)
        for name, column_kind in zip(names, column_kinds, strict=True)
    }
    separators = generator.choice([".,", ",.", ", ", ".'"])
    formatters = [make_random_formatter(generator, column_kind, separators) for column_kind in column_kinds]
    cells = [list(map(format_value, values)) for format_value, values in zip(formatters, columns.values(), strict=True)]
    columns["y"] = [row % 3 for row in range(row_count)]
    table = [list(columns), *zip(*cells, map(str, columns["y"]), strict=True)]

    blank_rows = []
    if generator.random() < 0.2:
        table.insert(index := generator.randint(2, len(table)), [""] * len(columns))
        blank_rows = [index - 1] if index <= row_count else []  # a trailing one is padding
    if generator.random() < 0.2:
        table[:0] = [
            ["Monthly report", *[""] * generator.choice([0, len(column_kinds)])],
            *[[]] * generator.randint(0, 1),
        ]
    text = io.StringIO()
    padding = generator.choice(["{}", "{}", " {} "])
    trailing_cells = [""] * (generator.random() < 0.2)
    csv.writer(
        text,
        delimiter=generator.choice(",;\t|"),
        lineterminator=generator.choice(["\n", "\r\n"]),
        quoting=generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([*map(padding.format, row), *trailing_cells] for row in table)
    content = text.getvalue().encode(generator.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    expected = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return gzip.compress(content) if generator.random() < 0.1 else content, expected, blank_rows


@pytest.mark.parametrize("block_bytes", [200, 2**22])
def test_random_table_in_random_dialect_round_trips(read_content, write_file, monkeypatch, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES_PER_COLUMN", 1)
    for seed in range(block_bytes, block_bytes + 150):
        content, expected, blank_rows = make_random_file(seed)
        table = read_content(content)
        assert table.preview_rows(1000) == expected, seed

        training_set = prepare_training_set(table, ColumnRoles("y"))
        file_values = np.insert(training_set.values, blank_rows, np.nan, axis=0)
        np.testing.assert_array_equal(
            training_set.schema.encode_file(write_file(content))[0], file_values, f"seed {seed}"
        )
        for matrix, _ in (
            training_set.schema.encode_file(write_file(json.dumps(expected))),
            training_set.schema.encode_rows(expected),
        ):
            np.testing.assert_array_equal(matrix, training_set.values, f"seed {seed}")


def make_corrupted_file(seed):
    generator = random.Random(seed)
    content, expected, _ = make_random_file(seed)
    content = bytearray(json.dumps(expected).encode() if generator.random() < 0.2 else content)[
        : generator.choice([60, 900])
    ]
    for _ in range(generator.randint(1, 6)):
        index = generator.randrange(len(content) + 1)
        content[index : index + generator.randint(0, 3)] = generator.choices(
            b'"",,;\t\r\n\n\0\xff .-e%019[{\'#', k=generator.randint(0, 3)
        )
    return bytes(content)


def test_corrupted_file_is_read_or_raises_input_error(read_content, write_file):
    readable_count = 0
    for seed in range(400):
        with contextlib.suppress(InputError):
            table = read_content(make_corrupted_file(seed))
            json.dumps([table.preview_rows(1000), table.profile.model_dump()], allow_nan=False)
            readable_count += 1
            prepare_training_set(table, ColumnRoles(list(table.columns)[-1])).schema.encode_file(
                write_file(make_corrupted_file(seed + 1))
            )
    assert 50 < readable_count < 400
