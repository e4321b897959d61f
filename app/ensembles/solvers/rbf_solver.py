"""Sequential minimal optimization (SMO) over working sets, for a large SVM with the `rbf` kernel.

It minimizes `b K b / 2 - targets b`, subject to bounds on each coefficient in `b` and `sum(b) = 0`. The kernel values
of a working set are one matrix product, which on many rows is several times faster than libsvm's two rows at a time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import Array, FloatArray, IntArray
from ...jit.compilation import jit_entry_point

MAX_SMO_STEPS = 10_000_000  # libsvm's default limit, which scikit-learn removes
_MAX_STEPS_PER_WORKING_SET = 50_000
_WORKING_SET_SIZE = 1024
_WORKING_SET_GAP_FRACTION = 0.1  # a tighter tolerance is wasted, since the next working set moves the optimum
_BLOCK_CELLS = 2**17  # fits the CPU cache
_MIN_CURVATURE = 1e-12
_MIN_EXPONENT = -40.0  # below it, products become subnormal numbers, which are slow
# float32 rounding is negligible up to this gamma times a row's squared norm, and up to this C.
_MAX_FLOAT32_EXPONENT = 1000.0
_MAX_FLOAT32_COST = 100.0


class DualProblem(NamedTuple):
    """Arrays of shape (n_coefficients,). In regression each row has two coefficients, one for each sign of error."""

    row_indices: IntArray
    targets: FloatArray
    lower_bounds: FloatArray
    upper_bounds: FloatArray


class DualSolution(NamedTuple):
    coefficients: FloatArray  # (n_rows,)
    intercept: float
    converged: bool


class _GramMatrix:
    """The implicit kernel matrix. Two extra columns in each factor make `-gamma * |x - y|²` one matrix product."""

    def __init__(self, features: FloatArray, gamma: float, allows_float32: bool) -> None:
        squared_norms = (features**2).sum(axis=1, keepdims=True)
        ones = np.ones((len(features), 1))
        dtype = np.float32 if allows_float32 and gamma * squared_norms.max() < _MAX_FLOAT32_EXPONENT else np.float64
        self._left: Array = np.hstack([features, squared_norms, ones], dtype=dtype)
        self._right: Array = (-gamma * np.hstack([-2 * features, ones, squared_norms])).astype(dtype)

    def compute_submatrix(self, row_indices: IntArray) -> FloatArray:
        """Return the kernel between all pairs of `row_indices`."""
        return np.asarray(_exponentiate_in_place(self._left[row_indices] @ self._right[row_indices].T), np.float64)

    def multiply_vector(self, vector: Array) -> FloatArray:
        """Return the product with `vector`, (n_rows,). The cost is proportional to its nonzero entries."""
        nonzero_indices = np.flatnonzero(vector)
        right = np.ascontiguousarray(self._right[nonzero_indices].T)
        values = vector[nonzero_indices].astype(self._left.dtype)
        block_size = _BLOCK_CELLS // max(1, len(nonzero_indices))
        blocks = (self._left[start : start + block_size] for start in range(0, len(self._left), block_size))
        return np.concatenate([_exponentiate_in_place(block @ right) @ values for block in blocks], dtype=np.float64)


def _exponentiate_in_place(exponents: Array) -> Array:
    return np.exp(exponents.clip(_MIN_EXPONENT, 0, out=exponents), out=exponents)


def solve_dual(
    features: FloatArray, problem: DualProblem, gamma: float, tol: float, on_iteration: Callable[[], None]
) -> DualSolution:
    """Solve `problem` for `features`, (n_rows, n_features), until the largest KKT violation is below `tol`."""
    row_indices, targets, lower_bounds, upper_bounds = problem
    allows_float32 = tol >= 1e-4 and float((upper_bounds - lower_bounds).mean()) <= _MAX_FLOAT32_COST
    gram = _GramMatrix(features, gamma, allows_float32)
    coefficients = np.zeros(len(targets))
    negative_gradient = targets.copy()
    working_set = np.arange(0)
    total_step_count = 0
    while True:
        up_scores = np.where(coefficients < upper_bounds, negative_gradient, -np.inf)
        down_scores = np.where(coefficients > lower_bounds, negative_gradient, np.inf)
        is_free = (coefficients > lower_bounds) & (coefficients < upper_bounds)
        gap = up_scores.max() - down_scores.min()
        if gap < tol or total_step_count >= MAX_SMO_STEPS:
            break
        working_set = _select_working_set(up_scores, down_scores, working_set[is_free[working_set]])
        updated = coefficients[working_set]
        submatrix = gram.compute_submatrix(row_indices[working_set])
        step_count = _run_smo(
            submatrix,
            submatrix.diagonal().copy(),
            updated,
            negative_gradient[working_set],
            lower_bounds[working_set],
            upper_bounds[working_set],
            tol if len(working_set) == len(targets) else max(tol, _WORKING_SET_GAP_FRACTION * gap),
        )
        row_changes = np.bincount(row_indices[working_set], updated - coefficients[working_set], len(features))
        negative_gradient -= gram.multiply_vector(row_changes)[row_indices]
        coefficients[working_set] = updated
        total_step_count += max(step_count, _WORKING_SET_SIZE)
        on_iteration()
    intercept = negative_gradient[is_free].mean() if is_free.any() else (up_scores.max() + down_scores.min()) / 2
    row_coefficients = np.bincount(row_indices, coefficients, len(features)).astype(np.float64)
    return DualSolution(row_coefficients, float(intercept), bool(gap < tol))


def _select_working_set(up_scores: FloatArray, down_scores: FloatArray, previous_free_indices: IntArray) -> IntArray:
    """Return the worst KKT violators in each direction, plus free coefficients of the last set against oscillation."""
    if len(up_scores) <= _WORKING_SET_SIZE:
        return np.arange(len(up_scores))
    retained = previous_free_indices[-_WORKING_SET_SIZE // 2 :]
    count = (_WORKING_SET_SIZE - len(retained)) // 2
    violators = np.union1d(np.argpartition(-up_scores, count)[:count], np.argpartition(down_scores, count)[:count])
    return np.concatenate([np.setdiff1d(retained, violators, assume_unique=True), violators])


@jit_entry_point
def _run_smo(
    gram: FloatArray,
    diagonal: FloatArray,
    coefficients: FloatArray,
    negative_gradient: FloatArray,
    lower_bounds: FloatArray,
    upper_bounds: FloatArray,
    tol: float,
) -> int:
    """Optimize `coefficients` in place and return the step count.

    Each step increases the worst violator, `up`, and decreases `down`, which gives the largest second-order gain.
    """
    for step in range(_MAX_STEPS_PER_WORKING_SET):
        up = 0
        up_score = -np.inf
        for index in range(len(coefficients)):
            if negative_gradient[index] > up_score and coefficients[index] < upper_bounds[index]:
                up = index
                up_score = negative_gradient[index]
        up_row = gram[up]
        down = -1
        best_gain = gap = 0.0
        for index in range(len(coefficients)):
            slope = max(0.0, up_score - negative_gradient[index]) * (coefficients[index] > lower_bounds[index])
            gap = max(gap, slope)
            curvature = max(diagonal[up] + diagonal[index] - 2 * up_row[index], _MIN_CURVATURE)
            if slope * slope > best_gain * curvature:
                down = index
                best_gain = slope * slope / curvature
        if gap < tol or down < 0:
            return step
        max_increase = upper_bounds[up] - coefficients[up]
        max_decrease = coefficients[down] - lower_bounds[down]
        change = min(best_gain / (up_score - negative_gradient[down]), max_increase, max_decrease)
        coefficients[up] = upper_bounds[up] if change == max_increase else coefficients[up] + change
        coefficients[down] = lower_bounds[down] if change == max_decrease else coefficients[down] - change
        down_row = gram[down]
        for index in range(len(coefficients)):
            negative_gradient[index] -= change * (up_row[index] - down_row[index])
    return _MAX_STEPS_PER_WORKING_SET
