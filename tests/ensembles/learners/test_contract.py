"""The learner contract, tested for every kind, alone and nested in every parent kind."""

import json
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from ensemblery.ensembles.core.data import FeatureMatrix
from ensemblery.ensembles.model_selection.metrics import compute_primary_metric
from ensemblery.ensembles.serialization import model_file
from ensemblery.ensembles.specs import Spec
from support.learning import (
    DEGENERATE_DATASETS,
    LEAF_SPECS,
    LINEAR_SPEC,
    PARENT_SPEC_FACTORIES,
    SPECS_BY_KIND,
    TASK_CLASS_COUNTS,
    assert_valid_predictions,
    fit_from_spec,
    make_feature_matrix,
    make_mixed_dataset,
    make_training_data,
    resolve_spec_for_data,
    train_from_spec,
)

NESTED_SPEC_FACTORIES = {
    **PARENT_SPEC_FACTORIES,
    "final": lambda child: {
        "kind": "stacking",
        "estimators": [LINEAR_SPEC],
        "final_estimator": child,
        "passthrough": True,
        "cv": 2,
    },
}
NESTED_SPECS = {
    f"{child} in {parent}": make_parent(SPECS_BY_KIND[child])
    for parent, make_parent in NESTED_SPEC_FACTORIES.items()
    for child in SPECS_BY_KIND
}
SPECS = SPECS_BY_KIND | NESTED_SPECS
parametrize_kinds = pytest.mark.parametrize("spec", SPECS_BY_KIND.values(), ids=SPECS_BY_KIND)
parametrize_tasks = pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values(), ids=TASK_CLASS_COUNTS)
parametrize_specs = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


def test_contract_covers_every_kind():
    """`auto` depends on the clock, so it is tested separately."""
    assert {*SPECS_BY_KIND, "auto"} == {member.model_fields["kind"].default for member in get_args(get_args(Spec)[0])}


@parametrize_specs
@parametrize_tasks
def test_learns_mixed_table_deterministically_and_serializes(spec, class_count):
    data = make_mixed_dataset(150, class_count)
    test_data = make_mixed_dataset(200, class_count, seed=1)
    progress = []
    result = fit_from_spec(spec, data, seed=3, on_progress=progress.append)
    predictions = result.model.predict(test_data.table)

    assert_valid_predictions(predictions, 200, class_count)
    min_score = {0: 0.5, 2: 0.7, 3: 0.55}[class_count]
    assert compute_primary_metric(test_data.target, predictions, test_data.sample_weight, class_count) > min_score
    assert sum(progress) == pytest.approx(1)
    assert min(progress) >= 0
    json.dumps(result.details, allow_nan=False)

    serialized = model_file.dump_document({"model": result.model})
    threaded_model = fit_from_spec(spec, make_mixed_dataset(150, class_count), seed=3, thread_count=3).model
    assert model_file.dump_document({"model": threaded_model}) == serialized
    loaded = model_file.load_document(serialized)["model"]
    np.testing.assert_array_equal(loaded.predict(test_data.table, thread_count=2), predictions)
    for row_indices in ([0], [77], [199, 5, 5]):
        np.testing.assert_array_equal(loaded.predict(test_data.table.take(row_indices)), predictions[row_indices])

    extreme_rows = [[np.nan] * 5, [1e300, 4, -1e300, 0, 1]]  # category 4 is unseen
    extreme_matrix = make_feature_matrix(extreme_rows, data.table.category_counts)
    assert_valid_predictions(loaded.predict(extreme_matrix), 2, class_count)


@parametrize_specs
def test_random_labels_score_at_chance_and_absent_class_is_never_predicted(spec):
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 2], 700)
    labels[0] = 3  # class 3 has one row, and class 1 has none
    data = make_training_data(rng.normal(size=(700, 4)), labels, class_count=4)
    predictions = fit_from_spec(spec, data.take(np.arange(100))).model.predict(data.table.take(np.arange(100, 700)))
    assert_valid_predictions(predictions, 600, 4)
    assert predictions[:, 1].max() < 1e-3
    assert 0.4 < np.mean(predictions.argmax(axis=1) == labels[100:]) < 0.58


@parametrize_kinds
def test_reported_score_is_at_chance_on_random_labels(spec):
    rng = np.random.default_rng(1)
    data = make_training_data(rng.normal(size=(400, 5)), rng.integers(2, size=400), class_count=2)
    assert 0.38 < train_from_spec(spec, data).metrics["roc_auc"] < 0.62


