"""The API as an ASGI application. `uvicorn app.main:app` runs it from a checkout, without a worker."""

import asyncio
import gc
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from types import FrameType

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from .db.migrate import migrate_database
from .middleware.authorization import AccessControlMiddleware
from .middleware.error_handlers import HANDLED_EXCEPTIONS, handle_exception
from .middleware.fast_path import FastPathMiddleware
from .middleware.operations import make_operation_matcher
from .middleware.parameter_validation import validate_request_parameters
from .middleware.request_tracking import RequestTrackingMiddleware
from .protocols.native import MODEL_ID_HEADER, WARNINGS_HEADER
from .protocols.tensors import JSON_LENGTH_HEADER
from .resource_limits import limit_native_threads
from .routers import (
    aliases,
    batches,
    console,
    datasets,
    health,
    inference_protocol,
    jobs,
    keys,
    models,
    monitoring,
    predictions,
    reports,
    transfer,
    versions,
)
from .schemas.common import describe_problems
from .schemas.document import API_DESCRIPTION, build_openapi_document
from .services.runtime.logs import configure_logging
from .services.runtime.processes import register_parent_exit_callback
from .services.runtime.runtime import Runtime
from .settings import Settings

_DATA_ROUTERS = (datasets, jobs, predictions, models, reports, versions, aliases, batches, transfer, monitoring, keys)
_CORS_EXPOSED_HEADERS = (
    *("Location", "Retry-After", "Content-Disposition", "Idempotent-Replayed", "WWW-Authenticate", "X-Request-Id"),
    *(MODEL_ID_HEADER, WARNINGS_HEADER, JSON_LENGTH_HEADER),
)


def create_app(settings: Settings) -> FastAPI:
    runtime = Runtime(settings)
    app = FastAPIOffline(
        title="Ensemblery",
        version="1",
        description=API_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/files",
        swagger_ui_parameters={"tryItOutEnabled": True, "defaultModelsExpandDepth": 0, "validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False},  # even when unused, it slows every request
        lifespan=_manage_lifespan,
        generate_unique_id_function=lambda route: route.name,  # unless the route sets `operation_id`
        exception_handlers=dict.fromkeys((*HANDLED_EXCEPTIONS, Exception), handle_exception),
    )
    app.state.runtime = runtime
    dependencies = [Depends(validate_request_parameters)]
    for module in _DATA_ROUTERS:
        app.include_router(module.router, responses=describe_problems(401, 403, 422), dependencies=dependencies)
    for module in (inference_protocol, health, console):
        app.include_router(module.router)
    app.middleware_stack = _build_middleware_stack(app, runtime)
    app.openapi = partial(build_openapi_document, app.openapi)  # type: ignore[method-assign]
    return app


def _build_middleware_stack(app: FastAPI, runtime: Runtime) -> ASGIApp:
    """Wrap FastAPI's own middleware, so that ours also applies to a 500 response and the fast path bypasses it."""
    stack: ASGIApp = FastPathMiddleware(app.build_middleware_stack(), runtime=runtime)
    stack = AccessControlMiddleware(stack, runtime=runtime)
    stack = RequestTrackingMiddleware(stack, runtime=runtime, match_operation=make_operation_matcher(app.routes))
    if not (origins := runtime.settings.cors_origins):
        return stack
    return CORSMiddleware(
        stack, origins, ["*"], ["*"], allow_private_network=True, expose_headers=_CORS_EXPOSED_HEADERS
    )


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Configure the process and migrate the database, then run the background tasks until shutdown."""
    runtime: Runtime = app.state.runtime
    configure_logging(runtime.settings)
    limit_native_threads()
    register_parent_exit_callback(partial(signal.raise_signal, signal.SIGTERM))
    _install_shutdown_handlers(runtime)
    await asyncio.to_thread(migrate_database, runtime.database)
    # A collection pauses every request for about 1 µs per object: keep young generations small, and full ones rare.
    gc.set_threshold(2000, 1, 600)
    sys.setswitchinterval(0.001)  # the event loop waits this long for the GIL, several times per request
    async with runtime.run_background_tasks():
        yield


def _install_shutdown_handlers(runtime: Runtime) -> None:
    """Make SIGINT and SIGTERM end long polls. Uvicorn waits for open requests before it ends the lifespan."""
    loop = asyncio.get_running_loop()

    def handle_signal(uvicorn_handler: Callable[..., object], signal_number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(runtime.job_watcher.close)
        uvicorn_handler(signal_number, frame)

    if threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            if callable(uvicorn_handler := signal.getsignal(signal_number)):
                signal.signal(signal_number, partial(handle_signal, uvicorn_handler))


app = create_app(Settings())
