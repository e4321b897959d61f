"""The fitted support vector machine."""

from dataclasses import dataclass

import numpy as np

from ...arrays import FloatArray, IntArray
from ..preprocessing.encoding import EncodedModel
from .dense_kernels import DOT_PRODUCT, SQUARED_EUCLIDEAN_DISTANCE, compute_pairwise

MAX_POLYNOMIAL_BASE = 1e20  # keeps the polynomial kernel finite up to degree 10


@dataclass(frozen=True, eq=False)
class SupportVectorModel(
    EncodedModel,
    tag="support_vectors",
    keys={
        "support_vectors": "vectors",
        "dual_coefficients": "coefficients",
        "class_indices": "classes",
        "output_count": "outputs",
    },
):
    """Predicts a regression value, or each class's minimum one-vs-one margin against the other classes."""

    returns_raw_scores = True

    support_vectors: tuple[FloatArray, ...]  # (n_features, n_vectors) for each class; a single array for regression
    dual_coefficients: tuple[FloatArray, ...]  # (n_vectors, n_classes) for each class, against each other class
    intercepts: FloatArray  # (n_classes, n_classes)
    class_indices: IntArray  # the classes present in the training rows; empty for regression
    output_count: int
    kernel: str
    gamma: float
    degree: int
    coef0: float

    @property
    def working_values_per_row(self) -> int:
        return max(map(len, self.dual_coefficients)) + self.intercepts.size

    def predict_encoded(self, features: FloatArray) -> FloatArray:
        kernel_sums = [
            compute_pairwise(self._compute_kernel(features, vectors), coefficients, DOT_PRODUCT)
            for vectors, coefficients in zip(self.support_vectors, self.dual_coefficients, strict=True)
        ]
        if not len(self.class_indices):
            return np.add(kernel_sums[0], self.intercepts, out=kernel_sums[0])
        pair_sums = np.stack(kernel_sums, axis=1)
        margins = pair_sums - pair_sums.transpose(0, 2, 1) + self.intercepts
        min_margins = margins.min(axis=2, where=~np.eye(len(self.class_indices), dtype=bool), initial=np.inf)
        # A class absent from the training rows gets the row's lowest score.
        scores: FloatArray = np.tile(min_margins.min(axis=1, keepdims=True), self.output_count)
        scores[:, self.class_indices] = min_margins
        return scores

    def _compute_kernel(self, features: FloatArray, vectors: FloatArray) -> FloatArray:
        """Compute the kernel matrix, (n_rows, n_vectors)."""
        if self.kernel == "rbf":
            distances = compute_pairwise(features, vectors, SQUARED_EUCLIDEAN_DISTANCE)
            return np.exp(np.multiply(distances, -self.gamma, out=distances), out=distances)
        products = compute_pairwise(features, vectors, DOT_PRODUCT)
        if self.kernel == "linear":
            return products
        products = self.gamma * products + self.coef0
        if self.kernel == "sigmoid":
            return np.tanh(products)
        powers: FloatArray = products.clip(-MAX_POLYNOMIAL_BASE, MAX_POLYNOMIAL_BASE) ** self.degree
        return powers
