"""A whole training job: the final fit on all rows, and its evaluation on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..arrays import FloatArray, IntArray
from ..ensembles.core.context import FitContext
from ..ensembles.core.data import TrainingData
from ..ensembles.core.model import FitResult, Model
from ..ensembles.core.threads import parallel_map
from ..ensembles.model_selection.metrics import finite_or_none
from ..ensembles.model_selection.results import ModelSelectionResult, OutOfFoldPredictions
from ..ensembles.model_selection.splits import TrainTestSplit, make_folds, make_holdout_split
from ..ensembles.models.voting import ConstantModel
from ..ensembles.solvers.bag_design import has_unbiased_out_of_bag
from ..ensembles.specs import BaseSpec
from ..errors import WarningDetail
from .evaluation.confidence_intervals import summarize_scores
from .evaluation.duplicates import find_duplicates, group_duplicates, make_duplicate_warnings
from .evaluation.held_out import HeldOutPredictions, compute_oob_curve, make_small_sample_warnings
from .evaluation.options import Evaluation, EvaluationMethod
from .evaluation.unpredicted_classes import make_unpredicted_class_warnings
from .explanations.importances import ColumnMapping
from .fold_evaluation import TYPICAL_PREDICTION_COUNT, EvaluationResult, FoldEvaluator, FoldResult
from .members.predictions import MemberPredictions

_MAX_CONCURRENT_FIT_ROWS = 100_000  # on larger tables the fits of a job run one at a time, to bound memory
_SUMMARY_PROGRESS = 0.05


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    spec: BaseSpec  # for a search or `auto`, the selected spec
    metrics: dict[str, Any] | None  # method, rows, the scores, `headline`, and `baseline` with the same scores
    oob_score: float | None
    oob_row_count: int | None
    oob_curve: list[dict[str, Any]] | None  # n_estimators, score, loss and rows
    feature_importances: dict[str, float] | None
    importance_method: Literal["impurity", "permutation"] | None
    permutation_importances: dict[str, float] | None
    loss_increases: dict[str, float | None] | None  # `permutation_importances` before normalization
    details: dict[str, Any]
    baseline_prediction: FloatArray  # (n_outputs,)
    held_out: HeldOutPredictions | None  # the source of `metrics`
    out_of_bag: HeldOutPredictions | None  # the same object as `held_out` when the method is oob
    member_predictions: MemberPredictions | None
    member_sample_indices: IntArray | None  # the index in `held_out` of each row of `member_predictions`
    groups: IntArray | None  # what the splits kept whole: the job's groups, or sets of duplicate rows
    warnings: list[WarningDetail]


def train_and_evaluate(
    spec: BaseSpec,
    data: TrainingData,
    context: FitContext,
    evaluation: Evaluation | None = None,
    feature_columns: Sequence[str] | None = None,
    final_fit: FitResult | None = None,
    *,
    full_analysis: bool = False,
) -> TrainingResult:
    """Fit a resolved spec on all rows and evaluate it.

    `feature_columns` names the original column of each feature. `final_fit` is an existing fit on all rows to reuse.
    `full_analysis` adds duplicate detection, member predictions, and permutation importances for tree models.
    """
    evaluation = evaluation or Evaluation()
    feature_columns = feature_columns or [f"x{index}" for index in range(data.table.values.shape[1])]
    columns = ColumnMapping.from_feature_columns(feature_columns)
    duplicate_ids = find_duplicates(data) if full_analysis else None
    data = group_duplicates(data, duplicate_ids)
    method = evaluation.resolve_method(spec, data)
    splits, is_subsampled = _make_splits(method, evaluation, data, context.make_child("splits").make_rng())
    evaluator = FoldEvaluator(data, columns, 1 / (len(splits) or 1), full_analysis)
    nested_progress = 0.5 if method == "nested" and spec.kind == "search" else 0.0
    fit_progress = (1 - _SUMMARY_PROGRESS - nested_progress) * context.progress_fraction
    fit, folds = _run_fits(spec, splits, evaluator, final_fit, replace(context, progress_fraction=fit_progress))

    final_spec = fit.selected_spec if isinstance(fit, ModelSelectionResult) else spec
    out_of_bag, oob_curve = _score_out_of_bag(fit, data)
    if oob_curve and method != "oob" and not has_unbiased_out_of_bag(final_spec, data):
        oob_curve = []  # the scores would omit the heaviest rows, which are in nearly every bag
    if method == "oob" and out_of_bag is not None:
        folds = [evaluator.evaluate_out_of_bag(fit, out_of_bag, context.make_child("importances"))]
    elif method == "nested" and isinstance(fit, ModelSelectionResult) and fit.predict_out_of_fold is not None:
        out_of_fold = fit.predict_out_of_fold(context.make_child("evaluation", nested_progress))
        splits = out_of_fold.splits
        method = "cv" if len(splits) > 1 else "holdout"
        folds = _evaluate_nested_folds(out_of_fold, evaluator, context.make_child("importances"))

    result = EvaluationResult.from_folds(folds)
    baseline_prediction = _compute_baseline_prediction(data, splits)
    metrics = None
    if result.held_out is not None:
        metrics = _summarize_metrics(method, result.held_out, splits, baseline_prediction)
        metrics |= evaluation.model_dump(include={"group", "time"}, exclude_none=True)
    impurity_importances = permutation_importances = loss_increases = None
    if fit.importances is not None:
        impurity_importances = columns.normalize_importances(columns.sum_by_column(fit.importances))
    if result.loss_increases is not None:
        permutation_importances = columns.normalize_importances(result.loss_increases)
        loss_increases = dict(zip(columns.names, map(finite_or_none, result.loss_increases), strict=True))
    member_predictions = result.member_predictions
    if member_predictions and method == "oob":
        member_predictions = replace(member_predictions, learning_curve=oob_curve)

    context.advance_progress(_SUMMARY_PROGRESS)
    return TrainingResult(
        model=fit.model,
        spec=final_spec,
        metrics=metrics,
        oob_score=oob_curve[-1]["score"] if oob_curve else None,
        oob_row_count=oob_curve[-1]["rows"] if oob_curve else None,
        oob_curve=oob_curve or None,
        feature_importances=impurity_importances or permutation_importances,
        importance_method="impurity" if impurity_importances else "permutation" if permutation_importances else None,
        permutation_importances=permutation_importances,
        loss_increases=loss_increases,
        details=fit.details,
        baseline_prediction=baseline_prediction,
        held_out=result.held_out,
        out_of_bag=out_of_bag,
        member_predictions=member_predictions,
        member_sample_indices=result.member_sample_indices,
        groups=data.groups,
        warnings=[
            *_make_metric_warnings(method, metrics, is_subsampled),
            *make_duplicate_warnings(duplicate_ids, data, result.held_out),
            *make_unpredicted_class_warnings(result.held_out, data.class_names),
        ],
    )


def _make_splits(
    method: EvaluationMethod, evaluation: Evaluation, data: TrainingData, generator: np.random.Generator
) -> tuple[list[TrainTestSplit], bool]:
    """Return the splits that need a fit of their own, and whether their training rows are subsampled."""
    if method == "cv":
        return make_folds(data, evaluation.folds or 5, generator), False
    split = make_holdout_split(data, evaluation.holdout or 0.2, generator) if method == "holdout" else None
    if split is None:
        return [], False
    train_indices, test_indices = split
    fraction = evaluation.get_training_fraction(data.take(train_indices))
    if fraction < 1:
        train_indices = train_indices[generator.random(len(train_indices)) < fraction]
    return [(train_indices, test_indices)], fraction < 1


def _run_fits(
    spec: BaseSpec,
    splits: list[TrainTestSplit],
    evaluator: FoldEvaluator,
    final_fit: FitResult | None,
    context: FitContext,
) -> tuple[FitResult, list[FoldResult]]:
    """Return the final fit, which uses the job's seed, and each split's result. Fold models are discarded."""
    data = evaluator.data
    max_local_fits = context.thread_count if len(data) <= _MAX_CONCURRENT_FIT_ROWS else 1
    concurrency = min(len(splits) + 1, max(context.max_concurrent_tasks, max_local_fits))
    total_row_count = len(data) + sum(len(train_indices) for train_indices, _ in splits)
    context = replace(context, thread_count=math.ceil(context.thread_count / concurrency))

    def run_fit(fold_index: int | None) -> FitResult | FoldResult:
        if fold_index is None:
            progress_fraction = context.progress_fraction * len(data) / total_row_count
            return final_fit or replace(context, progress_fraction=progress_fraction).fit(spec, data)
        training_data, test_data = map(data.take, splits[fold_index])
        fold_context = context.make_child(f"evaluation/{fold_index}", len(training_data) / total_row_count)
        fit = fold_context.fit(spec, training_data)
        held_out = HeldOutPredictions.from_model(fit.model, test_data, fold_index, context.thread_count)
        return evaluator.evaluate_fold(
            fit.model,
            _clip_held_out(held_out, data),
            test_data,
            fold_context.make_child("importances"),
            has_impurity_importances=fit.importances is not None,
        )

    fit, *folds = parallel_map(run_fit, [None, *range(len(splits))], concurrency)
    assert isinstance(fit, FitResult)
    return fit, [fold for fold in folds if isinstance(fold, FoldResult)]


def _evaluate_nested_folds(
    out_of_fold: OutOfFoldPredictions, evaluator: FoldEvaluator, context: FitContext
) -> list[FoldResult]:
    """Evaluate the fold models of a search or `auto`, within what remains of its time limit."""
    budget_fraction = min(1, out_of_fold.prediction_row_budget / TYPICAL_PREDICTION_COUNT)
    evaluator = replace(evaluator, budget_fraction=budget_fraction / len(out_of_fold.splits))
    test_data = evaluator.data.take(out_of_fold.row_indices)
    held_out = HeldOutPredictions.from_predictions(test_data, out_of_fold.predictions, out_of_fold.member_predictions)
    held_out = _clip_held_out(replace(held_out, fold_indices=out_of_fold.fold_indices), evaluator.data)
    fold_indices = np.unique(out_of_fold.fold_indices).tolist()
    threads_per_fold = max(1, context.thread_count // len(fold_indices))

    def evaluate_fold(fold_index: int) -> FoldResult:
        indices = np.flatnonzero(out_of_fold.fold_indices == fold_index)
        fold_context = replace(context.make_child(fold_index), thread_count=threads_per_fold)
        model = out_of_fold.fold_models[fold_index]
        return evaluator.evaluate_fold(model, held_out.take(indices), test_data.take(indices), fold_context)

    return parallel_map(evaluate_fold, fold_indices, context.thread_count)


def _clip_held_out(held_out: HeldOutPredictions, root_data: TrainingData) -> HeldOutPredictions:
    """Clip predictions as served ones are. The bound is the whole table's, since a fold may lack its negative rows."""
    if (lower_bound := root_data.lower_bound) is None:
        return held_out
    members = {name: np.maximum(predictions, lower_bound) for name, predictions in held_out.member_predictions.items()}
    return replace(held_out, predictions=np.maximum(held_out.predictions, lower_bound), member_predictions=members)


