"""The targets of a node: purity, class counts, fixed-point scaling and leaf values."""

import math

from ....jit.compilation import jit_inline, jit_kernel
from ....jit.structs import make_pair
from ..nodes import pack_leaf
from .state import BINARY_MODE, GRADIENT_MODE, MULTICLASS_MODE, REGRESSION_MODE, Grower, OpenNode, unpack_row_count
from .synchronization import wait_at_barrier

SUM_BITS = 62


@jit_inline
def compute_fixed_point_scale(total: float, bit_count: int) -> float:
    """Return the power of two that scales `total` to just below `2**bit_count`. Integer weights stay exact."""
    return math.ldexp(1.0, min(1000, bit_count - math.frexp(total)[1]))


@jit_inline
def pack_weight_and_count(weight: float, weight_scale: float, count_bits: int) -> int:
    """Return the packed weight of one row: its fixed-point weight, at least 1, above a row count of 1."""
    return max(1, int(weight * weight_scale + 0.5)) << count_bits | 1


@jit_kernel
def is_pure(grower: Grower, node_id: int) -> bool:
    """Return whether all targets of a node are equal. In MULTICLASS_MODE, this also counts its classes."""
    parameters = grower.parameters
    node = grower.open_nodes[node_id]
    if parameters.target_mode == BINARY_MODE:
        return node.sum == 0 or node.sum == node.packed_weight >> parameters.count_bits
    if parameters.target_mode == MULTICLASS_MODE:
        count_node_classes(grower, node_id)
        node.sum = int(grower.class_weights[1])  # used only if exactly two classes are present
        return grower.present_class_count == 1
    if parameters.target_mode == REGRESSION_MODE:
        first_target = math.nan
        for thread_index in range(grower.thread_count):
            segment = grower.thread_growers[thread_index].open_nodes[node_id]
            for index in range(segment.row_start, segment.row_stop):
                if math.isnan(first_target):
                    first_target = parameters.target[grower.row_indices[index]]
                elif parameters.target[grower.row_indices[index]] != first_target:
                    return False
        return True
    return False


@jit_kernel
def count_node_classes(grower: Grower, node_id: int) -> None:
    """Assign consecutive slots to the classes in a node and sum their weights, so that absent classes cost nothing."""
    if grower.counted_node_index == grower.open_nodes[node_id].node_index:
        return
    class_slots, present_classes, class_weights = grower.class_slots, grower.present_classes, grower.class_weights
    row_pairs, row_indices = grower.row_pairs, grower.row_indices
    count_bits = grower.parameters.count_bits
    for class_slot in range(grower.present_class_count):
        class_slots[present_classes[class_slot]] = -1
    class_count = 0
    for thread_index in range(grower.thread_count):
        segment = grower.thread_growers[thread_index].open_nodes[node_id]
        for index in range(segment.row_start, segment.row_stop):
            class_index = row_pairs[row_indices[index]][0]
            weight = row_pairs[row_indices[index]][1] >> count_bits
            if class_slots[class_index] < 0:
                class_slots[class_index] = class_count
                present_classes[class_count] = class_index
                class_weights[class_count] = 0.0
                class_count += 1
            class_weights[class_slots[class_index]] += weight
    grower.counted_node_index = grower.open_nodes[node_id].node_index
    grower.present_class_count = class_count


@jit_inline
def is_gain_below_precision(grower: Grower, node: OpenNode, gain: float) -> bool:
    """Return whether `gain` is within the rounding error of the node's scale, which a distant outlier may have set."""
    rounding_error = unpack_row_count(grower, node.packed_weight) * 2.0**24 + float(node.sum) ** 2 * 2.0**-60
    return 0 <= gain * (node.packed_weight >> grower.parameters.count_bits) < rounding_error


