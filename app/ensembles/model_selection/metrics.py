"""The registry of weighted metrics, and the per-row losses that they are built from. An undefined metric is None."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ..models.voting import argmax_classes
from ..specs.search import LOWER_IS_BETTER

MetricValues = dict[str, float | None]
POSITIVE_CLASS_METRICS = ("average_precision", "precision", "recall", "f1")  # these depend on which class is positive
_MIN_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class Scorer:
    """Computes metrics of one set of predictions, and caches the intermediate results that they share."""

    target: FloatArray  # (n_rows,): values or class indices
    predictions: FloatArray  # (n_rows, n_outputs)
    weights: FloatArray  # (n_rows,), summing to 1
    class_count: int  # 0 for regression
    positive_index: int = 1
    thresholded_classes: IntArray | None = None  # replaces the most probable class as the predicted class
    zero_division: float = math.nan  # the precision of a class that is never predicted

    @np.errstate(all="ignore")
    def compute_metric(self, name: str) -> float | None:
        return finite_or_none(METRICS_BY_TASK[self.task][name](self))

    def compute_metrics(self) -> MetricValues:
        return {name: self.compute_metric(name) for name in METRICS_BY_TASK[self.task]}

    @property
    def task(self) -> str:
        return "classification" if self.class_count else "regression"

    @cached_property
    def labels(self) -> IntArray:
        return self.target.astype(np.int64)

    @cached_property
    def absolute_errors(self) -> FloatArray:
        return np.abs(self.predictions[:, 0] - self.target)

    @cached_property
    def label_metrics(self) -> dict[str, float]:
        """The metrics of predicted classes. Precision, recall and F1 are the positive class's, or macro averages."""
        classes = argmax_classes(self.predictions) if self.thresholded_classes is None else self.thresholded_classes
        true_positives = np.bincount(self.labels, self.weights * (self.labels == classes), self.class_count)
        actual = np.bincount(self.labels, self.weights, self.class_count)
        predicted = np.bincount(classes, self.weights, self.class_count)
        by_class = compute_precision_recall_f1(true_positives, actual, predicted)
        by_class["precision"][predicted == 0] = self.zero_division
        averaged_classes = [self.positive_index] if self.class_count == 2 else np.flatnonzero(actual + predicted)
        return {
            "accuracy": true_positives.sum() / actual.sum(),
            "balanced_accuracy": np.nanmean(by_class["recall"]),
            **{name: _average_defined(values[averaged_classes]) for name, values in by_class.items()},
        }

    @cached_property
    def ranking_metrics(self) -> FloatArray:
        """ROC AUC and average precision, each averaged over one-vs-rest problems."""
        by_class = [
            compute_ranking_metrics(self.labels == index, self.predictions[:, index], self.weights)
            for index in select_ranked_classes(self.labels, self.class_count, self.positive_index)
        ]
        means: FloatArray = np.mean(by_class, axis=0) if by_class else np.full(2, np.nan)
        return means

    def average_rows(self, values: FloatArray) -> float:
        """Return the weighted mean of `values`, (n_rows,)."""
        return float((self.weights * values).sum())


def _compute_r2(scorer: Scorer) -> float:
    target_range = np.ptp(scorer.target)
    if not target_range:
        return math.nan
    deviations = (scorer.target - np.average(scorer.target, weights=scorer.weights)) / target_range
    mean_squared_error = scorer.average_rows(compute_squared_errors(scorer.target, scorer.predictions, target_range))
    return float(1 - np.divide(mean_squared_error, scorer.average_rows(deviations**2)))


def _compute_rmse(scorer: Scorer) -> float:
    scale = float(scorer.absolute_errors.max()) or 1.0  # scaled errors cannot overflow when squared
    return scale * math.sqrt(scorer.average_rows((scorer.absolute_errors / scale) ** 2))


METRICS_BY_TASK: dict[str, dict[str, Callable[[Scorer], float]]] = {
    "classification": {
        "accuracy": lambda scorer: scorer.label_metrics["accuracy"],
        "balanced_accuracy": lambda scorer: scorer.label_metrics["balanced_accuracy"],
        "log_loss": lambda scorer: scorer.average_rows(compute_log_losses(scorer.labels, scorer.predictions)),
        "brier": lambda scorer: scorer.average_rows(compute_squared_errors(scorer.target, scorer.predictions)),
        "roc_auc": lambda scorer: scorer.ranking_metrics[0],
        "average_precision": lambda scorer: scorer.ranking_metrics[1],
        "precision": lambda scorer: scorer.label_metrics["precision"],
        "recall": lambda scorer: scorer.label_metrics["recall"],
        "f1": lambda scorer: scorer.label_metrics["f1"],
    },
    "regression": {
        "r2": _compute_r2,
        "rmse": _compute_rmse,
        "mse": lambda scorer: np.square(_compute_rmse(scorer)),
        "mae": lambda scorer: scorer.average_rows(scorer.absolute_errors),
        "mape": lambda scorer: scorer.average_rows(scorer.absolute_errors / np.abs(scorer.target)),
        "max_error": lambda scorer: scorer.absolute_errors.max(),
    },
}


