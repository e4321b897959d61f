"""Steps of boosting that revisit the rows of each leaf after the tree is grown. Threads divide the leaves."""

from ...jit.compilation import jit_inline, jit_kernel
from ...jit.intrinsics import select
from ...jit.structs import Float64Pointer, as_pointer
from .grower.state import Grower
from .grower.synchronization import wait_at_barrier
from .grower.targets import compute_leaf_value
from .random_streams import draw_integer


@jit_inline
def _get_leaf_range(grower: Grower, thread_index: int, leaf: int) -> tuple[int, int]:
    """Return the start and stop, in `grower.row_indices`, of one thread's rows of a leaf."""
    row_ranges = grower.thread_growers[thread_index].leaf_row_ranges
    return row_ranges[2 * leaf], row_ranges[2 * leaf + 1]


@jit_inline
def _set_leaf_value(grower: Grower, leaf: int, value: float) -> None:
    """Set a leaf in every thread's copy of the tree."""
    for thread_index in range(grower.thread_count):
        grower.thread_growers[thread_index].leaf_values[leaf] = value


@jit_kernel
def refit_newton_leaves(grower: Grower, derivatives: Float64Pointer, l2_regularization: float) -> None:
    """Set each leaf to its Newton step. `derivatives`, (n_rows, 2), holds weighted negative gradients and hessians."""
    wait_at_barrier(grower)
    for leaf in range(grower.thread_index, grower.value_count, grower.thread_count):
        gradient_sum = hessian_sum = 0.0
        for thread_index in range(grower.thread_count):
            start, stop = _get_leaf_range(grower, thread_index, leaf)
            for index in range(start, stop):
                gradient_sum += derivatives[2 * grower.row_indices[index]]
                hessian_sum += derivatives[2 * grower.row_indices[index] + 1]
        newton_step = gradient_sum / (hessian_sum + l2_regularization) if hessian_sum > 0 else 0.0
        _set_leaf_value(grower, leaf, compute_leaf_value(grower, newton_step))
    wait_at_barrier(grower)


@jit_kernel
def refit_quantile_leaves(grower: Grower, raw_scores: Float64Pointer, quantile: float, huber_delta: float) -> None:
    """Set each leaf to a weighted quantile of its residuals, plus their mean deviation clipped at `huber_delta`."""
    parameters = grower.parameters
    samples = as_pointer(grower.row_pairs, "float64")  # (n_rows, 2): residual and weight, in place of the gradients
    wait_at_barrier(grower)
    for leaf in range(grower.value_count):
        is_assigned = leaf % grower.thread_count == grower.thread_index
        row_count = 0
        total_weight = 0.0
        for thread_index in range(grower.thread_count):
            start, stop = _get_leaf_range(grower, thread_index, leaf)
            for offset in range(stop - start if is_assigned else 0):
                row = grower.row_indices[start + offset]
                weight = parameters.sample_weight[row]
                samples[2 * (row_count + offset)] = parameters.target[row] - raw_scores[row]
                samples[2 * (row_count + offset) + 1] = weight
                total_weight += weight
            row_count += stop - start
        if is_assigned and row_count:
            value = _select_by_weight(samples, row_count, quantile * total_weight)
            deviation_sum = 0.0
            for index in range(row_count if huber_delta > 0 else 0):
                clipped_deviation = min(max(samples[2 * index] - value, -huber_delta), huber_delta)
                deviation_sum += samples[2 * index + 1] * clipped_deviation
            _set_leaf_value(grower, leaf, parameters.learning_rate * (value + deviation_sum / total_weight))
        samples = samples + 2 * row_count
    wait_at_barrier(grower)


@jit_kernel
def _select_by_weight(samples: Float64Pointer, sample_count: int, target_weight: float) -> float:
    """Return the smallest value whose cumulative weight reaches `target_weight`, by quickselect.

    `samples` is (sample_count, 2), values and weights, and is reordered.
    """
    while True:
        pivot = samples[2 * draw_integer(sample_count, 0, sample_count)]
        left_count, left_weight = _move_to_front(samples, sample_count, pivot, False)
        if left_count and left_weight >= target_weight:
            sample_count = left_count
            continue
        equal_count, equal_weight = _move_to_front(samples + 2 * left_count, sample_count - left_count, pivot, True)
        left_count += equal_count
        left_weight += equal_weight
        if left_weight >= target_weight or left_count == sample_count or equal_count == 0:
            return pivot
        samples = samples + 2 * left_count
        sample_count -= left_count
        target_weight -= left_weight


@jit_inline
def _move_to_front(samples: Float64Pointer, sample_count: int, pivot: float, match_equal: bool) -> tuple[int, float]:
    """Move the samples below `pivot`, or equal to it, to the front without a branch. Return their count and weight."""
    pairs = as_pointer(samples, "pair")
    match_count = 0
    match_weight = 0.0
    for index in range(sample_count):
        is_match = samples[2 * index] == pivot if match_equal else samples[2 * index] < pivot
        match_weight += samples[2 * index + 1] * is_match
        pairs[index], pairs[match_count] = pairs[match_count], pairs[index]
        match_count += is_match
    return match_count, match_weight


@jit_inline
def compute_pinball_gradient(residual: float, quantile: float, tolerance: float, subgradient: float) -> float:
    """Return the negative gradient, which is `subgradient` if `residual` is within `tolerance` of 0."""
    gradient: float = select(abs(residual) < tolerance, subgradient, quantile - (residual < 0))
    return gradient


@jit_kernel
def update_subgradients(
    grower: Grower, scores: Float64Pointer, quantile: float, tolerances: Float64Pointer, subgradients: Float64Pointer
) -> None:
    """Shift the subgradients of the tied rows of each leaf so that the leaf's gradients sum to 0.

    A row is tied if its score has reached a target value that many rows share. There, any value from `quantile - 1` to
    `quantile` is a subgradient of the pinball loss. A fixed choice either masks the other rows or makes every tree
    repeat a split that changes no leaf. With one per row, the next tree fits only the reducible gradient.
    """
    target, weights = grower.parameters.target, grower.parameters.sample_weight
    for leaf in range(grower.thread_index, grower.value_count, grower.thread_count):
        gradient_sum = tied_weight = 0.0
        for thread_index in range(grower.thread_count):
            start, stop = _get_leaf_range(grower, thread_index, leaf)
            for index in range(start, stop):
                row = grower.row_indices[index]
                residual = target[row] - scores[row]
                gradient = compute_pinball_gradient(residual, quantile, tolerances[row], subgradients[row])
                gradient_sum += weights[row] * gradient
                tied_weight += weights[row] * (abs(residual) < tolerances[row])
        if tied_weight == 0:
            continue
        shift = gradient_sum / tied_weight
        for thread_index in range(grower.thread_count):
            start, stop = _get_leaf_range(grower, thread_index, leaf)
            for index in range(start, stop):
                row = grower.row_indices[index]
                if abs(target[row] - scores[row]) < tolerances[row]:
                    subgradients[row] = min(max(subgradients[row] - shift, quantile - 1), quantile)
    wait_at_barrier(grower)
