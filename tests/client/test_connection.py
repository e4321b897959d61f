"""Retries and error handling, tested through a fault-injecting proxy."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from ensemblery import ApiError, Client, EnsembleryError, UnreachableError
from support.servers import Server, find_free_port

TABLE = b"x,y\n" + b"1,a\n2,b\n" * 10


class FaultInjectingProxy(BaseHTTPRequestHandler):
    """Applies the next fault to each request: a status code or `overload` to return, or `drop` or `truncate`."""

    def forward_request(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.faults.pop(0) if self.server.faults else None
        self.server.request_paths.append(self.path)
        if isinstance(fault, int):
            response = httpx.Response(fault, content=b"<html>")
        elif fault == "overload":
            response = httpx.Response(503, headers={"Retry-After": "0"}, content=b"<html>")
        else:
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            response = self.server.api.http.request(self.command, self.path, headers=headers, content=content)
        if fault != "drop":
            self.send_response_only(response.status_code)
            for header in response.headers.items():
                self.send_header(*header)
            self.end_headers()
            body = response.content
            self.wfile.write(body[: len(body) // 2] if fault == "truncate" else body)

    do_GET = do_POST = forward_request


@pytest.fixture
def proxy(sqlite_api, monkeypatch):
    monkeypatch.setattr("ensemblery.client.connection.INITIAL_BACKOFF_SECONDS", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), FaultInjectingProxy) as server:
        server.api = sqlite_api
        server.faults = []
        server.request_paths = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        with Client(f"127.0.0.1:{server.server_port}", "") as server.client:
            yield server
        server.shutdown()


def test_job_is_submitted_once_despite_lost_responses(client, proxy):
    dataset = client.datasets.upload(TABLE)
    proxy.faults += ["drop", 503, "truncate"]
    job = proxy.client.jobs.submit(dataset, "y", "tree")
    assert proxy.request_paths == ["/v1/jobs"] * 4
    assert [item["id"] for item in client.jobs.list(dataset=dataset)] == [job["id"]]


def test_upload_is_retried_only_if_unprocessed(client, proxy):
    proxy.faults += [429, "overload", "drop"]
    with pytest.raises(UnreachableError, match="may have been processed"):
        proxy.client.datasets.upload(TABLE, "uploaded once")
    assert [item["rows"] for item in client.datasets.list(None) if item["name"] == "uploaded once"] == [20]
    assert len(proxy.request_paths) == 3
    proxy.faults.append(503)
    with pytest.raises(ApiError, match="503"):
        proxy.client.datasets.upload(TABLE)


def test_wait_survives_outage(client, proxy):
    job = client.jobs.submit(TABLE, "y", "tree")
    proxy.faults += [502] * 4 + ["drop"] * 4
    assert proxy.client.jobs.wait(job)["status"] == "succeeded"


def test_download_replaces_file_atomically(client, proxy, tmp_path):
    dataset = client.datasets.upload(TABLE)
    path = tmp_path / "table.csv"
    path.write_text("old")
    proxy.faults += ["truncate"] * 5
    with pytest.raises(UnreachableError):
        proxy.client.datasets.download(dataset, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    proxy.client.datasets.download(dataset, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [TABLE]


def test_wrong_server_or_url_raises_descriptive_error(proxy):
    proxy.faults += [200, 404]
    with pytest.raises(UnreachableError, match="is not an Ensemblery server"):
        proxy.client.models.list()
    with pytest.raises(ApiError, match="returned 404 Not Found"):
        proxy.client.models.list()
    with Client(f"http://me:secret@127.0.0.1:{find_free_port()}", retries=0) as offline_client:
        assert not offline_client.is_ready()
        with pytest.raises(UnreachableError, match=r"Cannot connect to http://127.*`ensemblery serve`"):
            offline_client.models.list()
    for url in ("ftp://127.0.0.1", "http://127.0.0.1:port"):
        with pytest.raises(EnsembleryError, match="URL"):
            Client(url)


def test_environment_proxy_is_bypassed_for_loopback(sqlite_api, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Client(sqlite_api.url, "") as direct_client:
        assert direct_client.is_ready()
    assert proxy.request_paths == []


def test_api_keys_are_created_scoped_and_revoked(sqlite_url, monkeypatch):
    admin_key = "a long random text for this test"
    with Server(sqlite_url, "--no-worker", api_key=admin_key) as server:
        monkeypatch.setenv("ENSEMBLERY_URL", server.url)
        monkeypatch.setenv("ENSEMBLERY_API_KEY", f"{admin_key}\n")
        with Client() as admin:
            new_key = admin.keys.create("train", name="reader")
            with Client(api_key=new_key["key"]) as train_client:
                assert train_client.models.list() == []
                with pytest.raises(ApiError) as exc_info:
                    train_client.keys.list()
            assert exc_info.value.status == 403
            assert [admin.keys.revoke(new_key)] == admin.keys.list()
            assert admin_key not in repr(admin)
