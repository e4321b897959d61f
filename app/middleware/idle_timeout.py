"""Closes connections whose client stops sending a request. Uvicorn times out only between requests."""

import asyncio
from functools import cache
from http import HTTPStatus

from ..settings import Settings
from .error_handlers import ProblemResponse
from .write_coalescing import WriteCoalescingProtocol

MAX_HEADER_BYTES = 2**20
_CHECKS_PER_TIMEOUT = 10


@cache
def _get_idle_timeout() -> float:
    return Settings().idle_timeout  # Uvicorn passes no application state to a protocol class


class IdleTimeoutProtocol(WriteCoalescingProtocol):
    """Limits the total time for a request's headers, and the time between two reads of its body.

    Time during which the client waits for the server does not count. One periodic timer serves a whole connection,
    since a timer per request would slow small predictions.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_check_count = 0
        self._header_scope: object = None  # the scope of the last request whose headers needed several reads
        self._header_bytes = 0
        self._schedule_idle_check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self.cycle and self.cycle.scope is self.scope:  # the headers are complete
            self._idle_check_count = 0
        else:
            self._record_partial_headers(len(data))

    def _record_partial_headers(self, byte_count: int) -> None:
        if self._header_scope is not self.scope:
            self._header_scope = self.scope
            self._header_bytes = 0
            self._idle_check_count = 0
        self._header_bytes += byte_count
        if self._header_bytes > MAX_HEADER_BYTES:
            self._reject_request(431, f"The request headers exceed the limit of {MAX_HEADER_BYTES:,} bytes.")

    def _schedule_idle_check(self) -> None:
        self._idle_timer = self.loop.call_later(_get_idle_timeout() / _CHECKS_PER_TIMEOUT, self._check_idle_time)

    def _check_idle_time(self) -> None:
        self._idle_check_count = self._idle_check_count + 1 if self._is_waiting_for_client() else 0
        if self._idle_check_count <= _CHECKS_PER_TIMEOUT:
            self._schedule_idle_check()
        else:
            detail = f"The request was incomplete after the idle timeout of {_get_idle_timeout():g} s."
            self._reject_request(408, detail)

    def _is_waiting_for_client(self) -> bool:
        cycle = self.cycle
        if not cycle or cycle.response_complete:
            return self.timeout_keep_alive_task is None  # any received byte cancels Uvicorn's keep-alive timer
        is_waiting_for_server = self.flow.read_paused or cycle.waiting_for_100_continue or cycle.response_started
        return cycle.more_body and not (is_waiting_for_server or self.pipeline)

    def _reject_request(self, status: int, detail: str) -> None:
        """Close the connection, after an error response if a request has started and no response is under way."""
        if self.transport.is_closing():
            return
        cycle = self.cycle
        if cycle and cycle.scope is self.scope:
            can_respond = not cycle.response_started
        else:
            can_respond = bool(self.scope) and (not cycle or cycle.response_complete)
        if can_respond:
            response = ProblemResponse(status, detail, {"Connection": "close"})
            lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode(), *map(b": ".join, response.raw_headers)]
            self.transport.write(b"\r\n".join([*lines, b"", response.body]))
        self.transport.close()
