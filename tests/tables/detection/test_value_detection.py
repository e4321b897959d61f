"""Odd cells, units, durations, numeric dates and postal codes, in uploads, scoring files and JSON rows."""

import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import pytest
from ensemblery.errors import InputError
from ensemblery.tables import ColumnRoles, InputSchema, prepare_training_set

NUMBERS = list(range(400, 1600, 40))
DAYS = [dt.date(2024, 3, 1) + dt.timedelta(offset) for offset in range(30)]
ISO_DAYS = list(map(str, DAYS))


def make_csv(name, cells):
    return pd.DataFrame({name: cells, "y": np.resize(["a", "b"], len(cells))}, dtype=object).to_csv(index=False)


def get_schema(table):
    return InputSchema.from_json(prepare_training_set(table, ColumnRoles("y")).schema.to_json())


@pytest.fixture
def read_column(read_content, write_file):
    def read_column(name, cells, **options):
        """Return the type and values, after checking that a model encodes the same cells as training did."""
        content = make_csv(name, cells)
        table = read_content(content, header_rows=1, **options)
        schema = get_schema(table)
        preview = table.preview_rows(len(cells))
        expected = prepare_training_set(table, ColumnRoles("y")).values
        rows = [{name: cell} for cell in cells]
        np.testing.assert_array_equal(schema.encode_file(write_file(content))[0], expected)
        np.testing.assert_array_equal(schema.encode_rows(rows)[0], expected)
        np.testing.assert_array_equal(schema.encode_rows(rows * 128)[0][: len(cells)], expected)
        np.testing.assert_array_equal(schema.encode_rows(preview)[0], expected)
        return table.profile.columns[0].type, [row[name] for row in preview]

    return read_column


@pytest.mark.parametrize(
    ("template", "cells", "values"),
    [
        ("{}", ["NEW", "Call for price", "2019-20", "1-2-3"], [None] * 4),
        ("{}", ["10-15", "<10", ">= 2000", "3000+", "ca. 12", "-5 to -1"], [12.5, 10, 2000, 3000, 12, -3]),
        ("{} kg", ["10-15 kg", "<10kg", "<10 lb"], [12.5, 10, None]),
        ("{}", ["NEW"] * 50, [None] * 50),
        ("{}", ["12 kg", "13KG"], [12, 13]),
        ("{}", ["12 kg", "5 lb"], [None, None]),
        ("{}", ["12k", "1.5M", "1.1k"], [12_000, 1_500_000, 1100]),
        ("{}", ["300 K"], [300]),
        ("{}", ["3M"], [None]),
        ("{}", ["1h 30m", "NEW"], [None, None]),
        ("{} years", ["1 year", "7", "3 kg"], [1, 7, None]),
        ("{:,} mi.", ["NEW", "12 mi"], [None, 12]),
        ("${:,}", ["Call for price", "€5"], [None, None]),
        ("{}th", ["1st", "2nd", "3rd"], [1, 2, 3]),
        ("{}M", ["800", "0"], [None, 0]),
    ],
)
def test_number_column_with_odd_cells_is_read(read_column, template, cells, values):
    assert read_column("x", [*map(template.format, NUMBERS), *cells]) == ("number", NUMBERS + values)


def test_date_column_with_odd_cells_is_read(read_column):
    assert read_column("x", [*ISO_DAYS[:3] * 4, "soon", "2024-02-30"]) == ("datetime", ISO_DAYS[:3] * 4 + [None] * 2)


def test_odd_cells_are_reported_with_their_location(read_content):
    (warning,) = read_content(make_csv("x", [*NUMBERS, "NEW"])).profile.warnings
    assert (warning.code, warning.column) == ("odd_cells", "x")
    assert "'NEW'; first in line 32" in warning.message


@pytest.mark.parametrize("cells", [["V57", "E909", "V45", "V10"], ["3;5", "1;2;7", "2;9", "4;5"]])
def test_numbers_among_codes_or_lists_are_not_amounts(read_content, cells):
    assert read_content(make_csv("x", [*NUMBERS, *cells] * 2)).profile.columns[0].type != "number"


