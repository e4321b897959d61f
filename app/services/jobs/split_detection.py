"""Detection of the group and time columns that a job's splits must respect, where the job names neither."""

from dataclasses import dataclass, replace

import numpy as np

from ...analysis.evaluation import structure
from ...analysis.evaluation.options import Evaluation
from ...arrays import IntArray
from ...ensembles.core.context import FitContext
from ...ensembles.core.data import TrainingData
from ...errors import WarningDetail
from ...tables import ColumnSelection, Table, TrainingSet
from ...tables.detection.split_candidates import find_group_candidates, find_time_candidates
from ...tables.names import is_id_name, quote_value

# Thresholds on the held-out loss of the structured split over that of shuffled folds.
_MIN_ENTITY_LOSS_RATIO = 1.08
_MIN_TIME_LOSS_RATIO = 1.1
_MIN_UNLIKELY_LOSS_RATIO = 1.2  # for a candidate that neither its name nor the row order supports
_MIN_SIMILARITY = 0.5
_MIN_SIMILARITY_WITH_ID_NAME = 0.3
_MAX_SMALL_GROUP_ROWS = 20  # on average; new rows are more likely to share the ids of larger groups
_MAX_GROUP_PROBES = 3

# For each field of `DetectedColumns`: the warning code, what was detected, and its effect on the splits.
_WARNING_TEXTS = {
    "group": (
        "grouped_evaluation",
        "identifies entities with several rows each, and shuffled splits overstate the score on new entities",
        "Every split keeps an entity's rows on one side, and the column is not a feature.",
    ),
    "time": (
        "time_ordered_evaluation",
        "gives the time of each row, and shuffled splits overstate the score on later rows",
        "Every split tests on rows later than those that it trains on.",
    ),
}


@dataclass(frozen=True)
class DetectedColumns:
    group: str | None = None
    time: str | None = None

    def make_warnings(self, evaluation: Evaluation) -> list[WarningDetail]:
        """Describe what was detected and whether the splits follow it, given the job's own `evaluation`."""
        warnings = []
        for field, (code, finding, action) in _WARNING_TEXTS.items():
            name = getattr(self, field)
            if name is None:
                continue
            if evaluation.is_default:
                message = f"{quote_value(name)} {finding}. {action} For shuffled splits, set `evaluation.method` to cv."
                warnings.append(WarningDetail(code, message, name))
            else:
                remedy = f"The splits are shuffled, as `evaluation` asks. To split by it, set `evaluation.{field}`."
                warnings.append(WarningDetail("shuffled_evaluation", f"{quote_value(name)} {finding}. {remedy}", name))
        return warnings


def detect_split_columns(
    table: Table, selection: ColumnSelection, training_set: TrainingSet, data: TrainingData, *, allow_time: bool
) -> DetectedColumns:
    """Return the columns by which a split scores significantly worse than shuffled folds."""
    context = FitContext()  # not the job's seed, so that all jobs on a table split by the same columns
    group = _detect_group(table, selection, training_set, data, context.make_child("group"))
    if not allow_time:
        return DetectedColumns(group)
    if group is not None:
        groups = np.unique(table.columns[group].get_values(training_set.row_indices), return_inverse=True)[1]
        column_indices = np.setdiff1d(data.column_indices, _get_feature_indices(training_set, group))
        data = replace(data, groups=groups, column_indices=column_indices)
    for name, is_likely in find_time_candidates(table, selection):
        # With groups the forward folds train on fewer rows, which alone raises their loss.
        min_ratio = _MIN_TIME_LOSS_RATIO if is_likely and group is None else _MIN_UNLIKELY_LOSS_RATIO
        times = table.columns[name].get_values(training_set.row_indices)
        if name != group and structure.compute_time_loss_ratio(data, times, context.make_child("time")) >= min_ratio:
            return DetectedColumns(group, name)
    return DetectedColumns(group)


def _detect_group(
    table: Table, selection: ColumnSelection, training_set: TrainingSet, data: TrainingData, context: FitContext
) -> str | None:
    """Return the candidate with the largest loss ratio, preferring any that is named like an entity.

    A candidate without such a name must have similar rows that predict the target even without the column itself.
    That distinguishes an entity from a category that merely has an effect on the target.
    """
    loss_ratios: dict[str, float] = {}
    probe_count = 0
    for name, is_likely in find_group_candidates(table, selection):
        if probe_count == _MAX_GROUP_PROBES or (loss_ratios and not is_likely):
            break
        ids = table.columns[name].get_values(training_set.row_indices)
        id_features = _get_feature_indices(training_set, name)
        min_similarity = _MIN_SIMILARITY_WITH_ID_NAME if is_id_name(name) else _MIN_SIMILARITY
        if not is_likely and structure.compute_group_similarity(data, ids, id_features) < min_similarity:
            continue
        probe_count += 1
        ratio = structure.compute_group_loss_ratio(data, ids, id_features, context, use_id=is_likely)
        has_small_groups = len(ids) <= _MAX_SMALL_GROUP_ROWS * len(np.unique(ids))
        if ratio >= (_MIN_ENTITY_LOSS_RATIO if is_likely and has_small_groups else _MIN_UNLIKELY_LOSS_RATIO):
            loss_ratios[name] = ratio
    return max(loss_ratios, key=loss_ratios.__getitem__, default=None)


def _get_feature_indices(training_set: TrainingSet, name: str) -> IntArray:
    return np.flatnonzero([column == name for column in training_set.schema.feature_columns])
