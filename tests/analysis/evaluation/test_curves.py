import numpy as np
import pytest
from ensemblery.analysis.evaluation import curves
from sklearn import metrics
from sklearn.calibration import calibration_curve
from support.held_out import make_held_out_predictions, sample_calibrated_labels


def make_weighted_predictions(row_count, class_count, digit_count=2):
    """Return weighted predictions whose probabilities are rounded, so that many are tied."""
    generator = np.random.default_rng(0)
    probabilities, labels = sample_calibrated_labels(generator, row_count, class_count)
    return make_held_out_predictions(labels, probabilities.round(digit_count), generator.uniform(0.5, 2, row_count))


def test_confusion_matrix_and_class_metrics_match_scikit_learn():
    held_out = make_weighted_predictions(500, 3)
    arguments = {"y_true": held_out.labels, "y_pred": held_out.predictions.argmax(axis=1)}
    arguments["sample_weight"] = held_out.weight
    confusion_matrix = curves.compute_confusion_matrix(held_out)
    assert confusion_matrix == pytest.approx(metrics.confusion_matrix(**arguments))
    class_metrics = curves.compute_class_metrics(held_out, confusion_matrix)
    expected = metrics.precision_recall_fscore_support(**arguments, average=None)
    for name, expected_values in zip(("precision", "recall", "f1", "weight"), expected, strict=True):
        assert [record[name] for record in class_metrics] == pytest.approx(expected_values)
    auc = metrics.roc_auc_score(held_out.labels == 2, held_out.predictions[:, 2], sample_weight=held_out.weight)
    assert class_metrics[2]["roc_auc"] == pytest.approx(auc)


def test_curves_match_scikit_learn():
    held_out = make_weighted_predictions(500, 3)
    actual = curves.compute_class_curves(held_out, 2, None)
    arguments = held_out.labels == 2, held_out.predictions[:, 2]
    false_positive_rates, true_positive_rates, _ = metrics.roc_curve(
        *arguments, sample_weight=held_out.weight, drop_intermediate=False
    )
    assert actual["roc"]["false_positive_rate"] == pytest.approx(false_positive_rates)
    assert actual["roc"]["true_positive_rate"] == pytest.approx(true_positive_rates)
    precision, recall, _ = metrics.precision_recall_curve(*arguments, sample_weight=held_out.weight)
    assert actual["precision_recall"]["precision"] == pytest.approx(precision[-2::-1])
    assert actual["precision_recall"]["recall"] == pytest.approx(recall[-2::-1])


def test_downsampled_curves_keep_their_shape():
    probabilities, labels = sample_calibrated_labels(np.random.default_rng(0), 5000, 2)
    held_out = make_held_out_predictions(labels, probabilities)
    actual = curves.compute_class_curves(held_out, 1, None)
    false_positive_rates, true_positive_rates = map(actual["roc"].get, ("false_positive_rate", "true_positive_rate"))
    assert len(true_positive_rates) <= 201
    assert false_positive_rates[-1] == true_positive_rates[-1] == 1
    auc = metrics.auc(false_positive_rates, true_positive_rates)
    assert auc == pytest.approx(held_out.compute_scores()["roc_auc"], abs=5e-4)
    observed, predicted = calibration_curve(labels, probabilities[:, 1], n_bins=10, strategy="uniform")
    assert actual["calibration"]["observed"] == pytest.approx(observed)
    assert actual["calibration"]["predicted"] == pytest.approx(predicted)


def test_threshold_table_is_inclusive_and_contains_best_threshold():
    held_out = make_weighted_predictions(300, 2)
    probabilities = held_out.predictions[:, 1]
    table = curves.compute_class_curves(held_out, 1, 0.333)["thresholds"]

    def compute_f1(threshold):
        return metrics.f1_score(held_out.labels, probabilities >= threshold, sample_weight=held_out.weight)

    assert 0.333 in [row["threshold"] for row in table]
    assert [row["f1"] for row in table] == pytest.approx([compute_f1(row["threshold"]) for row in table])
    assert max(row["f1"] for row in table) == pytest.approx(max(map(compute_f1, np.unique(probabilities))))


def test_residual_outlier_is_listed_and_does_not_collapse_histogram():
    target = np.random.default_rng(0).normal(size=3000)
    target[7] = 1e9
    summary = curves.summarize_residuals(make_held_out_predictions(target, np.zeros(3000)), 10 * np.arange(3000))
    assert summary["worst"]["rows"][0] == 70
    assert summary["quantiles"]["1"] == 1e9
    assert len(summary["points"]["rows"]) == 1000
    assert sum(summary["histogram"]["counts"]) == 3000 > 10 * max(summary["histogram"]["counts"])
