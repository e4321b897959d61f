import numpy as np
import pytest
from ensemblery.analysis.evaluation.adjustments import apply_threshold, calibrate_model, tune_threshold
from ensemblery.ensembles.models.voting import ConstantModel
from ensemblery.ensembles.solvers.recalibration import IsotonicCalibrator, SigmoidCalibrator
from support.held_out import make_held_out_predictions, sample_calibrated_labels


@pytest.mark.parametrize("calibrator_class", [SigmoidCalibrator, IsotonicCalibrator])
@pytest.mark.parametrize("class_count", [2, 3])
def test_calibration_recovers_true_probabilities_from_overconfident_ones(calibrator_class, class_count):
    expected, labels = sample_calibrated_labels(np.random.default_rng(0), 6000, class_count)
    overconfident = expected**3 * [1, 3, 1][:class_count]
    overconfident /= overconfident.sum(axis=1, keepdims=True)
    held_out = make_held_out_predictions(labels, overconfident)
    calibrator, cross_fitted = calibrate_model(ConstantModel(expected[0]), held_out, calibrator_class)
    assert np.abs(overconfident - expected).mean() > 0.1
    assert np.abs(calibrator.apply_calibration(overconfident) - expected).mean() < 0.03
    assert cross_fitted.predictions.sum(axis=1) == pytest.approx(1)


def test_cross_fitted_threshold_score_is_unbiased_on_random_labels():
    generator = np.random.default_rng(0)
    cross_fitted_scores, in_sample_scores = [], []
    for _ in range(40):
        probabilities = generator.random(60)
        predictions = np.column_stack([1 - probabilities, probabilities])
        held_out = make_held_out_predictions(generator.integers(2, size=60), predictions)
        threshold, cross_fitted = tune_threshold(held_out, "accuracy")
        cross_fitted_scores.append(cross_fitted.scorer.compute_metric("accuracy"))
        in_sample_scores.append(apply_threshold(held_out, threshold).scorer.compute_metric("accuracy"))
    assert np.mean(cross_fitted_scores) < 0.53
    assert np.mean(in_sample_scores) > 0.56
