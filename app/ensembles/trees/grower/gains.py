"""Score split candidates.

A score is one integer: the bits of the gain, with the lowest 16 replaced by the complement of the candidate's index.
So the best candidate is an integer maximum, which vectorises, and the first of equal gains wins.
"""

import math
from typing import Any

from ....jit.compilation import UNROLL_FACTOR, jit_fastmath, jit_inline, jit_kernel, jit_unrolled
from ....jit.intrinsics import bits_to_float, float_to_bits, select, select_max
from ....jit.structs import Float64Pointer, allocate_on_stack
from ....jit.vectors import (
    LANE_COUNT,
    Vector,
    get_lane,
    get_lane_indices,
    load_pair_components,
    load_vector,
    reduce_max,
    store_vector,
    to_vector,
)
from .state import Grower, OpenNode, unpack_row_count

CANDIDATE_MASK = 0xFFFF
INVALID_SCORE = -1


@jit_inline
def _pack_score(gain: Any, candidate: Any) -> Any:
    return (float_to_bits(gain) | CANDIDATE_MASK) - candidate


@jit_inline
def unpack_candidate(score: int) -> int:
    return CANDIDATE_MASK - (score & CANDIDATE_MASK)


@jit_inline
def unpack_gain(score: int) -> float:
    gain: float = bits_to_float(score & ~CANDIDATE_MASK)
    return gain


@jit_inline
def _has_enough_rows(grower: Grower, node: OpenNode, left_packed_weight: Any) -> Any:
    """Return whether both children have `min_samples_leaf` rows, for a scalar or a vector `left_packed_weight`."""
    min_rows = grower.parameters.min_samples_leaf
    left_count = unpack_row_count(grower, left_packed_weight)
    return (left_count >= min_rows) & (left_count <= unpack_row_count(grower, node.packed_weight) - min_rows)


@jit_inline
def compute_sum_scores(
    grower: Grower, node: OpenNode, left_sums: Vector, left_packed_weights: Vector, candidates: Vector
) -> Vector:
    """Score one candidate per lane by variance reduction, which is also binary Gini and the Newton gain.

    With a = h_left + λ and b = h_right + λ, s_left²/a + s_right²/b is s²/(a + b) plus the gain below. That form has
    one division, and avoids the cancellation between two large squares.
    """
    parameters = grower.parameters
    l2_penalty = parameters.l2_regularization * grower.weight_scale
    min_weight = parameters.min_child_weight * grower.weight_scale
    node_weight = node.packed_weight >> parameters.count_bits
    left_weights = left_packed_weights >> parameters.count_bits
    right_weights = node_weight - left_weights
    penalized_total = node_weight + 2 * l2_penalty
    penalized_left, penalized_right = left_weights + l2_penalty, right_weights + l2_penalty
    deviations = left_sums - node.sum / penalized_total * penalized_left
    gains = deviations * deviations * penalized_total / (penalized_left * penalized_right)
    has_enough_weight = (left_weights >= min_weight) & (right_weights >= min_weight)
    is_valid = _has_enough_rows(grower, node, left_packed_weights) & has_enough_weight
    return select(is_valid, _pack_score(gains, candidates), INVALID_SCORE)


@jit_inline
def find_best_sum_score(grower: Grower, node: OpenNode, candidate_count: int) -> int:
    """Return the best `compute_sum_scores` of the first `candidate_count` listed candidates."""
    best_scores = to_vector(INVALID_SCORE, "int64")
    for start in range(0, candidate_count, LANE_COUNT):
        candidates = get_lane_indices() + start
        left_sums = load_pair_components(grower.candidate_left_sums + start, 0)
        left_packed_weights = load_pair_components(grower.candidate_left_sums + start, 1)
        scores = compute_sum_scores(grower, node, left_sums, left_packed_weights, candidates)
        best_scores = select(candidates < candidate_count, select_max(best_scores, scores), best_scores)
    best_score: int = reduce_max(best_scores)
    return best_score


@jit_inline
def _compute_gini_gain(squared_deviation: Any, left_weight: Any, node_weight: float) -> Any:
    """Return the Gini gain. `squared_deviation` sums (left weight - expected left weight)² over the classes."""
    return squared_deviation * node_weight / (left_weight * (node_weight - left_weight))


@jit_kernel
def _compute_entropy_term(class_weight: float, total_weight: float) -> float:
    """Return one class's term of the weighted entropy, in bits."""
    return class_weight * math.log2(total_weight / class_weight) if 0 < class_weight < total_weight else 0.0


