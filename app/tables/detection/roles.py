"""Selection and validation of a job's target, feature, weight, group and time columns, from the profile alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import ErrorDetail, InputError, WarningDetail
from ..limits import MAX_CLASSES, MAX_MAGNITUDE
from ..names import find_columns, format_count, format_list, quote_value
from ..parsing.categories import Label, format_label
from ..parsing.missing import is_missing
from ..profile import ColumnProfile, ExclusionReason, TableProfile
from .positive_class import choose_positive_index
from .task_inference import Task, infer_task

_EXCLUSION_MESSAGES: dict[ExclusionReason, str] = {
    "id": "looks like an id",
    "text": "is free text",
    "constant": "is constant",
}


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that a job names. Case and whitespace need not match the table's."""

    target: str
    task: Task | None = None
    weight: str | None = None
    exclude: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    positive_class: Label | None = None


@dataclass(frozen=True)
class ColumnSelection:
    """Validated `ColumnRoles` with the table's column names, and the task and features that they imply."""

    target: str
    task: Task
    classes: tuple[Label, ...]  # empty for regression
    positive_class: Label | None  # None unless there are two classes and the profile determines it
    row_count: int  # rows with a target value
    features: tuple[str, ...]
    feature_count: int  # a date counts once per part, and a list or code once; training determines the exact count
    min_target: float | None
    weight: str | None
    group: str | None
    time: str | None
    warnings: list[WarningDetail]

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(map(format_label, self.classes))


def select_columns(profile: TableProfile, roles: ColumnRoles) -> ColumnSelection:
    """Resolve `roles` against a table's profile, or raise an `InputError` if the table cannot be trained with them."""
    columns = {column.name: column for column in profile.columns}

    def find_column(name: str, field: str) -> ColumnProfile:
        return columns[find_columns([name], list(columns), field)[0]]

    target = find_column(roles.target, "target")
    weight = None if roles.weight is None else find_column(roles.weight, "weight")
    group = None if roles.group is None else find_column(roles.group, "evaluation.group")
    time = None if roles.time is None else find_column(roles.time, "evaluation.time")
    excluded_names = set(find_columns(roles.exclude, list(columns), "exclude"))
    for column, field in ((weight, "weight"), (group, "evaluation.group"), (time, "evaluation.time")):
        if column is target:
            raise make_column_error(target, field, f"is the target, so it cannot also be `{field}`.")

    labels = profile.labels.get(target.name)
    row_count = profile.rows - target.missing
    task, warnings = (roles.task, []) if roles.task else infer_task(target, labels, row_count)
    classes = _validate_target(target, task, labels)
    if weight:
        _validate_weight(weight, max_missing_count=target.missing)
    if time and time.type not in ("datetime", "number"):
        raise make_column_error(time, "evaluation.time", f"is a {time.type} column, but must be dates or numbers.")
    if group and group.distinct is not None and group.distinct + bool(group.missing) < 2:
        raise make_column_error(group, "evaluation.group", "has only one group, so none can be held out.")

    excluded_names |= {column.name for column in (target, weight, group) if column}
    features, feature_warnings = select_features(
        [column for column in profile.columns if column.name not in excluded_names]
    )
    warnings += _make_target_warnings(target, classes) + feature_warnings
    if group:
        message = f"{quote_value(group.name)} is the group column, so it is not a feature."
        warnings.append(WarningDetail("group_column", message, group.name))
    return ColumnSelection(
        target=target.name,
        task=task,
        classes=classes,
        positive_class=_resolve_positive_class(target, classes, weight, roles.positive_class),
        row_count=row_count,
        features=tuple(column.name for column in features),
        feature_count=sum(len(get_date_parts(column)) or 1 for column in features),
        min_target=float(target.min) if task == "regression" and target.min is not None else None,
        weight=weight.name if weight else None,
        group=group.name if group else None,
        time=time.name if time else None,
        warnings=warnings,
    )


def select_features(candidates: list[ColumnProfile]) -> tuple[list[ColumnProfile], list[WarningDetail]]:
    """Return the candidates that are not ids, text or constant, but at least one, and a warning for each other."""
    if not candidates:
        raise InputError("No column is left as a feature. A table needs at least one column other than the target.")
    features = [column for column in candidates if not column.left_out]
    if not features:
        features = [min(candidates, key=lambda column: (column.left_out == "constant", column.type != "number"))]
    feature_names = {column.name for column in features}
    return features, [make_exclusion_warning(column) for column in candidates if column.name not in feature_names]


