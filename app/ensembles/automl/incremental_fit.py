"""One candidate's fit on one split. Boosting and networks stop early or at the deadline, and keep checkpoints."""

import math
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...errors import InputError
from ..core.data import TrainingData
from ..core.model import FitResult, Model
from ..models.staged_prediction import truncate_rounds
from ..models.tree_ensemble import TreeEnsembleModel
from ..solvers.base_learner import EncodedData, fit_encoded
from ..solvers.booster import Booster
from ..solvers.network_trainer import AdamWSolver
from ..solvers.training_loops import NetworkTraining, run_boosting
from ..specs import BaseSpec, GradientBoostingSpec, MlpSpec
from .timing import DeadlineExceededError, Timer

_MAX_VALIDATION_ROWS = 20_000
_RELATIVE_LOSS_TOLERANCE = 1e-4


@dataclass
class LearningCurve:
    """The validation loss at each checkpoint. An iteration is a boosting round or an epoch."""

    iteration_counts: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)  # one for each checkpoint, or only the last. Empty on failure
    timed_out: bool = False
    elapsed_seconds: float = 0.0
    cpu_seconds: float = 0.0
    progress_fraction: float = 0.0

    def get_loss(self, iteration_count: int) -> float:
        return self.losses[self._find_checkpoint_index(iteration_count)]

    def get_model(self, iteration_count: int | None) -> Model:
        """Return the model of the last checkpoint up to `iteration_count`, or the final model for None."""
        final_model = self.models[-1]
        if iteration_count is None or not self.iteration_counts:
            return final_model
        index = self._find_checkpoint_index(iteration_count)
        if isinstance(final_model, TreeEnsembleModel):
            return truncate_rounds(final_model, self.iteration_counts[index])
        return self.models[index]

    def should_stop_early(self, extra_fraction: float, extra_iterations: int) -> bool:
        """Return whether the loss diverged, or training exceeded the best iteration count by both margins together."""
        losses = np.array(self.losses)
        best_count = self.iteration_counts[int(np.argmax(losses <= losses.min() * (1 + _RELATIVE_LOSS_TOLERANCE)))]
        max_count = best_count * (1 + extra_fraction) + extra_iterations
        return not math.isfinite(losses[-1]) or self.iteration_counts[-1] > max_count

    def _find_checkpoint_index(self, iteration_count: int) -> int:
        return max(0, bisect_right(self.iteration_counts, iteration_count) - 1)


def fit_learning_curve(
    spec: BaseSpec, data: TrainingData, validation_data: TrainingData | None, timer: Timer
) -> LearningCurve:
    """Fit `spec` on `data` until it completes, stops improving on `validation_data`, or `timer` expires."""
    curve = LearningCurve()
    if validation_data is not None:
        stride = math.ceil(len(validation_data) / _MAX_VALIDATION_ROWS)
        validation_data = validation_data.take(np.arange(0, len(validation_data), stride))
    with suppress(InputError):  # a diverged fit only drops this candidate
        if isinstance(spec, GradientBoostingSpec):
            curve.models = [_fit_booster(spec, data, validation_data, timer, curve)]
        elif isinstance(spec, MlpSpec):
            result = fit_encoded(data, timer.context, partial(_fit_network, spec, validation_data, timer, curve))
            curve.models = curve.models or [result.model]
        else:
            timer.raises_on_deadline = True
            with suppress(DeadlineExceededError):
                curve.models = [timer.context.fit(spec, data).model]
    curve.elapsed_seconds = timer.elapsed_seconds
    curve.cpu_seconds = timer.cpu_seconds
    curve.progress_fraction = timer.reported_fraction
    return curve


def _fit_booster(
    spec: GradientBoostingSpec,
    data: TrainingData,
    validation_data: TrainingData | None,
    timer: Timer,
    curve: LearningCurve,
) -> Model:
    """Run boosting, with checkpoints in `curve` that start at every round and thin out to every tenth."""

    def should_stop(booster: Booster) -> bool:
        assert spec.learning_rate is not None
        timer.check_deadline()
        is_complete = booster.round_count == spec.n_estimators
        curve.timed_out = timer.remaining_seconds <= 0 and not is_complete
        is_last_round = is_complete or curve.timed_out
        checkpoint_interval = min(10, 1 + booster.round_count // 20)
        if not is_last_round and booster.round_count % checkpoint_interval:
            return False
        curve.iteration_counts.append(booster.round_count)
        if validation_data is None:
            return is_last_round
        curve.losses.append(booster.compute_validation_loss())
        return is_last_round or curve.should_stop_early(0.3, round(2 / spec.learning_rate))

    model, _ = run_boosting(spec, data, timer.context, should_stop, validation_data).build_model()
    return model


def _fit_network(
    spec: MlpSpec, validation_data: TrainingData | None, timer: Timer, curve: LearningCurve, encoded: EncodedData
) -> FitResult:
    """Train a network. With `validation_data`, record checkpoints in `curve` at geometrically spaced epochs."""
    solver = AdamWSolver(spec, encoded, timer.context)
    training = NetworkTraining(solver, encoded, validation_data)

    def add_checkpoint() -> None:
        start_seconds = timer.elapsed_seconds
        network, loss = training.make_checkpoint()
        curve.iteration_counts.append(training.epoch_count)
        curve.losses.append(loss)
        curve.models.append(network)
        timer.reserved_seconds = timer.elapsed_seconds - start_seconds  # for the checkpoint at the deadline

    def should_stop() -> bool:
        previous_epoch = curve.iteration_counts[-1] if curve.iteration_counts else 0
        checkpoint_epoch = min(spec.max_iter, previous_epoch + 1 + previous_epoch // 5)
        if validation_data is None or training.epoch_count < checkpoint_epoch:
            return False
        add_checkpoint()
        return curve.should_stop_early(0.6, 3)

    timer.raises_on_deadline = True
    try:
        training.run_epochs(spec.max_iter, should_stop)
    except DeadlineExceededError:
        curve.timed_out = True
        if validation_data is not None:
            add_checkpoint()
    return FitResult(curve.models[-1] if curve.models else solver.build_network())
