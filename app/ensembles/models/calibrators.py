"""Conversion of decision scores to probabilities: Platt scaling generalized to any number of classes."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ...arrays import FloatArray
from ..core.data import FeatureMatrix
from ..core.model import Model

PROBABILITY_EPSILON = 0.005  # added before a logarithm, because trees and hard votes predict exactly 0
_MAX_COLUMNWISE_CLASSES = 4


def softmax(scores: FloatArray) -> FloatArray:
    """Compute the softmax of each row of `scores`, (n_rows, n_classes)."""
    probabilities: FloatArray = np.exp(scores - _reduce_rows(np.maximum, scores))
    probabilities /= _reduce_rows(np.add, probabilities)
    return probabilities


def _reduce_rows(operation: np.ufunc, values: FloatArray) -> FloatArray:
    """Reduce each row of `values` with `operation`, giving (n_rows, 1)."""
    if values.shape[1] <= _MAX_COLUMNWISE_CLASSES:  # NumPy reductions along short rows are slow
        reduced: FloatArray = reduce(operation, values.T)
    else:  # NumPy's summation order depends on whether the rows are contiguous
        reduced = operation.reduce(np.ascontiguousarray(values), axis=1)
    return reduced[:, None]


@dataclass(frozen=True, eq=False)
class SoftmaxCalibrator(Model, tag="calibrated", keys={"base_model": "scorer"}):
    """Predicts `softmax(scale * scores + bias)`, where `base_model` predicts one score for each class."""

    base_model: Model
    scale: float
    bias: FloatArray  # (n_classes,), -inf for a class absent from the training rows

    def predict(self, matrix: FeatureMatrix, thread_count: int = 1) -> FloatArray:
        return self.apply_calibration(self.base_model.predict(matrix, thread_count))

    def apply_calibration(self, scores: FloatArray) -> FloatArray:
        return softmax(self.scale * scores + self.bias)

    def get_submodels(self) -> dict[str, Model]:
        return self.base_model.get_submodels()
