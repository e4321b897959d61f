"""Servers on loopback, and a load generator with low overhead."""

import contextlib
import os
import re
import selectors
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import psutil

ENSEMBLERY = Path(sys.executable).with_name("ensemblery")
_CONTENT_LENGTH = re.compile(rb"content-length: (\d+).*?\r\n\r\n", re.DOTALL)


def start_process(command, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ENSEMBLERY_")}
    return psutil.Popen(command, env=inherited | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@contextlib.contextmanager
def run_server(command, ready_path, **environment):
    """Run `command --port N`, and yield an HTTP client with a `process` attribute."""
    with socket.socket() as unbound_socket:
        unbound_socket.bind(("127.0.0.1", 0))
        port = unbound_socket.getsockname()[1]
    process = start_process([*command, "--port", str(port)], **environment)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=900, trust_env=False) as client:
            client.process = process
            while not _is_ready(client, ready_path):
                if process.poll() is not None:
                    raise RuntimeError(f"{command} exited with code {process.returncode}")
                time.sleep(0.01)
            yield client
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
        process.wait()


def run_ensemblery(directory, *options, **environment):
    environment.setdefault("ENSEMBLERY_DATABASE_URL", f"sqlite:///{directory}/bench.db")
    return run_server([ENSEMBLERY, "serve", *options], "/health/ready", **environment)


def require_keys(client, model):
    """Authenticate `client` as admin, and return a rate-limited key for `model`, the most expensive kind to check."""
    admin = client.post("/v1/keys", json={"scope": "admin"}).raise_for_status().json()["key"]
    client.headers["Authorization"] = f"Bearer {admin}"
    request = {"scope": "predict", "model": model, "rate_limit": 10**8}
    return client.post("/v1/keys", json=request).raise_for_status().json()["key"]


def upload_dataset(client, file):
    return client.post("/v1/datasets", content=file).raise_for_status().json()["id"]


def train_model(client, **job):
    finished_job = client.post("/v1/jobs?wait=900", json=job).raise_for_status().json()
    if finished_job["status"] != "succeeded":
        raise RuntimeError(f"The job did not succeed: {finished_job}")
    return client.get(f"/v1/models/{finished_job['model_id']}").raise_for_status().json()


def _is_ready(client, path):
    with contextlib.suppress(httpx.TransportError):
        return client.get(path).is_success


@dataclass(frozen=True)
class LoadResult:
    requests: int
    per_second: float
    p50_ms: float
    p99_ms: float
    max_ms: float


def generate_load(client, path, bodies, *, connections, seconds, rate=None, key=None, should_stop=None):
    """Send `bodies` in a closed loop on each connection, and return latency statistics. Each must get a 200.

    With a `rate`, the loop is open: latency is measured from each request's scheduled time.
    Sending ends after `seconds`, or once `should_stop()` is true.
    """
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    head += f"Authorization: Bearer {key}\r\n" if key else ""
    requests = [b"%sContent-Length: %d\r\n\r\n%s" % (head.encode(), len(body), body) for body in bodies]
    latencies = []
    in_flight = {}
    sent_count = 0
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
        address = ("127.0.0.1", client.base_url.port)
        idle = [stack.enter_context(socket.create_connection(address)) for _ in range(connections)]
        for connection in idle:
            selector.register(connection, selectors.EVENT_READ)
        start_time = time.perf_counter()
        while True:
            now = time.perf_counter()
            scheduled_time = start_time + sent_count / rate if rate else now
            may_send = bool(idle) and scheduled_time < start_time + seconds and not (should_stop and should_stop())
            if may_send and scheduled_time <= now:
                connection = idle.pop(0)  # in rotation, so that no connection reaches the idle timeout
                in_flight[connection] = scheduled_time, b""
                connection.sendall(requests[sent_count % len(requests)])
                sent_count += 1
                continue
            if not may_send and not in_flight:
                return LoadResult(
                    sent_count, sent_count / (now - start_time), *(1000 * np.percentile(latencies, [50, 99, 100]))
                )
            if not (ready := selector.select(scheduled_time - now if may_send else 120)) and not may_send:
                raise TimeoutError("The server stopped responding.")
            for event, _ in ready:
                request_time, response = in_flight.pop(event.fileobj)
                response += (chunk := event.fileobj.recv(65536))
                if not chunk or not response.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"A request failed: {response[:500]}")
                if (match := _CONTENT_LENGTH.search(response)) and len(response) == match.end() + int(match[1]):
                    latencies.append(time.perf_counter() - request_time)
                    idle.append(event.fileobj)
                else:
                    in_flight[event.fileobj] = request_time, response
