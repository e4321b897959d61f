"""The single database poller behind all long polls and event streams of an API process."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import batched

from ...db.database import UNAVAILABLE_ERRORS, Database
from ...db.rows import UNFINISHED_STATUSES
from ...json_types import Json
from ..jobs import jobs
from ..jobs.job_versions import JobVersion, fetch_job_versions, get_job_version

MIN_POLL_SECONDS = 0.01
MAX_POLL_SECONDS = 0.1
POLL_BACKOFF_DIVISOR = 50
POLL_SECONDS_PER_SUBSCRIPTION = 0.0004  # added to the interval, so that polling's share of the CPU is bounded
MAX_PROGRESS_EVENTS_PER_SECOND = 100  # over all streams; a change of status is never delayed
WAKE_BATCH_SIZE = 4  # other requests are served between batches


class Subscription:
    """One client's view of a job. `updated` is set when it ends and, for a stream, when `job` changes."""

    def __init__(self, job: Json, is_stream: bool) -> None:
        self.job = job
        self.version = get_job_version(job)
        self.is_stream = is_stream
        self.is_deleted = False
        self.has_ended = job["status"] not in UNFINISHED_STATUSES
        self.updated = asyncio.Event()

    def apply_update(self, job: Json | None) -> None:
        """Store the new state of the job, which is None if it was deleted."""
        self.is_deleted = job is None
        self.job = job or self.job
        self.version = get_job_version(self.job)
        self.has_ended |= self.is_deleted or self.job["status"] not in UNFINISHED_STATUSES


class JobWatcher:
    """Polls the jobs that have subscribers, and makes no query otherwise. Use it only from the event loop."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._subscriptions: set[Subscription] = set()
        self._subscribed = asyncio.Event()
        self._subscribed_at = 0.0
        self._next_progress_at = 0.0
        self._is_closed = False

    @contextmanager
    def subscribe(self, job: Json, *, is_stream: bool) -> Iterator[Subscription]:
        subscription = Subscription(job, is_stream)
        subscription.has_ended |= self._is_closed
        if not subscription.has_ended:
            self._subscriptions.add(subscription)
            self._subscribed_at = time.monotonic()
            self._subscribed.set()
        try:
            yield subscription
        finally:
            self._subscriptions.discard(subscription)

    def close(self) -> None:
        """End all current and future subscriptions, so that the server can shut down."""
        self._is_closed = True
        for subscription in self._subscriptions:
            subscription.has_ended = True
            subscription.updated.set()

    async def poll_jobs(self) -> None:
        """Poll forever. The interval grows with the age of the newest subscription, so short jobs return promptly."""
        while True:
            if not self._subscriptions:
                self._subscribed.clear()
                await self._subscribed.wait()
            backoff_seconds = (time.monotonic() - self._subscribed_at) / POLL_BACKOFF_DIVISOR
            interval_seconds = min(MAX_POLL_SECONDS, MIN_POLL_SECONDS + backoff_seconds)
            await asyncio.sleep(interval_seconds + len(self._subscriptions) * POLL_SECONDS_PER_SUBSCRIPTION)
            with suppress(*UNAVAILABLE_ERRORS):  # an error response would wrongly suggest that the job was not queued
                await self._update_subscriptions()

    async def _update_subscriptions(self) -> None:
        # A subscription that starts during the queries is excluded, as its state may be newer than their results.
        subscriptions = [subscription for subscription in self._subscriptions if not subscription.has_ended]
        job_ids = {subscription.job["id"] for subscription in subscriptions}
        versions = await asyncio.to_thread(fetch_job_versions, self._database, job_ids=job_ids)
        if not (outdated := self._select_outdated(subscriptions, versions)):
            return
        changed_ids = {subscription.job["id"] for subscription in outdated}
        changed_jobs = await asyncio.to_thread(jobs.get_jobs, self._database, job_ids=changed_ids)
        for subscription in outdated:
            subscription.apply_update(changed_jobs.get(subscription.job["id"]))
        if stream_count := sum(subscription.is_stream for subscription in outdated):
            self._next_progress_at = time.monotonic() + stream_count / MAX_PROGRESS_EVENTS_PER_SECOND
        notified = [subscription for subscription in outdated if subscription.is_stream or subscription.has_ended]
        for batch in batched(notified, WAKE_BATCH_SIZE, strict=False):
            for subscription in batch:
                subscription.updated.set()
            await asyncio.sleep(0.002)

    def _select_outdated(
        self, subscriptions: list[Subscription], versions: dict[str, JobVersion]
    ) -> list[Subscription]:
        """Return the `subscriptions` whose job has changed, except streams whose progress events are throttled."""
        is_throttled = time.monotonic() < self._next_progress_at
        return [
            subscription
            for subscription in subscriptions
            if (version := versions.get(subscription.job["id"])) != subscription.version
            and not (
                is_throttled and subscription.is_stream and version and version.status == subscription.version.status
            )
        ]
