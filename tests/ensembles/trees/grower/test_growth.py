"""The grower, compared with scikit-learn and with exhaustive search."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.learning import fit_from_spec, make_feature_matrix, make_training_data

BOOSTING_SPEC = {"kind": "gradient_boosting", "n_estimators": 4}
TREE_SPEC = {"kind": "tree"}


def make_dataset(seed, class_count, missing_fraction=0.0):
    """Return X, y and sample weights. Each distinct value gets its own bin, and the weights prevent tied gains."""
    rng = np.random.default_rng(seed)
    X = rng.integers([200, 50, 7, 2, 120], size=(600, 5)).astype(float)
    y = np.sin(X[:, 0] / 30) + X[:, 1] * X[:, 2] / 200 + rng.normal(0, 0.4, len(X))
    X[rng.random(X.shape) < missing_fraction] = np.nan
    y = np.digitize(y, np.quantile(y, np.arange(1, class_count) / class_count)) if class_count else y
    return X, y, rng.uniform(0.2, 3, len(X))


def fit_and_predict(data, thread_count=1, **tree_parameters):
    """Return a decision tree's predictions for its training rows."""
    return fit_from_spec(TREE_SPEC | tree_parameters, data, thread_count=thread_count).model.predict(data.table)


def encode_targets(y, class_count):
    return np.eye(class_count)[y] if class_count else y[:, None]


@pytest.mark.parametrize("missing_fraction", [0, 0.15])
@pytest.mark.parametrize(
    ("class_count", "criterion"), [(0, "squared_error"), (2, "gini"), (4, "gini"), (2, "entropy"), (4, "entropy")]
)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4, "min_samples_leaf": 5},
        {"max_leaf_nodes": 13},
        {"min_samples_leaf": 17},
        {"min_samples_split": 0.2},
        {"min_impurity_decrease": 0.006, "min_samples_leaf": 5},
    ],
    ids=str,
)
def test_tree_matches_scikit_learn(class_count, criterion, limits, missing_fraction):
    X, y, weights = make_dataset(class_count, class_count, missing_fraction)
    reference = (DecisionTreeClassifier if class_count else DecisionTreeRegressor)(criterion=criterion, **limits)
    reference.fit(X, y, sample_weight=weights)
    data = make_training_data(X, y, class_count, sample_weight=weights)
    result = fit_from_spec({**TREE_SPEC, "criterion": criterion, **limits}, data)
    expected = reference.predict_proba(X) if class_count else reference.predict(X)[:, None]
    np.testing.assert_allclose(result.model.predict(make_feature_matrix(X)), expected, atol=1e-9)
    np.testing.assert_allclose(result.importances, reference.feature_importances_, atol=1e-8)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("class_count", [0, 2, 7])
def test_fully_grown_tree_reproduces_targets_exactly(class_count, splitter):
    X, y, weights = make_dataset(1, class_count, missing_fraction=0.05)
    data = make_training_data(X, y, class_count, category_counts=[0, 50, 7, 2, 120], sample_weight=weights)
    assert (fit_and_predict(data, splitter=splitter, max_features="one") == encode_targets(y, class_count)).all()


def test_zero_gain_split_is_applied_to_learn_xor():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5)
    data = make_training_data(X, X[:, 0] ^ X[:, 1])
    assert (fit_and_predict(data)[:, 0] == data.target).all()


