"""Liveness and readiness probes. They require no API key."""

from fastapi import APIRouter, HTTPException

from ..middleware.dependencies import CurrentRuntime
from ..schemas.common import Health, describe_problems
from ..services.runtime.runtime import DATABASE_PROBE_TIMEOUT_SECONDS, ESSENTIAL_TASKS

router = APIRouter(prefix="/health", tags=["health"])


@router.get("/live", operation_id="check_live", response_model_exclude_none=True, openapi_extra={"security": []})
async def check_liveness() -> Health:
    """Check that the API process responds."""
    return Health()


@router.get(
    "/ready",
    operation_id="check_ready",
    response_model_exclude_none=True,
    responses=describe_problems(503),
    openapi_extra={"security": []},
)
async def check_readiness(runtime: CurrentRuntime) -> Health:
    """Check that the database responds, the prediction kernels are loaded and the background tasks run."""
    failing_tasks = sorted(runtime.task_supervisor.failing_tasks)
    if failing_tasks and (ESSENTIAL_TASKS.intersection(failing_tasks) or not runtime.is_warmed_up):
        raise _make_unready_error(f"Background tasks failed and are being restarted: {', '.join(failing_tasks)}.")
    if not runtime.is_warmed_up:
        raise _make_unready_error("The prediction kernels are being compiled or loaded.")
    try:
        await runtime.probe_database()
    except TimeoutError:
        raise _make_unready_error(f"The database did not respond within {DATABASE_PROBE_TIMEOUT_SECONDS} s.") from None
    return Health(failing_tasks=failing_tasks or None)


def _make_unready_error(detail: str) -> HTTPException:
    return HTTPException(503, detail, {"Retry-After": "1"})
