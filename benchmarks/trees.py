"""Fit and predict, against every peer in turn: `python -m benchmarks.trees [WORD ...]`.

The words select cases by substring. Each library runs in a separate process, through its
scikit-learn interface, so times include input conversion and binning. A time is the best of the runs that fit in
the budget, and memory is the increase in peak RSS during the first fit.
"""

import argparse
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
from ensemblery.ensembles.serialization import model_file
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from .cases import CASES
from .estimators import ESTIMATOR_FACTORIES, RUNTIMES, THREAD_COUNT
from .measurement import get_peak_megabytes, measure_best_seconds, run_in_subprocess

ENSEMBLERY = "Ensemblery"
SYMMETRIC_TREE_LIBRARY = "CatBoost"  # its symmetric trees make its prediction time incomparable


def compute_score(table, predictions):
    if table.classes == 2:
        return "AUC", roc_auc_score(table.test_y, predictions[:, 1])
    if table.classes:
        return "log loss", log_loss(table.test_y, np.maximum(predictions, 1e-6))
    return "RMSE", root_mean_squared_error(table.test_y, predictions)


def measure_case(name, library, budget):
    warnings.simplefilter("ignore")
    case = CASES[name]
    table = case.table()
    if (configured := ESTIMATOR_FACTORIES[library](table, case.spec)) is None:
        return {}
    estimator, convert_input = configured
    X, test_X = convert_input(table.X), convert_input(table.test_X)
    make_unfitted = estimator.copy if library == "CatBoost" else lambda: clone(estimator)
    make_unfitted().fit(X[:500], table.y[:500])  # loads libraries and starts threads
    fitted = make_unfitted()
    initial_megabytes = get_peak_megabytes(reset=True)
    seconds = measure_best_seconds(lambda: fitted.fit(X, table.y), 0)
    memory = get_peak_megabytes() - initial_megabytes
    if 2 * seconds < budget:
        seconds = min(seconds, measure_best_seconds(lambda: make_unfitted().fit(X, table.y), budget - seconds))
    predict = fitted.predict_proba if table.classes else fitted.predict
    stored = model_file.dump_document({"model": fitted.model_}) if library == ENSEMBLERY else pickle.dumps(fitted)
    measurements = {
        "fit": seconds,
        "predict": measure_best_seconds(lambda: predict(test_X), budget / 3),
        "memory": memory,
    }
    results = {library: measurements | {"stored": len(stored) / 2**20, "score": compute_score(table, predict(test_X))}}
    for runtime, source in case.runtimes:
        is_supported = runtime != "oneDAL" or not table.categories  # it cannot convert categorical splits
        if source == library and is_supported:
            run = RUNTIMES[runtime](fitted, table)
            results[runtime] = {"predict": measure_best_seconds(lambda run=run: run(table.test_X), budget / 3)}
    return results


def find_fastest(results, phase, excluded=None):
    times = {
        name: result[phase]
        for name, result in results.items()
        if name not in (ENSEMBLERY, excluded) and phase in result
    }
    return min(times, key=times.get)


def print_results(name, results):
    print(f"\n{name}")
    ours = results[ENSEMBLERY]
    for library, result in results.items():
        line = f"  {library:19} predict {result['predict'] * 1e3:7.1f} ms {result['predict'] / ours['predict']:5.1f}x"
        if "fit" in result:
            line += f"  fit {result['fit']:7.3f} s {result['fit'] / ours['fit']:5.1f}x  peak {result['memory']:5.0f} MB"
            line += f"  stored {result['stored']:6.1f} MB  {result['score'][0]} {result['score'][1]:.5g}"
        print(line, flush=True)


def format_summary_row(name, results):
    ours = results[ENSEMBLERY]
    fitter = find_fastest(results, "fit")
    predictor = find_fastest(results, "predict", excluded=SYMMETRIC_TREE_LIBRARY)
    peer = results[fitter]
    fit_ratio = peer["fit"] / ours["fit"]
    predict_ratio = results[predictor]["predict"] / ours["predict"]
    target = CASES[name].target_speedup
    cells = [
        name,
        f"{ours['fit']:.3g} s",
        f"{fit_ratio:.1f}x {fitter}" + (f" (**under {target}x**)" if fit_ratio < target else ""),
        f"{ours['score'][0]} {ours['score'][1]:.4g} / {peer['score'][1]:.4g}",
        f"{ours['predict'] * 1e3:.3g} ms",
        f"{predict_ratio:.1f}x {predictor}" + (" (**under 2x**)" if predict_ratio < 2 else ""),
        f"{ours['memory']:.0f} / {results.get('LightGBM', peer)['memory']:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--budget", type=float, default=2, help="seconds in which to repeat a fit")
    parser.add_argument("--alone", action="store_true", help="skip the peers")
    parser.add_argument("--save", type=Path, help="JSON file for all results")
    options = parser.parse_args()
    print(f"{THREAD_COUNT} threads")
    results_by_case = {}
    for name in (name for name in CASES if any(word in name for word in options.words)):
        results = results_by_case[name] = {}
        for library in [ENSEMBLERY] if options.alone else [ENSEMBLERY, *CASES[name].peers]:
            results |= run_in_subprocess(measure_case, name, library, options.budget)
        print_results(name, results)
        if options.save:
            options.save.write_text(json.dumps(results_by_case))
    if not options.alone:
        print("\n| Case | Fit | Against the fastest | Score, ours / theirs | Predict | Against the fastest | Peak MB |")
        print(
            "|---" * 7 + "|",
            *(format_summary_row(name, results) for name, results in results_by_case.items()),
            sep="\n",
        )


if __name__ == "__main__":
    main()
