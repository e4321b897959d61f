"""Prediction intervals and sets have their nominal coverage."""

import numpy as np
import pytest
from ensemblery.analysis.evaluation.conformal import ConformalPredictor
from ensemblery.ensembles.models.voting import predict_class_indices
from ensemblery.errors import InputError
from support.held_out import make_held_out_predictions
from support.learning import SPECS_BY_KIND, TASK_CLASS_COUNTS, make_mixed_dataset, make_training_data, train_from_spec

SPECS = {kind: SPECS_BY_KIND[kind] for kind in ("gradient_boosting", "linear", "stacking")}
SPECS["random_forest"] = {"kind": "random_forest", "n_estimators": 60, "min_samples_leaf": 5}


def fit_conformal(target, predictions, weights=None):
    return ConformalPredictor.from_held_out(make_held_out_predictions(target, predictions, weights))


def compute_coverage_mask(conformal, predictions, target, coverage):
    """Return whether each row's interval or set contains its target."""
    if predictions.shape[1] > 1:
        is_in_set = conformal.predict_sets(predictions, predict_class_indices(predictions), coverage)
        return is_in_set[np.arange(len(target)), target.astype(int)]
    low, high = conformal.predict_intervals(predictions, coverage).T
    return (low <= target) & (target <= high)


def make_noisy_data(row_count, class_count, seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(row_count, 2))
    target = values[:, 0] + generator.normal(size=row_count)
    if class_count:
        target = np.digitize(target, [0] if class_count == 2 else [-0.6, 0.6])
    return make_training_data(values, target, class_count)


@pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values())
@pytest.mark.parametrize("kind", SPECS)
def test_coverage_on_new_rows_is_nominal(kind, class_count):
    result = train_from_spec(SPECS[kind], make_noisy_data(2000, class_count, 0))
    conformal = ConformalPredictor.from_held_out(result.held_out)
    test_data = make_noisy_data(5000, class_count, 1)
    predictions = result.model.predict(test_data.table)
    for coverage in (0.85, 0.95):
        is_covered = compute_coverage_mask(conformal, predictions, test_data.target, coverage)
        assert is_covered.mean() == pytest.approx(coverage, abs=0.025)


def test_small_sample_has_nominal_mean_coverage_and_rejects_unsupported_coverage():
    generator = np.random.default_rng(0)
    predictors = [fit_conformal(generator.normal(size=19), np.zeros(19)) for _ in range(400)]
    masks = [
        compute_coverage_mask(conformal, np.zeros((200, 1)), generator.normal(size=200), 0.9)
        for conformal in predictors
    ]
    assert np.mean(masks) == pytest.approx(0.9, abs=0.012)
    with pytest.raises(InputError, match=r"at most 0\.9(5|49999)"):
        predictors[0].get_score_quantile(0.96)


def test_intervals_adapt_to_heteroscedastic_errors():
    generator = np.random.default_rng(0)
    means = generator.uniform(1, 10, 8000)
    target = means * (1 + 0.2 * generator.normal(size=8000))
    conformal = fit_conformal(target[:4000], means[:4000])
    test_means = means[4000:]
    is_covered = compute_coverage_mask(conformal, test_means[:, None], target[4000:], 0.9)
    assert is_covered[test_means < 4].mean() == pytest.approx(0.9, abs=0.03)
    assert is_covered[test_means > 7].mean() == pytest.approx(0.9, abs=0.03)


def test_coverage_is_weighted():
    generator = np.random.default_rng(0)
    weights = np.repeat([1.0, 9.0], 3000)
    calibration_target, test_target = generator.normal(size=(2, 6000)) * np.repeat([1, 5], 3000)
    conformal = fit_conformal(calibration_target, np.zeros(6000), weights)
    is_covered = compute_coverage_mask(conformal, np.zeros((6000, 1)), test_target, 0.8)
    assert np.average(is_covered, weights=weights) == pytest.approx(0.8, abs=0.02)


def test_prediction_set_always_contains_predicted_class():
    data = make_mixed_dataset(300, 3)
    result = train_from_spec(SPECS["linear"], data)
    probabilities = result.model.predict(data.table)
    predicted_classes = predict_class_indices(probabilities)
    is_in_set = ConformalPredictor.from_held_out(result.held_out).predict_sets(probabilities, predicted_classes, 0.1)
    assert is_in_set.tolist() == np.eye(3)[predicted_classes].tolist()
