"""AdaBoost over any spec: SAMME (Zhu, Zou, Rosset and Hastie, 2009) and AdaBoost.R2 (Drucker, 1997)."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ...arrays import FloatArray
from ..core.class_weights import fix_weight_unit
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..models.tree_voting import make_hard_voting_model
from ..models.voting import VotingModel, argmax_classes, average_importances
from ..solvers.calibration import fit_calibrated
from ..specs import AdaBoostSpec
from ..specs.seeds import clear_random_states

_MIN_RELATIVE_WEIGHT = 1e-100  # relative to the mean weight. A row whose weight underflowed to 0 could not recover


@dataclass
class _BoostedMembers:
    """The members fitted so far, with each one's weighted error and estimator weight."""

    learning_rate: float
    chance_error: float  # the weighted error of random guessing
    row_count: int
    fits: list[FitResult] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    stop_reason: str | None = None

    def add_member(self, member: FitResult, error: float) -> None:
        """Record `member`, or only the first if it is no better than chance. Set `stop_reason` if boosting must end."""
        if error >= self.chance_error - 1e-12:
            self.stop_reason = "no_better_than_chance"
            if self.fits:
                return
            weight = 1.0
        else:
            # An error of 0 would give an infinite weight, so it counts as half a row.
            log_odds = math.log1p(-error) - math.log(error or 0.5 / self.row_count)
            weight = self.learning_rate * (log_odds + math.log(self.chance_error / (1 - self.chance_error)))
            if not error:
                self.stop_reason = "perfect_member"
                weight = max(weight, *self.weights, self.learning_rate)
        self.fits.append(member)
        self.errors.append(error)
        self.weights.append(weight)

    def build_result(self, is_classification: bool) -> FitResult:
        members = tuple(member.model for member in self.fits)
        weights = np.array(self.weights)
        make_model = make_hard_voting_model if is_classification else partial(VotingModel, voting="median")
        details = {
            "rounds": len(self.fits),
            "stopped": self.stop_reason,
            "estimator_errors": self.errors,
            "estimator_weights": self.weights,
        }
        return FitResult(make_model(members, weights), average_importances(self.fits, self.weights), details=details)


def fit(spec: AdaBoostSpec, data: TrainingData, context: FitContext) -> FitResult:
    if not data.class_names:
        return _fit_uncalibrated(spec, data, context)
    return fit_calibrated(partial(_fit_uncalibrated, spec), data, spec.cv or 0, context, with_bias=False)


def _fit_uncalibrated(spec: AdaBoostSpec, data: TrainingData, context: FitContext) -> FitResult:
    """Fit the members in sequence. The model returns vote fractions or the weighted median."""
    assert spec.estimator is not None
    estimator = clear_random_states(spec.estimator)
    matrix = data.matrix
    row_weights = data.sample_weight
    total_weight = row_weights.sum()
    chance_error = 1 - 1 / max(2, len(np.flatnonzero(np.bincount(data.class_indices)))) if data.class_names else 0.5
    members = _BoostedMembers(spec.learning_rate, chance_error, len(data))
    for round_number in range(1, spec.n_estimators + 1):
        round_context = context.make_child(round_number, 1 / spec.n_estimators)
        if data.class_names:
            member = round_context.fit(estimator, replace(data, sample_weight=row_weights))
            losses = argmax_classes(member.model.predict(matrix, context.thread_count)) != data.class_indices
        else:
            bootstrap = _draw_weighted_bootstrap(data, row_weights, round_context.make_child("rows").make_rng())
            member = round_context.fit(estimator, bootstrap)
            predictions = member.model.predict(matrix, context.thread_count)[:, 0]
            losses = _compute_regression_losses(predictions, data.target, spec.loss)
        members.add_member(member, min(1.0, float((row_weights * losses).sum() / total_weight)))
        if members.stop_reason:
            break
        # Scaling down the rows with a low loss, not scaling up the others, cannot overflow.
        if data.class_names:
            factors = np.array([math.exp(-members.weights[-1]), 1.0])  # for a correct and an incorrect prediction
            row_weights = row_weights * factors.take(losses.view(np.uint8))
        else:
            row_weights = row_weights * np.exp(members.weights[-1] * (losses - losses.max()))
        row_weights *= total_weight / row_weights.sum()
        np.maximum(row_weights, _MIN_RELATIVE_WEIGHT * total_weight / len(data), out=row_weights)
    context.advance_progress(1 - round_number / spec.n_estimators)
    return members.build_result(bool(data.class_names))


def _compute_regression_losses(predictions: FloatArray, target: FloatArray, loss: str | None) -> FloatArray:
    """Return AdaBoost.R2's losses in [0, 1], (n_rows,)."""
    errors = np.abs(predictions - target)
    if errors.max() <= 1e-14 * np.abs(target).max():  # rounding error only
        return np.zeros(len(errors))
    errors /= errors.max()
    losses: FloatArray = errors if loss == "linear" else errors**2 if loss == "square" else -np.expm1(-errors)
    return losses


def _draw_weighted_bootstrap(data: TrainingData, row_weights: FloatArray, rng: np.random.Generator) -> TrainingData:
    """Draw rows, or whole groups, with replacement and in proportion to `row_weights`, (n_rows,)."""
    groups = data.group_indices
    group_weights = np.bincount(groups, row_weights)
    draw_counts = rng.multinomial(len(group_weights), group_weights / group_weights.sum())
    sample_weight = draw_counts[groups] * (row_weights / group_weights[groups]) * group_weights.mean()
    return fix_weight_unit(data).with_sample_weight(sample_weight)
