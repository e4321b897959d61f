"""From a CSV file to a stored, scored model, against a script of pandas and each boosting library.

python -m benchmarks.pipeline

Both sides fit 100 trees of depth 6. `scored` also tests a fit on four fifths of the rows. `unscored` only fits. A job
with the default evaluation lies between them, as it scores a large table on a sample.
Imports and the server's start are not timed, and the scripts keep no copy of the data.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from sklearn.metrics import roc_auc_score

from . import http_load
from .tables import generate_table

TREE_COUNT, MAX_DEPTH, LEARNING_RATE = 100, 6, 0.1


def make_frames(rows):
    """Return a training frame and a test frame, each with 28 numbers of up to six decimals, and two classes."""
    table = generate_table(rows)
    pairs = (table.X, table.y), (table.test_X, table.test_y)
    return [pd.DataFrame(X.astype(float).round(6)).add_prefix("x").assign(y=y) for X, y in pairs]


def get_peer_factories(threads):
    from catboost import CatBoostClassifier
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    parameters = {"n_estimators": TREE_COUNT, "max_depth": MAX_DEPTH, "learning_rate": LEARNING_RATE}
    lightgbm_parameters = {
        "num_leaves": 2**MAX_DEPTH,
        "n_jobs": threads,
        "verbose": -1,
        "force_row_wise": True,
        **parameters,
    }
    return {
        "LightGBM, quantised": lambda: LGBMClassifier(use_quantized_grad=True, **lightgbm_parameters),
        "XGBoost": lambda: XGBClassifier(n_jobs=threads, **parameters),
        "CatBoost": lambda: CatBoostClassifier(
            thread_count=threads, verbose=0, allow_writing_files=False, **parameters
        ),
    }


def run_script(make_estimator, file, test):
    """Return the seconds without and with a holdout score, and the test AUC."""
    start_time = time.perf_counter()
    table = pd.read_csv(file)  # faster here than with the pyarrow engine
    labels = table.pop("y")
    model = make_estimator().fit(table, labels)
    getattr(model, "booster_", model).save_model(str(file.with_name("model.ubj")))
    unscored = time.perf_counter() - start_time
    is_holdout = np.random.default_rng(0).random(len(table)) < 0.2
    roc_auc_score(
        labels[is_holdout],
        make_estimator().fit(table[~is_holdout], labels[~is_holdout]).predict_proba(table[is_holdout])[:, 1],
    )
    scored = time.perf_counter() - start_time
    return unscored, scored, roc_auc_score(test["y"], model.predict_proba(test.drop(columns="y"))[:, 1])


def run_service(client, file, test):
    spec = {
        "kind": "gradient_boosting",
        "n_estimators": TREE_COUNT,
        "max_depth": MAX_DEPTH,
        "learning_rate": LEARNING_RATE,
    }
    spec |= {"subsample": 1.0, "max_features": "all"}
    start_time = time.perf_counter()
    with file.open("rb") as content:
        chunks = iter(lambda: content.read(2**20), b"")
        length_header = {"Content-Length": str(file.stat().st_size)}
        dataset = client.post("/v1/datasets", content=chunks, headers=length_header).raise_for_status().json()
    upload_seconds = time.perf_counter() - start_time
    seconds = []
    for method in ("none", "auto", "holdout"):
        start_time = time.perf_counter()
        model = http_load.train_model(
            client, dataset_id=dataset["id"], target="y", spec=spec, evaluation={"method": method}
        )
        seconds.append(upload_seconds + time.perf_counter() - start_time)
    response = client.post(f"/v1/models/{model['id']}/predict_proba", content=test.to_parquet()).raise_for_status()
    print(
        f"(Ensemblery's upload, with reading and storing, took {upload_seconds:.2f} s. By default: {seconds[1]:.2f} s.)"
    )
    return seconds[0], seconds[2], roc_auc_score(test["y"], np.array(response.json()["probabilities"])[:, 1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2, help="the best round is reported")
    parser.add_argument("--peers", nargs="*", help="name prefixes of the peers to run")
    options = parser.parse_args()
    peer_factories = {
        name: make_estimator
        for name, make_estimator in get_peer_factories(options.threads).items()
        if options.peers is None or name.startswith(tuple(options.peers))
    }

    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "table.csv")
        table, test = make_frames(options.rows)
        csv.write_csv(pa.Table.from_pandas(table), file)
        del table
        print(f"{options.rows:,} rows, {file.stat().st_size / 1e6:.0f} MB, {options.threads} threads")
        runs = {name: [] for name in ("Ensemblery", *peer_factories)}
        with http_load.run_ensemblery(directory, ENSEMBLERY_THREADS=str(options.threads)) as client:
            http_load.train_model(client, dataset_id="iris", target="species")  # waits until the worker is warm
            for _ in range(options.rounds):
                runs["Ensemblery"].append(run_service(client, file, test))
                for name, make_estimator in peer_factories.items():
                    runs[name].append(run_script(make_estimator, file, test))

    best = {name: np.min(results, axis=0) for name, results in runs.items()}
    print(f"{'':20} {'unscored s':>10} {'ratio':>6} {'scored s':>9} {'ratio':>6} {'AUC':>7}")
    for name, (unscored, scored, auc) in best.items():
        ratios = best[name] / best["Ensemblery"]
        print(f"{name:20} {unscored:10.2f} {ratios[0]:5.2f}x {scored:9.2f} {ratios[1]:5.2f}x {auc:7.4f}")


if __name__ == "__main__":
    main()
