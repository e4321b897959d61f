"""The Open Inference Protocol (KServe v2), with Triton's binary tensor extension and MLServer's content types."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from ..errors import InputError
from ..inference.json_rows import ColumnarRows, encode_json_rows, split_into_columns
from ..inference.predictions import DEFAULT_OPTIONS, Options, PredictionInput, PredictionOptions, PredictionResult
from ..inference.predictor import Predictor
from ..json_types import Json
from ..tables import InputSchema
from ..tables.names import format_list, normalize_name, quote_value
from ..validation import validate_input
from .base import EncodedResponse, ParsedRequest, ProtocolAdapter
from .content_types import REQUEST_CONTENT_TYPES, STRING_CONTENT_TYPES, encode_strings, get_content_type
from .json_body import parse_json
from .tensors import (
    JSON_LENGTH_HEADER,
    NUMPY_DTYPES,
    Tensor,
    encode_length_prefixed,
    make_tensor_error,
    narrow_json_floats,
    parse_parameters,
    parse_tensors,
)

_LABEL_OUTPUT = "predict"
_PROBABILITY_OUTPUT = "predict_proba"

type _OutputEncoding = tuple[bool, str | None]  # whether the output is sent as binary data, and its content type


@dataclass(frozen=True)
class InferenceProtocolAdapter(ProtocolAdapter):
    model_name: str  # as written in the URL
    json_length_header: str | None = None

    def parse_body(self, predictor: Predictor, body: bytes) -> ParsedRequest:
        json_length = self._get_json_length(body)
        request = parse_json(body[:json_length])
        if not isinstance(request, dict):
            raise InputError("The request must be a JSON object.")
        tensors = parse_tensors(request.get("inputs"), memoryview(body)[json_length:])
        envelope = {"model_name": self.model_name}
        if predictor.version is not None:
            envelope["model_version"] = str(predictor.version)
        if (request_id := request.get("id")) is not None:
            if type(request_id) is not str:
                raise InputError("`id` must be a string.")
            envelope["id"] = request_id
        parameters = parse_parameters(request)
        content_type = get_content_type(parameters) if parameters else None
        requested_outputs = _parse_requested_outputs(predictor, request.get("outputs"), parameters, content_type)
        rows = _convert_tensors(predictor.schema, tensors, content_type)
        prediction_input = encode_json_rows(predictor, rows, _parse_options(parameters))
        # Clients write the FP32 category 0.1 as 0.10000000149. Only requests with an unseen category pay for that.
        unseen_count = _count_unseen_columns(prediction_input) if prediction_input.warnings else 0
        if unseen_count and (narrowed_tensors := narrow_json_floats(request["inputs"], tensors)):
            rows = _convert_tensors(predictor.schema, tensors | narrowed_tensors, content_type)
            narrowed_input = encode_json_rows(predictor, rows, prediction_input.options)
            if _count_unseen_columns(narrowed_input) <= unseen_count:
                prediction_input = narrowed_input
        return ParsedRequest(prediction_input, partial(_encode_response, envelope, requested_outputs, content_type))

    def parse_file(self, predictor: Predictor, path: Path) -> ParsedRequest:
        return self.parse_body(predictor, path.read_bytes())

    def _get_json_length(self, body: bytes) -> int:
        """Return the number of JSON bytes that precede the binary tensors in `body`."""
        header = self.json_length_header
        if header is None:
            return len(body)
        if not (header.isascii() and header.isdigit() and len(header) < 20 and 0 < int(header) <= len(body)):
            raise InputError(f"{JSON_LENGTH_HEADER} is {quote_value(header)}, but the body has {len(body):,} bytes.")
        return int(header)


def build_model_metadata(predictor: Predictor) -> Json:
    """Return the platform, input tensors, output tensors and parameters of a model metadata response."""
    inputs = [
        {"name": column.name, "datatype": "FP64" if column.type == "number" else "BYTES", "shape": [-1, 1]}
        for column in predictor.schema.inputs
    ]
    outputs = [{"name": _LABEL_OUTPUT, "datatype": _get_label_datatype(predictor), "shape": [-1, 1]}]
    parameters = {"model_id": predictor.id}
    if predictor.classes:
        outputs.append({"name": _PROBABILITY_OUTPUT, "datatype": "FP64", "shape": [-1, len(predictor.classes)]})
        parameters["classes"] = orjson.dumps(predictor.classes).decode()  # a parameter cannot be a list
    return {"platform": "ensemblery", "inputs": inputs, "outputs": outputs, "parameters": parameters}


def _count_unseen_columns(prediction_input: PredictionInput) -> int:
    """Return the number of columns that have an unseen category."""
    return sum(warning.code == "unseen_level" for warning in prediction_input.warnings)


def _parse_options(parameters: Json) -> PredictionOptions:
    """Apply `monitor`, and reject the options of `predict` whose results have no output tensor."""
    if not parameters:
        return DEFAULT_OPTIONS
    raw_options = {name: parameters[name] for name in Options.model_fields if name in parameters}
    if not raw_options:
        return DEFAULT_OPTIONS
    options = DEFAULT_OPTIONS.with_overrides(validate_input(Options, raw_options))
    if options.is_expensive or options.coverage:
        unsupported = format_list([name for name in raw_options if name != "monitor"])
        raise InputError(f"This protocol has no outputs for {unsupported}. Use /v1/models/{{ref}}/predict.")
    return options


def _convert_tensors(schema: InputSchema, tensors: dict[str, Tensor], content_type: str | None) -> ColumnarRows:
    """Convert one tensor per column, or a single matrix of all columns, to named columns."""
    first_name, (first_shape, first_elements) = next(iter(tensors.items()))
    if len(tensors) == 1:
        column_count = None
        if len(first_shape) == 2 and first_shape[1] != 1:
            column_count = first_shape[1]
        elif normalize_name(first_name) not in map(normalize_name, schema.table_columns):
            is_vector = len(first_shape) == 1 or content_type in ("np", "str")  # these codecs send [n] as [n, 1]
            is_single_row = is_vector and len(schema.column_names) > 1
            column_count = len(first_elements) if is_single_row else 1
        if column_count is not None:
            names = schema.get_positional_names(column_count)
            return ColumnarRows(names, split_into_columns(first_elements, column_count), is_stringified=True)
    row_count = len(first_elements)
    for name, (shape, elements) in tensors.items():
        if len(shape) == 2 and shape[1] != 1:
            raise make_tensor_error(name, f"has shape {shape}, but a column must have shape [n_rows] or [n_rows, 1]")
        if len(elements) != row_count:
            raise make_tensor_error(name, f"has {len(elements):,} rows, but the first has {row_count:,}")
    return ColumnarRows(list(tensors), [tensor.elements for tensor in tensors.values()], is_stringified=True)


def _parse_requested_outputs(
    predictor: Predictor, outputs: Any, parameters: Json, content_type: str | None
) -> dict[str, _OutputEncoding]:
    """Return the encoding of each requested output, in order. `parameters` and `content_type` are the request's."""
    available_names = (_LABEL_OUTPUT, _PROBABILITY_OUTPUT) if predictor.classes else (_LABEL_OUTPUT,)
    is_binary_default = parameters.get("binary_data_output") is True
    default_content_type = None
    default_names = available_names
    if content_type in REQUEST_CONTENT_TYPES:
        # MLServer's `decode_response` takes a single output or equally long columns, and `str` drops any number.
        default_content_type = "str" if content_type == "str" else "np"
        default_names = (_LABEL_OUTPUT,)
    if outputs in (None, []):
        return dict.fromkeys(default_names, (is_binary_default, default_content_type))
    if type(outputs) is not list or set(map(type, outputs)) != {dict}:
        raise InputError("`outputs` must be a list of objects, each with a `name`.")
    encodings = {}
    for output in outputs:
        if (name := output.get("name")) not in available_names:
            raise InputError(f"There is no output {quote_value(name)}. This model has {format_list(available_names)}.")
        output_parameters = parse_parameters(output)
        is_binary = output_parameters.get("binary_data", is_binary_default) is True
        encodings[name] = (is_binary, get_content_type(output_parameters) or default_content_type)
    return encodings


