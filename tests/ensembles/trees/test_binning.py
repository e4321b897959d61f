import numpy as np
import pytest
from ensemblery.ensembles.trees.binning import MAX_EDGES, fit_binning, to_row_major


def compute_column_bins(column, category_count=0):
    values = column[:, None]
    return fit_binning(values, np.array([category_count]), 1).transform(values, 1)[0]


@pytest.mark.parametrize("convert", [np.ascontiguousarray, np.asfortranarray, np.float32, lambda X: X[::-1, ::2]])
def test_bins_match_searchsorted_in_any_memory_layout(convert):
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, 3, (5000, 20)).round(1) * rng.integers(3, size=(5000, 20))
    values[:, 2] = rng.integers(5, size=5000)
    values[rng.random(values.shape) < 0.1] = np.nan
    values = convert(values)
    binning = fit_binning(values, np.zeros(values.shape[1], np.int64), thread_count=3)
    bins = binning.transform(values, thread_count=3)
    for column, edges, column_bins in zip(values.T, binning.edges, bins, strict=True):
        assert (column_bins == np.where(np.isnan(column), 0, 1 + np.searchsorted(edges, column))).all()
    assert (to_row_major(bins, 2)[:, : len(bins)] == bins.T).all()


@pytest.mark.parametrize(
    "distinct_values",
    [
        np.arange(255.0),
        1750000000 + np.arange(3.0),
        np.array([1.0, np.nextafter(1, 2), np.nextafter(np.nextafter(1, 2), 2)]),
        np.array([-np.inf, -1.7e308, 0, 5e-324, 1.7e308, np.inf]),
    ],
)
def test_rare_values_of_low_cardinality_column_get_separate_bins(distinct_values):
    column = np.full(200_000, distinct_values[0])
    column[np.random.default_rng(0).choice(len(column), len(distinct_values), replace=False)] = distinct_values
    assert (compute_column_bins(column) == 1 + np.searchsorted(distinct_values, column)).all()


def test_frequent_value_uses_exactly_one_bin():
    rng = np.random.default_rng(0)
    column = rng.normal(size=30_000) * (rng.random(30_000) < 0.1)
    bins = compute_column_bins(column)
    assert not set(bins[column == 0]) & set(bins[column != 0])
    assert len(set(bins)) >= MAX_EDGES
    assert np.bincount(bins[column != 0]).max() < 25


def test_all_nan_column_maps_to_missing_bin():
    assert not compute_column_bins(np.full(10, np.nan)).any()


def test_known_unseen_and_missing_categories_get_separate_bins():
    assert compute_column_bins(np.array([0, 253, 254, np.nan]), category_count=254).tolist() == [1, 254, 255, 0]
