"""One tree of gradient boosting: compute the gradients, grow the tree and add it to the raw scores."""

import math

from ...jit.compilation import jit_entry_point, jit_fastmath, jit_inline, jit_kernel
from ...jit.intrinsics import bits_to_float, float_to_bits, select
from ...jit.structs import Float64Pointer, Int64Pointer, Struct, as_pointer, make_pair
from .grower.growth import grow_tree
from .grower.state import Grower
from .grower.synchronization import ROW_BLOCK_SIZE, assign_thread_ranges, finish_task, wait_at_barrier, wait_for_task
from .grower.targets import SUM_BITS, compute_fixed_point_scale, pack_weight_and_count
from .leaf_refitting import compute_pinball_gradient, refit_newton_leaves, refit_quantile_leaves, update_subgradients
from .predictor import add_tree_scores
from .random_streams import draw_bits

SQUARED_LOSS, LOGISTIC_LOSS, SOFTMAX_LOSS, POISSON_LOSS, QUANTILE_LOSS, HUBER_LOSS = range(6)
_LN_2 = math.log(2)
_LOG2_E = 1 / _LN_2
_ROUNDING_BIAS = 1.5 * 2**52  # adding it rounds a float to an integer, held in the low bits of the mantissa


class BoostingState(Struct):
    seed: int  # of the current round
    output_index: int  # of the current tree
    loss_code: int
    quantile: float
    huber_delta: float
    output_count: int
    raw_scores: Float64Pointer  # (n_outputs, n_rows)
    log_normalizers: Float64Pointer  # (n_rows,) the log-sum-exp of the raw scores at the start of the round
    subsample: float
    groups: Int64Pointer  # (n_rows,) set only with `has_groups`; subsampling then draws whole groups
    has_groups: bool
    has_ties: bool  # the next two fields are set only with it
    tie_tolerances: Float64Pointer  # (n_rows,)
    subgradients: Float64Pointer  # (n_rows,)
    defers_hessians: bool  # splits use the sample weights, and only leaves the hessians; needs the next two fields
    derivatives: Float64Pointer  # (n_rows, 2)
    leaf_l2: float


@jit_entry_point
def grow_boosted_tree(grower: Grower, thread_count: int, state: BoostingState) -> None:
    """Add one tree to `state.raw_scores`. This is a kernel for `GrowerThreadGroup`."""
    assign_thread_ranges(grower, thread_count)
    while wait_for_task(grower):
        _run_boosting_step(grower, state)
        if finish_task(grower):
            return


