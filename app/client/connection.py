"""HTTP transport: sends requests, retries them where that is safe, and converts responses to JSON, files or errors."""

import io
import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import IO, Any
from urllib.parse import quote

import httpx
import orjson

from .data import dump_json
from .errors import ApiError, EnsembleryError, UnreachableError
from .files import Destination, open_destination
from .progress import ProgressCallback, ProgressOption, open_progress_reporter

INITIAL_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 60.0
CONNECT_TIMEOUT_SECONDS = 10
CHUNK_BYTES = 2**20  # also the transfer size above which progress is reported
PAGE_SIZE = 1000
TRANSIENT_STATUSES = 502, 503, 504
_CONNECT_ERRORS = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout  # the request was never sent


def build_path(*segments: str | int | Mapping[str, Any]) -> str:
    """Return the API path of `segments`, URL-escaped. A response object contributes its id."""
    names = [get_id(segment) for segment in segments]
    for name in names:
        if "/" in name or name in ("", ".", ".."):  # the server treats even an escaped slash as a separator
            raise EnsembleryError(f"{name!r} is not a valid id, name or alias.")
    return "/v1/" + "/".join(quote(name, safe="@", errors="replace") for name in names)


def get_id(reference: str | int | Mapping[str, Any]) -> str:
    """Return the `id` field of a response object, or else `reference` itself as a string."""
    return str(reference["id"] if isinstance(reference, Mapping) else reference)


