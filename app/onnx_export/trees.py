"""Conversion of a tree ensemble to one ONNX `TreeEnsemble` node."""

from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, numpy_helper

from ..arrays import Array, BoolArray, FloatArray, IntArray
from ..ensembles.models.tree_ensemble import MAX_EXPONENT, TreeEnsembleModel
from ..ensembles.preprocessing.tree_features import TreeFeatures
from ..ensembles.serialization.tree_structure import validate_tree_structure
from ..ensembles.trees import nodes
from ..ensembles.trees.binning import MAX_BINS
from .feature_matrix import FeatureTensor
from .graph import ML_DOMAIN, GraphBuilder, Tensor, concat_columns

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6  # values of the `nodes_modes` attribute
# ONNX Runtime merges nested membership tests on values up to 64 if their leaf weights are equal, even if the leaves
# have different target classes. Categorical bins are shifted above that range.
_CATEGORY_BIN_OFFSET = 100.0
_MAX_BYTES_PER_SPLIT = 33
_MAX_BYTES_PER_LEAF = 12
_BITSET_BATCH_SIZE = 2**16
_ZERO_LEAF = ~0


class _Layer(NamedTuple):
    """A copy of the trees that holds each leaf's kth value, because an ONNX leaf has only one value.

    Subtrees with no kth value are replaced by `_ZERO_LEAF`. A node reference is an ONNX split id, or `~leaf_id`.
    """

    split_indices: IntArray  # into `model.nodes`
    left_references: IntArray
    right_references: IntArray
    value_indices: IntArray  # into `model.leaf_values`, one for each leaf
    tree_indices: IntArray
    root_references: IntArray


def convert_trees(model: TreeEnsembleModel, features: FeatureTensor) -> Tensor:
    """Return the predictions of `model`, (n_rows, n_outputs)."""
    is_binary = len(model.base_scores) == 2
    first_output = 1 if is_binary else 0  # binary trees score only the second class, and one ONNX target is faster
    leaf_sums = _add_tree_ensemble_node(model, _convert_tree_features(model.features, features), first_output)
    scores = leaf_sums / model.divisor + model.base_scores[first_output:]
    if model.link == "exp":
        return scores.apply_op("Min", MAX_EXPONENT).apply_op("Exp")
    if model.link == "softmax":
        return scores.apply_op("Softmax")
    if model.link == "logistic":
        return concat_columns([scores * 0, scores]).apply_op("Softmax")
    return concat_columns([1 - scores, scores]) if is_binary else scores


def _convert_tree_features(tree_features: TreeFeatures, features: FeatureTensor) -> Tensor:
    """Return the inputs of the trees: raw numeric values, shifted categorical bins, and then target encodings."""
    binning = tree_features.binning
    values = features.values

    def bin_categories() -> Tensor:
        bins = values.apply_op("Min", binning.bin_counts - 2.0) + (_CATEGORY_BIN_OFFSET + 1)
        bins = values.apply_op("IsNaN").apply_op("Where", _CATEGORY_BIN_OFFSET, bins)
        return values.graph.add_op("Where", binning.is_categorical, bins, values)

    columns = values.graph.get_or_create((values, binning), bin_categories) if binning.is_categorical.any() else values
    if tree_features.target_encoder is None:
        return columns
    return concat_columns([columns, features.apply_target_encoding(tree_features.target_encoder)])


def _add_tree_ensemble_node(model: TreeEnsembleModel, inputs: Tensor, first_output: int) -> Tensor:
    """Add the `TreeEnsemble` node and return its leaf sums, (n_rows, n_outputs - first_output)."""
    graph = inputs.graph
    layers = _build_layers(model, graph)
    split_indices, left, right, value_indices, tree_indices, roots = map(np.concatenate, zip(*layers, strict=True))
    roots = roots[np.argsort(tree_indices, kind="stable")]  # sum in the predictor's order, for identical rounding
    splits: Any = model.nodes[split_indices]  # the node accessors are annotated for scalars but accept arrays
    split_features = np.asarray(nodes.unpack_feature(splits))
    is_categorical = np.asarray(nodes.is_categorical_split(splits), bool)
    missing_goes_right = nodes.missing_goes_right(splits)
    last_left_bins = nodes.unpack_threshold(splits) + missing_goes_right
    upper_edges = model.features.get_bin_edges()[split_features, last_left_bins - 1]
    thresholds = np.where(last_left_bins > 0, upper_edges, -np.inf)
    membership_values, lists_right_side = _build_membership_values(model, split_indices[is_categorical], graph)
    swapped = np.flatnonzero(is_categorical)[lists_right_side]
    left[swapped], right[swapped] = right[swapped], left[swapped]

    # A tree that is a single leaf becomes an extra split with that leaf as both children.
    root_leaves = roots[roots < 0]
    roots[roots < 0] = len(splits) + np.arange(len(root_leaves))
    true_children = np.concatenate([left, root_leaves])
    false_children = np.concatenate([right, root_leaves])

    def pad_splits(array: Array) -> Array:
        return np.pad(array, (0, len(root_leaves)))

    tensor_attributes = {
        "nodes_modes": pad_splits(np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8)),
        "nodes_splits": pad_splits(np.where(is_categorical, 0.0, thresholds)),
        "leaf_weights": np.concatenate([[0.0], model.leaf_values[value_indices]]),
        "membership_values": membership_values,
    }
    integer_attributes = {
        "tree_roots": roots,
        "nodes_featureids": pad_splits(split_features),
        "nodes_missing_value_tracks_true": pad_splits(np.where(is_categorical, 0, 1 - missing_goes_right)),
        "nodes_truenodeids": np.maximum(true_children, ~true_children),
        "nodes_trueleafs": true_children < 0,
        "nodes_falsenodeids": np.maximum(false_children, ~false_children),
        "nodes_falseleafs": false_children < 0,
        "leaf_targetids": np.concatenate([[0], model.output_indices[value_indices] - first_output]),
    }
    leaf_sums = inputs.apply_op("TreeEnsemble", domain=ML_DOMAIN, n_targets=len(model.base_scores) - first_output)
    attributes = graph.model_proto.graph.node[-1].attribute  # filled in place, because copying them is slow
    for name, array in tensor_attributes.items():
        if len(array):
            attributes.add(name=name, type=AttributeProto.TENSOR).t.CopyFrom(numpy_helper.from_array(array))
    for name, array in integer_attributes.items():
        attributes.add(name=name, type=AttributeProto.INTS).ints.extend(array.astype(np.int64).tolist())
    return leaf_sums


