from dataclasses import replace

import numpy as np
import pytest
from ensemblery.analysis.evaluation.options import Evaluation
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.serialization import model_file
from ensemblery.ensembles.specs import Shape
from ensemblery.errors import InputError
from sklearn.linear_model import LinearRegression
from support.learning import (
    KNN_SPEC,
    LINEAR_SPEC,
    TREE_SPEC,
    fit_from_spec,
    make_mixed_dataset,
    make_training_data,
    resolve_spec_for_data,
    train_from_spec,
)

FOREST = {"kind": "random_forest", "n_estimators": 30}
PASTING = {"kind": "bagging", "bootstrap": False, "n_estimators": 5}
VOTING = {"kind": "voting", "estimators": [LINEAR_SPEC, TREE_SPEC]}


def make_binary_data(row_count, positive_count, **fields):
    return make_training_data(np.zeros(row_count), np.arange(row_count) < positive_count, 2, **fields)


@pytest.mark.parametrize(
    ("spec", "data", "method"),
    [
        (FOREST, make_binary_data(100, 50), "oob"),
        ({**PASTING, "max_samples": 0.5}, make_binary_data(100, 50), "oob"),
        ({**PASTING, "max_samples": 0.98}, make_binary_data(100, 50), "cv"),
        ({**FOREST, "n_estimators": 1}, make_binary_data(100, 50), "cv"),
        ({"kind": "extra_trees"}, make_binary_data(100, 50), "cv"),
        (FOREST, make_binary_data(100, 50, times=np.arange(100.0)), "cv"),
        (LINEAR_SPEC, make_binary_data(20_000, 5000), "holdout"),
        (LINEAR_SPEC, make_binary_data(20_000, 60), "cv"),
        (LINEAR_SPEC, make_binary_data(20_000, 5000, groups=np.arange(20_000) % 12), "cv"),
    ],
)
def test_auto_method_scores_enough_rows(spec, data, method):
    assert Evaluation().resolve_method(resolve_spec_for_data(spec, data), data) == method


@pytest.mark.parametrize(
    ("spec", "evaluation", "message"),
    [
        (LINEAR_SPEC, {"method": "oob"}, "Only a forest or bagging"),
        (PASTING, {"method": "oob"}, "that samples rows"),
        (FOREST, {"method": "oob", "time": "day"}, "With `time`"),
        (FOREST, {"method": "holdout", "folds": 3}, "is for the method 'cv'"),
        (FOREST, {"folds": 3, "holdout": 0.5}, "not both"),
    ],
)
def test_invalid_evaluation_is_rejected(spec, evaluation, message):
    with pytest.raises(InputError, match=message):
        Evaluation(**evaluation).check_spec(
            resolve_spec_for_data(spec, make_binary_data(100, 50)), Shape(100, 1, ("0", "1"))
        )


def test_held_out_predictions_come_from_models_fitted_without_their_fold():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(60, 3))
    target = generator.normal(size=60)
    weights = generator.integers(4, size=60)
    result = train_from_spec(LINEAR_SPEC, make_training_data(values, target, sample_weight=weights), folds=3)
    held_out = result.held_out
    assert held_out.row_indices.tolist() == np.flatnonzero(weights).tolist()
    for fold_index in range(3):
        is_test = held_out.fold_indices == fold_index
        train_indices = held_out.row_indices[~is_test]
        reference = LinearRegression().fit(values[train_indices], target[train_indices], weights[train_indices])
        np.testing.assert_allclose(
            held_out.predictions[is_test, 0], reference.predict(values[held_out.row_indices[is_test]])
        )
    errors = np.abs(held_out.predictions[:, 0] - target[held_out.row_indices])
    assert result.metrics["mae"] == pytest.approx(np.average(errors, weights=weights[held_out.row_indices]))
    assert [result.metrics[key] for key in ("method", "folds", "rows")] == ["cv", 3, len(held_out.row_indices)]


def test_held_out_member_predictions_survive_serialization():
    document = {"held_out": train_from_spec(VOTING, make_mixed_dataset(80, 3)).held_out}
    held_out = model_file.load_document(model_file.dump_document(document))["held_out"]
    members = held_out.member_predictions
    np.testing.assert_allclose((members["linear"] + members["tree"]) / 2, held_out.predictions)


@pytest.mark.parametrize("method", ["oob", "cv", "holdout", "none"])
def test_final_model_uses_all_rows_for_every_method(method):
    data = make_mixed_dataset(80, 2)
    progress = []
    context = FitContext(seed=5, thread_count=2, on_progress=progress.append)
    result = train_from_spec(FOREST, data, context=context, method=method)
    expected = fit_from_spec(FOREST, data, seed=5).model.predict(data.table)
    np.testing.assert_array_equal(result.model.predict(data.table), expected)
    assert (result.metrics and result.metrics["rows"]) == {"oob": 80, "cv": 80, "holdout": 16, "none": None}[method]
    assert (result.oob_row_count, result.importance_method) == (80, "impurity")
    assert sum(progress) == pytest.approx(1)


def test_results_are_independent_of_thread_count():
    serial = train_from_spec(VOTING, make_mixed_dataset(80, 3), context=FitContext(thread_count=1))
    parallel = train_from_spec(VOTING, make_mixed_dataset(80, 3), context=FitContext(thread_count=4))
    assert serial.metrics == parallel.metrics
    assert serial.feature_importances == parallel.feature_importances


