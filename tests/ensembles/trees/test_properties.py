"""Invariants of tree models on randomly generated datasets and specs."""

import numpy as np
import pytest
from ensemblery.ensembles.trees.nodes import unpack_offset
from support.learning import fit_from_spec, make_feature_matrix, make_training_data


def make_random_case(seed):
    """Return a spec and a factory of its training data. Each call of the factory has an empty binning cache."""
    rng = np.random.default_rng(seed)

    def choose_from(*options):
        return options[rng.integers(len(options))]

    row_count = choose_from(1, 2, 3, 17, 300, 2500)
    class_count = choose_from(0, 0, 2, 3, 40)
    category_counts = [choose_from(0, 0, 0, 1, 2, 33, 254, 255, 900) for _ in range(choose_from(1, 2, 9, 35))]
    continuous_values = rng.normal(size=row_count) * choose_from(1e-300, 1, 1e99)
    discrete_values = rng.integers(choose_from(1, 2, 5), size=row_count)

    def draw_column(category_count):
        if category_count:
            return rng.integers(category_count, size=row_count)
        return rng.permutation(choose_from(continuous_values, discrete_values))

    X = np.column_stack([draw_column(category_count) for category_count in category_counts])
    X = np.where(rng.random(X.shape) < [choose_from(0, 0, 0.3, 1) for _ in category_counts], np.nan, X)
    if class_count:
        y = rng.integers(choose_from(1, class_count), size=row_count)
    else:
        y = rng.lognormal(0, 3, row_count) * choose_from(0, 1e-90, 1, 1e90)
    spec = {
        "kind": choose_from("tree", "random_forest", "extra_trees", "gradient_boosting", "gradient_boosting"),
        "max_depth": choose_from(None, 1, 4, 30),
        "max_leaf_nodes": choose_from(None, None, 2, 70),
        "min_samples_leaf": choose_from(1, 1, 4, 5000),
        "max_features": choose_from("all", "one", 0.5),
    }
    if spec["kind"] != "tree":
        spec["n_estimators"] = 2
    if spec["kind"] == "gradient_boosting":
        losses = ["log_loss"] if class_count else ["squared_error", "absolute_error", "huber", "quantile", "poisson"]
        spec["loss"] = choose_from(*losses)
        spec["subsample"] = choose_from(1.0, 0.5, 0.01)
        spec["l2_regularization"] = choose_from(0, 1, 1e9)
    elif class_count:
        spec["criterion"] = choose_from("gini", "entropy")
    weights = choose_from(None, rng.lognormal(0, 12, row_count))
    groups = choose_from(None, np.arange(row_count) // 3)
    return spec, lambda: make_training_data(X, y, class_count, category_counts, sample_weight=weights, groups=groups)


def compute_depth(tree, node_index=0):
    if tree.nodes[node_index] < 0:
        return 0
    left_index = node_index + unpack_offset(int(tree.nodes[node_index]))
    return 1 + max(compute_depth(tree, left_index), compute_depth(tree, left_index + 1))


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("seed", range(200))
def test_predictions_are_valid_and_size_limits_hold(seed):
    spec, make_data = make_random_case(seed)
    data = make_data()
    result = fit_from_spec(spec, data)
    predictions = result.model.predict(data.table)
    assert np.isfinite(predictions).all()
    if data.class_names:
        assert predictions.min() >= 0
        np.testing.assert_allclose(predictions.sum(axis=1), 1)
    elif spec["kind"] != "gradient_boosting":
        assert predictions.min() >= data.target.min() * (1 - 1e-9)
        assert predictions.max() <= data.target.max() * (1 + 1e-9)
    assert result.importances.min() >= 0
    assert result.importances.sum() == pytest.approx(1) or not result.importances.any()
    max_depth = min(spec["max_depth"] or np.inf, (spec["max_leaf_nodes"] or np.inf) - 1)
    assert compute_depth(result.model.get_tree(0)) <= max_depth
    assert (fit_from_spec(spec, make_data(), thread_count=3).model.predict(data.table) == predictions).all()
    first_row = make_feature_matrix(data.table.values[:1], data.table.category_counts)
    assert result.model.predict(first_row).tolist() == predictions[:1].tolist()
