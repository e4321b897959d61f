"""List the split candidates of a feature from its histogram.

A bin order is a sequence of the feature's occupied bins, and a candidate sends a prefix of it left. A numeric feature
has its bins in ascending order with the missing bin first and, if that is occupied, again with it last. A categorical
feature has its bins sorted by mean target. `Grower.candidate_bins` concatenates the bin orders of a batch, as indices
into the batch histograms, and `Grower.candidate_left_sums` holds their cumulative sums.
"""

from typing import Any

from ....jit.compilation import jit_inline, jit_kernel
from ....jit.intrinsics import count_trailing_zeros, read_and_clear_flags
from ....jit.structs import Float64Pointer, Int64Pointer, PairPointer, allocate_on_stack, make_pair
from ..binning import MAX_BINS, MISSING_BIN
from ..random_streams import draw_integer
from .state import HISTOGRAM_STRIDE, MAX_BIN_ORDERS, MULTICLASS_MODE, Grower, OpenNode, uses_per_class_sums


@jit_inline
def list_split_candidates(grower: Grower, node: OpenNode, slot: int, feature: int, histogram: PairPointer) -> None:
    """Append the bin orders of the feature in `slot` of the batch. If `histogram` is a batch histogram, clear it."""
    candidate_bins, left_sums = grower.candidate_bins, grower.candidate_left_sums
    start = stop = grower.bin_order_offsets[grower.bin_order_count]
    bin_count = grower.parameters.bin_counts[feature]
    slot_offset = slot * HISTOGRAM_STRIDE
    cumulative_sum = make_pair(0, 0)
    if not node.has_histogram:
        for word_start in range(0, bin_count, 64):
            occupied_bits = read_and_clear_flags(grower.is_bin_occupied + (slot_offset + word_start))
            while occupied_bits:
                bin_index = word_start + count_trailing_zeros(occupied_bits)
                occupied_bits &= occupied_bits - 1  # clears the lowest set bit
                cumulative_sum += histogram[bin_index]
                histogram[bin_index] = make_pair(0, 0)
                candidate_bins[stop] = slot_offset + bin_index
                left_sums[stop] = cumulative_sum
                stop += 1
    else:
        for bin_index in range(bin_count):
            cumulative_sum += histogram[bin_index]
            candidate_bins[stop] = slot_offset + bin_index
            left_sums[stop] = cumulative_sum
            stop += histogram[bin_index][1] != 0  # the next bin overwrites an empty one
    _end_bin_order(grower, slot, stop)
    if stop - start > 2:
        if grower.parameters.is_categorical[feature]:
            _sort_categories(grower, node, slot, start, stop, draw_integer(node.seed, -1 - feature, 1 << 30))
        elif candidate_bins[start] == slot_offset + MISSING_BIN:
            _append_missing_last_order(grower, slot, start, stop)


@jit_inline
def _end_bin_order(grower: Grower, slot: int, stop: int) -> None:
    """Record that the candidates since the previous bin order, up to `stop`, belong to the feature in `slot`."""
    grower.bin_order_slots[grower.bin_order_count] = slot
    grower.bin_order_count += 1
    grower.bin_order_offsets[grower.bin_order_count] = stop


@jit_kernel
def _append_missing_last_order(grower: Grower, slot: int, start: int, stop: int) -> None:
    """Append a copy of the bin order `start` to `stop` with its first bin, the missing one, moved to the end."""
    bins, left_sums = grower.candidate_bins + start, grower.candidate_left_sums + start
    bin_count = stop - start
    missing_sum = left_sums[0]
    for index in range(1, bin_count):
        bins[bin_count + index - 1] = bins[index]
        left_sums[bin_count + index - 1] = left_sums[index] - missing_sum
    bins[2 * bin_count - 1] = bins[0]
    left_sums[2 * bin_count - 1] = left_sums[bin_count - 1]
    _end_bin_order(grower, slot, stop + bin_count)


@jit_inline
def compute_category_sort_key(grower: Grower, node: OpenNode, category_sum: Any, packed_weight: Any) -> Any:
    """Return a category's smoothed mean target minus the node's mean, for scalars or vectors."""
    count_bits = grower.parameters.count_bits
    node_mean = node.sum / (node.packed_weight >> count_bits)
    weight = packed_weight >> count_bits
    return (category_sum - node_mean * weight) / (weight + grower.parameters.category_smoothing * grower.weight_scale)


@jit_kernel
def _sort_categories(grower: Grower, node: OpenNode, slot: int, start: int, stop: int, class_offset: int) -> None:
    """Replace the last bin order, `start` to `stop`, by one that is sorted by mean target.

    With more than two classes, there is one order for each of up to `MAX_BIN_ORDERS` classes from `class_offset` on.
    """
    candidate_bins, left_sums = grower.candidate_bins, grower.candidate_left_sums
    bin_count = stop - start
    bins, bin_sums = allocate_on_stack("int32", MAX_BINS), allocate_on_stack("pair", MAX_BINS)
    sort_keys, sorted_indices = allocate_on_stack("float64", MAX_BINS), allocate_on_stack("int64", MAX_BINS)
    for index in range(bin_count):
        bins[index] = candidate_bins[start + index]
        bin_sums[index] = left_sums[start + index] - left_sums[start + index - 1] if index else left_sums[start]
    class_count = grower.present_class_count
    has_order_per_class = grower.parameters.target_mode == MULTICLASS_MODE and class_count > 2
    grower.bin_order_count -= 1
    for order_index in range(min(class_count, MAX_BIN_ORDERS) if has_order_per_class else 1):
        for index in range(bin_count):
            if uses_per_class_sums(grower):
                class_slot = (class_offset + order_index) % class_count
                bin_weight = float(bin_sums[index][1] >> grower.parameters.count_bits)
                sort_keys[index] = grower.class_histograms[bins[index] * class_count + class_slot] / bin_weight
            else:
                sort_keys[index] = compute_category_sort_key(grower, node, bin_sums[index][0], bin_sums[index][1])
            sorted_indices[index] = index
        _sort_by_key(sort_keys, sorted_indices, bin_count)
        order_start = start + order_index * bin_count
        cumulative_sum = make_pair(0, 0)
        for index in range(bin_count):
            cumulative_sum += bin_sums[sorted_indices[index]]
            candidate_bins[order_start + index] = bins[sorted_indices[index]]
            left_sums[order_start + index] = cumulative_sum
        _end_bin_order(grower, slot, order_start + bin_count)


@jit_inline
def _sort_by_key(keys: Float64Pointer, values: Int64Pointer, size: int) -> None:
    """Sort `keys` and `values` together in place, by Shell sort."""
    gap = size
    while gap > 1:
        gap = (gap // 3) | 1 if size > 16 else 1
        for index in range(gap, size):
            key, value = keys[index], values[index]
            destination = index
            while destination >= gap and keys[destination - gap] > key:
                keys[destination], values[destination] = keys[destination - gap], values[destination - gap]
                destination -= gap
            keys[destination], values[destination] = key, value