@pytest.mark.parametrize("seed", range(5))
def test_categorical_split_is_optimal_over_all_subsets(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(8, size=300)
    y = rng.normal(size=8)[codes] + rng.normal(size=300)
    data = make_training_data(np.where(codes == 7, np.nan, codes), y, category_counts=[7])
    predictions = fit_and_predict(data, max_depth=1)[:, 0]
    left_masks = [np.isin(codes, subset) for size in range(1, 5) for subset in combinations(range(8), size)]
    min_error = min(y[mask].var() * mask.sum() + y[~mask].var() * (~mask).sum() for mask in left_masks)
    assert ((y - predictions) ** 2).sum() == pytest.approx(min_error)


@pytest.mark.parametrize("majority_value", [0, 1])
def test_unseen_and_missing_values_go_to_heavier_child(majority_value):
    x = np.array([majority_value] * 9 + [1 - majority_value] * 3)
    numeric_model = fit_from_spec(TREE_SPEC, make_training_data(x, x)).model
    assert numeric_model.predict(make_feature_matrix([np.nan])).item() == majority_value
    categorical_model = fit_from_spec(TREE_SPEC, make_training_data(x, x, category_counts=[3])).model
    assert categorical_model.predict(make_feature_matrix([np.nan, 2, 3], [3])).ravel().tolist() == [majority_value] * 3


def test_threshold_is_midpoint_between_occupied_bins():
    data = make_training_data(np.arange(101), np.arange(101) > 50).take(np.r_[0:10, 91:101])
    assert fit_from_spec(TREE_SPEC, data).model.predict(make_feature_matrix([48, 52])).ravel().tolist() == [0, 1]


@pytest.mark.parametrize("outlier", [1e12, -3.4e38, 1e100])
@pytest.mark.parametrize("thread_count", [1, 3])
def test_target_outlier_does_not_reduce_precision_of_other_rows(outlier, thread_count):
    X = np.random.default_rng(0).integers(200, size=(30_000, 4)).astype(float)
    y = 0.001 * (X[:, 1] > 80)
    X[0, 0], y[0] = 1000, outlier
    assert (fit_and_predict(make_training_data(X, y), thread_count, max_depth=2)[:, 0] == y).all()


def test_splits_are_invariant_to_target_offset():
    X, y, _ = make_dataset(2, 0)
    expected = fit_and_predict(make_training_data(X, y.round(2) * 100), max_depth=5)
    shifted_predictions = fit_and_predict(make_training_data(X, y.round(2) * 100 + 1e12), max_depth=5)
    np.testing.assert_allclose(shifted_predictions - 1e12, expected, atol=1e-3)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_splits_are_invariant_to_weight_scale(scale):
    X, y, weights = make_dataset(3, 2)
    expected = fit_and_predict(make_training_data(X, y, 2, sample_weight=weights), max_depth=3)
    predictions = fit_and_predict(make_training_data(X, y, 2, sample_weight=weights * scale), max_depth=3)
    np.testing.assert_allclose(predictions, expected)


@pytest.mark.parametrize(("row_count", "column_count"), [(24_000, 9), (3000, 120)])
@pytest.mark.parametrize(
    ("spec", "class_count"),
    [
        ({**TREE_SPEC, "max_depth": 11}, 0),
        ({**TREE_SPEC, "max_depth": 11}, 2),
        ({**TREE_SPEC, "max_leaf_nodes": 60, "splitter": "random"}, 5),
        ({**TREE_SPEC, "max_depth": 7, "max_features": 0.6}, 5),
        ({"kind": "random_forest", "n_estimators": 5, "max_depth": 9}, 2),
        ({**BOOSTING_SPEC, "max_depth": 9}, 2),
        ({**BOOSTING_SPEC, "max_leaf_nodes": 40, "subsample": 0.6, "max_features": 0.7}, 3),
        ({**BOOSTING_SPEC, "loss": "huber"}, 0),
    ],
    ids=str,
)
def test_model_is_bit_identical_for_any_thread_count(spec, class_count, row_count, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    X[:, 0], X[:, 1] = rng.integers(90, size=row_count), rng.integers(700, size=row_count)
    y = np.sin(X[:, 0]) + X[:, 2] * X[:, 3] + rng.normal(size=row_count)
    X[rng.random(X.shape) < 0.05] = np.nan
    y = np.digitize(y, np.arange(1, class_count) - class_count / 2) if class_count else y
    category_counts = [90, 700] + [0] * (column_count - 2)
    weights = rng.uniform(0.1, 2, row_count)

    def fit_to_bytes(thread_count):
        data = make_training_data(X, y, class_count, category_counts, sample_weight=weights)
        result = fit_from_spec(spec, data, thread_count=thread_count)
        return result.model.nodes.tobytes(), result.model.leaf_values.tobytes(), result.importances.tobytes()

    assert fit_to_bytes(1) == fit_to_bytes(2) == fit_to_bytes(3)


def test_tree_on_bundled_features_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.integers([2, 3, 2, 5, 7, 1, 4, 200, 2], size=(40_000, 9)).astype(float)
    y = np.sin(X @ rng.normal(size=9) / 3) + X @ rng.random(9) / X.max(axis=0).sum() + X[:, 0] * X[:, 3] / 9
    X[:, :3][rng.random((len(X), 3)) < 0.1] = np.nan
    predictions = fit_and_predict(make_training_data(X, y), thread_count=2, max_depth=6)[:, 0]
    np.testing.assert_allclose(predictions, DecisionTreeRegressor(max_depth=6).fit(X, y).predict(X), atol=1e-9)


def compute_split_impurity(targets, weights, left_mask):
    """Return the weighted squared error of `targets`, (n_rows, n_outputs), about the mean of each child."""
    return sum(
        (weights[mask, None] * (targets[mask] - np.average(targets[mask], 0, weights[mask])) ** 2).sum()
        for mask in (left_mask, ~left_mask)
    )


@pytest.mark.parametrize(("class_count", "category_count"), [(0, 0), (2, 0), (4, 0), (0, 6), (2, 6)])
def test_small_nodes_get_optimal_split(class_count, category_count):
    rng = np.random.default_rng(class_count)
    subsets = [subset for size in range(1, 4) for subset in combinations(range(7), size)] if category_count else []
    for row_count in [*range(2, 20), 25, 40]:
        X = rng.integers(6, size=(row_count, 11)).astype(float)
        X[rng.random(X.shape) < 0.15] = np.nan
        y = rng.permutation(row_count) % class_count if class_count else rng.normal(size=row_count)
        weights = rng.uniform(0.5, 2, row_count)
        data = make_training_data(X, y, class_count, [category_count] * 4 + [0] * 7, sample_weight=weights)
        predictions = fit_and_predict(data, max_depth=1)
        imputed_columns = [np.nan_to_num(column, nan=fill_value) for column in X.T for fill_value in (-1, 9)]
        left_masks = [column <= threshold for column in imputed_columns for threshold in range(-1, 6)]
        left_masks += [np.isin(np.nan_to_num(column, nan=6), subset) for column in X.T[:4] for subset in subsets]
        targets = encode_targets(y, class_count)
        expected = min(
            compute_split_impurity(targets, weights, mask) for mask in left_masks if mask.any() != mask.all()
        )
        assert (weights[:, None] * (targets - predictions) ** 2).sum() == pytest.approx(expected, abs=1e-9)


def test_random_thresholds_are_uniform_and_missing_values_go_to_either_side():
    x = np.r_[np.arange(101), np.arange(20).repeat(30), [np.nan] * 5]
    spec = {"kind": "extra_trees", "n_estimators": 2000, "max_depth": 1}
    model = fit_from_spec(spec, make_training_data(x, np.nan_to_num(x))).model
    test_rows = make_feature_matrix([0, 10, 50, 90, 100, np.nan])

    def predict_with_stump(tree_index):
        offsets = slice(tree_index, tree_index + 2)
        stump = replace(model, node_offsets=model.node_offsets[offsets], value_offsets=model.value_offsets[offsets])
        return stump.predict(test_rows)[:, 0]

    predictions = np.array([predict_with_stump(tree_index) for tree_index in range(2000)])
    has_threshold = predictions[:, 0] != predictions[:, 4]  # the other stumps isolate the missing values
    left_frequencies = (predictions == predictions[:, :1])[has_threshold].mean(axis=0)
    assert has_threshold.mean() == pytest.approx(7 / 8, abs=0.03)
    assert left_frequencies[1:] == pytest.approx([0.9, 0.5, 0.1, 0, 0.5], abs=0.04)


@pytest.mark.parametrize(("class_count", "criterion"), [(2, "gini"), (4, "gini"), (4, "entropy")])
def test_random_splitter_equals_best_splitter_on_binary_features(class_count, criterion):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(500, 10))
    weights = rng.uniform(0.2, 3, 500)
    y = (X @ rng.random(10) * 2 + rng.random(500)).astype(int) % class_count
    data = make_training_data(X, y, class_count, sample_weight=weights)
    expected = fit_and_predict(data, criterion=criterion, max_depth=4, splitter="best")
    np.testing.assert_allclose(fit_and_predict(data, criterion=criterion, max_depth=4, splitter="random"), expected)
