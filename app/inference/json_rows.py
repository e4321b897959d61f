"""The single path from parsed JSON rows to a model's input, for every protocol and for local models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..tables.encoding.cell_parsers import ColumnCells
from .predictions import PredictionInput, PredictionOptions, build_prediction_input
from .predictor import Predictor


@dataclass(slots=True)
class ColumnarRows:
    """Request rows in column-major layout. All columns have the same length."""

    names: Sequence[str] | None  # None if the rows were lists, until a protocol names the columns
    columns: Sequence[ColumnCells]
    is_stringified: bool = False  # the format has no null, so a missing category arrives as "nan" or "None"


def encode_json_rows(predictor: Predictor, rows: Any, options: PredictionOptions) -> PredictionInput:
    """Encode a list of row objects, or named `ColumnarRows`, with the model's column rules.

    Raise `InputError` for invalid cells, and for `rows` of any other type.
    """
    if type(rows) is ColumnarRows and rows.names is not None:
        columns = dict(zip(rows.names, rows.columns, strict=True))
        values, warnings = predictor.schema.encode_columnar(columns, rows.is_stringified)
    else:
        values, warnings = predictor.schema.encode_rows(rows)
    return build_prediction_input(predictor, values, warnings, options)


def split_into_columns(cells: ColumnCells, column_count: int) -> list[ColumnCells]:
    """Return the columns of a matrix whose `cells` are flattened in row-major order."""
    return [cells[column_index::column_count] for column_index in range(column_count)]
