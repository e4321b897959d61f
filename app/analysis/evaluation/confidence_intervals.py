"""95% confidence intervals of metrics and of their differences, by a bootstrap over rows or whole groups."""

import math
from dataclasses import replace
from functools import lru_cache
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from ...arrays import FloatArray
from ...ensembles.model_selection.metrics import (
    compute_log_losses,
    compute_squared_errors,
    compute_target_scale,
    finite_or_none,
    get_metric_sign,
)
from .auc_influence import compute_auc_pseudo_values, compute_balanced_weights
from .held_out import HeldOutPredictions

# These metrics are functions of weighted sums over rows (ROC AUC to first order), so a bootstrap costs one pass.
Metric = Literal["roc_auc", "accuracy", "log_loss", "brier", "r2", "rmse", "mse", "mae"]
CLASSIFICATION_METRICS = ("roc_auc", "accuracy", "log_loss", "brier")
REGRESSION_METRICS = ("r2", "rmse", "mse", "mae")
Verdict = Literal["better", "worse", "inconclusive"]
Interval = tuple[float, float]

SCORE_TOLERANCE = 1e-12
_Z = NormalDist().inv_cdf(0.975)
_RESAMPLE_COUNT = 1000
_MAX_BLOCKS = 400  # more sampling units are pooled into random blocks, which preserves the variance of a sum


def get_headline_metric(class_count: int) -> Metric:
    """Return R² or ROC AUC. Accuracy rewards ignoring a rare class, and log loss penalizes trees and hard votes."""
    return "roc_auc" if class_count else "r2"


def choose_headline_metric(held_out: HeldOutPredictions) -> Metric:
    """Return the task's headline metric, or log loss if the rows are all of one class and so have no ROC AUC."""
    has_single_class = held_out.class_count and not np.ptp(held_out.labels)
    return "log_loss" if has_single_class else get_headline_metric(held_out.class_count)


def compute_headline_interval(held_out: HeldOutPredictions) -> dict[str, Any]:
    """Return the headline `metric`, its `value`, and the `low` and `high` bounds of its confidence interval."""
    metric = choose_headline_metric(held_out)
    value = held_out.scorer.compute_metric(metric)
    replicates = _bootstrap_metric(held_out, metric)
    interval = _compute_percentile_interval(replicates, held_out)
    if metric == "roc_auc" and value is not None and interval is not None:
        interval = _compute_auc_interval(value, float(replicates.var()), held_out)
    return _format_estimate(metric, value, interval)


def summarize_scores(held_out: HeldOutPredictions, baseline_prediction: FloatArray) -> dict[str, Any]:
    """Return all scores, the `headline` with its confidence interval and verdict, and the `baseline` scores."""
    baseline = held_out.with_predictions(baseline_prediction).compute_scores()
    estimate = compute_headline_interval(held_out)
    verdict = _compare_with_baseline(estimate, baseline[estimate["metric"]])
    return {**held_out.compute_scores(), "headline": estimate | {"verdict": verdict}, "baseline": baseline}


def compute_score_difference(
    held_out: HeldOutPredictions, reference: HeldOutPredictions, metric: Metric
) -> float | None:
    """Return the difference in `metric`, signed so that it is positive if `held_out` is better than `reference`."""
    score = held_out.scorer.compute_metric(metric)
    reference_score = reference.scorer.compute_metric(metric)
    if score is None or reference_score is None:
        return None
    return finite_or_none(get_metric_sign(metric) * (score - reference_score) + 0.0)  # adding 0.0 turns -0.0 into 0.0


@np.errstate(invalid="ignore")
def compute_difference_interval(
    held_out: HeldOutPredictions, reference: HeldOutPredictions, metric: Metric
) -> dict[str, Any]:
    """Return `compute_score_difference` with its confidence interval, from a paired bootstrap."""
    differences = _bootstrap_metric(held_out, metric) - _bootstrap_metric(reference, metric)
    interval = _compute_percentile_interval(get_metric_sign(metric) * differences + 0.0, held_out)
    return _format_estimate(metric, compute_score_difference(held_out, reference, metric), interval)


def _compare_with_baseline(estimate: dict[str, Any], baseline_score: float | None) -> Verdict:
    """Return "inconclusive" unless the whole confidence interval is on one side of `baseline_score`."""
    if baseline_score is None or estimate["low"] is None:
        return "inconclusive"
    margins = [get_metric_sign(estimate["metric"]) * (estimate[bound] - baseline_score) for bound in ("low", "high")]
    if min(margins) > SCORE_TOLERANCE:
        return "better"
    return "worse" if max(margins) < -SCORE_TOLERANCE else "inconclusive"


def _format_estimate(metric: str, value: float | None, interval: Interval | None) -> dict[str, Any]:
    """Return the JSON of an estimate, with `interval` widened to contain `value`."""
    if value is None or interval is None:
        return {"metric": metric, "value": value, "low": None, "high": None}
    return {"metric": metric, "value": value, "low": min(interval[0], value), "high": max(interval[1], value)}


