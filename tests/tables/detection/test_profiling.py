"""The histogram in a column's profile."""

import numpy as np
import pytest


@pytest.fixture
def get_histogram(read_content):
    return lambda cells: read_content("x,y\n" + "".join(f"{cell},a\n" for cell in cells)).profile.columns[0].histogram


def test_histogram_matches_numpy(get_histogram):
    values = np.random.default_rng(0).lognormal(size=1000)
    assert get_histogram(values) == pytest.approx(np.histogram(values, 20)[0] / 1000)


@pytest.mark.parametrize(
    ("cells", "fractions"),
    [
        ([1, 1, 4, "", 2], [0.5, 0.25, 0, 0.25]),
        (range(50), [0.06] * 16 + [0.04]),
        ([7, 7], [1]),
        ([-1.7e308, 1.7e308], [0.5] + [0] * 18 + [0.5]),
        (["2024-01-01", "2024-01-02", "2024-01-03", "2024-12-31"], [0.75] + [0] * 18 + [0.25]),
        (["red", "green"], []),
    ],
)
def test_histogram_of_integers_extremes_and_dates(get_histogram, cells, fractions):
    assert get_histogram(cells) == pytest.approx(fractions)


def test_sampled_histogram_does_not_alias_with_periodic_rows(read_content):
    profile = read_content("x,y\n" + "0,a\n1,a\n2,a\n3,b\n" * 20_000).profile
    assert profile.columns[0].histogram == pytest.approx([0.25] * 4, abs=0.02)
