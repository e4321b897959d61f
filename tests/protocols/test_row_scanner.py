"""The scanner returns the same values as orjson, or None."""

import json
import math
import random
from decimal import Decimal

import numpy as np
import orjson
import pytest
from ensemblery.protocols.row_scanner import scan_json_rows

VALUES = [0, -3, 17, 2**53 + 1, 0.5, -1.25, 1 / 3, 1e-7, 1e22, None, True, False, "", "oak", 'a"},{\\', "é\n", "1,5"]


def is_same_value(actual, expected):
    if isinstance(actual, float) and math.isnan(actual):
        return expected is None
    return actual == expected and isinstance(actual, bool) == isinstance(expected, bool)


def assert_matches_orjson(body, document):
    expected_document = orjson.loads(body)
    expected_rows = expected_document.pop("rows")
    scanned = document.pop("rows")
    assert document == expected_document
    actual_rows = zip(*(np.asarray(column, object).tolist() for column in scanned.columns), strict=True)
    for actual_row, expected_row in zip(actual_rows, expected_rows, strict=True):
        assert scanned.names == (list(expected_row) if isinstance(expected_row, dict) else None)
        expected_values = expected_row.values() if scanned.names else expected_row
        assert all(map(is_same_value, actual_row, expected_values, strict=True)), (actual_row, expected_row)


def make_random_body(rng):
    column_domains = [rng.sample(VALUES, rng.randint(1, 4)) for _ in range(rng.randint(1, 4))]
    rows = [[rng.choice(domain) for domain in column_domains] for _ in range(rng.randint(2, 5))]
    if rng.random() < 0.6:
        rows = [dict(zip(["a", 'b": ', "é", "rows"], row, strict=False)) for row in rows]
    dump_options = rng.choice([{}, {"separators": (",", ":")}, {"indent": 2}, {"ensure_ascii": False}])
    return json.dumps({"explain": True, "rows": rows, "coverage": 0.5}, **dump_options).encode()


def test_uniform_rows_are_scanned_in_any_formatting():
    rng = random.Random(0)
    for _ in range(1000):
        body = make_random_body(rng)
        assert_matches_orjson(body, scan_json_rows(body))


def test_mutated_body_matches_orjson_or_is_not_scanned():
    rng = random.Random(1)
    scanned_count = 0
    for _ in range(20_000):
        body = make_random_body(rng)
        for _ in range(rng.randint(1, 2)):
            offset = rng.randrange(len(body))
            inserted = bytes(rng.choices(b'{}[]",:\\ 0-.e1n\xff\0', k=rng.randint(0, 2)))
            body = body[:offset] + inserted + body[offset + rng.randint(0, 2) :]
        if document := scan_json_rows(body):
            assert_matches_orjson(body, document)
            scanned_count += 1
    assert scanned_count > 1000


def test_numbers_are_rounded_correctly():
    rng = np.random.default_rng(0)
    floats = (rng.normal(size=50_000) * 10.0 ** rng.integers(-6, 18, 50_000)).tolist()
    midpoints = [(Decimal(value) + Decimal(np.nextafter(value, 0))) / 2 for value in floats]
    literals = [*map(repr, floats), *(f"{value:.18g}" for value in midpoints), "9007199254740993.0", "-0.0"]
    (column,) = scan_json_rows(f'{{"rows": [[{"], [".join(literals)}]]}}'.encode())["rows"].columns
    assert list(map(float, column)) == list(map(float, literals))


@pytest.mark.parametrize(
    "body",
    [
        '{"rows": [{"a": 1, "b": 2}, {"b": 2, "a": 1}]}',
        '{"rows": [{"a": 1, "b": 2}, {"a": 1}]}',
        '{"rows": [{"a": 1, "a": 2}, {"a": 1, "a": 2}]}',
        '{"rows": [{"a": 1}, {"a": [2]}]}',
        '{"rows": [{"a": 1}, {"a": NaN}]}',
        '{"rows": [{"a": 1}, {"a": 01}]}',
        '{"rows": [{"a": 1}, {"a": 2}], "rows": []}',
        '{"inner": {"rows": [{"a": 1}, {"a": 2}]}}',
    ],
)
def test_irregular_body_is_not_scanned(body):
    assert scan_json_rows(body.encode()) is None
