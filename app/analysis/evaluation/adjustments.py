"""Decision thresholds and calibrators, fitted on held-out predictions and scored by cross-fitting."""

from dataclasses import replace

import numpy as np

from ...ensembles.core.model import Model
from ...ensembles.models.voting import predict_class_indices
from ...ensembles.solvers.recalibration import ProbabilityCalibrator
from .curves import ThresholdCurve, ThresholdMetric
from .held_out import HeldOutPredictions

MIN_GROUP_COUNT = 10  # without groups, each row counts as one
_FOLD_COUNT = 10


def apply_threshold(held_out: HeldOutPredictions, threshold: float) -> HeldOutPredictions:
    """Return `held_out` with the positive class predicted wherever its probability reaches `threshold`."""
    classes = predict_class_indices(held_out.predictions, threshold, held_out.positive_index)
    return replace(held_out, thresholded_classes=classes)


def tune_threshold(held_out: HeldOutPredictions, metric: ThresholdMetric) -> tuple[float, HeldOutPredictions]:
    """Return the threshold that maximizes `metric`, and `held_out` with cross-fitted predicted classes."""

    def find_threshold(subset: HeldOutPredictions) -> float:
        return ThresholdCurve.from_held_out(subset, subset.positive_index).find_best_threshold(metric)

    classes = np.empty(len(held_out), np.int64)
    for fold_mask in held_out.make_fold_masks(_FOLD_COUNT):
        threshold = find_threshold(held_out.take(~fold_mask))
        classes[fold_mask] = predict_class_indices(held_out.predictions[fold_mask], threshold, held_out.positive_index)
    return find_threshold(held_out), replace(held_out, thresholded_classes=classes)


def calibrate_threshold(calibrator: ProbabilityCalibrator, threshold: float, positive_index: int) -> float:
    """Return the calibrated value of `threshold`, under which the predicted classes stay the same."""
    probabilities = np.full((1, 2), 1.0 - threshold)
    probabilities[0, positive_index] = threshold
    return float(calibrator.apply_calibration(probabilities)[0, positive_index])


def calibrate_model(
    model: Model, held_out: HeldOutPredictions, calibrator_class: type[ProbabilityCalibrator]
) -> tuple[ProbabilityCalibrator, HeldOutPredictions]:
    """Return `model` calibrated on all of `held_out`, and `held_out` with cross-fitted calibrated probabilities."""

    def fit_calibrator(subset: HeldOutPredictions) -> ProbabilityCalibrator:
        return calibrator_class.fit(model, subset.predictions, subset.labels, subset.weight)

    probabilities = np.empty(held_out.predictions.shape)
    for fold_mask in held_out.make_fold_masks(_FOLD_COUNT):
        calibrator = fit_calibrator(held_out.take(~fold_mask))
        probabilities[fold_mask] = calibrator.apply_calibration(held_out.predictions[fold_mask])
    return fit_calibrator(held_out), replace(held_out, predictions=probabilities)
