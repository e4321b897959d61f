"""Serves small prediction requests without FastAPI's routing and dependency injection, which cost more than a model."""

from starlette.types import ASGIApp, Receive, Scope, Send

from ..inference.predictions import DEFAULT_OPTIONS, PredictionOptions
from ..protocols.base import EncodedResponse, ProtocolAdapter
from ..protocols.inference_protocol import InferenceProtocolAdapter
from ..protocols.mlflow import MlflowAdapter
from ..protocols.native import RowsAdapter
from ..protocols.tensors import JSON_LENGTH_HEADER
from ..services.runtime import dispatch
from ..services.runtime.admission import client_receive
from ..services.runtime.runtime import MAX_IN_PROCESS_BYTES, Runtime
from .error_handlers import HANDLED_EXCEPTIONS, make_error_response
from .prediction_requests import make_prediction_response

_ADAPTERS_BY_OPERATION_ID: dict[str, ProtocolAdapter] = {
    "predict": RowsAdapter(DEFAULT_OPTIONS),
    "predict_proba": RowsAdapter(PredictionOptions(as_probability_matrix=True)),
    "invoke_mlflow": MlflowAdapter(),
}
_OPERATION_IDS = {*_ADAPTERS_BY_OPERATION_ID, "infer", "infer_version"}
_JSON_LENGTH_KEY = JSON_LENGTH_HEADER.lower().encode()


class FastPathMiddleware:
    """Runs after access control, and calls the same adapters as the prediction routes."""

    def __init__(self, app: ASGIApp, *, runtime: Runtime) -> None:
        self.app = app
        self.runtime = runtime
        self.max_body_bytes = min(MAX_IN_PROCESS_BYTES, runtime.settings.max_predict_size)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._is_eligible(scope):
            client_receive.set(receive)
            return await self.app(scope, receive, send)
        body = b""
        has_more_body = True
        while has_more_body:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            has_more_body = message.get("more_body", False)
        ref, adapter = _select_ref_and_adapter(scope)
        try:
            response = await dispatch.predict_from_body(self.runtime, ref, adapter, body, receive)
        except HANDLED_EXCEPTIONS as error:
            return await make_error_response(error)(scope, receive, send)
        if type(response) is not EncodedResponse:
            return await make_prediction_response(response)(scope, receive, send)
        content, media_type, extra_headers = response
        headers = [(name.lower().encode(), value.encode()) for name, value in extra_headers] if extra_headers else []
        headers += (b"content-length", b"%d" % len(content)), (b"content-type", media_type.encode())
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": content})

    def _is_eligible(self, scope: Scope) -> bool:
        """Return whether this is a prediction request with no query and a small, unencoded body that is not a form."""
        headers = scope["header_map"]
        return (
            scope["operation"].operation_id in _OPERATION_IDS
            and not scope["query_string"]
            and b"content-length" in headers
            and b"transfer-encoding" not in headers
            and b"content-encoding" not in headers
            and int(headers[b"content-length"]) <= self.max_body_bytes
            and not headers.get(b"content-type", b"").lower().startswith(b"multipart/")
        )


def _select_ref_and_adapter(scope: Scope) -> tuple[str, ProtocolAdapter]:
    operation = scope["operation"]
    if adapter := _ADAPTERS_BY_OPERATION_ID.get(operation.operation_id):
        return operation.ref, adapter
    json_length = scope["header_map"].get(_JSON_LENGTH_KEY)
    adapter = InferenceProtocolAdapter(operation.ref, None if json_length is None else json_length.decode("latin-1"))
    if operation.operation_id == "infer":
        return operation.ref, adapter
    version = scope["path"].split("/")[-2]  # .../versions/{version}/infer
    return f"{operation.ref}@{version}", adapter
