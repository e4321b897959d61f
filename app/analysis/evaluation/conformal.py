"""Conformal prediction intervals and label sets, calibrated on held-out rows."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ...ensembles.core.serializable import Serializable
from ...ensembles.model_selection.metrics import get_true_class_probabilities
from ...errors import ErrorDetail, InputError
from .held_out import HeldOutPredictions

_MAX_ROWS = 100_000
_MAX_STORED_SCORES = 1000
_MAX_BINS = 8
_ROWS_PER_BIN = 200
_MIN_BIN_ERROR = 0.1  # as a fraction of the mean error


@dataclass(frozen=True, eq=False)
class ConformalPredictor(
    Serializable,
    tag="conformal",
    keys={
        "nonconformity_scores": "misses",
        "cumulative_weights": "shares",
        "effective_sample_size": "independent_rows",
        "bin_centers": "centres",
        "bin_mean_errors": "spreads",
    },
):
    """The distribution of held-out nonconformity scores. It contains no training row.

    For regression, a score is the absolute error divided by the mean error of similar predictions. For a label, it is
    1 minus its probability, or 0 if it is the predicted label, so that no set is empty.
    """

    nonconformity_scores: FloatArray  # ascending
    cumulative_weights: FloatArray  # the fraction of the weight up to and including each score
    effective_sample_size: float
    bin_centers: FloatArray  # ascending predictions; empty for classification
    bin_mean_errors: FloatArray  # the mean absolute error near each of `bin_centers`

    @classmethod
    def from_held_out(cls, held_out: HeldOutPredictions) -> Self:
        held_out = held_out.sample_rows(_MAX_ROWS)
        weights = held_out.normalized_weights
        if held_out.class_count:
            bin_centers = bin_errors = np.zeros(0)
            probabilities = get_true_class_probabilities(held_out.labels, held_out.predictions)
            scores = np.where(held_out.predicted_classes == held_out.labels, 0, 1 - probabilities)
        else:
            predictions = held_out.predictions[:, 0]
            errors = held_out.scorer.absolute_errors
            bin_centers, bin_errors = _compute_binned_errors(predictions, errors, weights)
            scores = errors / np.interp(predictions, bin_centers, bin_errors)
        order = np.argsort(scores)
        cumulative_weights = np.cumsum(weights[order])
        ranks = np.arange(len(order))
        if len(order) > _MAX_STORED_SCORES:  # densest in the upper tail, where the usual coverages are
            ranks = np.unique(len(order) - np.geomspace(1, len(order), _MAX_STORED_SCORES).astype(np.int64))
        fractions = cumulative_weights[ranks] / cumulative_weights[-1]
        return cls(scores[order[ranks]], fractions, held_out.effective_sample_size, bin_centers, bin_errors)

    def get_score_quantile(self, coverage: float) -> float:
        """Return the score at quantile `coverage * (n + 1) / n`. Raise `InputError` if that exceeds 1."""
        sample_size = self.effective_sample_size
        quantile = coverage * (1 + 1 / sample_size) - 1e-9
        if quantile > 1:
            max_coverage = math.floor(1e6 * sample_size / (sample_size + 1)) / 1e6
            message = (
                f"`coverage` is {coverage}, but this model's effective sample size of {sample_size:,.0f} held-out "
                f"rows supports a coverage of at most {max_coverage:g}."
            )
            raise InputError(ErrorDetail(message, field="coverage"))
        return float(self.nonconformity_scores[np.searchsorted(self.cumulative_weights, quantile)])

    def predict_intervals(self, predictions: FloatArray, coverage: float) -> FloatArray:
        """Return the lower and upper bounds, (n_rows, 2), around `predictions`, (n_rows, 1)."""
        half_widths = self.get_score_quantile(coverage) * np.interp(predictions, self.bin_centers, self.bin_mean_errors)
        return np.hstack([predictions - half_widths, predictions + half_widths])

    def predict_sets(self, probabilities: FloatArray, predicted_classes: IntArray, coverage: float) -> BoolArray:
        """Return whether each class is in each row's prediction set, (n_rows, n_classes)."""
        is_in_set = 1 - probabilities <= self.get_score_quantile(coverage)
        is_in_set[np.arange(len(predicted_classes)), predicted_classes] = True
        return is_in_set


def _compute_binned_errors(
    predictions: FloatArray, errors: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean prediction and mean error in quantile bins of `predictions`, to model heteroscedasticity."""
    bin_count = int(np.clip(len(errors) // _ROWS_PER_BIN, 1, _MAX_BINS))
    bins = np.searchsorted(np.quantile(predictions, np.arange(1, bin_count) / bin_count), predictions)
    bin_weights, prediction_sums, error_sums = (np.bincount(bins, weights * term) for term in (1, predictions, errors))
    is_used = (bin_weights > 0) & (np.bincount(bins) >= min(len(errors), _ROWS_PER_BIN // 2))
    min_error = _MIN_BIN_ERROR * error_sums.sum() or 1.0
    bin_weights = bin_weights[is_used]
    return prediction_sums[is_used] / bin_weights, np.maximum(error_sums[is_used] / bin_weights, min_error)
