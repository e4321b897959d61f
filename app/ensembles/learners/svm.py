"""Support vector machines. libsvm or `rbf_solver` solves the dual problem. Prediction and calibration are ours."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ...arrays import FloatArray, IntArray
from ..core.blas_threads import translate_overflow_error
from ..core.class_weights import apply_class_weight, fix_weight_unit
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..models.support_vectors import SupportVectorModel
from ..preprocessing.encoding import compute_mean_and_std
from ..solvers.base_learner import EncodedData, fit_encoded
from ..solvers.calibration import fit_calibrated
from ..solvers.rbf_solver import MAX_SMO_STEPS, DualProblem, solve_dual
from ..specs import SvmSpec

_DEFAULT_STANDARDIZED_EPSILON = 0.1
_MIN_SAMPLE_WEIGHT = 1e-12
_MAX_LIBSVM_ROWS = 4000  # for each pair of classes. With more, `rbf_solver` is faster
_MAX_SPARSE_DENSITY = 0.2  # libsvm is faster on a sparse matrix below this fraction of nonzero values


class _SvmSolution(NamedTuple):
    """The one-versus-one dual solutions. For regression, n_classes is 1."""

    coefficients: FloatArray  # (n_rows, n_classes): each row's dual coefficient against each other class
    intercepts: FloatArray  # (n_classes, n_classes)
    converged: bool


def fit(spec: SvmSpec, data: TrainingData, context: FitContext) -> FitResult:
    data = apply_class_weight(fix_weight_unit(data), spec.class_weight)

    def fit_uncalibrated(fold_data: TrainingData, fold_context: FitContext) -> FitResult:
        return fit_encoded(fold_data, fold_context, partial(_fit_support_vectors, spec, fold_context))

    if not data.class_names:
        return fit_uncalibrated(data, context)
    return fit_calibrated(fit_uncalibrated, data, spec.cv or 0, context, with_bias=True)


def _fit_support_vectors(spec: SvmSpec, context: FitContext, encoded: EncodedData) -> FitResult:
    """Fit a model that returns margins, or values for regression."""
    data = encoded.data
    gamma = _resolve_gamma(spec, encoded)
    if data.class_names:
        present_classes, labels = np.unique(data.class_indices, return_inverse=True)
    else:
        present_classes = np.arange(0)
        labels = np.zeros(len(data), np.int64)
    rows_per_class_pair = 2 * len(data) / max(2, len(present_classes))
    if spec.kernel == "rbf" and rows_per_class_pair > _MAX_LIBSVM_ROWS:
        coefficients, intercepts, converged = _solve_with_working_sets(spec, gamma, encoded, labels, context)
    else:
        coefficients, intercepts, converged = _solve_with_libsvm(spec, gamma, encoded, labels)
    if not data.class_names:
        mean, std = compute_mean_and_std(data.target, data.sample_weight)
        coefficients = coefficients * std
        intercepts = intercepts * std + mean
    is_support_vector = coefficients.any(axis=1)
    class_masks = [is_support_vector & (labels == label) for label in range(len(intercepts))]
    context.advance_progress()
    model = SupportVectorModel(
        encoded.encoder,
        tuple(np.array(encoded.features[mask].T, order="C") for mask in class_masks),
        tuple(coefficients[mask] for mask in class_masks),
        intercepts,
        present_classes,
        data.output_count,
        spec.kernel,
        gamma,
        spec.degree,
        spec.coef0,
    )
    return FitResult(model, details={"support_vectors": int(is_support_vector.sum()), "converged": converged})


def _standardize_epsilon(spec: SvmSpec, data: TrainingData) -> float:
    """Return `epsilon` in standard deviations of the target, the unit in which the problem is solved."""
    if spec.epsilon is None:
        return _DEFAULT_STANDARDIZED_EPSILON
    _, std = compute_mean_and_std(data.target, data.sample_weight)
    return min(spec.epsilon, float(np.ptp(data.target))) / float(std or 1)


def _resolve_gamma(spec: SvmSpec, encoded: EncodedData) -> float:
    """Return `gamma` as a number. `scale` and `auto` are as in scikit-learn, with a weighted variance."""
    if not isinstance(spec.gamma, str):
        return spec.gamma
    variance = 1.0
    if spec.gamma == "scale":
        mean = np.average(encoded.features.mean(axis=1), weights=encoded.sample_weight)
        variance = np.average(((encoded.features - mean) ** 2).mean(axis=1), weights=encoded.sample_weight)
    return float(1 / (encoded.features.shape[1] * (variance or 1)))


def _solve_with_libsvm(spec: SvmSpec, gamma: float, encoded: EncodedData, labels: IntArray) -> _SvmSolution:
    """Solve with scikit-learn. `labels`, (n_rows,), numbers the classes that are present from 0."""
    from scipy.sparse import csr_matrix, issparse
    from sklearn.svm import SVC, SVR

    solver = SVC() if encoded.data.class_names else SVR(epsilon=_standardize_epsilon(spec, encoded.data))
    solver.set_params(gamma=gamma, max_iter=MAX_SMO_STEPS)
    solver.set_params(C=spec.C, tol=spec.tol, kernel=spec.kernel, degree=spec.degree, coef0=spec.coef0)
    is_sparse = np.count_nonzero(encoded.features) < _MAX_SPARSE_DENSITY * encoded.features.size
    features = csr_matrix(encoded.features) if is_sparse else encoded.features
    with translate_overflow_error("The `svm` overflowed. Use a smaller `gamma`, `degree` or `C`."):
        solver.fit(features, encoded.target, sample_weight=np.maximum(encoded.sample_weight, _MIN_SAMPLE_WEIGHT))
    dual_coefficients = solver.dual_coef_.toarray() if issparse(solver.dual_coef_) else solver.dual_coef_
    class_count = int(labels.max()) + 1
    coefficients = np.zeros((len(labels), class_count))
    if not encoded.data.class_names:
        coefficients[solver.support_] = dual_coefficients.T
        return _SvmSolution(coefficients, solver.intercept_[None], not solver.fit_status_)
    # libsvm stores a coefficient for each class except the vector's own. Its sign only encodes the order of the pair.
    columns = np.arange(class_count - 1)
    other_classes = columns + (columns >= labels[solver.support_, None])
    coefficients[solver.support_[:, None], other_classes] = np.abs(dual_coefficients.T)
    # A positive margin favors the first class of a pair, but scikit-learn negates it for binary problems.
    intercepts = np.zeros((class_count, class_count))
    intercepts[np.triu_indices(class_count, 1)] = -solver.intercept_ if class_count == 2 else solver.intercept_
    return _SvmSolution(coefficients, intercepts - intercepts.T, not solver.fit_status_)


def _solve_with_working_sets(
    spec: SvmSpec, gamma: float, encoded: EncodedData, labels: IntArray, context: FitContext
) -> _SvmSolution:
    """Solve with `rbf_solver`. `labels`, (n_rows,), numbers the classes that are present from 0."""
    row_count = len(labels)
    costs = spec.C * np.maximum(encoded.sample_weight, _MIN_SAMPLE_WEIGHT)
    solve = partial(solve_dual, gamma=gamma, tol=spec.tol, on_iteration=lambda: context.advance_progress(0))
    if not encoded.data.class_names:
        epsilon = _standardize_epsilon(spec, encoded.data)
        targets = np.r_[encoded.target - epsilon, encoded.target + epsilon]
        zeros = np.zeros(row_count)
        problem = DualProblem(np.tile(np.arange(row_count), 2), targets, np.r_[zeros, -costs], np.r_[costs, zeros])
        solution = solve(encoded.features, problem)
        return _SvmSolution(solution.coefficients[:, None], np.array([[solution.intercept]]), solution.converged)
    class_count = int(labels.max()) + 1
    coefficients = np.zeros((row_count, class_count))
    intercepts = np.zeros((class_count, class_count))
    converged = True
    for first, second in combinations(range(class_count), 2):
        pair_rows = np.flatnonzero((labels == first) | (labels == second))
        signs = np.where(labels[pair_rows] == first, 1.0, -1.0)
        bounds = signs * costs[pair_rows]
        problem = DualProblem(np.arange(len(pair_rows)), signs, bounds.clip(max=0), bounds.clip(min=0))
        solution = solve(encoded.features[pair_rows], problem)
        coefficients[pair_rows, np.where(signs > 0, second, first)] = np.abs(solution.coefficients)
        intercepts[first, second] = solution.intercept
        converged &= solution.converged
    return _SvmSolution(coefficients, intercepts - intercepts.T, converged)
