"""Idempotent submission, long polling and event streaming, shared by the routes for training jobs and batches."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Header, Query, Request, Response

from ..errors import NotFoundError
from ..json_types import Json
from ..services.jobs import jobs
from ..services.runtime.admission import wait_for_disconnect
from ..services.runtime.job_watcher import Subscription
from ..services.runtime.runtime import Runtime
from .dependencies import CurrentKeyId, CurrentRuntime

# It has no numeric default, since Swagger UI would show that instead of the example.
WaitSeconds = Annotated[float | None, Query(ge=0, le=86_400, description="Maximum seconds to wait for completion.")]
_IDEMPOTENCY_HEADER = Header(
    alias="Idempotency-Key",
    min_length=1,
    max_length=255,
    description="A unique string, such as a UUID. A retry with the same key and body returns the original job.",
)


async def _get_submission_context(
    runtime: CurrentRuntime, key_id: CurrentKeyId, idempotency_key: Annotated[str | None, _IDEMPOTENCY_HEADER] = None
) -> jobs.SubmissionContext:
    return jobs.SubmissionContext(runtime.settings.max_queued_jobs, key_id, idempotency_key)


CurrentSubmission = Annotated[jobs.SubmissionContext, Depends(_get_submission_context)]


def set_submission_headers(response: Response, result: jobs.SubmissionResult, location: str) -> None:
    response.headers["Location"] = location
    if result.is_replay:
        response.headers["Idempotent-Replayed"] = "true"


async def wait_for_job(runtime: Runtime, request: Request, job: Json, timeout: float | None) -> Json:
    """Return the job's state when it finishes, `timeout` seconds elapse or the client disconnects."""
    if timeout:
        with runtime.job_watcher.subscribe(job, is_stream=False) as subscription:
            if not subscription.has_ended:
                await _wait_for_update(subscription, request, timeout)
        if subscription.is_deleted:
            raise NotFoundError(f"{job['id']} was deleted during this request.")
        job = subscription.job
    await _refresh_refs_after_training(runtime, job)
    return job


async def stream_job_updates(runtime: Runtime, job: Json) -> AsyncIterator[Json]:
    """Yield the job's current state and its changed states, until it finishes or is deleted."""
    with runtime.job_watcher.subscribe(job, is_stream=True) as subscription:
        previous_job = None
        while not subscription.is_deleted:
            subscription.updated.clear()
            has_ended = subscription.has_ended
            if (job := subscription.job) != previous_job:
                await _refresh_refs_after_training(runtime, job)
                yield job
                previous_job = job
            if has_ended:
                return
            await subscription.updated.wait()


async def _wait_for_update(subscription: Subscription, request: Request, timeout: float) -> None:
    """Wait until `subscription` is updated, `timeout` seconds elapse or the client disconnects."""
    disconnection = asyncio.create_task(wait_for_disconnect(request.receive))
    disconnection.add_done_callback(lambda _: subscription.updated.set())
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(subscription.updated.wait(), timeout)
    finally:
        disconnection.cancel()


async def _refresh_refs_after_training(runtime: Runtime, job: Json) -> None:
    """If `job` has published a model, let the client use the new version by name immediately."""
    if job["model_id"] and job["kind"] == "training":
        await runtime.model_resolver.refresh_refs()
