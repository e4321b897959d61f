"""Voting, stacking, blending, bagging and AdaBoost, against scikit-learn and against their definitions."""

import json

import numpy as np
import pytest
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.model_selection import splits
from ensemblery.ensembles.models.tree_voting import TreeVotingModel
from ensemblery.ensembles.models.voting import VotingModel
from sklearn.datasets import load_diabetes, load_wine, make_friedman1, make_moons
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, r2_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.learning import (
    KNN_SPEC,
    LINEAR_SPEC,
    PARENT_SPEC_FACTORIES,
    TASK_CLASS_COUNTS,
    TREE_SPEC,
    fit_from_spec,
    make_feature_matrix,
    make_mixed_dataset,
    make_training_data,
    train_from_spec,
)

parametrize_tasks = pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values(), ids=TASK_CLASS_COUNTS)
ADABOOST = {"kind": "adaboost"}


def make_scaled_pipeline(estimator):
    return make_pipeline(StandardScaler(), estimator)


def load_reference_dataset(class_count):
    values, target = (load_wine if class_count else load_diabetes)(return_X_y=True)
    target = np.minimum(target, 1) if class_count == 2 else target
    return values, target, make_training_data(values, target, class_count)


def make_reference_members(class_count):
    linear = LogisticRegression() if class_count else LinearRegression()
    knn = KNeighborsClassifier() if class_count else KNeighborsRegressor()
    return [("linear", make_scaled_pipeline(linear)), ("knn", make_scaled_pipeline(knn))]


def predict_reference(estimator, values, class_count):
    return estimator.predict_proba(values) if class_count else estimator.predict(values)[:, None]


@pytest.fixture
def recorded_fits(monkeypatch):
    """The (kind, data) of every fit, at any nesting depth."""
    calls = []
    original_fit = FitContext.fit

    def record_fit(context, spec, data):
        calls.append((spec.kind, data))
        return original_fit(context, spec, data)

    monkeypatch.setattr(FitContext, "fit", record_fit)
    return calls


@parametrize_tasks
def test_weighted_soft_voting_matches_scikit_learn(class_count):
    values, target, data = load_reference_dataset(class_count)
    members = make_reference_members(class_count)
    weights = [3, 1]
    reference = VotingClassifier(members, voting="soft") if class_count else VotingRegressor(members)
    reference.set_params(weights=weights).fit(values, target)
    result = fit_from_spec({"kind": "voting", "estimators": [LINEAR_SPEC, KNN_SPEC], "weights": weights}, data)
    expected = predict_reference(reference, values, class_count)
    np.testing.assert_allclose(result.model.predict(data.table), expected, atol=1e-6)
    assert result.details["member_weights"] == pytest.approx({"linear": 0.75, "knn": 0.25})
    for name, predictions in result.model.predict_members(data.table).items():
        expected = predict_reference(reference.named_estimators_[name], values, class_count)
        np.testing.assert_allclose(predictions, expected, atol=1e-6)


def test_hard_voting_returns_vote_fractions_and_matches_scikit_learn():
    values, target = make_moons(200, noise=0.4, random_state=0)
    data = make_training_data(values, target, 2)
    spec = {
        "kind": "voting",
        "voting": "hard",
        "estimators": [LINEAR_SPEC, KNN_SPEC, {**KNN_SPEC, "n_neighbors": 1}],
        "weights": [2, 1, 1],
    }
    members = [*make_reference_members(2), ("nearest", make_scaled_pipeline(KNeighborsClassifier(1)))]
    reference = VotingClassifier(members, weights=[2, 1, 1]).fit(values, target)
    vote_fractions = fit_from_spec(spec, data).model.predict(data.table)
    np.testing.assert_allclose(vote_fractions[:, 1], reference.transform(values) @ [0.5, 0.25, 0.25])
    np.testing.assert_array_equal(vote_fractions.argmax(axis=1), reference.predict(values))


