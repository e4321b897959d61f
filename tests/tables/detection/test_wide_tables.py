"""The fast path for wide tables gives the result of the per-column path."""

import json

import numpy as np
import pytest
from ensemblery.tables.detection import wide_tables

CELL_POOLS = [
    ["0", "1"],
    ["3", "-17", "250", "", "NA"],
    ["0.5", "-2.25", "7", "1e-05", "nan"],
    ["1.234", "12.500", "980"],
    ["20240325", "20231201", "45376"],
    ["007", "12", "03.2024"],
    ["5", "oak", "", "12%"],
    ["oak", "Elm", "elm ", ""],
    ["0/1", "A/G", "NA", "true"],
    ["2h 5m", "Mar 2024", "inf", "ash"],
    ["123456789012345", "1.5e+30"],
]
NAMES = ["id", "order_date", "zip", "", *(f"x{index}" for index in range(70))]


@pytest.mark.parametrize("row_count", [2, 30])
@pytest.mark.parametrize("file_format", ["csv", "tsv", "json"])
def test_fast_path_equals_per_column_path(read_content, monkeypatch, file_format, row_count):
    generator = np.random.default_rng(row_count)
    pools = [CELL_POOLS[4]] * 4 + [CELL_POOLS[index % len(CELL_POOLS)] for index in range(70)]
    columns = [generator.choice(pool, row_count).tolist() for pool in pools]
    if file_format == "json":
        numbers = {f"n{index}": generator.normal(size=row_count).round(index).tolist() for index in range(9)}
        content = json.dumps(dict(zip(NAMES, columns, strict=True)) | numbers)
    else:
        delimiter = "," if file_format == "csv" else "\t"
        content = "\n".join(map(delimiter.join, [NAMES, *zip(*columns, strict=True)]))
    expected = read_content(content, header_rows=1)
    monkeypatch.setattr(wide_tables, "MIN_WIDE_COLUMNS", 2)
    table = read_content(content, header_rows=1)
    assert table.preview_rows(row_count) == expected.preview_rows(row_count)
    for profile, expected_profile in zip(table.profile.columns, expected.profile.columns, strict=True):
        assert profile.mean == pytest.approx(expected_profile.mean)
        profile.mean = expected_profile.mean
        assert profile == expected_profile
    assert table.profile == expected.profile
