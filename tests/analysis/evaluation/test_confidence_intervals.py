"""The headline metric, its confidence interval and its verdict."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
from ensemblery.analysis.evaluation import confidence_intervals
from ensemblery.analysis.evaluation.auc_influence import compute_auc_pseudo_values
from ensemblery.analysis.evaluation.confidence_intervals import compute_headline_interval, summarize_scores
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from support.held_out import make_held_out_predictions, sample_calibrated_labels


def make_binary_predictions(labels, log_odds):
    return make_held_out_predictions(labels, np.column_stack([expit(-log_odds), expit(log_odds)]))


@pytest.mark.parametrize("class_count", [2, 4])
def test_auc_pseudo_values_are_derivatives_by_row_weight(class_count):
    generator = np.random.default_rng(0)
    labels = generator.integers(class_count, size=80)
    weights = generator.uniform(0.5, 2, 80)
    votes = generator.integers(1, 4, (80, class_count)) + np.eye(class_count)[labels]
    probabilities = votes / votes.sum(axis=1, keepdims=True)

    def compute_auc(row_weights):
        return roc_auc_score(np.eye(class_count)[labels], probabilities, sample_weight=row_weights)

    auc = compute_auc(weights)
    expected = [auc + (compute_auc(weights + 1e-6 * weights.sum() * row) - auc) / 1e-6 for row in np.eye(80)[:8]]
    actual = compute_auc_pseudo_values(make_held_out_predictions(labels, probabilities, weights))
    assert actual[:8] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("separation", [0, 1.5, 3])
def test_auc_interval_covers_true_value_with_rare_class(separation):
    generator = np.random.default_rng(0)
    labels = np.arange(400) < 20
    true_auc = NormalDist().cdf(separation / 2**0.5)
    estimates = [
        compute_headline_interval(make_binary_predictions(labels, separation * labels + generator.normal(size=400)))
        for _ in range(200)
    ]
    assert np.mean([estimate["low"] <= true_auc <= estimate["high"] for estimate in estimates]) >= 0.92
    assert np.mean([estimate["high"] - estimate["low"] for estimate in estimates]) < 0.28


@pytest.mark.parametrize("sampling", ["independent", "weights", "groups", "few groups"])
@pytest.mark.parametrize(("metric", "true_score"), [("roc_auc", 0.75), ("r2", 0.8)])
def test_headline_interval_has_95_percent_coverage(metric, true_score, sampling):
    generator = np.random.default_rng(0)
    groups = {"groups": np.arange(600) // 10, "few groups": np.arange(600) // 50}.get(sampling)
    is_covered = []
    for _ in range(200):
        signal, noise = generator.normal(size=(2, 600))[:, np.arange(600) if groups is None else groups]
        weights = generator.lognormal(size=600) if sampling == "weights" else None
        target = signal + noise / 2 if metric == "r2" else signal + noise > 0
        predictions = signal if metric == "r2" else np.eye(2)[1 * (signal > 0)]
        estimate = compute_headline_interval(make_held_out_predictions(target, predictions, weights, groups))
        is_covered.append(estimate["low"] <= true_score <= estimate["high"])
    assert 0.9 <= np.mean(is_covered) <= (1 if sampling == "few groups" else 0.99)


def test_perfect_score_has_wilson_interval_and_single_group_has_none():
    labels = np.arange(20) % 2
    held_out = make_held_out_predictions(labels, np.eye(2)[labels])
    estimate = compute_headline_interval(held_out)
    assert (estimate["low"], estimate["high"]) == pytest.approx((0.8389, 1), abs=1e-4)
    assert compute_headline_interval(replace(held_out, groups=np.zeros(20, int)))["low"] is None


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_bootstrap_that_draws_each_row_once_equals_metric(class_count, monkeypatch):
    generator = np.random.default_rng(0)
    if class_count:
        predictions, target = sample_calibrated_labels(generator, 200, class_count)
    else:
        predictions = generator.normal(size=200)
        target = predictions + generator.normal(size=200)
    held_out = make_held_out_predictions(target, predictions, generator.lognormal(size=200))
    monkeypatch.setattr(confidence_intervals, "_draw_bootstrap_counts", lambda block_count: np.ones((1, block_count)))
    metrics = confidence_intervals.CLASSIFICATION_METRICS if class_count else confidence_intervals.REGRESSION_METRICS
    for metric in metrics:
        (replicate,) = confidence_intervals._bootstrap_metric(held_out, metric)
        assert replicate == pytest.approx(held_out.compute_scores()[metric])


@pytest.mark.parametrize(("separation", "expected"), [(2, "better"), (0, "inconclusive"), (-2, "worse")])
def test_verdict_follows_auc_when_accuracy_equals_baseline(separation, expected):
    labels = np.arange(1000) < 50
    log_odds = separation * labels + np.random.default_rng(0).normal(size=1000) - 9
    summary = summarize_scores(make_binary_predictions(labels, log_odds), np.array([0.95, 0.05]))
    assert summary["accuracy"] == summary["baseline"]["accuracy"] == pytest.approx(0.95)
    assert summary["headline"]["value"] == pytest.approx(roc_auc_score(labels, log_odds))
    assert summary["headline"]["verdict"] == expected


@pytest.mark.parametrize(("mean_log_odds", "expected"), [(-3, "better"), (3, "worse")])
def test_single_class_headline_is_log_loss_where_lower_is_better(mean_log_odds, expected):
    held_out = make_binary_predictions(np.zeros(50), np.random.default_rng(0).normal(mean_log_odds, size=50))
    headline = summarize_scores(held_out, np.array([0.5, 0.5]))["headline"]
    assert (headline["metric"], headline["verdict"]) == ("log_loss", expected)
