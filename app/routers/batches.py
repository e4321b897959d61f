"""Routes for batch prediction on stored datasets."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse

from ..db.rows import JobStatus
from ..json_types import Json
from ..middleware import job_polling
from ..middleware.dependencies import CurrentKeyId, CurrentRuntime, FilterQuery, PaginationParams, make_example
from ..middleware.job_polling import CurrentSubmission, WaitSeconds
from ..middleware.request_bodies import JsonRoute
from ..protocols.responses import MEDIA_TYPES, make_attachment_headers
from ..schemas import examples, files
from ..schemas.common import Page, describe_problems
from ..schemas.jobs import Batch
from ..services.jobs import batches, jobs

router = APIRouter(prefix="/v1/batches", tags=["batches"], route_class=JsonRoute)

_ID_PATH = Path(
    description="A batch id, or `latest` for your newest.", openapi_examples=make_example(jobs.LATEST_JOB_ID)
)


async def _load_batch(runtime: CurrentRuntime, batch_id: Annotated[str, _ID_PATH], key_id: CurrentKeyId) -> Json:
    return await runtime.call_service(jobs.get_job, job_id=batch_id, kind="batch", key_id=key_id)


CurrentBatch = Annotated[Json, Depends(_load_batch)]


@router.post("", status_code=202, response_model=Batch, responses=describe_problems(429))
async def submit_batch(
    runtime: CurrentRuntime,
    request: Request,
    response: Response,
    submission: CurrentSubmission,
    body: Annotated[batches.BatchRequest, Body(openapi_examples=examples.BATCH_EXAMPLES)],
    wait: Annotated[WaitSeconds, Query(openapi_examples=make_example(120))] = None,
) -> Json:
    """Submit a batch prediction job.

    A worker scores the stored dataset. The result has one row per uploaded row, in the same order.
    """
    await runtime.ensure_sample_dataset(body.dataset_id)
    result = await runtime.call_service(batches.submit_batch, request=body, submission=submission)
    job_polling.set_submission_headers(response, result, request.url_for("get_batch", batch_id=result.job["id"]).path)
    return await job_polling.wait_for_job(runtime, request, result.job, wait)


@router.get("", response_model=Page[Batch])
async def list_batches(
    runtime: CurrentRuntime,
    pagination: PaginationParams,
    status: JobStatus | None = None,
    dataset_id: FilterQuery = None,
    model_id: FilterQuery = None,
) -> Json:
    """List batches, newest first."""
    return await runtime.call_service(
        jobs.list_jobs, pagination=pagination, kind="batch", status=status, dataset_id=dataset_id, model_id=model_id
    )


@router.get("/{batch_id}", response_model=Batch, responses=describe_problems(404))
async def get_batch(runtime: CurrentRuntime, request: Request, batch: CurrentBatch, wait: WaitSeconds = None) -> Json:
    """Get a batch, waiting up to `wait` seconds for it to finish."""
    return await job_polling.wait_for_job(runtime, request, batch, wait)


@router.get(
    "/{batch_id}/events",
    operation_id="follow_batch",
    response_class=EventSourceResponse,
    responses=describe_problems(404),
)
async def stream_batch_events(runtime: CurrentRuntime, batch: CurrentBatch) -> AsyncIterator[Batch]:
    """Stream a batch's state as server-sent events until it finishes."""
    async for state in job_polling.stream_job_updates(runtime, batch):
        yield Batch.model_validate(state)


@router.get(
    "/{batch_id}/result",
    response_class=StreamingResponse,
    responses={200: files.PREDICTION_FILE_RESPONSE, **describe_problems(404, 409)},
)
async def download_batch_result(runtime: CurrentRuntime, batch: CurrentBatch) -> Response:
    """Download a batch's predictions as CSV or Parquet."""
    chunks = await runtime.call_service(batches.stream_batch_result, batch_id=batch["id"])
    headers = {"Content-Length": str(batch["size"]), **make_attachment_headers(batch["id"], batch["output"])}
    return StreamingResponse(chunks, media_type=MEDIA_TYPES[batch["output"]], headers=headers)


@router.post("/{batch_id}/cancel", response_model=Batch, responses=describe_problems(404))
async def cancel_batch(runtime: CurrentRuntime, batch: CurrentBatch) -> Json:
    """Cancel a batch, unless it has already finished."""
    return await runtime.call_service(jobs.cancel_job, job_id=batch["id"], kind="batch")


@router.delete("/{batch_id}", status_code=204, responses=describe_problems(404, 409))
async def delete_batch(runtime: CurrentRuntime, batch: CurrentBatch) -> None:
    """Delete a finished batch and its result."""
    await runtime.call_service(jobs.delete_job, job_id=batch["id"], kind="batch")
