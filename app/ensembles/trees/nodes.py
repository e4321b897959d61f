"""The flat representation of fitted trees.

A node is one int64. Its fields are byte-aligned, so that the predictor can load each one directly.

| Bits  | In a split                                    | In a leaf                             |
|-------|-----------------------------------------------|---------------------------------------|
| 0-30  | Offset from the node to its left child        | Offset of its first value in its tree |
| 31    | 1 for a categorical split                     | 0                                     |
| 32-39 | Threshold: a bin above it goes right          | Bits 32 to 47: the number of values   |
| 40    | Missing goes right: subtract 1 from each bin  |                                       |
| 48-62 | Feature index                                 | 0                                     |
| 63    | 0                                             | 1, so that a leaf is negative         |

The subtraction is modulo 256, which moves the missing bin from 0 to 255. The right child follows the left. The children
of a categorical split are followed by its bitset: 64-bit words with a set bit for each bin that goes right.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numba.extending import register_jitable

from ...arrays import Array, FloatArray, IntArray
from ...jit.structs import Float32Pointer, Float64Pointer, Int64Pointer, Struct, UInt16Pointer

MAX_FEATURES = 2**15
MAX_OUTPUTS = 2**16 - 1
LEAF_FLAG = -(2**63)
FEATURE_SHIFT = 48


def jit_or_python[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a plain Python function callable from kernels too."""
    return cast(Function, register_jitable(forceinline=True, _nrt=False, no_cfunc_wrapper=True)(function))


@jit_or_python
def pack_numeric_split(child_offset: int, feature: int, last_left_bin: int, missing_right: int) -> int:
    return child_offset | (last_left_bin - missing_right) << 32 | missing_right << 40 | feature << FEATURE_SHIFT


@jit_or_python
def pack_categorical_split(child_offset: int, feature: int) -> int:
    return child_offset | 1 << 31 | feature << FEATURE_SHIFT


@jit_or_python
def pack_leaf(value_offset: int, value_count: int) -> int:
    return LEAF_FLAG | value_offset | value_count << 32


@jit_or_python
def unpack_offset(node: int) -> int:
    """Return the offset of a split's left child, or of a leaf's first value."""
    return node & 0x7FFFFFFF


@jit_or_python
def unpack_threshold(node: int) -> int:
    return (node >> 32) & 0xFF


@jit_or_python
def missing_goes_right(node: int) -> int:
    return (node >> 40) & 1


@jit_or_python
def is_categorical_split(node: int) -> int:
    return (node >> 31) & 1


@jit_or_python
def unpack_feature(node: int) -> int:
    return node >> FEATURE_SHIFT


@jit_or_python
def unpack_value_count(node: int) -> int:
    return (node >> 32) & MAX_OUTPUTS


@jit_or_python
def count_bitset_words(bin_count: int) -> int:
    return (bin_count + 63) >> 6


@jit_or_python
def is_above_threshold(node: int, bin_index: int) -> bool:
    """Return whether a numeric split sends `bin_index` right."""
    return ((bin_index - missing_goes_right(node)) & 0xFF) > unpack_threshold(node)


@jit_or_python
def is_in_bitset(bitset: Int64Pointer, bin_index: int) -> int:
    return (bitset[bin_index >> 6] >> (bin_index & 63)) & 1


class Tree(NamedTuple):
    nodes: IntArray  # (n_nodes,)
    cover: Array  # (n_nodes,) float32: the fraction of the training weight that reaches each node
    leaf_values: FloatArray  # (n_values,)
    output_indices: Array  # (n_values,) uint16: the output that each value is added to


class PackedTrees(Struct):
    """The concatenated arrays of any number of trees, as kernels read them."""

    nodes: Int64Pointer
    cover: Float32Pointer
    leaf_values: Float64Pointer
    output_indices: UInt16Pointer
    node_offsets: Int64Pointer  # (n_trees + 1,)
    value_offsets: Int64Pointer  # (n_trees + 1,)
    bin_counts: Int64Pointer  # (n_features,)
    has_categorical_features: bool
    has_multi_output_leaves: bool  # otherwise each leaf has one value, and each tree one output


def concatenate_trees(trees: list[Tree]) -> tuple[Tree, IntArray, IntArray]:
    """Return the concatenated trees, their node offsets and their value offsets. Clear `trees` to limit peak memory."""
    node_offsets = np.cumsum([0, *(len(tree.nodes) for tree in trees)])
    value_offsets = np.cumsum([0, *(len(tree.leaf_values) for tree in trees)])
    arrays_by_field = [list(arrays) for arrays in zip(*trees, strict=True)]
    trees.clear()
    return Tree(*(np.concatenate(arrays_by_field.pop(0)) for _ in Tree._fields)), node_offsets, value_offsets
