"""Evaluation of a stored model on the labelled rows of any dataset."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ...analysis.evaluation.held_out import HeldOutPredictions, make_small_sample_warnings
from ...analysis.evaluation.unpredicted_classes import make_unpredicted_class_warnings
from ...arrays import BoolArray, FloatArray
from ...ensembles.core.data import FeatureMatrix, TrainingData
from ...ensembles.models.voting import ConstantModel
from ...errors import ErrorDetail, InputError, WarningDetail
from ...inference.predictor import Predictor
from ...json_types import Json
from ...tables import ColumnProfile, Table
from ...tables.encoding.cell_parsers import CategoryParser, IssueCollector
from ...tables.names import find_columns, format_count, format_list, match_names, quote_value
from ...tables.profile import ColumnRule
from ...tables.table import decode_value
from ..datasets import datasets
from ..datasets.dataset_rows import encode_dataset
from ..datasets.groups import compute_row_groups
from ..registry.artifacts import StoredModel, load_stored_model
from ..registry.process_state import ProcessState
from . import reports

_COST_LIMIT_FACTOR = 5  # an evaluation may cost this many times the limit of an explanation request
_MIN_SAMPLE_ROWS = 1000


class EvaluateRequest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    dataset_id: str
    target: str | None = Field(None, description="The column of true values. Defaults to the model's target.")
    weight: str | None = Field(None, description="Defaults to the model's weight column. Null weights rows equally.")
    include_training_rows: bool = Field(False, description="Also score rows and groups that the model trained on.")
    label: str | None = Field(None, description="The class to compute curves for.")


def evaluate_on_dataset(state: ProcessState, model_id: str, request: EvaluateRequest) -> Json:
    """Return the evaluation report on the requested dataset, or on a sample of it if the model is slow."""
    from ...analysis.explanations.cost import MAX_REQUEST_COST, estimate_prediction_cost

    predictor = state.get_predictor(model_id)
    model = load_stored_model(state.database, model_id)
    warnings: list[WarningDetail] = []
    data = _load_test_data(state, predictor, model, request, warnings)
    cost_per_row = estimate_prediction_cost(predictor.model, len(data.column_indices))
    max_row_count = min(
        _COST_LIMIT_FACTOR * MAX_REQUEST_COST // cost_per_row, reports.MAX_REPORT_CELLS // data.output_count
    )
    data = data.take(reports.sample_report_rows(len(data), max(_MIN_SAMPLE_ROWS, max_row_count), warnings))
    warnings += make_small_sample_warnings(len(data))

    predictions = predictor.predict(data.matrix.values, state.thread_count)
    held_out = HeldOutPredictions.from_predictions(data, predictions)
    if predictor.threshold is not None:
        held_out = replace(held_out, thresholded_classes=predictor.select_class_indices(predictions))
    warnings += make_unpredicted_class_warnings(held_out, predictor.class_names)
    artifacts = model.artifacts
    baseline = ConstantModel.from_data(data).prediction if artifacts is None else artifacts.baseline_prediction
    report = reports.build_evaluation_report(model, held_out, baseline, data.row_indices, request.label)
    return {"dataset_id": request.dataset_id, "method": "dataset", "warnings": warnings, **report}


def _load_test_data(
    state: ProcessState,
    predictor: Predictor,
    model: StoredModel,
    request: EvaluateRequest,
    warnings: list[WarningDetail],
) -> TrainingData:
    """Return the dataset's encoded rows that can be scored. This and the functions below append to `warnings`."""
    table = datasets.load_dataset_table(state.database, dataset_id=request.dataset_id)
    target = _read_target(table, request.target or model.summary.target, predictor, warnings)
    weights = _read_weights(table, request, model, ~np.isnan(target), warnings)
    group_column = _match_column(table, model.description.evaluation.group)
    groups = None if group_column is None else compute_row_groups(table, group_column)
    del table  # frees its memory before the rows are encoded
    values, encoding_warnings = encode_dataset(state.database, dataset_id=request.dataset_id, schema=predictor.schema)
    warnings += [warning for warning in encoding_warnings if warning.code != "extra_column"]
    data = TrainingData.from_matrix(
        FeatureMatrix(values, predictor.schema.category_counts),
        target,
        class_names=predictor.class_names,
        sample_weight=weights,
        groups=groups.group_indices if groups else None,
        positive_index=predictor.positive_index,
    )
    data = _exclude_training_rows(data, model, request, warnings)
    if groups is None or model.artifacts is None:
        return data
    is_training_group = model.artifacts.fingerprints.match_groups(groups.names) & list(map(bool, groups.names))
    return _exclude_training_groups(data, is_training_group[groups.group_indices[data.row_indices]], request, warnings)


def _get_column_profile(table: Table, name: str, field: str) -> ColumnProfile:
    """Return the profile of the column `name`, or raise `InputError` for the request's `field`."""
    (matched_name,) = find_columns([name], list(table.columns), field)
    return next(column for column in table.profile.columns if column.name == matched_name)


def _match_column(table: Table, name: str | None) -> str | None:
    """Return the table's spelling of the column `name`, or None if it has no such column."""
    return None if name is None else next(iter(match_names([name], table.columns)[name]), None)


def _read_numbers(table: Table, profile: ColumnProfile, field: str) -> FloatArray:
    if profile.type != "number":
        message = f"The `{field}` column {quote_value(profile.name)} must hold numbers, but has type {profile.type}."
        raise InputError(ErrorDetail(message, field=field, column=profile.name))
    return table.columns[profile.name].get_values()


