"""The predictor, compared with a traversal of the trees' JSON form."""

import copy
import gc
import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.learning import fit_from_spec, make_feature_matrix, make_training_data

CATEGORY_COUNTS = [0, 0, 5, 31, 200]
FEATURE_NAMES = list("abcde")


def make_dataset(row_count, class_count, seed):
    """Return X and y with missing values. With seed 1, X also has unseen categories."""
    rng = np.random.default_rng(seed)
    numeric_values = rng.normal(size=(row_count, 2))
    X = np.column_stack([numeric_values, rng.integers(np.array(CATEGORY_COUNTS[2:]) + seed, size=(row_count, 3))])
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2:] * 7).sum(axis=1) + rng.normal(size=row_count)
    X[rng.random(X.shape) < 0.08] = np.nan
    return X, np.digitize(y, np.arange(1, class_count) - class_count / 2) if class_count else y


def fit_model(spec, row_count, class_count=0):
    X, y = make_dataset(row_count, class_count, seed=0)
    return fit_from_spec(spec, make_training_data(X, y, class_count, CATEGORY_COUNTS)).model


def find_leaf(nodes, row):
    node = nodes[0]
    while "feature" in node:
        column = FEATURE_NAMES.index(node["feature"])
        if np.isnan(row[column]):
            side = node["missing"]
        elif "left_levels" in node:
            known_side = "left" if row[column] in node["left_levels"] else "right"
            side = node["unseen"] if row[column] == CATEGORY_COUNTS[column] else known_side
        elif node["threshold"] is None:
            side = "left" if node["missing"] == "right" else "right"
        else:
            side = "left" if row[column] <= node["threshold"] else "right"
        node = nodes[node[side]]
    return node


@pytest.mark.parametrize("class_count", [0, 2, 4])
@pytest.mark.parametrize("limits", [{}, {"max_depth": 3}, {"min_samples_leaf": 6}], ids=str)
def test_forest_predictions_match_json_trees(class_count, limits):
    model = fit_model({"kind": "random_forest", "n_estimators": 3, **limits}, 3000, class_count)
    X, _ = make_dataset(300, class_count, seed=1)
    category_names = [range(category_count) for category_count in CATEGORY_COUNTS]
    expected_sum = 0
    for tree_index in range(3):
        nodes = model.describe_tree(tree_index, FEATURE_NAMES, category_names, list(range(class_count)))["nodes"]
        leaves = [find_leaf(nodes, row) for row in X]
        leaf_values = [list(leaf["probabilities"].values()) if class_count else [leaf["value"]] for leaf in leaves]
        expected_sum += np.array(leaf_values)
    np.testing.assert_allclose(model.predict(make_feature_matrix(X, CATEGORY_COUNTS)), expected_sum / 3, atol=1e-12)


@pytest.mark.parametrize("class_count", [0, 2, 12])
@pytest.mark.parametrize("kind", ["extra_trees", "gradient_boosting"])
def test_predictions_are_bit_identical_in_any_batch(kind, class_count):
    model = fit_model({"kind": kind, "n_estimators": 30}, 1000, class_count)
    X, _ = make_dataset(9000, class_count, seed=1)
    expected = model.predict(make_feature_matrix(X, CATEGORY_COUNTS), thread_count=3)
    for batch in (slice(0, 1), slice(4000, 4090), slice(8000, 8200)):
        assert (model.predict(make_feature_matrix(X[batch], CATEGORY_COUNTS)) == expected[batch]).all()


@pytest.mark.parametrize("copy_model", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_model_copy_shares_no_memory_with_original(copy_model):
    model = fit_model({"kind": "tree"}, 500)
    X, _ = make_dataset(500, 0, seed=0)
    expected = model.predict(make_feature_matrix(X, CATEGORY_COUNTS))
    model_copy = copy_model(model)
    model.leaf_values[:] = model.features.binning.edges[:] = 0
    del model
    gc.collect()
    assert (model_copy.predict(make_feature_matrix(X, CATEGORY_COUNTS)) == expected).all()


def test_wrong_feature_count_is_rejected():
    model = fit_model({"kind": "tree"}, 50)
    with pytest.raises(ValueError, match="expects 5 features, got 2"):
        model.predict(make_feature_matrix(np.zeros((3, 2))))


def test_models_that_use_different_columns_share_one_matrix():
    X = np.random.default_rng(0).normal(size=(500, 60))
    data = make_training_data(X, X[:, 3])
    shared_matrix = make_feature_matrix(X)
    for column in (3, 40):
        model = fit_from_spec({"kind": "tree", "max_depth": 2}, replace(data, target=X[:, column].copy())).model
        row_predictions = [model.predict(make_feature_matrix(X[row : row + 1])) for row in range(0, 500, 10)]
        assert (model.predict(shared_matrix)[::10] == np.concatenate(row_predictions)).all()
