"""Input drift: histograms of the training features, and the population stability index (PSI) of later rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from ..arrays import BoolArray, FloatArray, IntArray
from ..errors import InputError

DriftStatus = Literal["too_few_rows", "stable", "shifted", "drifted"]

MISSING_BIN = 0
UNSEEN_BIN = 1  # a new category, or a number outside the training range
FIRST_VALUE_BIN = 2
_MAX_EDGES = 20
_BIN_COUNT = FIRST_VALUE_BIN + _MAX_EDGES + 1
_DECILES = np.arange(1, 10) / 10
_MAX_QUANTILE_ROWS = 20_000
_MIN_CATEGORY_ROWS = 5  # rarer categories share a bin
_MAX_SAMPLE_CELLS = 2**17
_MIN_SAMPLE_ROWS = 100
_MIN_RECENT_ROWS = 50
_SHIFTED_PSI = 0.1
_DRIFTED_PSI = 0.25
_FALSE_ALARM_RATE = 0.001  # the probability that rows from the training distribution flag any feature


@dataclass(frozen=True, eq=False)
class DriftProfile:
    """The training histogram of each feature.

    Counted from `FIRST_VALUE_BIN`, a number's bin is the number of edges that it reaches. A categorical feature's
    edges are its frequent codes: a code's bin is 1 plus its index among them, or 0 if it is rare.
    """

    bin_edges: FloatArray  # (n_features, _MAX_EDGES), padded with infinity
    value_ranges: FloatArray  # (2, n_features): the minimum and maximum value or code
    training_counts: FloatArray  # (n_features, _BIN_COUNT)
    is_category: BoolArray

    @classmethod
    def from_values(cls, values: FloatArray, category_counts: IntArray) -> Self:
        """Profile the training `values`, (n_rows, n_features)."""
        bin_edges = np.full((len(category_counts), _MAX_EDGES), np.inf)
        counts = np.zeros((len(category_counts), _BIN_COUNT))
        sampled_rows = _sample_row_indices(len(values), _MAX_QUANTILE_ROWS, np.random.default_rng(0))
        for feature, is_category in enumerate(category_counts > 0):
            column = values[:, feature] if is_category else values[sampled_rows, feature]
            observed = column[~np.isnan(column)]
            edges, value_counts, unseen_count = _bin_categories(observed) if is_category else _bin_numbers(observed)
            bin_edges[feature, : len(edges)] = edges
            counts[feature, MISSING_BIN] = len(column) - len(observed)
            counts[feature, UNSEEN_BIN] = unseen_count
            counts[feature, FIRST_VALUE_BIN : FIRST_VALUE_BIN + len(value_counts)] = value_counts
        return cls(bin_edges, np.array([np.fmin.reduce(values), np.fmax.reduce(values)]), counts, category_counts > 0)

    def to_dict(self) -> dict[str, FloatArray]:
        return {"cuts": self.bin_edges, "bounds": self.value_ranges, "counts": self.training_counts}

    @classmethod
    def from_dict(cls, stored: Any, category_counts: IntArray) -> Self:
        """Load the result of `to_dict`. Raise `InputError` if it is invalid, since model files are untrusted."""
        feature_count = len(category_counts)
        shapes = {
            "cuts": (feature_count, _MAX_EDGES),
            "bounds": (2, feature_count),
            "counts": (feature_count, _BIN_COUNT),
        }
        if isinstance(stored, dict) and {key: getattr(value, "shape", None) for key, value in stored.items()} == shapes:
            bin_edges, value_ranges, counts = (np.asarray(stored[key], np.float64) for key in shapes)
            has_valid_edges = all(map(_are_valid_edges, bin_edges.tolist(), category_counts.tolist(), strict=True))
            has_valid_counts = ((counts >= 0) & (counts < 2**53)).all() and (counts.sum(axis=1) >= 1).all()
            if has_valid_edges and has_valid_counts:
                return cls(bin_edges, value_ranges, counts, category_counts > 0)
        raise InputError(f"The model file's `profile` is not a valid drift profile of its {feature_count:,} features.")

    @property
    def max_sample_size(self) -> int:
        """The most rows that `compute_bin_counts` reads. It samples larger inputs, which bounds its latency."""
        return max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(self.bin_edges))

    def compute_bin_counts(self, values: FloatArray) -> FloatArray:
        """Return the histograms, (n_features, _BIN_COUNT), of `values`, (n_rows, n_features). Each sums to n_rows."""
        sample = values[_sample_row_indices(len(values), self.max_sample_size, np.random.default_rng())]
        bins = np.empty(sample.shape, np.intp)
        for is_category, edge_rows in self._edges_by_feature_type.items():
            columns = sample[:, self.is_category == is_category]
            value_bins = np.full(columns.shape, FIRST_VALUE_BIN, np.uint8)
            for bin_offset, edges in enumerate(edge_rows, 1):
                value_bins += (columns == edges) * np.uint8(bin_offset) if is_category else columns >= edges
            bins[:, self.is_category == is_category] = value_bins
        bins[~((sample >= self.value_ranges[0]) & (sample <= self.value_ranges[1]))] = UNSEEN_BIN
        bins[np.isnan(sample)] = MISSING_BIN
        bins += _BIN_COUNT * np.arange(len(self.bin_edges))
        counts = np.bincount(bins.ravel(), minlength=self.training_counts.size).reshape(self.training_counts.shape)
        return counts.astype(np.float64) * (len(values) / max(len(sample), 1))

    def compute_drift(self, recent_counts: FloatArray) -> tuple[FloatArray, list[DriftStatus]]:
        """Return each feature's PSI for the histograms `recent_counts`, and its status allowing for sampling noise."""
        from scipy.special import chdtri

        is_used = (self.training_counts > 0) | (recent_counts > 0)
        expected, actual = _smooth_fractions(self.training_counts, recent_counts, is_used)
        log_ratios = np.log(np.where(is_used, actual, 1) / np.where(is_used, expected, 1))
        psi_values = ((actual - expected) * log_ratios).sum(axis=1)
        row_count = recent_counts[0].sum()
        if row_count < _MIN_RECENT_ROWS:
            return psi_values, ["too_few_rows"] * len(psi_values)
        # For samples of n and m rows of one population, the PSI is about (1/n + 1/m) times a chi-squared variable.
        degrees_of_freedom = np.maximum(is_used.sum(axis=1) - 1, 1)
        scales = 1 / min(row_count, self.max_sample_size) + 1 / self.training_counts.sum(axis=1)
        critical_values = scales * chdtri(degrees_of_freedom, _FALSE_ALARM_RATE / len(psi_values))
        return psi_values, [
            "stable" if psi < max(critical_value, _SHIFTED_PSI) else "shifted" if psi < _DRIFTED_PSI else "drifted"
            for psi, critical_value in zip(psi_values, critical_values, strict=True)
        ]

    @cached_property
    def _edges_by_feature_type(self) -> dict[bool, list[FloatArray]]:
        """For numeric (False) and categorical (True) features, the transposed edges without all-padding rows."""
        return {
            is_category: [row for row in self.bin_edges[self.is_category == is_category].T.copy() if row.min() < np.inf]
            for is_category in set(self.is_category.tolist())
        }


