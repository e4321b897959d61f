"""Detects the differences between two models that would break or mislead the callers of an alias."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...db.database import Database
from ...errors import ErrorDetail
from ...tables import ColumnType, Label
from ...tables.encoding.expansions import ListExpansion
from ...tables.names import format_list, match_names, quote_value
from .loading import load_predictor

MAX_LISTED_CLASSES = 20


@dataclass(frozen=True)
class ModelSignature:
    """The inputs that a model requires, and the meaning of its predictions."""

    task: str
    target: str | None
    classes: tuple[Label, ...]  # empty for regression
    positive_class: Label | None  # None unless there are two classes
    input_types: dict[str, ColumnType]
    list_columns: frozenset[str]  # the inputs whose items are features
    percent_values: dict[str, float]  # the value of `12%`, for the inputs that accept it
    table_columns: frozenset[str]  # of the training table, including those that are not inputs


def load_signature(database: Database, model_id: str) -> ModelSignature:
    """Load the model file, which is the only record of the input types."""
    predictor = load_predictor(database, model_id=model_id)
    return ModelSignature(
        task="classification" if predictor.classes else "regression",
        target=predictor.schema.target,
        classes=predictor.classes,
        positive_class=predictor.positive_class,
        input_types={column.name: column.type for column in predictor.schema.inputs},
        list_columns=frozenset(
            column.name for column in predictor.schema.inputs if isinstance(column.expansion, ListExpansion)
        ),
        percent_values={
            column.name: 0.12 if "%" in column.rule.unit_exponents else 12
            for column in predictor.schema.inputs
            if "%" in (column.rule.unit, *column.rule.unit_exponents)
        },
        table_columns=frozenset(predictor.schema.table_columns),
    )


def find_breaking_changes(old: ModelSignature, new: ModelSignature) -> list[ErrorDetail]:
    """Return one entry for each change. An input that `new` no longer requires is not a breaking change."""
    return [*_find_output_changes(old, new), *_find_input_changes(old, new)]


def _find_output_changes(old: ModelSignature, new: ModelSignature) -> Iterator[ErrorDetail]:
    if old.task != new.task:
        yield ErrorDetail(f"The task changes from {old.task} to {new.task}.")
    if old.target != new.target:
        yield ErrorDetail(f"The target changes from {quote_value(old.target)} to {quote_value(new.target)}.")
    old_keys = [_get_label_key(label) for label in old.classes]
    new_keys = [_get_label_key(label) for label in new.classes]
    if old_keys != new_keys:
        yield ErrorDetail(f"The classes change from {_format_classes(old)} to {_format_classes(new)}.")
    elif old.positive_class != new.positive_class:
        change = f"from {quote_value(old.positive_class)} to {quote_value(new.positive_class)}"
        yield ErrorDetail(f"The positive class changes {change}.")


def _find_input_changes(old: ModelSignature, new: ModelSignature) -> Iterator[ErrorDetail]:
    # The same name matching as in a prediction request, which ignores case and padding.
    for name, old_names in match_names(new.input_types, old.input_types, reserved_names=new.table_columns).items():
        if len(old_names) != 1:
            yield ErrorDetail(f"The input column {quote_value(name)} is newly required.", column=name)
        elif (old_type := old.input_types[old_names[0]]) != (new_type := new.input_types[name]):
            message = f"The input column {quote_value(name)} changes type from {old_type} to {new_type}."
            yield ErrorDetail(message, column=name)
        elif old_names[0] in old.list_columns and name not in new.list_columns:
            yield ErrorDetail(f"The input column {quote_value(name)} no longer accepts a list of items.", column=name)
        elif (old_value := old.percent_values.get(old_names[0])) and old_value != new.percent_values.get(
            name, old_value
        ):
            change = f"from {old_value} to {new.percent_values[name]}"
            yield ErrorDetail(f"The input column {quote_value(name)} changes the value of 12% {change}.", column=name)


def _get_label_key(label: Label) -> tuple[bool, Label]:
    """Distinguish `true` from `1`, which are equal in Python but not in JSON."""
    return isinstance(label, bool), label


def _format_classes(signature: ModelSignature) -> str:
    if not signature.classes:
        return "none"
    label_type = {bool: "boolean", str: "string"}.get(type(signature.classes[0]), "numeric")
    return f"{format_list(signature.classes, MAX_LISTED_CLASSES)} ({label_type})"
