"""The details of an evaluation report: confusion matrix, per-class metrics, curves, thresholds and residuals."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ...ensembles.model_selection.metrics import (
    compute_precision_recall_f1,
    compute_ranking_metrics,
    finite_or_none,
    sum_weights_by_score,
)
from .held_out import HeldOutPredictions, sample_indices

Json = dict[str, Any]
ThresholdMetric = Literal["f1", "accuracy", "balanced_accuracy"]

_MAX_CURVE_POINTS = 200
_TABLE_THRESHOLDS = (0.01, 0.02, *(step / 20 for step in range(1, 20)), 0.98, 0.99)
_CALIBRATION_BIN_COUNT = 10
_RESIDUAL_QUANTILES = (0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1)
_HISTOGRAM_BIN_COUNT = 30
_SCATTER_ROW_COUNT = 1000
_LARGEST_RESIDUAL_COUNT = 20


@dataclass(frozen=True)
class ThresholdCurve:
    """The weighted confusion counts of one class against the rest, at each distinct predicted probability."""

    thresholds: FloatArray  # descending
    true_positives: FloatArray  # the weight of the class's rows at or above each threshold
    false_positives: FloatArray  # the weight of the other rows at or above each threshold

    @classmethod
    def from_held_out(cls, held_out: HeldOutPredictions, class_index: int) -> Self:
        thresholds, positive_weights, negative_weights = sum_weights_by_score(
            held_out.labels == class_index, held_out.predictions[:, class_index], held_out.weight
        )
        return cls(thresholds, np.cumsum(positive_weights), np.cumsum(negative_weights))

    @np.errstate(all="ignore")
    def compute_threshold_metrics(self, thresholds: FloatArray) -> dict[str, FloatArray]:
        """Compute the confusion counts and metrics at `thresholds`, each (n_thresholds,)."""
        indices = np.searchsorted(-self.thresholds, -thresholds, side="right")
        true_positives = np.r_[0, self.true_positives][indices]
        false_positives = np.r_[0, self.false_positives][indices]
        positives, negatives = self.true_positives[-1], self.false_positives[-1]
        return {
            "threshold": thresholds,
            "true_positives": true_positives,
            "false_positives": false_positives,
            "false_negatives": positives - true_positives,
            "true_negatives": negatives - false_positives,
            "accuracy": (true_positives + negatives - false_positives) / (positives + negatives),
            "balanced_accuracy": (true_positives / positives + 1 - false_positives / negatives) / 2,
            **compute_precision_recall_f1(true_positives, positives, true_positives + false_positives),
        }

    def find_best_threshold(self, metric: ThresholdMetric) -> float:
        """Return the midpoint between adjacent probabilities that maximizes `metric`. Ties go to the nearest to 0.5."""
        midpoints = (self.thresholds + np.r_[self.thresholds[1:], 0]) / 2
        scores = np.nan_to_num(self.compute_threshold_metrics(midpoints)[metric])
        best_thresholds = midpoints[scores >= scores.max() - 1e-12]
        return float(best_thresholds[np.abs(best_thresholds - 0.5).argmin()])

    def compute_roc_curve(self) -> Json:
        false_positive_rates = self.false_positives / self.false_positives[-1]
        true_positive_rates = self.true_positives / self.true_positives[-1]
        indices = _downsample_curve(false_positive_rates + true_positive_rates)
        return {
            "thresholds": [None, *self.thresholds[indices].tolist()],
            "false_positive_rate": [0.0, *false_positive_rates[indices].tolist()],
            "true_positive_rate": [0.0, *true_positive_rates[indices].tolist()],
        }

    def compute_precision_recall_curve(self) -> Json:
        thresholds = self.thresholds[_downsample_curve(self.true_positives)]
        metrics = self.compute_threshold_metrics(thresholds)
        return {"thresholds": thresholds.tolist()} | {name: metrics[name].tolist() for name in ("precision", "recall")}


def _downsample_curve(distances: FloatArray) -> IntArray:
    """Return up to `_MAX_CURVE_POINTS` indices that are evenly spaced in ascending `distances`, with both ends."""
    if len(distances) <= _MAX_CURVE_POINTS:
        return np.arange(len(distances))
    even_distances = np.linspace(distances[0], distances[-1], _MAX_CURVE_POINTS - 1)
    return np.union1d(np.searchsorted(distances, even_distances), [len(distances) - 1])


def compute_confusion_matrix(held_out: HeldOutPredictions) -> FloatArray:
    """Sum the row weights by actual class (rows) and predicted class (columns), (n_classes, n_classes)."""
    class_count = held_out.class_count
    cells = np.bincount(held_out.labels * class_count + held_out.predicted_classes, held_out.weight, class_count**2)
    return cells.reshape(class_count, class_count).astype(np.float64)


def compute_class_metrics(held_out: HeldOutPredictions, confusion_matrix: FloatArray) -> list[Json]:
    """Return each class's row count, weight and one-vs-rest metrics."""
    row_counts = np.bincount(held_out.labels, minlength=held_out.class_count)
    class_weights = confusion_matrix.sum(axis=1)
    metrics = compute_precision_recall_f1(confusion_matrix.diagonal(), class_weights, confusion_matrix.sum(axis=0))
    ranking_metrics = [
        compute_ranking_metrics(held_out.labels == class_index, probabilities, held_out.normalized_weights)
        for class_index, probabilities in enumerate(held_out.predictions.T)
    ]
    metrics["roc_auc"], metrics["average_precision"] = np.transpose(ranking_metrics)
    records = _convert_to_records({"weight": class_weights, **metrics})
    return [record | {"rows": row_count} for record, row_count in zip(records, row_counts.tolist(), strict=True)]


