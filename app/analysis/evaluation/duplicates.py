"""Detection of duplicate rows, as left by oversampling or a join. They leak the target across a split."""

from dataclasses import replace

import numpy as np

from ...arrays import Array, IntArray
from ...ensembles.core.data import TrainingData
from ...errors import WarningDetail
from .confidence_intervals import get_headline_metric
from .fingerprints import hash_rows
from .held_out import HeldOutPredictions, sample_indices

# A smaller fraction of duplicate rows may be natural to the source, in which case new rows repeat as often.
_MIN_FRACTION_TO_GROUP = 0.2
_MIN_FRACTION_TO_WARN = 0.02
_MIN_DISTINCT_ROWS = 50  # fewer probably enumerate all possible inputs
_MAX_CHANCE_FRACTION = 0.05  # of the duplicates
_SCREENING_FEATURE_COUNT = 8
_MAX_SAMPLED_ROWS = 5000


def find_duplicates(data: TrainingData) -> IntArray | None:
    """Return an id for each row, (n_rows,), that is equal for rows with equal features and target.

    Return None if duplicates are rare or explained by chance, or if groups or times already govern the splits.
    """
    if data.groups is not None or data.times is not None:
        return None
    values = data.matrix.values
    # The first few features rule out most tables, at a fraction of the cost.
    for feature_count in sorted({min(_SCREENING_FEATURE_COUNT, values.shape[1]), values.shape[1]}):
        hashes = hash_rows(values[:, :feature_count], data.target)
        if _count_repeats(hashes) < _MIN_FRACTION_TO_WARN * len(data):
            return None
    _, distinct_indices, duplicate_ids = np.unique(hashes, return_index=True, return_inverse=True)
    distinct_count = len(distinct_indices)
    max_chance_count = _MAX_CHANCE_FRACTION * (len(data) - distinct_count)
    if distinct_count < _MIN_DISTINCT_ROWS or _estimate_chance_pairs(values, distinct_indices) > max_chance_count:
        return None
    # Rows whose features are equal by chance often differ in the target, and true duplicates never do.
    conflict_count = _count_repeats(hash_rows(values[distinct_indices], np.zeros(distinct_count)))
    return duplicate_ids if conflict_count <= max_chance_count else None


def group_duplicates(data: TrainingData, duplicate_ids: IntArray | None) -> TrainingData:
    """Return `data` with each set of duplicates as a group if they are frequent, else unchanged."""
    return replace(data, groups=duplicate_ids) if duplicate_ids is not None and _should_group(duplicate_ids) else data


def make_duplicate_warnings(
    duplicate_ids: IntArray | None, data: TrainingData, held_out: HeldOutPredictions | None
) -> list[WarningDetail]:
    """Return a warning that says that duplicates were grouped, or gives the score on unique rows. May be empty."""
    if duplicate_ids is None:
        return []
    duplicate_count = len(duplicate_ids) - duplicate_ids.max() - 1
    summary = f"{duplicate_count:,} of the {len(duplicate_ids):,} rows are duplicates in every feature and the target."
    if _should_group(duplicate_ids):
        return [WarningDetail("copies_kept_together", f"{summary} Every split keeps duplicates on the same side.")]
    if held_out is None:
        return []
    held_out_ids = duplicate_ids[np.searchsorted(data.row_indices, held_out.row_indices)]
    is_unique = np.bincount(duplicate_ids)[held_out_ids] == 1
    metric = get_headline_metric(held_out.class_count)
    score = held_out.take(is_unique).scorer.compute_metric(metric) if is_unique.any() else None
    if score is None:
        return []
    message = f"{summary} If new rows will not duplicate them, expect the {metric} of the unique rows: {score:.3f}."
    return [WarningDetail("repeated_rows", message)]


def _should_group(duplicate_ids: IntArray) -> bool:
    return bool(duplicate_ids.max() + 1 <= (1 - _MIN_FRACTION_TO_GROUP) * len(duplicate_ids))


def _count_repeats(hashes: Array) -> int:
    sorted_hashes = np.sort(hashes)
    return int(np.count_nonzero(sorted_hashes[1:] == sorted_hashes[:-1]))


def _estimate_chance_pairs(values: Array, distinct_indices: IntArray) -> float:
    """Estimate how many pairs of rows in `values`, (n_rows, n_features), would be equal with independent columns.

    The highest-cardinality column is excluded. If it alone distinguishes rows, it is a key that new rows repeat too.
    """
    sample = values[distinct_indices[sample_indices(len(distinct_indices), _MAX_SAMPLED_ROWS)]]
    value_counts = (np.unique(column, return_counts=True)[1] for column in sample.T)
    match_probabilities = [(counts * (counts - 1)).sum() / (len(sample) * (len(sample) - 1)) for counts in value_counts]
    return float(np.prod(np.sort(match_probabilities)[1:]) * len(values) ** 2 / 2)