@parametrize_tasks
@pytest.mark.parametrize("passthrough", [False, True])
def test_stacking_matches_scikit_learn_on_same_folds(class_count, passthrough):
    values, target, data = load_reference_dataset(class_count)
    same_folds = splits.make_folds(data, 4, FitContext().make_child("folds").make_rng())
    final_estimator = make_scaled_pipeline(LogisticRegression(tol=1e-9) if class_count else LinearRegression())
    stack = StackingClassifier if class_count else StackingRegressor
    reference = stack(make_reference_members(class_count), final_estimator, cv=same_folds, passthrough=passthrough).fit(
        values, target
    )
    spec = {"kind": "stacking", "estimators": [LINEAR_SPEC, KNN_SPEC], "final_estimator": {**LINEAR_SPEC, "tol": 1e-9}}
    spec["stack_method"] = "predict_proba" if class_count else None
    result = fit_from_spec({**spec, "cv": 4, "passthrough": passthrough}, data)
    expected = predict_reference(reference, values, class_count)
    np.testing.assert_allclose(result.model.predict(data.table), expected, atol=1e-4)
    if class_count < 3:
        scaler, linear_model = reference.final_estimator_
        expected = (linear_model.coef_.ravel() / scaler.scale_)[:2]
        assert list(result.details["member_weights"].values()) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ["stacking", "blending"])
@pytest.mark.parametrize("class_count", [0, 3])
def test_overfitted_member_gets_small_weight(kind, class_count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(800, 12))
    target = values[:, 0] + rng.normal(0, 0.7, 800)
    data = make_training_data(values, np.digitize(target, [-0.5, 0.5]) if class_count else target, class_count)
    spec = {"kind": kind, "estimators": [{**KNN_SPEC, "n_neighbors": 1}, LINEAR_SPEC]}
    weights = fit_from_spec(spec, data).details["member_weights"]
    assert weights["linear"] > 5 * abs(weights["knn"])


def test_blending_excludes_holdout_from_member_training(recorded_fits):
    data = make_training_data(np.arange(100), np.arange(100))
    fit_from_spec({"kind": "blending", "estimators": [KNN_SPEC], "holdout": 0.3}, data)
    data_by_kind = dict(recorded_fits)
    assert (len(data_by_kind["knn"]), len(data_by_kind["linear"])) == (70, 30)
    assert sorted([*data_by_kind["knn"].target, *data_by_kind["linear"].target]) == list(range(100))


@pytest.mark.parametrize("outer", PARENT_SPEC_FACTORIES)
@pytest.mark.parametrize("inner", PARENT_SPEC_FACTORIES)
def test_nested_fits_never_split_a_group(recorded_fits, outer, inner):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 3)
    data = make_training_data(rng.normal(size=(120, 2)), rng.normal(size=120), groups=groups)
    train_from_spec(PARENT_SPEC_FACTORIES[outer](PARENT_SPEC_FACTORIES[inner](KNN_SPEC)), data, method="holdout")
    assert min(len(fit_data) for _, fit_data in recorded_fits) < 120
    for _, fit_data in recorded_fits:
        assert set(np.bincount(fit_data.groups)) <= {0, 3}


def test_stacking_with_times_fits_final_estimator_on_later_rows(recorded_fits):
    times = np.arange(60.0)
    data = make_training_data(times, times, times=times)
    fit_from_spec({"kind": "stacking", "estimators": [KNN_SPEC], "cv": 2}, data)
    member_times = sorted(fit_data.times.tolist() for kind, fit_data in recorded_fits if kind == "knn")
    assert member_times == [list(range(end)) for end in (20, 40, 60)]
    assert dict(recorded_fits)["linear"].times.tolist() == list(range(20, 60))


