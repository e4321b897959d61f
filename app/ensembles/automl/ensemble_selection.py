"""Fitting the candidates' ensemble weights to their held-out predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import FloatArray, IntArray
from ..core.blas_threads import limit_blas_threads
from ..core.data import TrainingData
from ..model_selection.metrics import compute_log_losses, compute_target_scale, get_true_class_probabilities
from ..models.calibrators import softmax
from ..models.voting import combine_votes
from ..solvers.recalibration import compute_log_probabilities

_MAX_MEMBERS = 10
_MIN_WEIGHT = 0.02
_MAX_FIT_ROWS = 30_000
_MAX_FIT_PREDICTIONS = 300_000  # rows times outputs
_L2_PENALTY_ROWS = 20.0  # the prior for equal weights counts as this many rows: few rows cannot rank candidates
_MIN_PROBABILITY = 1e-6
_SHARPNESS_VALUES = (0.85, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0)
_MIN_SHARPNESS_Z_SCORE = 2.0


@dataclass(frozen=True)
class EnsembleWeights:
    """The parameters of a soft vote."""

    weights: FloatArray  # (n_candidates,), sparse, with sum 1
    sharpness: float | None = None  # the inverse temperature of the mean probabilities

    @classmethod
    def fit(cls, predictions: Sequence[FloatArray], data: TrainingData, row_indices: IntArray | None = None) -> Self:
        """Minimize log loss or squared error on `row_indices` of `data`. `predictions` are each (n_rows, n_outputs)."""
        row_indices = np.arange(len(data)) if row_indices is None else row_indices
        max_row_count = max(2000, min(_MAX_FIT_ROWS, _MAX_FIT_PREDICTIONS // data.output_count))
        row_indices = row_indices[:: math.ceil(len(row_indices) / max_row_count)]
        data = data.take(row_indices)
        predictions = [candidate_predictions[row_indices] for candidate_predictions in predictions]
        row_weights = data.sample_weight / data.sample_weight.sum()
        weights = _fit_sparse_weights(_compute_loss_inputs(predictions, data), row_weights, bool(data.class_names))
        if not data.class_names:
            return cls(weights)
        probabilities = cls(weights).combine_predictions(predictions)
        return cls(weights, _select_sharpness(probabilities, data.class_indices, row_weights))

    @property
    def member_indices(self) -> list[int]:
        """The indices of the nonzero weights, by descending weight."""
        return [int(index) for index in np.argsort(-self.weights, kind="stable") if self.weights[index]]

    def combine_predictions(self, predictions: Sequence[FloatArray]) -> FloatArray:
        """Return the soft vote of all candidates' `predictions`, each (n_rows, n_outputs)."""
        indices = self.member_indices
        mean = combine_votes([predictions[index] for index in indices], self.weights[indices], "soft")
        return mean if self.sharpness is None else _sharpen_probabilities(mean, self.sharpness)


def cross_fit_predictions(
    predictions: Sequence[FloatArray], data: TrainingData, folds: Sequence[IntArray]
) -> FloatArray:
    """Combine `predictions` for each fold with weights fitted on the other folds. Returns (n_rows, n_outputs)."""
    combined = predictions[0].copy()
    if len(folds) <= 1:  # no rows to fit weights on
        return combined
    for fold in folds:
        ensemble = EnsembleWeights.fit(predictions, data, np.setdiff1d(np.arange(len(data)), fold, assume_unique=True))
        combined[fold] = ensemble.combine_predictions([values[fold] for values in predictions])
    return combined


def _compute_loss_inputs(predictions: Sequence[FloatArray], data: TrainingData) -> FloatArray:
    """Return true-class probabilities, or residuals divided by the target's range, (n_candidates, n_rows)."""
    if data.class_names:
        probabilities = np.array([get_true_class_probabilities(data.class_indices, values) for values in predictions])
        return probabilities.clip(_MIN_PROBABILITY, None)
    residuals: FloatArray = np.array([values[:, 0] - data.target for values in predictions])
    return np.clip(residuals / compute_target_scale(data.target), -1e6, 1e6)


def _fit_sparse_weights(loss_inputs: FloatArray, row_weights: FloatArray, is_classification: bool) -> FloatArray:
    """Fit weights for all candidates, then refit only the largest. Returns (n_candidates,)."""
    dense_weights = _fit_simplex_weights(loss_inputs, row_weights, is_classification)
    member_count = min(_MAX_MEMBERS, max(1, int((dense_weights >= _MIN_WEIGHT).sum())))
    member_indices = np.argsort(-dense_weights, kind="stable")[:member_count]
    weights = np.zeros(len(dense_weights))
    weights[member_indices] = _fit_simplex_weights(loss_inputs[member_indices], row_weights, is_classification).round(3)
    weights /= weights.sum()
    return weights


def _fit_simplex_weights(loss_inputs: FloatArray, row_weights: FloatArray, is_classification: bool) -> FloatArray:
    """Return the non-negative weights with sum 1 that minimize the L2-penalized loss, (n_candidates,)."""
    candidate_count = len(loss_inputs)
    if candidate_count == 1:
        return np.ones(1)
    from scipy.optimize import minimize

    l2_penalty = min(0.5, _L2_PENALTY_ROWS * (row_weights**2).sum())
    candidate_losses = ((-np.log(loss_inputs) if is_classification else loss_inputs**2) * row_weights).sum(axis=1)
    loss_scale = max(float(candidate_losses.min()), 1e-9 if is_classification else 1e-300)

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        combined = weights @ loss_inputs
        if is_classification:
            combined = np.maximum(combined, _MIN_PROBABILITY / 2)
        losses = -np.log(combined) if is_classification else combined**2
        derivatives = -1 / combined if is_classification else 2 * combined
        loss = float(losses @ row_weights / loss_scale + l2_penalty * weights @ weights)
        return loss, loss_inputs @ (derivatives * row_weights) / loss_scale + 2 * l2_penalty * weights

    bounds = [(0, 1)] * candidate_count
    sum_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    with limit_blas_threads(), np.errstate(all="ignore"):
        vertices = np.eye(candidate_count)
        start = vertices[np.argmin([compute_loss_and_gradient(vertex)[0] for vertex in vertices])]
        result = minimize(
            compute_loss_and_gradient, start, jac=True, method="SLSQP", bounds=bounds, constraints=sum_to_one
        )
    weights: FloatArray = result.x.clip(0, 1) if result.success else start
    return weights


def _sharpen_probabilities(probabilities: FloatArray, sharpness: float) -> FloatArray:
    return softmax(sharpness * compute_log_probabilities(probabilities))


def _select_sharpness(probabilities: FloatArray, labels: IntArray, row_weights: FloatArray) -> float | None:
    """Return the sharpness that corrects the underconfidence of averaging, or None if no gain is significant."""
    sharpened = (_sharpen_probabilities(probabilities, sharpness) for sharpness in (1, *_SHARPNESS_VALUES))
    losses = np.array([compute_log_losses(labels, values) for values in sharpened])
    gains = losses[0] - losses[1:]
    mean_gains = (gains * row_weights).sum(axis=1)
    standard_errors = np.sqrt((((gains - mean_gains[:, None]) * row_weights) ** 2).sum(axis=1))
    # The last term guards against a few rows that are all correct, whose standard error is misleadingly small.
    lower_bounds = mean_gains - _MIN_SHARPNESS_Z_SCORE * standard_errors - 2 * (row_weights**2).sum()
    return _SHARPNESS_VALUES[int(np.argmax(mean_gains - standard_errors))] if lower_bounds.max() > 0 else None
