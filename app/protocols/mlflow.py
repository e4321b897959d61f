"""The request formats of the `/invocations` route of MLflow's scoring server."""

from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel

from ..errors import ErrorDetail, InputError, WarningDetail
from ..inference.json_rows import ColumnarRows, encode_json_rows, split_into_columns
from ..inference.predictions import (
    DEFAULT_OPTIONS,
    Options,
    PredictionInput,
    PredictionOptions,
    PredictionResult,
    build_prediction_input,
)
from ..inference.predictor import Predictor
from ..json_types import Json
from ..tables import InputSchema, ReadOptions
from ..tables.limits import check_table_size
from ..tables.names import format_count, format_list, normalize_name, quote_value
from ..tables.readers.row_lists import check_row_lengths
from ..validation import validate_input
from .base import EncodedResponse, ParsedRequest, ProtocolAdapter, parse_rows_body
from .json_body import is_json_object_body, is_json_object_file
from .responses import build_prediction_response

_INPUT_KEYS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_COLUMNS_FIELD = "dataframe_split.columns"
_MIN_TYPO_SIMILARITY = 0.8  # of an unknown parameter name to an option name
_MAX_COMPARED_LENGTH = 32  # no longer name resembles an option name
_MAX_PARAM_COUNT = 100
_MAX_FILL_RATIO = 20  # of filled to received cells, so that a small body cannot expand to a large table
_MIN_FILL_CELLS = 10_000  # allowed regardless of that ratio
_OPTION_NAMES = tuple(Options.model_fields)


class _InvocationParams(BaseModel):
    params: Options


@dataclass(frozen=True)
class MlflowAdapter(ProtocolAdapter):
    read_options: ReadOptions | None = None  # valid only with a CSV or Parquet body

    def parse_body(self, predictor: Predictor, body: bytes) -> ParsedRequest | None:
        if not is_json_object_body(body):
            return None
        request = parse_rows_body(body)
        if self.read_options:
            raise InputError("Read options apply only to a CSV or Parquet body, and this body is JSON.")
        input_key = next(iter(request), "")
        options = DEFAULT_OPTIONS
        ignored_names = None
        if len(request) != 1 or input_key not in _INPUT_KEYS:
            input_key = _find_input_key(request)
            options, ignored_names = _parse_params(request)
        rows = _extract_rows(predictor.schema, input_key, request[input_key])
        prediction_input = encode_json_rows(predictor, rows, options)
        if ignored_names:
            message = f"Ignored {format_list(ignored_names)}. `params` takes {', '.join(_OPTION_NAMES)}."
            prediction_input.warnings.append(WarningDetail("ignored_parameter", message))
        return ParsedRequest(prediction_input, _encode_response)

    def parse_file(self, predictor: Predictor, path: Path) -> ParsedRequest:
        if is_json_object_file(path) and (parsed_request := self.parse_body(predictor, path.read_bytes())):
            return parsed_request
        # A program wrote this table and expects a prediction for each record, so none is a footer or padding.
        read_options = self.read_options or ReadOptions()
        read_options = read_options.model_copy(update={"skip_footer": read_options.skip_footer or 0})
        values, warnings = predictor.schema.encode_file(path, read_options, keep_padding=True)
        return ParsedRequest(build_prediction_input(predictor, values, warnings, DEFAULT_OPTIONS), _encode_response)


def _encode_response(
    predictor: Predictor, prediction_input: PredictionInput, result: PredictionResult
) -> EncodedResponse:
    response = build_prediction_response(predictor, prediction_input, result, include_probabilities=False)
    return EncodedResponse(orjson.dumps(response))


def _find_input_key(request: Json) -> str:
    """Return the key that holds the rows. As in MLflow, the request may have any other keys."""
    input_keys = [key for key in _INPUT_KEYS if key in request]
    if len(input_keys) != 1:
        raise InputError(
            f"The request needs exactly one of {format_list(_INPUT_KEYS)}, and may have `params`. "
            f"It has {format_list(request) or 'no key'}."
        )
    return input_keys[0]


def _parse_params(request: Json) -> tuple[PredictionOptions, list[str]]:
    """Return the options in `params`, and the names of unknown parameters and of options outside `params`.

    MLflow ignores an unknown parameter. One that resembles an option is rejected here as a typo.
    """
    ignored_names = [name for name in _OPTION_NAMES if name in request]
    if (params := request.get("params")) is None:
        return DEFAULT_OPTIONS, ignored_names
    if isinstance(params, dict):
        if len(params) > _MAX_PARAM_COUNT:
            raise InputError(ErrorDetail(f"Must have at most {_MAX_PARAM_COUNT} keys.", field="params"))
        for name in list(params):
            if name not in _OPTION_NAMES and not _resembles_option(name):
                ignored_names.append(name)
                del params[name]
    return DEFAULT_OPTIONS.with_overrides(validate_input(_InvocationParams, {"params": params}).params), ignored_names


def _resembles_option(name: str) -> bool:
    return bool(get_close_matches(name[:_MAX_COMPARED_LENGTH].lower(), _OPTION_NAMES, cutoff=_MIN_TYPO_SIMILARITY))