def make_exclusion_warning(column: ColumnProfile) -> WarningDetail:
    assert column.left_out
    hint = "" if column.left_out == "constant" else " To use it, set `types` to number or category."
    message = f"{quote_value(column.name)} {_EXCLUSION_MESSAGES[column.left_out]}, so training excludes it.{hint}"
    return WarningDetail(f"{column.left_out}_column", message, column.name)


def get_date_parts(column: ColumnProfile) -> list[str]:
    """Return the keys of `DATE_PARTS` that apply to the column: none unless it has dates or times."""
    return ["time", "month", "day", "weekday"] * column.rule.has_date + ["hour"] * column.rule.has_time


def make_column_error(column: ColumnProfile, field: str, reason: str) -> InputError:
    return InputError(ErrorDetail(f"{quote_value(column.name)} {reason}", field=field, column=column.name))


def _validate_target(target: ColumnProfile, task: Task, labels: list[Label] | None) -> tuple[Label, ...]:
    """Return the classes, which are empty for regression, or raise an `InputError` if `target` is invalid."""
    if target.distinct is not None and target.distinct < 2:
        content = "only one value" if target.distinct else "no values"
        raise make_column_error(target, "target", f"has {content}, but a target needs at least two.")
    if target.rule.date_encoding:
        reason = "is read as dates because of its name. To predict the numbers, set `types` to number."
        raise make_column_error(target, "target", reason)
    if target.type in ("datetime", "text"):
        content = "dates" if target.type == "datetime" else "ids or free text"
        raise make_column_error(target, "target", f"has {content}. To use them as classes, set `types` to category.")
    if task == "regression":
        if target.type != "number":
            examples = format_list([category.value for category in target.levels])
            hint = "Set `task` to classification, or `types` to number."
            raise make_column_error(target, "task", f"is a category ({examples}), but regression needs numbers. {hint}")
        _check_magnitude(target, "target")
        return ()
    if labels is None:
        hint = " Set `task` to regression, or `types` to category." if target.type == "number" else ""
        limit = f"The limit is {MAX_CLASSES:,} classes, and far lower for non-integer values."
        raise make_column_error(target, "target", f"has too many distinct values for classification. {limit}{hint}")
    return tuple(labels)


def _resolve_positive_class(
    target: ColumnProfile, classes: tuple[Label, ...], weight: ColumnProfile | None, requested: Label | None
) -> Label | None:
    """Return the class that training will choose, or None if that depends on which rows have a weight of 0."""
    if len(classes) != 2 and requested is None:
        return None
    if weight and weight.min == 0:
        majority_indices = [0, 1]
    elif target.levels:
        counts = {category.value: category.count for category in target.levels}
        majority_indices = [int(counts.get(classes[-1], 0) > counts.get(classes[0], 0))] if classes else [0]
    else:
        midpoint = float(target.min or 0) / 2 + float(target.max or 0) / 2
        majority_indices = [int(target.mean is not None and target.mean > midpoint)]
    indices = {choose_positive_index(classes, np.array([index]), requested) for index in majority_indices}
    return classes[indices.pop()] if len(indices) == 1 else None


def _validate_weight(weight: ColumnProfile, max_missing_count: int) -> None:
    if weight.type != "number":
        raise make_column_error(weight, "weight", f"is a {weight.type} column, but weights must be numbers.")
    if weight.missing > max_missing_count or weight.min is None or weight.max is None:
        reason = f"is missing in {format_count(weight.missing, 'row')}, but every row needs a weight."
        raise make_column_error(weight, "weight", reason)
    if float(weight.min) < 0 or float(weight.max) == 0:
        raise make_column_error(weight, "weight", f"contains {weight.min}. Weights must not be negative or all zero.")
    _check_magnitude(weight, "weight")


def _check_magnitude(column: ColumnProfile, field: str) -> None:
    extreme = max(float(column.min or 0), float(column.max or 0), key=abs)
    if abs(extreme) > MAX_MAGNITUDE:
        raise make_column_error(column, field, f"contains {extreme:g}, which exceeds the limit of {MAX_MAGNITUDE:g}.")


def _make_target_warnings(target: ColumnProfile, classes: tuple[Label, ...]) -> list[WarningDetail]:
    warnings = []
    name = quote_value(target.name)
    if target.missing:
        message = f"Training excludes {format_count(target.missing, 'row')} with no value for {name}."
        if target.rule.had_odd_cells:
            message += " That includes its non-numeric cells. To use them as classes, set `types` to category."
        warnings.append(WarningDetail("rows_without_target", message, target.name))
    if markers := [label for label in classes if isinstance(label, str) and is_missing(label)]:
        message = f"{format_list(markers)} in {name} is treated as a class. If it is not one, list it in `missing`."
        warnings.append(WarningDetail("missing_as_class", message, target.name))
    return warnings
