"""Conversion of a table and a job's column roles to training arrays and an input schema."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from ...arrays import Array, FloatArray, IntArray
from ...errors import WarningDetail
from ..detection.cell_structure import CellStructure, ListStructure, detect_cell_structure
from ..detection.positive_class import choose_positive_index
from ..detection.roles import ColumnRoles, get_date_parts, make_column_error, select_columns, select_features
from ..detection.task_inference import Task
from ..limits import MAX_MAGNITUDE
from ..names import format_count, normalize_name
from ..parallel import process_columns
from ..parsing.categories import Label, format_label, to_json_number
from ..parsing.dates import DATE_PARTS
from ..profile import ColumnProfile
from ..table import Column, Table, decode_value
from .cell_parsers import IssueCollector
from .expansion_fitting import compute_item_limit, fit_code_expansion, fit_list_expansion
from .expansions import write_expanded_features
from .input_columns import InputColumn, make_missing_keys
from .leaks import find_target_leaks
from .schema import InputSchema


@dataclass(frozen=True)
class TrainingSet:
    """The rows that have a target and a nonzero weight. Arrays are (n_rows,) unless noted."""

    values: FloatArray  # (n_rows, n_features), in Fortran order
    target: FloatArray  # values, or indices into `classes`
    task: Task
    classes: tuple[Label, ...]
    weight: FloatArray | None
    groups: IntArray | None
    times: FloatArray | None
    row_indices: IntArray  # into the table
    schema: InputSchema
    warnings: list[WarningDetail]
    positive_index: int  # index in `classes` of the positive class; used only with two classes

    @property
    def category_counts(self) -> IntArray:
        return self.schema.category_counts

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(map(format_label, self.classes))


def prepare_training_set(table: Table, roles: ColumnRoles) -> TrainingSet:
    """Encode `table` for training, or raise an `InputError` if `roles` are invalid for it."""
    selection = select_columns(table.profile, roles)
    profiles = {profile.name: profile for profile in table.profile.columns}
    target_profile = profiles[selection.target]
    target_column = table.columns[selection.target]
    warnings = list(selection.warnings)
    target = target_column.get_values()
    is_used = ~np.isnan(target)

    def get_required_values(name: str, field: str) -> FloatArray:
        values = table.columns[name].get_values()
        if missing_count := int(np.isnan(values[is_used]).sum()):
            reason = f"is missing in {format_count(missing_count, 'row')}, but every row needs a value."
            raise make_column_error(profiles[name], field, reason)
        return values

    weight = get_required_values(selection.weight, "weight") if selection.weight else None
    zero_weight_count = 0 if weight is None else int((weight[is_used] == 0).sum())
    if zero_weight_count:
        is_used &= weight != 0
        message = f"Training excludes {format_count(zero_weight_count, 'row')} with a weight of 0."
        warnings.append(WarningDetail("rows_without_weight", message, selection.weight))
    rows = slice(None) if is_used.all() else np.flatnonzero(is_used)
    target = target[rows]
    if not len(target) or target.min() == target.max():
        raise make_column_error(target_profile, "weight", "has fewer than two values in the rows with nonzero weight.")

    classes: tuple[Label, ...] = ()
    if selection.task == "classification":
        class_values = np.unique(target)
        classes = tuple(decode_value(value, target_column, target_profile) for value in class_values.tolist())
        if target_profile.rule.quoted:
            classes = tuple(map(format_label, classes))
        target = np.searchsorted(class_values, target).astype(np.float64)
    values, schema = _encode_features(table, [profiles[name] for name in selection.features], rows, selection.target)
    groups = None
    if selection.group:
        groups = np.unique(table.columns[selection.group].get_values(rows), return_inverse=True)[1].astype(np.int64)
    return TrainingSet(
        values=values,
        target=target,
        task=selection.task,
        classes=classes,
        weight=None if weight is None else weight[rows],
        groups=groups,
        times=get_required_values(selection.time, "evaluation.time")[rows] if selection.time else None,
        row_indices=np.flatnonzero(is_used),
        schema=schema,
        warnings=warnings + find_target_leaks(values, schema, target, is_classification=bool(classes)),
        positive_index=choose_positive_index(classes, target, roles.positive_class),
    )


def prepare_features(table: Table) -> tuple[FloatArray, InputSchema, list[WarningDetail]]:
    """Return the matrix, (n_rows, n_features), the schema and the warnings for a table without a target column."""
    profiles, warnings = select_features(table.profile.columns)
    return *_encode_features(table, profiles, slice(None), None), warnings


def _encode_features(
    table: Table, profiles: list[ColumnProfile], rows: Array | slice, target_name: str | None
) -> tuple[FloatArray, InputSchema]:
    inputs = [_make_input_column(profile, table.columns[profile.name], rows) for profile in profiles]
    options = table.profile.reading
    missing_keys = make_missing_keys(options.missing)
    row_count = len(table) if isinstance(rows, slice) else len(rows)
    reader_version = options.reader_version or 1
    structures = _detect_structures(table, profiles) if reader_version > 1 else {}
    item_limit = compute_item_limit(row_count, sum(isinstance(value, ListStructure) for value in structures.values()))
    for input_column in inputs:
        if structure := structures.get(input_column.name):
            _fit_expansion(input_column, table.columns[input_column.name], rows, structure, missing_keys, item_limit)
    offsets = list(accumulate((len(input_column.get_features()) for input_column in inputs), initial=0))
    matrix = np.empty((row_count, offsets[-1]), order="F")

    def encode_column(index: int) -> None:
        input_column = inputs[index]
        column = table.columns[input_column.name]
        features = matrix[:, offsets[index] : offsets[index + 1]]
        if input_column.expansion and (expand_cell := input_column.make_expander(missing_keys)):
            write_expanded_features(expand_cell, *_factorize_column(column, rows), IssueCollector(), features)
        else:
            _fit_and_write_features(input_column, column, rows, features)

    process_columns(encode_column, range(len(inputs)), row_count)
    is_headerless = options.header_rows == 0
    return matrix, InputSchema(inputs, list(table.columns), target_name, options.missing, is_headerless, reader_version)


def _detect_structures(table: Table, profiles: list[ColumnProfile]) -> dict[str, CellStructure]:
    """Return the structure of each list or code column. A category that `types` declares is never split."""
    declared_names = set(map(normalize_name, table.profile.reading.types))
    structures = {}
    for profile in profiles:
        if profile.type == "category" and not profile.left_out and normalize_name(profile.name) not in declared_names:
            column = table.columns[profile.name]
            categories = column.categories
            if structure := detect_cell_structure(
                profile.name, column.packed_values, len(categories), categories.__getitem__
            ):
                structures[profile.name] = structure
    return structures


def _factorize_column(column: Column, rows: Array | slice) -> tuple[list[str], Array]:
    """Return the distinct cells of `rows`, with "" for a missing one, and each row's index into them."""
    used_codes, codes = np.unique(column.packed_values[rows], return_inverse=True)
    return [format_label(column.categories[code]) if code >= 0 else "" for code in used_codes.tolist()], codes


