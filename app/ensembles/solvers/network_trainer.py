"""The `adamw` solver: a ReLU network for tabular data.

Numeric features have a piecewise linear encoding, and each feature has a gate with an L1 penalty. The resulting
network is a moving average of the weights, which needs no learning rate schedule, so training can stop at any step.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...arrays import Array, IntArray
from ..core.context import FitContext
from ..models.calibrators import softmax
from ..models.network import NetworkModel
from ..preprocessing.piecewise_linear import PiecewiseLinearEncoder
from ..specs import MlpSpec
from .base_learner import EncodedData

_GATE_SCALE = 15.0  # a gate is exp(_GATE_SCALE * parameter), so that it changes faster than the weights
_MIN_LOG_GATE = -12.0
_BETA_1 = 0.9
_BETA_2 = 0.99
_AVERAGING_FRACTION = 0.1  # the window of the moving average, as a fraction of the steps so far
_AVERAGING_INTERVAL = 4  # steps between updates of the moving average and of weight decay
_DROPOUT_OFFSET_COUNT = 512
_BLOCK_ROWS = 4096


class _Parameters(NamedTuple):
    """A flat float32 array and views of its parts."""

    flat: Array
    weights: list[Array]  # each (n_inputs, n_outputs)
    biases: list[Array]
    gates: Array  # (n_features,)


def _allocate_parameters(layer_widths: list[int], feature_count: int) -> _Parameters:
    """Return zeros for a network whose input, hidden and output layers have `layer_widths`."""
    shapes = [*pairwise(layer_widths), *((width,) for width in layer_widths[1:]), (feature_count,)]
    offsets = np.cumsum([math.prod(shape) for shape in shapes])
    flat = np.zeros(offsets[-1], np.float32)
    views = [part.reshape(shape) for part, shape in zip(np.split(flat, offsets[:-1]), shapes, strict=True)]
    layer_count = len(layer_widths) - 1
    return _Parameters(flat, views[:layer_count], views[layer_count:-1], views[-1])


class AdamWSolver:
    """Trains a network in float32, one epoch at a time."""

    def __init__(self, spec: MlpSpec, encoded: EncodedData, context: FitContext) -> None:
        self._encoded = encoded
        self._context = context
        self._rng = context.make_rng()
        self._learning_rate = spec.learning_rate_init or 0.0
        self._weight_decay = spec.alpha or 0.0
        self._gate_penalty = spec.feature_penalty or 0.0
        self._batch_size = min(spec.batch_size or 1, len(encoded.data))
        self._prepare_inputs(spec.bins or 0)
        self._sample_weight = encoded.sample_weight.astype(np.float32)[:, None]
        target = encoded.target
        self._target = np.unique(target, return_inverse=True)[1] if encoded.data.class_names else target[:, None]

        output_count = int(self._target.max()) + 1 if encoded.data.class_names else 1
        layer_widths = [self._inputs.shape[1], *spec.hidden_layer_sizes, output_count]
        self._parameters = _allocate_parameters(layer_widths, encoded.encoder.feature_count)
        self._averaged_parameters = _allocate_parameters(layer_widths, encoded.encoder.feature_count)
        self._gradient = _allocate_parameters(layer_widths, encoded.encoder.feature_count)
        self._first_moment = np.zeros_like(self._gradient.flat)
        self._second_moment = np.zeros_like(self._gradient.flat)
        self._step_count = 0
        self._initialize_parameters()
        # Each batch takes a window of these masks at a random offset, which is much faster than drawing new ones.
        keep_probability = np.float32(1 - (spec.dropout or 0))
        self._dropout_masks = [
            (self._rng.random((self._batch_size + _DROPOUT_OFFSET_COUNT, width)) < keep_probability) / keep_probability
            for width in spec.hidden_layer_sizes
        ]

    def _prepare_inputs(self, bin_count: int) -> None:
        """Encode the features into `_inputs`, (n_rows, n_inputs). Inputs are centered, and bins have equal ranges."""
        features = self._encoded.features
        numeric_count = len(self._encoded.encoder.scaler.scaled_columns)
        encoder = PiecewiseLinearEncoder.from_features(features, numeric_count, bin_count)
        self._piecewise_encoder = encoder
        self._input_scale = max(1, bin_count) ** -0.35 / (encoder.upper_bounds - encoder.lower_bounds)
        self._input_scale[: self._encoded.encoder.feature_count] = 1  # the features themselves come first
        self._input_mean = encoder.transform(features[:: math.ceil(len(features) / _BLOCK_ROWS)]).mean(axis=0)
        self._inputs = np.empty((len(features), len(encoder.source_features)), np.float32)
        for start in range(0, len(features), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            centered = encoder.transform(features[block]) - self._input_mean
            np.multiply(centered, self._input_scale, self._inputs[block], casting="unsafe")
            self._context.advance_progress(0)

    def _initialize_parameters(self) -> None:
        """Draw LeCun-normal weights, and start the output near the class priors or the mean."""
        for weights in self._parameters.weights:
            weights[:] = self._rng.normal(0, len(weights) ** -0.5, weights.shape)
        self._parameters.weights[-1] *= 0.1
        if self._encoded.data.class_names:
            priors = np.bincount(self._target, self._encoded.sample_weight) / len(self._target)
            self._parameters.biases[-1][:] = np.log(priors + 1e-6)
        self._averaged_parameters.flat[:] = self._parameters.flat

    @np.errstate(all="ignore")  # the caller reports a non-finite loss
    def run_epoch(self) -> float:
        """Train on every row once and return the mean training loss."""
        row_order = self._rng.permutation(len(self._inputs))
        total_loss = 0.0
        for batch in np.array_split(row_order, math.ceil(len(row_order) / self._batch_size)):
            total_loss += self._compute_gradient(batch)
            self._apply_adamw_step()
        return total_loss / len(row_order)

    def build_network(self) -> NetworkModel:
        """Return the averaged network, with the gates and the input scaling folded into its first layer."""
        averaged = self._averaged_parameters
        weights = [layer.astype(np.float64) for layer in averaged.weights]
        biases = [layer.astype(np.float64) for layer in averaged.biases]
        gates = np.exp(_GATE_SCALE * averaged.gates.astype(np.float64))
        weights[0] *= (gates[self._piecewise_encoder.source_features] * self._input_scale)[:, None]
        weights[0] = weights[0].astype(np.float32)  # more digits would only enlarge the model file
        biases[0] -= self._input_mean @ weights[0]
        encoded = self._encoded
        return NetworkModel.from_layers(encoded.encoder, weights, biases, encoded.data, "relu", self._piecewise_encoder)

    def _compute_gradient(self, batch: IntArray) -> float:
        """Backpropagate the rows at `batch` into `_gradient`, and return their total weighted loss."""
        _, weights, biases, gate_parameters = self._parameters
        source_features = self._piecewise_encoder.source_features
        gates = np.exp(_GATE_SCALE * gate_parameters)
        layer_inputs = [self._inputs.take(batch, axis=0)]
        layer_inputs[0] *= gates[source_features]
        activation_slopes = []  # the derivative of ReLU times the dropout mask
        for layer, masks in enumerate(self._dropout_masks):
            activations = layer_inputs[-1] @ weights[layer]
            activations += biases[layer]
            offset = self._rng.integers(_DROPOUT_OFFSET_COUNT)
            activation_slopes.append((activations > 0) * masks[offset : offset + len(batch)])
            activations *= activation_slopes[-1]
            layer_inputs.append(activations)

        delta: Array = layer_inputs[-1] @ weights[-1] + biases[-1]
        if self._encoded.data.class_names:
            delta = softmax(delta)
            true_class_cells = np.arange(len(batch)), self._target[batch]
            losses = -np.log(delta[true_class_cells] + 1e-30)
            delta[true_class_cells] -= 1
        else:
            delta -= self._target[batch]
            losses = delta[:, 0] ** 2 / 2
        sample_weight = self._sample_weight[batch]
        delta *= sample_weight / len(batch)

        _, weight_gradients, bias_gradients, gate_gradient = self._gradient
        for layer in reversed(range(len(weights))):
            np.matmul(layer_inputs[layer].T, delta, out=weight_gradients[layer])
            delta.sum(axis=0, out=bias_gradients[layer])
            if layer:
                delta = delta @ weights[layer].T
                delta *= activation_slopes[layer - 1]
        # The factor _GATE_SCALE is omitted: Adam is invariant to the scale of a gradient.
        gate_gradient[:] = np.bincount(source_features, np.einsum("ij,ij->i", weight_gradients[0], weights[0]))
        gate_gradient += self._gate_penalty * gates
        return float(losses @ sample_weight[:, 0])

    def _apply_adamw_step(self) -> None:
        """Update the parameters, overwriting `_gradient`. The moments are decayed sums, which saves a pass each."""
        self._step_count += 1
        parameters = self._parameters
        buffer = self._gradient.flat
        self._first_moment *= _BETA_1
        self._first_moment += buffer
        buffer *= buffer
        buffer += 1e-16
        self._second_moment *= _BETA_2
        self._second_moment += buffer
        np.divide(self._first_moment, np.sqrt(self._second_moment, out=buffer), out=buffer)
        second_moment_weight = (1 - _BETA_2**self._step_count) / (1 - _BETA_2)
        step_size = self._learning_rate * math.sqrt(second_moment_weight)
        buffer *= step_size * (1 - _BETA_1) / (1 - _BETA_1**self._step_count)
        np.subtract(parameters.flat, buffer, out=parameters.flat)
        if self._step_count % _AVERAGING_INTERVAL == 0 or self._step_count < _AVERAGING_INTERVAL:
            for weights in parameters.weights:
                weights *= math.exp(-_AVERAGING_INTERVAL * self._learning_rate * self._weight_decay)
            np.maximum(parameters.gates, _MIN_LOG_GATE / _GATE_SCALE, out=parameters.gates)
            self._first_moment += 1e-20  # a dead unit's moment would decay to subnormal numbers, which are slow
            averaged = self._averaged_parameters.flat
            np.subtract(parameters.flat, averaged, out=buffer)
            buffer *= min(1, _AVERAGING_INTERVAL / (_AVERAGING_FRACTION * self._step_count))
            averaged += buffer
            self._context.advance_progress(0)
