"""The OpenAPI examples. The tests run each of them unmodified, in document order."""

from typing import Any

from fastapi.openapi.models import Example

IRIS_ROWS: list[dict[str, Any]] = [
    {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2},
    {"sepal_length": 6.7, "sepal_width": 3.0, "petal_length": 5.2, "petal_width": 2.3},
]
IRIS_CSV = "sepal_length,sepal_width,petal_length,petal_width\n5.1,3.5,1.4,0.2\n6.7,3.0,5.2,2.3\n"
_IRIS_MATRIX = [list(row.values()) for row in IRIS_ROWS]
_IRIS_COLUMNS = {name: [row[name] for row in IRIS_ROWS] for name in IRIS_ROWS[0]}
INVOCATION_EXAMPLES = {
    "dataframe_split": {"dataframe_split": {"columns": list(_IRIS_COLUMNS), "data": _IRIS_MATRIX}},
    "dataframe_records": {"dataframe_records": IRIS_ROWS},
    "instances": {"instances": _IRIS_MATRIX},
    "inputs": {"inputs": _IRIS_COLUMNS},
}
INFERENCE_EXAMPLES = {
    "columns": {
        "inputs": [
            {"name": name, "shape": [2, 1], "datatype": "FP64", "data": cells} for name, cells in _IRIS_COLUMNS.items()
        ]
    },
    "matrix": {"inputs": [{"name": "rows", "shape": [2, 4], "datatype": "FP64", "data": _IRIS_MATRIX}]},
}
CUSTOMER_ROWS: list[dict[str, Any]] = [
    {"plan": "basic", "months": 2, "churned": "yes"},
    {"plan": "pro", "months": 30, "churned": "no"},
    {"plan": "basic", "months": 14, "churned": "no"},
]
CUSTOMER_CSV = "plan,months,churned\nbasic,2,yes\npro,30,no\nbasic,14,no\n"
REREAD_EXAMPLES = {"types": Example(summary="Override a column type", value={"types": {"petal_width": "category"}})}

_MEMBERS = [{"kind": "linear", "name": "line"}, {"kind": "random_forest", "name": "forest"}, {"kind": "svm"}]
_IRIS = {"dataset_id": "iris", "target": "species"}
_DIABETES = {"dataset_id": "diabetes", "target": "progression"}


def _make_job(summary: str, job_fields: dict[str, Any], kind: str, **spec_fields: Any) -> Example:
    return Example(summary=summary, value={**job_fields, "spec": {"kind": kind, **spec_fields}})


JOB_EXAMPLES = {
    "random_forest": _make_job(
        "Random forest, named for the later examples", {**_IRIS, "name": "iris"}, "random_forest"
    ),
    "defaults": Example(summary="Default spec: only a dataset and a target", value=_IRIS),
    "binary": _make_job(
        "Binary classifier, named for the threshold and calibration examples",
        {"dataset_id": "diabetes", "target": "sex", "name": "binary"},
        "linear",
    ),
    "second_version": _make_job(
        "A second version of a model name", {**_IRIS, "name": "iris", "seed": 1}, "random_forest"
    ),
    "extra_trees": _make_job("Extra-trees", _IRIS, "extra_trees", n_estimators=200, max_leaf_nodes=16),
    "gradient_boosting": _make_job(
        "Gradient boosting with early stopping",
        _DIABETES,
        "gradient_boosting",
        n_estimators=500,
        learning_rate=0.05,
        max_depth=2,
        subsample=0.5,
        n_iter_no_change=10,
    ),
    "quantile": _make_job("Quantile regression", _DIABETES, "gradient_boosting", loss="quantile", alpha=0.9),
    "search": _make_job(
        "Grid search",
        _IRIS,
        "search",
        estimator={"kind": "random_forest"},
        params={"n_estimators": [10, 30], "max_depth": {"min": 1, "max": 3}},
        cv=3,
    ),
    "auto": _make_job("AutoML with a two-second time limit", _DIABETES, "auto", time_limit=2),
    "adaboost": _make_job("AdaBoost of stumps", _IRIS, "adaboost", n_estimators=30, learning_rate=0.5),
    "hard_voting": _make_job("Hard voting", _IRIS, "voting", voting="hard", estimators=_MEMBERS),
    "soft_voting": _make_job(
        "Weighted soft voting", _IRIS, "voting", voting="soft", weights=[1, 2, 1], estimators=_MEMBERS
    ),
    "stacking": _make_job(
        "Stacking", _DIABETES, "stacking", estimators=_MEMBERS, final_estimator={"kind": "linear"}, cv=5
    ),
    "blending": _make_job("Blending", _IRIS, "blending", estimators=_MEMBERS, holdout=0.3),
    "bagging": _make_job("Bagging", _IRIS, "bagging", estimator={"kind": "tree"}, n_estimators=200, max_samples=100),
    "pasting": _make_job("Pasting", _IRIS, "bagging", estimator={"kind": "knn"}, max_samples=0.5, bootstrap=False),
    "subspaces": _make_job("Random subspaces", _DIABETES, "bagging", bootstrap=False, max_features=0.5),
    "patches": _make_job("Random patches", _DIABETES, "bagging", max_samples=0.7, max_features=0.5),
    "nested": _make_job(
        "Nested ensembles",
        _IRIS,
        "voting",
        estimators=[
            {"kind": "bagging", "estimator": {"kind": "svm"}, "n_estimators": 5},
            {"kind": "stacking", "estimators": [{"kind": "tree", "max_depth": 3}, {"kind": "knn"}]},
        ],
    ),
    "tree": _make_job("Decision tree", _IRIS, "tree", max_depth=3),
    "linear": _make_job(
        "Linear model with an excluded column and holdout evaluation",
        {**_DIABETES, "exclude": ["sex"], "evaluation": {"method": "holdout"}},
        "linear",
    ),
    "knn": _make_job("Nearest neighbours with sample weights", {**_DIABETES, "weight": "age"}, "knn", n_neighbors=15),
    "svm": _make_job("Support vector machine", _IRIS, "svm"),
    "mlp": _make_job("Multilayer perceptron", _IRIS, "mlp"),
}

BATCH_EXAMPLES = {
    "parquet": Example(
        summary="Parquet, with prediction sets and explanations",
        value={"model": "iris", "dataset_id": "iris", "output": "parquet", "coverage": 0.9, "explain": True},
    ),
    "csv": Example(
        summary="CSV, with an id column", value={"model": "iris", "dataset_id": "iris", "id_columns": ["species"]}
    ),
}
