"""Response headers and body are sent in one write."""

import socket

import pytest
from support.servers import get_json_body


def test_small_response_arrives_in_one_read(sqlite_api):
    with socket.create_connection(("127.0.0.1", sqlite_api.port), timeout=60) as connection:
        for _ in range(50):
            connection.sendall(b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(4096).endswith(b'\r\n\r\n{"status":"ok"}')


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_buffered_headers_are_always_flushed(sqlite_api, connection):
    """Covers no body, a large body, and a body that looks like response headers."""
    headers = {"Connection": connection}
    content = b"HTTP/1.1 200\ncontent-length:\n1\n2\n"
    assert sqlite_api.http.head("/openapi.json", headers=headers).status_code == 200
    assert get_json_body(sqlite_api.http.get("/openapi.json", headers=headers))["paths"]
    dataset = sqlite_api.upload(content, delimiter="none")
    assert sqlite_api.http.get(f"/v1/datasets/{dataset['id']}/file", headers=headers).content == content