def get_metric_sign(name: str) -> int:
    """Return 1 if a higher value of the metric is better, else -1."""
    return -1 if name in LOWER_IS_BETTER else 1


def compute_metric(
    name: str,
    target: FloatArray,
    predictions: FloatArray,
    weights: FloatArray,
    class_count: int,
    positive_index: int = 1,
) -> float | None:
    """Compute one metric of `predictions`, (n_rows, n_outputs), for model selection.

    A class that is never predicted has precision 0 here. Otherwise a candidate could win by predicting nothing in
    the folds, or for the classes, that it finds hard.
    """
    scorer = Scorer(target, predictions, weights / weights.sum(), class_count, positive_index, zero_division=0)
    return scorer.compute_metric(name)


def compute_primary_metric(
    target: FloatArray, predictions: FloatArray, weights: FloatArray, class_count: int
) -> float | None:
    """Compute accuracy, or R² if `class_count` is 0."""
    if class_count:  # with unnormalized weights, 141 of 150 rows gives exactly 0.94
        return float(np.average(argmax_classes(predictions) == target, weights=weights))
    return compute_metric("r2", target, predictions, weights, class_count)


def finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def compute_target_scale(target: FloatArray) -> float:
    """Return the target's range, or 1 if it is constant. Errors divided by it cannot overflow when squared."""
    return float(np.ptp(target)) or 1.0


def get_true_class_probabilities(labels: IntArray, probabilities: FloatArray) -> FloatArray:
    """Return each row's probability of its own label: (..., n_rows) from (..., n_rows, n_classes)."""
    return probabilities[..., np.arange(len(labels)), labels]


def compute_log_losses(labels: IntArray, probabilities: FloatArray) -> FloatArray:
    """Compute each row's log loss: (..., n_rows) from (..., n_rows, n_classes)."""
    return 0.0 - np.log(get_true_class_probabilities(labels, probabilities).clip(_MIN_PROBABILITY, 1))  # never -0.0


def compute_squared_errors(target: FloatArray, predictions: FloatArray, scale: float = 1.0) -> FloatArray:
    """Compute each row's Brier score, or squared error in units of `scale`, from (..., n_rows, n_outputs)."""
    if predictions.shape[-1] <= 2:
        with np.errstate(over="ignore"):
            return ((predictions[..., -1] - target) / scale) ** 2
    squared_norms: FloatArray = np.einsum("...j,...j->...", predictions, predictions)
    return squared_norms - 2 * get_true_class_probabilities(target.astype(np.int64), predictions) + 1


@np.errstate(all="ignore")
def compute_precision_recall_f1(
    true_positives: FloatArray, actual: FloatArray | float, predicted: FloatArray
) -> dict[str, FloatArray]:
    """Compute the three metrics elementwise from the weight of actual and predicted positives. NaN if undefined."""
    return {
        "precision": true_positives / predicted,
        "recall": true_positives / actual,
        "f1": 2 * true_positives / (actual + predicted),
    }


def sum_weights_by_score(
    is_positive: BoolArray, scores: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the distinct scores in descending order, and the weight of the positive and negative rows at each."""
    order = np.argsort(-scores)
    scores, weights, is_positive = scores[order], weights[order], is_positive[order]
    starts = np.flatnonzero(np.r_[True, scores[1:] != scores[:-1]])
    positive_weights = np.add.reduceat(weights * is_positive, starts)
    negative_weights = np.add.reduceat(weights * ~is_positive, starts)
    return scores[starts], positive_weights, negative_weights


@np.errstate(all="ignore")
def compute_ranking_metrics(is_positive: BoolArray, scores: FloatArray, weights: FloatArray) -> tuple[float, float]:
    """Compute ROC AUC and average precision of one class against the rest. NaN if undefined."""
    _, positive_weights, negative_weights = sum_weights_by_score(is_positive, scores, weights)
    true_positives = np.cumsum(positive_weights)
    false_positives = np.cumsum(negative_weights)
    area = (negative_weights * (true_positives - positive_weights / 2)).sum()
    precision_sum = (positive_weights * true_positives / (true_positives + false_positives)).sum()
    roc_auc = area / (true_positives[-1] * false_positives[-1])
    return np.minimum(roc_auc, 1), np.minimum(precision_sum / true_positives[-1], 1)


def select_ranked_classes(labels: IntArray, class_count: int, positive_index: int = 1) -> list[int]:
    """Return the indices of the classes over which ROC AUC and average precision are averaged."""
    row_counts = np.bincount(labels, minlength=class_count)
    if class_count == 2:
        return [positive_index] if row_counts[positive_index] else []
    # A model that is tested on a class's only row has never seen that class, which would bias the mean towards 0.
    return np.flatnonzero(row_counts >= min(2, int(row_counts.max()))).tolist()


def _average_defined(values: FloatArray) -> float:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    defined_values = values[~np.isnan(values)]
    return float(defined_values.mean()) if len(defined_values) else math.nan
