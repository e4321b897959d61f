"""Permutation importances, and the aggregation of feature importances by original column."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import FloatArray, IntArray
from ...ensembles.core.context import FitContext
from ...ensembles.core.data import FeatureMatrix, TrainingData
from ...ensembles.model_selection.metrics import compute_squared_errors, compute_target_scale
from ...ensembles.models.voting import ConstantModel
from ..evaluation.held_out import sample_indices

# The first three are totals over all folds of one evaluation.
_MIN_ROWS = 50
_MAX_ROWS = 2000
_TARGET_PREDICTION_COUNT = 30_000
_MIN_ROWS_PER_FOLD = 2
_MAX_REFERENCE_ROWS = 20_000
_MAX_REPEATS = 10
_MAX_BLOCKS = 200
_MAX_BATCH_CELLS = 2**21


@dataclass(frozen=True)
class ColumnMapping:
    """Maps features to the original columns. One column, such as a date, may give several features."""

    names: tuple[str, ...]
    column_indices: IntArray  # (n_features,): indices into `names`

    @classmethod
    def from_feature_columns(cls, feature_columns: Sequence[str]) -> Self:
        indices = {name: index for index, name in enumerate(dict.fromkeys(feature_columns))}
        return cls(tuple(indices), np.array([indices[name] for name in feature_columns], np.int64))

    def sum_by_column(self, feature_values: FloatArray) -> FloatArray:
        return np.bincount(self.column_indices, feature_values, len(self.names)).astype(np.float64)

    def normalize_importances(self, column_values: FloatArray) -> dict[str, float]:
        """Return non-negative importances by column name that sum to 1, or are all 0 if none is positive."""
        importances = np.maximum(np.nan_to_num(column_values, posinf=1e300), 0)
        return dict(zip(self.names, (importances / (importances.sum() or 1)).tolist(), strict=True))


def compute_permutation_importances(
    predict_rows: Callable[[FeatureMatrix, IntArray], FloatArray],
    test_data: TrainingData,
    data: TrainingData,
    columns: ColumnMapping,
    budget_fraction: float,
    context: FitContext,
) -> FloatArray:
    """Return the increase in squared error on `test_data`, (n_columns,), when a column is resampled from `data`.

    The unit is the baseline's squared error. `predict_rows` takes the modified rows and the index in `test_data` of
    each. `budget_fraction` is this call's fraction of the evaluation's row limit.
    """
    generator = context.make_rng()
    column_count = len(columns.names)
    row_budget = budget_fraction * np.clip(_TARGET_PREDICTION_COUNT // column_count, _MIN_ROWS, _MAX_ROWS)
    row_count = min(max(_MIN_ROWS_PER_FOLD, math.ceil(row_budget)), _MAX_REPEATS * len(test_data))
    # The rows of a small test set are repeated, with different replacement values.
    test_indices = np.resize(generator.choice(len(test_data), min(row_count, len(test_data)), replace=False), row_count)
    values = test_data.table.values[test_data.row_indices[test_indices]]
    reference = data.take(sample_indices(len(data), _MAX_REFERENCE_ROWS))
    probabilities = reference.sample_weight / reference.sample_weight.sum()
    replacement_values = data.table.values[generator.choice(reference.row_indices, row_count, p=probabilities)]
    scale = 1.0 if data.class_names else compute_target_scale(data.target)
    weights = test_data.sample_weight[test_indices]
    weights = weights / weights.sum() / _compute_baseline_loss(reference, scale)

    def compute_losses(blocks: Sequence[IntArray]) -> FloatArray:
        """Return the loss with each block of columns replaced, (n_blocks,)."""
        modified_values = np.tile(values, (len(blocks), 1, 1))
        for block_values, block in zip(modified_values, blocks, strict=True):
            is_replaced = np.zeros(column_count, bool)
            is_replaced[block] = True
            features = np.flatnonzero(is_replaced[columns.column_indices])
            block_values[:, features] = replacement_values[:, features]
        matrix = FeatureMatrix(modified_values.reshape(-1, values.shape[1]), test_data.table.category_counts)
        predictions = predict_rows(matrix, np.tile(test_indices, len(blocks))).reshape(len(blocks), row_count, -1)
        context.advance_progress(0)  # lets a cancelled job stop here
        losses: FloatArray = compute_squared_errors(test_data.target[test_indices], predictions, scale) * weights
        return losses.sum(axis=1)

    def compute_loss_increases(blocks: Sequence[IntArray]) -> FloatArray:
        blocks = [np.arange(0), *blocks]  # the empty block gives the unmodified loss
        batch_size = max(1, _MAX_BATCH_CELLS // values.size)
        batches = (blocks[start : start + batch_size] for start in range(0, len(blocks), batch_size))
        losses: FloatArray = np.concatenate(list(map(compute_losses, batches)))
        return losses[1:] - losses[:1]

    # A wide table is screened in blocks of columns. The columns of the most important blocks are then tested singly.
    blocks = np.array_split(generator.permutation(column_count), min(column_count, _MAX_BLOCKS))
    block_increases = compute_loss_increases(blocks)
    loss_increases = np.zeros(column_count)
    for block, increase in zip(blocks, block_increases, strict=True):
        loss_increases[block] = increase / len(block)
    if column_count > _MAX_BLOCKS:
        block_order = np.argsort(-block_increases, kind="stable")
        top_columns = np.concatenate([blocks[index] for index in block_order])[:_MAX_BLOCKS]
        loss_increases[top_columns] = compute_loss_increases(list(top_columns[:, None]))
    return loss_increases


def _compute_baseline_loss(data: TrainingData, scale: float) -> float:
    """Return the mean squared error of the best constant prediction, in units of `scale`, or 1 if that is 0."""
    predictions = np.broadcast_to(ConstantModel.from_data(data).prediction, (len(data), data.output_count))
    return float(np.average(compute_squared_errors(data.target, predictions, scale), weights=data.sample_weight)) or 1.0
