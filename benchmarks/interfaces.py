"""Time each prediction interface, on one row and on 100,000, with a forest of 100 full trees.

Times are the best of several rounds of sequential requests, to the last byte of the response. Rows that name a client
include its serialization. MLServer serves scikit-learn's forest, from a separate virtual environment.

python -m benchmarks.interfaces [--mlserver ENVIRONMENT]    # which has mlserver and mlserver-sklearn
"""

import argparse
import contextlib
import socket
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import ensemblery
import httpx
import orjson
import tritonclient.http as triton

from . import http_load
from .measurement import measure_best_seconds
from .pipeline import make_frames

FOREST = {"kind": "random_forest", "n_estimators": 100, "max_features": "sqrt", "min_samples_leaf": 1}
MODEL, INFER = "/v1/models/forest", "/v2/models/forest/infer"
FIT_PEER = """
import joblib, pandas, sklearn.ensemble
table = pandas.read_csv("train.csv")
labels = table.pop("y")
joblib.dump(sklearn.ensemble.RandomForestClassifier(100, random_state=0).fit(table.values, labels), "model.joblib")
"""


def make_matrix_request(frame):
    tensor = {"name": "rows", "shape": frame.shape, "datatype": "FP64", "data": frame.to_numpy().ravel().tolist()}
    return {"inputs": [tensor], "outputs": [{"name": "predict_proba"}]}


def make_column_request(frame):
    shape = [len(frame), 1]
    return {
        "inputs": [{"name": name, "shape": shape, "datatype": "FP64", "data": frame[name].tolist()} for name in frame]
    }


BODIES = {
    "`predict`, JSON rows": (f"{MODEL}/predict", lambda frame: {"rows": frame.to_dict("records")}),
    "`predict`, a CSV file": (f"{MODEL}/predict", lambda frame: frame.to_csv(index=False).encode()),
    "`predict`, CSV to CSV": (f"{MODEL}/predict?output=csv", lambda frame: frame.to_csv(index=False).encode()),
    "`predict`, Parquet to Parquet": (f"{MODEL}/predict?output=parquet", lambda frame: frame.to_parquet()),
    "MLflow, `dataframe_split`": (f"{MODEL}/invocations", lambda frame: {"dataframe_split": frame.to_dict("split")}),
    "MLflow, `dataframe_records`": (
        f"{MODEL}/invocations",
        lambda frame: {"dataframe_records": frame.to_dict("records")},
    ),
    "Inference protocol, a JSON matrix": (INFER, make_matrix_request),
    "Inference protocol, JSON columns": (INFER, make_column_request),
}


@contextlib.contextmanager
def run_mlserver(environment, directory):
    subprocess.run([environment / "bin/python", "-c", FIT_PEER], cwd=directory, check=True)
    model = {"name": "forest", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
    (directory / "model-settings.json").write_bytes(orjson.dumps(model))
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = {"http_port": first.getsockname()[1], "grpc_port": second.getsockname()[1]}
    speed_settings = {"parallel_workers": 0, "debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    (directory / "settings.json").write_bytes(orjson.dumps({"host": "127.0.0.1", **ports, **speed_settings}))
    process = http_load.start_process([environment / "bin/mlserver", "start", directory])
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{ports['http_port']}", timeout=900, trust_env=False) as client:
            while not is_ready(client):
                if process.poll() is not None:
                    raise RuntimeError(f"MLServer exited with code {process.returncode}")
                time.sleep(0.1)
            yield client
    finally:
        process.terminate()
        process.wait()


def is_ready(client):
    with contextlib.suppress(httpx.TransportError):
        return client.get("/v2/models/forest/ready").is_success


def get_client_input(frame):
    return frame if len(frame) > 1 else frame.to_dict("records")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=20_000, help="rows to train on")
    parser.add_argument("--seconds", type=float, default=3, help="time budget of each measurement")
    parser.add_argument("--mlserver", type=Path, help="a virtual environment with MLServer")
    options = parser.parse_args()
    table, test_frame = make_frames(options.rows)
    test_frame = test_frame.drop(columns="y")

    def measure_call(function, repeats=1):
        return measure_best_seconds(lambda: [function() for _ in range(repeats)], options.seconds) / repeats

    def print_result(interface, one_row, all_rows):
        print(f"| {interface} | {1000 * one_row:.2f} | {all_rows:.2f} |", flush=True)

    def time_calls(interface, make_call, repeats=1):
        print_result(interface, measure_call(make_call(test_frame[:1]), repeats), measure_call(make_call(test_frame)))

    def time_bodies(interface, server, path, make_body):
        bodies = map(make_body, (test_frame[:1], test_frame))
        one_row_body, batch_body = (body if isinstance(body, bytes) else orjson.dumps(body) for body in bodies)
        loads = [
            http_load.generate_load(server, path, [one_row_body], connections=1, seconds=options.seconds / 10)
            for _ in range(3)
        ]
        post = partial(server.post, path, content=batch_body, headers={"Content-Type": "application/json"})
        print_result(
            interface, min(load.p50_ms for load in loads) / 1000, measure_call(lambda: post().raise_for_status())
        )

    with tempfile.TemporaryDirectory() as name, http_load.run_ensemblery(name) as server:
        directory, url = Path(name), str(server.base_url)
        table.to_csv(directory / "train.csv", index=False)
        dataset_id = http_load.upload_dataset(server, (directory / "train.csv").read_bytes())
        http_load.train_model(server, dataset_id=dataset_id, target="y", name="forest", spec=FOREST)
        print(f"| Interface | One row, ms | {len(test_frame):,} rows, s |\n|---|---:|---:|")
        for interface, (path, make_body) in BODIES.items():
            time_bodies(interface, server, path, make_body)

        with triton.InferenceServerClient(f"127.0.0.1:{server.base_url.port}") as client:

            def infer(rows):
                tensor = triton.InferInput("rows", list(rows.shape), "FP64").set_data_from_numpy(rows)
                return client.infer("forest", [tensor]).as_numpy("predict_proba")

            time_calls("tritonclient, a binary matrix", lambda frame: partial(infer, frame.to_numpy()), 200)

        def run_batch(dataset_id):
            batch = server.post("/v1/batches?wait=900", json={"model": "forest", "dataset_id": dataset_id}).json()
            server.get(f"/v1/batches/{batch['id']}/result").raise_for_status()

        def make_cli_call(frame):
            frame.to_csv(file := directory / "rows.csv", index=False)
            arguments = [http_load.ENSEMBLERY, "predict", "forest", file, "-o", directory / "out.csv", "--url", url]
            return partial(subprocess.run, arguments, check=True, capture_output=True)

        time_calls(
            "A batch on a stored CSV file",
            lambda frame: partial(run_batch, http_load.upload_dataset(server, frame.to_csv(index=False))),
        )
        time_calls("`ensemblery predict`, CSV to CSV", make_cli_call)
        with ensemblery.Client(url, api_key="", progress=False) as ensemblery_client:
            loaded = ensemblery.load(server.get(f"{MODEL}/export").raise_for_status().content)
            for interface, predict in (
                ("Python client", partial(ensemblery_client.predict, "forest")),
                ("In-process", loaded.predict),
            ):
                time_calls(
                    f"{interface}, a dict or a data frame",
                    lambda frame, predict=predict: partial(predict, get_client_input(frame)),
                    200,
                )

        if options.mlserver:
            with run_mlserver(options.mlserver.absolute(), directory) as peer:
                time_bodies("MLServer, a JSON matrix", peer, INFER, make_matrix_request)


if __name__ == "__main__":
    main()