def _get_percentage_scale(rule: ColumnRule, predictor: Predictor) -> float:
    """Return the factor from a dataset's target to the model's scale: `12%` is 12 in reader version 1, else 0.12."""
    is_fraction = bool(rule.unit_exponents)
    if rule.unit != "%" or is_fraction == (predictor.schema.reader_version > 1):
        return 1.0
    return 100.0 if is_fraction else 0.01


def _read_target(table: Table, name: str, predictor: Predictor, warnings: list[WarningDetail]) -> FloatArray:
    """Return target values or class indices, (n_rows,), with NaN for a missing value or an unknown class."""
    profile = _get_column_profile(table, name, "target")
    if profile.missing == len(table):
        message = f"The `target` column {quote_value(profile.name)} is missing in every row."
        raise InputError(ErrorDetail(message, field="target"))
    if profile.missing:
        message = f"The report excludes {format_count(profile.missing, 'row')} with a missing target."
        warnings.append(WarningDetail("rows_without_target", message, profile.name))
    if not predictor.classes:
        return _read_numbers(table, profile, "target") * _get_percentage_scale(profile.rule, predictor)

    column = table.columns[profile.name]
    distinct_values, value_indices = np.unique(column.get_values(), return_inverse=True)
    labels = [None if np.isnan(value) else decode_value(value, column, profile) for value in distinct_values.tolist()]
    parser = CategoryParser(name, ColumnRule(), True, frozenset())
    parser.categories = predictor.classes
    codes = np.array([parser.parse_cell(label, IssueCollector()) for label in labels])
    is_unknown = codes == len(predictor.classes)
    if is_unknown.any():
        unknown_labels = [labels[index] for index in np.flatnonzero(is_unknown)]
        summary = f"The model has no class {format_list(unknown_labels, 10)}."
        unknown_count = int(is_unknown[value_indices].sum())
        if 2 * unknown_count >= len(table) - profile.missing:
            message = f"{summary} Its classes are {format_list(predictor.class_names, 20)}."
            raise InputError(ErrorDetail(message, field="target", column=profile.name))
        message = f"{summary} The report excludes {format_count(unknown_count, 'such row')}."
        warnings.append(WarningDetail("unknown_labels", message, profile.name))
    return np.where(is_unknown, np.nan, codes)[value_indices]


def _read_weights(
    table: Table, request: EvaluateRequest, model: StoredModel, has_target: BoolArray, warnings: list[WarningDetail]
) -> FloatArray:
    """Return the row weights, (n_rows,), with 0 for a row without a target."""
    name = request.weight
    training_name = model.description.weight
    if training_name and "weight" not in request.model_fields_set:
        name = _match_column(table, training_name)
        if name is None:
            message = f"The model's weight column {quote_value(training_name)} is absent, so rows are weighted equally."
            warnings.append(WarningDetail("weights_absent", message, training_name))
    if name is None:
        return has_target.astype(np.float64)
    weights = np.where(has_target, _read_numbers(table, _get_column_profile(table, name, "weight"), "weight"), 0)
    if not (weights >= 0).all() or not weights.any():
        message = f"The `weight` column {quote_value(name)} must be at least 0 in every row, and above 0 in some."
        raise InputError(ErrorDetail(message, field="weight", column=name))
    return weights


def _exclude_training_rows(
    data: TrainingData, model: StoredModel, request: EvaluateRequest, warnings: list[WarningDetail]
) -> TrainingData:
    """Return `data` without the model's training rows, unless `request` includes them or they match by chance."""
    if model.artifacts is None:
        message = "An imported model's training rows are unknown. If this dataset has any, the metrics are optimistic."
        warnings.append(WarningDetail("training_rows_unknown", message))
        return data
    if request.dataset_id == model.row.dataset_id:
        is_training_row = np.isin(data.row_indices, model.artifacts.dataset_row_indices)
        is_significant = True
    else:
        is_training_row, is_significant = model.artifacts.fingerprints.match_rows(data.matrix.values, data.target)
    if not is_training_row.any():
        return data
    overlap = f"{int(is_training_row.sum()):,} of the {format_count(len(data), 'row')}"
    if not is_significant:
        message = f"{overlap} equal a training row. Training rows duplicate each other as often, so they are scored."
        warnings.append(WarningDetail("rows_equal_training_rows", message))
        return data
    if request.include_training_rows:
        message = f"The model trained on {overlap}, so the metrics are optimistic."
        warnings.append(WarningDetail("training_rows_scored", message))
        return data
    if is_training_row.all():
        message = (
            "The model trained on every one of these rows, so the metrics would be optimistic. Its `evaluation` "
            "report uses held-out rows. To score them anyway, set `include_training_rows`."
        )
        raise InputError(ErrorDetail(message, field="dataset_id"))
    message = f"The model trained on {overlap}. The report excludes them."
    warnings.append(WarningDetail("training_rows_left_out", message))
    return data.take(~is_training_row)


def _exclude_training_groups(
    data: TrainingData, is_in_training_group: BoolArray, request: EvaluateRequest, warnings: list[WarningDetail]
) -> TrainingData:
    """Return the rows of new groups, which a job with a `group` is evaluated on, unless `request` includes all."""
    if not is_in_training_group.any():
        return data
    overlap = f"{int(is_in_training_group.sum()):,} of the {format_count(len(data), 'row')}"
    summary = f"{overlap} belong to groups that the model trained on"
    if request.include_training_rows:
        message = f"{summary}, so the metrics are optimistic for new groups."
        warnings.append(WarningDetail("training_groups_scored", message))
        return data
    if is_in_training_group.all():
        message = f"{summary}, so the metrics would be optimistic. To score them anyway, set `include_training_rows`."
        raise InputError(ErrorDetail(message, field="dataset_id"))
    warnings.append(WarningDetail("training_groups_left_out", f"{summary}. The report excludes them."))
    return data.take(~is_in_training_group)
