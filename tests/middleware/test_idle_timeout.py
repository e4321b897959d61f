"""The idle timeout, on raw sockets."""

import json
import socket
import time
from contextlib import suppress

import pytest
from ensemblery.middleware.idle_timeout import MAX_HEADER_BYTES
from support.servers import Server, get_json_body

IDLE_TIMEOUT = 0.5
HEADERS = b" HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"


@pytest.fixture(scope="module")
def server(new_sqlite_url):
    with Server(new_sqlite_url(), "--no-worker", ready_path="/health/live", idle_timeout=IDLE_TIMEOUT) as server:
        yield server


@pytest.fixture
def connection(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        yield connection


def read_until_closed(connection):
    content = b""
    with suppress(ConnectionResetError):
        while chunk := connection.recv(2**16):
            content += chunk
    return content


@pytest.mark.parametrize(
    "partial_request",
    [
        b"GET /health/live" + HEADERS,
        b"POST /v1/datasets" + HEADERS + b"Content-Length: 100\r\n\r\nx,y\n",
        b"POST /v1/datasets" + HEADERS + b"Transfer-Encoding: chunked\r\n\r\n4\r\nx,y\n\r\n",
        b"POST /v1/models/any/predict" + HEADERS + b"Content-Length: 100\r\n\r\n",
    ],
)
def test_stalled_request_gets_408(server, connection, partial_request):
    connection.sendall(partial_request)
    headers, _, body = read_until_closed(connection).partition(b"\r\n\r\n")
    assert headers.startswith(b"HTTP/1.1 408 ")
    assert "idle timeout of 0.5 s" in json.loads(body)["detail"]
    assert "Traceback" not in server.read_log()


def test_connection_without_a_request_is_closed_without_a_response(connection):
    assert read_until_closed(connection) == b""


def test_body_that_stalls_after_an_early_response_is_closed(connection):
    connection.sendall(
        b"POST /v1/models/any/predict?explain=1 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
    )
    assert connection.recv(2**16).startswith(b"HTTP/1.1 404 ")
    connection.sendall(b"x")
    assert b"HTTP/1.1" not in read_until_closed(connection)


@pytest.mark.parametrize(("chunk_bytes", "interval"), [(1, IDLE_TIMEOUT / 10), (MAX_HEADER_BYTES // 8, 0)])
def test_endless_headers_are_closed(connection, chunk_bytes, interval):
    connection.sendall(b"GET /health/live" + HEADERS + b"X-Endless: ")
    with pytest.raises(ConnectionError):  # noqa: PT012
        for _ in range(1000):
            connection.sendall(b"x" * chunk_bytes)
            time.sleep(interval)


def test_slow_body_long_poll_and_event_stream_outlast_the_timeout(server):
    def generate_body():
        yield b'{"dataset_id": "iris", "target": "species"'
        for _ in range(30):
            time.sleep(IDLE_TIMEOUT / 15)
            yield b" "
        yield b"}"

    job = get_json_body(server.http.post("/v1/jobs", content=generate_body()))
    path = f"/v1/jobs/{job['id']}"
    with server.http.stream("GET", f"{path}/events") as stream:
        assert server.get(path, wait=3 * IDLE_TIMEOUT)["status"] == "queued"
        server.http.post(f"{path}/cancel").raise_for_status()
        events = [json.loads(line.removeprefix("data:")) for line in stream.iter_lines() if line.startswith("data:")]
    assert events[-1]["status"] == "cancelled"
