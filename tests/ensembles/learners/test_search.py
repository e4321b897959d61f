import json
from dataclasses import replace

import numpy as np
import pytest
from ensemblery.analysis.training import train_and_evaluate
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.learners import search
from ensemblery.ensembles.serialization import model_file
from ensemblery.ensembles.specs import Shape, parse_spec, plan
from ensemblery.errors import InputError
from ensemblery.estimators import EnsembleRegressor
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.learning import (
    KNN_SPEC,
    LINEAR_SPEC,
    TASK_CLASS_COUNTS,
    TREE_SPEC,
    fit_from_spec,
    make_mixed_dataset,
    make_training_data,
    resolve_spec_for_data,
    train_from_spec,
)

FOREST = {"kind": "random_forest", "n_estimators": 10}
VOTE = {"kind": "voting", "estimators": [{**LINEAR_SPEC, "name": "lr"}, TREE_SPEC]}
SHAPE = Shape(200, 5, ("no", "yes"))


def make_search_spec(estimator, params, **fields):
    return {"kind": "search", "estimator": estimator, "params": params, "cv": 3, **fields}


def generate_trials(estimator, params, seed=0, **fields):
    return plan(parse_spec(make_search_spec(estimator, params, **fields)), SHAPE).spec.generate_trials(seed)


def test_scores_and_selection_match_grid_search_cv(monkeypatch):
    values, target = load_diabetes(return_X_y=True)
    splits = [
        (np.flatnonzero(np.arange(442) % 3 != fold_index), np.arange(fold_index, 442, 3)) for fold_index in range(3)
    ]
    monkeypatch.setattr(search, "make_folds", lambda *_: splits)
    alphas = [0.1, 30, 3000]
    scoring = "neg_mean_absolute_error"
    model = EnsembleRegressor(make_search_spec(LINEAR_SPEC, {"alpha": np.array(alphas)}, scoring=scoring)).fit(
        values, target
    )
    reference = GridSearchCV(
        make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": alphas}, cv=splits, scoring=scoring
    )
    results = reference.fit(values, target).cv_results_
    trials = model.details_["trials"]
    np.testing.assert_allclose([trial["score"] for trial in trials], -results["mean_test_score"])
    np.testing.assert_allclose([trial["std"] for trial in trials], results["std_test_score"])
    assert [trial["rank"] for trial in trials] == results["rank_test_score"].tolist()
    np.testing.assert_allclose(model.predict(values), reference.predict(values))


@pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values(), ids=TASK_CLASS_COUNTS)
@pytest.mark.parametrize(
    ("estimator", "cv"),
    [
        (FOREST, 3),
        (FOREST, "oob"),
        ({"kind": "extra_trees"}, 3),
        ({"kind": "gradient_boosting", "subsample": 0.7}, 3),
        ({"kind": "adaboost", "cv": 0}, 3),
        ({"kind": "bagging", "estimator": KNN_SPEC}, 3),
        ({"kind": "bagging", "estimator": KNN_SPEC}, "oob"),
    ],
)
def test_smaller_ensembles_reuse_largest_fit_with_identical_scores(estimator, cv, class_count, monkeypatch):
    data = make_mixed_dataset(120, class_count)
    sizes = [7, 1, 3, 7]
    fields = {"cv": cv, "scoring": "f1" if class_count and estimator["kind"] == "adaboost" else None}
    expected_scores = [
        fit_from_spec(make_search_spec(estimator, {"n_estimators": [size]}, **fields), data).details["best_score"]
        for size in sizes
    ]
    fitted_kinds = []
    original_fit = FitContext.fit

    def record_fit(context, spec, training_data):
        fitted_kinds.append(spec.kind)
        return original_fit(context, spec, training_data)

    monkeypatch.setattr(FitContext, "fit", record_fit)
    trials = fit_from_spec(make_search_spec(estimator, {"n_estimators": sizes}, **fields), data).details["trials"]
    assert [trial["score"] for trial in trials] == pytest.approx(expected_scores)
    assert fitted_kinds.count(estimator["kind"]) == (1 if cv == "oob" else cv) + 1


def test_selected_spec_reproduces_model():
    data = make_mixed_dataset(150, 3)
    result = train_from_spec(
        make_search_spec(FOREST, {"max_depth": [1, 6], "n_estimators": [2, 12]}), data, method="none"
    )
    assert (result.spec.kind, result.spec.max_depth) == ("random_forest", 6)
    refitted_model = fit_from_spec(json.loads(result.spec.model_dump_json()), data).model
    assert model_file.dump_document({"model": refitted_model}) == model_file.dump_document({"model": result.model})


def test_selection_does_not_inflate_reported_score():
    selection_scores = []
    reported_scores = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        data = make_training_data(rng.normal(size=(80, 6)), np.arange(80) % 2, class_count=2)
        params = {"random_state": list(range(25))}
        spec = make_search_spec({**TREE_SPEC, "splitter": "random"}, params, scoring="accuracy")
        result = train_from_spec(spec, data)
        selection_scores.append(result.details["best_score"])
        reported_scores.append(result.metrics["accuracy"])
    assert np.mean(selection_scores) > 0.58
    assert np.mean(reported_scores) == pytest.approx(0.5, abs=0.05)


