"""Time every feature at three table sizes: `python -m benchmarks.features [PART ...]`.

The table is like a customer export, with an id, a date, categories, missing values and skewed amounts. Rows that name
no other interface are timed over HTTP, from request to complete response. A time is the best of the runs that fit
in a second, on a warm server.
"""

import argparse
import io
import subprocess
import tempfile
import warnings
from collections import defaultdict
from functools import cached_property, partial
from pathlib import Path

import ensemblery
import numpy as np
import pandas as pd
from ensemblery.estimators import EnsembleClassifier

from . import http_load
from .measurement import measure_best_seconds

TARGET = "left"
MEMBERS = [{"kind": "gradient_boosting"}, {"kind": "random_forest"}, {"kind": "linear"}]
SPECS = {
    **{kind: {"kind": kind} for kind in ("gradient_boosting", "random_forest", "extra_trees", "bagging", "adaboost")},
    **{kind: {"kind": kind} for kind in ("tree", "linear", "knn", "mlp", "svm")},
    **{kind: {"kind": kind, "estimators": MEMBERS} for kind in ("voting", "blending", "stacking")},
    "search": {
        "kind": "search",
        "estimator": {"kind": "gradient_boosting", "learning_rate": 0.1},
        "params": {"n_estimators": [50, 100, 200], "max_depth": [2, 4, 6]},
    },
    "auto": {"kind": "auto", "time_limit": 10},
}


def make_customer_frame(row_count, seed):
    rng = np.random.default_rng(seed)
    days = rng.integers(0, 3000, row_count)
    city = (900 * rng.random(row_count) ** 3).astype(int)
    plan = rng.integers(4, size=row_count)
    calls = rng.poisson(2, row_count)
    spend = rng.lognormal(4, 1, row_count)
    usage = rng.gamma(2, 10, (row_count, 8)).round(1)
    risk = np.sin(city) + 0.4 * calls * (plan < 2) - days / 1500 + np.log(spend) * (plan == 3) / 3 - usage[:, 0] / 20
    table = {
        "customer": [f"C-{seed}{number:07}" for number in rng.permutation(row_count)],
        "joined": pd.Timestamp("2024-12-31") - pd.to_timedelta(days, "D"),
        "city": np.char.add("City ", city.astype(str)),
        "plan": np.array(["free", "basic", "plus", "business"])[plan],
        "channel": rng.choice(["web", "shop", "phone", "partner", None], row_count),
        "age": np.where(rng.random(row_count) < 0.15, np.nan, rng.integers(18, 90, row_count)),
        "calls": calls,
        "spend": spend.round(2),
        **{f"usage_{month}": usage[:, month] for month in range(8)},
        **{f"extra_{number}": rng.choice(["yes", "no"], row_count) for number in range(4)},
        TARGET: np.where(risk + rng.logistic(size=row_count) / 2 > 0, "yes", "no"),
    }
    return pd.DataFrame(table)


def encode_workbook(table):
    table.to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


FORMATS = {
    "CSV": lambda table: table.to_csv(index=False).encode(),
    "CSV, semicolons and decimal commas": lambda table: table.to_csv(index=False, sep=";", decimal=",").encode(),
    "Parquet": lambda table: table.to_parquet(),
    "JSON": lambda table: table.to_json(orient="records", date_format="iso").encode(),
    "Excel": encode_workbook,
}