@np.errstate(all="ignore")
def _bootstrap_metric(held_out: HeldOutPredictions, metric: Metric) -> FloatArray:
    """Return the metric on each bootstrap resample, (n_resamples,). The resamples depend only on the groups."""
    block_indices = held_out.group_indices
    block_count = int(block_indices.max()) + 1
    if block_count > _MAX_BLOCKS:
        block_indices = np.random.default_rng(0).integers(_MAX_BLOCKS, size=block_count)[block_indices]
        block_count = _MAX_BLOCKS
    draw_counts = _draw_bootstrap_counts(block_count)

    def sum_resamples(row_values: FloatArray | float) -> FloatArray:
        block_sums = np.bincount(block_indices, row_values * held_out.normalized_weights, block_count)
        sums: FloatArray = np.einsum("b,rb->r", block_sums, draw_counts)
        return sums

    total_weights = sum_resamples(1.0)
    if held_out.class_count:
        return sum_resamples(_compute_row_scores(held_out, metric)) / total_weights
    scale = compute_target_scale(held_out.target)
    squared_errors = compute_squared_errors(held_out.target, held_out.predictions, scale)
    if metric == "mae":
        return scale * (sum_resamples(np.sqrt(squared_errors)) / total_weights)
    mean_squared_errors = sum_resamples(squared_errors) / total_weights
    if metric != "r2":
        return (scale * np.sqrt(mean_squared_errors)) ** (2 if metric == "mse" else 1)
    deviations = (held_out.target - held_out.scorer.average_rows(held_out.target)) / scale
    second_moments = sum_resamples(deviations**2) / total_weights
    variances = second_moments - (sum_resamples(deviations) / total_weights) ** 2
    return 1 - mean_squared_errors / np.where(variances > 1e-12 * second_moments, variances, np.nan)


def _compute_row_scores(held_out: HeldOutPredictions, metric: Metric) -> FloatArray:
    """Return the values, (n_rows,), whose weighted mean is a classification metric."""
    if metric == "roc_auc":
        return compute_auc_pseudo_values(held_out)
    if metric == "log_loss":
        return compute_log_losses(held_out.labels, held_out.predictions)
    if metric == "brier":
        return compute_squared_errors(held_out.target, held_out.predictions)
    return np.asarray(held_out.predicted_classes == held_out.labels, np.float64)


@lru_cache(maxsize=4)
def _draw_bootstrap_counts(block_count: int) -> FloatArray:
    """Return how often each resample draws each block, (n_resamples, block_count)."""
    draws = np.random.default_rng(1).integers(block_count, size=(_RESAMPLE_COUNT, block_count))
    draws += block_count * np.arange(_RESAMPLE_COUNT)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)


def _compute_critical_value(held_out: HeldOutPredictions) -> float:
    """Approximate Student's t critical value, corrected for the bootstrap's low variance on few sampling units."""
    degrees_of_freedom = max(1.0, held_out.effective_sample_size - 1)
    t_value = _Z + 2.37 / degrees_of_freedom + 2.82 / degrees_of_freedom**2 + 2.56 / degrees_of_freedom**3
    return math.sqrt(1 + 1 / degrees_of_freedom) * t_value


def _compute_percentile_interval(replicates: FloatArray, held_out: HeldOutPredictions) -> Interval | None:
    """Return the expanded percentile interval, or None with one sampling unit or mostly undefined `replicates`."""
    replicates = replicates[np.isfinite(replicates)]
    if not held_out.group_indices.any() or len(replicates) < _RESAMPLE_COUNT / 2:
        return None
    tail_probability = NormalDist().cdf(-_compute_critical_value(held_out))
    low, high = np.quantile(replicates, [tail_probability, 1 - tail_probability]).tolist()
    return low, high


def _compute_auc_interval(auc: float, variance: float, held_out: HeldOutPredictions) -> Interval:
    """Return Wilson's interval for the sample size that gives `variance`.

    Resampling underestimates the variance near an AUC of 1, so the size is capped at the effective number of rows
    under balanced class weights, which the rarest classes determine.
    """
    balanced = replace(held_out, weight=compute_balanced_weights(held_out))
    sample_size = balanced.effective_sample_size
    if variance > 1e-20 and 0 < auc < 1:
        max_sample_size = 1 / (balanced.normalized_weights**2).sum()
        sample_size = min(auc * (1 - auc) / variance * (_Z / _compute_critical_value(balanced)) ** 2, max_sample_size)
    shrinkage = _Z**2 / sample_size
    center = (auc + shrinkage / 2) / (1 + shrinkage)
    half_width = math.sqrt(shrinkage * max(0, auc * (1 - auc)) + shrinkage**2 / 4) / (1 + shrinkage)
    return max(0.0, float(center - half_width)), min(1.0, float(center + half_width))
