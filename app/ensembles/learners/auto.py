"""AutoML: a soft vote of the best candidates that a time-limited search finds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..automl.candidate import Candidate, with_iteration_count
from ..automl.candidate_search import CROSS_FIT_FOLD_COUNT, CandidateSearch
from ..automl.ensemble_selection import cross_fit_predictions
from ..automl.incremental_fit import fit_learning_curve
from ..automl.portfolio import generate_portfolio
from ..automl.timing import Timer
from ..automl.validation_plan import ValidationPlan, get_data_shape
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult, Model
from ..model_selection.metrics import compute_metric
from ..model_selection.results import ModelSelectionResult, OutOfFoldPredictions
from ..model_selection.splits import make_folds
from ..models.voting import VotingModel
from ..specs import AutoSpec, BaggingSpec, BaseSpec, GradientBoostingSpec, VotingSpec
from ..warm_up import warm_up_fitting
from .voting import apply_sharpness

_MIN_TOTAL_SECONDS = 0.2


def fit(spec: AutoSpec, data: TrainingData, context: FitContext) -> FitResult:
    """Search, refit and combine candidates within this fit's `progress_fraction` of `spec.time_limit`."""
    context = replace(context, executor=None, max_concurrent_tasks=0)  # a cluster's queueing time is unbounded
    warm_up_fitting()  # or the pilot run would measure kernel loading
    timer = Timer(max(_MIN_TOTAL_SECONDS, spec.time_limit * context.progress_fraction), context)
    plan = ValidationPlan.from_data(data, timer.total_seconds, context)
    if not plan.splits:
        return _fit_default_booster(plan.data, timer)
    search = CandidateSearch(plan, timer, context)
    rng = context.make_child("portfolio").make_rng()
    search.run_search(generate_portfolio(get_data_shape(plan.data), _is_target_skewed(plan.data), rng))
    if not search.candidates:
        timer.reported_fraction = search.progress_fraction
        return _fit_default_booster(plan.data, timer)

    refitted = search.make_refit_planner().refit_candidates()
    member_specs = []
    members = []
    for candidate in search.selected_candidates:
        member_spec, member = refitted.get(candidate.name) or _combine_fold_models(candidate, plan)
        member_specs.append(member_spec.model_copy(update={"name": candidate.name}))
        members.append(member)
    ensemble = search.ensemble_weights
    weights = ensemble.weights[ensemble.member_indices].round(4).tolist()
    voting_spec = VotingSpec(estimators=member_specs, weights=weights, sharpness=ensemble.sharpness)
    out_of_fold = _collect_out_of_fold_predictions(search, voting_spec)
    context.advance_progress(1 - search.progress_fraction)
    return ModelSelectionResult(
        _build_voting_model(voting_spec, members, data.output_count),
        details=_describe_search(search),
        selected_spec=voting_spec,
        predict_out_of_fold=lambda _: out_of_fold,
    )


def _fit_default_booster(data: TrainingData, timer: Timer) -> FitResult:
    """Fit a small boosted model, for data on which no candidate can be validated."""
    spec = GradientBoostingSpec(n_estimators=100, max_depth=4).resolve(get_data_shape(data))
    curve = fit_learning_curve(spec, data, None, timer)
    timer.complete_progress()
    return ModelSelectionResult(curve.models[-1], selected_spec=with_iteration_count(spec, curve.iteration_counts[-1]))


def _is_target_skewed(data: TrainingData) -> bool:
    """Return whether the target is non-negative with skewness above 0.5, which suggests a log link."""
    if data.class_names or data.target.min() < 0 or not data.target.any():
        return False
    deviations = data.target / data.target.max()
    deviations -= deviations.mean()
    return bool((deviations**3).mean() > 0.5 * (deviations**2).mean() ** 1.5)


def _combine_fold_models(candidate: Candidate, plan: ValidationPlan) -> tuple[BaseSpec, Model]:
    """Return an equivalent spec and the mean of the fold models, or the latest fold model if the data has times."""
    models = tuple(candidate.fold_models)
    if len(models) == 1 or plan.data.times is not None:
        return candidate.spec, models[-1]
    max_samples = min(0.99, round(plan.training_row_count / len(plan.data), 2))
    spec = BaggingSpec.model_validate(
        {"estimator": candidate.spec, "n_estimators": len(models), "max_samples": max_samples, "bootstrap": False}
    )
    return spec, VotingModel(models, np.ones(len(models)), "soft")


def _build_voting_model(spec: VotingSpec, members: Sequence[Model], output_count: int) -> Model:
    model = VotingModel(tuple(members), np.array(spec.weights), "soft", spec.member_names)
    return apply_sharpness(model, spec.sharpness, output_count)


def _collect_out_of_fold_predictions(search: CandidateSearch, spec: VotingSpec) -> OutOfFoldPredictions:
    """Return the ensemble's held-out predictions. Members and weights are cross-fitted, to avoid selection bias."""
    plan = search.validation_plan
    held_out = search.held_out_data
    if len(plan.splits) >= 3:
        folds = [np.flatnonzero(search.fold_indices == fold_index) for fold_index in range(len(plan.splits))]
    else:
        splits = make_folds(replace(held_out, times=None), CROSS_FIT_FOLD_COUNT, np.random.default_rng(0))
        folds = [test for _, test in splits]
    members_by_fold = zip(*(candidate.fold_models for candidate in search.selected_candidates), strict=True)
    return OutOfFoldPredictions(
        splits=[(plan.sample_indices[train], plan.sample_indices[test]) for train, test in plan.splits],
        row_indices=plan.sample_indices[search.test_row_indices],
        fold_indices=search.fold_indices,
        predictions=cross_fit_predictions([candidate.predictions for candidate in search.candidates], held_out, folds),
        member_predictions={candidate.name: candidate.predictions for candidate in search.selected_candidates},
        fold_models=[_build_voting_model(spec, members, held_out.output_count) for members in members_by_fold],
        prediction_row_budget=search.make_refit_planner().estimate_prediction_row_budget(),
    )


def _describe_search(search: CandidateSearch) -> dict[str, Any]:
    """Return the fit's JSON `details`: each candidate's score, weight, training time and spec."""
    data = search.held_out_data
    class_count = len(data.class_names)
    scoring = "log_loss" if class_count else "rmse"
    weights = search.ensemble_weights.weights.tolist()
    member_indices = search.ensemble_weights.member_indices
    return {
        "member_weights": {search.candidates[index].name: weights[index] for index in member_indices},
        "rows_used": len(search.validation_plan.data),
        "scoring": scoring,
        "candidates": [
            {
                "name": candidate.name,
                "score": compute_metric(scoring, data.target, candidate.predictions, data.sample_weight, class_count),
                "weight": weight,
                "seconds": round(candidate.fit_seconds, 3),
                "spec": candidate.spec.model_dump(mode="json", exclude_none=True),
            }
            for candidate, weight in zip(search.candidates, weights, strict=True)
        ],
    }
