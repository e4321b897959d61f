from dataclasses import replace

import numpy as np
import pytest
from ensemblery.ensembles.solvers.bag_design import has_unbiased_out_of_bag
from ensemblery.ensembles.solvers.bootstrap import BagSampler, draw_columns
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier
from support.learning import (
    KNN_SPEC,
    LEAF_SPECS,
    LINEAR_SPEC,
    TREE_SPEC,
    fit_from_spec,
    make_feature_matrix,
    make_mixed_dataset,
    make_training_data,
    resolve_spec_for_data,
)

FOREST = {"kind": "random_forest", "n_estimators": 40}
BAGGING = {"kind": "bagging", "n_estimators": 40}
BALANCED = {"class_weight": "balanced"}


def make_imbalanced_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    y = (X[:, 0] + X[:, 1] + 1.3 * rng.normal(size=row_count) > 3).astype(int)
    return X, y, row_count / 2 / np.bincount(y)[y]


def compute_recall(predict):
    X, y, _ = make_imbalanced_rows(10_000, 1)
    return predict(X[y == 1]).mean()


@pytest.mark.parametrize(
    ("spec", "reference", "has_row_weights"),
    [
        (FOREST | BALANCED, RandomForestClassifier(40, **BALANCED), False),
        (FOREST, RandomForestClassifier(40), True),
        (BAGGING, BaggingClassifier(n_estimators=40), True),
        (
            BAGGING | {"estimator": TREE_SPEC | BALANCED},
            BaggingClassifier(DecisionTreeClassifier(**BALANCED), 40),
            False,
        ),
        (
            {"kind": "bagging", "n_estimators": 8, "estimator": FOREST | {"n_estimators": 8}},
            BaggingClassifier(RandomForestClassifier(8), 8),
            True,
        ),
    ],
)
def test_rare_class_recall_matches_scikit_learn(spec, reference, has_row_weights):
    X, y, weight = make_imbalanced_rows(1500, 0)
    weight = weight if has_row_weights else None
    model = fit_from_spec(spec, make_training_data(X, y, 2, sample_weight=weight)).model
    expected = compute_recall(reference.set_params(random_state=0).fit(X, y, sample_weight=weight).predict)
    recall = compute_recall(lambda rows: model.predict(make_feature_matrix(rows)).argmax(axis=1))
    assert recall == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("groups", [None, np.arange(24) // 3], ids=["rows", "groups"])
def test_expected_bag_weight_is_proportional_to_row_weight(bootstrap, groups):
    weight = np.tile([1.0, 2, 6], 8) * np.repeat([1, 1, 2, 5], 6)
    sampler = BagSampler(
        make_training_data(np.arange(24), np.zeros(24), sample_weight=weight, groups=groups), 12, bootstrap
    )
    total_weights = np.zeros(24)
    for seed in range(3000):
        bag = sampler.draw_bag(seed)
        counts = sampler.draw_row_counts(seed)
        total_weights[bag.row_indices] += bag.sample_weight
        assert counts[bag.row_indices].all()
        assert groups is None or (counts.reshape(8, 3) == counts[::3, None]).all()
    np.testing.assert_allclose(total_weights / total_weights.sum(), weight / weight.sum(), rtol=0.2)


@pytest.mark.parametrize(
    ("max_samples", "factor", "expected"), [("all", 1, 20), (7, 1, 7), (0.5, 1, 30), (0.5, 1e-3, 10)]
)
def test_fractional_max_samples_is_relative_to_total_weight(max_samples, factor, expected):
    data = make_training_data(np.arange(20), np.zeros(20), sample_weight=factor * np.tile([1, 5], 10))
    assert BagSampler(data, max_samples, True).draw_row_counts(0).sum() == expected


def test_bootstrap_of_bag_has_size_of_bag():
    bag = BagSampler(make_mixed_dataset(100, 0), "all", True).draw_bag(0)
    assert BagSampler(bag, "all", True).draw_row_counts(1).sum() == 100


def test_weighted_trees_do_not_depend_on_thread_count():
    X, y, weight = make_imbalanced_rows(400, 0)
    data = make_training_data(X, y, 2, sample_weight=weight, groups=np.arange(400) // 4)
    serial, parallel = (
        fit_from_spec(FOREST, data, thread_count=thread_count).model.predict(data.table) for thread_count in (1, 3)
    )
    np.testing.assert_array_equal(serial, parallel)


def test_out_of_bag_is_biased_if_rare_class_is_in_nearly_every_bag():
    X, y, weight = make_imbalanced_rows(1000, 0)
    data = make_training_data(X, y, 2)
    *_, last_stage = fit_from_spec(FOREST | BALANCED, data).predict_out_of_bag()
    assert np.isnan(last_stage.predictions[y == 1, 1]).mean() > 0.9
    assert not has_unbiased_out_of_bag(resolve_spec_for_data(FOREST | BALANCED, data), data)
    assert not has_unbiased_out_of_bag(resolve_spec_for_data(BAGGING, data), data.with_sample_weight(weight))
    assert has_unbiased_out_of_bag(resolve_spec_for_data(FOREST, data), data)
    assert has_unbiased_out_of_bag(resolve_spec_for_data(FOREST, data), data.with_sample_weight(1 + 0.5 * y))


def test_class_weights_offset_penalty_as_in_scikit_learn():
    X, y, _ = make_imbalanced_rows(400, 0)
    data = make_training_data(X, y, 2)
    weight = np.where(y, 20.0, 1.0)
    standardized = (X - np.average(X, 0, weight)) / np.sqrt(np.cov(X.T, aweights=weight, ddof=0).diagonal())
    expected = LogisticRegression(alpha=100, class_weight={1: 20}).fit(standardized, y).predict_proba(standardized)
    model = fit_from_spec(LINEAR_SPEC | {"C": 0.01, "class_weight": {"1": 20}}, data).model
    np.testing.assert_allclose(model.predict(data.table), expected, atol=1e-3)


def test_bootstrap_does_not_strengthen_member_penalty():
    X = scale(np.random.default_rng(0).normal(size=(300, 2)))
    data = make_training_data(X, X.sum(axis=1))
    ridge = LINEAR_SPEC | {"alpha": 3000}
    single, bagged = (
        fit_from_spec(spec, data).model.predict(data.table) for spec in (ridge, BAGGING | {"estimator": ridge})
    )
    assert bagged.std() == pytest.approx(single.std(), rel=0.05)


@pytest.mark.parametrize(
    "spec", [LINEAR_SPEC | {"alpha": 300}, KNN_SPEC, LEAF_SPECS["svm"]], ids=["linear", "knn", "svm"]
)
def test_feature_drawn_twice_acts_as_two_columns(spec):
    data = make_mixed_dataset(120, 0)
    columns = np.array([0, 0, 1, 1, 2])
    copied_data = make_training_data(
        data.table.values[:, columns], data.target, category_counts=data.table.category_counts[columns]
    )
    expected = fit_from_spec(spec, copied_data).model.predict(copied_data.table)
    model = fit_from_spec(spec, replace(data, column_indices=columns)).model
    np.testing.assert_allclose(model.predict(data.table), expected)


def test_feature_drawn_twice_is_tried_twice_as_often():
    X = np.random.default_rng(0).normal(size=(50, 2))
    data = replace(make_training_data(X, X.sum(axis=1)), column_indices=np.array([0, 0, 0, 1]))
    result = fit_from_spec(FOREST | {"n_estimators": 400, "max_depth": 1, "max_features": "one"}, data)
    assert result.importances[0] == pytest.approx(0.75, abs=0.07)
    assert len(draw_columns(data, "all", True, 0)) == 4