def test_baseline_predicts_class_frequencies():
    baseline = train_from_spec(LINEAR_SPEC, make_binary_data(100, 20)).metrics["baseline"]
    assert [baseline[name] for name in ("accuracy", "roc_auc", "brier")] == pytest.approx([0.8, 0.5, 0.16])


def test_rows_in_every_bag_are_not_scored():
    result = train_from_spec({**FOREST, "n_estimators": 3}, make_training_data(np.arange(100), 1000 + np.arange(100)))
    assert 55 < result.oob_row_count < 90
    assert result.oob_score > 0.95
    assert result.held_out is result.out_of_bag
    assert result.oob_curve[-1] == {
        "n_estimators": 3,
        "score": pytest.approx(result.metrics["r2"]),
        "loss": pytest.approx(result.metrics["rmse"]),
        "rows": result.oob_row_count,
    }
    assert result.oob_curve[0]["rows"] < result.oob_row_count


@pytest.mark.parametrize(
    ("spec", "method"),
    [(FOREST, "oob"), ({"kind": "bagging", "estimator": KNN_SPEC}, "oob"), (KNN_SPEC, "cv"), (TREE_SPEC, "holdout")],
)
def test_groups_prevent_leakage_from_duplicate_rows(spec, method):
    generator = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), 6)
    data = make_training_data(generator.normal(size=(300, 4))[groups], generator.integers(2, size=300)[groups], 2)
    assert train_from_spec(spec, data, method=method).metrics["accuracy"] > 0.85
    assert train_from_spec(spec, replace(data, groups=groups), method=method).metrics["accuracy"] < 0.66


def test_time_splits_prevent_leakage_from_trend():
    times = np.arange(300.0)
    random_walk = make_training_data(times, np.random.default_rng(0).normal(size=300).cumsum())
    shuffled = train_from_spec(FOREST, random_walk).metrics
    forward = train_from_spec(FOREST, replace(random_walk, times=times)).metrics
    assert (forward["method"], forward["rows"]) == ("cv", 250)
    assert forward["rmse"] > 3 * shuffled["rmse"]


@pytest.mark.parametrize(("spec", "method"), [(LINEAR_SPEC, "permutation"), (FOREST, "impurity")])
def test_importances_sum_features_of_one_column(spec, method):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(400, 3))
    result = train_from_spec(spec, make_training_data(values, values.sum(axis=1)), ["date", "other", "date"])
    assert result.importance_method == method
    assert result.feature_importances == pytest.approx({"date": 2 / 3, "other": 1 / 3}, abs=0.08)


def test_memorized_column_has_low_permutation_importance():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(1000, 2))
    data = make_training_data(values, values[:, 0] + generator.normal(size=1000))
    assert train_from_spec({**KNN_SPEC, "n_neighbors": 1}, data).feature_importances["x1"] < 0.15


def test_permutation_finds_relevant_columns_of_wide_table():
    values = np.random.default_rng(0).normal(size=(700, 450))
    data = make_training_data(values, values[:, 7] + values[:, 400])
    importances = train_from_spec(LINEAR_SPEC, data, method="holdout").feature_importances
    assert importances["x7"] + importances["x400"] == pytest.approx(1)
    assert min(importances["x7"], importances["x400"]) > 0.2


def test_method_none_gives_no_metrics_or_importances():
    result = train_from_spec(LINEAR_SPEC, make_mixed_dataset(50, 2), method="none")
    assert result.metrics is result.held_out is result.feature_importances is result.importance_method is None
    assert result.warnings == []


def test_small_test_set_has_warning():
    result = train_from_spec(LINEAR_SPEC, make_mixed_dataset(12, 0))
    assert [warning.code for warning in result.warnings] == ["few_rows_scored"]


def test_auto_method_subsamples_large_table_with_warning():
    generator = np.random.default_rng(0)
    values = generator.normal(size=600_000)
    data = make_training_data(values, values + generator.normal(size=len(values)))
    auto = train_from_spec(LINEAR_SPEC, data)
    explicit = train_from_spec(LINEAR_SPEC, data, method="holdout")
    assert auto.metrics["trained_rows"] == pytest.approx(200_000, rel=0.01)
    assert [warning.code for warning in auto.warnings] == ["scored_on_sample"]
    assert (explicit.metrics["trained_rows"], explicit.warnings) == (480_000, [])
    assert np.array_equal(auto.held_out.row_indices, explicit.held_out.row_indices)
    matrix = data.table.take(np.arange(9))
    assert np.array_equal(auto.model.predict(matrix), explicit.model.predict(matrix))


def test_table_with_rare_class_is_not_subsampled():
    assert Evaluation().get_training_fraction(make_binary_data(800_000, 400_000)) == 0.25
    assert Evaluation().get_training_fraction(make_binary_data(800_000, 3000)) == 1


def test_class_in_every_bag_is_scored_by_cross_validation():
    values = np.random.default_rng(0).normal(size=(400, 2))
    data = make_training_data(values, values[:, 0] > 1.8, 2)
    result = train_from_spec({"kind": "random_forest", "n_estimators": 10, "class_weight": "balanced"}, data)
    assert (result.metrics["method"], result.metrics["rows"], result.oob_score) == ("cv", 400, None)
