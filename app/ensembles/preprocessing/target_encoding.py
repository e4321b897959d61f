"""Target encoding of high-cardinality categorical columns: the smoothed mean target of each category."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, FloatArray, IntArray
from ..core.context import FitContext
from ..core.data import FeatureMatrix, TrainingData
from ..core.serializable import Serializable

_FOLD_COUNT = 10
_MAX_ONE_VS_REST_CLASSES = 16
_MIN_SMOOTHING = 0.5
_MAX_SMOOTHING = 1000.0


@dataclass(frozen=True, eq=False)
class TargetEncoder(
    Serializable,
    tag="level_statistics",
    keys={"source_columns": "sources", "offsets": "starts", "target_means": "means"},
):
    source_columns: IntArray  # (n_encodings,): the input column of each encoding
    offsets: IntArray  # (n_encodings + 1,): each encoding's offset in `target_means`
    target_means: FloatArray  # for each encoding: one value for each category, then unseen, then missing

    def transform(self, matrix: FeatureMatrix) -> FloatArray:
        """Return the target encodings, (n_rows, n_encodings)."""
        lookup_indices = _get_lookup_indices(matrix.values[:, self.source_columns], np.diff(self.offsets) - 2)
        encodings: FloatArray = self.target_means[self.offsets[:-1] + lookup_indices]
        return encodings


def _get_lookup_indices(codes: Array, category_counts: Array) -> IntArray:
    """Convert category codes to indices into a table of the categories, then unseen, then missing."""
    return np.where(np.isnan(codes), category_counts + 1, codes.clip(0, category_counts)).astype(np.int64)


def fit_target_encoder(data: TrainingData, columns: IntArray, context: FitContext) -> tuple[TargetEncoder, FloatArray]:
    """Return the fitted encoder and the cross-fitted encodings of the training rows, (n_rows, n_encodings).

    Each row's encoding is computed from the other folds, with groups kept intact, so that its target cannot leak.
    """
    group_folds = context.make_rng().permutation(data.group_indices.max() + 1) % _FOLD_COUNT
    row_folds = group_folds[data.group_indices]
    weights = data.sample_weight / data.sample_weight.mean()
    targets = _make_numeric_targets(data)
    target_means: list[FloatArray] = []
    cross_fitted = np.empty((len(columns) * len(targets), len(data)))
    for column in columns:
        category_count = data.table.category_counts[column]
        lookup_indices = _get_lookup_indices(data.table.values[data.row_indices, column], category_count)
        shape = category_count + 2, _FOLD_COUNT
        flat_indices = lookup_indices * _FOLD_COUNT + row_folds
        fold_weights = np.bincount(flat_indices, weights, np.prod(shape)).reshape(shape)
        category_weights = fold_weights.sum(axis=1, keepdims=True)
        for target in targets:
            prior = np.average(target, weights=weights)
            residuals = target - prior
            fold_sums = np.bincount(flat_indices, weights * residuals, np.prod(shape)).reshape(shape)
            category_sums = fold_sums.sum(axis=1, keepdims=True)
            smoothing = _estimate_smoothing(category_sums, category_weights, np.average(residuals**2, weights=weights))
            out_of_fold_means = (category_sums - fold_sums) / (category_weights - fold_weights + smoothing)
            cross_fitted[len(target_means)] = prior + out_of_fold_means.ravel()[flat_indices]
            target_means.append(prior + (category_sums / (category_weights + smoothing)).ravel())
    offsets = np.cumsum([0, *map(len, target_means)])
    return TargetEncoder(np.repeat(columns, len(targets)), offsets, np.concatenate(target_means)), cross_fitted.T


def _make_numeric_targets(data: TrainingData) -> list[Array]:
    """Return the vectors to average: the target, one-vs-rest indicators, or with many classes the class index bits."""
    if data.output_count <= 2:
        return [data.target]
    if data.output_count <= _MAX_ONE_VS_REST_CLASSES:
        return [data.class_indices == class_index for class_index in range(data.output_count)]
    return [(data.class_indices & (1 << bit)) > 0 for bit in range((data.output_count - 1).bit_length())]


def _estimate_smoothing(residual_sums: FloatArray, category_weights: FloatArray, target_variance: float) -> float:
    """Estimate the weight of the prior, in rows, as the ratio of within-category to between-category variance."""
    is_observed = category_weights > 0
    category_count = np.count_nonzero(is_observed)
    total_weight = category_weights.sum()
    explained_squares = (residual_sums[is_observed] ** 2 / category_weights[is_observed]).sum()
    within_variance = (target_variance * total_weight - explained_squares) / max(1, total_weight - category_count)
    between_variance = (explained_squares - (category_count - 1) * within_variance) / total_weight
    if between_variance > 0:
        return float(np.clip(within_variance / between_variance, _MIN_SMOOTHING, _MAX_SMOOTHING))
    return _MAX_SMOOTHING
