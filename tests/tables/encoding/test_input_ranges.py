import numpy as np
import pytest
from ensemblery.tables.encoding.input_ranges import InputRanges, OutlierReport


def make_ranges(values, kind="number"):
    values = np.array(values, float)[:, None]
    return InputRanges.from_sample(["x"], [kind], np.array([np.nanmin(values, 0), np.nanmax(values, 0)]), values[:64])


@pytest.mark.parametrize(
    ("distribution", "parameters"),
    [("normal", ()), ("uniform", ()), ("lognormal", (3, 1)), ("lognormal", (3, 2)), ("poisson", (0.05,))],
)
def test_new_rows_of_the_training_distribution_are_in_range(distribution, parameters):
    values = getattr(np.random.default_rng(0), distribution)(*parameters, size=3000)
    ranges = make_ranges(values[:1000])
    assert ranges.get_warnings(values[1000:, None]) == []
    assert len(ranges.get_warnings(np.array([[30 * values[:1000].max()]]))) == 1


def test_later_years_and_dates_are_in_range_but_a_placeholder_date_is_not():
    assert make_ranges([2022, 2023, np.nan]).get_warnings(np.array([[2035], [np.nan]])) == []
    days = np.array(["2024-01-01", "2024-01-31", "2060-01-01", "9999-12-31"], "datetime64[D]").astype(float)
    (warning,) = make_ranges(days[:2], "time").get_warnings(days[:, None])
    assert (
        "Row 3, column 'x': 9999-12-31 is far outside the training range of 2024-01-01 to 2024-01-31" in warning.message
    )
    assert make_ranges([0, 0], "category").get_warnings(np.array([[1.0]])) == []


def test_row_numbers_continue_across_blocks():
    ranges = make_ranges([0, 1])
    values = np.where(np.arange(40) % 4 == 3, 100.0, 0.0)[:, None]
    report = OutlierReport(ranges)
    for block in np.split(values, 8):
        report.add_rows(block)
    assert report.get_warnings() == ranges.get_warnings(values)
    assert report.get_warnings()[0].message.endswith("9 other rows (7, 11, 15, 19, ...).")
