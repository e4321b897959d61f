"""Validation of feature encoders and of the models that use them: networks, SVMs and nearest neighbors."""

import math

import numpy as np

from ..core.assertions import (
    ModelSignature,
    check_array,
    check_biases,
    check_field_types,
    check_fields,
    check_indices,
    check_offsets,
    check_range,
    check_shape,
    check_sorted,
)
from ..core.serializable import check_condition
from ..models.dense_kernels import TILE_SIZE
from ..models.nearest_neighbors import NearestNeighborsModel
from ..models.network import ACTIVATIONS, NetworkModel
from ..models.support_vectors import SupportVectorModel
from ..preprocessing.encoding import FeatureEncoder, Standardizer
from ..specs.base_learners import MAX_NEIGHBORS
from .validate_trees import check_target_encoder

_MAX_COORDINATE = 1e100  # keeps squared distances finite


@check_fields.register
def _check_network(model: NetworkModel, signature: ModelSignature) -> None:
    check_condition(model.activation in ACTIVATIONS, f"`activation` is unknown: {model.activation!r:.40}")
    check_condition(0 < len(model.weights) == len(model.biases), "`weights` and `biases` need one array per layer")
    width = model.encoder.feature_count
    if (piecewise := model.piecewise_encoder) is not None:
        check_field_types(piecewise)
        check_indices(piecewise.source_features, "sources", width)
        width = len(piecewise.source_features)
        check_array(piecewise.lower_bounds, "lows", width)
        check_array(piecewise.upper_bounds, "highs", width)
        check_condition(width, "`sources` is empty")
        check_condition((piecewise.lower_bounds <= piecewise.upper_bounds).all(), "`lows` exceeds `highs`")
    for weights, bias in zip(model.weights, model.biases, strict=True):
        check_array(weights, "weights", width, None)
        width = weights.shape[1]
        check_biases(bias, "biases", width)
    for bias in model.biases[:-1]:
        check_range(bias, "biases")
    check_condition(width == signature.output_count, f"the last layer has {width} units, not {signature.output_count}")


@check_fields.register
def _check_svm(model: SupportVectorModel, signature: ModelSignature) -> None:
    check_indices(model.class_indices, "classes", signature.class_count)
    check_sorted(model.class_indices, "classes")
    group_count = len(model.class_indices) or 1
    check_condition(group_count > 1 or not signature.class_count, "`classes` needs at least 2 entries")
    has_all_groups = len(model.support_vectors) == len(model.dual_coefficients) == group_count
    check_condition(has_all_groups, f"`vectors` and `coefficients` need {group_count} arrays each")
    for vectors, coefficients in zip(model.support_vectors, model.dual_coefficients, strict=True):
        check_array(vectors, "vectors", model.encoder.feature_count, None)
        check_array(coefficients, "coefficients", vectors.shape[1], group_count)
    check_array(model.intercepts, "intercepts", group_count, group_count)
    check_condition(model.output_count == signature.output_count, f"`outputs` must be {signature.output_count}")
    check_condition(model.kernel in ("linear", "rbf", "poly", "sigmoid"), f"`kernel` is unknown: {model.kernel!r:.40}")
    check_range(model.gamma, "gamma", 0)
    check_range(model.degree, "degree", 1, 10)
    check_range(model.coef0, "coef0")


@check_fields.register
def _check_nearest_neighbors(model: NearestNeighborsModel, signature: ModelSignature) -> None:
    check_indices(model.output_indices, "slots", signature.output_count)
    row_count = len(model.output_indices)
    check_range(model.neighbor_count, "count", 1, min(row_count, MAX_NEIGHBORS))
    check_condition(model.output_count == signature.output_count, f"`outputs` must be {signature.output_count}")
    check_range(model.p, "p", 1, 2)
    check_array(model.weighted_targets, "votes", row_count, 2)
    sample_weights = model.weighted_targets if signature.class_count else model.weighted_targets[:, 1]
    check_condition((sample_weights > 0).all(), "`votes` has a weight that is not positive")
    check_shape(model.tiles, "tiles", math.ceil(row_count / TILE_SIZE), model.encoder.feature_count, TILE_SIZE)
    last_tile_size = (row_count - 1) % TILE_SIZE + 1
    for coordinates in (model.tiles[:-1], model.tiles[-1, :, :last_tile_size]):
        check_range(coordinates, "tiles", -_MAX_COORDINATE, _MAX_COORDINATE)
    check_condition(np.isposinf(model.tiles[-1, :, last_tile_size:]).all(), "`tiles` has more rows than `slots`")


def check_feature_encoder(encoder: FeatureEncoder, signature: ModelSignature) -> None:
    check_field_types(encoder)
    check_indices(encoder.numeric_columns, "numbers", signature.feature_count)
    check_sorted(encoder.numeric_columns, "numbers", strict=False)
    check_condition(not signature.category_counts[encoder.numeric_columns].any(), "`numbers` has a categorical column")
    scaler_input_count = len(encoder.numeric_columns)
    if encoder.target_encoder is not None:
        check_target_encoder(encoder.target_encoder, signature)
        scaler_input_count += len(encoder.target_encoder.source_columns)
    _check_standardizer(encoder.scaler, scaler_input_count)

    check_indices(encoder.one_hot_columns, "categories", signature.feature_count)
    category_counts = signature.category_counts[encoder.one_hot_columns]
    check_condition(category_counts.all(), "`categories` has a numeric column")
    feature_indices = encoder.one_hot_feature_indices
    check_shape(feature_indices, "places", None)
    check_offsets(encoder.category_offsets, "starts", len(category_counts), len(feature_indices))
    has_all_codes = (np.diff(encoder.category_offsets) == category_counts + 2).all()
    check_condition(has_all_codes, "`starts` does not match the category counts")
    used_indices = feature_indices[feature_indices != -1]
    width = encoder.scaler.feature_count + len(used_indices)
    check_condition(0 < encoder.feature_count == width, f"`width` must be positive and equal to {width}")
    are_consecutive = (used_indices == np.arange(encoder.scaler.feature_count, width)).all()
    check_condition(are_consecutive, "`places` does not number the one-hot features consecutively")


def _check_standardizer(scaler: Standardizer, input_count: int) -> None:
    check_field_types(scaler)
    for key, columns in (("varying", scaler.scaled_columns), ("flagged", scaler.missing_indicator_columns)):
        check_indices(columns, key, input_count)
        check_sorted(columns, key)
    check_array(scaler.mean, "mean", len(scaler.scaled_columns))
    check_array(scaler.std, "deviation", len(scaler.scaled_columns), low=math.nextafter(0, 1))
