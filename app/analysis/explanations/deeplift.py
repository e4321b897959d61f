"""Attributions of the scores of networks and RBF SVMs, by DeepLIFT's rescale rule.

Between a row and a background row, each activation is replaced by its secant. That makes the layers linear, so one
backward pass gives additive contributions, where the permutation explainer needs a forward pass for each column.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ...arrays import FloatArray, IntArray
from ...ensembles.core.data import FeatureMatrix
from ...ensembles.models.dense_kernels import DOT_PRODUCT, compute_pairwise
from ...ensembles.models.network import ACTIVATIONS, NetworkModel
from ...ensembles.models.support_vectors import SupportVectorModel
from .permutation import MAX_BATCH_CELLS, PermutationPaths


class DeepLiftAttributor:
    """Attributes the outputs of a dense network whose last layer has no activation."""

    def __init__(
        self,
        encode_inputs: Callable[[FeatureMatrix], FloatArray],
        source_features: IntArray,
        weights: Sequence[FloatArray],
        biases: Sequence[FloatArray],
        activation: Callable[[FloatArray], FloatArray],
        paths: PermutationPaths,
    ) -> None:
        """`encode_inputs` returns the first layer's inputs, and `source_features` has the feature behind each."""
        self._encode_inputs = encode_inputs
        self._weights = weights
        self._biases = biases
        self._activation = activation
        self._background = paths.background
        self._column_count = len(paths.column_mapping.names)
        self._input_columns = paths.column_mapping.column_indices[source_features]
        self._nonconstant_outputs = np.flatnonzero(weights[-1].any(axis=0)).tolist()
        self._unit_count = sum(map(len, biases))
        pass_count = len(self._nonconstant_outputs)
        backward_size = sum(layer.size for layer in weights[1:]) + len(biases[0]) * self._column_count
        cost_per_pair = pass_count * (backward_size // 4 + 2 * self._unit_count) + 5 * self._unit_count
        self.cost_per_row = len(self._background) * cost_per_pair + (1 + pass_count) * weights[0].size // 4

    def compute_attributions(self, matrix: FeatureMatrix) -> tuple[FloatArray, FloatArray]:
        inputs = self._encode_inputs(matrix)
        batch_size = max(1, MAX_BATCH_CELLS // (4 * len(self._background) * self._unit_count))
        batches = (inputs[start : start + batch_size] for start in range(0, len(inputs), batch_size))
        background_outputs, _ = self._background_layers[-1]
        return background_outputs.mean(axis=0), np.concatenate(list(map(self._backpropagate_contributions, batches)))

    def _run_forward_pass(self, inputs: FloatArray) -> list[tuple[FloatArray, FloatArray]]:
        """Return each layer's values before and after its activation, both (n_rows, n_units)."""
        layers = []
        for depth, (weights, biases) in enumerate(zip(self._weights, self._biases, strict=True), 1):
            pre_activations = compute_pairwise(inputs, weights, DOT_PRODUCT) + biases
            inputs = self._activation(pre_activations.copy()) if depth < len(self._weights) else pre_activations
            layers.append((pre_activations, inputs))
        return layers

    @cached_property
    def _background_layers(self) -> list[tuple[FloatArray, FloatArray]]:
        return self._run_forward_pass(self._encode_inputs(self._background))

    @cached_property
    def _transposed_weights(self) -> list[FloatArray]:
        return [np.ascontiguousarray(layer.T) for layer in self._weights]

    @cached_property
    def _background_contributions(self) -> FloatArray:
        """What each column adds to each first-layer unit, (n_columns, n_background_rows * n_units)."""
        inputs, weights = self._encode_inputs(self._background), self._weights[0]
        masks = (self._input_columns == column for column in range(self._column_count))
        terms = [compute_pairwise(inputs[:, mask].copy(), weights[mask], DOT_PRODUCT).ravel() for mask in masks]
        return np.array(terms)

    def _compute_secant_slopes(self, inputs: FloatArray) -> list[FloatArray]:
        """Return each hidden layer's slopes, (n_rows * n_background_rows, n_units)."""
        slopes = []
        for layer, background_layer in zip(self._run_forward_pass(inputs)[:-1], self._background_layers, strict=False):
            input_deltas, output_deltas = (
                (values[:, None] - background_values).reshape(len(inputs) * len(self._background), -1)
                for values, background_values in zip(layer, background_layer, strict=True)
            )
            input_deltas[input_deltas == 0] = 1  # the output delta is 0 there too
            slopes.append(np.divide(output_deltas, input_deltas, out=output_deltas))
        return slopes

    def _backpropagate_contributions(self, inputs: FloatArray) -> FloatArray:
        """Return the contributions, (n_rows, n_columns, n_outputs), averaged over the background rows."""
        row_count, background_count, output_count = len(inputs), len(self._background), len(self._biases[-1])
        slopes = self._compute_secant_slopes(inputs)
        contributions = np.zeros((row_count, self._column_count, output_count))
        for output in self._nonconstant_outputs:
            multipliers: FloatArray = np.eye(1, output_count, output)
            for weights, layer_slopes in zip(self._transposed_weights[:0:-1], reversed(slopes), strict=True):
                multipliers = compute_pairwise(multipliers, weights, DOT_PRODUCT) * layer_slopes
            multipliers = np.broadcast_to(multipliers, (row_count * background_count, multipliers.shape[1]))
            multipliers = multipliers.reshape(row_count, background_count, -1)
            input_terms = compute_pairwise(multipliers.sum(axis=1), self._transposed_weights[0], DOT_PRODUCT) * inputs
            np.add.at(contributions[:, :, output].T, self._input_columns, input_terms.T)
            multipliers = multipliers.reshape(row_count, -1)
            contributions[:, :, output] -= np.einsum("ru,cu->rc", multipliers, self._background_contributions)
        return contributions / background_count


def make_network_attributor(model: NetworkModel, paths: PermutationPaths) -> DeepLiftAttributor:
    """Return an attributor of the predicted value, or of the logits relative to the first, which saves its pass."""
    piecewise_encoder = model.piecewise_encoder

    def encode_inputs(matrix: FeatureMatrix) -> FloatArray:
        features = model.encoder.transform(matrix)
        return piecewise_encoder.transform(features) if piecewise_encoder else features

    source_features = model.encoder.get_source_columns()
    if piecewise_encoder:
        source_features = source_features[piecewise_encoder.source_features]
    *hidden_weights, output_weights = model.weights
    if output_weights.shape[1] > 1:
        output_weights = output_weights - output_weights[:, :1]
    weights = (*hidden_weights, output_weights)
    activation = ACTIVATIONS[model.activation]
    return DeepLiftAttributor(encode_inputs, source_features, weights, model.biases, activation, paths)


def make_rbf_attributor(model: SupportVectorModel, paths: PermutationPaths) -> DeepLiftAttributor:
    """Return an attributor of the predicted value, or of the first class's margin.

    The SVM is a network with a unit for each support vector: a squared distance is linear in features and squares.
    """

    def encode_inputs(matrix: FeatureMatrix) -> FloatArray:
        features = model.encoder.transform(matrix)
        return np.hstack([features, features**2])

    def apply_kernel(squared_distances: FloatArray) -> FloatArray:
        return np.exp(-model.gamma * np.maximum(squared_distances, 0))

    support_vectors = np.hstack(model.support_vectors)
    coefficients = model.dual_coefficients[0]
    if len(model.class_indices):
        coefficients = np.vstack([coefficients[:, 1:], -model.dual_coefficients[1][:, :1]])
    weights = np.vstack([-2 * support_vectors, np.ones(support_vectors.shape)]), coefficients
    biases = (support_vectors**2).sum(axis=0), model.intercepts[0, -1:]
    source_features = np.tile(model.encoder.get_source_columns(), 2)
    return DeepLiftAttributor(encode_inputs, source_features, weights, biases, apply_kernel, paths)
