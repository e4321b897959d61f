"""Assigns each request an id and an operation, and records its metrics and its access log line."""

import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from itertools import count
from time import perf_counter
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..services.runtime import logs
from ..services.runtime.runtime import Runtime
from ..tables.limits import max_decompressed_bytes
from .error_handlers import make_error_response
from .operations import UNKNOWN_OPERATION, MatchedOperation, get_route_path

_VALID_REQUEST_ID = re.compile(rb"[\w.:=-]{1,80}")
_CLIENT_CLOSED_REQUEST = 499  # nginx's status code for a client that disconnects before the response

logger = logging.getLogger(__name__)


class RequestTrackingMiddleware:
    """Sets `scope["operation"]` and `scope["header_map"]` for the inner middleware, and handles uncaught exceptions."""

    def __init__(
        self, app: ASGIApp, *, runtime: Runtime, match_operation: Callable[[str, str], MatchedOperation]
    ) -> None:
        self.app = app
        self.match_operation = match_operation
        self.request_metrics = runtime.request_metrics
        self.settings = runtime.settings
        self.request_ids = map(hex, count(secrets.randbits(63) | 2**62))  # bit 62 keeps the ids at 16 hex digits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start_time = perf_counter()
        headers = scope["header_map"] = dict(scope["headers"])
        raw_id = headers.get(b"x-request-id")
        request_id = raw_id.decode() if raw_id and _VALID_REQUEST_ID.fullmatch(raw_id) else next(self.request_ids)[2:]
        logs.request_id.set(request_id)
        operation = self.match_operation(scope["method"], get_route_path(scope))
        if operation is UNKNOWN_OPERATION and scope.get("root_path"):
            operation = self._match_unstripped_prefix(scope)
        scope["operation"] = operation
        is_prediction = operation.required_scope == "predict"
        max_decompressed_bytes.set(self.settings.max_predict_size if is_prediction else self.settings.max_upload_size)
        response_start: Message = {}

        def send_with_request_id(message: Message) -> Awaitable[None]:
            nonlocal response_start
            if not response_start:
                response_start = message
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
            return send(message)

        try:
            await self.app(scope, receive, send_with_request_id)
        except Exception as error:
            # A started response is left incomplete, so the server closes the connection and the client sees an error.
            logger.exception("The request failed.")
            if not response_start:
                await make_error_response(error)(scope, receive, send_with_request_id)
        finally:
            status = response_start.get("status", _CLIENT_CLOSED_REQUEST)
            elapsed_seconds = perf_counter() - start_time
            self.request_metrics.record_request(operation.operation_id, status, elapsed_seconds)
            is_mutation = operation.required_scope in ("train", "admin") and scope["method"] != "GET"
            if self.settings.access_log or is_mutation or (status >= 500 and operation.required_scope is not None):
                _log_request(scope, response_start, status, elapsed_seconds)
        return None

    def _match_unstripped_prefix(self, scope: Scope) -> MatchedOperation:
        """Remove a doubled `root_path` from the path and match again. Uvicorn prepends it even if the proxy kept it."""
        path = get_route_path(scope)
        prefix = scope["root_path"]
        if path != prefix and not path.startswith(f"{prefix}/"):
            return UNKNOWN_OPERATION
        scope["path"] = path if path != prefix else f"{prefix}/"
        scope["raw_path"] = quote(scope["path"]).encode()
        return self.match_operation(scope["method"], get_route_path(scope))


def _log_request(scope: Scope, response_start: Message, status: int, elapsed_seconds: float) -> None:
    """Write an access log line. It omits the query, the body and unmatched paths, which could contain secrets."""
    path = "-" if scope["operation"] is UNKNOWN_OPERATION else quote(get_route_path(scope)[:200], safe="/@")
    location = dict(response_start.get("headers", ())).get(b"location", b"").decode("latin-1") if status < 300 else ""
    fields = {
        "client": (scope.get("client") or [""])[0],
        "key": scope.get("key_id"),
        "created": location.split("/")[-1],
    }
    suffix = "".join(f" {name}={value}" for name, value in fields.items() if value)
    log_level = logging.WARNING if status >= 500 else logging.INFO
    logger.log(log_level, "%s %s %d %.1f ms%s", scope["method"], path, status, 1000 * elapsed_seconds, suffix)