@parametrize_kinds
@parametrize_tasks
def test_importances_identify_informative_columns(spec, class_count):
    columns = ["number", "category", "noise", "constant", "empty"]
    importances = train_from_spec(spec, make_mixed_dataset(200, class_count), columns).feature_importances
    assert sum(importances.values()) == pytest.approx(1)
    assert importances["number"] > importances["noise"]
    assert importances["number"] + importances["category"] > 0.7
    assert importances["constant"] == importances["empty"] == 0


@parametrize_kinds
@parametrize_tasks
def test_sample_weights_resolve_conflicting_rows(spec, class_count):
    values = np.tile(np.repeat(np.linspace(-1, 1, 40), 2), 2)
    is_even_row = np.arange(160) % 2 == 0
    target = np.where(is_even_row, values > 0, values <= 0).astype(float)
    for weight, expected in ((np.where(is_even_row, 20, 1), [0, 1]), (np.where(is_even_row, 1, 20), [1, 0])):
        model = fit_from_spec(spec, make_training_data(values, target, class_count, sample_weight=weight)).model
        predictions = model.predict(make_feature_matrix([-0.8, 0.8]))
        assert (predictions[:, 1 if class_count else 0] > 0.5).tolist() == expected


@parametrize_kinds
@parametrize_tasks
def test_zero_weight_row_has_no_effect(spec, class_count):
    data = make_mixed_dataset(100, class_count)
    weight = (np.arange(100) % 5 > 0).astype(float)
    perturbed_data = replace(data, target=np.where(weight, data.target, 0 if class_count else 1e9))
    first, second = (
        fit_from_spec(spec, variant.with_sample_weight(weight)).model.predict(data.table)
        for variant in (data, perturbed_data)
    )
    np.testing.assert_array_equal(first, second)


@parametrize_kinds
def test_model_reads_only_selected_columns(spec):
    data = replace(make_mixed_dataset(100, 2), column_indices=np.array([1, 2]))
    model = fit_from_spec(spec, data).model
    modified_values = data.table.values.copy()
    modified_values[:, 0] = 200 - modified_values[:, 0]
    modified_matrix = FeatureMatrix(modified_values, data.table.category_counts)
    np.testing.assert_array_equal(model.predict(modified_matrix), model.predict(data.table))


@parametrize_kinds
def test_memory_order_and_float32_do_not_affect_predictions(spec):
    data = make_mixed_dataset(100, 3)
    float32_values = data.table.values.astype(np.float32)
    tables = [
        FeatureMatrix(values, data.table.category_counts)
        for values in (np.asfortranarray(float32_values), float32_values.astype(float))
    ]
    first, second = (fit_from_spec(spec, replace(data, table=table)).model.predict(table) for table in tables)
    np.testing.assert_allclose(first, second, atol=1e-9)


@parametrize_kinds
def test_empty_input_returns_empty_predictions(spec):
    data = make_mixed_dataset(60, 3)
    assert fit_from_spec(spec, data).model.predict(data.table.take(np.arange(0))).shape == (0, 3)


@parametrize_kinds
@pytest.mark.parametrize("make_data", DEGENERATE_DATASETS.values(), ids=DEGENERATE_DATASETS)
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_degenerate_tables_train(spec, make_data):
    data = make_data()
    result = train_from_spec(spec, data)
    assert_valid_predictions(result.model.predict(data.table), len(data), len(data.class_names))
    assert result.metrics is not None or [warning.code for warning in result.warnings] == ["not_evaluated"]
    json.dumps([result.metrics, result.oob_curve, result.feature_importances, result.details], allow_nan=False)


@pytest.mark.parametrize("spec", LEAF_SPECS.values(), ids=LEAF_SPECS)
def test_high_cardinality_category_is_learned_without_leakage(spec):
    rng = np.random.default_rng(0)
    codes, noise = rng.integers(300, size=2400), rng.integers(1200, size=2400)
    data = make_training_data(
        np.column_stack([codes, noise]), rng.integers(2, size=300)[codes], 2, category_counts=[300, 1200]
    )
    assert train_from_spec(spec, data, method="holdout").metrics["accuracy"] > 0.85


@parametrize_specs
def test_resolving_a_spec_is_idempotent(spec):
    for class_count in (0, 3):
        data = make_mixed_dataset(50, class_count)
        first = resolve_spec_for_data(spec, data)
        assert resolve_spec_for_data(json.loads(first.model_dump_json()), data) == first


@parametrize_kinds
def test_progress_callback_error_stops_fit(spec):
    def cancel_fit(fraction):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        fit_from_spec(spec, make_mixed_dataset(60, 2), thread_count=2, on_progress=cancel_fit)