@jit_kernel
def rescale_targets(grower: Grower, node_id: int) -> None:
    """Recompute the fixed-point sums of a node's rows, so that its range of targets uses all `SUM_BITS`."""
    node = grower.open_nodes[node_id]
    row_pairs, row_indices = grower.row_pairs, grower.row_indices
    target, count_bits = grower.parameters.target, grower.parameters.count_bits
    min_target, max_target = math.inf, -math.inf
    for thread_index in range(grower.thread_count):
        segment = grower.thread_growers[thread_index].open_nodes[node_id]
        for index in range(segment.row_start, segment.row_stop):
            min_target = min(min_target, target[row_indices[index]])
            max_target = max(max_target, target[row_indices[index]])
    center = min_target / 2 + max_target / 2
    weight_bits = math.frexp(float(node.packed_weight >> count_bits))[1]
    sum_scale = compute_fixed_point_scale(max(max_target - center, center - min_target), SUM_BITS - weight_bits)
    node_sum = 0
    for thread_index in range(grower.thread_count):
        segment = grower.thread_growers[thread_index].open_nodes[node_id]
        for index in range(segment.row_start, segment.row_stop):
            row = row_indices[index]
            row_sum = int((target[row] - center) * sum_scale * (row_pairs[row][1] >> count_bits))
            node_sum += row_sum
            if thread_index == grower.thread_index:
                row_pairs[row] = make_pair(row_sum, row_pairs[row][1])
    node.sum = node_sum
    node.sum_scale = sum_scale
    wait_at_barrier(grower)


@jit_inline
def compute_leaf_value(grower: Grower, newton_step: float) -> float:
    """Return the value of a boosting leaf: `newton_step`, clipped and multiplied by the learning rate."""
    parameters = grower.parameters
    if parameters.uses_log_steps and newton_step > 0:
        newton_step = math.log1p(newton_step)  # the exact step for Poisson loss, where Newton's overshoots
    return parameters.learning_rate * min(max(newton_step, -parameters.max_delta_step), parameters.max_delta_step)


@jit_kernel
def write_leaf(grower: Grower, node_id: int) -> None:
    """Write an open node to the tree as a leaf, and append its values."""
    parameters = grower.parameters
    node = grower.open_nodes[node_id]
    value_start = grower.value_count
    weight = node.packed_weight >> parameters.count_bits
    if parameters.target_mode == GRADIENT_MODE:
        l2_penalty = parameters.l2_regularization * grower.weight_scale
        newton_step = node.sum / node.sum_scale / (weight + l2_penalty) if weight else 0.0
        _append_leaf_value(grower, grower.output_index, compute_leaf_value(grower, newton_step))
        if parameters.leaves_need_rows:
            grower.leaf_row_ranges[2 * value_start] = node.row_start
            grower.leaf_row_ranges[2 * value_start + 1] = node.row_stop
    elif parameters.target_mode == REGRESSION_MODE:
        _append_leaf_value(grower, 0, _compute_mean_target(grower, node_id))
    elif parameters.class_count == 2:
        positive_weight = float(node.sum)
        if parameters.target_mode == MULTICLASS_MODE:
            count_node_classes(grower, node_id)
            positive_weight = grower.class_weights[grower.class_slots[1]] if grower.class_slots[1] >= 0 else 0.0
        vote = 1.0 * (2 * positive_weight > weight)
        _append_leaf_value(grower, 1, vote if parameters.uses_hard_voting else positive_weight / weight)
    else:
        count_node_classes(grower, node_id)
        weights, classes = grower.class_weights, grower.present_classes
        best_slot = 0  # the majority class; a tie goes to the lowest class index
        for slot in range(grower.present_class_count):
            if not parameters.uses_hard_voting:
                _append_leaf_value(grower, classes[slot], weights[slot] / weight)
            elif weights[slot] >= weights[best_slot]:
                is_better = weights[slot] > weights[best_slot] or classes[slot] < classes[best_slot]
                best_slot = slot if is_better else best_slot
        if parameters.uses_hard_voting:
            _append_leaf_value(grower, classes[best_slot], 1.0)
    grower.nodes[node.node_index] = pack_leaf(value_start, grower.value_count - value_start)


@jit_inline
def _append_leaf_value(grower: Grower, output_index: int, value: float) -> None:
    grower.output_indices[grower.value_count] = output_index
    grower.leaf_values[grower.value_count] = value
    grower.value_count += 1


@jit_inline
def _compute_mean_target(grower: Grower, node_id: int) -> float:
    """Return the weighted mean of the float targets. Centering on the first makes it exact if all are equal."""
    target, count_bits = grower.parameters.target, grower.parameters.count_bits
    first_target = math.nan
    deviation_sum = 0.0
    for thread_index in range(grower.thread_count):
        segment = grower.thread_growers[thread_index].open_nodes[node_id]
        for index in range(segment.row_start, segment.row_stop):
            row = grower.row_indices[index]
            first_target = target[row] if math.isnan(first_target) else first_target
            deviation_sum += (target[row] - first_target) * (grower.row_pairs[row][1] >> count_bits)
    return first_target + deviation_sum / (grower.open_nodes[node_id].packed_weight >> count_bits)