def _are_valid_edges(padded_edges: list[float], category_count: int) -> bool:
    """Return whether the edges are distinct ascending numbers or distinct category codes, followed by padding."""
    edges = [edge for edge in padded_edges if edge != math.inf]
    if not all(map(math.isfinite, edges)) or edges != padded_edges[: len(set(edges))]:
        return False
    if category_count:
        return all(0 <= edge < category_count and edge % 1 == 0 for edge in edges)
    return edges == sorted(edges)


def _sample_row_indices(row_count: int, max_count: int, generator: np.random.Generator) -> IntArray | slice:
    if row_count <= max_count:
        return slice(None)
    return np.sort(generator.choice(row_count, max_count, replace=False, shuffle=False))


def _bin_numbers(values: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Return decile edges, the row count of each bin, and the leave-one-out count of out-of-range rows.

    A value that fills a decile by itself gets its own bin, since a change in its frequency would otherwise be hidden.
    """
    distinct_values, counts = np.unique(values, return_counts=True)
    decile_indices = np.searchsorted(counts.cumsum(), _DECILES * len(values))
    frequent_indices = np.flatnonzero(counts * 10 > len(values))
    starts = np.unique(np.concatenate([[0], decile_indices + 1, frequent_indices, frequent_indices + 1]))
    starts = starts[starts < len(distinct_values)][: _MAX_EDGES + 1]
    bin_counts = np.add.reduceat(counts, starts).astype(np.float64)
    unique_extremes = [index for index in (0, -1) if len(distinct_values) > 1 and counts[index] == 1]
    bin_counts[unique_extremes] -= 1
    return distinct_values[starts[1:]], bin_counts, len(unique_extremes)


def _bin_categories(codes: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Return the frequent codes, the row count of each bin, and the leave-one-out count of unseen categories."""
    counts = np.bincount(codes.astype(np.int64))
    frequent_codes = np.argsort(-counts, kind="stable")[:_MAX_EDGES]
    frequent_codes = frequent_codes[counts[frequent_codes] >= _MIN_CATEGORY_ROWS]
    singleton_count = int((counts == 1).sum())
    rare_count = len(codes) - singleton_count - counts[frequent_codes].sum()
    bin_counts = np.array([rare_count, *counts[frequent_codes]], np.float64)
    return frequent_codes.astype(np.float64), bin_counts, singleton_count


def _smooth_fractions(first_counts: FloatArray, second_counts: FloatArray, is_used: BoolArray) -> list[FloatArray]:
    """Normalize both histograms, adding half a row of the smaller to each used bin. An empty bin has infinite PSI."""
    totals = [np.maximum(counts.sum(axis=1, keepdims=True), 1) for counts in (first_counts, second_counts)]
    smoothing = is_used * 0.5 / np.minimum(*totals)
    scale = 1 + smoothing.sum(axis=1, keepdims=True)
    return [(first_counts / totals[0] + smoothing) / scale, (second_counts / totals[1] + smoothing) / scale]