def _encode_response(
    envelope: Json,
    requested_outputs: dict[str, _OutputEncoding],
    request_content_type: str | None,
    predictor: Predictor,
    prediction_input: PredictionInput,
    result: PredictionResult,
) -> EncodedResponse:
    """Return `envelope` and the `requested_outputs` as JSON, followed by the binary tensors."""
    outputs = []
    binary_tensors = []
    for name, (is_binary, content_type) in requested_outputs.items():
        output: Json = {"name": name, "datatype": "FP64", "shape": result.predictions.shape}
        elements: Any = result.predictions.ravel()
        if content_type in STRING_CONTENT_TYPES:
            strings = encode_strings(content_type, _get_output_rows(predictor, result, name))
            output["datatype"] = "BYTES"
            if name == _LABEL_OUTPUT or content_type == "pd_json":
                output["shape"] = (len(strings), 1)
            elements = encode_length_prefixed(strings) if is_binary else strings
        elif name == _LABEL_OUTPUT and result.class_indices is not None:
            output["datatype"] = _get_label_datatype(predictor)
            output["shape"] = (len(result.class_indices), 1)
            labels: Any = predictor.classes
            if output["datatype"] == "BYTES":
                labels = encode_length_prefixed(predictor.class_names) if is_binary else predictor.class_names
            elements = [labels[class_index] for class_index in result.class_indices.tolist()]
        if is_binary:
            dtype = NUMPY_DTYPES.get(output["datatype"])  # None for BYTES
            binary_tensors.append(b"".join(elements) if dtype is None else np.asarray(elements, dtype).tobytes())
            output["parameters"] = {"binary_data_size": len(binary_tensors[-1])}
        else:
            output["data"] = elements
        if content_type:
            applied_content_type = content_type if content_type in STRING_CONTENT_TYPES else "np"
            output.setdefault("parameters", {})["content_type"] = applied_content_type
        outputs.append(output)
    parameters = {"model_id": predictor.id}
    if request_content_type and _is_decodable(request_content_type, outputs):
        parameters["content_type"] = request_content_type
    if prediction_input.warnings:
        parameters["warnings"] = " ".join(warning.message for warning in prediction_input.warnings)
    response = {**envelope, "parameters": parameters, "outputs": outputs}
    json_bytes = orjson.dumps(response, option=orjson.OPT_SERIALIZE_NUMPY)
    if not binary_tensors:
        return EncodedResponse(json_bytes)
    headers = ((JSON_LENGTH_HEADER, str(len(json_bytes))),)
    return EncodedResponse(b"".join([json_bytes, *binary_tensors]), "application/octet-stream", headers)


def _get_output_rows(predictor: Predictor, result: PredictionResult, name: str) -> list[list[Any]]:
    """Return the output `name` as Python values, (n_rows, n_columns)."""
    if name == _LABEL_OUTPUT and result.class_indices is not None:
        return [[predictor.classes[class_index]] for class_index in result.class_indices.tolist()]
    rows: list[list[Any]] = result.predictions.tolist()
    return rows


def _is_decodable(content_type: str, outputs: list[Json]) -> bool:
    """Return whether MLServer's request codec `content_type` can decode a response with these `outputs`."""
    if content_type == "pd":
        return all(output["shape"][1] == 1 for output in outputs)
    return content_type in REQUEST_CONTENT_TYPES and len(outputs) == 1


def _get_label_datatype(predictor: Predictor) -> str:
    """Return the tensor datatype of the model's class labels, or FP64 for regression."""
    label_types = set(map(type, predictor.classes))
    if label_types == {bool}:
        return "BOOL"
    if label_types == {int}:
        return "INT64"
    return "FP64" if label_types <= {int, float} else "BYTES"
