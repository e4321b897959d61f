import inspect
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.specs import RandomForestSpec
from ensemblery.estimators import EnsembleClassifier, EnsembleRegressor
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator
from sklearn.utils.validation import check_is_fitted
from support.learning import KNN_SPEC, LINEAR_SPEC, SPECS_BY_KIND, TREE_SPEC

FOREST = {"kind": "random_forest", "n_estimators": 20}
DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
IRIS = load_iris(return_X_y=True)
CHECKED_SPECS = {
    **SPECS_BY_KIND,
    "stacking": {"kind": "stacking", "estimators": [KNN_SPEC, TREE_SPEC], "cv": 2},
    "gradient_boosting": {"kind": "gradient_boosting", "n_estimators": 30},
    "adaboost": {"kind": "adaboost", "estimator": {**TREE_SPEC, "max_depth": 3}, "n_estimators": 5},
}
# A weight of 2 differs from a repeated row if rows are sampled, or if weights are normalized to a mean of 1.
KINDS_WITH_FREQUENCY_WEIGHTS = {"tree", "extra_trees", "gradient_boosting"}


@pytest.mark.parametrize("estimator", [EnsembleClassifier, EnsembleRegressor])
@pytest.mark.parametrize("kind", CHECKED_SPECS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_scikit_learn_estimator_checks(estimator, kind):
    expected_failures = (
        {} if kind in KINDS_WITH_FREQUENCY_WEIGHTS else {"check_sample_weight_equivalence_on_dense_data": "see above"}
    )
    check_estimator(estimator(CHECKED_SPECS[kind], n_jobs=1), expected_failed_checks=expected_failures)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("EnsembleClassifier", EnsembleClassifier(FOREST))


def make_customer_frame(row_count=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "plus", "pro"], row_count),
            "region": pd.Categorical(rng.choice([10, 20, 30], row_count)),
            "spend": pd.array(np.where(rng.random(row_count) < 0.1, None, rng.normal(size=row_count)), "Float64"),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=row_count), "D"),
        }
    )
    return frame, np.where((frame["plan"] == "plus") | (frame["region"] == 20), "stays", "leaves")


@pytest.mark.parametrize("spec", [FOREST, LINEAR_SPEC])
def test_frame_with_categories_dates_and_missing_values(spec):
    frame, labels = make_customer_frame()
    model = EnsembleClassifier(spec, random_state=0).fit(frame, labels)
    assert model.score(frame, labels) == 1
    assert model.feature_importances_.shape == (4,)
    assert model.feature_importances_[:2].sum() > 0.7

    reordered = frame.assign(region=frame["region"].cat.reorder_categories([30, 10, 20])).iloc[5:9]
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.predict_proba(reordered), model.predict_proba(frame)[5:9])
    with pytest.warns(UserWarning, match="gold"):
        assert len(model.predict(frame.head(2).assign(plan="gold"))) == 2


def test_zero_weight_rows_do_not_affect_model():
    values, target = load_diabetes(return_X_y=True)
    weight = np.arange(len(values)) % 3
    weighted = EnsembleRegressor(FOREST, random_state=0).fit(values, target, weight)
    dropped = EnsembleRegressor(FOREST, random_state=0).fit(values[weight > 0], target[weight > 0], weight[weight > 0])
    np.testing.assert_array_equal(weighted.predict(values), dropped.predict(values))
    np.testing.assert_array_equal(weighted.oob_prediction_[weight > 0], dropped.oob_prediction_)
    assert np.isnan(weighted.oob_prediction_[weight == 0]).all()


def test_out_of_bag_results_survive_pickling():
    model = pickle.loads(pickle.dumps(EnsembleClassifier(RandomForestSpec(), random_state=0).fit(*IRIS)))
    assert model.oob_score_ == np.mean(model.oob_decision_function_.argmax(axis=1) == IRIS[1])
    assert 0.92 < model.oob_score_ < 0.98
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert not hasattr(EnsembleClassifier(TREE_SPEC).fit(*IRIS), "oob_score_")


@pytest.mark.parametrize("spec", [RandomForestSpec(n_estimators=5), SPECS_BY_KIND["stacking"], SPECS_BY_KIND["search"]])
def test_pickle_names_no_internal_module_and_keeps_fitted_state(spec):
    frame, labels = make_customer_frame()
    model = EnsembleClassifier(spec, random_state=0).fit(frame, labels)
    metrics = model.metrics_
    pickled = pickle.dumps(model)
    assert re.findall(rb"ensemblery\.[a-z_.]+", pickled) == [b"ensemblery.estimators"]

    loaded = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert loaded.get_params() == model.get_params()
    assert loaded.spec_.model_dump() == model.spec_.model_dump()
    assert loaded.details_ == model.details_
    assert loaded.metrics_ == metrics
    np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    with pytest.warns(UserWarning, match="far outside the training range"):
        loaded.predict(frame.head(1).assign(spend=1e6))


