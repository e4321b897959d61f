"""Admission control: bounded queues for expensive work, which drop the work of disconnected clients."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from ...errors import ClientDisconnectedError, OverloadedError

ADMISSION_TIMEOUT_SECONDS = 1  # a burst of short tasks drains within it, so only a sustained overload is rejected

type Receive = Callable[[], Awaitable[Mapping[str, Any]]]
# The ASGI `receive` of the current request. Its body must have been read, or be unused, before work is queued.
client_receive: ContextVar[Receive] = ContextVar("client_receive")


class WorkQueue:
    """A FIFO queue that runs `concurrency` tasks at a time, and holds up to `max_length` others."""

    def __init__(self, concurrency: int, max_length: int) -> None:
        self._max_length = max_length
        self._admitted = asyncio.Semaphore(concurrency + max_length)
        self._running = asyncio.Semaphore(concurrency)

    @asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[asyncio.Task[None]]:
        """Wait until the current request may run, and provide a task that finishes when its client disconnects.

        Raise `OverloadedError` if the queue stays full, and `ClientDisconnectedError` if the client disconnects first.
        """
        disconnection = asyncio.create_task(wait_for_disconnect(client_receive.get()))
        try:
            async with _hold_semaphore(self._admitted, disconnection, ADMISSION_TIMEOUT_SECONDS) as is_admitted:
                if not is_admitted:
                    raise OverloadedError(
                        f"The server is overloaded: {self._max_length:,} expensive requests are queued, which is the "
                        "limit. This request was not run. Retry it later."
                    )
                async with _hold_semaphore(self._running, disconnection):
                    yield disconnection
        finally:
            disconnection.cancel()


async def wait_for_disconnect(receive: Receive) -> None:
    """Return when the client disconnects, discarding any unread request body."""
    while (await receive())["type"] != "http.disconnect":
        pass


@asynccontextmanager
async def _hold_semaphore(
    semaphore: asyncio.Semaphore, disconnection: asyncio.Task[None], timeout: float | None = None
) -> AsyncIterator[bool]:
    """Provide whether `semaphore` was acquired within `timeout` seconds. Raise if `disconnection` finishes first."""
    if not semaphore.locked():
        async with semaphore:
            yield True
        return
    acquisition = asyncio.create_task(semaphore.acquire())
    try:
        await asyncio.wait([acquisition, disconnection], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if disconnection.done():
            raise ClientDisconnectedError
        yield acquisition.done()
    finally:
        if not acquisition.cancel():
            semaphore.release()
