"""Sends a response's headers and body in one socket write, since a second write costs as much as a prediction."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_COALESCED_BYTES = 16 * 2**10  # copying a larger body costs more than a second write


class _CoalescingTransport:
    """Buffers the headers of a 200 response with a Content-Length until the next write or `flush`."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._buffered_headers = b""
        self.is_closing = transport.is_closing  # called for every response, so it bypasses `__getattr__`

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        """Buffer the headers of a 200 response, so that they share one packet with a small body."""
        if self._buffered_headers and len(data) <= _MAX_COALESCED_BYTES:
            data = self._buffered_headers + data
            self._buffered_headers = b""
        elif self._buffered_headers:
            self.flush()
        elif data[:12] == b"HTTP/1.1 200" and b"\ncontent-length:" in data:
            self._buffered_headers = data
            return
        self._transport.write(data)

    def flush(self) -> None:
        if self._buffered_headers and not self.is_closing():
            self._transport.write(self._buffered_headers)
        self._buffered_headers = b""

    def close(self) -> None:
        self.flush()
        self._transport.close()


class WriteCoalescingProtocol(HttpToolsProtocol):
    """Uvicorn's HTTP protocol over a `_CoalescingTransport`."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._coalescing_transport = _CoalescingTransport(transport)
        self.transport = cast(asyncio.Transport, self._coalescing_transport)

    def on_response_complete(self) -> None:
        self._coalescing_transport.flush()  # a response to HEAD has no body
        super().on_response_complete()