@jit_inline
def _run_boosting_step(grower: Grower, state: BoostingState) -> None:
    parameters = grower.parameters
    grower.seed = draw_bits(state.seed, -1 - state.output_index)
    grower.output_index = state.output_index
    if state.loss_code == SOFTMAX_LOSS and state.output_index == 0:
        _compute_log_normalizers(grower, state)
    for block_start in range(grower.row_start, grower.row_stop, ROW_BLOCK_SIZE):
        _compute_derivatives(grower, state, block_start, min(ROW_BLOCK_SIZE, grower.row_stop - block_start))
    wait_at_barrier(grower)
    absolute_gradient_sum = hessian_sum = 0.0
    for block_index in range((parameters.row_count + ROW_BLOCK_SIZE - 1) // ROW_BLOCK_SIZE):
        absolute_gradient_sum += grower.block_sums[2 * block_index]
        hessian_sum += grower.block_sums[2 * block_index + 1]
    gradient_scale = compute_fixed_point_scale(absolute_gradient_sum, SUM_BITS)
    grower.weight_scale = compute_fixed_point_scale(hessian_sum, SUM_BITS - parameters.count_bits)
    row_count, thread_sum, thread_packed_weight = _quantize_and_subsample(grower, state, gradient_scale)
    grow_tree(grower, row_count, thread_sum, thread_packed_weight, gradient_scale / grower.weight_scale)
    if state.defers_hessians:
        refit_newton_leaves(grower, state.derivatives, state.leaf_l2)
    elif parameters.leaves_need_rows:
        refit_quantile_leaves(grower, state.raw_scores, state.quantile, state.huber_delta)
    if state.has_ties:
        update_subgradients(grower, state.raw_scores, state.quantile, state.tie_tolerances, state.subgradients)
    bins = unused_mask = parameters.column_major_bins
    start, stop = grower.row_start, grower.row_stop
    add_tree_scores(grower.tree, 0, bins, parameters.row_count, start, stop, state.raw_scores, unused_mask, False)


@jit_inline
def _approximate_exp(exponent: float) -> float:
    """Return e**exponent with a relative error of 1e-12. Unlike the C library's `exp`, it vectorises."""
    exponent = min(max(exponent, -700.0), 700.0)
    biased_power = exponent * _LOG2_E + _ROUNDING_BIAS
    remainder = exponent - (biased_power - _ROUNDING_BIAS) * _LN_2
    taylor_sum = 1 / 3628800
    for factorial in (362880, 40320, 5040, 720, 120, 24, 6, 2, 1, 1):
        taylor_sum = taylor_sum * remainder + 1 / factorial
    power_of_two: float = bits_to_float((float_to_bits(biased_power) + 1023) << 52)
    return taylor_sum * power_of_two


@jit_kernel
def _compute_log_normalizers(grower: Grower, state: BoostingState) -> None:
    """Fill `state.log_normalizers` for this thread's rows, with `grower.row_pairs` as scratch memory."""
    row_count = grower.parameters.row_count
    scratch = as_pointer(grower.row_pairs, "float64")
    for block_start in range(grower.row_start, grower.row_stop, ROW_BLOCK_SIZE):
        block_size = min(ROW_BLOCK_SIZE, grower.row_stop - block_start)
        max_scores = log_normalizers = state.log_normalizers + block_start
        exp_sums = scratch + 2 * block_start
        for row in range(block_size):
            max_scores[row] = -math.inf
            exp_sums[row] = 0.0
        for output_index in range(state.output_count):
            scores = state.raw_scores + (output_index * row_count + block_start)
            for row in range(block_size):
                max_scores[row] = max(max_scores[row], scores[row])
        for output_index in range(state.output_count):
            scores = state.raw_scores + (output_index * row_count + block_start)
            for row in range(block_size):
                exp_sums[row] += _approximate_exp(scores[row] - max_scores[row])
        for row in range(block_size):
            log_normalizers[row] = max_scores[row] + math.log(exp_sums[row])


@jit_kernel
def _compute_derivatives(grower: Grower, state: BoostingState, block_start: int, block_size: int) -> None:
    """Write a block's weighted negative gradients and hessians to `grower.row_pairs`, as floats, and sum them."""
    parameters = grower.parameters
    output = as_pointer(grower.row_pairs + block_start, "float64")
    target, weights = parameters.target + block_start, parameters.sample_weight + block_start
    scores = state.raw_scores + (grower.output_index * parameters.row_count + block_start)
    if state.loss_code == LOGISTIC_LOSS:
        for row in range(block_size):
            probability = 1 / (1 + _approximate_exp(-scores[row]))
            _store_derivatives(output, row, weights[row], target[row] - probability, probability * (1 - probability))
    elif state.loss_code == SOFTMAX_LOSS:
        log_normalizers = state.log_normalizers + block_start
        class_index = float(grower.output_index)
        for row in range(block_size):
            probability = _approximate_exp(scores[row] - log_normalizers[row])
            gradient = (target[row] == class_index) - probability
            _store_derivatives(output, row, weights[row], gradient, abs(probability * (1 - probability)))
    elif state.loss_code == POISSON_LOSS:
        for row in range(block_size):
            mean = _approximate_exp(scores[row])
            _store_derivatives(output, row, weights[row], target[row] - mean, mean)
    elif state.has_ties:
        tolerances, subgradients = state.tie_tolerances + block_start, state.subgradients + block_start
        for row in range(block_size):
            residual = target[row] - scores[row]
            gradient = compute_pinball_gradient(residual, state.quantile, tolerances[row], subgradients[row])
            _store_derivatives(output, row, weights[row], gradient, 1.0)
    elif state.loss_code == QUANTILE_LOSS:
        quantile = state.quantile
        for row in range(block_size):
            _store_derivatives(output, row, weights[row], quantile - (target[row] < scores[row]), 1.0)
    else:
        delta = state.huber_delta if state.loss_code == HUBER_LOSS else math.inf
        for row in range(block_size):
            _store_derivatives(output, row, weights[row], min(max(target[row] - scores[row], -delta), delta), 1.0)
    if state.defers_hessians:
        derivatives = state.derivatives + 2 * block_start
        for row in range(block_size):
            derivatives[2 * row], derivatives[2 * row + 1] = output[2 * row], output[2 * row + 1]
            output[2 * row + 1] = weights[row]
    _sum_derivatives(output, block_size, grower.block_sums + 2 * (block_start // ROW_BLOCK_SIZE))


@jit_inline
def _store_derivatives(output: Float64Pointer, row: int, weight: float, gradient: float, hessian: float) -> None:
    output[2 * row], output[2 * row + 1] = weight * gradient, weight * hessian


@jit_fastmath
def _sum_derivatives(derivatives: Float64Pointer, row_count: int, output: Float64Pointer) -> None:
    """Write the sum of the absolute gradients to `output[0]`, and the sum of the hessians to `output[1]`."""
    absolute_gradient_sum = hessian_sum = 0.0
    for row in range(row_count):
        absolute_gradient_sum += abs(derivatives[2 * row])
        hessian_sum += derivatives[2 * row + 1]
    output[0], output[1] = absolute_gradient_sum, hessian_sum


@jit_kernel
def _quantize_and_subsample(grower: Grower, state: BoostingState, gradient_scale: float) -> tuple[int, int, int]:
    """Convert this thread's derivatives to fixed point, and list its sampled rows in `grower.row_indices`.

    Return the count, the gradient sum and the packed weight of the sampled rows.
    """
    row_start, row_stop = grower.row_start, grower.row_stop
    weight_scale, count_bits = grower.weight_scale, grower.parameters.count_bits
    words = as_pointer(grower.row_pairs + row_start, "int64")
    sampled_rows = grower.row_indices + row_start
    gradient_sum = packed_weight_sum = 0
    for index in range(row_stop - row_start):
        gradient = int(bits_to_float(words[2 * index]) * gradient_scale)
        packed_weight = pack_weight_and_count(bits_to_float(words[2 * index + 1]), weight_scale, count_bits)
        words[2 * index], words[2 * index + 1] = gradient, packed_weight
        sampled_rows[index] = row_start + index
        gradient_sum += gradient
        packed_weight_sum += packed_weight
    if state.subsample == 1:
        return row_stop - row_start, gradient_sum, packed_weight_sum
    row_pairs, groups = grower.row_pairs, state.groups
    seed = state.seed
    sampling_threshold = int(state.subsample * 2**32)
    sampled_count = 0
    sampled_sums = make_pair(0, 0)
    for row in range(row_start, row_stop):
        is_sampled = (draw_bits(seed, groups[row] if state.has_groups else row) & 0xFFFFFFFF) < sampling_threshold
        sampled_rows[sampled_count] = row
        sampled_count += is_sampled
        sampled_sums += select(is_sampled, row_pairs[row], make_pair(0, 0))
    return sampled_count, sampled_sums[0], sampled_sums[1]