@pytest.mark.parametrize("bootstrap", [True, False])
def test_bagging_draws_requested_rows_and_features(recorded_fits, bootstrap):
    rng = np.random.default_rng(0)
    data = make_training_data(rng.normal(size=(100, 8)), rng.normal(size=100))
    spec = {"kind": "bagging", "estimator": KNN_SPEC, "max_samples": 0.6, "max_features": 3, "bootstrap": bootstrap}
    fit_from_spec(spec, data)
    bags = [fit_data for kind, fit_data in recorded_fits if kind == "knn"]
    assert [(bag.sample_weight.sum(), len(bag.column_indices)) for bag in bags] == [(60, 3)] * 10
    assert all((len(bag) < 60) == bootstrap for bag in bags)
    assert len({tuple(bag.row_indices) for bag in bags}) == 10
    assert len({tuple(bag.column_indices) for bag in bags}) > 5


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_out_of_bag_predictions_use_only_members_that_excluded_row(recorded_fits, voting, bootstrap):
    data = make_mixed_dataset(80, 3)
    spec = {"kind": "bagging", "estimator": KNN_SPEC, "n_estimators": 4, "max_samples": 0.7}
    result = fit_from_spec({**spec, "voting": voting, "bootstrap": bootstrap}, data)
    predictions = np.array([member.predict(data.table) for member in result.model.get_submodels().values()])
    predictions = np.eye(3)[predictions.argmax(axis=2)] if voting == "hard" else predictions
    bags = [bag for kind, bag in recorded_fits if kind == "knn"]
    is_out_of_bag = np.array([~np.isin(data.row_indices, bag.row_indices) for bag in bags])[:, :, None]
    with np.errstate(invalid="ignore"):
        expected = (predictions * is_out_of_bag).sum(axis=0) / is_out_of_bag.sum(axis=0)
    *_, last_stage = result.predict_out_of_bag()
    assert np.isnan(expected).any()
    np.testing.assert_allclose(last_stage.predictions, expected)
    np.testing.assert_allclose(result.model.predict(data.table), predictions.mean(axis=0))


def test_random_subspaces_have_no_out_of_bag_predictions():
    spec = {"kind": "bagging", "estimator": LINEAR_SPEC, "bootstrap": False, "max_features": 2}
    assert fit_from_spec(spec, make_mixed_dataset(50, 2)).predict_out_of_bag is None


