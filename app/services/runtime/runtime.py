"""The components and background tasks of one API process."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import psutil
from anyio import CapacityLimiter, to_thread

from ... import temporary_files
from ...db.database import Database
from ...settings import Settings
from ..auth.keyring import ApiKeyCache
from ..datasets import samples
from ..monitoring import input_counts, metrics
from ..monitoring.request_counts import MetricsSnapshot, RequestMetrics
from ..registry import refs
from ..registry.process_state import ProcessState
from .admission import WorkQueue
from .background_tasks import TaskSupervisor
from .job_watcher import JobWatcher
from .micro_batching import MicroBatcher
from .model_resolver import ModelResolver
from .process_pool import SMALL_TASKS_PER_LARGE_TASK, ProcessPool

MAX_IN_PROCESS_BYTES = 256 * 2**10  # larger work runs in the process pool
METRICS_INTERVAL_SECONDS = 1
POOL_START_DELAY_SECONDS = 30  # or until the first request needs it; starting earlier would slow the worker's startup
DATABASE_PROBE_TIMEOUT_SECONDS = 5
CONTROL_THREAD_COUNT = 16  # more than the background tasks and probes can occupy at once
ESSENTIAL_TASKS = frozenset({"poll_refs", "poll_keys", "poll_jobs"})  # without one, responses are stale or never sent

log = logging.getLogger(__name__)


class Runtime:
    """The state of an API process.

    Background tasks and health probes use `control_database` and asyncio's default executor. Requests use `database`
    and AnyIO's threads, so no number of them can delay the former.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.process_state = ProcessState(settings)
        self.database = self.process_state.database
        self.control_database = Database(settings.database_url)
        self.model_resolver = ModelResolver(self.process_state, self.control_database)
        self.process_pool = ProcessPool(settings)
        self.micro_batcher = MicroBatcher(max(2, self.process_state.thread_count))
        self.job_watcher = JobWatcher(self.control_database)
        self.key_cache = ApiKeyCache(self.control_database, settings.api_key)
        self.request_metrics = RequestMetrics(settings.metrics_folder)
        self.task_supervisor = TaskSupervisor()
        self.is_warmed_up = False
        thread_count = max(2, self.process_state.thread_count // 2)  # each competes with the event loop for the GIL
        self._prediction_queue = WorkQueue(thread_count, SMALL_TASKS_PER_LARGE_TASK * settings.max_queued_requests)
        self._prediction_limiter = CapacityLimiter(thread_count)
        self._metrics_limiter = CapacityLimiter(2)
        self._database_probe: asyncio.Task[int] | None = None

    @asynccontextmanager
    async def run_background_tasks(self) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(CONTROL_THREAD_COUNT, "control"))
        await self.key_cache.refresh_keys()
        task_functions = {
            "poll_refs": self.model_resolver.poll_refs,
            "poll_keys": self.key_cache.poll_keys,
            "poll_jobs": self.job_watcher.poll_jobs,
            "sync_rate_limits": self.key_cache.sync_rate_limits,
            "publish_metrics": self._publish_metrics,
            "delete_stale_files": _delete_stale_files_periodically,
            "warm_up": self._warm_up,
        }
        for name, function in task_functions.items():
            self.task_supervisor.start_task(name, function)
        try:
            yield
        finally:
            self.task_supervisor.cancel_tasks()
            self.process_pool.close()
            input_counts.flush_counts(self.database)
            self.database.close()
            self.control_database.close()

    async def call_service[T](self, service: Callable[..., T], **arguments: Any) -> T:
        """Return `service(database, **arguments)`, called on a thread."""
        return await to_thread.run_sync(partial(service, self.database, **arguments))

    async def call_in_process_pool[T](
        self, service: Callable[..., T], *, is_small: bool = False, **arguments: Any
    ) -> T:
        """Return `service(database, **arguments)`, called in a pool process. Small tasks have their own queue."""
        return await self.process_pool.run_task(_call_with_database, service, arguments, is_small=is_small)

    async def run_on_prediction_thread[T](self, function: Callable[..., T], *arguments: object) -> T:
        """Return `function(*arguments)`, which must be short. Raise `OverloadedError` if too many calls are queued."""
        async with self._prediction_queue.acquire_slot():
            return await to_thread.run_sync(function, *arguments, limiter=self._prediction_limiter)

    async def probe_database(self) -> None:
        """Raise a database error or `TimeoutError` unless a query succeeds. Concurrent callers share the query."""
        if self._database_probe is None or self._database_probe.done():
            self._database_probe = asyncio.create_task(asyncio.to_thread(refs.get_revision, self.control_database))
        await asyncio.wait_for(asyncio.shield(self._database_probe), DATABASE_PROBE_TIMEOUT_SECONDS)

    async def render_metrics(self) -> bytes:
        """Return the metrics of all API processes and of the database in the Prometheus text format."""
        run_on_thread = partial(to_thread.run_sync, limiter=self._metrics_limiter)
        snapshots = await run_on_thread(self.request_metrics.collect_snapshots, self.snapshot_metrics())
        content: bytes = await run_on_thread(
            partial(metrics.render_metrics, self.control_database, snapshots=snapshots)
        )
        return content

    async def ensure_sample_dataset(self, dataset_id: str) -> None:
        """Create the dataset if `dataset_id` names a sample that is not stored yet."""
        is_sample = dataset_id in samples.SAMPLE_LOADERS
        if is_sample and await self.call_service(samples.is_sample_missing, dataset_id=dataset_id):
            await self.call_service(samples.create_sample_dataset, dataset_id=dataset_id)

    def snapshot_metrics(self) -> MetricsSnapshot:
        cache = self.process_state.model_cache
        gauges = {"model_cache_models": len(cache.list_model_ids()), "model_cache_bytes": cache.get_memory_bytes()}
        gauges |= {"api_processes": 1, "api_memory_bytes": psutil.Process().memory_info().rss}
        return self.request_metrics.make_snapshot(dict(cache.counters), gauges)

    async def _publish_metrics(self) -> None:
        while self.settings.metrics_folder:
            await asyncio.to_thread(self.request_metrics.write_snapshot, self.snapshot_metrics())
            await asyncio.sleep(METRICS_INTERVAL_SECONDS)

    async def _warm_up(self) -> None:
        if not self.is_warmed_up:  # this task is restarted if the process pool fails to start
            await asyncio.to_thread(ProcessState.warm_up)
            gc.freeze()  # a full collection over everything imported would pause requests for tens of milliseconds
            self.is_warmed_up = True
            log.info("Ready to predict.")
            await asyncio.sleep(POOL_START_DELAY_SECONDS)
        await self.process_pool.warm_up()


async def _delete_stale_files_periodically() -> None:
    while True:
        await asyncio.to_thread(temporary_files.delete_stale_files)
        await asyncio.sleep(temporary_files.CLEANUP_INTERVAL_SECONDS)


def _call_with_database[T](state: ProcessState, service: Callable[..., T], arguments: dict[str, Any]) -> T:
    return service(state.database, **arguments)
