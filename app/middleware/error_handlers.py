"""Converts exceptions to RFC 9457 problem responses, or under /v2 to the Open Inference Protocol's error format."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .. import errors, temporary_files
from ..db.blobs import CorruptBlobError, MissingBlobError
from ..db.database import UNAVAILABLE_ERRORS, is_disk_full
from ..errors import ErrorDetail, InputError
from ..json_types import Json
from ..validation import make_error_details
from .operations import get_route_path

NO_ROUTE_MESSAGE = "There is no route for this method and path. /docs lists the routes."
_MAX_ERROR_COUNT = 100
_MAX_ERRORS_IN_DETAIL = 5
_STATUS_CODES: dict[type[Exception], int] = {
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.PayloadTooLargeError: 413,
    errors.ProcessCrashError: 503,
    CorruptBlobError: 500,
}
HANDLED_EXCEPTIONS: tuple[type[Exception], ...] = (
    *_STATUS_CODES,
    InputError,
    errors.QueueFullError,
    errors.OverloadedError,
    errors.ClientDisconnectedError,
    RequestValidationError,
    HTTPException,
    MissingBlobError,
    ClientDisconnect,
    *UNAVAILABLE_ERRORS,
)

logger = logging.getLogger(__name__)


class ProblemResponse(Response):
    """An error response. It is sent as problem+json, or as `{"error": detail}` if the request path is under /v2."""

    def __init__(
        self,
        status: int,
        detail: str,
        headers: Mapping[str, str] | None = None,
        error_details: Sequence[ErrorDetail] = (),
    ) -> None:
        problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
        problem["errors"] = [
            {name: value for name, value in asdict(error).items() if value is not None}
            for error in error_details[:_MAX_ERROR_COUNT]
        ]
        # Unlike orjson, the standard library can serialize a quoted value that contains a lone surrogate.
        super().__init__(json.dumps(problem), status, headers, "application/problem+json")
        self._v2_response = Response(json.dumps({"error": detail}), status, headers, "application/json")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_inference_protocol = f"{get_route_path(scope)}/".startswith("/v2/")
        await (self._v2_response if is_inference_protocol else super().__call__)(scope, receive, send)


def make_error_response(error: Exception) -> Response:
    """Return the response for `error`. An unexpected exception gives a 500 that does not reveal its message."""
    match error:
        case RequestValidationError():
            return _make_invalid_input_response(_convert_validation_error(error))
        case InputError():
            return _make_invalid_input_response(error.faults)
        case HTTPException():
            detail = NO_ROUTE_MESSAGE if error.status_code == 404 else error.detail
            return ProblemResponse(error.status_code, detail, error.headers)
        case errors.IncompatibleVersionError():
            return ProblemResponse(409, str(error), error_details=error.changes)
        case errors.QueueFullError():
            return ProblemResponse(429, str(error), {"Retry-After": "10"})
        case errors.OverloadedError():
            return ProblemResponse(503, str(error), {"Retry-After": "2"})
        case MissingBlobError():
            return ProblemResponse(404, "The resource was deleted during this request.")
        case ClientDisconnect() | errors.ClientDisconnectedError():
            return ProblemResponse(400, "The connection closed before the response was sent.")
    if is_disk_full(error):
        return ProblemResponse(507, "The database's disk is full. Nothing was stored.")
    if temporary_files.is_disk_full(error):
        return ProblemResponse(507, temporary_files.DISK_FULL_MESSAGE)
    if isinstance(error, UNAVAILABLE_ERRORS):
        logger.warning("The database is not available: %s", getattr(error, "orig", error))
        return ProblemResponse(503, "The database is not available. Retry the request.", {"Retry-After": "1"})
    if status := _STATUS_CODES.get(type(error)):
        return ProblemResponse(status, str(error))
    return ProblemResponse(500, "Internal server error. The server log has the details under the X-Request-Id.")


async def handle_exception(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 405:
        allowed_methods = ", ".join(_find_allowed_methods(request))
        detail = f"This path does not allow {request.method}. It allows {allowed_methods}."
        return ProblemResponse(405, detail, {"Allow": allowed_methods})
    return make_error_response(error)


def _find_allowed_methods(request: Request) -> list[str]:
    """Return the methods of all routes that match the path. The router's own `Allow` covers only the first route."""
    root_path = request.scope.get("app_root_path", request.scope.get("root_path", ""))  # without a mount's prefix
    path = request.scope["path"].removeprefix(root_path)
    routes = [route for route in iter_route_contexts(request.app.routes) if route.path_regex.match(path)]
    methods = {method for route in routes for method in route.methods or ["GET"]}  # static files declare no methods
    return sorted(methods | {"HEAD"} if "GET" in methods else methods)


def _convert_validation_error(error: RequestValidationError) -> list[ErrorDetail]:
    """Return the errors in the path, query and headers, followed by those in the body."""
    parameter_errors: list[Json] = []
    body_errors: list[Json] = []
    for pydantic_error in error.errors():
        source, *location = pydantic_error["loc"]
        (body_errors if source == "body" else parameter_errors).append({**pydantic_error, "loc": location})
    return make_error_details(parameter_errors, None) + make_error_details(body_errors, error.body)


def _make_invalid_input_response(error_details: Sequence[ErrorDetail]) -> Response:
    detail = " ".join(map(str, error_details[:_MAX_ERRORS_IN_DETAIL]))
    if len(error_details) > _MAX_ERRORS_IN_DETAIL:
        detail += " See `errors` for more."
    return ProblemResponse(422, detail, error_details=error_details)
