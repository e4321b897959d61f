"""Supervision of an API process's background tasks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

MIN_RESTART_DELAY_SECONDS = 0.25
MAX_RESTART_DELAY_SECONDS = 10
RECOVERY_SECONDS = 2  # a restarted task counts as failing until it has run for this long

log = logging.getLogger(__name__)


class TaskSupervisor:
    """Runs named tasks, and restarts each one with exponential backoff when it raises."""

    def __init__(self) -> None:
        self.failing_tasks: set[str] = set()
        self._tasks: list[asyncio.Task[None]] = []

    def start_task(self, name: str, function: Callable[[], Awaitable[None]]) -> None:
        self._tasks.append(asyncio.create_task(self._supervise_task(name, function), name=name))

    def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _supervise_task(self, name: str, function: Callable[[], Awaitable[None]]) -> None:
        delay_seconds = MIN_RESTART_DELAY_SECONDS
        while True:
            recovery_timer = asyncio.get_running_loop().call_later(RECOVERY_SECONDS, self.failing_tasks.discard, name)
            try:
                await function()
            except Exception:
                recovery_timer.cancel()
                is_repeated = name in self.failing_tasks
                delay_seconds = (
                    min(2 * delay_seconds, MAX_RESTART_DELAY_SECONDS) if is_repeated else MIN_RESTART_DELAY_SECONDS
                )
                self.failing_tasks.add(name)
                log.exception("The background task %s failed. It restarts in %g s.", name, delay_seconds)
                await asyncio.sleep(delay_seconds)
            else:
                self.failing_tasks.discard(name)
                return
