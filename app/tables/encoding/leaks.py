"""Detection of target leakage: single columns that predict the target almost perfectly."""

import numpy as np

from ...arrays import FloatArray, IntArray
from ...errors import WarningDetail
from ..names import quote_value
from .input_columns import InputLayout

_SAMPLE_SIZE = 1000
_MIN_ROWS = 20
_MAX_RELATIVE_LOSS = 0.01  # as a fraction of the loss of a random feature
_FEATURE_BLOCK_SIZE = 256


def find_target_leaks(
    values: FloatArray, layout: InputLayout, target: FloatArray, is_classification: bool
) -> list[WarningDetail]:
    """Return a warning for each leaking column of `values`, (n_rows, n_features).

    A feature leaks if, in a sample sorted by it, adjacent rows nearly always have the same or a similar target.
    """
    if len(layout.column_names) < 2 or len(target) < _MIN_ROWS:
        return []
    rows = _sample_rows(target, is_classification)
    _, codes, counts = np.unique(target[rows], return_inverse=True, return_counts=True)
    if is_classification:
        sample_target = codes.astype(np.float64)
        baseline_loss = 1 - ((counts / len(rows)) ** 2).sum()
    else:
        sample_target = (np.cumsum(counts) - counts / 2)[codes]  # ranks, for robustness to outliers
        baseline_loss = 2 * sample_target.var()
    leaking_names: list[str] = []
    for start in range(0, values.shape[1], _FEATURE_BLOCK_SIZE):
        features = slice(start, start + _FEATURE_BLOCK_SIZE)
        sample = np.nan_to_num(values[:, features].T[:, rows], nan=np.inf)
        order = np.argsort(sample, kind="stable")
        sample = np.take_along_axis(sample, order, 1)
        is_tie = sample[:, 1:] == sample[:, :-1]
        is_compared = is_tie | (layout.category_counts[features] == 0)[:, None]  # categories are unordered
        differences = np.diff(sample_target[order])
        losses = (differences != 0 if is_classification else differences**2) * is_compared
        # Even a perfect feature has a boundary between each class and the next.
        boundary_counts = np.minimum((losses * ~is_tie).sum(1), len(counts) - 1) if is_classification else 0
        pair_counts = is_compared.sum(1) - boundary_counts
        has_low_loss = losses.sum(1) - boundary_counts < _MAX_RELATIVE_LOSS * baseline_loss * pair_counts
        is_leak = has_low_loss & (pair_counts >= len(rows) / 2)
        leaking_names += [layout.feature_columns[start + feature] for feature in np.flatnonzero(is_leak)]
    message = "alone predicts the target almost perfectly. If it is unknown at prediction time, list it in `exclude`."
    return [
        WarningDetail("target_leak", f"{quote_value(name)} {message}", name) for name in dict.fromkeys(leaking_names)
    ]


def _sample_rows(target: FloatArray, is_classification: bool) -> IntArray:
    """Return about `_SAMPLE_SIZE` row indices in random order, balanced by class so that rare classes are included."""
    generator = np.random.default_rng(0)
    candidate_count = min(len(target), _SAMPLE_SIZE * (50 if is_classification else 1))
    rows = generator.choice(len(target), candidate_count, replace=False)
    if len(rows) > _SAMPLE_SIZE:
        class_indices = target[rows].astype(np.int64)
        counts = np.bincount(class_indices)
        rows = rows[generator.random(len(rows)) < _SAMPLE_SIZE / len(counts) / counts[class_indices]]
    return rows
