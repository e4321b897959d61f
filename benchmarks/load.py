"""A soak test of mixed work, and one-row latency while a job uses every core. Any error exits with status 1.

python -m benchmarks.load

The mix is 64 connections that predict through an alias, concurrent with uploads, jobs, alias moves,
large predictions, reports and deletions. Memory is that of the server and all its children.
"""

import argparse
import contextlib
import itertools
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import psutil

from . import http_load
from .pipeline import make_frames

PREDICT = "/v1/models/load@production/predict"
SPECS = [{"kind": kind, "n_estimators": 100} for kind in ("random_forest", "gradient_boosting", "extra_trees")]
LONG_RUNNING_SPEC = {"kind": "gradient_boosting", "n_estimators": 100_000, "learning_rate": 0.001, "max_depth": 6}


def deploy_model(client, file, spec):
    dataset_id = http_load.upload_dataset(client, file)
    model = http_load.train_model(client, dataset_id=dataset_id, target="y", spec=spec, name="load")
    client.put("/v1/models/load/aliases/production", json={"version": model["version"]}).raise_for_status()
    client.delete(f"/v1/datasets/{dataset_id}").raise_for_status()
    return model["version"]


def run_deployments(client, file, deadline, operation_counts):
    for spec in itertools.cycle(SPECS):
        version = deploy_model(client, file, spec)
        client.post("/v1/models/load/aliases/production/rollback").raise_for_status()
        client.put("/v1/models/load/aliases/production", json={"version": version}).raise_for_status()
        if version > 3:
            client.delete(f"/v1/models/load@{version - 3}").raise_for_status()
        operation_counts.update({"uploads": 1, "jobs": 1, "alias moves": 3})
        if time.monotonic() > deadline:
            return


def run_reads(client, file, deadline, operation_counts):
    while time.monotonic() < deadline:
        client.post(PREDICT, content=file).raise_for_status()
        for path in ("/metrics", "/v1/jobs", "/v1/workers", "/v1/models/load@production/drift"):
            client.get(path).raise_for_status()
        operation_counts["files scored"] += 1
        time.sleep(0.5)


def get_process_tree(client):
    return [client.process, *client.process.children(recursive=True)]


def sample_memory(client, deadline):
    """Sample the RSS in MiB of the API process and of all processes, ten times a second."""
    samples = []
    while time.monotonic() < deadline:
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes = [process.memory_info().rss / 2**20 for process in get_process_tree(client)]
            samples.append((sizes[0], sum(sizes)))
        time.sleep(0.1)
    return np.array(samples)


def run_mixed_load(client, file, rows, key, seconds):
    deadline = time.monotonic() + seconds
    operation_counts = Counter()
    with ThreadPoolExecutor(3) as executor:
        futures = [
            executor.submit(work, client, file, deadline, operation_counts) for work in (run_deployments, run_reads)
        ]
        memory = executor.submit(sample_memory, client, deadline)
        load = http_load.generate_load(client, PREDICT, rows, connections=64, seconds=seconds, key=key)
        for future in futures:
            future.result()
    fifths = [np.median(part, axis=0) for part in np.array_split(memory.result(), 5)]
    return {
        f"Work in {seconds:g} s": f"{load.requests:,} predictions, "
        + ", ".join(f"{count} {name}" for name, count in operation_counts.items()),
        "Memory of the API in each fifth of that time, MiB": ", ".join(f"{api:,.0f}" for api, _ in fifths),
        "Memory of all processes, MiB": ", ".join(f"{total:,.0f}" for _, total in fifths),
    }


def measure_latency_during_job(client, file, rows, key, seconds):
    request = {"dataset_id": http_load.upload_dataset(client, file), "target": "y", "spec": LONG_RUNNING_SPEC}
    job = client.post("/v1/jobs", json=request).raise_for_status().headers["Location"]
    while not client.get(job).json()["progress"]:
        time.sleep(0.05)
    children = get_process_tree(client)[1:]
    initial_cpu_seconds = sum(sum(child.cpu_times()[:2]) for child in children)
    load = http_load.generate_load(client, PREDICT, rows, connections=64, seconds=seconds, rate=500, key=key)
    cores = (sum(sum(child.cpu_times()[:2]) for child in children) - initial_cpu_seconds) / seconds
    if client.post(f"{job}/cancel").raise_for_status().json()["status"] != "cancelled":
        raise RuntimeError("The job ended before the measurement did.")
    times = f"p50 {load.p50_ms:.1f} ms, p99 {load.p99_ms:.1f} ms, max {load.max_ms:.0f} ms"
    return {f"One row, 500 times a second for {seconds:g} s, beside a job that got {cores:.1f} cores": times}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="length of the mix; latency takes a tenth of it")
    parser.add_argument("--rows", type=int, default=10_000, help="of each upload; the long job has ten times as many")
    parser.add_argument("--database-url", help="an empty database; by default a temporary SQLite file")
    options = parser.parse_args()

    table, test_frame = make_frames(10 * options.rows)
    file, long_file = (part.to_csv(index=False).encode() for part in (table[: options.rows], table))
    rows = [orjson.dumps({"rows": [row]}) for row in test_frame.drop(columns="y")[:2000].to_dict("records")]
    database = {"ENSEMBLERY_DATABASE_URL": options.database_url} if options.database_url else {}
    with tempfile.TemporaryDirectory() as directory, http_load.run_ensemblery(directory, **database) as client:
        key = http_load.require_keys(client, "load")
        deploy_model(client, file, SPECS[0])
        latency = measure_latency_during_job(client, long_file, rows, key, options.seconds / 10)
        results = run_mixed_load(client, file, rows, key, options.seconds)
        lines = client.get("/metrics").raise_for_status().text.splitlines()
        failures = sum(float(line.split()[-1]) for line in lines if 'status="5' in line and "check_ready" not in line)
    print("| What | Measured |\n|---|---|")
    for label, measured in (results | {"5xx responses, by the server's count": f"{failures:.0f}"} | latency).items():
        print(f"| {label} | {measured} |")


if __name__ == "__main__":
    main()
