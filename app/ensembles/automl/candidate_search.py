"""Fitting batches of candidates until the time budget is used."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, islice

import numpy as np

from ...arrays import FloatArray
from ..core.context import FitContext
from ..model_selection.splits import collect_test_rows
from ..specs import BaseSpec, GradientBoostingSpec
from .candidate import Candidate, select_iteration_count, with_iteration_count
from .ensemble_selection import EnsembleWeights
from .incremental_fit import LearningCurve, fit_learning_curve
from .portfolio import NamedSpec
from .refit_planner import RefitPlanner
from .time_budget import DEFAULT_TOTAL_SHRINKAGE, fit_spec_to_budget, raise_learning_rate
from .timing import Timer
from .validation_plan import ValidationPlan, estimate_speedup

_MAX_CANDIDATES = 60
_MAX_STORED_PREDICTIONS = 2**27  # held-out values of all candidates together
_MAX_CANDIDATES_WITH_MODELS = 16  # beyond this, unselected candidates release their fold models
_MAX_BUDGET_SLICES = 4.5  # each candidate may use at least one slice of the time budget
_MIN_SLICE_FRACTION = 0.015
_MIN_BATCH_SECONDS = 0.05
_LAST_BATCH_STRETCH = 1.3  # the last batch may be this much longer, so that no short remainder is left
_TRAINING_FRACTION = 0.9  # of a batch's time. The rest is for prediction
CROSS_FIT_FOLD_COUNT = 6  # for scoring the ensemble weights when there are fewer than three splits


class CandidateSearch:
    """Fits candidates on the splits of a plan, and updates the ensemble weights after each batch."""

    def __init__(self, plan: ValidationPlan, timer: Timer, context: FitContext) -> None:
        self.validation_plan = plan
        self.candidates: list[Candidate] = []
        self.ensemble_weights = EnsembleWeights(np.zeros(0))
        self.progress_fraction = 0.0
        self.test_row_indices, self.fold_indices, self._test_row_order = collect_test_rows(plan.splits)
        self.held_out_data = plan.data.take(self.test_row_indices)
        self._timer = timer
        self._context = context
        self._fold_data = [(plan.data.take(train), plan.data.take(test)) for train, test in plan.splits]
        self._test_matrices = [test_data.matrix for _, test_data in self._fold_data]
        self._total_shrinkage: float | None = None  # rounds times learning rate that the first booster needed
        self._weight_fit_seconds = 0.0
        self._batch_count = 0

    @property
    def selected_candidates(self) -> list[Candidate]:
        """The candidates with a nonzero ensemble weight, by descending weight."""
        return [self.candidates[index] for index in self.ensemble_weights.member_indices]

    def run_search(self, portfolio: Iterator[NamedSpec]) -> None:
        """Fit specs from `portfolio` in batches that fill the threads. The first is fitted even without time for it."""
        thread_count = self._context.thread_count
        split_count = len(self._fold_data)
        affordable_count = self.validation_plan.affordable_candidate_count
        batch_size = max(1, min(thread_count // split_count, int(affordable_count)))
        batch_count = max(1, min(_MAX_BUDGET_SLICES, affordable_count) / batch_size)
        max_batch_seconds = self._timer.remaining_seconds / batch_count
        fit_count = batch_size * split_count
        pending_specs = islice(portfolio, self._get_candidate_limit())
        while True:
            search_seconds = self.make_refit_planner().estimate_search_seconds()
            if self.candidates and search_seconds <= _MIN_SLICE_FRACTION * self._timer.total_seconds:
                return
            is_last_batch = search_seconds < _LAST_BATCH_STRETCH * max_batch_seconds
            batch_seconds = max(_MIN_BATCH_SECONDS, search_seconds if is_last_batch else max_batch_seconds)
            fit_seconds = _TRAINING_FRACTION * batch_seconds / math.ceil(fit_count / thread_count)
            single_thread_seconds = fit_seconds * estimate_speedup(thread_count // fit_count)
            batch = self._take_batch(pending_specs, batch_size, single_thread_seconds, search_seconds)
            if not batch:
                return
            self._fit_batch(batch, fit_seconds, batch_seconds)
            self._fit_ensemble_weights()

    def make_refit_planner(self) -> RefitPlanner:
        """Return a planner for the candidates that are currently selected."""
        scoring_seconds = (CROSS_FIT_FOLD_COUNT + 1) * self._weight_fit_seconds
        return RefitPlanner(self.validation_plan, self.selected_candidates, scoring_seconds, self._timer, self._context)

    def _get_candidate_limit(self) -> int:
        values_per_candidate = len(self.held_out_data) * self.held_out_data.output_count
        return max(3, min(_MAX_CANDIDATES, _MAX_STORED_PREDICTIONS // values_per_candidate))

    def _take_batch(
        self, pending_specs: Iterator[NamedSpec], batch_size: int, fit_seconds: float, search_seconds: float
    ) -> list[NamedSpec]:
        """Return up to `batch_size` specs adapted to `fit_seconds` on one thread, skipping those that need longer."""
        batch: list[NamedSpec] = []
        total_shrinkage = self._total_shrinkage or DEFAULT_TOTAL_SHRINKAGE
        for name, spec in pending_specs:
            adapted_spec = fit_spec_to_budget(spec, self.validation_plan, fit_seconds, search_seconds, total_shrinkage)
            if adapted_spec is not None:
                batch.append((name, adapted_spec))
            elif not self.candidates and not batch:
                batch.append((name, raise_learning_rate(spec)))
            if len(batch) == batch_size:
                break
        return batch

    def _fit_batch(self, batch: Sequence[NamedSpec], fit_seconds: float, batch_seconds: float) -> None:
        """Fit each spec on each split for up to `fit_seconds`, and add those whose fits all succeed."""
        self._batch_count += 1
        batch_fraction = max(0.0, min(batch_seconds / self._timer.total_seconds, 0.99 - self.progress_fraction))
        context = self._context.make_child(self._batch_count, batch_fraction)
        split_count = len(self._fold_data)

        def fit_split(task: tuple[BaseSpec, int], task_context: FitContext) -> LearningCurve:
            spec, split_index = task
            return fit_learning_curve(spec, *self._fold_data[split_index], Timer(fit_seconds, task_context))

        curves = context.map_tasks(fit_split, [(spec, index) for _, spec in batch for index in range(split_count)])
        self.progress_fraction += batch_fraction * sum(curve.progress_fraction for curve in curves) / len(curves)
        throughput = self.validation_plan.throughput.with_observed_timing(
            sum(curve.elapsed_seconds for curve in curves), sum(curve.cpu_seconds for curve in curves)
        )
        self.validation_plan = replace(self.validation_plan, throughput=throughput)
        speedup = estimate_speedup(context.thread_count // len(curves))
        for (name, spec), fold_curves in zip(batch, batched(curves, split_count, strict=True), strict=True):
            if all(curve.models for curve in fold_curves):
                self._add_candidate(name, spec, fold_curves, speedup)

    def _add_candidate(self, name: str, spec: BaseSpec, curves: Sequence[LearningCurve], speedup: float) -> None:
        """Truncate the fold models to the best iteration count, and record them if their predictions are finite."""
        iteration_count, retained_fraction = select_iteration_count(curves)
        models = [curve.get_model(iteration_count) for curve in curves]

        def predict_split(split_index: int, task_context: FitContext) -> tuple[FloatArray, float]:
            timer = Timer(1, task_context)
            predictions = models[split_index].predict(self._test_matrices[split_index], task_context.thread_count)
            return predictions, timer.elapsed_seconds * task_context.thread_count

        fold_predictions, fold_seconds = zip(*self._context.map_tasks(predict_split, range(len(models))), strict=True)
        predictions = np.concatenate(fold_predictions)[self._test_row_order]
        if not np.isfinite(predictions).all():
            return
        if self._total_shrinkage is None and isinstance(spec, GradientBoostingSpec):
            was_still_improving = retained_fraction > 0.9
            margin = 2 if was_still_improving else 1.2
            self._total_shrinkage = (spec.learning_rate or 0) * (iteration_count or 0) * margin
        fit_seconds = speedup * sum(curve.elapsed_seconds for curve in curves)
        candidate = Candidate(
            name=name,
            spec=with_iteration_count(spec, iteration_count),
            fold_models=models,
            predictions=predictions,
            fit_seconds=fit_seconds,
            retained_fit_seconds=fit_seconds * retained_fraction,
            predict_seconds_per_row=sum(fold_seconds) / len(predictions),
        )
        self.candidates.append(candidate)

    def _fit_ensemble_weights(self) -> None:
        """Refit the weights, release the models of surplus candidates, and report progress."""
        start_seconds = self._timer.elapsed_seconds
        active_indices = [index for index, candidate in enumerate(self.candidates) if candidate.fold_models]
        if not active_indices:
            return
        predictions = [self.candidates[index].predictions for index in active_indices]
        ensemble = EnsembleWeights.fit(predictions, self.held_out_data)
        weights = np.zeros(len(self.candidates))
        weights[active_indices] = ensemble.weights
        self.ensemble_weights = replace(ensemble, weights=weights)
        unselected_indices = [index for index in active_indices if not weights[index]]
        for index in unselected_indices[: max(0, len(active_indices) - _MAX_CANDIDATES_WITH_MODELS)]:
            self.candidates[index].fold_models = []
        if len(active_indices) != 2:  # the fit of two candidates includes importing SciPy's solver
            weight_fit_seconds = self._timer.elapsed_seconds - start_seconds
            self._weight_fit_seconds = weight_fit_seconds * len(self.candidates) / len(active_indices)
        elapsed_fraction = min(0.99, self._timer.elapsed_seconds / self._timer.total_seconds)
        progress_increment = max(0.0, elapsed_fraction - self.progress_fraction)
        self._context.advance_progress(progress_increment)
        self.progress_fraction += progress_increment
