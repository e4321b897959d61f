"""Validation of tree ensembles and their features. The prediction kernels use these arrays without bounds checks."""

import numpy as np

from ..core.assertions import (
    MAX_MAGNITUDE,
    ModelSignature,
    check_array,
    check_field_types,
    check_fields,
    check_indices,
    check_offsets,
    check_range,
    check_shape,
)
from ..core.serializable import check_condition
from ..models.tree_ensemble import TreeEnsembleModel
from ..preprocessing.target_encoding import TargetEncoder
from ..preprocessing.tree_features import TreeFeatures
from ..trees.binning import MAX_BINS, MAX_CATEGORIES, MAX_EDGES, Binning
from ..trees.nodes import MAX_FEATURES
from .tree_structure import validate_tree_structure

_MAX_NODES = 2**32 - 1  # the predictor stores node indices in 32 bits
_MAX_FRACTION = 1 + 1e-6  # allows for rounding error


@check_fields.register
def _check_tree_ensemble(model: TreeEnsembleModel, signature: ModelSignature) -> None:
    is_binary = signature.class_count == 2
    _check_tree_features(model.features, signature)
    check_shape(model.nodes, "nodes", None)
    check_condition(0 < len(model.nodes) <= _MAX_NODES, f"`nodes` must have 1 to {_MAX_NODES:,} entries")
    check_shape(model.cover, "cover", len(model.nodes), dtype=np.float32)
    check_range(model.cover, "cover", 0, _MAX_FRACTION)
    check_array(model.leaf_values, "values", None)
    check_shape(model.output_indices, "outputs", len(model.leaf_values), dtype=np.uint16)
    check_range(model.output_indices, "outputs", 1 if is_binary else 0, signature.output_count - 1)
    check_offsets(model.node_offsets, "node_starts", None, len(model.nodes))
    check_offsets(model.value_offsets, "value_starts", model.tree_count, len(model.leaf_values))
    check_array(model.base_scores, "base", signature.output_count)
    check_range(model.divisor, "divisor", 1 / MAX_MAGNITUDE)

    classification_links = ("shares", "logistic" if is_binary else "softmax")
    links = classification_links if signature.class_count else ("identity", "exp")
    check_condition(model.link in links, f"`link` must be one of {links}, not {model.link!r}")
    check_condition(not is_binary or model.base_scores[0] == 0, "`base` must be 0 for the first of two classes")
    if model.link == "shares":
        check_range(model.leaf_values, "values", 0, _MAX_FRACTION)
        is_mean = model.divisor == model.tree_count and not model.base_scores.any()
        check_condition(is_mean, f"the link 'shares' requires a `divisor` of {model.tree_count} and a `base` of 0")
    max_value_counts = validate_tree_structure(model)
    if not model.packed_trees.has_multi_output_leaves:
        tree_outputs = np.repeat(model.output_indices[model.value_offsets[:-1]], np.diff(model.value_offsets))
        is_single_output = max_value_counts.max() == 1 and (model.output_indices == tree_outputs).all()
        check_condition(is_single_output, f"a tree adds to several outputs, which the link {model.link!r} forbids")


def check_target_encoder(encoder: TargetEncoder, signature: ModelSignature) -> None:
    check_field_types(encoder)
    check_indices(encoder.source_columns, "sources", signature.feature_count)
    check_array(encoder.target_means, "means", None)
    check_offsets(encoder.offsets, "starts", len(encoder.source_columns), len(encoder.target_means))
    category_counts = signature.category_counts[encoder.source_columns]
    check_condition(len(category_counts) and category_counts.all(), "`sources` must list categorical columns")
    has_all_codes = (np.diff(encoder.offsets) == category_counts + 2).all()
    check_condition(has_all_codes, "`starts` does not match the category counts")


def _check_tree_features(features: TreeFeatures, signature: ModelSignature) -> None:
    check_field_types(features)
    _check_binning(features.binning, signature)
    encoder = features.target_encoder
    binning = features.target_encoding_binning
    check_condition((encoder is None) == (binning is None), "`statistics` and `statistics_binning` require each other")
    if encoder is not None and binning is not None:
        check_target_encoder(encoder, signature)
        category_counts = np.zeros(len(encoder.source_columns), np.int64)
        _check_binning(binning, ModelSignature(category_counts, signature.class_count, set()))
    check_condition(len(features.get_source_columns()) <= MAX_FEATURES, f"it has more than {MAX_FEATURES:,} features")


def _check_binning(binning: Binning, signature: ModelSignature) -> None:
    if binning in signature.validated_parts:
        return
    check_field_types(binning)
    edges = binning.edges
    check_shape(edges, "edges", signature.feature_count, MAX_BINS)
    check_shape(binning.is_categorical, "is_category", signature.feature_count, dtype=np.bool_)
    is_sorted = (edges[:, 0] > -np.inf).all() and (edges[:, 1:] >= edges[:, :-1]).all()
    check_condition(is_sorted and np.isposinf(edges[:, MAX_EDGES]).all(), "`edges` must ascend and end in infinity")
    is_categorical = signature.category_counts > 0
    mask_bytes = binning.is_categorical.view(np.uint8)  # compared as bytes, to reject values other than 0 and 1
    check_condition((mask_bytes == is_categorical).all(), "`is_category` does not match the column types")
    category_counts = signature.category_counts[is_categorical, None]
    edge_counts = np.where(category_counts <= MAX_CATEGORIES, category_counts, 0)
    expected_edges = np.where(np.arange(MAX_BINS) < edge_counts, np.arange(MAX_BINS) + 0.5, np.inf)
    has_expected_edges = (edges[is_categorical] == expected_edges).all()
    check_condition(has_expected_edges, "the `edges` of a categorical column do not match its levels")
    signature.validated_parts.add(binning)
