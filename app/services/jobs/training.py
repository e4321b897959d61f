"""Execution of a training job, from stored dataset to staged model. Only the training process imports this."""

import time
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from ... import tables
from ...analysis.artifacts import EvaluationArtifacts
from ...analysis.drift import DriftProfile
from ...analysis.evaluation.conformal import ConformalPredictor
from ...analysis.evaluation.options import Evaluation, find_out_of_bag_search
from ...analysis.explanations.background import make_background
from ...analysis.explanations.importances import ColumnMapping
from ...analysis.training import TrainingResult, train_and_evaluate
from ...db import blobs
from ...db.database import Database
from ...db.model_metadata import ModelMetadata, StoredDescription, StoredDetails, StoredEvaluation, StoredSummary
from ...db.rows import JobRow
from ...ensembles.core.context import FitContext
from ...ensembles.core.data import FeatureMatrix, TrainingData
from ...ensembles.specs import BaseSpec
from ...errors import WarningDetail
from ...inference.predictor import Predictor
from ...tables.detection.task_inference import Task
from ..datasets import datasets
from ..datasets.groups import compute_row_groups
from ..registry.artifacts import store_artifacts
from ..registry.models import StagedModel
from .jobs import JobRequest, is_task_inferred
from .split_detection import DetectedColumns, detect_split_columns

LOADING_FRACTION = 0.03  # of the job's progress


@dataclass(frozen=True)
class _TrainingInputs:
    """A job's resolved spec and encoded data."""

    spec: BaseSpec
    selection: tables.ColumnSelection
    training_set: tables.TrainingSet
    data: TrainingData
    evaluation: Evaluation  # including detected group and time columns
    group_names: list[str]  # empty without a group column
    warnings: list[WarningDetail]


def run_training_job(
    database: Database, row: JobRow, *, thread_count: int, on_progress: Callable[[float], None], scheduler: str | None
) -> StagedModel:
    """Train and evaluate the job's model, and write its blobs. `on_progress` receives progress increments."""
    started_at = time.monotonic()
    job = JobRequest.model_validate(row.request)
    inputs = _load_inputs(database, job, row.plan["task"])
    training_set, data = inputs.training_set, inputs.data
    on_progress(LOADING_FRACTION)

    context = FitContext(job.seed, thread_count, on_progress, progress_fraction=1 - LOADING_FRACTION)
    group = inputs.selection.group or inputs.evaluation.group
    time_column = inputs.selection.time or inputs.evaluation.time
    evaluation = inputs.evaluation.model_copy(update={"group": group, "time": time_column})
    columns = training_set.schema.feature_columns
    timed_spec = inputs.spec.with_elapsed_time(time.monotonic() - started_at)
    with _connect_executor(context, scheduler) as fit_context:
        result = train_and_evaluate(timed_spec, data, fit_context, evaluation, columns, full_analysis=True)

    file = _make_predictor(result, training_set, data, context).to_bytes(thread_count)
    selected_spec = None if result.spec is timed_spec else result.spec
    metadata = _build_metadata(job, inputs, result, selected_spec, len(file), time.monotonic() - started_at)
    artifacts = EvaluationArtifacts.from_training_result(result, data, training_set.row_indices, inputs.group_names)
    return StagedModel(
        name=job.name,
        dataset_id=job.dataset_id,
        file_blob=blobs.write_blob(database, [file]),
        artifacts_blob=store_artifacts(database, artifacts, thread_count),
        metadata=metadata,
    )


