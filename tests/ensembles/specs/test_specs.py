import subprocess
import sys

import pytest
from ensemblery.ensembles.specs import Shape, parse_spec, plan
from ensemblery.ensembles.specs.planning import MAX_SPEC_DEPTH
from ensemblery.errors import InputError
from support.learning import KNN_SPEC, LINEAR_SPEC, TREE_SPEC

BINARY_SHAPE = Shape(100, 4, ("a", "b"))
REGRESSION_SHAPE = Shape(100, 4)
SVM_SPEC = {"kind": "svm"}


def parse_and_plan(spec, shape=BINARY_SHAPE):
    return plan(parse_spec(spec), shape)


def make_voting_spec(*members, **fields):
    return {"kind": "voting", "estimators": list(members), **fields}


@pytest.mark.parametrize(
    ("spec", "shape", "field", "expected_message"),
    [
        (make_voting_spec(), BINARY_SHAPE, "estimators", "at least 1"),
        (make_voting_spec({"kind": "forrest"}), BINARY_SHAPE, "estimators.0", "random_forest"),
        (
            make_voting_spec(TREE_SPEC, {**KNN_SPEC, "neighbours": 3}),
            BINARY_SHAPE,
            "estimators.1.neighbours",
            "no such field",
        ),
        (make_voting_spec(TREE_SPEC, voting="hard"), REGRESSION_SHAPE, "voting", "regression"),
        (make_voting_spec(TREE_SPEC, voting="loud"), BINARY_SHAPE, "voting", "'soft' or 'hard'"),
        (make_voting_spec(TREE_SPEC, KNN_SPEC, weights=[1]), BINARY_SHAPE, "weights", "2 estimators and 1 weights"),
        (make_voting_spec(TREE_SPEC, weights=[0]), BINARY_SHAPE, "weights", "above 0"),
        (
            make_voting_spec({**TREE_SPEC, "name": "x"}, {**KNN_SPEC, "name": "x"}),
            BINARY_SHAPE,
            "estimators.1.name",
            "already named 'x'",
        ),
        (
            {"kind": "stacking", "estimators": [{**TREE_SPEC, "name": "final_estimator"}]},
            BINARY_SHAPE,
            "estimators.0.name",
            "reserved",
        ),
        ({"kind": "bagging", "max_features": 5}, BINARY_SHAPE, "max_features", "5 features from 4"),
        ({"kind": "bagging", "max_features": 1}, BINARY_SHAPE, "max_features", "'one'"),
        ({"kind": "bagging", "max_samples": 101, "bootstrap": False}, BINARY_SHAPE, "max_samples", "101 rows from 100"),
        (
            {"kind": "bagging", "max_samples": 3, "estimator": {**KNN_SPEC, "n_neighbors": 4}},
            BINARY_SHAPE,
            "estimator.n_neighbors",
            "3 rows",
        ),
        ({"kind": "adaboost", "loss": "square"}, BINARY_SHAPE, "loss", "regression"),
        ({"kind": "adaboost", "cv": 1}, BINARY_SHAPE, "cv", "2 folds"),
        ({**SVM_SPEC, "cv": 3}, REGRESSION_SHAPE, "cv", "classification"),
        (SVM_SPEC, Shape(50_001, 4), "kind", "50,000 rows"),
        ({**LINEAR_SPEC, "C": 1, "alpha": 1}, BINARY_SHAPE, "C", "inverse"),
        ({**LINEAR_SPEC, "positive": True}, BINARY_SHAPE, "positive", "regression"),
        ({**LINEAR_SPEC, "class_weight": {"c": 2}}, BINARY_SHAPE, "class_weight", "no class 'c'"),
        ({"kind": "mlp", "solver": "lbfgs", "early_stopping": True}, BINARY_SHAPE, "early_stopping", "adam"),
        ({"kind": "mlp", "hidden_layer_sizes": [4096] * 3}, BINARY_SHAPE, "hidden_layer_sizes", "limit"),
    ],
)
def test_invalid_spec_reports_one_error_at_its_field(spec, shape, field, expected_message):
    with pytest.raises(InputError) as exc_info:
        parse_and_plan(spec, shape)
    [detail] = exc_info.value.faults
    assert detail.field == f"spec.{field}"
    assert expected_message in detail.message


def test_generated_member_names_are_unique():
    spec, _ = parse_and_plan(make_voting_spec(TREE_SPEC, TREE_SPEC, {**KNN_SPEC, "name": "tree_2"}, LINEAR_SPEC))
    assert spec.member_names == ("tree", "tree_3", "tree_2", "linear")


def test_fit_count_includes_nested_specs():
    stack = {"kind": "stacking", "cv": 3, "estimators": [LINEAR_SPEC, {"kind": "random_forest", "n_estimators": 10}]}
    assert parse_and_plan({"kind": "bagging", "n_estimators": 5, "estimator": stack}).fit_count == 5 * (4 * 11 + 1)


def test_too_many_fits_are_rejected():
    forest = {"kind": "random_forest", "n_estimators": 1001}
    with pytest.raises(InputError, match="1,001,000 fits"):
        parse_and_plan({"kind": "bagging", "n_estimators": 1000, "estimator": forest})


@pytest.mark.parametrize("depth", [MAX_SPEC_DEPTH + 1, 2000])
def test_deep_nesting_is_rejected(depth):
    spec = TREE_SPEC
    for current_depth in range(1, depth):
        if current_depth == MAX_SPEC_DEPTH:
            assert parse_and_plan(spec).fit_count == 1
        spec = make_voting_spec(spec)
    with pytest.raises(InputError, match=r"depth|too deeply"):
        parse_and_plan(spec)


def test_svm_row_limit_applies_to_the_bag_size():
    spec, _ = parse_and_plan({"kind": "bagging", "estimator": SVM_SPEC, "max_samples": 0.01}, Shape(1_000_000, 4))
    assert spec.n_estimators == 10


def test_adaboost_calibrates_on_folds_unless_rows_far_outnumber_leaves():
    large_shape = Shape(100_000, 4, ("a", "b"))
    assert parse_and_plan({"kind": "adaboost"}, large_shape).spec.cv == 0
    assert parse_and_plan({"kind": "adaboost", "estimator": TREE_SPEC}, large_shape).spec.cv == 3
    assert parse_and_plan({"kind": "adaboost"}).spec.cv == 3


def test_job_validation_does_not_import_numba_sklearn_or_scipy():
    script = (
        "import sys, ensemblery.analysis.evaluation.options; print({'numba', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
