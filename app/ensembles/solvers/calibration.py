"""Platt scaling, generalized to any number of classes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...arrays import FloatArray, IntArray
from ..core.blas_threads import limit_blas_threads
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..model_selection.splits import TrainTestSplit, make_folds
from ..models.calibrators import SoftmaxCalibrator

# The calibrator has so few parameters that more rows only add time.
_SUFFICIENT_ROWS = 2000
_SUFFICIENT_MINORITY_ROWS = 200
_MAX_ROWS_PER_CLASS = 3000


def _make_calibration_splits(data: TrainingData, fold_count: int, context: FitContext) -> list[TrainTestSplit]:
    """Return the fewest of `fold_count` folds that have enough test rows for calibration."""
    splits = make_folds(data, fold_count, context.make_child("calibration").make_rng()) if fold_count else []
    class_counts = np.zeros(data.output_count, np.int64)
    for split_count, (_, test) in enumerate(splits, 1):
        class_counts += np.bincount(data.class_indices[test], minlength=data.output_count)
        row_count = class_counts.sum()
        if row_count >= _SUFFICIENT_ROWS and row_count - class_counts.max() >= _SUFFICIENT_MINORITY_ROWS:
            return splits[:split_count]
    return splits


def fit_calibrated(
    fit_uncalibrated: Callable[[TrainingData, FitContext], FitResult],
    data: TrainingData,
    fold_count: int,
    context: FitContext,
    *,
    with_bias: bool,
) -> FitResult:
    """Fit a classifier on all rows, and calibrate it on out-of-fold scores, or on training scores without folds.

    Without a bias, calibration does not change the predicted class.
    """

    def fit_split(split: TrainTestSplit | None, task_context: FitContext) -> FitResult | tuple[IntArray, FloatArray]:
        """Return the test rows of `split` and their scores or, without a split, the fit on all rows."""
        if split is None:
            return fit_uncalibrated(data, task_context)
        train, test = split
        test = test[np.isin(data.class_indices[test], data.class_indices[train])]
        model = fit_uncalibrated(data.take(train), task_context).model
        return test, model.predict(data.take(test).matrix, task_context.thread_count)

    result, *fold_results = context.map_tasks(fit_split, [None, *_make_calibration_splits(data, fold_count, context)])
    assert isinstance(result, FitResult)
    folds = [fold for fold in fold_results if isinstance(fold, tuple) and len(fold[0])]
    row_indices = np.concatenate([test for test, _ in folds]) if folds else np.arange(len(data))
    class_indices = data.class_indices[row_indices]
    rng = context.make_child("sample").make_rng()
    sample_indices, sample_weight = downsample_majority_classes(class_indices, data.sample_weight[row_indices], rng)
    if folds:
        scores = np.concatenate([fold_scores for _, fold_scores in folds])[sample_indices]
    else:
        scores = result.model.predict(data.take(sample_indices).matrix, context.thread_count)

    is_present = np.bincount(data.class_indices, minlength=data.output_count) > 0
    labels = (np.cumsum(is_present) - 1)[class_indices[sample_indices]]  # indices among the present classes
    bias = np.full(data.output_count, -np.inf)
    scale, bias[is_present] = fit_softmax_scaling(scores[:, is_present], labels, sample_weight, with_bias)
    return replace(result, model=SoftmaxCalibrator(result.model, scale, bias))


def downsample_majority_classes(
    labels: IntArray, sample_weight: FloatArray, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """Return the indices of a sample that keeps all rows of rare classes, and its inverse-probability weights."""
    keep_probabilities = np.minimum(1, _MAX_ROWS_PER_CLASS / np.maximum(1, np.bincount(labels)))[labels]
    indices = np.flatnonzero(rng.random(len(labels)) < keep_probabilities)
    return indices, sample_weight[indices] / keep_probabilities[indices]


def fit_softmax_scaling(
    scores: FloatArray, labels: IntArray, sample_weight: FloatArray, with_bias: bool
) -> tuple[float, FloatArray]:
    """Return the scale and bias that minimize the log loss of `softmax(scale * scores + bias)`.

    `scores` is (n_rows, n_classes), and the bias is (n_classes,).
    """
    from scipy.optimize import minimize

    row_count, class_count = scores.shape
    if class_count == 1:
        return 1.0, np.zeros(1)
    scores = np.ascontiguousarray(scores.T)  # sums over few classes are faster with rows as the inner axis
    scores -= scores.mean(axis=0)
    score_scale = float(np.abs(scores).mean()) or 1.0
    scores /= score_scale
    sample_weight = sample_weight / sample_weight.sum()
    # Platt's label smoothing: the target probability for a class with n rows is (n + 1) / (n + 2).
    smoothing = 1 / (np.bincount(labels)[labels] + 2)
    is_true_class = np.arange(class_count)[:, None] == labels
    targets = np.where(is_true_class, 1 - smoothing, smoothing / (class_count - 1)) * sample_weight
    l2_penalty = 0.1 / row_count  # bounds the bias of a class that is absent from `labels`

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        bias = parameters[1:]
        logits = parameters[0] * scores + bias[:, None]
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        residuals = np.exp(logits) * sample_weight - targets
        loss = l2_penalty * (bias**2).sum() / 2 - (targets * logits).sum()
        return loss, np.r_[(residuals * scores).sum(), residuals.sum(axis=1) + l2_penalty * bias]

    start = np.r_[1.0, np.zeros(class_count)]
    bounds = [(1e-3, 1e3), *[(None, None) if with_bias else (0, 0)] * class_count]
    with limit_blas_threads():
        parameters = minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(parameters[0] / score_scale), parameters[1:]