def _load_inputs(database: Database, job: JobRequest, planned_task: Task) -> _TrainingInputs:
    """Load and encode the job's dataset, and detect group and time columns. `planned_task` was fixed at submission."""
    table = datasets.load_dataset_table(database, dataset_id=job.dataset_id)
    selection = job.select_columns(table.profile)
    roles = job.roles
    if selection.task != planned_task or not is_task_inferred(selection):
        roles = replace(roles, task=planned_task)
        selection = tables.select_columns(table.profile, roles)
    training_set = tables.prepare_training_set(table, roles)
    # The profile counts a list or code column as one feature.
    feature_count = max(selection.feature_count, training_set.values.shape[1])
    spec, _ = job.make_plan(replace(selection, feature_count=feature_count))
    data = _make_training_data(training_set)
    evaluation = job.evaluation
    detected = DetectedColumns()
    if evaluation.method != "none" and evaluation.group is None and evaluation.time is None:
        allow_time = find_out_of_bag_search(spec) is None
        detected = detect_split_columns(table, selection, training_set, data, allow_time=allow_time)
    if evaluation.is_default:
        evaluation = Evaluation(group=detected.group, time=detected.time)
        if detected.group:
            del training_set, data  # keep only one matrix in memory
            training_set = tables.prepare_training_set(table, replace(roles, group=detected.group))
            data = _make_training_data(training_set)
        if detected.time:
            data = replace(data, times=table.columns[detected.time].get_values(training_set.row_indices))
    group = selection.group or evaluation.group
    group_names = compute_row_groups(table, group, training_set.row_indices).names if group else []
    warnings = [*training_set.warnings, *detected.make_warnings(job.evaluation)]
    return _TrainingInputs(spec, selection, training_set, data, evaluation, group_names, warnings)


def _build_metadata(
    job: JobRequest,
    inputs: _TrainingInputs,
    result: TrainingResult,
    selected_spec: BaseSpec | None,
    size_bytes: int,
    training_seconds: float,
) -> ModelMetadata:
    """Return the trained model's metadata. `selected_spec` is the spec that a `search` or `auto` selected, if any."""
    training_set = inputs.training_set
    classes = list(training_set.classes)
    checksum = None
    if result.held_out is not None:
        checksum = zlib.crc32(training_set.row_indices[result.held_out.row_indices].data)
    summary = StoredSummary(
        kind=inputs.spec.kind,
        task=training_set.task,
        target=inputs.selection.target,
        metrics=result.metrics,
        oob_score=result.oob_score,
    )
    description = StoredDescription(
        classes=classes or None,
        positive_class=classes[inputs.data.positive_index] if len(classes) == 2 else None,
        spec=inputs.spec.model_dump(mode="json"),
        oob_row_count=result.oob_row_count,
        feature_importances=result.feature_importances,
        importance_method=result.importance_method,
        permutation_importances=result.permutation_importances,
        features=list(training_set.schema.column_names),
        example=training_set.schema.get_example_row(),
        row_count=len(inputs.data),
        seed=job.seed,
        weight=job.weight,
        exclude=list(job.exclude),
        evaluation=StoredEvaluation(**inputs.evaluation.model_dump()),
        size_bytes=size_bytes,
        training_seconds=round(training_seconds, 3),
        warnings=[*inputs.warnings, *result.warnings],
        scored_rows_checksum=checksum,
    )
    if selected_spec is not None:
        specs = {"spec": selected_spec.model_dump(mode="json"), "requested_spec": description.spec}
        description = description.model_copy(update=specs)
    details = StoredDetails(
        fit_details=result.details, oob_curve=result.oob_curve, loss_increases=result.loss_increases
    )
    return ModelMetadata(summary, description, details)


def _make_training_data(training_set: tables.TrainingSet) -> TrainingData:
    return TrainingData.from_matrix(
        FeatureMatrix(training_set.values, training_set.category_counts),
        training_set.target,
        class_names=training_set.class_names,
        sample_weight=training_set.weight,
        groups=training_set.groups,
        times=training_set.times,
        positive_index=training_set.positive_index,
    )


def _connect_executor(context: FitContext, scheduler: str | None) -> AbstractContextManager[FitContext]:
    """Provide a context that runs fits on the Dask `scheduler`, or `context` itself if there is no scheduler."""
    if scheduler is None:
        return nullcontext(context)
    from ...ensembles.dask_executor import connect_cluster  # deferred: Dask is an optional dependency

    return connect_cluster(context, scheduler)


def _make_predictor(
    result: TrainingResult, training_set: tables.TrainingSet, data: TrainingData, context: FitContext
) -> Predictor:
    columns = ColumnMapping.from_feature_columns(training_set.schema.feature_columns)
    return Predictor(
        id="",
        model=result.model,
        schema=training_set.schema,
        classes=tuple(training_set.classes),
        class_names=data.class_names,
        background=make_background(result.model, data, columns, context.make_child("background").make_rng()),
        conformal=None if result.held_out is None else ConformalPredictor.from_held_out(result.held_out),
        profile=DriftProfile.from_values(training_set.values, training_set.category_counts).to_dict(),
        positive_index=data.positive_index,
        lower_bound=data.lower_bound,
    )
