"""Structural validation of untrusted node arrays: child offsets, leaf value ranges and categorical bitsets."""

import numpy as np

from ...arrays import Array, IntArray
from ...jit.compilation import jit_entry_point, jit_kernel
from ..core.serializable import ModelFormatError
from ..models.tree_ensemble import TreeEnsembleModel
from ..trees.binning import MAX_BINS
from ..trees.nodes import (
    LEAF_FLAG,
    count_bitset_words,
    is_categorical_split,
    missing_goes_right,
    unpack_feature,
    unpack_offset,
    unpack_threshold,
    unpack_value_count,
)

_BITSET_WORD, _UNREACHED, _REACHED = -1, 0, 1
_VALID, _UNREACHABLE_NODE, _INVALID_FEATURE, _INVALID_SPLIT, _INVALID_CHILD, _INVALID_LEAF, _UNUSED_VALUE = range(7)
_ERROR_MESSAGES = {
    _UNREACHABLE_NODE: "a node that is unreachable from the root",
    _INVALID_FEATURE: "a split whose feature index is out of range",
    _INVALID_SPLIT: "a split that is invalid for its feature type",
    _INVALID_CHILD: "a split whose children are outside the tree or belong to another split",
    _INVALID_LEAF: "a leaf whose values are out of range or belong to another leaf",
    _UNUSED_VALUE: "a value that belongs to no leaf",
}
# The bits that the layout in `trees.nodes` leaves unused, which must be 0.
_RESERVED_SPLIT_BITS = 0x7F << 41
_RESERVED_LEAF_BITS = ~(LEAF_FLAG | 0xFFFF << 32 | 0x7FFFFFFF)


def validate_tree_structure(model: TreeEnsembleModel) -> Array:
    """Return the largest leaf value count in each node's subtree, (n_nodes,), with -1 for bitset words.

    The array dtypes and tree offsets must already be valid. Any other defect raises `ModelFormatError`.
    """
    node_states = np.zeros(len(model.nodes), np.int32)
    is_value_used = np.zeros(len(model.leaf_values), np.bool_)
    bin_counts = model.features.get_bin_counts()
    is_categorical = model.features.get_categorical_mask()
    tree_index, status = _scan_trees(
        model.nodes, model.node_offsets, model.value_offsets, bin_counts, is_categorical, node_states, is_value_used
    )
    if status != _VALID:
        raise ModelFormatError(f"tree {tree_index} has {_ERROR_MESSAGES[status]}")
    return node_states


@jit_entry_point
def _scan_trees(
    nodes: IntArray,
    node_offsets: IntArray,
    value_offsets: IntArray,
    bin_counts: IntArray,
    is_categorical: Array,
    node_states: Array,
    is_value_used: Array,
) -> tuple[int, int]:
    """Return the index and status of the first invalid tree, or `_VALID`.

    Children follow their parent. A forward pass marks reachable nodes in `node_states`, and a backward pass replaces
    each mark with the largest leaf value count in the node's subtree.
    """
    for tree_index in range(len(node_offsets) - 1):
        start, stop = node_offsets[tree_index], node_offsets[tree_index + 1]
        value_start, value_stop = value_offsets[tree_index], value_offsets[tree_index + 1]
        node_states[start] = _REACHED
        for index in range(start, stop):
            if node_states[index] == _BITSET_WORD:
                continue
            if node_states[index] == _UNREACHED:
                return tree_index, _UNREACHABLE_NODE
            if nodes[index] < 0:
                status = _mark_leaf_values(nodes[index], value_start, value_stop, is_value_used)
            else:
                status = _mark_children(nodes[index], index, stop, bin_counts, is_categorical, node_states)
            if status != _VALID:
                return tree_index, status
        for index in range(value_start, value_stop):
            if not is_value_used[index]:
                return tree_index, _UNUSED_VALUE
        for index in range(stop - 1, start - 1, -1):
            if node_states[index] == _BITSET_WORD:
                continue
            if nodes[index] < 0:
                node_states[index] = unpack_value_count(nodes[index])
            else:
                left_index = index + unpack_offset(nodes[index])
                node_states[index] = max(node_states[left_index], node_states[left_index + 1])
    return 0, _VALID


@jit_kernel
def _mark_leaf_values(leaf: int, tree_value_start: int, tree_value_stop: int, is_value_used: Array) -> int:
    """Validate a leaf, mark its values as used, and return a status."""
    start = tree_value_start + unpack_offset(leaf)
    stop = start + unpack_value_count(leaf)
    if leaf & _RESERVED_LEAF_BITS or stop == start or stop > tree_value_stop:
        return _INVALID_LEAF
    for index in range(start, stop):
        if is_value_used[index]:
            return _INVALID_LEAF
        is_value_used[index] = True
    return _VALID


@jit_kernel
def _mark_children(
    split: int, split_index: int, tree_stop: int, bin_counts: IntArray, is_categorical: Array, node_states: Array
) -> int:
    """Validate a split, mark its two children and its bitset words in `node_states`, and return a status."""
    feature = unpack_feature(split)
    if feature >= len(bin_counts):
        return _INVALID_FEATURE
    last_left_bin = unpack_threshold(split) + missing_goes_right(split)
    has_bitset = is_categorical_split(split)
    if split & _RESERVED_SPLIT_BITS or has_bitset != is_categorical[feature] or last_left_bin >= MAX_BINS:
        return _INVALID_SPLIT
    left_index = split_index + unpack_offset(split)
    stop = left_index + 2 + has_bitset * count_bitset_words(bin_counts[feature])
    if left_index == split_index or stop > tree_stop:
        return _INVALID_CHILD
    for index in range(left_index, stop):
        if node_states[index] != _UNREACHED:
            return _INVALID_CHILD
        node_states[index] = _REACHED if index < left_index + 2 else _BITSET_WORD
    return _VALID
