"""Refitting the selected candidates on all rows, and reserving time for that and for the rest of the job."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.context import FitContext
from ..core.model import Model
from ..specs import BaseSpec, GradientBoostingSpec, MlpSpec
from .candidate import Candidate, with_iteration_count
from .incremental_fit import fit_learning_curve
from .timing import Timer
from .validation_plan import ValidationPlan, estimate_speedup

_SAFETY_FACTOR = 1.25
_MAX_ROUND_MULTIPLIER = 1.2
_MIN_COMPLETED_ROUND_FRACTION = 0.7
# After the fit, a job predicts rows with the fold models for its reports, and a background sample for explanations.
_REPORT_ROWS = 35_000
_MAX_REPORT_TIME_FRACTION = 0.04
_BACKGROUND_ROWS = 3000
_BASE_STORAGE_SECONDS = 0.08
_MAX_STORAGE_TIME_FRACTION = 0.2


@dataclass(frozen=True)
class RefitPlanner:
    plan: ValidationPlan
    selected_candidates: Sequence[Candidate]  # by descending weight
    scoring_seconds: float  # reserved for cross-fitting the ensemble weights
    timer: Timer
    context: FitContext

    def estimate_search_seconds(self) -> float:
        """Return the time left for more candidates, excluding the time to refit them and the selected ones."""
        # A single split's model needs no refit: it has nearly all rows. With times, it lacks the latest.
        if len(self.plan.splits) == 1 and self.plan.data.times is None:
            return self._get_available_seconds()
        spare_seconds = self._get_available_seconds() - self._estimate_refit_seconds(self._get_refit_candidates())
        return spare_seconds / (1 + self._estimate_refit_cost_ratio())

    def refit_candidates(self) -> dict[str, tuple[BaseSpec, Model]]:
        """Refit on all rows the candidates that fit the remaining time. Return their specs and models by name."""
        available_seconds = self._get_available_seconds()
        candidates: list[Candidate] = []
        for candidate in self._get_refit_candidates():
            if self._estimate_refit_seconds([*candidates, candidate]) <= available_seconds:
                candidates.append(candidate)
        candidates.sort(key=lambda candidate: -candidate.retained_fit_seconds)
        seconds_per_thread = sum(candidate.retained_fit_seconds for candidate in candidates) / self.context.thread_count

        def refit_candidate(candidate: Candidate, task_context: FitContext) -> tuple[BaseSpec, Model] | None:
            # Fits that share a thread divide its time in proportion to their cost.
            fit_seconds = available_seconds * min(1, candidate.retained_fit_seconds / seconds_per_thread)
            return self._refit_spec(candidate.spec, Timer(max(0.05, fit_seconds), task_context))

        results = self.context.make_child("refit", 0).map_tasks(refit_candidate, candidates)
        return {candidate.name: result for candidate, result in zip(candidates, results, strict=True) if result}

    def estimate_prediction_row_budget(self) -> float:
        """Return how many rows the ensemble can still predict within the time limit."""
        spare_seconds = max(0, self.timer.remaining_seconds - self._estimate_storage_seconds())
        return spare_seconds / (self._estimate_predict_seconds_per_row() or 1e-9)

    def _refit_spec(self, spec: BaseSpec, timer: Timer) -> tuple[BaseSpec, Model] | None:
        """Fit `spec` on all rows. Return None if the fit fails or the deadline stops it too early."""
        if not isinstance(spec, GradientBoostingSpec):
            curve = fit_learning_curve(spec, self.plan.data, None, timer)
            return (spec, curve.models[-1]) if curve.models and not curve.timed_out else None
        round_count = round(self._get_round_multiplier() * (spec.n_estimators or 0))
        curve = fit_learning_curve(with_iteration_count(spec, round_count), self.plan.data, None, timer)
        if not curve.models or curve.iteration_counts[-1] < _MIN_COMPLETED_ROUND_FRACTION * round_count:
            return None
        return with_iteration_count(spec, curve.iteration_counts[-1]), curve.models[-1]

    def _get_available_seconds(self) -> float:
        """Return the remaining time, excluding that reserved for scoring, reports and storage."""
        report_seconds = _REPORT_ROWS * self._estimate_predict_seconds_per_row()
        report_seconds = min(report_seconds, _MAX_REPORT_TIME_FRACTION * self.timer.total_seconds)
        return self.timer.remaining_seconds - self.scoring_seconds - report_seconds - self._estimate_storage_seconds()

    def _get_refit_candidates(self) -> list[Candidate]:
        """Return the candidates that gain from a refit. A network's averaged folds do not, unless there are times."""
        if self.plan.data.times is not None:
            return list(self.selected_candidates)
        return [candidate for candidate in self.selected_candidates if not isinstance(candidate.spec, MlpSpec)]

    def _get_round_multiplier(self) -> float:
        """Return the factor on a refit's boosting rounds: overfitting starts later with more rows."""
        return min(_MAX_ROUND_MULTIPLIER, len(self.plan.data) / self.plan.training_row_count)

    def _estimate_refit_cost_ratio(self) -> float:
        """Return the time of a candidate's refit divided by that of all its fold fits."""
        fold_row_count = sum(len(train) for train, _ in self.plan.splits)
        return _SAFETY_FACTOR * self._get_round_multiplier() * len(self.plan.data) / fold_row_count

    def _estimate_refit_seconds(self, candidates: Sequence[Candidate]) -> float:
        """Return the wall-clock time to refit `candidates` in parallel."""
        thread_count = self.context.thread_count
        fit_seconds = [candidate.retained_fit_seconds for candidate in candidates]
        longest_seconds = max(fit_seconds, default=0) / estimate_speedup(thread_count // max(1, len(candidates)))
        return self._estimate_refit_cost_ratio() * max(sum(fit_seconds) / thread_count, longest_seconds)

    def _estimate_predict_seconds_per_row(self) -> float:
        single_thread_seconds = sum(candidate.predict_seconds_per_row for candidate in self.selected_candidates)
        return single_thread_seconds / self.context.thread_count

    def _estimate_storage_seconds(self) -> float:
        """Return the time to compute the metrics, predict the background sample and store the model."""
        data = self.plan.data
        test_row_count = sum(len(test) for _, test in self.plan.splits)
        metrics_seconds = data.output_count * (2e-4 + 1e-7 * test_row_count) + 3e-5 * len(data.column_indices)
        background_row_count = min(_BACKGROUND_ROWS, len(data)) * (1 + len(self.plan.splits)) / 2
        seconds = (_BASE_STORAGE_SECONDS + metrics_seconds) * self.plan.throughput.slowdown_factor
        seconds += background_row_count * self._estimate_predict_seconds_per_row()
        return min(seconds, _MAX_STORAGE_TIME_FRACTION * self.timer.total_seconds)
