"""The evaluation, member and importance reports of a stored model, from its held-out predictions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import orjson

from ...analysis.artifacts import EvaluationArtifacts
from ...analysis.evaluation import curves
from ...analysis.evaluation.confidence_intervals import (
    CLASSIFICATION_METRICS,
    REGRESSION_METRICS,
    Metric,
    choose_headline_metric,
    summarize_scores,
)
from ...analysis.evaluation.held_out import HeldOutPredictions, sample_indices
from ...analysis.evaluation.unpredicted_classes import make_unpredicted_class_warnings
from ...analysis.members import member_report
from ...analysis.members.predictions import MemberPredictions
from ...arrays import FloatArray, IntArray
from ...db.database import Database
from ...errors import ConflictError, ErrorDetail, InputError, WarningDetail
from ...json_types import Json
from ...tables.names import format_list
from ...tables.parsing.categories import format_label
from ..registry import refs
from ..registry.artifacts import StoredModel, load_stored_model
from ..registry.process_state import ProcessState
from .inspection import get_member

MAX_REPORT_CELLS = 20_000_000  # rows times classes
_MAX_CURVE_CLASSES = 20
_REPEATED_WARNING_CODES = ("few_rows_scored", "scored_on_sample")  # training warnings that also apply to a report


def render_report_json(state: ProcessState, build_report: Callable[..., Json], *arguments: object) -> bytes:
    """Build and serialize a report in a worker process, since serializing a large one would block the event loop."""
    return orjson.dumps(build_report(state, *arguments), option=orjson.OPT_SERIALIZE_NUMPY)


def build_held_out_report(state: ProcessState, model_id: str, label: str | None) -> Json:
    """Return the evaluation report on the model's held-out rows. `label` selects the class to compute curves for."""
    model = load_stored_model(state.database, model_id)
    if label is None and (imported_report := model.find_imported_report("evaluation")):
        return imported_report
    artifacts, held_out = model.require_held_out()
    warnings = [warning for warning in model.description.warnings if warning.code in _REPEATED_WARNING_CODES]
    warnings += make_unpredicted_class_warnings(held_out, _format_class_names(model))
    max_row_count = MAX_REPORT_CELLS // held_out.predictions.shape[1]
    held_out = held_out.take(sample_report_rows(len(held_out), max_row_count, warnings))
    dataset_row_indices = artifacts.dataset_row_indices[held_out.row_indices]
    report = build_evaluation_report(model, held_out, artifacts.baseline_prediction, dataset_row_indices, label)
    return {"dataset_id": model.row.dataset_id, "method": model.evaluation_method, "warnings": warnings, **report}


def sample_report_rows(row_count: int, max_row_count: int, warnings: list[WarningDetail]) -> IntArray:
    """Return up to `max_row_count` row indices, and append a warning if they are a sample."""
    if row_count > max_row_count:
        message = f"This report uses a sample of {max_row_count:,} of the {row_count:,} rows."
        warnings.append(WarningDetail("scored_on_sample", message))
    return sample_indices(row_count, max_row_count)


def build_evaluation_report(
    model: StoredModel,
    held_out: HeldOutPredictions,
    baseline_prediction: FloatArray,
    dataset_row_indices: IntArray,
    label: str | None,
) -> Json:
    """Return the metrics of `held_out` with its curves or residuals. `dataset_row_indices` has shape (n_rows,)."""
    classes, threshold = model.description.classes, model.description.threshold
    curve_classes = _select_curve_classes(held_out, _format_class_names(model), label)
    summary = summarize_scores(held_out, baseline_prediction)
    report = {
        "model_id": model.row.id,
        "task": model.summary.task,
        "rows": len(held_out),
        "headline": summary.pop("headline"),
        "baseline": summary.pop("baseline"),
        "metrics": summary,
        "classes": classes,
        "positive_class": model.description.positive_class,
        "threshold": threshold,
        **dict.fromkeys(("confusion_matrix", "per_class", "curves", "residuals")),
    }
    if not classes:
        return report | {"residuals": curves.summarize_residuals(held_out, dataset_row_indices)}
    confusion_matrix = curves.compute_confusion_matrix(held_out)
    class_metrics = curves.compute_class_metrics(held_out, confusion_matrix)
    thresholds = {held_out.positive_index: threshold}
    return report | {
        "confusion_matrix": confusion_matrix.tolist(),
        "per_class": [{"label": classes[index], **metrics} for index, metrics in enumerate(class_metrics)],
        "curves": [
            {"label": classes[index], **curves.compute_class_curves(held_out, index, thresholds.get(index))}
            for index in curve_classes
        ],
    }


