import json

import numpy as np
import pytest
from ensemblery.analysis.evaluation.options import Evaluation
from ensemblery.analysis.members.member_report import build_member_report
from ensemblery.analysis.training import train_and_evaluate
from ensemblery.ensembles.core.context import FitContext
from support.learning import (
    KNN_SPEC,
    LEAF_SPECS,
    LINEAR_SPEC,
    PARENT_SPEC_FACTORIES,
    SPECS_BY_KIND,
    TASK_CLASS_COUNTS,
    TREE_SPEC,
    make_mixed_dataset,
    make_training_data,
    resolve_spec_for_data,
)

FOREST = LEAF_SPECS["random_forest"]
BOOSTING = LEAF_SPECS["gradient_boosting"]
STUMP = {**TREE_SPEC, "max_depth": 1}
KINDS_WITH_CURVE = ("bagging", "adaboost", "random_forest", "extra_trees", "gradient_boosting")


def train_with_analysis(spec, data, **evaluation):
    spec = resolve_spec_for_data(spec, data)
    return train_and_evaluate(spec, data, FitContext(), Evaluation(**evaluation), full_analysis=True)


def build_report(result, metric=None, full_held_out=None):
    sample = result.held_out.take(result.member_sample_indices)
    metric = metric or ("roc_auc" if sample.class_count else "r2")
    return build_member_report(sample, result.member_predictions, result.baseline_prediction, metric, full_held_out)


@pytest.fixture(scope="module")
def quadratic_data():
    generator = np.random.default_rng(0)
    values = generator.uniform(-2, 2, (600, 3))
    return make_training_data(values, values[:, 0] ** 2 + values[:, 1] + generator.normal(0, 0.3, 600))


@pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values())
@pytest.mark.parametrize("kind", SPECS_BY_KIND)
def test_every_kind_has_report_and_permutation_importances(kind, class_count):
    data = make_mixed_dataset(120, class_count).with_sample_weight(1.0 + np.arange(120) % 3)
    result = train_with_analysis(SPECS_BY_KIND[kind], data)
    report = build_report(result)
    json.dumps(report, allow_nan=False)
    assert bool(report["members"]) == (kind in (*PARENT_SPEC_FACTORIES, "random_forest", "extra_trees"))
    assert bool(report["curve"]) == (kind in KINDS_WITH_CURVE)
    if report["curve"]:
        assert report["curve"][-1]["score"] == pytest.approx(result.metrics["accuracy" if class_count else "r2"])
        assert report["curve"][-1]["loss"] == pytest.approx(result.metrics["brier" if class_count else "rmse"])
    importances = result.permutation_importances
    assert importances["x3"] == importances["x4"] == 0 < importances["x0"]


@pytest.mark.parametrize("spec", [FOREST, BOOSTING, SPECS_BY_KIND["bagging"]])
def test_curve_point_equals_score_of_smaller_ensemble(spec, quadratic_data):
    curve = build_report(train_with_analysis({**spec, "n_estimators": 10}, quadratic_data, method="cv"))["curve"]
    expected = train_with_analysis({**spec, "n_estimators": 3}, quadratic_data, method="cv").metrics
    assert [point["n_estimators"] for point in curve] == [1, 2, 3, 5, 7, 10]
    assert curve[2]["loss"] == pytest.approx(expected["rmse"])


def test_leave_out_score_equals_score_of_vote_without_member(quadratic_data):
    full_spec = {"kind": "voting", "estimators": [KNN_SPEC, STUMP, LINEAR_SPEC], "weights": [3, 1, 2]}
    reduced_spec = {"kind": "voting", "estimators": [KNN_SPEC, STUMP], "weights": [3, 1]}
    report = build_report(train_with_analysis(full_spec, quadratic_data), "rmse")
    expected_rmse = train_with_analysis(reduced_spec, quadratic_data).metrics["rmse"]
    linear_member = report["members"][2]
    assert report["leave_out_method"] == "exact"
    assert linear_member["weight"] == pytest.approx(1 / 3)
    assert linear_member["score_without"] == pytest.approx(expected_rmse)
    assert linear_member["leave_out_effect"] == pytest.approx(expected_rmse - report["ensemble"]["rmse"])
    assert report["gain"]["over"] == "knn"
    assert report["gain"]["low"] < report["gain"]["value"] < report["gain"]["high"] < 0
    assert "worse" in report["verdict"]


