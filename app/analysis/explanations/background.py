"""The synthetic background rows that estimated explanations use in place of the training table."""

import numpy as np

from ...arrays import FloatArray, IntArray
from ...ensembles.core.data import TrainingData
from ...ensembles.core.model import Model
from ..evaluation.held_out import sample_indices
from .cost import estimate_prediction_cost
from .importances import ColumnMapping

_MAX_SAMPLE_CELLS = 2**20
_MAX_SAMPLE_ROWS = 3000
_MAX_STRATA = 8
_MIN_ROWS_PER_STRATUM = 50
# An explanation makes two predictions for each background cell, so a wide table or a slow model gets fewer rows.
_MIN_ROWS = 4
_MIN_ROWS_FOR_SLOW_MODEL = 16
_MAX_ROWS = 64
_MAX_CELLS = 4096
_MAX_COST = 5 * 10**7


def make_background(
    model: Model, data: TrainingData, columns: ColumnMapping, generator: np.random.Generator
) -> FloatArray:
    """Return synthetic rows, (n_rows, n_features), in which each column holds its weighted quantiles.

    They are exported with the model, so each column is shuffled independently and no real row is disclosed. To keep
    the rows realistic, the shuffling is within strata of training rows that have similar predictions.
    """
    column_count = len(columns.names)
    affordable_row_count = _MAX_COST // (column_count * estimate_prediction_cost(model, len(columns.column_indices)))
    row_count = min(_MAX_CELLS // column_count, max(_MIN_ROWS_FOR_SLOW_MODEL, affordable_row_count))
    row_count = int(np.clip(row_count, _MIN_ROWS, _MAX_ROWS))
    sample_size = int(np.clip(_MAX_SAMPLE_CELLS // column_count, _MAX_ROWS, _MAX_SAMPLE_ROWS))
    sample = data.take(sample_indices(len(data), sample_size))
    matrix = sample.matrix

    def select_quantile_rows(order: IntArray) -> IntArray:
        """Return the row at the midpoint of each of `row_count` equal-weight intervals of `order`."""
        cumulative_weights = np.cumsum(sample.sample_weight[order])
        midpoints = (np.arange(row_count) + 0.5) / row_count * cumulative_weights[-1]
        row_indices: IntArray = order[np.searchsorted(cumulative_weights, midpoints)]
        return row_indices

    predictions = model.predict(matrix)
    sort_keys = predictions[:, -1] if data.output_count <= 2 else predictions.argmax(axis=1) + predictions.max(axis=1)
    prediction_order = np.argsort(sort_keys)
    stratum_count = int(np.clip(len(sample) // _MIN_ROWS_PER_STRATUM, 1, _MAX_STRATA))
    strata = np.empty(len(sample), np.int64)
    strata[prediction_order] = np.arange(len(sample)) * stratum_count // len(sample)
    background_strata = strata[select_quantile_rows(prediction_order)]

    source_rows = np.empty((row_count, column_count), np.int64)
    for column, feature in enumerate(np.unique(columns.column_indices, return_index=True)[1]):
        values = matrix.values[:, feature]
        value_order = np.argsort(values)
        stratified_values = values[select_quantile_rows(value_order[np.argsort(strata[value_order], kind="stable")])]
        shuffled_values = stratified_values[np.lexsort((generator.random(row_count), background_strata))]
        # The strata decide only each row's rank. The values are quantiles of the whole column.
        row_order = np.lexsort((generator.random(row_count), shuffled_values))
        source_rows[row_order, column] = select_quantile_rows(value_order)
    background = np.take_along_axis(matrix.values, source_rows[:, columns.column_indices], axis=0)
    return background.astype(np.float64, order="C")
