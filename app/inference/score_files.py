"""Predictions as Arrow tables and as CSV or Parquet files, for batches, file responses and local models."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import FloatArray
from ..tables.names import make_unique_names
from ..tables.writing import stream_csv, stream_parquet, stream_semicolon_csv
from .predictions import (
    OutputFormat,
    PredictionInput,
    PredictionOptions,
    PredictionResult,
    predict,
    rank_prediction_sets,
)
from .predictor import Predictor

_WRITERS: dict[OutputFormat, Callable[[Iterable[Any]], Iterator[bytes]]] = {
    "csv": stream_csv,
    "csv_semicolon": stream_semicolon_csv,
    "parquet": stream_parquet,
}
_REASON_COUNT = 3


def predict_in_blocks(
    predictor: Predictor,
    prediction_input: PredictionInput,
    id_columns: dict[str, Any],
    block_row_count: int,
    thread_count: int,
) -> Iterator[tuple[Any, FloatArray]]:
    """Yield the prediction table and the encoded values of each block of rows. No rows give one empty block."""
    values, _, options = prediction_input
    for start in range(0, max(1, len(values)), block_row_count):
        block_values = values[start : start + block_row_count]
        block_ids = {name: cells.slice(start, block_row_count) for name, cells in id_columns.items()}
        result = predict(predictor, PredictionInput(block_values, [], options), thread_count)
        yield build_prediction_table(predictor, block_ids, result, options), block_values


def build_prediction_table(
    predictor: Predictor, id_columns: dict[str, Any], result: PredictionResult, options: PredictionOptions
) -> Any:
    """Return an Arrow table of `id_columns` (Arrow arrays by name), followed by the columns of `result`."""
    names, arrays = zip(*id_columns.items(), *_iter_result_columns(predictor, result, options), strict=True)
    return pa.Table.from_arrays(list(arrays), make_unique_names(names))  # an id column may be named `prediction` too


def append_row_warnings(table: Any, predictor: Predictor, values: FloatArray, always: bool = False) -> Any:
    """Append the column `warnings` to the predictions for `values`, if a row is out of range or if `always`."""
    messages = predictor.input_ranges.describe_rows(values)
    if messages is None and not always:
        return table
    column = pa.nulls(len(table), pa.string()) if messages is None else pa.array(messages, pa.string())
    return table.append_column(make_unique_names([*table.column_names, "warnings"])[-1], column)


def serialize_tables(tables: Iterable[Any], output_format: OutputFormat) -> Iterator[bytes]:
    """Yield the chunks of one file that contains the rows of all Arrow `tables`."""
    return _WRITERS[output_format](tables)


def _iter_result_columns(
    predictor: Predictor, result: PredictionResult, options: PredictionOptions
) -> Iterator[tuple[str, Any]]:
    """Yield the name and the array (n_rows,) of each output column, in file order."""
    predictions, class_indices, intervals, prediction_sets, explanations, _ = result
    if class_indices is None:
        yield "prediction", predictions[:, 0]
    else:
        has_text_labels = str in map(type, predictor.classes)
        labels = pa.array(predictor.class_names if has_text_labels else predictor.classes)
        yield "prediction", labels.take(class_indices)
        yield from zip((f"probability_{name}" for name in predictor.class_names), predictions.T, strict=True)
        if prediction_sets is not None:
            ranked_classes, set_sizes = rank_prediction_sets(predictions, prediction_sets)
            is_in_set = np.arange(ranked_classes.shape[1]) < set_sizes[:, None]
            set_offsets = np.append(0, set_sizes.cumsum()).astype(np.int32)
            yield "set", pa.ListArray.from_arrays(set_offsets, labels.take(ranked_classes[is_in_set]))
    if intervals is not None:
        yield from zip(("low", "high"), intervals.T, strict=True)
    if explanations is not None:
        reason_scores = np.abs(explanations.contributions) if class_indices is None else explanations.contributions
        if class_indices is not None and options.explain_class is None:
            # Reasons support the row's prediction. With two classes, the other class has the opposite contributions.
            explains_prediction = class_indices == explanations.class_indices
            reason_scores = np.where(explains_prediction[:, None], reason_scores, -reason_scores)
        yield from _iter_reason_columns(predictor.schema.column_names, reason_scores)
        if class_indices is not None:
            yield "explanation_class", labels.take(explanations.class_indices)
        yield "explanation_scale", pa.repeat(explanations.scale, len(predictions))
        yield "explanation_exact", pa.repeat(explanations.is_exact, len(predictions))
        yield "explanation_base", explanations.base_values
        yield "explanation_output", explanations.output_values
        names = (f"contribution_{name}" for name in predictor.schema.column_names)
        yield from zip(names, explanations.contributions.T, strict=True)


def _iter_reason_columns(column_names: list[str], scores: FloatArray) -> Iterator[tuple[str, Any]]:
    """Yield the reason codes: each row's input columns with the highest positive `scores` (n_rows, n_columns)."""
    names = pa.array(column_names)
    top_columns = np.argsort(-scores, axis=1, kind="stable")[:, :_REASON_COUNT]
    for rank, column_indices in enumerate(top_columns.T, start=1):
        is_null = scores[np.arange(len(scores)), column_indices] <= 0
        yield f"reason_{rank}", names.take(pa.array(column_indices, mask=is_null))
