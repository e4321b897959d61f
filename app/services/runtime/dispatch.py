"""Dispatch of a prediction by its estimated cost: to the event loop, a thread or the process pool."""

from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

from anyio import to_thread

from ...inference.predictor import Predictor
from ...inference.request_cost import check_request_limits, estimate_request_cost
from ...protocols.base import EncodedResponse, ParsedRequest, ProtocolAdapter
from ...tables.readers.signatures import is_compressed
from ...temporary_files import create_temp_file
from ..registry.process_state import ProcessState
from .admission import Receive, client_receive
from .runtime import MAX_IN_PROCESS_BYTES, Runtime

MAX_UNCHECKED_BYTES = 2**10  # a body of this size has too few rows and columns to be expensive to parse
MAX_INLINE_BYTES = 32 * 2**10
MAX_INLINE_CELLS = 10_000
MAX_INLINE_COST = 10**7  # the unit is that of `estimate_request_cost`
MAX_IN_PROCESS_CELLS = 100_000
MAX_IN_PROCESS_COST = 10**8
MAX_IN_PROCESS_LINE_BYTES = 2**12  # the time to read a file grows with its column count
MAX_IN_PROCESS_RESPONSE_BYTES = 2**20


class SpooledResponse(NamedTuple):
    """A large response that a pool process has written to a temporary file. The caller closes `file`."""

    file: BinaryIO
    media_type: str
    headers: tuple[tuple[str, str], ...]


async def predict_from_body(
    runtime: Runtime, ref: str, adapter: ProtocolAdapter, body: bytes, receive: Receive
) -> EncodedResponse | SpooledResponse:
    """Predict from a request body of up to `MAX_IN_PROCESS_BYTES`. `receive` reports a client's disconnection."""
    predictor = await runtime.model_resolver.get_predictor(ref)
    request = None
    if len(body) <= MAX_UNCHECKED_BYTES or _can_parse_inline(predictor, body):
        request = adapter.parse_body(predictor, body)
        if request is not None and not request.prediction_input.options.is_expensive:
            values = request.prediction_input.values
            if len(values) == 1 or _can_predict_inline(runtime, predictor, request):
                predictions = await runtime.micro_batcher.predict(predictor, values)
                return request.predict_and_encode(predictor, predictions=predictions)
    client_receive.set(receive)
    if _may_be_cheap(predictor, body):
        max_output_count = runtime.settings.max_predict_outputs
        arguments = (predictor, adapter, body, request, max_output_count)
        if response := await runtime.run_on_prediction_thread(_predict_if_cheap, *arguments):
            return response
    with ExitStack() as stack:
        path = await to_thread.run_sync(_write_temp_file, stack, body)
        return await _predict_in_pool(runtime, ref, adapter, path)


async def predict_from_file(
    runtime: Runtime, ref: str, adapter: ProtocolAdapter, path: Path
) -> EncodedResponse | SpooledResponse:
    """Predict from a request body of any size that is stored at `path`."""
    if path.stat().st_size <= MAX_IN_PROCESS_BYTES:
        return await predict_from_body(runtime, ref, adapter, path.read_bytes(), client_receive.get())
    return await _predict_in_pool(runtime, ref, adapter, path)


def _write_temp_file(stack: ExitStack, content: bytes) -> Path:
    """Create a file that `stack` deletes. Call it on a thread: a burst of these would stall the event loop."""
    path = stack.enter_context(create_temp_file())
    path.write_bytes(content)
    return path


def _estimate_cell_count(predictor: Predictor, body: bytes) -> int:
    """Estimate the size of the feature matrix. JSON objects and lines of text can omit columns, unlike arrays."""
    row_count = body.count(b"{") or body.count(b"\n")
    return row_count * len(predictor.schema.category_counts)


def _may_be_cheap(predictor: Predictor, body: bytes) -> bool:
    """Return whether to parse `body` in this process. Many rows to explain would go to the pool in any case."""
    explains_many_rows = len(body) > MAX_INLINE_BYTES and b'"explain' in body
    return not explains_many_rows and _estimate_cell_count(predictor, body) <= MAX_IN_PROCESS_CELLS


def _can_parse_inline(predictor: Predictor, body: bytes) -> bool:
    return len(body) <= MAX_INLINE_BYTES and _estimate_cell_count(predictor, body) <= MAX_INLINE_CELLS


def _can_predict_inline(runtime: Runtime, predictor: Predictor, request: ParsedRequest) -> bool:
    """Return whether the micro-batcher may serve `request`. Raise `InputError` if it exceeds a limit."""
    check_request_limits(predictor, request.prediction_input, runtime.settings.max_predict_outputs)
    return estimate_request_cost(predictor, request.prediction_input) <= MAX_INLINE_COST


def _predict_if_cheap(
    predictor: Predictor, adapter: ProtocolAdapter, body: bytes, request: ParsedRequest | None, max_output_count: int
) -> EncodedResponse | None:
    """Return the response to `body`, or None if it needs the process pool. Pass `request` if it is already parsed."""
    request = request or adapter.parse_body(predictor, body) or _parse_small_file(predictor, adapter, body)
    if request is None:
        return None
    check_request_limits(predictor, request.prediction_input, max_output_count)
    if estimate_request_cost(predictor, request.prediction_input) > MAX_IN_PROCESS_COST:
        return None
    return request.predict_and_encode(predictor)


def _parse_small_file(predictor: Predictor, adapter: ProtocolAdapter, body: bytes) -> ParsedRequest | None:
    """Parse `body` as a file, such as CSV. Return None if it is compressed or may have very many columns."""
    if is_compressed(body) or max(map(len, body.splitlines()), default=0) > MAX_IN_PROCESS_LINE_BYTES:
        return None
    with create_temp_file() as path:
        path.write_bytes(body)
        return adapter.parse_file(predictor, path)


async def _predict_in_pool(
    runtime: Runtime, ref: str, adapter: ProtocolAdapter, path: Path
) -> EncodedResponse | SpooledResponse:
    with ExitStack() as stack:
        response_path = await to_thread.run_sync(_write_temp_file, stack, b"")
        arguments = (adapter, path, response_path, runtime.settings.max_predict_outputs)
        response = await runtime.model_resolver.run_with_model(
            ref, lambda model_id: runtime.process_pool.run_task(_predict_and_spool, model_id, *arguments)
        )
        if not response_path.stat().st_size:
            return response
        return SpooledResponse(response_path.open("rb"), response.media_type, response.headers)


def _predict_and_spool(
    state: ProcessState, model_id: str, adapter: ProtocolAdapter, path: Path, response_path: Path, max_output_count: int
) -> EncodedResponse:
    """Predict in a pool process. A large body is written to `response_path`, so the API process never holds it."""
    predictor = state.get_predictor(model_id)
    request = adapter.parse_file(predictor, path)
    check_request_limits(predictor, request.prediction_input, max_output_count)
    response = request.predict_and_encode(predictor, state.thread_count)
    if len(response.body) <= MAX_IN_PROCESS_RESPONSE_BYTES:
        return response
    with response_path.open("r+b") as file:  # fails if the request has ended, instead of leaving a new file
        file.write(response.body)
    return response._replace(body=b"")
