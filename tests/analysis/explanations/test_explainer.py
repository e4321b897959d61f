import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from ensemblery.analysis.explanations.attributors import _make_composite_attributor
from ensemblery.analysis.explanations.background import make_background
from ensemblery.analysis.explanations.explainer import Explainer
from ensemblery.analysis.explanations.importances import ColumnMapping
from ensemblery.analysis.explanations.permutation import PermutationExplainer, PermutationPaths
from ensemblery.analysis.explanations.tree_shap import TreeShap
from ensemblery.ensembles.solvers.recalibration import IsotonicCalibrator, SigmoidCalibrator
from ensemblery.ensembles.trees import nodes
from ensemblery.errors import InputError
from support.learning import (
    LEAF_SPECS,
    LINEAR_SPEC,
    PARENT_SPEC_FACTORIES,
    SPECS_BY_KIND,
    TASK_CLASS_COUNTS,
    TREE_SPEC,
    fit_from_spec,
    make_feature_matrix,
    make_mixed_dataset,
    make_training_data,
)

FOREST = LEAF_SPECS["random_forest"]
BOOSTING = LEAF_SPECS["gradient_boosting"]
LONG_BOOSTING = {**BOOSTING, "n_estimators": 200, "learning_rate": 0.03}
STUMPS = {"kind": "adaboost", "n_estimators": 8, "cv": 0}
STACK = {"kind": "stacking", "estimators": [FOREST, LEAF_SPECS["tree"]], "cv": 2, "final_estimator": LINEAR_SPEC}
NETWORK = {"kind": "mlp", "solver": "adamw", "hidden_layer_sizes": [32, 16], "max_iter": 30, "bins": 4}
MIXED_VOTE = {
    "kind": "voting",
    "estimators": [NETWORK, LONG_BOOSTING, LEAF_SPECS["svm"], PARENT_SPEC_FACTORIES["bagging"](NETWORK), LINEAR_SPEC],
}
COMPOSITE_SPECS = {
    "linear": LINEAR_SPEC,
    "tanh": {**LEAF_SPECS["mlp"], "activation": "tanh"},
    "network": NETWORK,
    "svm": LEAF_SPECS["svm"],
    "vote": MIXED_VOTE,
    "stack": {**STACK, "estimators": [LONG_BOOSTING, LINEAR_SPEC]},
}
FIVE_COLUMNS = ColumnMapping.from_feature_columns("abcde")
DEEP_TREE_COLUMNS = ColumnMapping.from_feature_columns("abccde")  # two features come from one column


def make_explainer(model, data, columns=None):
    columns = columns or ColumnMapping.from_feature_columns([f"x{index}" for index in data.column_indices])
    background = make_background(model, data, columns, np.random.default_rng(0))
    return Explainer(model, background, columns, data.table.category_counts)


def explain_rows(model, data, row_indices, columns=None, thread_count=1):
    """Return the explanations of each row's largest output, and the predictions."""
    matrix = data.table.take(row_indices)
    predictions = model.predict(matrix)
    explainer = make_explainer(model, data, columns)
    return explainer.explain_rows(matrix, predictions, predictions.argmax(axis=1), thread_count), predictions


def sum_explanations(explanations):
    return explanations.base_values + explanations.contributions.sum(axis=1)


def convert_to_scale(predictions, scale):
    """Return each row's largest output on `scale`. Log-odds are meaningful only for two classes."""
    largest = predictions.max(axis=1)
    return np.log(largest / predictions.min(axis=1)) if scale == "log-odds" else largest


def compute_conditional_expectation(model, row_bins, is_known, output_weights):
    """Return the expected sum of the trees for one row, given only the features in the mask `is_known`."""

    def evaluate_subtree(tree, node_index):
        node = int(tree.nodes[node_index])
        offset = nodes.unpack_offset(node)
        if node < 0:
            value_slice = slice(offset, offset + nodes.unpack_value_count(node))
            return tree.leaf_values[value_slice] @ output_weights[tree.output_indices[value_slice]]
        left = node_index + offset
        feature = nodes.unpack_feature(node)
        if not is_known[feature]:
            covers = tree.cover[left : left + 2].astype(float)
            return covers @ [evaluate_subtree(tree, left), evaluate_subtree(tree, left + 1)] / covers.sum()
        if nodes.is_categorical_split(node):
            goes_right = nodes.is_in_bitset(tree.nodes[left + 2 :].tolist(), int(row_bins[feature]))
        else:
            goes_right = nodes.is_above_threshold(node, int(row_bins[feature]))
        return evaluate_subtree(tree, left + goes_right)

    return sum(evaluate_subtree(model.get_tree(index), 0) for index in range(model.tree_count))