@jit_kernel
def _compute_entropy_gain(
    grower: Grower, left_class_weights: Float64Pointer, stride: int, left_weight: float, node_weight: float
) -> float:
    """Return the information gain. `left_class_weights` has one element per class slot, `stride` apart."""
    gain = 0.0
    for class_slot in range(grower.present_class_count):
        class_weight = grower.class_weights[class_slot]
        left_class_weight = left_class_weights[class_slot * stride]
        parent_term = _compute_entropy_term(class_weight, node_weight)
        left_term = _compute_entropy_term(left_class_weight, left_weight)
        right_term = _compute_entropy_term(class_weight - left_class_weight, node_weight - left_weight)
        gain += parent_term - left_term - right_term
    return abs(gain)


@jit_inline
def compute_class_scores(grower: Grower, node: OpenNode, left_packed_weights: Vector, candidates: Vector) -> Vector:
    """Score one candidate per lane by Gini or entropy, from `grower.lane_class_weights`, and clear that buffer."""
    class_weights, lane_weights = grower.class_weights, grower.lane_class_weights
    node_weight = float(node.packed_weight >> grower.parameters.count_bits)
    left_weights = left_packed_weights >> grower.parameters.count_bits
    entropy_gains = allocate_on_stack("float64", LANE_COUNT)
    for lane in range(LANE_COUNT if grower.parameters.uses_entropy else 0):
        left_weight = float(get_lane(left_weights, lane))
        entropy_gains[lane] = _compute_entropy_gain(grower, lane_weights + lane, LANE_COUNT, left_weight, node_weight)
    left_fractions = left_weights * (1 / node_weight)
    squared_deviations = to_vector(0, "float64")
    for class_slot in range(grower.present_class_count):
        deviations = load_vector(lane_weights + class_slot * LANE_COUNT) - class_weights[class_slot] * left_fractions
        store_vector(lane_weights + class_slot * LANE_COUNT, 0.0)
        squared_deviations += deviations * deviations
    if grower.parameters.uses_entropy:
        gains = load_vector(entropy_gains)
    else:
        gains = _compute_gini_gain(squared_deviations, left_weights, node_weight)
    return select(_has_enough_rows(grower, node, left_packed_weights), _pack_score(gains, candidates), INVALID_SCORE)


def _add_class_to_left(
    class_slot: int,
    bin_weights: Float64Pointer,
    left_weights: Float64Pointer,
    class_weights: Float64Pointer,
    left_fraction: float,
    squared_deviation: Float64Pointer,
) -> None:
    """Move one class's weight in a bin to the left child, and add its Gini term to `squared_deviation[0]`."""
    left_weights[class_slot] += bin_weights[class_slot]
    deviation = left_weights[class_slot] - class_weights[class_slot] * left_fraction
    squared_deviation[0] += deviation * deviation


_add_one_class = jit_fastmath(_add_class_to_left)
_add_classes_unrolled = jit_unrolled(_add_class_to_left)


@jit_unrolled
def clear_class_weights(class_slot: int, weights: Float64Pointer) -> None:
    weights[class_slot] = 0.0


@jit_fastmath
def find_best_class_score(grower: Grower, node: OpenNode, start: int, stop: int) -> int:
    """Return the best Gini or entropy score of the candidates `start` to `stop`, which belong to one bin order."""
    class_count, class_histograms = grower.present_class_count, grower.class_histograms
    class_weights, left_weights = grower.class_weights, grower.left_class_weights
    candidate_bins, left_sums = grower.candidate_bins, grower.candidate_left_sums
    count_bits, uses_entropy = grower.parameters.count_bits, grower.parameters.uses_entropy
    node_weight = float(node.packed_weight >> count_bits)
    inverse_node_weight = 1 / node_weight
    squared_deviation = allocate_on_stack("float64", 1)
    for class_start in range(0, class_count, UNROLL_FACTOR):
        clear_class_weights(class_count - class_start, left_weights + class_start)
    best_score = INVALID_SCORE
    for candidate in range(start, stop):
        bin_weights = class_histograms + candidate_bins[candidate] * class_count
        left_packed_weight = left_sums[candidate][1]
        left_weight = float(left_packed_weight >> count_bits)
        fraction = left_weight * inverse_node_weight
        squared_deviation[0] = 0.0
        if class_count <= UNROLL_FACTOR:
            _add_classes_unrolled(class_count, bin_weights, left_weights, class_weights, fraction, squared_deviation)
        else:
            for class_slot in range(class_count):
                _add_one_class(class_slot, bin_weights, left_weights, class_weights, fraction, squared_deviation)
        if _has_enough_rows(grower, node, left_packed_weight):
            if uses_entropy:
                gain = _compute_entropy_gain(grower, left_weights, 1, left_weight, node_weight)
            else:
                gain = _compute_gini_gain(squared_deviation[0], left_weight, node_weight)
            best_score = max(best_score, _pack_score(gain, candidate))
    return best_score
