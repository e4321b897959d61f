"""The stable partition of a node's rows into those of its left and right children."""

from ....jit.compilation import jit_inline, jit_kernel
from ....jit.intrinsics import prefetch, select
from ....jit.structs import Int64Pointer
from ....jit.vectors import LANE_COUNT, Vector, compress_lanes, gather_bytes, load_vector, store_vector
from ..nodes import is_above_threshold, is_categorical_split, is_in_bitset, unpack_feature, unpack_offset
from .histograms import PREFETCH_DISTANCE
from .state import Grower, OpenNode


@jit_kernel
def partition_rows(grower: Grower, node: OpenNode, uses_row_major: bool) -> int:
    """Partition this thread's rows of a node by the split written for it. Return the start of the right child's."""
    # The constant argument specialises the inlined loop.
    if is_categorical_split(grower.nodes[node.node_index]):
        return _partition_segment(grower, node, uses_row_major, True)
    return _partition_segment(grower, node, uses_row_major, False)


@jit_inline
def _partition_segment(grower: Grower, node: OpenNode, uses_row_major: bool, is_categorical: bool) -> int:
    """Partition without branches: write each row to both sides, and advance only the side that it belongs to."""
    parameters = grower.parameters
    split = grower.nodes[node.node_index]
    bitset = grower.nodes + (node.node_index + unpack_offset(split) + 2)
    if uses_row_major:
        bins, stride = parameters.row_major_bins + unpack_feature(split), parameters.row_stride
    else:
        bins, stride = parameters.column_major_bins + unpack_feature(split) * parameters.row_count, 1
    rows = grower.row_indices + node.row_start
    right_rows = grower.partition_buffer + grower.row_start
    row_count = node.row_stop - node.row_start
    vectorized_count = row_count // LANE_COUNT * LANE_COUNT
    right_count = 0
    for index in range(0, vectorized_count, LANE_COUNT):
        for lane in range(LANE_COUNT if stride > 1 else 0):
            prefetch(bins + rows[index + lane + PREFETCH_DISTANCE - LANE_COUNT] * stride)
        lane_rows = load_vector(rows + index)
        lane_bins = gather_bytes(bins, rows + index, stride)
        goes_right = _are_in_bitset(bitset, lane_bins) if is_categorical else is_above_threshold(split, lane_bins)
        store_vector(rows + (index - right_count), compress_lanes(lane_rows, goes_right == 0)[0])
        right_lanes, right_lane_count = compress_lanes(lane_rows, goes_right)
        store_vector(right_rows + right_count, right_lanes)
        right_count += right_lane_count
    for index in range(vectorized_count, row_count):
        row = rows[index]
        rows[index - right_count] = right_rows[right_count] = row
        bin_index = bins[row * stride]
        right_count += is_in_bitset(bitset, bin_index) if is_categorical else is_above_threshold(split, bin_index)
    left_count = row_count - right_count
    for index in range(right_count):
        rows[left_count + index] = right_rows[index]
    return node.row_start + left_count


@jit_inline
def _are_in_bitset(bitset: Int64Pointer, bins: Vector) -> Vector:
    words = select(bins < 128, select(bins < 64, bitset[0], bitset[1]), select(bins < 192, bitset[2], bitset[3]))
    return ((words >> (bins & 63)) & 1) > 0