def test_redundant_stack_members_have_no_leave_out_effect(quadratic_data):
    members = [KNN_SPEC, {**LINEAR_SPEC, "name": "first"}, {**LINEAR_SPEC, "name": "second"}]
    report = build_report(train_with_analysis({"kind": "stacking", "estimators": members, "cv": 2}, quadratic_data))
    assert report["leave_out_method"] == "reweighted"
    assert [member["leave_out_effect"] for member in report["members"]] == pytest.approx([0.45, 0, 0], abs=0.1)
    assert report["overlap"]["error_correlation"][1][2] == pytest.approx(1)


def test_overlap_is_jaccard_index_and_correlation_of_member_errors():
    result = train_with_analysis({"kind": "voting", "estimators": [KNN_SPEC, STUMP]}, make_mixed_dataset(300, 3))
    overlap = build_report(result)["overlap"]
    labels = result.held_out.labels
    predictions = np.array(list(result.held_out.member_predictions.values()))
    is_wrong = predictions.argmax(axis=2) != labels
    assert overlap["shared_errors"][0][1] == pytest.approx(is_wrong.all(axis=0).sum() / is_wrong.any(axis=0).sum())
    assert overlap["mean_correlation"] == pytest.approx(np.corrcoef(predictions[:, np.arange(300), labels])[0, 1])


@pytest.mark.parametrize(
    "spec", [{**FOREST, "n_estimators": 60}, {"kind": "bagging", "estimator": {**KNN_SPEC, "n_neighbors": 1}}]
)
def test_bagged_members_are_scored_only_on_out_of_bag_rows(spec):
    generator = np.random.default_rng(0)
    data = make_training_data(generator.normal(size=(600, 3)), generator.integers(2, size=600), 2)
    result = train_with_analysis(spec, data)
    members = build_report(result)["members"]
    assert result.metrics["method"] == "oob"
    assert all(170 < member["rows"] < 270 for member in members)
    assert np.mean([member["metrics"]["accuracy"] for member in members]) < 0.58
    assert max(result.loss_increases.values()) < 0.3


def test_forest_outperforms_best_tree_and_noise_column_has_no_permutation_importance(quadratic_data):
    result = train_with_analysis({**FOREST, "n_estimators": 60}, quadratic_data)
    report = build_report(result)
    assert (report["n_members"], len(report["members"]), report["leave_out_method"]) == (60, 20, None)
    assert report["gain"]["low"] > 0
    assert result.permutation_importances["x2"] < 0.005 < result.feature_importances["x2"]
    # Permuting an additive term adds twice its variance to the squared error.
    assert result.loss_increases["x1"] == pytest.approx(2 * (4 / 3) / quadratic_data.target.var(), rel=0.15)


def test_leave_out_score_applies_sharpness():
    data = make_mixed_dataset(200, 3)
    vote = {"kind": "voting", "voting": "soft", "sharpness": 2}
    full = train_with_analysis({**vote, "estimators": [KNN_SPEC, LINEAR_SPEC, STUMP]}, data)
    reduced = train_with_analysis({**vote, "estimators": [KNN_SPEC, LINEAR_SPEC]}, data)
    assert build_report(full, "brier")["members"][2]["score_without"] == pytest.approx(reduced.metrics["brier"])


def test_auto_report_uses_its_internal_splits():
    result = train_with_analysis({"kind": "auto", "time_limit": 1}, make_mixed_dataset(200, 2))
    members = build_report(result)["members"]
    assert [member["name"] for member in members] == list(result.spec.member_names)
    assert all(member["beats_baseline"] for member in members)
    assert max(result.permutation_importances, key=result.permutation_importances.get) == "x0"


def test_report_from_sample_gives_score_on_all_rows():
    result = train_with_analysis({"kind": "random_forest", "n_estimators": 8}, make_mixed_dataset(6000, 2))
    report = build_report(result, "accuracy", result.held_out)
    assert len(result.member_sample_indices) < report["rows"] == result.metrics["rows"]
    assert report["ensemble"]["accuracy"] == result.metrics["accuracy"]
    for member in report["members"]:
        assert member["score_without"] + member["leave_out_effect"] == pytest.approx(result.metrics["accuracy"])


def test_target_encoding_does_not_leak_into_out_of_bag_analysis():
    generator = np.random.default_rng(0)
    categories = generator.integers(800, size=2000)
    numbers = generator.normal(size=2000)
    target = generator.normal(size=800)[categories] + numbers + generator.normal(size=2000)
    data = make_training_data(np.column_stack([numbers, categories]), target, category_counts=[0, 800])
    result = train_with_analysis({"kind": "random_forest", "n_estimators": 30, "min_samples_leaf": 10}, data)
    assert build_report(result)["gain"]["value"] > 0
    assert 0.2 < result.loss_increases["x1"] < 0.7 * result.loss_increases["x0"]