def _format_class_names(model: StoredModel) -> list[str]:
    return list(map(format_label, model.description.classes or ()))


def _select_curve_classes(held_out: HeldOutPredictions, class_names: list[str], label: str | None) -> list[int]:
    """Return the index of `label`, of the positive class, or of the most frequent classes, if they have curves."""
    if label is not None and label not in class_names:
        hint = f"Its classes are {format_list(class_names, 20)}." if class_names else "It is a regression model."
        raise InputError(ErrorDetail(f"`label` is not a class of the model. {hint}", field="label", value=label[:100]))
    if not class_names:
        return []
    row_counts = np.bincount(held_out.labels, minlength=len(class_names))
    if label is not None:
        indices = [class_names.index(label)]
    elif len(class_names) == 2:
        indices = [held_out.positive_index]
    else:
        indices = sorted(np.argsort(-row_counts, kind="stable")[:_MAX_CURVE_CLASSES].tolist())
    return [index for index in indices if 0 < row_counts[index] < len(held_out)]


def build_member_report(state: ProcessState, model_id: str, path: tuple[str, ...], metric: Metric | None) -> Json:
    """Return the report on the members of the submodel at `path`, compared by `metric` or the headline metric."""
    model = load_stored_model(state.database, model_id)
    if not path and metric is None and (imported_report := model.find_imported_report("members")):
        return imported_report
    artifacts, held_out = model.require_held_out()
    valid_metrics = CLASSIFICATION_METRICS if held_out.class_count else REGRESSION_METRICS
    if metric is not None and metric not in valid_metrics:
        message = f"For this model, `metric` must be one of {format_list(valid_metrics)}."
        raise InputError(ErrorDetail(message, field="metric", value=metric))
    ensemble, members = _select_submodel_predictions(artifacts, held_out, path)
    metric = metric or choose_headline_metric(ensemble)
    report = member_report.build_member_report(
        ensemble, members, artifacts.baseline_prediction, metric, full_held_out=None if path else held_out
    )
    report["positive_class"] = model.description.positive_class
    return {"model_id": model_id, "member": path, "method": model.evaluation_method, **report}


def _select_submodel_predictions(
    artifacts: EvaluationArtifacts, held_out: HeldOutPredictions, path: tuple[str, ...]
) -> tuple[HeldOutPredictions, MemberPredictions]:
    """Return the predictions of the submodel at `path`, and those of its members on the same rows."""
    node = artifacts.member_predictions
    assert node is not None
    assert artifacts.member_sample_indices is not None
    if held_out.member_predictions and not path:  # the root's named members have predictions for all rows
        member_count = len(held_out.member_predictions)
        sample = held_out.sample_rows(member_report.get_max_row_count(member_count, held_out.predictions.shape[1]))
        members = {name: MemberPredictions(predictions) for name, predictions in sample.member_predictions.items()}
        weights = node.member_weights
        if weights is not None:
            weights = weights[list(map(list(node.members).index, members))].mean(axis=1, keepdims=True)
        return sample, replace(node, members=members, member_weights=weights)
    sample = held_out.take(artifacts.member_sample_indices)
    if not path:
        return sample, node
    for name in path:
        node = get_member(name, node.members)
    row_indices = np.flatnonzero(~np.isnan(node.predictions[:, 0]))
    if not len(row_indices):
        raise ConflictError(f"The member {path[-1]!r} trained on every sampled row, so it has no held-out predictions.")
    return sample.with_predictions(node.predictions).take(row_indices), node.take(row_indices)


def build_importance_report(database: Database, *, ref: str) -> Json:
    """Return each column's permutation and impurity importance, most important first."""
    with database.begin_read() as session:
        row = refs.get_model_row(session, ref)
        description = row.description
        loss_increases = row.details.loss_increases or {}
    impurity = (description.feature_importances or {}) if description.importance_method == "impurity" else {}
    permutation = description.permutation_importances or {}
    if not impurity and not permutation:
        raise ConflictError("This model has no importances, as no rows were held out. Train it with an `evaluation`.")
    names = sorted(description.features, key=lambda name: (-permutation.get(name, 0), -impurity.get(name, 0)))
    columns = [
        {
            "column": name,
            "permutation": permutation.get(name),
            "error_rise": loss_increases.get(name),
            "impurity": impurity.get(name),
        }
        for name in names
    ]
    return {"model_id": row.id, "columns": columns}