def _score_out_of_bag(fit: FitResult, data: TrainingData) -> tuple[HeldOutPredictions | None, list[dict[str, Any]]]:
    """Return the fit's clipped out-of-bag predictions, if it has any, and their learning curve."""
    if fit.predict_out_of_bag is None:
        return None, []
    stages = fit.predict_out_of_bag()
    if (lower_bound := data.lower_bound) is not None:
        stages = (replace(stage, predictions=np.maximum(stage.predictions, lower_bound)) for stage in stages)
    return compute_oob_curve(stages, data)


def _compute_baseline_prediction(data: TrainingData, splits: list[TrainTestSplit]) -> FloatArray:
    """Return the class frequencies, or the mean target, of the rows that the evaluated models trained on."""
    is_training_row = np.full(len(data), not splits)
    for train_indices, _ in splits:
        is_training_row[train_indices] = True
    return ConstantModel.from_data(data if is_training_row.all() else data.take(is_training_row)).prediction


def _summarize_metrics(
    method: EvaluationMethod, held_out: HeldOutPredictions, splits: list[TrainTestSplit], baseline: FloatArray
) -> dict[str, Any]:
    """Return the model's `metrics` JSON. `baseline` is the constant prediction to compare with, (n_outputs,)."""
    metrics: dict[str, Any] = {"method": method, "rows": len(held_out)}
    if method == "cv":
        metrics["folds"] = len(splits)
    elif method == "holdout":
        metrics["trained_rows"] = len(splits[0][0])
    return metrics | summarize_scores(held_out, baseline)


def _make_metric_warnings(
    method: EvaluationMethod, metrics: dict[str, Any] | None, is_subsampled: bool
) -> list[WarningDetail]:
    """Return a warning if the requested metrics are absent, from few rows, or from a fit on a sample."""
    if method == "none":
        return []
    if metrics is None:
        message = "The model has no metrics: there are too few rows, groups or distinct times for a test set."
        return [WarningDetail("not_evaluated", message)]
    if is_subsampled:
        message = (
            f"The metrics come from a fit on a sample of {metrics['trained_rows']:,} rows. The model is trained on all "
            "rows, and is probably slightly better. For a closer estimate, set `evaluation.method` to 'holdout'."
        )
        return [WarningDetail("scored_on_sample", message)]
    return make_small_sample_warnings(metrics["rows"])