@pytest.mark.parametrize(("column_type", "cells"), [("number", [1, 2, "5+"]), ("datetime", [*ISO_DAYS[:2], "soon"])])
def test_declared_type_allows_new_odd_cells(read_column, read_content, write_file, column_type, cells):
    assert read_column("x", cells, types={"x": column_type}) == (column_type, [*cells[:2], None])
    schema = get_schema(read_content(make_csv("x", cells), types={"x": column_type}))
    for matrix, (warning,) in (
        schema.encode_rows([{"x": "later"}]),
        schema.encode_file(write_file("x,y\nlater,a\n")),
    ):
        assert np.isnan(matrix).all()
        assert (warning.code, warning.column) == ("odd_cells", "x")
        assert "'later'" in warning.message
    with pytest.raises(InputError, match="'later' is not a"):
        get_schema(read_content(make_csv("x", cells[:2]))).encode_rows([{"x": "later"}])


def test_rows_with_an_odd_target_are_excluded(make_training_set):
    training_set = make_training_set(make_csv("price", [*NUMBERS, "Call for price"]), "price")
    assert (training_set.task, training_set.target.tolist()) == ("regression", NUMBERS)
    assert "rows_without_target" in [warning.code for warning in training_set.warnings]


@pytest.mark.parametrize(("template", "cell"), [("{}%", "0.5"), ("{}%", "12"), ("{}", "12%")])
def test_percentages_mixed_with_bare_numbers_are_ambiguous(read_column, get_read_error, template, cell):
    cells = [*map(template.format, range(1, 40)), cell]
    (error,) = get_read_error(make_csv("x", cells)).faults
    assert (error.line, error.column, error.value) == (41, "x", cell)
    assert read_column("x", cells, types={"x": "number"})[1][-1] is None


def test_percentages_equal_the_fractions_of_a_workbook(read_column, read_content, write_file):
    fractions = [0.123, 0.07, -0.055, 1.15, 0.00012]
    cells = ["12.3%", "7 %", "(5.5%)", "115%", "1.2e-2%"]
    assert read_column("x", cells) == ("number", fractions)
    assert read_column("x", [*map("{}%".format, NUMBERS), "10-20%", "<1%", "<1"])[1][-3:] == pytest.approx(
        [0.15, 0.01, None]
    )
    assert read_column("x", ["0.25", "0.5", "15%"]) == ("number", [0.25, 0.5, 0.15])
    workbook = openpyxl.Workbook()
    for row in [("x", "y"), *zip(fractions, "ababa", strict=True)]:
        workbook.active.append(row)
    workbook.save(workbook_path := write_file(""))
    paths = [workbook_path, write_file(make_csv("x", cells))]
    for training_path, scoring_path in (paths, paths[::-1]):
        schema = get_schema(read_content(training_path.read_bytes()))
        assert schema.encode_file(scoring_path)[0][:, 0].tolist() == fractions
        assert schema.encode_rows([{"x": "12.3%"}, {"x": 0.123}])[0].tolist() == [[0.123]] * 2


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("order_date", [20240325, 19991231, 99991231], ["2024-03-25", "1999-12-31", "9999-12-31"]),
        ("DateKey", [20240325, 0, 20240326, 20240230], ["2024-03-25", None, "2024-03-26", None]),
        ("month", [202403, 202312], ["2024-03-01", "2023-12-01"]),
        ("time", [20240325143005, 20240326000000], ["2024-03-25T14:30:05", "2024-03-26T00:00:00"]),
        ("OrderDate", [45376, 36526], ["2024-03-25", "2000-01-01"]),
        ("shipped_on", [45376.604166667, 45377], ["2024-03-25T14:30:00", "2024-03-26T00:00:00"]),
        (
            "date",
            [45376, "26 Mar 2024", 45378, "TBD", 45379],
            ["2024-03-25", "2024-03-26", "2024-03-27", None, "2024-03-28"],
        ),
        ("date", [*ISO_DAYS * 20, 45376], [*ISO_DAYS * 20, "2024-03-25"]),
        ("ts", [1711377000, 1711324800], ["2024-03-25T14:30:00", "2024-03-25T00:00:00"]),
        ("dob", [-315619200, 631152000], ["1960-01-01", "1990-01-01"]),
        ("created_at_ms", [1711377000250, 1711324800000], ["2024-03-25T14:30:00.250000", "2024-03-25T00:00:00"]),
        ("timestamp", [1711324800 * 10**9, 1711411200 * 10**9], ["2024-03-25", "2024-03-26"]),
    ],
)
def test_numbers_under_a_date_name_are_dates(read_column, name, cells, values):
    assert read_column(name, cells) == ("datetime", values)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, [45376, 36526]) for name in ("pay", "sales_to_date", "steps_per_day", "time", "records_updated")),
        ("candidate", [45376, 36526]),
        ("response_time", [1711377000, 1711324800]),
        ("time", [150_000_000, 900_000_000, 2_400_000_000]),
        ("date", [1, 15, 31]),
        ("date", [2023, 2024]),
        ("zip_population", [10115, 90210]),
        ("income_by_zip", [10115, 90210]),
    ],
)
def test_amounts_stay_numbers(read_column, name, cells):
    assert read_column(name, cells) == ("number", cells)


