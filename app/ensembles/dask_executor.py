"""An executor that runs fits on a Dask cluster. Each Dask worker receives a table once, and one task at a time."""

import asyncio
import io
import logging
import os
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import distributed

from ..resource_limits import count_available_threads
from .core.context import FitContext
from .core.data import FeatureMatrix
from .preprocessing.tree_features import get_table_binning
from .trees.binning import Binning

PROGRESS_TOPIC = "ensemblery-progress"
POLL_INTERVAL_SECONDS = 0.25
CONNECT_TIMEOUT_SECONDS = 5
HEARTBEAT_TIMEOUT_SECONDS = 30  # Dask itself removes a silent worker only after 5 minutes
MAX_ATTEMPTS = 3
_LOST_TASK_ERRORS = (OSError, CancelledError, asyncio.CancelledError, distributed.KilledWorker)

logger = logging.getLogger(__name__)


@contextmanager
def connect_cluster(context: FitContext, scheduler_address: str) -> Iterator[FitContext]:
    """Yield `context` with a Dask executor, or unchanged if the scheduler is unreachable. The model is the same."""
    try:
        client = distributed.Client(
            scheduler_address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False, name="ensemblery"
        )
    except OSError as error:
        logger.warning("The Dask scheduler cannot be reached, so this job trains locally. %s", error)
        yield context
        return
    with client, closing(_ClusterMonitor(client)) as monitor:
        task_count = 2 * len(monitor.list_running_workers())  # two for each, so that the next is ready when one ends
        executor = DaskExecutor(client, monitor, context.thread_count)
        yield replace(context, executor=executor, max_concurrent_tasks=task_count)


class _ClusterMonitor:
    """Polls the scheduler on the client's event loop, so that no reader blocks on an unresponsive cluster."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._workers: dict[str, dict[str, Any]] = {}
        self._latest_heartbeat = 0.0  # on the scheduler's clock
        self._clock_offset = 0.0  # the scheduler's clock minus the local monotonic clock
        with suppress(OSError):
            client.sync(self._fetch_workers, callback_timeout=CONNECT_TIMEOUT_SECONDS)
        self._polling = asyncio.run_coroutine_threadsafe(self._poll_scheduler(), client.loop.asyncio_loop)

    def close(self) -> None:
        self._polling.cancel()

    def list_running_workers(self) -> set[str]:
        return {worker for worker in self._workers if self.get_worker_status(worker) == "running"}

    def get_worker_status(self, worker: str) -> str:
        """Return Dask's status of `worker`, such as "running" or "paused", or else "disconnected" or "unresponsive"."""
        if self._client.status != "running" or (info := self._workers.get(worker)) is None:
            return "disconnected"
        heartbeat_age = time.monotonic() + self._clock_offset - info["last_seen"]
        return "unresponsive" if heartbeat_age > HEARTBEAT_TIMEOUT_SECONDS else str(info["status"])

    async def _poll_scheduler(self) -> None:
        while self._client.status not in ("closing", "closed"):
            with suppress(OSError):
                await self._fetch_workers()
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _fetch_workers(self) -> None:
        workers = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        latest_heartbeat = max((info["last_seen"] for info in workers.values()), default=0.0)
        if latest_heartbeat > self._latest_heartbeat:
            self._latest_heartbeat = latest_heartbeat
            self._clock_offset = latest_heartbeat - time.monotonic()
        self._workers = workers


