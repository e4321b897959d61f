"""Conversion of the models over encoded features: linear models, networks and support vector machines."""

import numpy as np

from ..arrays import FloatArray
from ..ensembles.models.network import NetworkModel
from ..ensembles.models.support_vectors import MAX_POLYNOMIAL_BASE, SupportVectorModel
from ..ensembles.preprocessing.encoding import MAX_Z_SCORE, FeatureEncoder
from .feature_matrix import FeatureTensor
from .graph import DOUBLE, Tensor, concat_columns

_ACTIVATION_OPERATORS = {"identity": "Identity", "relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid"}


def convert_network(model: NetworkModel, features: FeatureTensor) -> Tensor:
    """Return the predictions of `model`, (n_rows, n_outputs)."""
    values = _convert_encoder(model.encoder, features)
    if piecewise := model.piecewise_encoder:
        values = values.select_columns(piecewise.source_features)
        values = values.apply_op("Max", piecewise.lower_bounds).apply_op("Min", piecewise.upper_bounds)
    for layer_index, (weights, biases) in enumerate(zip(model.weights, model.biases, strict=True)):
        inputs = values.apply_op(_ACTIVATION_OPERATORS[model.activation]) if layer_index else values
        values = inputs @ weights + biases
    return values.apply_op("Softmax") if len(model.biases[-1]) > 1 else values


def convert_svm(model: SupportVectorModel, features: FeatureTensor) -> Tensor:
    """Return the regression values or class scores of `model`, (n_rows, n_outputs)."""
    encoded = _convert_encoder(model.encoder, features)
    kernel_sums: list[Tensor] = []
    for vectors, coefficients in zip(model.support_vectors, model.dual_coefficients, strict=True):
        if len(coefficients):
            kernel_sums.append(_convert_kernel(model, encoded, vectors) @ coefficients)
        else:
            kernel_sums.append(features.make_zero_column() + np.zeros(coefficients.shape[1]))
    class_count = len(model.class_indices)
    if not class_count:
        return kernel_sums[0] + float(model.intercepts[0, 0])
    pair_sums = concat_columns([kernel_sum.apply_op("Unsqueeze", [1]) for kernel_sum in kernel_sums])
    intercepts = model.intercepts + np.diag(np.full(class_count, np.inf))  # excludes the diagonal from the minimum
    margins = pair_sums - pair_sums.apply_op("Transpose", perm=[0, 2, 1]) + intercepts
    min_margins = margins.apply_op("ReduceMin", [2], keepdims=0)
    # A class absent from the training rows reads an extra last column, which holds the row's lowest score.
    score_columns = np.full(model.output_count, class_count)
    score_columns[model.class_indices] = np.arange(class_count)
    return concat_columns([min_margins, min_margins.apply_op("ReduceMin", [1])]).select_columns(score_columns)


def _convert_kernel(model: SupportVectorModel, encoded: Tensor, vectors: FloatArray) -> Tensor:
    """Return the kernel matrix, (n_rows, n_vectors)."""
    products = encoded @ vectors
    if model.kernel == "rbf":
        distances: Tensor = encoded.apply_op("ReduceSumSquare", [1]) - 2 * products + (vectors**2).sum(axis=0)
        return (distances.apply_op("Relu") * -model.gamma).apply_op("Exp")
    if model.kernel == "linear":
        return products
    products = products * model.gamma + model.coef0
    if model.kernel == "sigmoid":
        return products.apply_op("Tanh")
    return products.clip_magnitude(MAX_POLYNOMIAL_BASE).apply_op("Pow", float(model.degree))


def _convert_encoder(encoder: FeatureEncoder, features: FeatureTensor) -> Tensor:
    """Return the encoded features, (n_rows, encoder.feature_count)."""
    scaler = encoder.scaler
    blocks = []
    if scaler.feature_count:
        inputs = [features.values.select_columns(encoder.numeric_columns)] if len(encoder.numeric_columns) else []
        if encoder.target_encoder:
            inputs.append(features.apply_target_encoding(encoder.target_encoder))
        values = concat_columns(inputs)
        if len(scaler.scaled_columns):
            z_scores = (values.select_columns(scaler.scaled_columns) - scaler.mean) / scaler.std
            blocks.append(z_scores.fill_missing(0.0).clip_magnitude(MAX_Z_SCORE))
        if len(scaler.missing_indicator_columns):
            blocks.append(values.select_columns(scaler.missing_indicator_columns).apply_op("IsNaN").cast_to(DOUBLE))
    hot_indices = np.flatnonzero(encoder.one_hot_feature_indices >= 0)  # the lookup index of each one-hot feature
    if len(hot_indices):
        source_columns = np.searchsorted(encoder.category_offsets, hot_indices, side="right") - 1
        lookup_indices = features.get_lookup_indices(encoder.one_hot_columns, encoder.category_offsets)
        blocks.append(lookup_indices.select_columns(source_columns).apply_op("Equal", hot_indices).cast_to(DOUBLE))
    return concat_columns(blocks)
