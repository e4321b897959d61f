"""Test loss on real tables, against the peers: `python -m benchmarks.accuracy [--run NAME ...] [--against NAME]`.

Each run merges its results into a file, and prints the whole file as a table. So models can be run
one at a time, and without `--run` nothing is trained. The loss is log loss or RMSE, and the time is that of the fit.
"""

import argparse
import json
import statistics
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from ensemblery.ensembles.warm_up import warm_up_fitting
from ensemblery.estimators import EnsembleClassifier, EnsembleRegressor

from .real_tables import SETS

SPECS = {
    "gradient_boosting": {"kind": "gradient_boosting"},
    "auto_10s": {"kind": "auto", "time_limit": 10},
    "auto_60s": {"kind": "auto", "time_limit": 60},
}


def get_predict_method(model, is_classification):
    return model.predict_proba if is_classification else model.predict


def fit_ensemblery(spec, X, y, is_classification):
    return get_predict_method(
        (EnsembleClassifier if is_classification else EnsembleRegressor)(spec, random_state=0).fit(X, y),
        is_classification,
    )


def get_text_columns(X):
    return list(X.select_dtypes(exclude=["number", "bool"]))


def make_category_converter(X):
    """Return a function that converts text columns to the categorical dtypes of `X`."""
    types = {name: pd.CategoricalDtype(X[name].dropna().astype(str).unique()) for name in get_text_columns(X)}
    return lambda rows: rows.astype(dict.fromkeys(types, str)).astype(types).set_axis(range(X.shape[1]), axis=1)


def fit_catboost(X, y, is_classification):
    from catboost import CatBoostClassifier, CatBoostRegressor

    def convert_types(rows):
        return rows.astype(dict.fromkeys(get_text_columns(X), str)).fillna(dict.fromkeys(get_text_columns(X), ""))

    model = (CatBoostClassifier if is_classification else CatBoostRegressor)(verbose=0, allow_writing_files=False)
    predict = get_predict_method(model.fit(convert_types(X), y, cat_features=get_text_columns(X)), is_classification)
    return lambda rows: predict(convert_types(rows))


def fit_with_categories(model, X, y, is_classification):
    convert_types = make_category_converter(X)
    predict = get_predict_method(model.fit(convert_types(X), y), is_classification)
    return lambda rows: predict(convert_types(rows))


def fit_lightgbm(X, y, is_classification):
    from lightgbm import LGBMClassifier, LGBMRegressor

    return fit_with_categories(
        (LGBMClassifier if is_classification else LGBMRegressor)(verbose=-1), X, y, is_classification
    )


def fit_xgboost(X, y, is_classification):
    from xgboost import XGBClassifier, XGBRegressor

    return fit_with_categories(
        (XGBClassifier if is_classification else XGBRegressor)(enable_categorical=True), X, y, is_classification
    )


def fit_autogluon(X, y, is_classification):
    from autogluon.tabular import TabularPredictor

    directory = tempfile.TemporaryDirectory()
    task = "regression" if not is_classification else "multiclass" if y.max() > 1 else "binary"
    metric = "log_loss" if is_classification else "root_mean_squared_error"
    model = TabularPredictor("_target", task, metric, path=directory.name, verbosity=0)
    model.fit(X.assign(_target=y), time_limit=60, presets="best_quality", num_stack_levels=0, dynamic_stacking=False)

    def predict(rows):
        with directory:
            return get_predict_method(model, is_classification)(rows).to_numpy()

    return predict


PEERS = {"catboost": fit_catboost, "lightgbm": fit_lightgbm, "xgboost": fit_xgboost, "autogluon_60s": fit_autogluon}


def measure_loss(fit, table):
    X, y, test_X, test_y = table.split()
    classes, y = np.unique(y, return_inverse=True) if table.is_classification else (None, y)
    start = time.perf_counter()
    predict = fit(X, y, table.is_classification)
    seconds = time.perf_counter() - start
    predictions = np.asarray(predict(test_X), float)
    if table.is_classification:
        loss = -np.log(np.maximum((predictions * (test_y[:, None] == classes)).sum(axis=1), 1e-6)).mean()
    else:
        loss = np.sqrt(np.mean((predictions - test_y) ** 2))
    return {"loss": float(loss), "seconds": seconds, "rows": len(X)}


def format_results(results, tables, baselines):
    """Format a Markdown table with a column for each model that has results on all `tables`."""
    items = [table.item for table in tables]
    names = [name for name, result in results.items() if all(item in result for item in items)]
    if not names:
        return "No model has results on all these tables. Pass --run."
    lines = [["Table", "Rows", "Loss", *names], ["---"] * (3 + len(names))]
    for table in tables:
        losses = [results[name][table.item]["loss"] for name in names]
        cells = [f"**{loss:.5g}**" if loss == min(losses) else f"{loss:.5g}" for loss in losses]
        row_count = results[names[0]][table.item]["rows"]
        metric = "Log loss" if table.is_classification else "RMSE"
        lines.append([f"{table.package}: {table.item}", f"{row_count:,}", metric, *cells])
    for peer in (peer for peer in baselines if peer in names):
        ratios = ([results[name][item]["loss"] / results[peer][item]["loss"] for item in items] for name in names)
        lines.append(
            [f"Ratio to {peer}, geometric mean", "", "", *(f"{statistics.geometric_mean(r):.3f}" for r in ratios)]
        )
    totals = (sum(results[name][item]["seconds"] for item in items) for name in names)
    lines.append(["Total seconds", "", "", *(f"{total:.1f}" for total in totals)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    model_names = ", ".join([*SPECS, *PEERS])
    parser.add_argument("--run", nargs="+", default=[], metavar="NAME", help=f"any of {model_names}, or a spec as JSON")
    parser.add_argument("--tables", nargs="+", default=["main"], help=f"tables by name, or the sets {', '.join(SETS)}")
    parser.add_argument("--against", nargs="+", default=["catboost", "autogluon_60s"], metavar="NAME")
    parser.add_argument("--file", type=Path, default=Path("accuracy.json"), help="results file")
    options = parser.parse_args()
    tables = [
        table for name, table_set in SETS.items() for table in table_set if {name, table.item} & set(options.tables)
    ]
    if unknown := set(options.tables) - {*SETS, *(table.item for table in tables)}:
        parser.error(f"unknown table: {unknown.pop()}")
    if unknown := [name for name in options.run if name not in SPECS | PEERS and not name.startswith("{")]:
        parser.error(f"unknown model: {unknown[0]}")
    results = json.loads(options.file.read_text()) if options.file.exists() else {}
    warnings.simplefilter("ignore")
    warm_up_fitting()
    for name in options.run:
        fit = PEERS.get(name) or partial(fit_ensemblery, SPECS.get(name) or json.loads(name))
        for table in tables:
            try:
                result = results.setdefault(name, {})[table.item] = measure_loss(fit, table)
            except ModuleNotFoundError as error:
                print(f"{name} is skipped: {error}")
                break
            print(f"{name:18} {table.item:18} {result['loss']:10.5g} in {result['seconds']:5.1f} s", flush=True)
            options.file.write_text(json.dumps(results, indent=1))
    print(f"\n{format_results(results, tables, options.against)}")


if __name__ == "__main__":
    main()