def test_outer_fold_does_not_affect_its_own_model():
    data = make_mixed_dataset(120, 0)
    spec = make_search_spec(KNN_SPEC, {"n_neighbors": list(range(1, 9)), "weights": ["uniform", "distance"]}, cv=4)
    before = fit_from_spec(spec, data).predict_out_of_fold(FitContext())
    is_in_fold = before.fold_indices == 1
    perturbed_data = replace(
        data, target=np.where(is_in_fold, np.random.default_rng(0).normal(0, 50, 120), data.target)
    )
    after = fit_from_spec(spec, perturbed_data).predict_out_of_fold(FitContext())
    np.testing.assert_array_equal(after.predictions[is_in_fold], before.predictions[is_in_fold])
    assert not np.allclose(after.predictions[~is_in_fold], before.predictions[~is_in_fold])


@pytest.mark.parametrize("cv", [2, 3, "oob"])
def test_member_report_allows_different_best_trials_per_fold(cv):
    data = make_mixed_dataset(90, 2)
    progress = []
    params = {"estimator": [{**VOTE, "estimators": [member, KNN_SPEC]} for member in (LINEAR_SPEC, TREE_SPEC)]}
    estimator = {"kind": "bagging", "n_estimators": 2} if cv == "oob" else VOTE
    spec = resolve_spec_for_data(make_search_spec(estimator, params, cv=cv), data)
    for seed in range(3):
        result = train_and_evaluate(spec, data, FitContext(seed, on_progress=progress.append), full_analysis=True)
        assert (result.metrics["method"], result.metrics["rows"]) == ("cv", 90)
    assert sum(progress) == pytest.approx(3)


@pytest.mark.parametrize("policy", ["groups", "times"])
def test_groups_and_times_prevent_leakage_from_duplicate_rows(policy):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(80), 5)
    values = rng.normal(size=(80, 4))[groups]
    target = rng.normal(size=80)[groups]
    spec = make_search_spec(KNN_SPEC, {"n_neighbors": [1, 80]})
    split_policy = {policy: groups if policy == "groups" else groups.astype(float)}
    assert fit_from_spec(spec, make_training_data(values, target)).details["best_params"] == {"n_neighbors": 1}
    data = make_training_data(values, target, **split_policy)
    assert fit_from_spec(spec, data).details["best_params"] == {"n_neighbors": 80}


@pytest.mark.filterwarnings("ignore:overflow")
def test_failed_trial_is_listed_and_skipped():
    network = {"kind": "mlp", "solver": "sgd", "max_iter": 10, "hidden_layer_sizes": [20, 20]}
    details = fit_from_spec(
        make_search_spec(network, {"learning_rate_init": [10, 0.01]}), make_mixed_dataset(200, 0)
    ).details
    assert "overflowed" in details["trials"][0]["error"]
    assert (details["trials"][0]["rank"], details["best_params"]) == (None, {"learning_rate_init": 0.01})


@pytest.mark.parametrize(
    ("estimator", "path", "value", "get_value"),
    [
        (FOREST, "estimator.max_depth", 3, lambda spec: spec.max_depth),
        ({"kind": "adaboost"}, "estimator.max_depth", 3, lambda spec: spec.estimator.max_depth),
        (VOTE, "estimators.1.max_depth", 3, lambda spec: spec.estimators[1].max_depth),
        (VOTE, "estimators.tree.max_depth", 3, lambda spec: spec.estimators[1].max_depth),
        (VOTE, "lr.alpha", 3, lambda spec: spec.estimators[0].alpha),
        (VOTE, "estimators.0.kind", "svm", lambda spec: spec.estimators[0].kind),
        ({**VOTE, "weights": [1, 1]}, "weights.1", 3, lambda spec: spec.weights[1]),
        ({**VOTE, "kind": "stacking"}, "final_estimator.C", 3, lambda spec: spec.final_estimator.C),
        ({**TREE_SPEC, "class_weight": {"no": 2}}, "class_weight.yes", 3, lambda spec: spec.class_weight["yes"]),
        (FOREST, "max_leaf_nodes", None, lambda spec: spec.max_leaf_nodes),
    ],
)
def test_parameter_path_reaches_nested_field(estimator, path, value, get_value):
    assert get_value(generate_trials(estimator, {path: [value]})[0].spec) == value


def test_estimator_can_be_replaced_and_then_parameterized():
    trials = generate_trials({"kind": "bagging"}, {"estimator.C": [2], "estimator": [LINEAR_SPEC, {"kind": "svm"}]})
    assert [(trial.spec.estimator.kind, trial.spec.estimator.C) for trial in trials] == [("linear", 2), ("svm", 2)]


