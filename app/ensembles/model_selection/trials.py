"""Cross-validation of the trials of a hyperparameter search."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import FloatArray
from ...errors import InputError
from ..core.context import FitContext
from ..core.data import FeatureMatrix, TrainingData
from ..core.model import FitResult, Model
from ..models.staged_prediction import predict_staged
from ..specs import BaseSpec
from ..specs.fit_reuse import group_staged_specs
from .metrics import compute_metric

TrialOutcome = float | str | None  # a score, the error message of a failed fit, or None if the score is undefined


@dataclass(frozen=True)
class TrialFold:
    """Training data and the test sets to score its fit on. Without test sets, the fit is scored out of bag."""

    training_data: TrainingData
    test_sets: Sequence[TrainingData] = ()

    @cached_property
    def test_matrices(self) -> list[FeatureMatrix]:
        """Cached, so that all trials share their bins."""
        return [test_set.matrix for test_set in self.test_sets]


def score_trials(
    specs: Sequence[BaseSpec], folds: Sequence[TrialFold], scoring: str, context: FitContext
) -> list[list[TrialOutcome]]:
    """Return each spec's outcome on each test set of each fold. Specs that differ only in size share one fit."""
    spec_groups = group_staged_specs(specs, scoring)

    def run_task(task: tuple[list[int], int], task_context: FitContext) -> list[list[TrialOutcome]]:
        spec_indices, fold_index = task
        # All trials of a fold have the same seed, which reduces the variance of their differences.
        fold_context = replace(task_context, seed=context.make_child(f"fold/{fold_index}").seed)
        return _score_staged_specs([specs[index] for index in spec_indices], folds[fold_index], scoring, fold_context)

    if not folds:
        context.advance_progress()
    tasks = [(spec_indices, fold_index) for fold_index in range(len(folds)) for spec_indices in spec_groups]
    outcomes: list[list[TrialOutcome]] = [[] for _ in specs]
    for (spec_indices, _), task_outcomes in zip(tasks, context.map_tasks(run_task, tasks), strict=True):
        for test_set_outcomes in task_outcomes:
            for spec_index, outcome in zip(spec_indices, test_set_outcomes, strict=True):
                outcomes[spec_index].append(outcome)
    return outcomes


def _score_staged_specs(
    specs: Sequence[BaseSpec], fold: TrialFold, scoring: str, context: FitContext
) -> list[list[TrialOutcome]]:
    """Fit the last and largest of `specs`, and return the outcomes of all of them, (n_test_sets, n_specs)."""
    try:
        fit = context.fit(specs[-1], fold.training_data)
    except InputError as error:
        return [[str(error)] * len(specs)] * (len(fold.test_sets) or 1)
    if not fold.test_sets:
        return [[_score_stage(scoring, stage, fold.training_data) for stage in _predict_out_of_bag(fit, specs)]]
    return [
        [_score_stage(scoring, stage, test_set) for stage in _predict_stages(fit.model, specs, matrix, context)]
        for test_set, matrix in zip(fold.test_sets, fold.test_matrices, strict=True)
    ]


def _get_ensemble_sizes(specs: Sequence[BaseSpec]) -> list[int]:
    return [dict(spec)["n_estimators"] for spec in specs]


def _predict_stages(
    model: Model, specs: Sequence[BaseSpec], matrix: FeatureMatrix, context: FitContext
) -> Iterable[FloatArray]:
    """Return the predictions of `model` truncated to the ensemble size of each spec."""
    if len(specs) == 1:
        return [model.predict(matrix, context.thread_count)]
    return predict_staged(model, matrix, _get_ensemble_sizes(specs))


def _predict_out_of_bag(fit: FitResult, specs: Sequence[BaseSpec]) -> Sequence[FloatArray | None]:
    """Return the out-of-bag predictions at the ensemble size of each spec, or None if the fit has none."""
    if fit.predict_out_of_bag is None:
        return [None] * len(specs)
    sizes = _get_ensemble_sizes(specs)
    stages = {stage.member_count: stage.predictions for stage in fit.predict_out_of_bag(sorted(set(sizes)))}
    return [stages[size] for size in sizes]


def _score_stage(scoring: str, predictions: FloatArray | None, data: TrainingData) -> float | None:
    """Score the rows of `data` whose predictions are not NaN, or return None if there are none."""
    if predictions is None:
        return None
    is_predicted = ~np.isnan(predictions[:, 0])
    if not is_predicted.any():
        return None
    target, weights = data.target[is_predicted], data.sample_weight[is_predicted]
    class_count = len(data.class_names)
    return compute_metric(scoring, target, predictions[is_predicted], weights, class_count, data.positive_index)