class FeatureBenchmark:
    """Each `iter_*` method yields (name, function) pairs to time."""

    def __init__(self, url, directory, row_count):
        self.client = client = ensemblery.Client(url, api_key="", progress=False)
        self.url = url
        self.directory = directory
        self.table = make_customer_frame(row_count, 1)
        self.test_frame = make_customer_frame(row_count, 2)
        self.file = directory / "train.csv"
        self.test_file = directory / "test.csv"
        self.output_file = directory / "scores.csv"
        self.table.to_csv(self.file, index=False)
        self.test_frame.to_csv(self.test_file, index=False)
        self.dataset, self.test_dataset = map(client.datasets.upload, (self.file, self.test_file))
        self.models = {}

    def train_model(self, kind, **job):
        self.models[kind] = self.client.train(self.dataset, TARGET, SPECS[kind], **job)

    def get_model(self, kind):
        if kind not in self.models:
            self.train_model(kind)
        return self.models[kind]

    @cached_property
    def row(self):
        return self.client.datasets.rows(self.test_dataset, limit=1)

    def run_command(self, *arguments):
        subprocess.run([http_load.ENSEMBLERY, *arguments, "--url", self.url], check=True, capture_output=True)

    def run_batch(self, model, **options):
        batch = self.client.batches.wait(self.client.batches.submit(model, self.test_dataset, **options))
        self.client.batches.download(batch, self.output_file)

    def iter_uploads(self):
        for name, write in FORMATS.items():
            yield f"Upload {name}", partial(self.client.datasets.upload, write(self.table))
        yield "Upload a data frame", partial(self.client.datasets.upload, self.table)

    def iter_training(self):
        yield (
            "The default job, without its evaluation",
            partial(self.train_model, "gradient_boosting", evaluation="none"),
        )
        for kind in SPECS:
            yield f"A job of `{kind}`", partial(self.train_model, kind)
        yield "`ensemblery train`, from the file", partial(self.run_command, "train", self.file, "--target", TARGET)
        features, labels = self.table.drop(columns=TARGET), self.table[TARGET]
        yield "The estimator's `fit`", partial(EnsembleClassifier(MEMBERS[0]).fit, features, labels)

    def iter_reports(self):
        models, model = self.client.models, self.get_model("stacking")
        yield "A stack's `evaluation`", partial(models.evaluation, model)
        yield "Its `members`", partial(models.members, model)
        yield "Its `partial_dependence`", partial(models.partial_dependence, model, "spend")
        yield "`evaluate` it on another dataset", partial(models.evaluate, model, self.test_dataset)
        yield "`calibrate` it", partial(models.calibrate, model)
        yield "The leaderboard", partial(self.client.datasets.leaderboard, self.dataset)

    def iter_scoring(self):
        for kind in ("gradient_boosting", "random_forest", "auto"):
            model = self.get_model(kind)
            yield f"`{kind}`: one row", partial(self.client.predict, model, self.row)
            yield f"`{kind}`: one row, explained", partial(self.client.predict, model, self.row, explain=True)
            yield f"`{kind}`: a file", partial(self.client.predict_file, model, self.test_file, self.output_file)
        model = self.get_model("gradient_boosting")
        yield "A batch", partial(self.run_batch, model)
        yield "A batch with explanations and sets", partial(self.run_batch, model, explain=True, coverage=0.9)
        yield (
            "`ensemblery predict`",
            partial(self.run_command, "predict", model["id"], self.test_file, "-o", self.output_file),
        )
        estimator = EnsembleClassifier(MEMBERS[0]).fit(self.table.drop(columns=TARGET), self.table[TARGET])
        yield "The estimator's `predict_proba`", partial(estimator.predict_proba, self.test_frame.drop(columns=TARGET))

    def iter_export(self):
        models, model, file = self.client.models, self.get_model("random_forest"), self.directory / "forest.ensemblery"
        yield "Export a forest", partial(models.export, model, file)
        yield "Import it", partial(models.import_file, file)
        yield "Import it, and predict a first row", lambda: self.client.predict(models.import_file(file), self.row)
        yield "`ensemblery.load` it", partial(ensemblery.load, file)
        yield "Export it as ONNX", partial(models.export, model, file.with_suffix(".onnx"))


PARTS = ["uploads", "training", "reports", "scoring", "export"]


def format_best_time(function):
    try:
        seconds = measure_best_seconds(function, 1)
    except ensemblery.ApiError as error:
        if error.status != 422:
            raise
        return "Over a limit"
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.0f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 5000, 50_000])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    timings = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory, http_load.run_ensemblery(directory) as server:
        http_load.train_model(server, dataset_id="iris", target="species")  # waits until the worker is warm
        for row_count in options.rows:
            benchmark = FeatureBenchmark(str(server.base_url), Path(directory), row_count)
            for name, function in (step for part in options.parts for step in getattr(benchmark, f"iter_{part}")()):
                timings[name].append(format_best_time(function))
                print(f"{row_count:9,} rows  {name:50} {timings[name][-1]}", flush=True)
    print(
        f"\n| | {' | '.join(f'{row_count:,} rows' for row_count in options.rows)} |\n|---|{'--:|' * len(options.rows)}"
    )
    for name, cells in timings.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
