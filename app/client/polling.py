"""Submitting, polling and cancelling, shared by `client.jobs` and `client.batches`."""

import math
import time
import uuid
from typing import ClassVar, cast

from .connection import TRANSIENT_STATUSES, Resource, build_path, get_id
from .errors import ApiError, JobError, UnreachableError, WaitTimeoutError
from .progress import is_progress_enabled, open_progress_reporter
from .replies import Json, State

SHORT_POLL_SECONDS = 0.25  # used while progress is reported
LONG_POLL_SECONDS = 30.0
MAX_OUTAGE_SECONDS = 120  # a job survives a server restart, so `wait` must too
QUEUE_HINT_SECONDS = 5


class JobResource[Item: State](Resource):
    route: ClassVar[str]
    progress_label: ClassVar[str]

    def get(self, item: str | Item) -> Item:
        """Return the current state. The id `latest` selects the newest job or batch."""
        return cast(Item, self._connection.get_json(build_path(self.route, item)))

    def cancel(self, item: str | Item) -> Item:
        """Cancel a job or batch. This has no effect on one that has finished."""
        path = build_path(self.route, item, "cancel")
        return cast(Item, self._connection.post_json(path, idempotent=get_id(item) != "latest"))

    def wait(self, item: str | Item, timeout: float | None = None) -> Item:
        """Poll until success. Raises `JobError` on failure or cancellation, or after `timeout` seconds."""
        state = self.get(item) if isinstance(item, str) else item
        start_time = last_response_time = time.monotonic()
        deadline = start_time + (math.inf if timeout is None else timeout)
        poll_seconds = SHORT_POLL_SECONDS if is_progress_enabled(self._connection.progress) else LONG_POLL_SECONDS
        with open_progress_reporter(self._connection.progress) as report_progress:
            while state["status"] in ("queued", "running"):
                wait_seconds = min(poll_seconds, deadline - time.monotonic())
                if wait_seconds <= 0:
                    break
                report_progress(self._get_progress_label(state, last_response_time - start_time), state["progress"])
                try:
                    state = self._connection.get_json(build_path(self.route, state), wait=round(wait_seconds, 3))
                    last_response_time = time.monotonic()
                except (UnreachableError, ApiError) as error:
                    is_transient = not isinstance(error, ApiError) or error.status in TRANSIENT_STATUSES
                    if not is_transient or time.monotonic() > last_response_time + poll_seconds + MAX_OUTAGE_SECONDS:
                        raise
                    time.sleep(SHORT_POLL_SECONDS)
            if state["status"] != "succeeded":
                raise _make_job_error(state)
            report_progress(self.progress_label, 1.0)
        return state

    def _submit_request(self, body: Json, idempotency_key: str | None) -> Item:
        """POST `body` with an idempotency key, so that a retry cannot create a second job."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return cast(
            Item, self._connection.post_json(build_path(self.route), json=body, headers=headers, idempotent=True)
        )

    def _get_progress_label(self, state: Item, elapsed_seconds: float) -> str:
        if state["status"] == "running":
            return self.progress_label
        if any(warning["code"] == "no_worker" for warning in state["warnings"]):
            return "No worker is running. Start one with `ensemblery worker`"
        return "Queued" if elapsed_seconds < QUEUE_HINT_SECONDS else "Waiting for a free worker"


def _make_job_error(state: State) -> JobError:
    if state["status"] == "failed":
        error = JobError(f"{state['id']} failed. {state['error']}", state["errors"])
    elif state["status"] == "cancelled":
        error = JobError(f"{state['id']} was cancelled.")
    else:
        error = WaitTimeoutError(f"Timed out waiting for {state['id']}, which is still {state['status']}.")
    error.job = state
    return error
