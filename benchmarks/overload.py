"""One-row latency and readiness during each kind of overload. A failed probe or an unexpected status exits with 1.

python -m benchmarks.overload

Each overload comes from a separate process, while this one sends 200 one-row predictions a second and polls
`/health/ready`. The target for the p99 latency is 20 ms.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import os
import resource
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import orjson
import pandas as pd

from . import http_load

IDLE_TIMEOUT_SECONDS = 5
PREDICTIONS_PER_SECOND = 200
CONNECT_INTERVAL_SECONDS = 0.01  # between waiting clients, which then all stay connected for `--seconds`
FEATURE_COUNT = 10
DISCONNECTED = "disconnected"


def build_request(method, path, body=b"", content_length=None):
    headers = f"Host: 127.0.0.1\r\nConnection: close\r\nContent-Length: {content_length or len(body)}"
    return f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body


async def send_request(port, request, timeout, delay):
    """Send `request` after `delay` seconds, and return its status. Disconnect after `timeout` seconds."""
    await asyncio.sleep(delay)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer), contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            writer.write(request)
            status = (await reader.readline()).split()[1].decode()
            while await reader.read(2**20):
                pass
            return status
    return DISCONNECTED


def send_requests(port, requests, timeout=120, interval=0.002):
    """Start one of `requests` every `interval` seconds. Return the count of each status, and the elapsed seconds."""

    async def gather_statuses():
        calls = (send_request(port, request, timeout, index * interval) for index, request in enumerate(requests))
        return Counter(await asyncio.gather(*calls))

    started_at = time.perf_counter()
    return asyncio.run(gather_statuses()), time.perf_counter() - started_at


def train_models(client):
    """Train `small`, `slow` (expensive to explain) and `many` (1,000 classes). Return rows for the first two."""
    generator = np.random.default_rng(0)
    features = pd.DataFrame(generator.normal(size=(2000, FEATURE_COUNT)).round(3)).add_prefix("x")
    table = features.assign(y=features.sum(axis=1) + generator.normal(size=len(features)))
    train_model = partial(http_load.train_model, client, target="y", evaluation={"method": "none"})
    dataset_id = http_load.upload_dataset(client, table.to_csv(index=False))
    train_model(dataset_id=dataset_id, name="small", spec={"kind": "random_forest", "n_estimators": 20})
    train_model(dataset_id=dataset_id, name="slow", spec={"kind": "random_forest", "n_estimators": 100})
    many_classes = "x,y\n" + "".join(f"{index % 1000},class_{index % 1000}\n" for index in range(5000))
    dataset_id = http_load.upload_dataset(client, many_classes)
    train_model(dataset_id=dataset_id, name="many", spec={"kind": "tree", "max_depth": 6})
    return features.to_dict("records")


def list_overloads(client, rows, seconds):
    """Yield each overload's label, its arguments for `send_requests`, and its expected statuses."""

    def build_prediction(model, **body):
        return build_request("POST", f"/v1/models/{model}/predict", orjson.dumps(body))

    yield "None", ([],), set()
    for row_count, status in ((20_000, "422"), (10_000, "200")):
        request = build_prediction("many", rows=[{"x": 1}] * row_count)
        yield f"Predict {row_count:,} rows of 1,000 classes", ([request],), {status}
    request = build_prediction("slow", rows=rows[:1500], explain=True)
    yield "45 explain requests of 1,500 rows, then disconnect", ([request] * 45, seconds), {"200", "503", DISCONNECTED}

    wide_table = "\n".join(
        ",".join(f"{prefix}{index % modulus}" for index in range(25_000))
        for prefix, modulus in (("c", 25_000), ("", 7), ("", 9))
    )
    yield "Upload 25,000 columns of two rows", ([build_request("POST", "/v1/datasets", wide_table.encode())],), {"201"}
    stalled_upload = build_request("POST", "/v1/datasets", b"x,y\n", content_length=10**6)
    yield "300 stalled uploads", ([stalled_upload] * 300,), {"408"}
    yield "300 requests with unfinished headers", ([b"GET /health/live HTTP/1.1\r\nHost: 127"] * 300,), {"408"}

    spec = {"kind": "gradient_boosting", "n_estimators": 100_000, "max_depth": 3, "learning_rate": 0.001}
    job = {"dataset_id": "diabetes", "target": "progression", "spec": spec, "evaluation": {"folds": 100}}
    job_path = client.post("/v1/jobs", json=job).raise_for_status().headers["Location"]
    yield "A running job without waiters", ([],), set()
    for label, suffix in (("`?wait=`", "?wait=600"), ("`/events`", "/events")):
        requests = [build_request("GET", job_path + suffix)] * 1000
        yield (
            f"1,000 clients on {label} of that job",
            (requests, 1000 * CONNECT_INTERVAL_SECONDS + seconds, CONNECT_INTERVAL_SECONDS),
            {DISCONNECTED},
        )
    client.post(f"{job_path}/cancel").raise_for_status()


