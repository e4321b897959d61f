"""Routes for input drift, worker status and Prometheus metrics."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from ..json_types import Json
from ..middleware.dependencies import CurrentRuntime, ModelRefPath, PaginationParams
from ..schemas.common import Page, describe_problems
from ..schemas.monitoring import DriftReport, Worker
from ..services.monitoring import drift, heartbeats, input_counts

router = APIRouter(tags=["monitoring"])

HoursQuery = Annotated[
    int, Query(ge=0, le=input_counts.RETENTION_HOURS, description="Full hours to include before the current hour.")
]


@router.get("/v1/models/{ref}/drift", response_model=DriftReport, responses=describe_problems(404, 409))
async def get_drift(runtime: CurrentRuntime, ref: ModelRefPath, hours: HoursQuery = 24) -> Json:
    """Get the drift of each input column between the training data and recent prediction requests."""
    predictor = await runtime.model_resolver.get_predictor(ref)
    return await runtime.call_service(drift.build_drift_report, predictor=predictor, hours=hours)


@router.get("/v1/workers", response_model=Page[Worker])
async def list_workers(runtime: CurrentRuntime, pagination: PaginationParams) -> Json:
    """List workers with their last heartbeats. A killed worker remains listed as `lost` for an hour."""
    return await runtime.call_service(heartbeats.list_workers, pagination=pagination)


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(runtime: CurrentRuntime) -> Response:
    """Get Prometheus metrics for the requests and caches of all API processes, and for jobs and workers."""
    return Response(await runtime.render_metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
