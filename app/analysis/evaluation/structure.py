"""Tests of whether splitting by a column changes the score, by fits of a small forest on a sample of the rows."""

import math
from dataclasses import replace

import numpy as np

from ...arrays import FloatArray, IntArray
from ...ensembles.core.context import FitContext
from ...ensembles.core.data import FeatureMatrix, TrainingData
from ...ensembles.model_selection import splits
from ...ensembles.model_selection.metrics import compute_squared_errors, compute_target_scale
from ...ensembles.specs import Shape, parse_spec, plan
from .fingerprints import hash_rows
from .held_out import sample_indices

_MAX_ROWS = 4000
_MAX_FEATURES = 100
_MAX_CLASSES = 20
_MIN_SAMPLED_GROUPS = 40
_FOLD_COUNT = 3
_MAX_REPEATS = 4
_ROWS_TO_REPEAT = 1500  # smaller tables repeat their cross-validation
_TREE_COUNT = 20
_MAX_FEATURES_PER_SPLIT = 12
_MIN_TESTED_ROWS = 20
_MIN_GROUP_Z_SCORE = 1.5
_MIN_TIME_Z_SCORE = 2.5
_MIN_LOSS_INCREASE = 0.001  # as a fraction of the loss of a constant prediction
_SIMILARITY_ROWS = 30_000
_SIMILARITY_PAIRS = 500


def compute_group_similarity(data: TrainingData, ids: FloatArray, id_features: IntArray) -> float:
    """Return how much closer two rows with the same id are than two random rows, as a mean over the features.

    1 means equal, and 0 no closer. `ids` has shape (n_rows,), and the features in `id_features` are not compared.
    """
    generator = np.random.default_rng(0)
    order = generator.permutation(min(len(data), _SIMILARITY_ROWS))
    order = order[np.argsort(ids[order], kind="stable")]
    pair_starts = generator.permutation(np.flatnonzero(np.diff(ids[order]) == 0))[:_SIMILARITY_PAIRS]
    if len(pair_starts) < _MIN_TESTED_ROWS:
        return 0.0
    features = _limit_features(np.setdiff1d(data.column_indices, id_features))
    first_rows = data.table.values[np.ix_(data.row_indices[order[pair_starts]], features)]
    second_rows = data.table.values[np.ix_(data.row_indices[order[pair_starts + 1]], features)]
    is_category = data.table.category_counts[features] > 0

    def compute_distances(left: FloatArray, right: FloatArray) -> FloatArray:
        differences = np.nan_to_num(np.abs(left - right))
        distances: FloatArray = np.where(is_category, differences > 0, differences).mean(axis=0)
        return distances

    within_distances = compute_distances(first_rows, second_rows)
    between_distances = compute_distances(first_rows, np.roll(second_rows, 1, axis=0))
    is_varying = between_distances > 0
    similarities = (1 - within_distances[is_varying] / between_distances[is_varying]).clip(0)
    return float(similarities.mean()) if is_varying.any() else 0.0


def compute_group_loss_ratio(
    data: TrainingData, ids: FloatArray, id_features: IntArray, context: FitContext, *, use_id: bool
) -> float:
    """Return the loss on new groups over the loss in shuffled folds, or 1 if they do not differ significantly.

    The grouped fits never use `id_features`. The shuffled fits do if `use_id` is set.
    """
    groups = np.unique(ids, return_inverse=True)[1]
    if groups.max() + 1 > 0.95 * len(data):
        return 1.0
    data = replace(data, groups=groups).take(_sample_groups(groups, context.make_rng()))
    other_features = _limit_features(np.setdiff1d(data.column_indices, id_features))
    sample = _copy_sample(data, np.concatenate([other_features, id_features, id_features]))
    if len(id_features):  # the second copy is a category, as a few trees cannot learn each value of a number
        sample.table.values[:, -1] = sample.group_indices
        sample.table.category_counts[-1] = sample.group_indices.max() + 1
    without_id = replace(sample, column_indices=np.arange(len(other_features)))
    shuffled = replace(sample if use_id else without_id, groups=None)
    shuffled_losses = _cross_validate(shuffled, context)
    return _compare_losses(sample, _cross_validate(without_id, context), shuffled_losses, _MIN_GROUP_Z_SCORE)


