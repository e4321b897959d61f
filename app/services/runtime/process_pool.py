"""The process pool for expensive requests. They hold the GIL, so on a thread they would stall small requests."""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from ... import tables
from ...errors import ClientDisconnectedError
from ...settings import Settings
from ...tables.limits import max_decompressed_bytes
from ..registry.process_state import ProcessState
from . import logs
from .admission import WorkQueue
from .processes import WorkerProcess

MAX_LARGE_TASKS = 2  # each uses all cores; the second keeps a request from waiting behind a long upload
NICENESS = 5
SMALL_TASKS_PER_LARGE_TASK = 8
DISCONNECT_GRACE_SECONDS = 1  # finishing a short call costs less than starting a new process
PROPAGATED_VARIABLES: tuple[ContextVar[Any], ...] = (logs.request_id, max_decompressed_bytes)


class ProcessPool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Small tasks never wait for large ones: if those occupy every process, one more is started.
        self._large_task_queue = WorkQueue(MAX_LARGE_TASKS, settings.max_queued_requests)
        self._small_task_queue = WorkQueue(1, SMALL_TASKS_PER_LARGE_TASK * settings.max_queued_requests)
        self._result_threads = ThreadPoolExecutor(MAX_LARGE_TASKS + 2, "process pool")  # a small task, `warm_up`
        self._idle_processes: list[WorkerProcess] = []
        self._processes: set[WorkerProcess] = set()
        self._warm_up_lock = asyncio.Lock()

    async def warm_up(self) -> None:
        """Start the first process, if there is none yet."""
        async with self._warm_up_lock:
            if not self._processes:
                self._idle_processes.append(await self._start_process())

    async def run_task[T](self, function: Callable[..., T], *arguments: object, is_small: bool = False) -> T:
        """Return `function(process_state, *arguments)`, called in a pool process for the current request.

        Raise `OverloadedError` if the queue is full, and `ClientDisconnectedError` if the client disconnects.
        """
        queue = self._small_task_queue if is_small else self._large_task_queue
        async with queue.acquire_slot() as disconnection:
            await self.warm_up()
            process = self._pop_idle_process() or await self._start_process()
            try:
                if disconnection.done():
                    raise ClientDisconnectedError
                context = {variable.name: variable.get() for variable in PROPAGATED_VARIABLES}
                process.submit_call(_call_in_context, context, function, arguments)
                result: T = await self._await_result(process, disconnection)
                return result
            finally:
                self._idle_processes.append(process)

    def close(self) -> None:
        for process in self._processes:
            process.kill()

    def _pop_idle_process(self) -> WorkerProcess | None:
        while self._idle_processes:
            if (process := self._idle_processes.pop()).is_alive:
                return process
            self._processes.remove(process)
        return None

    async def _start_process(self) -> WorkerProcess:
        spawning = self._result_threads.submit(WorkerProcess, _initialize_process, self._settings, niceness=NICENESS)
        process = await asyncio.wrap_future(spawning)  # spawning blocks for several milliseconds
        self._processes.add(process)
        try:
            await self._await_result(process)
        except BaseException:
            self._processes.remove(process)
            raise
        return process

    async def _await_result(self, process: WorkerProcess, disconnection: asyncio.Task[None] | None = None) -> Any:
        """Return the result of the current call. Kill `process` if the call outlasts `disconnection` for too long."""
        result = asyncio.wrap_future(self._result_threads.submit(process.receive_result))
        try:
            if disconnection is None:
                return await result
            await asyncio.wait([result, disconnection], return_when=asyncio.FIRST_COMPLETED)
            if not result.done():
                await asyncio.wait([result], timeout=DISCONNECT_GRACE_SECONDS)
            if result.done():
                return result.result()
            process.send_kill_signal()
            with suppress(Exception):
                await result
            await asyncio.wrap_future(self._result_threads.submit(process.kill))  # the call may have finished first
            raise ClientDisconnectedError
        except asyncio.CancelledError:
            result.cancel()
            process.kill()  # otherwise its next caller would receive this call's result
            raise


def _call_in_context[T](state: ProcessState, context: dict[str, Any], function: Callable[..., T], arguments: Any) -> T:
    """Call `function` in a pool process, with the request's context variables and without garbage collection."""
    for variable in PROPAGATED_VARIABLES:
        variable.set(context[variable.name])
    gc.disable()  # a large request allocates a container per row, and the collector would scan them all repeatedly
    try:
        return function(state, *arguments)
    finally:
        gc.enable()


def _initialize_process(settings: Settings) -> ProcessState:
    from ...protocols import row_scanner

    ProcessState.warm_up()
    row_scanner.warm_up()
    tables.warm_up_readers()
    gc.freeze()
    return ProcessState(settings)
