"""Responses that stream an open temporary file."""

import os
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from starlette.responses import StreamingResponse

from .request_bodies import IO_CHUNK_BYTES


def make_file_response(file: BinaryIO, media_type: str, headers: Mapping[str, str]) -> StreamingResponse:
    """Return a response that sends `file` and then closes it. Its path may already be unlinked."""
    headers = {**headers, "Content-Length": str(os.fstat(file.fileno()).st_size)}
    return StreamingResponse(_stream_and_close(file), media_type=media_type, headers=headers)


def _stream_and_close(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(IO_CHUNK_BYTES), b"")
