"""Grow one tree on the targets of a row sample: a decision tree, or a member of a forest."""

from ...jit.compilation import jit_entry_point, jit_fastmath, jit_inline
from ...jit.intrinsics import select
from ...jit.structs import Float64Pointer, Int32Pointer, Struct, as_pointer
from .grower.growth import grow_tree
from .grower.state import BINARY_MODE, Grower
from .grower.synchronization import assign_thread_ranges, finish_task, wait_for_task
from .grower.targets import SUM_BITS, compute_fixed_point_scale, pack_weight_and_count


class TreeSample(Struct):
    seed: int
    draw_counts: Int32Pointer  # (n_rows,) how often each row was drawn


@jit_entry_point
def grow_sampled_tree(grower: Grower, thread_count: int, sample: TreeSample) -> None:
    """Grow one tree on `sample`. This is a kernel for `GrowerThreadGroup`."""
    assign_thread_ranges(grower, thread_count)
    while wait_for_task(grower):
        _grow_on_sample(grower, sample.seed, sample.draw_counts)
        if finish_task(grower):
            return


@jit_inline
def _grow_on_sample(grower: Grower, seed: int, draw_counts: Int32Pointer) -> None:
    """Write the fixed-point pairs of this thread's rows, list those that were drawn, and grow the tree."""
    parameters = grower.parameters
    target, weights = parameters.target, parameters.sample_weight
    row_start, row_stop = grower.row_start, grower.row_stop
    count_bits = parameters.count_bits
    is_classification = parameters.class_count > 0
    is_binary = parameters.target_mode == BINARY_MODE
    total_weight = _sum_drawn_weights(weights, draw_counts, parameters.row_count)
    weight_scale = compute_fixed_point_scale(total_weight, SUM_BITS - count_bits)
    words = as_pointer(grower.row_pairs, "int64")
    thread_sum = thread_packed_weight = 0
    for row in range(row_start, row_stop):
        is_drawn = draw_counts[row] > 0
        drawn_weight = weights[row] * draw_counts[row]
        packed_weight = select(is_drawn, pack_weight_and_count(drawn_weight, weight_scale, count_bits), 0)
        class_index = select(is_classification, int(target[row]), 0)  # in regression, `grow_tree` writes the sums
        row_sum = class_index * select(is_binary, packed_weight >> count_bits, int(is_drawn))
        words[2 * row], words[2 * row + 1] = row_sum, packed_weight
        thread_sum += row_sum
        thread_packed_weight += packed_weight
    drawn_rows = grower.row_indices + row_start
    drawn_row_count = 0
    for row in range(row_start, row_stop):  # a separate loop, so that the one above vectorises
        drawn_rows[drawn_row_count] = row
        drawn_row_count += draw_counts[row] > 0
    grower.seed = seed
    grower.weight_scale = weight_scale
    grow_tree(grower, drawn_row_count, thread_sum, thread_packed_weight, 1.0)


@jit_fastmath
def _sum_drawn_weights(weights: Float64Pointer, draw_counts: Int32Pointer, row_count: int) -> float:
    total_weight = 0.0
    for row in range(row_count):
        total_weight += weights[row] * draw_counts[row]
    return total_weight
