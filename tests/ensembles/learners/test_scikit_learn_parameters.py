import numpy as np
import pytest
from ensemblery.ensembles.specs import GradientBoostingSpec, RandomForestSpec, Shape, parse_spec, plan
from ensemblery.errors import InputError
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from support.learning import LEAF_SPECS, SPECS_BY_KIND, fit_from_spec, make_mixed_dataset, make_training_data

FOREST, BOOSTING = {"kind": "random_forest"}, {"kind": "gradient_boosting"}
SHAPE = Shape(500, 20, ("a", "b"))


def resolve_spec(fields, shape=SHAPE):
    return plan(parse_spec(fields), shape).spec


def round_trip_spec(spec):
    return parse_spec(spec.model_dump(mode="json"))


@pytest.mark.parametrize(
    ("fields", "name", "default", "expected"),
    [
        (FOREST, "max_features", "sqrt", "all"),
        (FOREST | {"criterion": "gini", "min_samples_leaf": 2}, "max_features", "sqrt", "all"),
        (BOOSTING, "max_features", 12, "all"),
        (BOOSTING, "max_depth", 4, None),
        (BOOSTING | {"n_estimators": 5}, "max_depth", 6, None),
        (BOOSTING, "n_iter_no_change", 75, None),
    ],
)
def test_explicit_null_differs_from_unset_field_after_serialization(fields, name, default, expected):
    for member_fields, value in ((fields, default), (fields | {name: None}, expected)):
        request = round_trip_spec(parse_spec({"kind": "voting", "estimators": [member_fields]}))
        resolved = plan(request, SHAPE).spec
        assert resolved.model_dump()["estimators"][0][name] == value
        assert plan(round_trip_spec(resolved), SHAPE).spec.model_dump() == resolved.model_dump()
    edited_fields = resolve_spec(fields).model_dump() | {name: None}
    assert getattr(resolve_spec(edited_fields), name) == expected


@pytest.mark.parametrize("spec", [RandomForestSpec(), GradientBoostingSpec(), GradientBoostingSpec(n_estimators=9)])
def test_spec_with_all_unset_fields_null_gets_defaults(spec):
    assert resolve_spec(dict(spec)).model_dump() == plan(spec, SHAPE).spec.model_dump()


def test_search_keeps_explicit_nulls():
    search = {"kind": "search", "estimator": BOOSTING | {"max_depth": None}, "params": {"max_features": [None, 2]}}
    trials = plan(round_trip_spec(parse_spec(search)), SHAPE).spec.generate_trials(0)
    assert [(trial.spec.max_depth, trial.spec.max_features) for trial in trials] == [(None, "all"), (None, 2)]


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        (FOREST | {"max_samples": 2.0}, "max_samples"),
        (FOREST | {"max_features": 2.0}, "max_features"),
        ({"kind": "bagging", "max_features": 21, "bootstrap_features": True}, "max_features"),
    ],
)
def test_value_with_different_meaning_in_scikit_learn_is_rejected(fields, name):
    with pytest.raises(InputError) as error:
        resolve_spec(fields, Shape(500, 20))
    assert [detail.field for detail in error.value.faults] == [f"spec.{name}"]


@pytest.mark.parametrize("min_impurity_decrease", [0.004, 0.02])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "absolute_error"])
def test_boosting_min_impurity_decrease_matches_scikit_learn(loss, min_impurity_decrease):
    rng = np.random.default_rng(0)
    X = rng.integers(8, size=(600, 3))
    weight = rng.uniform(1, 3, 600)
    y = X[:, 0] / 4 + X[:, 1] / 8 + rng.normal(0, 0.5, 600)
    parameters = {"loss": loss, "max_depth": 4, "learning_rate": 0.5, "min_impurity_decrease": min_impurity_decrease}
    parameters["n_estimators"] = 1 if loss == "absolute_error" else 4
    if loss == "log_loss":
        data = make_training_data(X, y > 1.5, 2, sample_weight=weight)
        expected = GradientBoostingClassifier(**parameters).fit(X, y > 1.5, weight).predict_proba(X)[:, 1]
    else:
        data = make_training_data(X, y, sample_weight=weight)
        expected = GradientBoostingRegressor(**parameters).fit(X, y, weight).predict(X)
    model = fit_from_spec(BOOSTING | parameters | {"l2_regularization": 0}, data).model
    np.testing.assert_allclose(model.predict(data.table)[:, -1], expected, atol=1e-6)


def test_consecutive_seeds_share_no_boosting_draws():
    data = make_training_data(np.arange(200), np.random.default_rng(0).normal(size=200))
    spec = BOOSTING | {"n_estimators": 8, "learning_rate": 1e-9, "subsample": 0.5}
    models = [fit_from_spec(spec, data, seed=seed).model for seed in (7, 8)]
    assert len({model.get_tree(index).cover.tobytes() for model in models for index in range(8)}) == 16


@pytest.mark.parametrize("kind", SPECS_BY_KIND)
def test_largest_seed_trains(kind):
    data = make_mixed_dataset(60, 2)
    assert np.isfinite(fit_from_spec(SPECS_BY_KIND[kind], data, seed=2**63 - 1).model.predict(data.table)).all()


def test_bagging_members_do_not_share_random_state():
    data = make_mixed_dataset(60, 0)
    estimator = LEAF_SPECS["random_forest"] | {"random_state": 1}
    spec = {"kind": "bagging", "estimator": estimator, "n_estimators": 2, "bootstrap": False}
    model = fit_from_spec(spec, data).model
    first, second = (member.predict(data.table) for member in model.get_submodels().values())
    assert not np.allclose(first, second)


def test_svm_epsilon_is_in_target_units():
    rng = np.random.default_rng(0)
    features = StandardScaler().fit_transform(rng.normal(size=(150, 2)))
    target = 1000 * np.sin(features[:, 0]) + 100 * rng.normal(size=150)
    data = make_training_data(features, target)
    model = fit_from_spec({"kind": "svm", "epsilon": 300, "tol": 1e-8}, data).model
    reference = SVR(C=target.std(), epsilon=300, tol=1e-8).fit(features, target)
    np.testing.assert_allclose(model.predict(data.table)[:, 0], reference.predict(features), atol=0.1)
