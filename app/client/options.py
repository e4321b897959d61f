"""Keyword arguments that several methods share. They have the same meaning as the API's fields."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from .replies import Label, Task

ColumnType = Literal["number", "category", "datetime", "text"]


class ReadOptionsDict(TypedDict, total=False):
    """Options for parsing a file. Omitted options are detected."""

    format: Literal["csv", "json", "excel", "parquet"]
    encoding: str
    delimiter: str
    quote: str
    sheet: str | int
    skip_rows: int
    header_rows: int
    description_rows: int
    skip_footer: int
    subtotal_lines: str  # such as "5,9" or "none"
    decimal: Literal[".", ","]
    date_order: Literal["dmy", "mdy", "ymd"]
    missing: Sequence[str]
    types: Mapping[str, ColumnType]
    reader_version: Literal[1, 2]


class TrainingOptions(TypedDict, total=False):
    name: str | None
    task: Task | None
    positive_class: Label | None
    seed: int | None
    weight: str | None
    exclude: Sequence[str] | None
    evaluation: str | Mapping[str, Any] | None  # a method such as "cv", or an evaluation object


class PredictionExtras(TypedDict, total=False):
    """Optional outputs of a prediction."""

    explain: bool
    explain_class: Label | None  # implies `explain`
    coverage: float | None


class PredictOptions(PredictionExtras, total=False):
    """Options of the client's `predict` methods."""

    monitor: bool  # False excludes the rows from drift monitoring


def build_read_query(reading: ReadOptionsDict | None) -> dict[str, Any]:
    """Convert read options to query parameters."""
    reading = reading or {}
    return {**reading, "types": [f"{column}:{kind}" for column, kind in reading.get("types", {}).items()]}


def to_name_list(names: Sequence[str] | None) -> list[str]:
    """Return `names` as a list, treating a string as a single name."""
    return [names] if isinstance(names, str) else list(names or ())