@pytest.mark.parametrize(("class_count", "depth", "rate"), [(2, 1, 1.0), (2, 2, 0.5), (3, 1, 0.7)])
def test_samme_matches_scikit_learn_in_every_round(class_count, depth, rate):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(240, 3))
    labels = np.digitize(values.sum(axis=1) + rng.normal(size=240), [0] if class_count == 2 else [-1, 1])
    weight = rng.uniform(1, 2, 240)
    data = make_training_data(values, labels, class_count, sample_weight=weight)
    reference = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), n_estimators=25, learning_rate=rate)
    reference.fit(values, labels, weight)
    spec = {**ADABOOST, "estimator": {**TREE_SPEC, "max_depth": depth}, "n_estimators": 25, "learning_rate": rate}
    result = fit_from_spec(spec, data)
    np.testing.assert_allclose(result.details["estimator_errors"], reference.estimator_errors_)
    np.testing.assert_allclose(result.details["estimator_weights"], reference.estimator_weights_)
    np.testing.assert_array_equal(result.model.predict(data.table).argmax(axis=1), reference.predict(values))
    np.testing.assert_allclose(result.importances, reference.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_adaboost_regression_scores_as_well_as_scikit_learn(loss):
    values, target = make_friedman1(1500, noise=1, random_state=0)
    reference = AdaBoostRegressor(DecisionTreeRegressor(max_depth=4), loss=loss, random_state=0)
    reference.fit(values[:500], target[:500])
    spec = {**ADABOOST, "estimator": {**TREE_SPEC, "max_depth": 4}, "loss": loss}
    model = fit_from_spec(spec, make_training_data(values[:500], target[:500])).model
    predictions = model.predict(make_feature_matrix(values[500:]))
    assert r2_score(target[500:], predictions) > reference.score(values[500:], target[500:]) - 0.02


def test_adaboost_regression_predicts_weighted_median():
    data = make_mixed_dataset(100, 0)
    result = fit_from_spec({**ADABOOST, "estimator": {**TREE_SPEC, "max_depth": 3}, "n_estimators": 9}, data)
    predictions = np.hstack([member.predict(data.table) for member in result.model.get_submodels().values()])
    weights = np.broadcast_to(result.details["estimator_weights"], predictions.shape)
    expected = np.quantile(predictions, 0.5, axis=1, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(result.model.predict(data.table)[:, 0], expected)


def test_adaboost_stops_at_perfect_member_with_high_confidence():
    labels = np.repeat(range(10), 30)
    result = fit_from_spec({**ADABOOST, "estimator": TREE_SPEC}, make_training_data(labels, labels, 10))
    assert (result.details["rounds"], result.details["stopped"]) == (1, "perfect_member")
    assert result.model.predict(make_feature_matrix([3]))[0, 3] > 0.9


def test_adaboost_without_signal_predicts_class_priors():
    result = fit_from_spec(ADABOOST, make_training_data([1] * 200, [0, 0, 0, 1] * 50, 2))
    assert result.details["stopped"] == "no_better_than_chance"
    np.testing.assert_allclose(result.model.predict(make_feature_matrix([1])), [[0.75, 0.25]], atol=0.01)


@pytest.mark.parametrize("class_count", [0, 3])
@pytest.mark.parametrize("rate", [3, 1000])
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_adaboost_never_overflows(class_count, rate):
    data = make_mixed_dataset(100, class_count)
    result = fit_from_spec({**ADABOOST, "learning_rate": rate, "n_estimators": 200}, data)
    assert np.isfinite(result.model.predict(data.table)).all()
    json.dumps(result.details, allow_nan=False)


@pytest.mark.parametrize(("row_count", "depth", "tolerance"), [(8000, 1, 0.02), (500, 1, 0.06), (500, 6, 0.1)])
def test_adaboost_probabilities_are_calibrated(row_count, depth, tolerance):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(row_count + 3000, 3))
    true_probabilities = 1 / (1 + np.exp(1 - 2 * values[:, 0] - values[:, 1]))
    labels = rng.random(len(values)) < true_probabilities
    data = make_training_data(values[:row_count], labels[:row_count], 2)
    model = fit_from_spec({**ADABOOST, "estimator": {**TREE_SPEC, "max_depth": depth}}, data).model
    loss = log_loss(labels[row_count:], model.predict(make_feature_matrix(values[row_count:])))
    assert loss < log_loss(labels[row_count:], true_probabilities[row_count:]) + tolerance


@pytest.mark.parametrize("class_count", [2, 9])
def test_packed_tree_vote_matches_generic_vote(class_count):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=600), rng.integers(130, size=600)])
    data = make_training_data(values, rng.integers(class_count, size=600), class_count, category_counts=[0, 130])
    model = fit_from_spec({**ADABOOST, "estimator": {**TREE_SPEC, "max_depth": 4}, "n_estimators": 8}, data).model
    packed_vote = model.base_model
    predictions = model.predict(data.table)
    assert isinstance(packed_vote, TreeVotingModel)
    generic_vote = VotingModel(packed_vote.members, packed_vote.weights, "hard")
    np.testing.assert_allclose(packed_vote.predict(data.table), generic_vote.predict(data.table), atol=1e-12)
    single_row_predictions = np.vstack([model.predict(data.table.take([row])) for row in range(50)])
    np.testing.assert_array_equal(single_row_predictions, predictions[:50])


def test_final_estimator_features_have_names():
    data = make_mixed_dataset(60, 2)
    stack = fit_from_spec({"kind": "blending", "estimators": [LINEAR_SPEC, KNN_SPEC], "passthrough": True}, data).model
    names, category_names = stack.get_final_input_names("abcde", [(), ("w", "x", "y", "z"), (), (), ()], ("no", "yes"))
    assert names == ("linear: log-odds(yes)", "knn: log-odds(yes)", *"abcde")
    assert list(map(len, category_names)) == [0, 0, 0, 4, 0, 0, 0]


@pytest.mark.parametrize("class_count", [2, 3])
def test_stack_log_loss_matches_well_specified_member(class_count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6000, class_count))
    labels = (3 * values + rng.gumbel(size=values.shape)).argmax(axis=1)  # a softmax of the values
    data = make_training_data(values[:3000], labels[:3000], class_count)
    test_matrix = make_feature_matrix(values[3000:])
    result = fit_from_spec({"kind": "stacking", "estimators": [LINEAR_SPEC, KNN_SPEC]}, data)
    member_loss = log_loss(labels[3000:], result.model.predict_members(test_matrix)["linear"])
    assert log_loss(labels[3000:], result.model.predict(test_matrix)) < 1.02 * member_loss
    assert result.details["member_weights"] == pytest.approx({"linear": 1, "knn": 0}, abs=0.15)
