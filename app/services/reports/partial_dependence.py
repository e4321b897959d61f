"""Partial dependence: a model's mean prediction when one column is set to the same value in every row."""

import math

import numpy as np

from ...arrays import FloatArray
from ...errors import ErrorDetail, InputError
from ...json_types import Json
from ...tables import InputSchema, Label
from ...tables.encoding.cell_parsers import IssueCollector
from ...tables.encoding.input_columns import InputColumn
from ...tables.names import format_list, match_names, quote_value
from ...tables.parsing.categories import to_json_number
from ...tables.parsing.dates import format_datetime
from ..registry.artifacts import load_stored_model
from ..registry.process_state import ProcessState

MAX_GRID_POINTS = 100
_MIN_ROWS = 10
_TAIL_FRACTION = 0.02  # of the rows, excluded from the grid at each end


def compute_partial_dependence(state: ProcessState, model_id: str, column_name: str, point_count: int) -> Json:
    """Return the mean, 10th and 90th percentile of the predictions at up to `point_count` values of a column."""
    from ...analysis.explanations.cost import MAX_REQUEST_COST, estimate_prediction_cost

    predictor = state.get_predictor(model_id)
    artifacts = load_stored_model(state.database, model_id).artifacts
    schema = predictor.schema
    column = _find_input_column(schema, column_name)
    features = predictor.background
    weights = np.ones(len(features))
    if artifacts is not None and artifacts.sample_features is not None and artifacts.sample_weight is not None:
        features, weights = artifacts.sample_features, artifacts.sample_weight
    feature_slice = schema.feature_slices[column.name]
    grid_values: list[Label | None] = [*_make_grid(schema, column, features[:, feature_slice.start], point_count)]
    if column.had_missing:
        grid_values.append(None)
    cost_per_row = len(grid_values) * estimate_prediction_cost(predictor.model, features.shape[1])
    stride = math.ceil(len(features) / max(_MIN_ROWS, MAX_REQUEST_COST // cost_per_row))
    features, weights = features[::stride].copy(), weights[::stride]

    predictions = []
    encode_cell = schema.expanders.get(column.name) or schema.parsers[column.name].parse_cell
    for value in grid_values:
        features[:, feature_slice] = encode_cell(value, IssueCollector())
        predictions.append(predictor.predict(features, state.thread_count))
    means = np.average(predictions, axis=1, weights=weights).T.tolist()
    lows, highs = np.quantile(predictions, [0.1, 0.9], axis=1, weights=weights, method="inverted_cdf").mT.tolist()
    lines = [
        {"label": label, "mean": means[index], "low": lows[index], "high": highs[index]}
        for index, label in enumerate(predictor.classes or [None])
    ]
    return {
        "model_id": model_id,
        "column": column.name,
        "type": column.type,
        "values": grid_values,
        "rows": len(features),
        "lines": [lines[predictor.positive_index]] if len(lines) == 2 else lines,
    }


def _find_input_column(schema: InputSchema, name: str) -> InputColumn:
    matches = match_names([name], schema.column_names)[name]
    if len(matches) != 1:
        message = f"The model uses no column {quote_value(name)}. It uses {format_list(schema.column_names, 20)}."
        raise InputError(ErrorDetail(message, field="column"))
    return schema.inputs[schema.column_names.index(matches[0])]


def _parse_value(schema: InputSchema, column: InputColumn, value: Label | None) -> float:
    return schema.parsers[column.name].parse_cell(value, IssueCollector())


def _make_grid(schema: InputSchema, column: InputColumn, sample: FloatArray, point_count: int) -> list[Label]:
    """Return up to `point_count` values as a request would spell them. `sample` is of the column's first feature."""
    if column.expansion:
        return list(column.expansion.get_typical_cells(column.levels)[:point_count]) or ["[]"]
    sample = sample[~np.isnan(sample)]
    if column.type == "category":
        counts = np.bincount(sample.astype(np.int64), minlength=len(column.levels))
        return [column.levels[code] for code in np.sort(np.argsort(-counts, kind="stable")[:point_count])]
    minimum, maximum = (_parse_value(schema, column, bound) for bound in (column.min, column.max))
    if column.type == "datetime":
        rule = column.rule
        texts = (
            format_datetime(timestamp, has_date=rule.has_date, has_time=rule.has_time, has_timezone=rule.zoned)
            for timestamp in np.linspace(minimum, maximum, point_count).round().tolist()
        )
        return list(dict.fromkeys(texts))
    values = np.unique(sample)
    if len(values) > point_count:
        quantiles = np.linspace(_TAIL_FRACTION, 1 - _TAIL_FRACTION, point_count)
        values = np.unique(np.quantile(sample, quantiles, method="nearest"))
    if len(values) < 2:  # the sample is nearly constant, or all missing
        values = np.unique([*values, minimum, maximum])
    return [to_json_number(value) for value in values.tolist()]