def _build_layers(model: TreeEnsembleModel, graph: GraphBuilder) -> list[_Layer]:
    """Return one layer for each value of the largest leaf, with ONNX ids that are unique across layers."""
    max_value_counts = validate_tree_structure(model)
    node_indices = np.flatnonzero(max_value_counts > 0)
    references = np.empty(len(model.nodes), np.int64)
    node_words: Any = model.nodes
    split_count = 0
    leaf_count = 1  # `_ZERO_LEAF`
    layers = []
    for value_rank in range(max_value_counts.max()):
        has_value = max_value_counts[node_indices] > value_rank
        references[node_indices[~has_value]] = _ZERO_LEAF
        node_indices = node_indices[has_value]
        is_leaf = node_words[node_indices] < 0
        split_indices = node_indices[~is_leaf]
        leaf_indices = node_indices[is_leaf]
        graph.reserve_bytes(_MAX_BYTES_PER_SPLIT * len(split_indices) + _MAX_BYTES_PER_LEAF * len(leaf_indices))
        references[split_indices] = split_count + np.arange(len(split_indices))
        references[leaf_indices] = ~(leaf_count + np.arange(len(leaf_indices)))
        split_count += len(split_indices)
        leaf_count += len(leaf_indices)

        left_indices = split_indices + nodes.unpack_offset(node_words[split_indices])
        child_references = references[left_indices], references[left_indices + 1]
        leaves_per_tree = np.diff(np.searchsorted(leaf_indices, model.node_offsets))
        tree_value_offsets = np.repeat(model.value_offsets[:-1], leaves_per_tree)
        value_indices = tree_value_offsets + nodes.unpack_offset(node_words[leaf_indices]) + value_rank
        tree_indices = np.flatnonzero(max_value_counts[model.node_offsets[:-1]] > value_rank)
        root_references = references[model.node_offsets[tree_indices]]
        layers.append(_Layer(split_indices, *child_references, value_indices, tree_indices, root_references))
    return layers


def _build_membership_values(
    model: TreeEnsembleModel, split_indices: IntArray, graph: GraphBuilder
) -> tuple[FloatArray, BoolArray]:
    """Return the NaN-terminated bins on the smaller side of each categorical split, and whether it is the right."""
    feature_bin_counts = model.features.get_bin_counts()
    value_batches = [np.empty(0)]
    side_batches = [np.empty(0, bool)]
    for start in range(0, len(split_indices), _BITSET_BATCH_SIZE):
        batch = split_indices[start : start + _BITSET_BATCH_SIZE]
        splits: Any = model.nodes[batch]
        bin_counts = feature_bin_counts[nodes.unpack_feature(splits), None]
        max_bin_count = bin_counts.max()
        bitset_starts = batch + nodes.unpack_offset(splits) + 2  # a bitset follows the two children
        word_indices = bitset_starts[:, None] + np.arange(nodes.count_bitset_words(MAX_BINS))
        bitset_bytes = model.nodes.take(word_indices, mode="clip").view(np.uint8)
        goes_right = np.unpackbits(bitset_bytes, axis=1, count=max_bin_count, bitorder="little").view(bool)
        is_valid_bin = np.arange(max_bin_count) < bin_counts
        lists_right_side = 2 * (goes_right & is_valid_bin).sum(axis=1, keepdims=True) <= bin_counts
        is_member = (goes_right == lists_right_side) & is_valid_bin
        # Two extra columns select an unused bin for an empty set, which ONNX forbids, and the NaN terminator.
        is_emitted = np.hstack([is_member, ~is_member.any(axis=1, keepdims=True), np.ones_like(lists_right_side)])
        column_values = np.append(_CATEGORY_BIN_OFFSET + np.arange(max_bin_count + 1), np.nan)
        graph.reserve_bytes(column_values.itemsize * int(is_emitted.sum()))
        value_batches.append(column_values[np.nonzero(is_emitted)[1]])
        side_batches.append(lists_right_side[:, 0])
    return np.concatenate(value_batches), np.concatenate(side_batches)