def probe_readiness(client, is_finished):
    """Poll `/health/ready` until `is_finished()`. Return the maximum latency in seconds, and the API's peak RSS."""
    latencies = []
    memory_sizes = []
    while not (latencies and is_finished()):
        latencies.append(client.get("/health/ready").raise_for_status().elapsed.total_seconds())
        memory_sizes.append(client.process.memory_info().rss)
        time.sleep(0.1)
    return max(latencies), max(memory_sizes)


def measure_overload(client, bodies, overload, min_seconds):
    """Predict until the future `overload` is done and `min_seconds` have passed. Return the table's measured cells."""
    started_at = time.monotonic()
    initial_cpu_seconds = sum(client.process.cpu_times()[:2])

    def is_finished():
        return overload.done() and time.monotonic() > started_at + min_seconds

    with ThreadPoolExecutor(1) as executor:
        readiness = executor.submit(probe_readiness, client, is_finished)
        path = "/v1/models/small/predict"
        load = http_load.generate_load(
            client, path, bodies, connections=32, seconds=600, rate=PREDICTIONS_PER_SECOND, should_stop=is_finished
        )
    ready_seconds, memory_bytes = readiness.result()
    cpu_fraction = (sum(client.process.cpu_times()[:2]) - initial_cpu_seconds) / (time.monotonic() - started_at)
    latencies = (f"{value:.1f}" for value in (load.p50_ms, load.p99_ms, 1000 * ready_seconds))
    return [*latencies, f"{cpu_fraction:.0%}", f"{memory_bytes / 2**20:,.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="minimum length of each measurement")
    options = parser.parse_args()

    _, max_file_count = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max_file_count, 4096), max_file_count))
    with (
        tempfile.TemporaryDirectory() as directory,
        http_load.run_ensemblery(directory, ENSEMBLERY_IDLE_TIMEOUT=str(IDLE_TIMEOUT_SECONDS)) as client,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
    ):
        executor.submit(os.nice, 5).result()  # real clients do not compete for the server's cores
        rows = train_models(client)
        bodies = [orjson.dumps({"rows": [row]}) for row in rows]
        client.post("/v1/models/small/predict", content=bodies[0]).raise_for_status()
        print("| Overload | Responses | One row p50, ms | p99, ms | `/health/ready` max, ms | API CPU | API MiB |")
        print("|---|---|---|---|---|---|---|")
        for label, arguments, expected_statuses in list_overloads(client, rows, options.seconds):
            overload = executor.submit(send_requests, client.base_url.port, *arguments)
            cells = measure_overload(client, bodies, overload, options.seconds)
            statuses, elapsed_seconds = overload.result()
            summary = ", ".join(f"{status}: {count:,}" for status, count in sorted(statuses.items()))
            summary = summary and f"{summary}, in {elapsed_seconds:.1f} s"
            print(f"| {' | '.join([label, summary, *cells])} |", flush=True)
            if statuses.keys() - expected_statuses:
                raise SystemExit(f"Expected only the statuses {sorted(expected_statuses)}.")


if __name__ == "__main__":
    main()
