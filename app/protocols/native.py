"""The native protocol of `predict` and `predict_proba`. Requests and responses are JSON or files."""

import json
from bisect import bisect
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import orjson
from pydantic import Field, SkipValidation

from ..errors import ErrorDetail, InputError, WarningDetail
from ..inference.json_rows import encode_json_rows
from ..inference.predictions import (
    Options,
    OutputFormat,
    PredictionInput,
    PredictionOptions,
    PredictionResult,
    build_prediction_input,
)
from ..inference.predictor import Predictor
from ..tables import ReadOptions
from ..validation import validate_input
from .base import EncodedResponse, ParsedRequest, ProtocolAdapter, parse_rows_body
from .json_body import InvalidJsonError, is_json_object_file, parse_json
from .responses import MEDIA_TYPES, build_prediction_response, make_attachment_headers

WARNINGS_HEADER = "Ensemblery-Warnings"
MODEL_ID_HEADER = "Ensemblery-Model-Id"
_MAX_WARNINGS_HEADER_BYTES = 3000  # proxies reject long headers
_MAX_SINGLE_LINE_BYTES = 2**16  # a shorter invalid body without a newline was probably intended as a JSON request
_READ_AS_FILE_MESSAGE = 'The body is not JSON of the form {"rows": [{"column": value}]}, so it was read as a file.'


class PredictRequest(Options):
    # The model's column rules validate the rows.
    rows: SkipValidation[list[dict[str, Any]]] = Field(description="One object per row, from column name to value.")


@dataclass(frozen=True)
class RowsAdapter(ProtocolAdapter):
    """Accepts `{"rows": [...]}` or a file, and responds with JSON."""

    options: PredictionOptions
    read_options: ReadOptions | None = None  # if set, the body is always read as a file

    def parse_body(self, predictor: Predictor, body: bytes) -> ParsedRequest | None:
        if self.read_options:
            return None
        try:
            request = parse_rows_body(body)
        except InvalidJsonError:
            return None
        if not _is_rows_request(request):
            return None
        return ParsedRequest(self._encode_request(predictor, request), _encode_json_response)

    def parse_file(self, predictor: Predictor, path: Path) -> ParsedRequest:
        if is_json_object_file(path) and (parsed_request := self.parse_body(predictor, path.read_bytes())):
            return parsed_request
        try:
            values, warnings = predictor.schema.encode_file(path, self.read_options)
        except InputError as error:
            if path.stat().st_size < _MAX_SINGLE_LINE_BYTES and b"\n" not in path.read_bytes():
                raise InputError(_READ_AS_FILE_MESSAGE, *error.faults) from None
            raise
        return ParsedRequest(build_prediction_input(predictor, values, warnings, self.options), _encode_json_response)

    def _encode_request(self, predictor: Predictor, request: dict[str, Any]) -> PredictionInput:
        """Encode the rows of a JSON request, and merge its options into those of the query."""
        options = self.options
        if len(request) > 1:
            options = options.with_overrides(validate_input(PredictRequest, request))
        return encode_json_rows(predictor, request["rows"], options)


@dataclass(frozen=True)
class FileOutputAdapter(RowsAdapter):
    """Accepts the same bodies as `RowsAdapter`, and responds with a CSV or Parquet file."""

    output_format: OutputFormat = "csv"
    id_columns: tuple[str, ...] = ()

    def parse_body(self, predictor: Predictor, body: bytes) -> None:
        return None

    def parse_file(self, predictor: Predictor, path: Path) -> ParsedRequest:
        from ..tables.encoding.chunks import encode_whole_file, extract_id_columns  # deferred: imports Arrow

        request: Any = None
        if not self.read_options and is_json_object_file(path):
            with suppress(InvalidJsonError):
                request = parse_json(path.read_bytes())  # not scanned, as id columns need the row objects
        if _is_rows_request(request):
            prediction_input = self._encode_request(predictor, request)
            id_arrays = extract_id_columns(request["rows"], self.id_columns)
        else:
            read_options = self.read_options or ReadOptions()
            values, warnings, id_arrays = encode_whole_file(predictor.schema, path, read_options, self.id_columns)
            prediction_input = build_prediction_input(predictor, values, warnings, self.options)
        if prediction_input.options.members:
            raise InputError(ErrorDetail("Applies only to a JSON response. Omit `output`.", field="members"))
        return ParsedRequest(prediction_input, partial(self._encode_file_response, id_arrays))

    def _encode_file_response(
        self,
        id_arrays: dict[str, Any],
        predictor: Predictor,
        prediction_input: PredictionInput,
        result: PredictionResult,
    ) -> EncodedResponse:
        from ..inference import score_files  # deferred: imports Arrow

        values, warnings, options = prediction_input
        table = score_files.build_prediction_table(predictor, id_arrays, result, options)
        table = score_files.append_row_warnings(table, predictor, values)
        content = b"".join(score_files.serialize_tables([table], self.output_format))
        headers = {MODEL_ID_HEADER: predictor.id, **make_attachment_headers("predictions", self.output_format)}
        if warnings:
            headers[WARNINGS_HEADER] = _format_warnings_header(warnings)
        return EncodedResponse(content, MEDIA_TYPES[self.output_format], tuple(headers.items()))


def _is_rows_request(document: Any) -> bool:
    return isinstance(document, dict) and "rows" in document


def _encode_json_response(
    predictor: Predictor, prediction_input: PredictionInput, result: PredictionResult
) -> EncodedResponse:
    return EncodedResponse(orjson.dumps(build_prediction_response(predictor, prediction_input, result)))


def _format_warnings_header(warnings: list[WarningDetail]) -> str:
    """Return an ASCII JSON array of as many `warnings` as fit in the header's size limit."""
    entries = [json.dumps(asdict(warning)) for warning in warnings]
    end_offsets = list(accumulate(len(entry) + 1 for entry in entries))
    return f"[{','.join(entries[: bisect(end_offsets, _MAX_WARNINGS_HEADER_BYTES)])}]"
