"""Explanations of predictions: a Shapley value for each original column, which add up to the output."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...arrays import FloatArray, IntArray
from ...ensembles.core.data import FeatureMatrix
from ...ensembles.core.model import Model
from ...ensembles.core.threads import parallel_map
from ...errors import ErrorDetail, InputError
from .attributors import make_attributor
from .cost import MAX_REQUEST_COST
from .importances import ColumnMapping
from .permutation import Attributor, PermutationPaths
from .tree_shap import LANE_COUNT
from .tree_sums import TreeAttributor

Scale = Literal["value", "probability", "log-odds"]
_MAX_REQUEST_CONTRIBUTIONS = 5_000_000
_MAX_BATCH_PREDICTIONS = 2**21  # over all paths, steps and outputs of one batch of rows


@dataclass(frozen=True)
class Explanations:
    base_values: FloatArray  # (n_rows,)
    output_values: FloatArray  # (n_rows,)
    contributions: FloatArray  # (n_rows, n_columns)
    scale: Scale
    is_exact: bool
    class_indices: IntArray  # (n_rows,): the explained class, or 0 for regression


class Explainer:
    """Computes exact TreeSHAP values for a sum of trees, and estimates for any other model."""

    def __init__(
        self,
        model: Model,
        background: FloatArray,
        columns: ColumnMapping,
        category_counts: IntArray,
        lower_bound: float | None = None,
    ) -> None:
        self._lower_bound = lower_bound
        self._paths = PermutationPaths(FeatureMatrix(background, category_counts), columns)
        self._output_count = model.predict(FeatureMatrix(background[:1], category_counts)).shape[1]
        trees = TreeAttributor.from_model(model, self._output_count, columns)
        self._exact_attributor = trees if trees and trees.output_scale != "log" else None
        self._attributor: Attributor = self._exact_attributor or make_attributor(model, self._output_count, self._paths)
        cost = self._exact_attributor.cost_per_output if self._exact_attributor else self._attributor.cost_per_row
        max_row_count = min(MAX_REQUEST_COST // max(1, cost), _MAX_REQUEST_CONTRIBUTIONS // len(columns.names))
        self.max_row_count = max(1, max_row_count)  # otherwise a very large model could never be explained

    def check_row_count(self, row_count: int) -> None:
        """Raise `InputError` if one request may not explain `row_count` rows."""
        if row_count > self.max_row_count:
            message = (
                f"`explain` is limited to {self.max_row_count:,} rows per request for this model, but the request has "
                f"{row_count:,}. Split the request, or score the rows as a batch."
            )
            raise InputError(ErrorDetail(message, field="explain"))

    def explain_rows(
        self, matrix: FeatureMatrix, predictions: FloatArray, output_indices: IntArray, thread_count: int = 1
    ) -> Explanations:
        """Explain, for each row, the column of `predictions`, (n_rows, n_outputs), that `output_indices` selects."""
        outputs = predictions[np.arange(len(output_indices)), output_indices]
        scale: Scale = "value" if self._output_count == 1 else "probability"
        trees = self._exact_attributor
        if trees is None:
            bases, contributions = self._estimate_attributions(matrix, output_indices, thread_count)
        else:
            bases, contributions = trees.compute_selected_attributions(matrix, output_indices, thread_count)
            if trees.output_scale == "logit":
                outputs = bases + contributions.sum(axis=1)
                scale = "log-odds"
        if self._lower_bound is not None:
            bases, contributions = _rescale_to_bound(bases, contributions, outputs, self._lower_bound)
        return Explanations(bases, outputs, contributions, scale, trees is not None, output_indices)

    def _estimate_attributions(
        self, matrix: FeatureMatrix, output_indices: IntArray, thread_count: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return the base values, (n_rows,), and contributions, (n_rows, n_columns), of each row's selected output."""
        bases = np.empty(len(matrix))
        contributions = np.empty((len(matrix), len(self._paths.column_mapping.names)))
        max_batch_size = _MAX_BATCH_PREDICTIONS // (self._paths.column_ranks.size * self._output_count)
        batch_size = max(1, min(LANE_COUNT, math.ceil(len(matrix) / thread_count), max_batch_size))

        def explain_batch(start: int) -> None:
            row_indices = np.arange(start, min(start + batch_size, len(matrix)))
            batch_bases, batch_contributions = self._attributor.compute_attributions(matrix.take(row_indices))
            bases[row_indices] = batch_bases[output_indices[row_indices]]
            contributions[row_indices] = batch_contributions[row_indices - start, :, output_indices[row_indices]]

        parallel_map(explain_batch, range(0, len(matrix), batch_size), thread_count)
        return bases, contributions


def _rescale_to_bound(
    bases: FloatArray, contributions: FloatArray, outputs: FloatArray, lower_bound: float
) -> tuple[FloatArray, FloatArray]:
    """Return base values and contributions that add up to `outputs`, the predictions clipped at `lower_bound`.

    `bases`, (n_rows,), and `contributions`, (n_rows, n_columns), explain the unclipped predictions. The contributions
    of a clipped row shrink by one factor (DeepLIFT's rescale rule), which keeps their signs and their order.
    """
    clipped_bases = np.maximum(bases, lower_bound)
    totals = contributions.sum(axis=1)
    is_clipped = ((outputs <= lower_bound) | (bases < lower_bound)) & (totals != 0)
    factors = np.divide(outputs - clipped_bases, totals, out=np.ones(len(totals)), where=is_clipped)
    return clipped_bases, contributions * factors.clip(0, 1)[:, None]
