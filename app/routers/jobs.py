"""Routes for training jobs."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse

from ..db.rows import JobStatus
from ..json_types import Json
from ..middleware import job_polling
from ..middleware.dependencies import CurrentKeyId, CurrentRuntime, FilterQuery, PaginationParams, make_example
from ..middleware.job_polling import CurrentSubmission, WaitSeconds
from ..middleware.request_bodies import JsonRoute
from ..schemas import examples
from ..schemas.common import Page, describe_problems
from ..schemas.jobs import Job, JobPlan
from ..services.jobs import jobs

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=JsonRoute)

_ID_PATH = Path(description="A job id, or `latest` for your newest.", openapi_examples=make_example(jobs.LATEST_JOB_ID))


async def _load_job(runtime: CurrentRuntime, job_id: Annotated[str, _ID_PATH], key_id: CurrentKeyId) -> Json:
    return await runtime.call_service(jobs.get_job, job_id=job_id, key_id=key_id)


CurrentJob = Annotated[Json, Depends(_load_job)]


@router.post(
    "",
    status_code=202,
    response_model=Job,
    responses={200: {"model": JobPlan, "description": "The plan, with `dry_run`"}, **describe_problems(429)},
)
async def submit_job(
    runtime: CurrentRuntime,
    request: Request,
    response: Response,
    submission: CurrentSubmission,
    body: Annotated[jobs.JobRequest, Body(openapi_examples=examples.JOB_EXAMPLES)],
    wait: Annotated[WaitSeconds, Query(openapi_examples=make_example(120))] = None,
    dry_run: Annotated[bool, Query(description="Only validate the job, and return its spec and fit count.")] = False,
) -> Json | Response:
    """Submit a training job.

    Only `dataset_id` and `target` are required. An invalid spec or column is rejected before the job is queued.
    """
    await runtime.ensure_sample_dataset(body.dataset_id)
    if dry_run:
        return JSONResponse(await runtime.call_service(jobs.plan_job, request=body))
    result = await runtime.call_service(jobs.submit_job, request=body, submission=submission)
    job_polling.set_submission_headers(response, result, request.url_for("get_job", job_id=result.job["id"]).path)
    return await job_polling.wait_for_job(runtime, request, result.job, wait)


@router.get("", response_model=Page[Job])
async def list_jobs(
    runtime: CurrentRuntime,
    pagination: PaginationParams,
    status: JobStatus | None = None,
    dataset_id: FilterQuery = None,
) -> Json:
    """List training jobs, newest first."""
    return await runtime.call_service(jobs.list_jobs, pagination=pagination, status=status, dataset_id=dataset_id)


@router.get("/{job_id}", response_model=Job, responses=describe_problems(404))
async def get_job(runtime: CurrentRuntime, request: Request, job: CurrentJob, wait: WaitSeconds = None) -> Json:
    """Get a job, waiting up to `wait` seconds for it to finish."""
    return await job_polling.wait_for_job(runtime, request, job, wait)


@router.get(
    "/{job_id}/events", operation_id="follow_job", response_class=EventSourceResponse, responses=describe_problems(404)
)
async def stream_job_events(runtime: CurrentRuntime, job: CurrentJob) -> AsyncIterator[Job]:
    """Stream a job's state as server-sent events until it finishes."""
    async for state in job_polling.stream_job_updates(runtime, job):
        yield Job.model_validate(state)


@router.post("/{job_id}/cancel", response_model=Job, responses=describe_problems(404))
async def cancel_job(runtime: CurrentRuntime, job: CurrentJob) -> Json:
    """Cancel a job, unless it has already finished."""
    return await runtime.call_service(jobs.cancel_job, job_id=job["id"])


@router.delete("/{job_id}", status_code=204, responses=describe_problems(404, 409))
async def delete_job(runtime: CurrentRuntime, job: CurrentJob) -> None:
    """Delete a finished job. Its model is kept."""
    await runtime.call_service(jobs.delete_job, job_id=job["id"])
