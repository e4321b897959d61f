"""Calibrators of a fitted model's probabilities, fitted to its held-out predictions."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ..core.data import FeatureMatrix
from ..core.model import Model
from ..models.calibrators import PROBABILITY_EPSILON, softmax
from .calibration import downsample_majority_classes, fit_softmax_scaling

MIN_PROBABILITY = 1e-300


@dataclass(frozen=True, eq=False)
class ProbabilityCalibrator(Model, keys={"base_model": "scorer"}):
    base_model: Model

    @classmethod
    @abstractmethod
    def fit(cls, base_model: Model, probabilities: FloatArray, labels: IntArray, sample_weight: FloatArray) -> Self:
        """Fit to `probabilities`, (n_rows, n_classes), which `base_model` predicted for held-out rows."""

    @abstractmethod
    def apply_calibration(self, probabilities: FloatArray) -> FloatArray: ...

    def predict(self, matrix: FeatureMatrix, thread_count: int = 1) -> FloatArray:
        return self.apply_calibration(self.base_model.predict(matrix, thread_count))

    def predict_members(self, matrix: FeatureMatrix, thread_count: int = 1) -> dict[str, FloatArray]:
        return self.base_model.predict_members(matrix, thread_count)

    def get_submodels(self) -> dict[str, Model]:
        return self.base_model.get_submodels()


@dataclass(frozen=True, eq=False)
class SigmoidCalibrator(ProbabilityCalibrator, tag="rescaled", keys={"epsilon": "doubt"}):
    """`softmax(scale * log(p + epsilon) + bias)`. With two classes, this is Platt scaling of the log-odds."""

    epsilon: float
    scale: float
    bias: FloatArray  # (n_classes,)

    @classmethod
    def fit(cls, base_model: Model, probabilities: FloatArray, labels: IntArray, sample_weight: FloatArray) -> Self:
        epsilon = 0.0 if probabilities.all() else PROBABILITY_EPSILON
        indices, sample_weight = downsample_majority_classes(labels, sample_weight, np.random.default_rng(0))
        scores = compute_log_probabilities(probabilities[indices], epsilon)
        # Without centering, a large scale needs a large bias, which the penalty in `fit_softmax_scaling` prevents.
        means = np.average(scores, axis=0, weights=sample_weight)
        scale, bias = fit_softmax_scaling(scores - means, labels[indices], sample_weight, with_bias=True)
        return cls(base_model, epsilon, scale, bias - scale * (means - means.mean()))

    def apply_calibration(self, probabilities: FloatArray) -> FloatArray:
        return softmax(self.scale * compute_log_probabilities(probabilities, self.epsilon) + self.bias)


def compute_log_probabilities(probabilities: FloatArray, epsilon: float = 0.0) -> FloatArray:
    """Return `log(probabilities + epsilon)`, clipped to be finite."""
    log_probabilities: FloatArray = np.log(np.maximum(probabilities + epsilon, MIN_PROBABILITY))
    return log_probabilities


@dataclass(frozen=True, eq=False)
class IsotonicCalibrator(
    ProbabilityCalibrator, tag="isotonic", keys={"x_thresholds": "inputs", "y_thresholds": "outputs"}
):
    """An increasing piecewise linear curve for each class's probability. Of two classes, only the second has one."""

    x_thresholds: tuple[FloatArray, ...]
    y_thresholds: tuple[FloatArray, ...]

    @classmethod
    def fit(cls, base_model: Model, probabilities: FloatArray, labels: IntArray, sample_weight: FloatArray) -> Self:
        class_count = probabilities.shape[1]
        indices = [1] if class_count == 2 else range(class_count)
        curves = [_fit_isotonic_curve(probabilities[:, index], labels == index, sample_weight) for index in indices]
        x_thresholds, y_thresholds = zip(*curves, strict=True)
        return cls(base_model, x_thresholds, y_thresholds)

    def apply_calibration(self, probabilities: FloatArray) -> FloatArray:
        columns = probabilities.T[-len(self.x_thresholds) :]
        calibrated = list(map(np.interp, columns, self.x_thresholds, self.y_thresholds, strict=True))
        if len(calibrated) == 1:
            return np.column_stack([1 - calibrated[0], calibrated[0]])
        normalized: FloatArray = np.column_stack(calibrated) / np.maximum(sum(calibrated), MIN_PROBABILITY)[:, None]
        return normalized


def _fit_isotonic_curve(
    probabilities: FloatArray, is_positive: BoolArray, sample_weight: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the x and y of a curve through the centers of isotonic regression's steps. Flat steps would cause ties."""
    from scipy.optimize import isotonic_regression

    unique_values, inverse = np.unique(probabilities, return_inverse=True)
    sample_weight = sample_weight / sample_weight.mean()
    total_weights = np.bincount(inverse, sample_weight)
    positive_weights = np.bincount(inverse, sample_weight * is_positive)
    # Half a pseudo-observation at each end keeps the estimates away from 0 and 1.
    positive_weights[0] += 0.5
    total_weights[0] += 0.5
    total_weights[-1] += 0.5
    steps = isotonic_regression(positive_weights / total_weights, weights=total_weights)
    step_starts = steps.blocks[:-1]
    centers = np.add.reduceat(unique_values * total_weights, step_starts) / steps.weights
    heights = steps.x[step_starts]
    # Extend the curve to x = 0 and x = 1, so that it increases strictly everywhere.
    x_thresholds, point_indices = np.unique(np.r_[centers, 0, 1], return_index=True)
    return x_thresholds, np.r_[heights, heights[0] / 2, (1 + heights[-1]) / 2][point_indices]