@pytest.mark.parametrize("estimator", [EnsembleClassifier, EnsembleRegressor])
@pytest.mark.parametrize("kind", CHECKED_SPECS)
def test_inspection_does_not_train(estimator, kind, monkeypatch):
    pipeline = make_pipeline(StandardScaler(), estimator(CHECKED_SPECS[kind], random_state=0)).fit(*IRIS)
    monkeypatch.setattr(FitContext, "fit", lambda *_: pytest.fail("The estimator trained again."))
    for model in (pipeline, pipeline[-1]):
        for inspect_model in (repr, dir, inspect.getmembers, check_is_fitted, clone, pickle.dumps):
            inspect_model(model)
        assert not hasattr(model, "coef_")
        assert "n_features_in_" in model._repr_mimebundle_()["text/html"]


def test_lazy_attributes_are_listed_once_computed():
    model = EnsembleClassifier(FOREST, random_state=0)
    lazy_names = {"metrics_", "feature_importances_", "oob_score_"}
    assert lazy_names.isdisjoint(dir(model))
    assert lazy_names.isdisjoint(dir(model.fit(*IRIS)))
    assert model.oob_score_ > 0.9
    assert lazy_names - set(dir(model)) == {"metrics_"}
    assert model.metrics_["accuracy"] > 0.9
    assert lazy_names <= set(dir(model))


def test_pickle_excludes_training_rows():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 20))
    pickled = pickle.dumps(EnsembleRegressor(LINEAR_SPEC).fit(values, values[:, 0]))
    assert len(pickled) < values.nbytes / 50
    with pytest.raises(AttributeError, match="before pickling"):
        _ = pickle.loads(pickled).metrics_


def test_metrics_raise_after_training_array_is_overwritten():
    values = IRIS[0].copy()
    model = EnsembleClassifier(LINEAR_SPEC).fit(values, IRIS[1])
    values *= 2
    with pytest.raises(AttributeError, match="overwritten"):
        _ = model.metrics_


def test_scores_respect_groups_and_times():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 5)
    values = rng.normal(size=(100, 3))[groups]
    labels = rng.integers(2, size=100)[groups]
    assert EnsembleClassifier(FOREST).fit(values, labels, groups=groups.astype(str)).oob_score_ < 0.75
    days = np.datetime64("2024-01-01") + groups
    assert EnsembleClassifier(FOREST).fit(values, labels, times=days).metrics_["accuracy"] < 0.75
    assert EnsembleClassifier(FOREST).fit(values, labels).oob_score_ > 0.9


def test_spec_accepts_numpy_numbers_and_label_keys():
    specs = [{**FOREST, "max_features": count, "class_weight": {0: 1, 2: 0}} for count in np.arange(2, 4)]
    search = GridSearchCV(EnsembleClassifier(random_state=0), {"spec": specs}, cv=2, error_score="raise")
    assert set(search.fit(IRIS[0], IRIS[1].astype(float)).predict(IRIS[0])) == {0, 1}


def test_predict_members_returns_each_member_prediction():
    model = EnsembleClassifier({"kind": "voting", "estimators": [LINEAR_SPEC, KNN_SPEC]}).fit(*IRIS)
    predictions = model.predict_members(IRIS[0])
    np.testing.assert_allclose((predictions["linear"] + predictions["knn"]) / 2, model.predict_proba(IRIS[0]))


def test_invalid_spec_raises_value_error_naming_field():
    with pytest.raises(ValueError, match=r"spec\.n_estimator: There is no such field"):
        EnsembleClassifier({**FOREST, "n_estimator": 5}).fit(*IRIS)


def test_importances_follow_column_order_with_padded_names():
    frame = pd.DataFrame({"wood": ["ash", "elm"] * 20, " size ": np.arange(40) // 2 * 0.5})
    model = EnsembleClassifier({"kind": "tree"}).fit(frame, frame[" size "] > 5)
    assert model.feature_importances_.tolist() == [0, 1]
    with pytest.raises(ValueError, match="fitted on a data frame"):
        model.predict(frame.to_numpy())


def test_documentation_examples_run():
    namespace = {}
    for code in re.findall(r"```python\n(.*?)```", (DOCS_DIRECTORY / "estimators.md").read_text(), re.DOTALL):
        exec(code, namespace)
    assert namespace["model"].metrics_["accuracy"] > 0.95

    specs = re.findall(r"```json\n(.*?)```", (DOCS_DIRECTORY / "methods.md").read_text(), re.DOTALL)
    assert specs
    for spec in specs:
        assert EnsembleClassifier(json.loads(spec), random_state=0).fit(*IRIS).score(*IRIS) > 0.9


def test_non_negative_target_is_clipped_and_outlier_input_warns():
    X = np.linspace(-1, 1, 50)[:, None]
    spec = {"kind": "voting", "estimators": [{"kind": "linear"}, {"kind": "tree"}]}
    model = EnsembleRegressor(spec).fit(X, X[:, 0].clip(0))
    assert model.predict(X).min() == model.predict_members(X)["linear"].min() == 0
    assert EnsembleRegressor(spec).fit(X, X[:, 0]).predict(X)[0] == pytest.approx(-1, abs=0.01)
    with pytest.warns(UserWarning, match="Row 1, column '0': 1,000 is far outside the training range of -1 to 1"):
        model.predict([[1.5], [1000]])


def test_metrics_use_rarer_class_as_positive():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = EnsembleClassifier({"kind": "linear"}, random_state=0).fit(X, ["fraud"] * 10 + ["legit"] * 190)
    assert (model.positive_class_, model.metrics_["recall"]) == ("fraud", 0)
