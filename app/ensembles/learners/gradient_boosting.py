"""Gradient boosting (Friedman, 2001) with Newton steps."""

import math

from ...errors import InputError
from ..core.class_weights import apply_class_weight
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..model_selection.splits import make_holdout_split
from ..solvers.booster import Booster
from ..solvers.training_loops import run_boosting
from ..specs.trees import GradientBoostingSpec

MAX_TRAINING_CURVE_POINTS = 50
MIN_TOTAL_SHRINKAGE_WITH_TIMES = 2  # rounds times learning rate

type LossCurve = list[dict[str, float]]


def fit(spec: GradientBoostingSpec, data: TrainingData, context: FitContext) -> FitResult:
    """Fit boosted trees on all rows. Early stopping is a separate run that only selects the round count."""
    assert spec.n_estimators is not None
    data = apply_class_weight(data, spec.class_weight)
    round_count = spec.n_estimators
    validation_curve: LossCurve = []
    if spec.n_iter_no_change is not None:
        round_count, validation_curve = _select_round_count(spec, data, context.make_child("stopping", 0.5))
        context = context.make_child("all rows", 0.5)
    training_curve: LossCurve = []
    curve_interval = math.ceil(round_count / MAX_TRAINING_CURVE_POINTS)

    def should_stop(booster: Booster) -> bool:
        is_last_round = booster.round_count == round_count
        if is_last_round or booster.round_count % curve_interval == 0:
            training_curve.append(_make_curve_point(booster.round_count, booster.compute_training_loss()))
        context.advance_progress(1 / round_count)
        return is_last_round

    model, importances = run_boosting(spec, data, context, should_stop).build_model()
    details = {"rounds": round_count, "loss": spec.loss, "training_curve": training_curve}
    if validation_curve:
        details["validation_curve"] = validation_curve
    return FitResult(model, importances, details=details)


def _make_curve_point(round_number: int, loss: float) -> dict[str, float]:
    """Return one entry of a loss curve. Raises `InputError` if `loss` is not finite."""
    if not math.isfinite(loss):
        raise InputError(f"Gradient boosting diverged by round {round_number}. Use a lower `learning_rate`.")
    return {"round": round_number, "loss": loss}


def _select_round_count(spec: GradientBoostingSpec, data: TrainingData, context: FitContext) -> tuple[int, LossCurve]:
    """Run early stopping on a holdout split. Return the round count for all of `data` and the validation curve."""
    assert spec.n_estimators is not None
    assert spec.validation_fraction is not None
    max_rounds = spec.n_estimators
    curve: LossCurve = []
    split = make_holdout_split(data, spec.validation_fraction, context.make_rng())
    if split is None:
        context.advance_progress()
        return max_rounds, curve
    training_data, validation_data = map(data.take, split)
    best_loss = math.inf
    best_round = 1

    def should_stop(booster: Booster) -> bool:
        nonlocal best_loss, best_round
        assert spec.n_iter_no_change is not None
        assert spec.tol is not None
        loss = booster.compute_validation_loss()
        curve.append(_make_curve_point(booster.round_count, loss))
        if loss < best_loss - spec.tol:
            best_loss = loss
            best_round = booster.round_count
        context.advance_progress(1 / max_rounds)
        return booster.round_count >= min(max_rounds, best_round + spec.n_iter_no_change)

    run_boosting(spec, training_data, context, should_stop, validation_data)
    context.advance_progress(1 - len(curve) / max_rounds)
    round_count = round(best_round * len(data) / len(training_data))  # overfitting starts later with more rows
    if data.times is not None:  # drift in the single validation period must not leave the model nearly constant
        assert spec.learning_rate is not None
        round_count = max(round_count, math.ceil(min(max_rounds, MIN_TOTAL_SHRINKAGE_WITH_TIMES / spec.learning_rate)))
    return min(round_count, max_rounds), curve
