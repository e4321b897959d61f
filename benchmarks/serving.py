"""Predictions over HTTP against FastAPI with ONNX Runtime: one process each, and a forest of 100 full trees.

The batch is 100,000 rows of JSON. Ensemblery checks a rate-limited key, and keeps its metrics and drift counts.

python -m benchmarks.serving
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import orjson
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from . import http_load
from .onnx_forest import convert_forest
from .pipeline import make_frames

JSON = {"Content-Type": "application/json"}


def start_peer(table, directory):
    features = table.drop(columns="y").to_numpy(np.float32)
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(features, table["y"])
    file = Path(directory, "forest.onnx")
    file.write_bytes(convert_forest(forest))
    command = [sys.executable, "-m", "uvicorn", "benchmarks.serving_peer:app"]
    speed_options = ["--no-access-log", "--no-proxy-headers", "--no-server-header"]
    return http_load.run_server([*command, *speed_options], "/docs", MODEL=str(file))


def time_batch(client, path, body, labels=None):
    start_time = time.perf_counter()
    response = client.post(path, content=body, headers=JSON).raise_for_status()
    seconds = time.perf_counter() - start_time
    return seconds, labels is not None and roc_auc_score(labels, [row["1"] for row in response.json()["probabilities"]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="rows to train on")
    parser.add_argument("--seconds", type=float, default=3, help="length of each round of one-row requests")
    parser.add_argument("--rounds", type=int, default=3, help="the best round is reported")
    options = parser.parse_args()

    table, test_frame = make_frames(options.rows)
    labels = test_frame.pop("y")
    rows = test_frame.to_dict("records")
    one_row_bodies, batch = [orjson.dumps({"rows": [row]}) for row in rows[:5000]], orjson.dumps({"rows": rows})
    del rows

    with (
        tempfile.TemporaryDirectory() as directory,
        start_peer(table, directory) as peer,
        http_load.run_ensemblery(directory) as client,
    ):
        dataset = client.post("/v1/datasets", content=table.to_csv(index=False)).raise_for_status().json()
        spec = {"kind": "random_forest", "n_estimators": 100, "max_features": "sqrt", "min_samples_leaf": 1}
        http_load.train_model(client, dataset_id=dataset["id"], target="y", spec=spec, name="forest")
        predict_path, keys = "/v1/models/forest/predict", {client: http_load.require_keys(client, "forest"), peer: None}
        routes = {
            "Ensemblery": (client, predict_path),
            "peer, validated": (peer, "/validated"),
            "peer, raw": (peer, "/raw"),
        }

        loads, batches = {name: [] for name in routes}, {name: [] for name in routes}
        for _ in range(options.rounds):
            for name, route in routes.items():
                load = http_load.generate_load(
                    *route, one_row_bodies, connections=8, seconds=options.seconds, key=keys[route[0]]
                )
                loads[name].append(load)
                batches[name].append(time_batch(*route, batch, labels))

        print(f"{'':16} {'one row/s':>10} {'p50 ms':>7} {'p99 ms':>7} {'batch s':>8} {'AUC':>7}  max ms in a batch")
        best = {}
        for name, route in routes.items():
            load, (seconds, auc) = max(loads[name], key=lambda result: result.per_second), min(batches[name])
            best[name] = load.per_second, seconds
            with ThreadPoolExecutor(1) as executor:
                batch_future = executor.submit(time_batch, *route, batch)
                concurrent_load = http_load.generate_load(
                    *route, one_row_bodies, connections=1, seconds=2 * seconds, key=keys[route[0]]
                )
                batch_future.result()
            line = f"{load.per_second:10,.0f} {load.p50_ms:7.2f} {load.p99_ms:7.2f} {seconds:8.2f} {auc:7.4f}"
            print(f"{name:16} {line}  {concurrent_load.max_ms:.0f}")
        rate, seconds = best.pop("Ensemblery")
        for name, (peer_rate, peer_seconds) in best.items():
            print(f"Against the {name}: one row {rate / peer_rate:.2f}x, batch {peer_seconds / seconds:.2f}x")
        file = test_frame.to_csv(index=False).encode()
        csv_seconds = min(time_batch(client, predict_path, file)[0] for _ in range(options.rounds))
        print(f"The batch as a CSV file: {csv_seconds:.2f} s")


if __name__ == "__main__":
    main()