class Connection:
    """A connection pool for one server, with the retry policy."""

    def __init__(self, url: str, api_key: str, timeout: float | None, retries: int, progress: ProgressOption) -> None:
        self.max_retries = retries
        self.progress = progress
        try:
            base_url = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise EnsembleryError(f"The server URL is invalid: {error}") from None
        if base_url.scheme not in ("http", "https") or not base_url.host:
            raise EnsembleryError("The server URL must be http or https with a host, such as http://127.0.0.1:8000.")
        if not api_key.isprintable():  # httpx would leak the key in its error message
            raise EnsembleryError("The API key contains a line break or another control character.")
        self.url = str(base_url.copy_with(userinfo=b"")).rstrip("/")
        self.is_loopback = base_url.host in ("127.0.0.1", "localhost", "::1")
        self.http_client = httpx.Client(
            base_url=base_url,
            headers={b"Authorization": f"Bearer {api_key}".encode()} if api_key else None,
            timeout=httpx.Timeout(timeout, connect=CONNECT_TIMEOUT_SECONDS),
            mounts={f"all://{base_url.netloc.decode()}": None} if self.is_loopback else None,  # bypass any proxy
            verify=base_url.scheme == "https",  # loading certificates takes longer than most requests
        )

    def get_json(self, path: str, **query: Any) -> Any:
        return self.request_json("GET", path, query=query, idempotent=True)

    def post_json(self, path: str, **request: Any) -> Any:
        return self.request_json("POST", path, **request)

    def fetch_pages(self, path: str, limit: int | None, **query: Any) -> list[Any]:
        """Return the first `limit` items of a paginated list, or all of them if `limit` is None."""
        items_by_id: dict[str, Any] = {}  # a concurrent insert shifts the pages, which repeats an item
        offset = 0
        while limit is None or len(items_by_id) < limit:
            page_size = PAGE_SIZE if limit is None else min(PAGE_SIZE, limit - len(items_by_id))
            page = self.get_json(path, limit=page_size, offset=offset, **query)
            items_by_id |= {item["id"]: item for item in page["items"]}
            offset += len(page["items"])
            if not page["items"] or offset >= page["total"]:
                break
        return list(items_by_id.values())

    def request_json(self, method: str, path: str, **request: Any) -> Any:
        """Send a request and return the parsed response body, or None if it is empty."""
        return self._request_with_retries(self._parse_json, method, path, **request)

    def download_file(self, method: str, path: str, destination: Destination, **request: Any) -> httpx.Headers:
        """Stream the response body to `destination`, and return the response headers."""
        with open_destination(destination) as file:
            # A file opened by the caller may be a pipe or in append mode, where a partial write cannot be undone.
            can_rewind = isinstance(file, io.BytesIO) or (file is not destination and file.seekable())
            start_offset = file.tell() if can_rewind else 0

            def write_body(response: httpx.Response) -> httpx.Headers:
                if can_rewind:
                    file.truncate(file.seek(start_offset))
                byte_count = int(response.headers.get("Content-Length", 0))
                with open_progress_reporter(byte_count > CHUNK_BYTES and self.progress) as report_progress:
                    for chunk in response.iter_bytes():
                        file.write(chunk)
                        report_progress("Downloading", response.num_bytes_downloaded / (byte_count or 1))
                return response.headers

            return self._request_with_retries(write_body, method, path, **request, idempotent=can_rewind)

    def _request_with_retries[T](
        self,
        read_body: Callable[[httpx.Response], T],
        method: str,
        path: str,
        idempotent: bool = False,
        retry_if_advised: bool = False,
        **request: Any,
    ) -> T:
        """Return `read_body(response)`. A request that the server may have processed is retried only if idempotent.

        `retry_if_advised` also retries a 503 with `Retry-After`, for requests whose duplicate would be harmless.
        """
        retry_count = 0
        while True:
            retry_after_seconds = 0.0
            try:
                with closing(self._send_request(method, path, **request)) as response:
                    if response.is_success:
                        return read_body(response)
                    failure: EnsembleryError = self._make_api_error(response)
                if response.headers.get("Retry-After", "").isdecimal():
                    retry_after_seconds = float(response.headers["Retry-After"])
                can_retry = response.status_code == 429 or (idempotent and response.status_code in TRANSIENT_STATUSES)
                can_retry |= retry_if_advised and response.status_code == 503 and "Retry-After" in response.headers
            except httpx.RequestError as error:
                failure = self._make_unreachable_error(error)
                may_be_running = isinstance(error, httpx.ReadTimeout)
                can_retry = isinstance(error, _CONNECT_ERRORS) or (idempotent and not may_be_running)
            if not can_retry or retry_count >= self.max_retries or retry_after_seconds > MAX_BACKOFF_SECONDS:
                raise failure
            backoff_seconds = INITIAL_BACKOFF_SECONDS * 2**retry_count * random.uniform(0.5, 1)
            time.sleep(max(retry_after_seconds, min(backoff_seconds, MAX_BACKOFF_SECONDS)))
            retry_count += 1

    def _send_request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] = {},
        headers: Mapping[str, str] = {},
        json: Any = None,
        file: IO[bytes] | None = None,
    ) -> httpx.Response:
        """Send one attempt with a `json` or `file` body, and return the streaming response."""
        params = {name: value for name, value in query.items() if value is not None}
        byte_count = 0 if file is None else file.seek(0, os.SEEK_END)
        with open_progress_reporter(byte_count > CHUNK_BYTES and self.progress) as report_progress:
            content: bytes | Iterator[bytes] | None = None
            if json is not None:
                content = dump_json(json)
                headers = {**headers, "Content-Type": "application/json"}
            elif file is not None:
                content = _read_chunks(file, byte_count, report_progress)
                headers = {**headers, "Content-Type": "application/octet-stream", "Content-Length": str(byte_count)}
            request = self.http_client.build_request(method, path, params=params, headers=headers, content=content)
            return self.http_client.send(request, stream=True)

    def _parse_json(self, response: httpx.Response) -> Any:
        try:
            return orjson.loads(content) if (content := response.read()) else None
        except orjson.JSONDecodeError:
            raise UnreachableError(f"{self.url} is not an Ensemblery server: its response is not JSON.") from None

    def _make_api_error(self, response: httpx.Response) -> ApiError:
        content = response.read()
        if response.headers.get("Content-Type") == "application/problem+json":
            problem = orjson.loads(content)
            error = ApiError(str(problem.get("detail")), problem.get("errors", ()))
        else:
            redirect = f" It redirects to {response.headers['Location']}." if response.has_redirect_location else ""
            error = ApiError(f"{self.url} returned {response.status_code} {response.reason_phrase}.{redirect}")
        error.status = response.status_code
        error.request_id = response.headers.get("X-Request-Id")
        return error

    def _make_unreachable_error(self, error: httpx.RequestError) -> UnreachableError:
        cause = re.sub(r"^\[Errno -?\d+\] ", "", str(error)) or type(error).__name__
        if isinstance(error, _CONNECT_ERRORS):
            hint = "Start a server with `ensemblery serve`, or" if self.is_loopback else "To use another server,"
            return UnreachableError(f"Cannot connect to {self.url} ({cause}). {hint} set ENSEMBLERY_URL.")
        return UnreachableError(f"Incomplete response from {self.url} ({cause}). The request may have been processed.")


class Resource:
    """Base class of the client's attributes, such as `client.models`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection


def _read_chunks(file: IO[bytes], byte_count: int, report_progress: ProgressCallback) -> Iterator[bytes]:
    """Yield the first `byte_count` bytes of `file` in chunks, and report the upload progress."""
    file.seek(0)
    while chunk := file.read(min(CHUNK_BYTES, byte_count - file.tell())):
        report_progress("Uploading", (file.tell() - len(chunk)) / byte_count)
        yield chunk
    report_progress("Reading", 1)