def compute_time_loss_ratio(data: TrainingData, times: FloatArray, context: FitContext) -> float:
    """Return the loss on later rows over their loss in shuffled folds, or 1 if they do not differ significantly."""
    data = replace(data, times=times).take(sample_indices(len(data), _MAX_ROWS))
    sample = _copy_sample(data, _limit_features(data.column_indices))
    # Duplicate rows would favour the shuffled folds for a reason other than time.
    sample = sample.take(np.sort(np.unique(hash_rows(sample.table.values, sample.target), return_index=True)[1]))
    shuffled = replace(sample, times=None)
    # The last 3 of 5 forward folds train on two thirds of the rows on average, as 3 shuffled folds do.
    forward_folds = splits.make_folds(sample, 5, context.make_rng())[-_FOLD_COUNT:]
    shuffled_losses = _cross_validate(shuffled, context)
    return _compare_losses(sample, _compute_losses(sample, forward_folds, context), shuffled_losses, _MIN_TIME_Z_SCORE)


def _limit_features(features: IntArray) -> IntArray:
    return features[sample_indices(len(features), _MAX_FEATURES)]


def _sample_groups(groups: IntArray, generator: np.random.Generator) -> IntArray:
    """Return up to `_MAX_ROWS` ascending row indices: whole groups, unless that gives too few groups."""
    sizes = np.bincount(groups)
    order = generator.permutation(len(sizes))
    group_count = max(_MIN_SAMPLED_GROUPS, int(np.searchsorted(np.cumsum(sizes[order]), _MAX_ROWS, side="right")))
    row_indices = np.flatnonzero(np.isin(groups, order[:group_count]))
    return row_indices[sample_indices(len(row_indices), _MAX_ROWS)]


def _copy_sample(data: TrainingData, features: IntArray) -> TrainingData:
    """Return these rows and features as their own table, with the rarest classes merged or the target standardised."""
    values = np.asfortranarray(data.table.values[np.ix_(data.row_indices, features)])
    matrix = FeatureMatrix(values, data.table.category_counts[features])
    if data.class_names:
        target = np.minimum(splits.rank_classes_by_frequency(data.class_indices), _MAX_CLASSES - 1).astype(np.float64)
    else:
        target = (data.target - data.target.mean()) / compute_target_scale(data.target)
    return TrainingData.from_matrix(
        matrix, target, class_names=data.class_names[:_MAX_CLASSES], groups=data.groups, times=data.times
    )


def _cross_validate(data: TrainingData, context: FitContext) -> FloatArray:
    """Return each row's held-out loss. A small table repeats the folds, which reduces the variance of the mean."""
    contexts = [context.make_child(index) for index in range(min(_MAX_REPEATS, 1 + _ROWS_TO_REPEAT // len(data)))]
    losses = [
        _compute_losses(data, splits.make_folds(data, _FOLD_COUNT, child.make_rng()), child) for child in contexts
    ]
    mean_losses: FloatArray = np.mean(losses, axis=0)
    return mean_losses


def _compute_losses(data: TrainingData, folds: list[splits.TrainTestSplit], context: FitContext) -> FloatArray:
    """Return each row's held-out squared error (Brier score for classes), or NaN if no fold tests it."""
    max_features = min(_MAX_FEATURES_PER_SPLIT, math.ceil(0.5 * len(data.column_indices)))
    forest: dict[str, str | int] = {"kind": "extra_trees", "n_estimators": _TREE_COUNT}
    forest["max_features"] = max_features if 1 < max_features < len(data.column_indices) else "all"
    shape = Shape(len(data), len(data.column_indices), data.class_names, float(data.target.min()))
    spec = plan(parse_spec(forest), shape).spec
    losses = np.full(len(data), np.nan)
    for fold_index, (train_indices, test_indices) in enumerate(folds):
        model = context.make_child(fold_index).fit(spec, data.take(train_indices)).model
        test_data = data.take(test_indices)
        losses[test_indices] = compute_squared_errors(test_data.target, model.predict(test_data.matrix))
    return losses


def _compare_losses(
    data: TrainingData, structured_losses: FloatArray, shuffled_losses: FloatArray, min_z_score: float
) -> float:
    """Return the ratio of the mean losses if a paired test, clustered by group, finds the first larger. Else 1."""
    is_tested = ~np.isnan(structured_losses + shuffled_losses)
    if np.count_nonzero(is_tested) < _MIN_TESTED_ROWS:
        return 1.0
    structured, shuffled = structured_losses[is_tested], shuffled_losses[is_tested]
    constant_loss = (data.class_indices > 0).var() if data.class_names else data.target.var()
    min_increase = _MIN_LOSS_INCREASE * constant_loss
    if structured.mean() - shuffled.mean() <= min_increase:
        return 1.0
    # Absolute errors keep a few extreme targets from hiding a consistent difference.
    differences = structured - shuffled if data.class_names else np.sqrt(structured) - np.sqrt(shuffled)
    cluster_sums = np.bincount(data.take(is_tested).group_indices, differences - differences.mean())
    if differences.sum() <= min_z_score * np.linalg.norm(cluster_sums):
        return 1.0
    return float(structured.mean() / max(shuffled.mean(), min_increase))
