"""Encode a split as a threshold or a bitset. Missing values and categories absent from a node go to its heavier child.

A bitset has one bit per bin, which is set if the bin goes right.
"""

from ....jit.compilation import jit_inline
from ....jit.intrinsics import select
from ....jit.structs import Int64Pointer, as_pointer
from ..binning import MAX_BINS, MISSING_BIN
from .state import OpenNode, SplitInfo


@jit_inline
def _is_right_heavier(node: OpenNode, split: SplitInfo) -> bool:
    return split.left_packed_weight < node.packed_weight - split.left_packed_weight


@jit_inline
def set_numeric_threshold(
    node: OpenNode, split: SplitInfo, left_bin: int, right_bin: int, has_missing: bool, missing_goes_right: bool
) -> None:
    """Set the threshold of `split` midway between `left_bin` and `right_bin`, the occupied bins next to it."""
    if left_bin == MISSING_BIN or right_bin == MISSING_BIN:  # missing values against all others
        split.last_left_bin = MISSING_BIN if left_bin == MISSING_BIN else MAX_BINS - 1
        split.missing_goes_right = left_bin != MISSING_BIN
    else:
        split.last_left_bin = (left_bin + right_bin - 1) >> 1
        split.missing_goes_right = select(has_missing, missing_goes_right, _is_right_heavier(node, split))


@jit_inline
def init_category_bitset(node: OpenNode, split: SplitInfo) -> tuple[Int64Pointer, bool]:
    """Send all categories to the heavier child. Return the bitset, and whether that child is the right one."""
    bitset = as_pointer(split, "int64")
    right_is_heavier = _is_right_heavier(node, split)
    for word_index in range(4):
        bitset[word_index] = select(right_is_heavier, -1, 0)
    return bitset, right_is_heavier


@jit_inline
def set_category_side(bitset: Int64Pointer, bin_index: int, goes_to_lighter: bool, right_is_heavier: bool) -> None:
    """Move a category to the lighter child if `goes_to_lighter`, without a branch."""
    word = bitset[bin_index >> 6]
    mask = int(goes_to_lighter) << (bin_index & 63)
    bitset[bin_index >> 6] = select(right_is_heavier, word & ~mask, word | mask)
