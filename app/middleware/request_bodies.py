"""Reads request bodies within their size limits: JSON into memory, and uploads into temporary files."""

import json
import shutil
import zlib
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from anyio import to_thread
from fastapi.routing import APIRoute
from starlette.datastructures import FormData, MutableHeaders, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

from ..errors import ErrorDetail, InputError, PayloadTooLargeError
from ..temporary_files import create_temp_file
from .parameter_validation import MAX_NAME_LENGTH, make_repetition_error, validate_parameters

IO_CHUNK_BYTES = 2**20
_MAX_JSON_BYTES = 2 * 2**20
_MAX_FILE_PARTS = 16  # only one is valid, but the others are parsed so that the error can name them
_GZIP_OR_ZLIB_WBITS = zlib.MAX_WBITS | 32


class Upload(NamedTuple):
    """A received file. `filename` and `form_fields` are empty unless it came in a multipart form."""

    path: Path
    filename: str | None
    form_fields: list[tuple[str, str]]


class JsonRoute(APIRoute):
    """Parses the body as strict JSON regardless of Content-Type, since `curl -d` labels every body as a form."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        if self.body_field is None:
            return handler

        async def handle_json_request(request: Request) -> Response:
            body = b"".join([chunk async for chunk in _stream_body(request, _MAX_JSON_BYTES)])
            return await handler(_JsonRequest(request, body))

        return handle_json_request


class _JsonRequest(Request):
    """A request whose body has already been received, and is parsed as JSON on construction."""

    def __init__(self, request: Request, body: bytes) -> None:
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._content = body
        try:
            self._document = orjson.loads(body.decode("utf-8-sig")) if body else None
        except ValueError as error:
            raise InputError(f"The request body is not valid JSON: {error}") from None
        if body:
            json.loads(body, object_pairs_hook=_reject_repeated_keys)  # orjson keeps the last value of a repeated key

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._document


@asynccontextmanager
async def receive_upload(request: Request, max_bytes: int) -> AsyncIterator[Upload]:
    """Save the body, or the `file` part of a multipart form, to a temporary file that is deleted on exit."""
    with create_temp_file() as path:
        chunks = _stream_body(request, max_bytes)
        content_type = request.headers.get("content-type", "").lower()
        if content_type.startswith("multipart/") and "boundary" in content_type:
            yield await _save_form(request, chunks, path)
        else:
            await _save_chunks(chunks, path)
            yield Upload(path, None, [])


def _reject_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(make_repetition_error(key, count))


def _stream_body(request: Request, max_bytes: int) -> AsyncGenerator[bytes]:
    """Return the body's chunks, decompressed by Content-Encoding. `max_bytes` applies before and after that."""
    message = f"body is larger than this route's limit of {max_bytes:,} bytes."
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise PayloadTooLargeError(f"The {message}")
    raw_chunks = _limit_size(request.stream(), max_bytes, f"The {message}")
    match request.headers.get("content-encoding", "").lower():
        case "" | "identity" | "utf-8":  # some clients send the charset here by mistake
            return raw_chunks
        case "gzip" | "x-gzip" | "deflate":
            return _limit_size(_decompress_chunks(raw_chunks), max_bytes, f"The decompressed {message}")
    raise HTTPException(415, "The Content-Encoding must be gzip or deflate.", {"Accept-Encoding": "gzip, deflate"})


async def _limit_size(chunks: AsyncIterator[bytes], max_bytes: int, error_message: str) -> AsyncGenerator[bytes]:
    """Yield `chunks`, and raise `PayloadTooLargeError` once their total size exceeds `max_bytes`."""
    byte_count = 0
    async for chunk in chunks:
        byte_count += len(chunk)
        if byte_count > max_bytes:
            raise PayloadTooLargeError(error_message)
        yield chunk


async def _decompress_chunks(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """Yield at most `IO_CHUNK_BYTES` at a time, since one compressed chunk can expand a thousandfold."""
    decompressor = zlib.decompressobj(_GZIP_OR_ZLIB_WBITS)
    async for chunk in chunks:
        while chunk:
            if decompressor.eof:  # a gzip stream may have several members
                decompressor = zlib.decompressobj(_GZIP_OR_ZLIB_WBITS)
            try:
                yield await to_thread.run_sync(decompressor.decompress, chunk, IO_CHUNK_BYTES)
            except zlib.error as error:
                raise InputError(f"The body does not match its Content-Encoding. {error}.") from None
            chunk = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
    if not decompressor.eof:
        raise InputError("The compressed body is truncated.")


async def _save_chunks(chunks: AsyncIterator[bytes], path: Path) -> None:
    """Write `chunks` to `path`, batching them so that only large writes need a worker thread."""
    buffered_chunks = []
    buffered_bytes = 0
    with path.open("wb") as file:
        async for chunk in chunks:
            buffered_chunks.append(chunk)
            buffered_bytes += len(chunk)
            if buffered_bytes >= IO_CHUNK_BYTES:
                await to_thread.run_sync(file.writelines, buffered_chunks)
                buffered_chunks.clear()
                buffered_bytes = 0
        file.writelines(buffered_chunks)


async def _save_form(request: Request, chunks: AsyncGenerator[bytes], path: Path) -> Upload:
    """Parse a multipart form, validate its text fields as parameters, and copy its file to `path`."""
    try:
        form = await MultiPartParser(request.headers, chunks, max_files=_MAX_FILE_PARTS).parse()
    except MultiPartException as error:
        raise InputError(f"The multipart form is malformed. {error.message}") from None
    try:
        file_part = _get_file_part(form)
        form_fields = [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
        validate_parameters(request, form_fields)
        with path.open("wb") as file:
            await to_thread.run_sync(shutil.copyfileobj, file_part.file, file, IO_CHUNK_BYTES)
        return Upload(path, file_part.filename, form_fields)
    finally:
        await form.close()


def _get_file_part(form: FormData) -> UploadFile:
    """Return the part named `file`. Raise `InputError` unless it is the form's only file."""
    parts = form.getlist("file")
    if not parts:
        raise InputError(ErrorDetail("The form needs a part named `file`, as in curl -F file=@data.csv", field="file"))
    if len(parts) > 1:
        raise InputError(make_repetition_error("file", len(parts)))
    for name, part in form.multi_items():
        if name != "file" and not isinstance(part, str):
            raise InputError(ErrorDetail("Only the part named `file` may be a file.", field=name[:MAX_NAME_LENGTH]))
    if isinstance(parts[0], str):
        raise InputError(ErrorDetail("This part is text, not a file. In curl, write file=@data.csv", field="file"))
    return parts[0]
