import numpy as np
import pytest
from ensemblery.ensembles.solvers.bootstrap import BagSampler, get_checkpoint_sizes
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.metrics import roc_auc_score
from support.learning import fit_from_spec, make_feature_matrix, make_mixed_dataset, make_training_data

FOREST_SPEC = {"kind": "random_forest"}


def get_out_of_bag_predictions(result):
    return list(result.predict_out_of_bag())[-1].predictions


@pytest.mark.parametrize(
    ("kind", "reference_class"), [("random_forest", RandomForestRegressor), ("extra_trees", ExtraTreesRegressor)]
)
def test_forest_is_as_accurate_as_scikit_learn(kind, reference_class):
    X, y = make_friedman1(1500, noise=1, random_state=0)
    X_test, y_test = make_friedman1(1500, noise=1, random_state=1)
    parameters = {"n_estimators": 40, "max_features": 0.5, "min_samples_leaf": 1}
    model = fit_from_spec({"kind": kind, **parameters}, make_training_data(X, y)).model
    predictions = model.predict(make_feature_matrix(X_test))[:, 0]
    reference_predictions = reference_class(**parameters, random_state=0).fit(X, y).predict(X_test)
    assert np.std(predictions - y_test) < 1.03 * np.std(reference_predictions - y_test)


@pytest.mark.parametrize("sampling", [{}, {"bootstrap": False, "max_samples": 0.6}], ids=str)
def test_out_of_bag_predictions_use_only_trees_that_did_not_draw_the_row(sampling):
    rng = np.random.default_rng(0)
    data = make_training_data(rng.integers(250, size=(301, 4)), rng.normal(size=301))
    result = fit_from_spec({**FOREST_SPEC, "n_estimators": 3, "min_samples_leaf": 1, **sampling}, data)
    model = result.model
    tree_models = [
        model.from_trees(model.features, [model.get_tree(tree_index)], model.base_scores, 1, model.link)
        for tree_index in range(3)
    ]
    tree_predictions = np.ma.column_stack([tree_model.predict(data.table) for tree_model in tree_models])
    # A fully grown tree reproduces the target of exactly those rows that it was trained on.
    tree_predictions[tree_predictions == data.target[:, None]] = np.ma.masked
    expected = tree_predictions.mean(axis=1).filled(np.nan)
    assert 0.1 < np.isnan(expected).mean() < 0.4
    np.testing.assert_allclose(get_out_of_bag_predictions(result)[:, 0], expected)
    assert [stage.member_count for stage in result.predict_out_of_bag()] == get_checkpoint_sizes(3) == [1, 2, 3]


def test_forest_without_row_sampling_has_no_out_of_bag_predictions():
    result = fit_from_spec({"kind": "extra_trees", "n_estimators": 2}, make_mixed_dataset(50, 2))
    assert result.predict_out_of_bag is None


@pytest.mark.parametrize("class_count", [2, 3])
def test_hard_voting_predicts_vote_fractions(class_count):
    data = make_mixed_dataset(300, class_count)
    model = fit_from_spec({**FOREST_SPEC, "n_estimators": 8, "max_depth": 2, "voting": "hard"}, data).model
    predictions = model.predict(data.table)
    assert set(np.unique(predictions * 8)) <= set(range(9))
    assert (predictions.sum(axis=1) == 1).all()
    assert (predictions.argmax(axis=1) == data.class_indices).mean() > 0.6


def test_zero_weight_class_is_never_predicted_but_its_rows_are_scored_out_of_bag():
    data = make_mixed_dataset(300, 3)
    result = fit_from_spec({**FOREST_SPEC, "n_estimators": 30, "class_weight": {"1": 0}}, data)
    predictions = get_out_of_bag_predictions(result)
    assert predictions.shape == (300, 3)
    assert not predictions[:, 1].any()
    assert (predictions.argmax(axis=1) == data.class_indices)[data.class_indices != 1].mean() > 0.9


@pytest.mark.parametrize("bootstrap", [True, False])
def test_sampler_draws_rows_uniformly(bootstrap):
    sampler = BagSampler(make_mixed_dataset(20, 0), 8, bootstrap)
    draw_counts = np.array([sampler.draw_row_counts(seed) for seed in range(3000)])
    assert (draw_counts.sum(axis=1) == 8).all()
    assert (draw_counts.max() > 1) == bootstrap
    np.testing.assert_allclose(draw_counts.mean(axis=0), 0.4, atol=0.04)


def test_sampler_draws_whole_groups():
    data = make_training_data(np.arange(60), np.zeros(60), groups=np.arange(60) % 20)
    draw_counts = BagSampler(data, "all", True).draw_row_counts(1)
    assert (draw_counts.reshape(3, 20) == draw_counts[:20]).all()
    assert draw_counts.min() == 0


@pytest.mark.parametrize("rows_per_category", [2, 8, 60])
def test_high_cardinality_feature_does_not_leak_target(rows_per_category):
    rng = np.random.default_rng(0)
    category_count = 18_000 // rows_per_category
    y = rng.integers(2, size=18_000)
    X = np.column_stack([rng.integers(category_count, size=18_000), rng.normal(size=18_000)])
    result = fit_from_spec({**FOREST_SPEC, "n_estimators": 40}, make_training_data(X, y, 2, [category_count, 0]))
    assert roc_auc_score(y, get_out_of_bag_predictions(result)[:, 1]) == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize("kind", ["random_forest", "gradient_boosting"])
@pytest.mark.parametrize("class_count", [2, 5, 20])
def test_high_cardinality_feature_is_learned(kind, class_count):
    category_labels = np.random.default_rng(0).integers(class_count, size=400)
    codes = np.repeat(np.arange(400), 8)
    data = make_training_data(codes, category_labels[codes], class_count, [400])
    result = fit_from_spec({"kind": kind, "n_estimators": 20}, data)
    assert (result.model.predict(make_feature_matrix(np.arange(400), [400])).argmax(axis=1) == category_labels).all()
    assert result.importances.tolist() == [1]