def compute_shapley_values(value_function, player_count):
    """Return the empty coalition's value and the Shapley values, by enumerating all coalition masks."""
    coalitions = itertools.product((False, True), repeat=player_count)
    coalition_values = {coalition: value_function(np.array(coalition)) for coalition in coalitions}
    shapley_values = np.zeros(player_count)
    for coalition, value in coalition_values.items():
        for player in np.flatnonzero(np.logical_not(coalition)):
            marginal_contribution = coalition_values[(*coalition[:player], True, *coalition[player + 1 :])] - value
            weight = 1 / (player_count * math.comb(player_count - 1, sum(coalition)))
            shapley_values[player] += weight * marginal_contribution
    return coalition_values[(False,) * player_count], shapley_values


def make_deep_tree_data(class_count):
    """Return interacting numbers with missing values, a category, and one with too many values for a bitset."""
    generator = np.random.default_rng(1)
    values = np.column_stack([generator.normal(size=(900, 4)), generator.integers(70, size=900), np.arange(900) % 300])
    target = values[:, 0] * values[:, 1] + values[:, 2] + values[:, 4] % 3 + values[:, 5] % 2
    target += generator.normal(size=900)
    values[:, :5][generator.random((900, 5)) < 0.1] = np.nan
    if class_count:
        target = np.digitize(target, [1, 2][: class_count - 1])
    weights = generator.uniform(0.1, 3, 900)
    return make_training_data(values, target, class_count, [0, 0, 0, 0, 70, 300], sample_weight=weights)


@pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values())
@pytest.mark.parametrize("spec", [{**FOREST, "n_estimators": 2, "max_leaf_nodes": 60}, {**BOOSTING, "n_estimators": 3}])
def test_tree_shap_matches_brute_force(spec, class_count):
    data = make_deep_tree_data(class_count)
    model = fit_from_spec(spec, data).model
    output_weights = np.array([0.3, -1.0, 2.0])[: data.output_count]
    column_indices = DEEP_TREE_COLUMNS.column_indices
    players = column_indices[model.features.get_source_columns()]
    bins = model.features.compute_bins(data.table.take(np.arange(3)), 1)
    base, shap_values = TreeShap(model, column_indices).compute_shap_values(bins, output_weights, 1)
    for row_bins, row_values in zip(bins.T, shap_values.T, strict=True):

        def compute_value(coalition, row_bins=row_bins):
            return compute_conditional_expectation(model, row_bins, coalition[players], output_weights)

        expected_base, expected_values = compute_shapley_values(compute_value, 5)
        assert base == pytest.approx(expected_base, abs=1e-10)
        assert row_values == pytest.approx(expected_values, abs=1e-10)


@pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values())
@pytest.mark.parametrize("kind", SPECS_BY_KIND)
def test_every_kind_sums_to_output_and_gives_zero_to_constant_columns(kind, class_count):
    data = make_mixed_dataset(150, class_count)
    explanations, predictions = explain_rows(fit_from_spec(SPECS_BY_KIND[kind], data).model, data, np.arange(4))
    assert sum_explanations(explanations) == pytest.approx(explanations.output_values, abs=1e-9)
    if explanations.scale != "log-odds" or class_count == 2:
        assert explanations.output_values == pytest.approx(convert_to_scale(predictions, explanations.scale))
    assert explanations.is_exact == (kind in ("tree", "random_forest", "extra_trees", "gradient_boosting", "search"))
    magnitudes = np.abs(explanations.contributions)
    assert magnitudes[:, 3:].max() < 1e-12 < magnitudes[:, 0].max()


