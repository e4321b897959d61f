import json

import numpy as np
import pytest
from ensemblery.ensembles.model_selection.metrics import Scorer, compute_metric, compute_primary_metric
from sklearn import metrics


def compute_metrics(target, predictions, weights, class_count):
    scorer = Scorer(np.array(target, float), np.array(predictions, float), weights / weights.sum(), class_count)
    return scorer.compute_metrics()


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_classification_metrics_match_scikit_learn(class_count, seed):
    generator = np.random.default_rng(seed)
    labels = generator.integers(class_count, size=300)
    weights = generator.uniform(0.1, 3, 300)
    one_hot_labels = np.eye(class_count)[labels]
    votes = generator.integers(1, 5, (300, class_count)) + one_hot_labels  # with many ties
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    predicted_classes = probabilities.argmax(axis=1)
    ranking_arguments = (labels, probabilities[:, 1]) if class_count == 2 else (one_hot_labels, probabilities)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predicted_classes, average="binary" if class_count == 2 else "macro", sample_weight=weights
    )
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted_classes, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted_classes, sample_weight=weights),
        "log_loss": metrics.log_loss(labels, probabilities, sample_weight=weights),
        "brier": metrics.brier_score_loss(labels, probabilities, sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(*ranking_arguments, sample_weight=weights),
        "average_precision": metrics.average_precision_score(*ranking_arguments, sample_weight=weights),
        "precision": precision,
        "recall": recall,
        "f1": f1,
    }
    arguments = labels.astype(float), probabilities, weights, class_count
    assert compute_metrics(*arguments) == pytest.approx(expected)
    assert compute_primary_metric(*arguments) == pytest.approx(expected["accuracy"])


def test_regression_metrics_match_scikit_learn():
    generator = np.random.default_rng(0)
    target = generator.normal(50, 5, 200)
    weights = generator.uniform(0.1, 3, 200)
    predictions = target + generator.normal(size=200)
    expected = {
        "r2": metrics.r2_score(target, predictions, sample_weight=weights),
        "rmse": metrics.root_mean_squared_error(target, predictions, sample_weight=weights),
        "mse": metrics.mean_squared_error(target, predictions, sample_weight=weights),
        "mae": metrics.mean_absolute_error(target, predictions, sample_weight=weights),
        "mape": metrics.mean_absolute_percentage_error(target, predictions, sample_weight=weights),
        "max_error": metrics.max_error(target, predictions),
    }
    assert compute_metrics(target, predictions[:, None], weights, 0) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "predictions", "class_count", "undefined_metrics"),
    [
        ([1, 1], [[0.2, 0.8], [1, 0]], 2, {"roc_auc"}),
        ([0, 0], [[0.2, 0.8], [1, 0]], 2, {"roc_auc", "average_precision", "recall"}),
        ([0, 1], [[0.6, 0.4], [1, 0]], 2, {"precision"}),
        ([0, 0], [[0.6, 0.4], [1, 0]], 2, {"roc_auc", "average_precision", "precision", "recall", "f1"}),
        ([0, 2], [[0.6, 0.2, 0.2], [0, 1, 0]], 3, set()),
        ([5, 5], [[4], [5]], 0, {"r2"}),
        ([0, 1], [[1], [1]], 0, {"mape"}),
        ([-1e200, 1e200], [[0], [0]], 0, {"mse"}),
    ],
)
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_undefined_metric_is_none(target, predictions, class_count, undefined_metrics):
    scores = compute_metrics(target, predictions, np.ones(2), class_count)
    assert {name for name, value in scores.items() if value is None} == undefined_metrics
    json.dumps(scores, allow_nan=False)


def test_macro_averages_skip_undefined_classes_except_in_model_selection():
    labels = np.array([0, 0, 0, 1, 1, 2.0])
    predicted = [0, 0, 3, 1, 0, 1]
    arguments = labels, np.eye(4)[predicted], np.ones(6), 4
    expected = metrics.precision_recall_fscore_support(labels, predicted, average="macro", zero_division=np.nan)
    assert [compute_metrics(*arguments)[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
    expected_precision = metrics.precision_score(labels, predicted, average="macro", zero_division=0)
    assert compute_metric("precision", *arguments) == pytest.approx(expected_precision)


def test_ranking_metrics_skip_class_with_one_row():
    probabilities = [[0.8, 0.1, 0.1]] * 2 + [[0.1, 0.8, 0.1]] * 2 + [[0.5, 0.5, 0]]
    scores = compute_metrics([0, 0, 1, 1, 2], probabilities, np.ones(5), 3)
    assert (scores["roc_auc"], scores["average_precision"], scores["accuracy"]) == pytest.approx((1, 1, 0.8))