def _extract_rows(schema: InputSchema, input_key: str, payload: Any) -> list[Any] | ColumnarRows:
    """Convert the `payload` under `input_key` to a list of row objects or to named columns."""
    if input_key == "dataframe_split":
        if not isinstance(payload, dict) or "data" not in payload or payload.keys() - {"columns", "data", "index"}:
            message = "Must be an object with `data`, and may have `columns` and `index`."
            raise InputError(ErrorDetail(message, field=input_key))
        return _convert_row_lists(schema, payload["data"], payload.get("columns"), f"{input_key}.data")
    if isinstance(payload, dict) and input_key != "dataframe_records":
        return _convert_column_mapping(schema, payload, input_key)
    if isinstance(payload, ColumnarRows):
        return _convert_row_lists(schema, payload, None, input_key) if payload.names is None else payload
    if not isinstance(payload, list):
        if input_key == "dataframe_records" or payload is None or len(schema.column_names) > 1:
            raise InputError(ErrorDetail("Must be a list, with one entry per row.", field=input_key))
        payload = [payload]
    if not payload or isinstance(payload[0], dict):
        return _fill_omitted_keys(schema, payload) if len(payload) > 1 else payload
    if not isinstance(payload[0], list):  # a single row, or the only column of a single-column model
        payload = [payload] if len(schema.column_names) > 1 else [[cell] for cell in payload]
    return _convert_row_lists(schema, payload, None, input_key)


def _fill_omitted_keys(schema: InputSchema, rows: list[Any]) -> list[Any]:
    """Add null for each input column that only some `rows` have, as MLflow does by building a data frame."""
    if set(map(type, rows)) != {dict}:
        return rows
    names: set[str] = set().union(*rows)
    if min(map(len, rows)) == len(names):
        return rows
    spelling_counts = Counter(map(normalize_name, names))  # a null must not shadow a value under another spelling
    input_keys = {key for key in map(normalize_name, schema.column_names) if spelling_counts[key] == 1}
    null_row = {name: None for name in names if normalize_name(name) in input_keys}
    if len(rows) * len(null_row) > _MAX_FILL_RATIO * sum(map(len, rows)) + _MIN_FILL_CELLS:
        raise InputError(
            f"The rows have fewer than 1 in {_MAX_FILL_RATIO} of their keys. Send null for missing values."
        )
    return [null_row | row for row in rows]


def _convert_row_lists(schema: InputSchema, rows: Any, raw_names: Any, field: str) -> list[Any] | ColumnarRows:
    """Convert `rows`, lists of values at the request path `field`, to named columns."""
    if rows == []:
        return []
    if isinstance(rows, ColumnarRows):
        columns = rows.columns
    elif isinstance(rows, list) and set(map(type, rows)) == {list}:
        column_count = len(rows[0])
        check_row_lengths(rows, column_count, field)
        check_table_size(len(rows), column_count)
        columns = split_into_columns(list(chain.from_iterable(rows)), column_count)
    elif isinstance(rows, list) and isinstance(raw_names, list) and len(raw_names) == 1:
        columns = [rows]  # pandas accepts a single column as a flat list
    else:
        raise InputError(ErrorDetail("Must be a list of rows, each a list of values.", field=field))
    names = _resolve_column_names(schema, raw_names, len(columns))
    if len(names) != len(columns):
        value_count = format_count(len(columns), "value")
        message = f"Each row has {value_count}, but `columns` has {format_count(len(names), 'name')}."
        raise InputError(ErrorDetail(message, field=field))
    return ColumnarRows(names, columns)


def _resolve_column_names(schema: InputSchema, raw_names: Any, column_count: int) -> list[str]:
    """Return the validated `raw_names`, or the model's own names if they are None or pandas' default 0, 1, ..."""
    if raw_names is None or (raw_names == list(range(column_count)) and "0" not in schema.table_columns):
        return schema.get_positional_names(column_count)
    if not isinstance(raw_names, list) or set(map(type, raw_names)) - {str, int, float}:
        raise InputError(ErrorDetail("Must be a list of column names.", field=_COLUMNS_FIELD))
    names = list(map(str, raw_names))
    if len(set(names)) < len(names):
        duplicate = next(name for name, count in Counter(names).items() if count > 1)
        message = f"The column name {quote_value(duplicate)} is duplicated."
        raise InputError(ErrorDetail(message, field=_COLUMNS_FIELD, column=duplicate))
    return names


def _convert_column_mapping(schema: InputSchema, mapping: dict[str, Any], field: str) -> list[Any] | ColumnarRows:
    """Convert a `mapping` from column names to lists of values, or to the scalar values of a single row."""
    columns = list(mapping.values())
    if list not in map(type, columns):
        return [mapping]
    if set(map(type, columns)) != {list} or len(set(map(len, columns))) > 1:
        raise InputError(ErrorDetail("All columns must be lists of the same length.", field=field))
    if not columns[0] or list not in [type(column[0]) for column in columns]:
        return ColumnarRows(list(mapping), columns)
    first_name = next(iter(mapping))
    if len(columns) == 1 and normalize_name(first_name) not in map(normalize_name, schema.table_columns):
        return _convert_row_lists(schema, columns[0], None, f"{field}.{first_name}")  # one named tensor of all columns
    return ColumnarRows(list(mapping), list(map(_flatten_column_tensor, columns)))


def _flatten_column_tensor(column: list[Any]) -> list[Any]:
    """Return a tensor of shape (n_rows, 1) as (n_rows,), and any other column unchanged."""
    if all(type(cell) is list and len(cell) == 1 for cell in column):
        return list(chain.from_iterable(column))
    return column