def _fit_expansion(
    input_column: InputColumn,
    column: Column,
    rows: Array | slice,
    structure: CellStructure,
    missing_keys: frozenset[str],
    item_limit: int,
) -> None:
    """Set the `expansion`, `levels`, `had_missing` and `example` of a list or code column, if `rows` have values."""
    cells, codes = _factorize_column(column, rows)
    cell_counts = Counter(dict(zip(cells, np.bincount(codes).tolist(), strict=True)))
    input_column.had_missing = cell_counts.pop("", 0) > 0
    if not cell_counts:
        return
    if isinstance(structure, ListStructure):
        input_column.expansion, levels = fit_list_expansion(structure, cell_counts, missing_keys, item_limit)
    else:
        input_column.expansion, levels = fit_code_expansion(structure, cell_counts, missing_keys)
    input_column.levels = [*levels]
    input_column.rule = input_column.rule.model_copy(update={"keep_case": False})
    input_column.example = cell_counts.most_common(1)[0][0]


def _make_input_column(profile: ColumnProfile, column: Column, rows: Array | slice) -> InputColumn:
    """Return an input column with its range and non-constant date parts. `_fit_and_write_features` completes it."""
    input_column = InputColumn(
        name=profile.name,
        type=profile.type,
        rule=profile.make_input_rule(),
        had_missing=False,
        min=profile.min,
        max=profile.max,
    )
    if profile.type == "datetime":
        seconds = np.unique(column.get_values(rows))
        parts = {name: DATE_PARTS[name](seconds) for name in get_date_parts(profile)}
        varying_parts = [name for name, values in parts.items() if np.fmax.reduce(values) > np.fmin.reduce(values)]
        input_column.parts = varying_parts or list(parts)[:1]
        input_column.example = profile.max
    elif profile.mean is not None:
        decimals = column.decimals if column.packed_values.dtype.kind == "i" else 6
        input_column.example = to_json_number(round(profile.mean, decimals))
    return input_column


def _fit_and_write_features(input_column: InputColumn, column: Column, rows: Array | slice, out: FloatArray) -> None:
    """Write the features of `rows` to the leading columns of `out`, and set `had_missing` and the categories."""
    values = column.get_values(rows, out[:, 0])
    is_missing = np.isnan(values)
    input_column.had_missing = bool(is_missing.any())
    if input_column.type == "number":
        if max(-float(input_column.min or 0), float(input_column.max or 0)) > MAX_MAGNITUDE:
            np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=values)
    elif input_column.type == "datetime":
        input_column.write_features(values, out)
    else:
        codes = values[~is_missing].astype(np.int64)
        counts = np.bincount(codes, minlength=len(column.categories))
        if not counts.all():  # a category that occurs only in excluded rows must count as unseen
            values[~is_missing] = (np.cumsum(counts > 0) - 1)[codes]
        input_column.type = "category"
        input_column.levels = [column.categories[code] for code in np.flatnonzero(counts).tolist()]
        input_column.example = column.categories[int(counts.argmax())] if len(codes) else None
