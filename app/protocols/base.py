"""The adapter interface that each prediction protocol implements.

An adapter parses the JSON with `parse_rows_body` or `parse_json`, extracts the rows from its protocol's envelope, and
passes them to `encode_json_rows`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ..arrays import FloatArray
from ..inference.predictions import PredictionInput, PredictionResult, predict
from ..inference.predictor import Predictor
from .json_body import parse_json

_MIN_SCAN_BYTES = 2**19  # larger bodies are parsed in the process pool, which has the scanner kernel loaded


class EncodedResponse(NamedTuple):
    body: bytes
    media_type: str = "application/json"
    headers: tuple[tuple[str, str], ...] = ()


class ParsedRequest(NamedTuple):
    """A request's encoded rows, and the function that encodes the response in the request's protocol."""

    prediction_input: PredictionInput
    encode_response: Callable[[Predictor, PredictionInput, PredictionResult], EncodedResponse]

    def predict_and_encode(
        self, predictor: Predictor, thread_count: int = 1, predictions: FloatArray | None = None
    ) -> EncodedResponse:
        """Return the response. `predictions` (n_rows, n_outputs) are the model's outputs, if already computed."""
        result = predict(predictor, self.prediction_input, thread_count, predictions)
        return self.encode_response(predictor, self.prediction_input, result)


class ProtocolAdapter(ABC):
    """Parses request bodies. An instance holds the URL and header parameters, and is pickled for the process pool."""

    @abstractmethod
    def parse_body(self, predictor: Predictor, body: bytes) -> ParsedRequest | None:
        """Parse a JSON request. Return None if the body needs `parse_file`, which is too slow for the event loop."""

    @abstractmethod
    def parse_file(self, predictor: Predictor, path: Path) -> ParsedRequest:
        """Parse a request body of any supported format that is stored at `path`."""


def parse_rows_body(body: bytes) -> Any:
    """Parse `body` like `parse_json`, but return a long list of uniformly formatted rows in it as `ColumnarRows`."""
    if len(body) < _MIN_SCAN_BYTES:
        return parse_json(body)
    from .row_scanner import scan_json_rows  # deferred: importing Numba would delay API startup

    return scan_json_rows(body) or parse_json(body)