class DaskExecutor:
    def __init__(self, client: distributed.Client, monitor: _ClusterMonitor, local_thread_count: int) -> None:
        self._client = client
        self._monitor = monitor
        self._thread_count = local_thread_count
        self._busy_workers: set[str] = set()
        self._worker_released = threading.Condition()
        self._local_run_lock = threading.Lock()
        self._has_run_locally = False
        self._table_futures: WeakKeyDictionary[FeatureMatrix, dict[str, distributed.Future]] = WeakKeyDictionary()
        self._task_progress: dict[str, float] = {}  # by the key of each task that has started
        client.subscribe_topic(PROGRESS_TOPIC, lambda event: self._task_progress.update([event[1]]))

    def run_task[Result](
        self, task: Callable[[FitContext], Result], table: FeatureMatrix, context: FitContext
    ) -> Result:
        """Run `task` on a Dask worker, or locally if there is none or `MAX_ATTEMPTS` attempts are lost."""
        pickled_task = _pickle_value(task, table)
        progress = _TaskProgress(context)
        tried_workers: set[str] = set()
        for _ in range(MAX_ATTEMPTS):
            try:
                with self._acquire_worker(context, tried_workers) as worker:
                    if worker is None:
                        break
                    tried_workers.add(worker)
                    pickled_result = self._run_on_worker(worker, pickled_task, table, progress)
                result: Result = _unpickle_value(pickled_result, table, self._thread_count)
                progress.advance_to(1.0)
                return result
            except _LOST_TASK_ERRORS as error:
                logger.warning("A task was lost with its Dask worker or scheduler, and will be retried. %r", error)
        if not self._has_run_locally:
            self._has_run_locally = True
            logger.warning("No Dask worker can run a task, so it runs locally.")
        remaining_fraction = context.progress_fraction * (1 - progress.completed_fraction)
        with self._local_run_lock:
            return task(FitContext(context.seed, self._thread_count, context.on_progress, remaining_fraction))

    @contextmanager
    def _acquire_worker(self, context: FitContext, excluded_workers: set[str]) -> Iterator[str | None]:
        """Wait for an idle worker and yield its address, or None if none is running except `excluded_workers`."""
        with self._worker_released:
            while workers := self._monitor.list_running_workers() - excluded_workers:
                if workers - self._busy_workers:
                    break
                context.advance_progress(0)
                self._worker_released.wait(POLL_INTERVAL_SECONDS)
            worker = min(workers - self._busy_workers, default="")
            self._busy_workers.add(worker)
        try:
            yield worker or None
        finally:
            with self._worker_released:
                self._busy_workers.discard(worker)
                self._worker_released.notify_all()

    def _run_on_worker(self, worker: str, task: bytes, table: FeatureMatrix, progress: _TaskProgress) -> bytes:
        """Run the pickled `task` on `worker`, relay its progress, and return its pickled result.

        Any step can block on a frozen worker, so all run on the client's event loop, where they can be cancelled.
        """
        key = f"fit-{uuid.uuid4().hex}"
        coroutine = self._submit_and_gather(worker, key, task, table, progress.context.seed)
        attempt = asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)
        try:
            while not wait([attempt], POLL_INTERVAL_SECONDS).done:
                progress.advance_to(self._task_progress.get(key, 0.0))
                status = self._monitor.get_worker_status(worker)
                # A worker that is paused or retiring starts no task, but finishes those that it has started.
                is_blocked = status != "running" and key not in self._task_progress
                if is_blocked or status in ("disconnected", "unresponsive"):
                    raise ConnectionError(f"The Dask worker {worker} is {status}.")
            return attempt.result()
        finally:
            attempt.cancel()

    async def _submit_and_gather(self, worker: str, key: str, task: bytes, table: FeatureMatrix, seed: int) -> bytes:
        # Data sent to a frozen worker would arrive when it resumes, with no client left to release it. So ping first.
        await self._client.run(os.getpid, workers=[worker])
        table_futures = self._table_futures.setdefault(table, {})
        if worker not in table_futures or table_futures[worker].status != "finished":
            table_futures[worker] = await self._scatter_value(table, worker)
        task_future = await self._scatter_value(task, worker)  # a plain argument would stay in the scheduler's memory
        arguments = task_future, table_futures[worker], seed
        future = self._client.submit(_run_pickled_task, *arguments, key=key, workers=[worker])
        try:
            result: bytes = await future
            return result
        finally:
            future.release()
            task_future.release()

    async def _scatter_value(self, value: object, worker: str) -> distributed.Future:
        """Send `value` to `worker`. Without `timeout=0`, it would reach a paused worker later and never be released."""
        try:
            (future,) = await self._client.scatter([value], workers=[worker], hash=False, timeout=0)
        except KeyError:  # the scheduler no longer knows the address
            raise ConnectionError(f"The Dask worker {worker} is disconnected.") from None
        return future


@dataclass
class _TaskProgress:
    """Monotonic progress: a retried task reports nothing until it passes the previous attempt."""

    context: FitContext
    completed_fraction: float = 0.0

    def advance_to(self, fraction: float) -> None:
        self.context.advance_progress(max(0.0, fraction - self.completed_fraction))
        self.completed_fraction = max(fraction, self.completed_fraction)


def _run_pickled_task(task: bytes, table: FeatureMatrix, seed: int) -> bytes:
    """Run `task` on this Dask worker. Dask cannot interrupt a thread, so progress reports poll for cancellation."""
    worker = distributed.get_worker()
    key = worker.get_current_task()
    worker.log_event(PROGRESS_TOPIC, (key, 0.0))
    thread_count = min(worker.state.nthreads, count_available_threads())
    lock = threading.Lock()
    completed_fraction = 0.0
    last_report_time = time.monotonic()

    def report_progress(fraction: float) -> None:
        nonlocal completed_fraction, last_report_time
        if key not in worker.state.tasks or worker.state.tasks[key].state == "cancelled":
            raise CancelledError
        with lock:
            completed_fraction += fraction
            if time.monotonic() - last_report_time > POLL_INTERVAL_SECONDS:
                last_report_time = time.monotonic()
                worker.log_event(PROGRESS_TOPIC, (key, completed_fraction))

    try:
        result = _unpickle_value(task, table, thread_count)(FitContext(seed, thread_count, report_progress))
    except CancelledError:
        return b""
    return _pickle_value(result, table)


def _pickle_value(value: object, table: FeatureMatrix) -> bytes:
    """Pickle `value`, with `table` and its binning as references, so that all workers' models share one binning."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: object) -> str | None:
            is_binning = isinstance(item, Binning) and item is table.cache.get("binning")
            return "table" if item is table else "binning" if is_binning else None

    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def _unpickle_value(pickled: bytes, table: FeatureMatrix, thread_count: int) -> Any:
    """Invert `_pickle_value`, resolving its references against the local copy of `table`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return table if name == "table" else get_table_binning(table, thread_count)

    return Unpickler(io.BytesIO(pickled)).load()
