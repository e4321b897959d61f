"""Dense layers over encoded features: one layer for a linear model, several for a multi-layer perceptron."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import FloatArray
from ..core.data import TrainingData
from ..preprocessing.encoding import EncodedModel, FeatureEncoder, compute_mean_and_std
from ..preprocessing.piecewise_linear import PiecewiseLinearEncoder
from .calibrators import softmax
from .dense_kernels import DOT_PRODUCT, compute_pairwise

ACTIVATIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "identity": lambda values: values,
    "relu": lambda values: np.maximum(values, 0, out=values),
    "tanh": np.tanh,
    "logistic": lambda values: np.tanh(values / 2) / 2 + 0.5,
}


@dataclass(frozen=True, eq=False)
class NetworkModel(EncodedModel, tag="network", keys={"piecewise_encoder": "ramps"}):
    """A feed-forward network whose last layer outputs the regression value, or one logit for each class."""

    weights: tuple[FloatArray, ...]  # (n_inputs, n_units) for each layer
    biases: tuple[FloatArray, ...]  # (n_units,) for each layer
    activation: str = "identity"
    piecewise_encoder: PiecewiseLinearEncoder | None = None  # applied before the first layer

    @classmethod
    def from_layers(
        cls,
        encoder: FeatureEncoder,
        weights: Sequence[FloatArray],
        biases: Sequence[FloatArray],
        data: TrainingData,
        activation: str = "identity",
        piecewise_encoder: PiecewiseLinearEncoder | None = None,
    ) -> Self:
        """Build a model from layers fitted to the classes present in `data`, or to its standardized target."""
        if data.class_names:
            present_classes = np.flatnonzero(np.bincount(data.class_indices))
            fitted_classes = present_classes[-len(biases[-1]) :]  # with two classes, only the second has weights
            output_weights = np.zeros((len(weights[-1]), data.output_count))
            output_weights[:, fitted_classes] = weights[-1]
            output_bias = np.full(data.output_count, -np.inf)
            output_bias[present_classes] = 0
            output_bias[fitted_classes] = biases[-1]
        else:
            mean, std = compute_mean_and_std(data.target, data.sample_weight)
            output_weights = weights[-1] * std
            output_bias = biases[-1] * std + mean
        layer_weights = tuple(np.array(matrix, np.float64, order="C") for matrix in (*weights[:-1], output_weights))
        layer_biases = tuple(np.array(bias, np.float64) for bias in (*biases[:-1], output_bias))
        return cls(encoder, layer_weights, layer_biases, activation, piecewise_encoder)

    @property
    def working_values_per_row(self) -> int:
        segment_count = len(self.piecewise_encoder.source_features) if self.piecewise_encoder else 0
        return max(map(len, self.biases)) + segment_count

    @property
    def is_linear(self) -> bool:
        return len(self.weights) == 1

    def compute_coefficients(self, feature_count: int) -> FloatArray:
        """Compute a linear model's coefficients in original units, (n_features, n_outputs). Categorical ones are 0."""
        scaler = self.encoder.scaler
        numeric_columns = self.encoder.numeric_columns
        numeric_inputs = np.flatnonzero(scaler.scaled_columns < len(numeric_columns))  # excludes target encodings
        unscaled_weights = self.weights[0][numeric_inputs] / scaler.std[numeric_inputs, None]
        coefficients = np.zeros((feature_count, len(self.biases[0])))
        np.add.at(coefficients, numeric_columns[scaler.scaled_columns[numeric_inputs]], unscaled_weights)
        return coefficients

    def predict_encoded(self, features: FloatArray) -> FloatArray:
        values = self.piecewise_encoder.transform(features) if self.piecewise_encoder else features
        for layer_index, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs = ACTIVATIONS[self.activation](values) if layer_index else values
            values = compute_pairwise(inputs, weights, DOT_PRODUCT)
            values += biases
        return softmax(values) if values.shape[1] > 1 else values
