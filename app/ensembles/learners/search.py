"""Grid and random search. Trial scores only select the spec. A job's metrics come from nested cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from ...errors import InputError
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult, Model
from ..model_selection.results import ModelSelectionResult, OutOfFoldPredictions
from ..model_selection.splits import TrainTestSplit, make_folds
from ..model_selection.trials import TrialFold, TrialOutcome, score_trials
from ..solvers.bag_design import has_unbiased_out_of_bag
from ..specs import BaseSpec, SearchSpec
from ..specs.search import OUT_OF_BAG_WITH_TIMES_MESSAGE


def fit(spec: SearchSpec, data: TrainingData, context: FitContext) -> FitResult:
    """Score every trial, then fit the best one on all rows."""
    assert spec.scoring is not None
    if spec.cv == "oob" and data.times is not None:
        raise InputError(OUT_OF_BAG_WITH_TIMES_MESSAGE)
    trial_params, trial_specs = zip(*spec.generate_trials(context.seed), strict=True)
    if spec.cv == "oob":
        if not all(has_unbiased_out_of_bag(trial_spec, data) for trial_spec in trial_specs):
            raise InputError(
                "With these row or class weights, some rows are in nearly every bootstrap sample, so the search's `cv` "
                "cannot be `oob`. Set it to a number of folds."
            )
        splits = []
        folds = [TrialFold(data)]
    else:
        splits = make_folds(data, spec.cv, context.make_child("folds").make_rng())
        folds = [TrialFold(data.take(train), [data.take(test)]) for train, test in splits]
    refit_fraction = 1 / (1 + len(trial_specs) * len(folds))
    outcomes = score_trials(trial_specs, folds, spec.scoring, context.make_child("trials", 1 - refit_fraction))
    trials = _rank_trials(outcomes, spec.is_lower_better)
    best_index = _find_best_index(trials)
    refit_context = replace(context, progress_fraction=context.progress_fraction * refit_fraction)
    refit = refit_context.fit(trial_specs[best_index], data)
    details = {
        "scoring": spec.scoring,
        "best_params": trial_params[best_index],
        "best_score": trials[best_index]["score"],
        "trials": [{"params": params} | trial for params, trial in zip(trial_params, trials, strict=True)],
    }
    can_nest = splits and data.times is None
    # The out-of-bag predictions are omitted: they may have selected this trial, so their score would be biased.
    return ModelSelectionResult(
        refit.model,
        refit.importances,
        details=refit.details | details,
        selected_spec=refit.selected_spec if isinstance(refit, ModelSelectionResult) else trial_specs[best_index],
        predict_out_of_fold=partial(_run_nested_search, spec, trial_specs, data, splits) if can_nest else None,
    )


def _run_nested_search(
    spec: SearchSpec, specs: Sequence[BaseSpec], data: TrainingData, splits: list[TrainTestSplit], context: FitContext
) -> OutOfFoldPredictions:
    """Predict each outer fold with the one of `specs` that scores best on the other folds.

    A fit that excludes two folds serves the inner search of both, which halves the work.
    """
    assert spec.scoring is not None
    test_sets = [data.take(test) for _, test in splits]
    inner_folds = []
    outer_folds = []  # for each outcome of a trial, the outer fold whose search it belongs to
    for first, second in combinations(range(len(splits)), 2) if len(splits) > 2 else ():
        training_data = data.take(np.intersect1d(splits[first][0], splits[second][0]))
        inner_folds.append(TrialFold(training_data, [test_sets[first], test_sets[second]]))
        outer_folds += [second, first]
    outcomes = score_trials(specs, inner_folds, spec.scoring, context.make_child("trials", 0.95))

    def fit_best_trial(fold_index: int, fold_context: FitContext) -> Model:
        indices = [index for index, outer_fold in enumerate(outer_folds) if outer_fold == fold_index]
        inner_outcomes = [[trial_outcomes[index] for index in indices] for trial_outcomes in outcomes]
        best_index = _find_best_index(_rank_trials(inner_outcomes, spec.is_lower_better))
        return fold_context.fit(specs[best_index], data.take(splits[fold_index][0])).model

    models = context.make_child("winners", 0.05).map_tasks(fit_best_trial, range(len(splits)))
    return OutOfFoldPredictions.from_models(models, data, splits, context.thread_count)


def _summarize_trial(outcomes: list[TrialOutcome]) -> dict[str, Any]:
    """Return a trial's mean score, standard deviation, fold scores and first error message, as JSON."""
    error = next((outcome for outcome in outcomes if isinstance(outcome, str)), None)
    fold_scores = [outcome if isinstance(outcome, float) else None for outcome in outcomes]
    scores = np.array([score for score in fold_scores if score is not None])
    mean = std = None
    if len(scores) and not error:
        scale = np.abs(scores).max() or 1.0  # so that squares cannot overflow
        mean = float(scale * np.mean(scores / scale))
        std = float(scale * np.std(scores / scale))
    return {"score": mean, "std": std, "folds": fold_scores, "error": error}


def _rank_trials(outcomes: Sequence[list[TrialOutcome]], is_lower_better: bool) -> list[dict[str, Any]]:
    """Return each trial's summary with its `rank`: 1 for the best, equal for equal scores, None without a score."""
    trials = [_summarize_trial(trial_outcomes) for trial_outcomes in outcomes]
    sign = 1 if is_lower_better else -1
    losses = np.sort([sign * trial["score"] for trial in trials if trial["score"] is not None])
    for trial in trials:
        trial["rank"] = None if trial["score"] is None else int(np.searchsorted(losses, sign * trial["score"])) + 1
    return trials


def _find_best_index(trials: Sequence[dict[str, Any]]) -> int:
    """Return the index of the first best-ranked trial. Without scores, prefer a trial that did not fail."""
    sort_keys = [(trial["rank"] or np.inf, trial["error"] is not None) for trial in trials]
    return sort_keys.index(min(sort_keys))