@pytest.mark.parametrize(
    ("spec", "class_count", "scale", "is_exact"),
    [
        ({"kind": "voting", "estimators": [FOREST, BOOSTING], "weights": [1, 3]}, 0, "value", True),
        ({"kind": "voting", "estimators": [FOREST, TREE_SPEC], "voting": "soft"}, 3, "probability", True),
        ({"kind": "voting", "estimators": [LEAF_SPECS["tree"], TREE_SPEC], "voting": "hard"}, 3, "probability", True),
        ({"kind": "voting", "estimators": [FOREST, TREE_SPEC], "voting": "hard"}, 2, "probability", False),
        ({"kind": "voting", "estimators": [FOREST, BOOSTING], "voting": "soft"}, 2, "probability", False),
        (PARENT_SPEC_FACTORIES["bagging"](PARENT_SPEC_FACTORIES["voting"](BOOSTING)), 0, "value", True),
        ({**FOREST, "voting": "hard"}, 2, "probability", True),
        (STUMPS, 2, "log-odds", True),
        ({"kind": "adaboost", "n_estimators": 8}, 0, "value", False),
        (STACK, 0, "value", True),
        ({**STACK, "stack_method": "predict_proba"}, 2, "log-odds", True),
        ({**STACK, "passthrough": True}, 0, "value", False),
    ],
)
def test_only_sums_of_trees_are_exact(spec, class_count, scale, is_exact):
    data = make_mixed_dataset(200, class_count)
    explanations, predictions = explain_rows(fit_from_spec(spec, data).model, data, np.arange(20))
    assert (explanations.scale, explanations.is_exact) == (scale, is_exact)
    assert sum_explanations(explanations) == pytest.approx(convert_to_scale(predictions, scale), abs=1e-9)


@pytest.mark.parametrize("spec", [BOOSTING, STUMPS, {**STACK, "stack_method": "predict_proba"}])
@pytest.mark.parametrize("is_calibrated", [False, True])
def test_softmax_of_multiclass_outputs_equals_probabilities(spec, is_calibrated):
    data = make_mixed_dataset(200, 3)
    model = fit_from_spec(spec, data).model
    if is_calibrated:
        model = SigmoidCalibrator(model, 0.0, 0.7, np.array([0.2, -0.1, 0.4]))
    explainer = make_explainer(model, data)
    predictions = model.predict(data.table)
    by_class = [explainer.explain_rows(data.table, predictions, np.full(200, index)) for index in range(3)]
    odds = np.exp(list(map(sum_explanations, by_class)))
    assert all(explanations.is_exact for explanations in by_class)
    assert odds / odds.sum(axis=0) == pytest.approx(predictions.T)


def test_nonlinear_function_of_tree_sum_is_estimated():
    binary_data = make_mixed_dataset(200, 2)
    boosting = fit_from_spec(BOOSTING, binary_data).model
    probabilities = boosting.predict(binary_data.table)
    isotonic = IsotonicCalibrator.fit(boosting, probabilities, binary_data.class_indices, binary_data.sample_weight)
    count_data = replace(make_mixed_dataset(200, 3), class_names=())
    poisson = fit_from_spec({**BOOSTING, "loss": "poisson"}, count_data).model
    for model, data in ((isotonic, binary_data), (poisson, count_data)):
        explanations, predictions = explain_rows(model, data, np.arange(5))
        assert not explanations.is_exact
        assert sum_explanations(explanations) == pytest.approx(predictions.max(axis=1))


