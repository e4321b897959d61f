"""A forest grid of 300 points and 4 folds, against GridSearchCV: `python -m benchmarks.search`.

Both use every core and refit the best point. Ours is timed twice: for the same work, and with the nested evaluation
that a job adds to remove selection bias from its score.
"""

import argparse

from ensemblery.ensembles.warm_up import warm_up_fitting
from ensemblery.estimators import EnsembleClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, train_test_split

from .measurement import measure_best_seconds

GRID = {
    "n_estimators": [10, 25, 50, 75, 100],
    "max_depth": [3, 5, 8, 12, None],
    "min_samples_leaf": [1, 2, 5, 10],
    "max_features": ["sqrt", 0.3, 0.5],
}
FOLDS = 4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--alone", action="store_true", help="skip GridSearchCV")
    options = parser.parse_args()
    table = make_classification(options.rows + 5000, 20, n_informative=8, random_state=0)
    X, test_X, y, test_y = train_test_split(*table, train_size=options.rows, random_state=0)
    warm_up_fitting()

    spec = {
        "kind": "search",
        "estimator": {"kind": "random_forest"},
        "params": GRID,
        "cv": FOLDS,
        "scoring": "accuracy",
    }
    ours = EnsembleClassifier(spec, random_state=0)
    seconds = measure_best_seconds(lambda: ours.fit(X, y), budget=5)
    evaluation_seconds = measure_best_seconds(lambda: ours.metrics_, budget=0)
    lines = [
        ("`search`", ours, seconds, ours.details_["best_score"]),
        ("`search` and its nested evaluation", ours, seconds + evaluation_seconds, ours.metrics_["accuracy"]),
    ]
    if not options.alone:
        peer = GridSearchCV(RandomForestClassifier(random_state=0), GRID, cv=FOLDS, n_jobs=-1)
        seconds = measure_best_seconds(lambda: peer.fit(X, y), budget=0)
        lines.append(("`GridSearchCV`", peer, seconds, peer.best_score_))
    print(f"| {options.rows:,} rows, 20 features | Seconds | Speed | Accuracy reported | On 5,000 new rows |")
    print("|---" * 5 + "|")
    for name, model, model_seconds, reported in lines:
        accuracy = model.score(test_X, test_y)
        print(f"| {name} | {model_seconds:.2f} | {seconds / model_seconds:.1f}x | {reported:.3f} | {accuracy:.3f} |")


if __name__ == "__main__":
    main()
