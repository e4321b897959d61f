"""The fake clock advances by one tick at each read, so these tests do not depend on the machine's speed."""

import itertools
import json

import numpy as np
import pytest
from ensemblery.ensembles.automl import timing
from ensemblery.ensembles.automl.ensemble_selection import EnsembleWeights, cross_fit_predictions
from ensemblery.ensembles.automl.validation_plan import ThroughputEstimate
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.model_selection.metrics import compute_primary_metric
from ensemblery.ensembles.serialization import model_file
from support.learning import (
    DEGENERATE_DATASETS,
    LINEAR_SPEC,
    TASK_CLASS_COUNTS,
    assert_valid_predictions,
    fit_from_spec,
    make_mixed_dataset,
    make_training_data,
    train_from_spec,
)

TICK_SECONDS = 0.001


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    ticks = itertools.count()

    def read_clock():
        return next(ticks) * TICK_SECONDS

    monkeypatch.setattr(timing, "monotonic", read_clock)
    monkeypatch.setattr(timing, "thread_time", read_clock)
    return read_clock


def make_auto_spec(seconds):
    return {"kind": "auto", "time_limit": seconds}


def compute_score(data, predictions):
    return compute_primary_metric(data.target, predictions, data.sample_weight, len(data.class_names))


@pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values(), ids=TASK_CLASS_COUNTS)
def test_model_serializes_and_selected_spec_reproduces_its_score(class_count, clock):
    data = make_mixed_dataset(300, class_count)
    test_data = make_mixed_dataset(1000, class_count, seed=1)
    progress = []
    result = fit_from_spec(make_auto_spec(6), data, on_progress=progress.append)
    assert 3 < clock() < 6 * 1.1
    assert (sum(progress), min(progress)) == (pytest.approx(1), 0)
    assert len({candidate["spec"]["kind"] for candidate in result.details["candidates"]}) >= 2

    loaded_model = model_file.load_document(model_file.dump_document({"model": result.model}))["model"]
    refitted_model = fit_from_spec(json.loads(result.selected_spec.model_dump_json()), data).model
    score = compute_score(test_data, loaded_model.predict(test_data.table))
    assert score > 0.88
    assert compute_score(test_data, refitted_model.predict(test_data.table)) == pytest.approx(score, abs=0.03)
    member_names = set(result.selected_spec.member_names)
    assert set(result.model.predict_members(test_data.table)) == member_names
    assert set(result.predict_out_of_fold(FitContext()).member_predictions) == member_names


def test_evaluation_stays_within_time_limit_and_scores_noise_at_chance(clock):
    rng = np.random.default_rng(0)
    data = make_training_data(rng.normal(size=(600, 8)), rng.integers(2, size=600), class_count=2)
    result = train_from_spec(make_auto_spec(5), data)
    assert clock() < 5
    assert 0.38 < result.metrics["roc_auc"] < 0.6
    assert result.metrics["log_loss"] > 0.98 * result.metrics["baseline"]["log_loss"]
    json.dumps([result.metrics, result.details, result.feature_importances], allow_nan=False)


def test_time_limit_covers_evaluation_folds(clock):
    spec = {"kind": "voting", "estimators": [make_auto_spec(3), LINEAR_SPEC]}
    result = train_from_spec(spec, make_mixed_dataset(200, 2), folds=3)
    assert clock() < 3 * 1.1
    assert (result.metrics["folds"], result.metrics["rows"]) == (3, 200)


@pytest.mark.parametrize("policy", ["groups", "times"])
def test_splits_respect_groups_and_times(policy):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 4)
    values = rng.normal(size=(150, 4))[groups]
    target = rng.normal(size=150)[groups]
    data = make_training_data(values, target, **{policy: groups if policy == "groups" else groups.astype(float)})
    assert train_from_spec(make_auto_spec(3), data).metrics["r2"] < 0.1


def test_final_model_includes_latest_rows():
    times = np.arange(600.0)
    data = make_training_data(times, np.where(times > 540, 10, 0) + np.sin(times / 40), times=times)
    assert fit_from_spec(make_auto_spec(6), data).model.predict(data.table)[-20:].mean() > 5


def test_table_too_large_for_time_limit_is_sampled(monkeypatch):
    monkeypatch.setattr(ThroughputEstimate, "from_pilot_run", lambda *_: ThroughputEstimate(0, 1e-5, 1))
    data = make_mixed_dataset(20_000, 3)
    result = fit_from_spec(make_auto_spec(2), data)
    assert result.details["rows_used"] < 2000
    out_of_fold = result.predict_out_of_fold(FitContext())
    assert compute_score(data.take(out_of_fold.row_indices), out_of_fold.predictions) > 0.85
    assert not np.intersect1d(*out_of_fold.splits[0]).size


@pytest.mark.parametrize("make_data", DEGENERATE_DATASETS.values(), ids=DEGENERATE_DATASETS)
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_degenerate_tables_train(make_data):
    data = make_data()
    result = train_from_spec(make_auto_spec(2), data)
    assert_valid_predictions(result.model.predict(data.table), len(data), len(data.class_names))
    json.dumps([result.metrics, result.details, result.spec.model_dump()], allow_nan=False)


def test_progress_callback_error_stops_search_immediately(clock):
    def cancel_fit(fraction):
        if clock() > 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fit_from_spec(make_auto_spec(1000), make_mixed_dataset(300, 2), thread_count=2, on_progress=cancel_fit)
    assert clock() < 2.1


def test_ensemble_weights_are_proportional_to_precision():
    rng = np.random.default_rng(0)
    data = make_training_data(np.zeros(20_000), rng.normal(size=20_000))
    predictions = [data.target[:, None] + rng.normal(0, std, (20_000, 1)) for std in (1, 2, 30)]
    np.testing.assert_allclose(EnsembleWeights.fit(predictions, data).weights, [0.8, 0.2, 0], atol=0.02)


def test_cross_fitting_removes_selection_bias():
    rng = np.random.default_rng(0)
    data = make_training_data(np.zeros(60), np.arange(60) % 2, class_count=2)
    folds = np.array_split(np.arange(60), 6)
    in_sample_scores = []
    cross_fitted_scores = []
    for _ in range(8):
        predictions = [rng.dirichlet([1, 1], 60) for _ in range(40)]
        ensemble = EnsembleWeights.fit(predictions, data)
        in_sample_scores.append(compute_score(data, ensemble.combine_predictions(predictions)))
        cross_fitted_scores.append(compute_score(data, cross_fit_predictions(predictions, data, folds)))
    assert np.mean(in_sample_scores) > 0.65
    assert np.mean(cross_fitted_scores) == pytest.approx(0.5, abs=0.07)


def test_only_underconfident_probabilities_are_sharpened():
    rng = np.random.default_rng(0)
    odds = np.exp(rng.normal(0, 2, 3000))
    data = make_training_data(np.zeros(3000), rng.random(3000) < odds / (1 + odds), class_count=2)
    calibrated, underconfident = (
        np.column_stack([1 / (1 + predicted_odds), predicted_odds / (1 + predicted_odds)])
        for predicted_odds in (odds, odds ** (1 / 1.5))
    )
    assert EnsembleWeights.fit([calibrated], data).sharpness is None
    assert EnsembleWeights.fit([underconfident], data).sharpness == pytest.approx(1.5, abs=0.2)
