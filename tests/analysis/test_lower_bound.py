"""Held-out predictions are clipped at the lower bound of the whole table, as served predictions are."""

import numpy as np
import pytest
from support.learning import LINEAR_SPEC, make_training_data, train_from_spec


def make_hinge_data(first_target=0.0):
    values = np.random.default_rng(0).normal(size=200)
    return make_training_data(values, np.r_[first_target, values[1:].clip(0)])


@pytest.mark.parametrize(
    "spec",
    [
        LINEAR_SPEC,
        {"kind": "bagging", "estimator": LINEAR_SPEC},
        {"kind": "search", "estimator": LINEAR_SPEC, "params": {"alpha": [0.1, 1]}, "cv": 3},
    ],
    ids=["folds", "out_of_bag", "search_folds"],
)
def test_metrics_come_from_clipped_predictions(spec):
    result = train_from_spec(spec, make_hinge_data())
    predictions = result.held_out.predictions[:, 0]
    assert predictions.min() == 0
    assert result.metrics["mae"] == pytest.approx(np.abs(predictions - result.held_out.target).mean())


def test_one_negative_target_disables_clipping_in_every_fold():
    held_out = train_from_spec(LINEAR_SPEC, make_hinge_data(first_target=-0.01)).held_out
    assert set(held_out.fold_indices[held_out.predictions[:, 0] < 0]) == set(range(5))
