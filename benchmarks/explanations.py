"""Exact explanations against XGBoost's: `python -m benchmarks.explanations`.

Both sides fit the same number of trees of the same depth on the same rows, and use all cores. The cost is proportional
to the leaf count, which is shown.
"""

from functools import partial

import numpy as np
from ensemblery.analysis.explanations.explainer import Explainer
from ensemblery.analysis.explanations.importances import ColumnMapping
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.core.data import FeatureMatrix, TrainingData
from ensemblery.ensembles.specs import Shape, parse_spec
from ensemblery.resource_limits import count_available_threads

from .measurement import measure_best_seconds
from .tables import generate_table

THREAD_COUNT = count_available_threads()
# The table, whether it is a forest, the trees, their depth, and the rows to explain at once.
CASES = {
    "Boosting, 500 trees of depth 3": ({}, False, 500, 3, 5000),
    "Boosting, 100 trees of depth 6": ({}, False, 100, 6, 2000),
    "Boosting, 100 trees of depth 10": ({"classes": 0}, False, 100, 10, 256),
    "Forest, 50 trees of depth 16": ({"classes": 0}, True, 50, 16, 128),
}


def fit_ensemblery(table, is_forest, tree_count, depth):
    spec = {"n_estimators": tree_count, "max_depth": depth, "min_samples_leaf": 5, "max_features": "all"}
    spec |= {"kind": "random_forest"} if is_forest else {"kind": "gradient_boosting", "learning_rate": 0.1}
    category_counts = np.zeros(table.X.shape[1], np.int64)
    classes = tuple(map(str, range(table.classes)))
    data = TrainingData.from_matrix(FeatureMatrix(table.X, category_counts), table.y, class_names=classes)
    model = FitContext(0, THREAD_COUNT).fit(parse_spec(spec).resolve(Shape(*table.X.shape, classes)), data).model
    explainer = Explainer(
        model, table.X[:1], ColumnMapping.from_feature_columns(list(map(str, data.column_indices))), category_counts
    )

    def explain(rows):
        predictions = model.predict(matrix := FeatureMatrix(rows, category_counts), THREAD_COUNT)
        return explainer.explain_rows(matrix, predictions, predictions.argmax(axis=1), THREAD_COUNT)

    return explain, int((model.nodes < 0).sum())


def fit_xgboost(table, is_forest, tree_count, depth):
    import xgboost

    settings = {"max_depth": depth, "nthread": THREAD_COUNT, "eta": 0.1, "min_child_weight": 1 if table.classes else 5}
    settings["objective"] = "binary:logistic" if table.classes else "reg:squarederror"
    if is_forest:
        settings |= {"num_parallel_tree": tree_count, "subsample": 0.63, "eta": 1, "lambda": 0}
    booster = xgboost.train(settings, xgboost.DMatrix(table.X, table.y), 1 if is_forest else tree_count)
    leaf_count = sum(tree.count("leaf=") for tree in booster.get_dump())
    return lambda rows: booster.predict(xgboost.DMatrix(rows), pred_contribs=True), leaf_count


def main():
    print("| Model | Leaves, ours and XGBoost's | Rows | Ours | XGBoost | Ratio |\n|---|---|--:|--:|--:|--:|")
    for name, (shape, *model, row_count) in CASES.items():
        table = generate_table(20_000, **shape)
        explain_ours, leaf_count = fit_ensemblery(table, *model)
        explain_peer, peer_leaf_count = fit_xgboost(table, *model)
        for rows in (table.test_X[:1], table.test_X[:row_count]):
            our_seconds, peer_seconds = (
                measure_best_seconds(partial(explain, rows), 4) for explain in (explain_ours, explain_peer)
            )
            times = f"{1000 * our_seconds:,.1f} ms | {1000 * peer_seconds:,.1f} ms | {peer_seconds / our_seconds:.1f}x"
            print(f"| {name} | {leaf_count:,}; {peer_leaf_count:,} | {len(rows):,} | {times} |", flush=True)


if __name__ == "__main__":
    main()