def compute_class_curves(held_out: HeldOutPredictions, class_index: int, threshold: float | None) -> Json:
    """Return one class's curves and threshold table. `held_out` must have rows of this class and of another."""
    curve = ThresholdCurve.from_held_out(held_out, class_index)
    model_thresholds = [] if threshold is None else [threshold]
    thresholds = np.unique([*_TABLE_THRESHOLDS, curve.find_best_threshold("f1"), *model_thresholds])
    return {
        "roc": curve.compute_roc_curve(),
        "precision_recall": curve.compute_precision_recall_curve(),
        "calibration": _compute_calibration_curve(
            held_out.labels == class_index, held_out.predictions[:, class_index], held_out.normalized_weights
        ),
        "thresholds": _convert_to_records(curve.compute_threshold_metrics(thresholds)),
    }


def _compute_calibration_curve(is_positive: BoolArray, probabilities: FloatArray, weights: FloatArray) -> Json:
    """Return the reliability diagram in uniform bins, and the expected calibration error. `weights` sum to 1."""
    bins = np.minimum(probabilities * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1).astype(np.int64)
    bin_weights, predicted, observed = (np.bincount(bins, weights * term) for term in (1, probabilities, is_positive))
    is_used = bin_weights > 0
    return {
        "predicted": (predicted[is_used] / bin_weights[is_used]).tolist(),
        "observed": (observed[is_used] / bin_weights[is_used]).tolist(),
        "rows": np.bincount(bins)[is_used].tolist(),
        "error": float(np.abs(predicted - observed).sum()),
    }


def summarize_residuals(held_out: HeldOutPredictions, dataset_row_indices: IntArray) -> Json:
    """Return the residuals' distribution and some of their rows. `dataset_row_indices` has shape (n_rows,)."""
    predictions = held_out.predictions[:, 0]
    residuals = held_out.target - predictions

    def select_points(indices: IntArray) -> Json:
        """Return the dataset row, actual value and prediction of the held-out rows at `indices`."""
        columns = {"rows": dataset_row_indices, "actual": held_out.target, "predicted": predictions}
        return {name: values[indices].tolist() for name, values in columns.items()}

    quantiles = np.quantile(residuals, _RESIDUAL_QUANTILES, weights=held_out.normalized_weights, method="inverted_cdf")
    # The outer bins also count the tails, so that one outlier does not put all other rows into a single bin.
    low, high = quantiles[1], quantiles[-2]
    margin = max(1e-9 * max(abs(low), abs(high)), 1e-300) if low < high else max(0.5, 1e-9 * abs(low))
    edges = np.linspace(low - margin, high + margin, _HISTOGRAM_BIN_COUNT + 1)
    counts = np.bincount(np.searchsorted(edges[1:-1], residuals, "right"), held_out.weight, _HISTOGRAM_BIN_COUNT)
    return {
        "mean": finite_or_none(held_out.scorer.average_rows(residuals)),
        "quantiles": dict(zip(map(str, _RESIDUAL_QUANTILES), quantiles.tolist(), strict=True)),
        "histogram": {"edges": edges.tolist(), "counts": counts.tolist()},
        "points": select_points(sample_indices(len(residuals), _SCATTER_ROW_COUNT)),
        "worst": select_points(np.argsort(-np.abs(residuals))[:_LARGEST_RESIDUAL_COUNT]),
    }


def _convert_to_records(columns: dict[str, FloatArray]) -> list[Json]:
    """Transpose equal-length columns into one dict a row, with None for non-finite values."""
    rows = np.column_stack(list(columns.values())).tolist()
    return [dict(zip(columns, map(finite_or_none, row), strict=True)) for row in rows]