@pytest.mark.parametrize(
    ("estimator", "path", "value_range", "expected"),
    [
        (TREE_SPEC, "max_depth", {"min": 2, "max": 5}, [2, 3, 4, 5]),
        (FOREST, "n_estimators", {"min": 10, "max": 35, "step": 10}, [10, 20, 30]),
        (LINEAR_SPEC, "C", {"min": 1, "max": 2}, [1, 1.25, 1.5, 1.75, 2]),
        (LINEAR_SPEC, "C", {"min": 0.01, "max": 10, "log": True, "count": 4}, [0.01, 0.1, 1, 10]),
        (FOREST, "max_features", {"min": 0.4, "max": 1, "step": 0.2}, [0.4, 0.6, 0.8, 1]),
    ],
)
def test_range_expands_to_grid_values(estimator, path, value_range, expected):
    assert [trial.params[path] for trial in generate_trials(estimator, {path: value_range})] == expected


def test_random_search_draws_distinct_seeded_points():
    params = {"max_depth": {"min": 1, "max": 3}, "learning_rate": {"min": 0.001, "max": 1, "log": True}}
    booster = {"kind": "gradient_boosting", "n_estimators": 5}
    first, same_seed, other_seed = (
        [trial.params for trial in generate_trials(booster, params, seed, strategy="random", n_iter=60)]
        for seed in (1, 1, 2)
    )
    assert first == same_seed != other_seed
    assert {point["max_depth"] for point in first} == {1, 2, 3}
    assert 0.01 < np.median([point["learning_rate"] for point in first]) < 0.1
    assert len(set(map(repr, first))) == 60
    assert len(generate_trials(TREE_SPEC, {"max_depth": [1, 2]}, strategy="random")) == 2


def test_fit_count_includes_only_largest_of_staged_sizes():
    spec = make_search_spec(FOREST, {"n_estimators": [10, 50], "max_depth": [2, 4]})
    assert plan(parse_spec(spec), SHAPE).fit_count == 3 * 2 * 50 + 50


DEPTHS = {"max_depth": list(range(1, 101))}


@pytest.mark.parametrize(
    ("spec", "field", "expected_text"),
    [
        (make_search_spec(FOREST, {"max_dept": [1]}), "spec.params.max_dept", "max_depth"),
        (make_search_spec(FOREST, {"max_depth": [2, 0]}), "spec.params.max_depth", "at least 1"),
        (make_search_spec(FOREST, {"max_depth": []}), "spec.params.max_depth", "at least 1"),
        (make_search_spec(FOREST, {"max_depth": 3}), "spec.params.max_depth", "list"),
        (make_search_spec(FOREST, {"max_depth.x": [1]}), "spec.params.max_depth.x", "no parts"),
        (make_search_spec(FOREST, {"max_depth": {"min": 5, "max": 2}}), "spec.params.max_depth", "below"),
        (make_search_spec(FOREST, {"max_depth": {"min": 1, "max": 9, "step": 0}}), "spec.params.max_depth", "above 0"),
        (
            make_search_spec(FOREST, {"max_depth": {"min": 0, "max": 9999}}, strategy="random"),
            "spec.params.max_depth",
            "1",
        ),
        (make_search_spec(FOREST, {"criterion": ["gini", "squared_error"]}), "spec.params.criterion", "does not suit"),
        (make_search_spec(VOTE, {"estimators.2.C": [1]}), "spec.params.estimators.2.C", "lr, tree"),
        (make_search_spec({**LINEAR_SPEC, "C": 1}, {"alpha": [1]}), "spec.estimator.C", "one of the two"),
        (make_search_spec(TREE_SPEC, DEPTHS, cv="oob"), "spec.cv", "forest"),
        (make_search_spec(TREE_SPEC, DEPTHS, scoring="rmse"), "spec.scoring", "accuracy"),
        (make_search_spec(TREE_SPEC, DEPTHS, n_iter=5), "spec.n_iter", "random"),
        (make_search_spec(TREE_SPEC, {**DEPTHS, "random_state": list(range(100))}), "spec.params", "10,000 points"),
        (make_search_spec({**FOREST, "n_estimators": 9000}, DEPTHS), "spec", "fits"),
        (
            make_search_spec(make_search_spec(make_search_spec(TREE_SPEC, DEPTHS), {"cv": [2] * 99}), {"cv": [2] * 99}),
            "spec",
            "specs",
        ),
    ],
)
def test_invalid_search_error_names_field(spec, field, expected_text):
    with pytest.raises(InputError) as error:
        plan(parse_spec(spec), SHAPE)
    assert error.value.faults[0].field == field
    assert expected_text in error.value.faults[0].message


def test_out_of_bag_scoring_is_rejected_if_weights_keep_rows_in_every_bag():
    data = make_training_data(np.arange(400), np.arange(400) < 10, 2)
    forest = {"kind": "random_forest", "n_estimators": 10, "class_weight": "balanced"}
    with pytest.raises(InputError, match="cannot be `oob`"):
        fit_from_spec(make_search_spec(forest, DEPTHS, cv="oob"), data)
