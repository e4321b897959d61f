"""Authentication, authorization and rate limiting, applied before every route and before the fast path."""

import math
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ..services.auth import keys
from ..services.auth.keyring import Grant
from ..services.runtime.runtime import Runtime
from .error_handlers import NO_ROUTE_MESSAGE, ProblemResponse
from .operations import UNKNOWN_OPERATION, MatchedOperation

_PROXY_HEADERS = (b"forwarded", b"x-forwarded-", b"x-real-ip", b"via", b"cf-connecting-ip", b"true-client-ip")
_BEARER_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class AccessControlMiddleware:
    """Requires an API key if any exists, and otherwise serves only loopback clients."""

    def __init__(self, app: ASGIApp, *, runtime: Runtime) -> None:
        self.app = app
        self.key_cache = runtime.key_cache
        # `*` is excluded: without a key, it would expose this machine's data to every web page that is visited.
        self.allowed_origins = {origin.encode() for origin in runtime.settings.cors_origins if origin != "*"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        operation: MatchedOperation = scope["operation"]
        if operation.required_scope is None:
            error_response = None
        elif self.key_cache.is_key_required or b"authorization" in scope["header_map"]:
            error_response = await self._check_api_key(scope, operation)
        else:
            error_response = self._check_loopback(scope)
        return await (error_response or self.app)(scope, receive, send)

    async def _check_api_key(self, scope: Scope, operation: MatchedOperation) -> Response | None:
        """Return an error response unless the request's key permits `operation`. Set `scope["key_id"]`."""
        scheme, _, key = scope["header_map"].get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        grant = self.key_cache.find_key(key)
        if grant is None or (operation.ref is not None and not grant.can_access_model(operation.ref)):
            grant = await self.key_cache.refresh_and_find_key(key)
        if not self.key_cache.is_key_required:
            return self._check_loopback(scope)
        if grant is None:
            detail = "This API key is not valid." if key else "Send an API key as `Authorization: Bearer KEY`."
            return ProblemResponse(401, detail, _BEARER_CHALLENGE)
        scope["key_id"] = grant.id
        return _check_permissions(grant, operation)

    def _check_loopback(self, scope: Scope) -> Response | None:
        """Return a 403 response unless the request comes from this machine and from an allowed origin."""
        if reason := _describe_remote_request(scope):
            return ProblemResponse(
                403,
                f"Without an API key, only loopback clients are served, and {reason}. Run `ensemblery keys create "
                "admin` or set ENSEMBLERY_API_KEY on the server, and send the key as `Authorization: Bearer KEY`.",
            )
        # Any web page can make its visitor's browser send a request to loopback.
        headers = scope["header_map"]
        origin = headers.get(b"origin")
        if origin is None or origin in self.allowed_origins or origin.partition(b"://")[2] == headers[b"host"]:
            return None
        return ProblemResponse(
            403,
            f"The origin {origin[:200].decode('latin-1')} is not allowed. "
            "Without an API key, ENSEMBLERY_CORS_ORIGINS must list it explicitly, not as `*`.",
        )


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _check_permissions(grant: Grant, operation: MatchedOperation) -> Response | None:
    """Return an error response if the key is revoked, lacks the scope or the model, or exceeds its rate limit."""
    if grant.is_revoked:
        return ProblemResponse(401, "This API key has been revoked.", _BEARER_CHALLENGE)
    if operation.required_scope not in keys.IMPLIED_SCOPES[grant.scope]:
        if operation is UNKNOWN_OPERATION:
            return ProblemResponse(404, NO_ROUTE_MESSAGE)
        detail = f"This route requires the scope `{operation.required_scope}`, but the API key has `{grant.scope}`."
        return ProblemResponse(403, detail)
    if operation.ref is not None and not grant.can_access_model(operation.ref):
        return ProblemResponse(403, f"This API key is restricted to the model {grant.model!r}.")
    if grant.rate_limit is not None and (retry_seconds := grant.rate_limiter.acquire(grant.rate_limit)):
        detail = f"This API key has a `rate_limit` of {grant.rate_limit:,} requests a minute."
        return ProblemResponse(429, detail, {"Retry-After": str(math.ceil(retry_seconds))})
    return None


def _describe_remote_request(scope: Scope) -> str | None:
    """Return why the request may be remote, or None. A proxy or DNS rebinding makes a remote client look local."""
    headers = scope["header_map"]
    if not scope.get("client") or not is_loopback(scope["client"][0]):
        return "this request comes from another address"
    if scope.get("root_path"):
        return "the server runs under a proxy's path prefix"
    for name in headers:
        if name.startswith(_PROXY_HEADERS):
            return "this request came through a proxy"
    if not _is_loopback_host_header(headers.get(b"host", b"")):
        return "the Host header names another host"
    return None


@lru_cache(maxsize=64)
def _is_loopback_host_header(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host_header.decode("latin-1")).hostname or "")
    except ValueError:
        return False