def test_number_in_another_date_encoding_is_rejected(read_content):
    schema = get_schema(read_content(make_csv("timestamp", [1711377000250, 1711324800000])))
    with pytest.raises(InputError, match="unix_ms"):
        schema.encode_rows([{"timestamp": 1711377000}] * 200)


def test_declared_dates_need_no_date_name(read_column):
    assert read_column("x", [45376, 45377], types={"x": "datetime"}) == ("datetime", ["2024-03-25", "2024-03-26"])


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("x", ["1:23:45", "0:05:00.5"], [5025, 300.5]),
        ("x", ["13:23:45", "39:00:00", "-0:01:00", "NA"], [48225, 140400, -60, None]),
        ("x", ["59:30", "1:02:10"], [3570, 3730]),
        ("call_duration", ["00:03:20", "12:00:00"], [200, 43200]),
        ("lap", ["1:23.456", "2:05"], [83.456, 125]),
        ("flight_duration", ["2:30", "11:05"], [9000, 39900]),
        ("x", ["2h 5m", "45 min", "1.5 hours", "2h05", "1 day, 3 hrs and 4 secs"], [7500, 2700, 5400, 7500, 97204]),
        ("x", ["PT2H", "P1DT30M", "PT0.5S", "P1W"], [7200, 88200, 0.5, 604800]),
        ("x", ["1 days 02:00:00", "-1 days +23:00:00", "2 days, 0:00:01", "1.02:00:00"], [93600, -3600, 172801, 93600]),
        ("x", ["1h", "2h 5m", "30m", "4h", "90", "0"], [3600, 7500, 1800, 14400, None, 0]),
    ],
)
def test_durations_are_seconds(read_column, name, cells, values):
    assert read_column(name, cells) == ("number", values)


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("x", ["9:30:05", "14:30:00"], ["09:30:05", "14:30:00"]),
        ("x", ["8:00", "9:30"], ["08:00:00", "09:30:00"]),
        ("start", ["8:00:05", "9:30:00"], ["08:00:05", "09:30:00"]),
        ("arrival", ["23:15"] * 4 + ["25:15"], ["23:15:00"] * 4 + [None]),
    ],
)
def test_times_of_day_are_not_durations(read_column, name, cells, values):
    assert read_column(name, cells) == ("datetime", values)


@pytest.mark.parametrize("name", ["zip", "ZIPCODE", "Billing Postal Code", "PLZ", "customer_zip_code_prefix"])
def test_postal_codes_are_categories(read_column, name):
    codes = list(range(10_115, 10_145))
    assert read_column(name, codes) == ("category", codes)


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [("x", ["12%", "7%"], [12, 7]), ("zip", [10115, 90210], None), ("date", [20240325, 20240326], None)],
)
def test_reader_version_1_keeps_the_earlier_rules(read_column, name, cells, values):
    assert read_column(name, cells, reader_version=1) == ("number", values or cells)