def test_permutation_estimate_is_close_to_brute_force():
    data = make_deep_tree_data(0)
    model = fit_from_spec({"kind": "voting", "estimators": [{**BOOSTING, "n_estimators": 40}, LINEAR_SPEC]}, data).model
    background = make_background(model, data, DEEP_TREE_COLUMNS, np.random.default_rng(0))
    explanations, _ = explain_rows(model, data, np.arange(5), DEEP_TREE_COLUMNS)
    for row_index, row in enumerate(data.table.values[:5]):

        def compute_value(coalition, row=row):
            values = np.where(coalition[DEEP_TREE_COLUMNS.column_indices], row, background)
            return model.predict(make_feature_matrix(values, data.table.category_counts)).mean()

        expected_base, expected_values = compute_shapley_values(compute_value, 5)
        assert explanations.base_values[row_index] == pytest.approx(expected_base)
        assert explanations.contributions[row_index] == pytest.approx(expected_values, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "class_count"), [*itertools.product(COMPOSITE_SPECS, (0, 2)), ("linear", 3), ("network", 3), ("vote", 3)]
)
def test_composite_estimate_sums_to_output_and_is_close_to_permutation_estimate(kind, class_count):
    data = make_mixed_dataset(200, class_count)
    model = fit_from_spec(COMPOSITE_SPECS[kind], data).model
    matrix = data.table.take(np.arange(30))
    background = make_background(model, data, FIVE_COLUMNS, np.random.default_rng(0))
    paths = PermutationPaths(make_feature_matrix(background, data.table.category_counts), FIVE_COLUMNS)
    bases, contributions = _make_composite_attributor(model, data.output_count, paths).compute_attributions(matrix)
    _, expected = PermutationExplainer(model, paths).compute_attributions(matrix)
    assert bases + contributions.sum(axis=1) == pytest.approx(model.predict(matrix), abs=1e-9)
    assert np.abs(contributions[:, 3:]).max() < 1e-12
    assert np.abs(contributions - expected).sum() < (1e-9 if kind == "linear" else 0.2) * np.abs(expected).sum()


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("spec", [MIXED_VOTE, STUMPS])
def test_composite_estimate_sums_to_output_when_training_lacks_first_class(spec, class_count):
    data = make_mixed_dataset(200, class_count)
    model = fit_from_spec(spec, data.take(data.class_indices > 0)).model
    paths = PermutationPaths(data.table.take(np.arange(8)), FIVE_COLUMNS)
    bases, contributions = _make_composite_attributor(model, class_count, paths).compute_attributions(data.table)
    assert bases + contributions.sum(axis=1) == pytest.approx(model.predict(data.table), abs=1e-9)


def test_deeplift_maps_missing_indicators_and_encodings_to_their_columns():
    data = make_deep_tree_data(2)
    model = fit_from_spec(LINEAR_SPEC, data).model
    paths = PermutationPaths(data.table.take(np.arange(8)), DEEP_TREE_COLUMNS)
    matrix = data.table.take(np.arange(8, 40))
    _, actual = _make_composite_attributor(model, 2, paths).compute_attributions(matrix)
    _, expected = PermutationExplainer(model, paths).compute_attributions(matrix)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("spec", [{**FOREST, "n_estimators": 60}, LINEAR_SPEC, MIXED_VOTE])
def test_explanation_is_independent_of_batch_and_thread_count(spec):
    data = make_mixed_dataset(200, 3)
    model = fit_from_spec(spec, data).model
    batch, _ = explain_rows(model, data, np.arange(200), thread_count=2)
    for row_index in (0, 64, 199):
        single, _ = explain_rows(model, data, [row_index])
        assert single.contributions[0].tolist() == batch.contributions[row_index].tolist()


def test_very_deep_tree_is_explained_exactly():
    data = make_training_data(np.eye(300), 1.05 ** np.arange(300))
    explanations, predictions = explain_rows(fit_from_spec(TREE_SPEC, data).model, data, [0, 150, 299])
    assert explanations.is_exact
    assert sum_explanations(explanations) == pytest.approx(predictions[:, 0], abs=1e-5)


@pytest.mark.parametrize("row_count", [1, 3, 70])
def test_trees_of_different_depths_share_traversal_state_safely(row_count):
    data = make_training_data(np.random.default_rng(0).normal(size=(70, 9)), 1.0 * (np.arange(70) < 3))
    model = fit_from_spec({"kind": "extra_trees", "bootstrap": True}, data).model
    explanations, predictions = explain_rows(model, data, np.arange(row_count))
    assert sum_explanations(explanations) == pytest.approx(predictions[:, 0], abs=1e-12)


def test_row_limit_is_inversely_proportional_to_model_size():
    data = make_mixed_dataset(2000, 0)
    small = make_explainer(fit_from_spec({**FOREST, "n_estimators": 5}, data).model, data)
    large = make_explainer(fit_from_spec({**FOREST, "n_estimators": 50}, data).model, data)
    assert large.max_row_count == pytest.approx(small.max_row_count / 10, rel=0.2)
    large.check_row_count(large.max_row_count)
    with pytest.raises(InputError, match=f"{large.max_row_count:,} rows"):
        large.check_row_count(large.max_row_count + 1)
