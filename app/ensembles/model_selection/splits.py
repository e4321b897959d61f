"""Cross-validation folds and holdout splits: shuffled, stratified by class, by whole groups, or forward in time.

A sampling unit is a group, or a row if there are no groups.
"""

import numpy as np

from ...arrays import BoolArray, ByteArray, FloatArray, IntArray
from ..core.data import TrainingData

TrainTestSplit = tuple[IntArray, IntArray]  # ascending training and test indices into a `TrainingData`


def make_folds(data: TrainingData, fold_count: int, generator: np.random.Generator) -> list[TrainTestSplit]:
    """Return up to `fold_count` splits with disjoint test sets. Without times, they test every row."""
    if data.times is not None:
        return _split_by_time(data, np.arange(1, fold_count + 1) / (fold_count + 1), generator)
    unit_order, _ = _shuffle_within_strata(data, generator)
    fold_count = min(fold_count, len(unit_order))
    if fold_count < 2:
        return []
    unit_folds = np.empty(len(unit_order), np.int32)
    unit_folds[unit_order] = np.arange(len(unit_order)) % fold_count
    return [_split_by_unit_mask(data, unit_folds == fold_index) for fold_index in range(fold_count)]


def make_holdout_split(data: TrainingData, fraction: float, generator: np.random.Generator) -> TrainTestSplit | None:
    """Return a split that tests about `fraction` of the rows. Without times, every class keeps a training row."""
    if data.times is not None:
        return next(iter(_split_by_time(data, np.array([1 - fraction]), generator)), None)
    unit_order, stratum_sizes = _shuffle_within_strata(data, generator)
    if not len(unit_order) or stratum_sizes.max() < 2:
        return None
    stratum_ends = np.cumsum(stratum_sizes)
    test_counts = np.diff(np.rint(stratum_ends * fraction).astype(np.int64), prepend=0)
    test_counts = np.minimum(test_counts, stratum_sizes - 1)
    if not test_counts.any():
        test_counts[stratum_sizes.argmax()] = 1
    is_test_unit = np.zeros(len(unit_order), bool)
    for start, size, test_count in zip(stratum_ends - stratum_sizes, stratum_sizes, test_counts, strict=True):
        if test_count:  # evenly spaced, so that groups of all sizes are tested, but never the stratum's largest
            offsets = 1 + (2 * np.arange(test_count) + 1) * (size - 1) // (2 * test_count)
            is_test_unit[unit_order[start + offsets]] = True
    return _split_by_unit_mask(data, is_test_unit)


def collect_test_rows(splits: list[TrainTestSplit]) -> tuple[IntArray, ByteArray, IntArray]:
    """Return the sorted test indices, the fold of each, and the permutation that sorts the concatenated test sets."""
    test_sets = [test_indices for _, test_indices in splits]
    row_indices = np.concatenate(test_sets)
    fold_indices = np.repeat(np.arange(len(splits), dtype=np.uint8), list(map(len, test_sets)))
    order = np.argsort(row_indices, kind="stable")
    return row_indices[order], fold_indices[order], order


def rank_classes_by_frequency(class_indices: IntArray) -> IntArray:
    """Return the frequency rank of each row's class, (n_rows,). The most frequent class has rank 0."""
    return np.argsort(np.argsort(-np.bincount(class_indices), kind="stable"))[class_indices]


def _split_by_unit_mask(data: TrainingData, is_test_unit: BoolArray) -> TrainTestSplit:
    is_test = is_test_unit if data.groups is None else is_test_unit[data.group_indices]
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def _shuffle_within_strata(data: TrainingData, generator: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Return the sampling units, sorted by stratum and shuffled within it, and the size of each non-empty stratum."""
    if data.groups is None:
        order = generator.permutation(len(data))
        strata = data.class_indices if data.class_names else np.zeros(len(data), np.int64)
    else:
        group_sizes = np.bincount(data.group_indices)
        order = generator.permutation(len(group_sizes))
        order = order[np.argsort(-group_sizes[order], kind="stable")]  # assigning the largest first balances the folds
        strata = np.zeros(len(group_sizes), np.int64)
        if data.class_names:  # a group's stratum is its rarest class
            np.maximum.at(strata, data.group_indices, rank_classes_by_frequency(data.class_indices))
    if data.class_names:
        sort_keys = strata.astype(np.min_scalar_type(len(data.class_names)))  # NumPy radix-sorts short integers
        order = order[np.argsort(sort_keys[order], kind="stable")]
    stratum_sizes = np.bincount(strata)
    return order, stratum_sizes[stratum_sizes > 0]


def _split_by_time(data: TrainingData, fractions: FloatArray, generator: np.random.Generator) -> list[TrainTestSplit]:
    """Return expanding-window splits, with a boundary between distinct times near each of `fractions` of the rows."""
    assert data.times is not None
    times = np.where(np.isnan(data.times), -np.inf, data.times)  # a row without a time is never tested
    distinct_times, row_counts = np.unique(times, return_counts=True)
    if len(distinct_times) < 2:
        return []
    cumulative_counts = np.cumsum(row_counts[:-1])
    boundaries = [np.abs(cumulative_counts - fraction * len(data)).argmin() for fraction in fractions]
    start_times = distinct_times[np.unique(boundaries) + 1]
    splits = []
    for start_time, end_time in zip(start_times, [*start_times[1:], np.inf], strict=True):
        is_train = times < start_time
        is_test = ~is_train & (times < end_time)
        if data.groups is not None:
            _separate_groups(data.groups, is_train, is_test, generator)
        if is_train.any() and is_test.any():
            splits.append((np.flatnonzero(is_train), np.flatnonzero(is_test)))
    return splits


def _separate_groups(groups: IntArray, is_train: BoolArray, is_test: BoolArray, generator: np.random.Generator) -> None:
    """Update both masks so that no group is in both. A third of the overlapping groups keep their test rows."""
    overlapping_groups = generator.permutation(np.intersect1d(groups[is_train], groups[is_test]))
    min_test_count = 1 if np.isin(groups[is_test], overlapping_groups).all() else 0
    test_count = max(len(overlapping_groups) // 3, min_test_count)
    is_train &= ~np.isin(groups, overlapping_groups[:test_count])
    is_test &= ~np.isin(groups, overlapping_groups[test_count:])
