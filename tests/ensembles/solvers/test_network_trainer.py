import numpy as np
import pytest
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.model_selection.metrics import compute_primary_metric
from ensemblery.ensembles.serialization import model_file
from ensemblery.ensembles.solvers.base_learner import fit_encoded
from ensemblery.ensembles.solvers.network_trainer import AdamWSolver
from support.learning import (
    TASK_CLASS_COUNTS,
    fit_from_spec,
    make_feature_matrix,
    make_mixed_dataset,
    make_training_data,
    resolve_spec_for_data,
)

ADAMW = {"kind": "mlp", "solver": "adamw", "hidden_layer_sizes": [16, 8], "max_iter": 40}
parametrize_tasks = pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values(), ids=TASK_CLASS_COUNTS)


def list_arrays(parameters):
    return [*parameters.weights, *parameters.biases, parameters.gates]


@parametrize_tasks
def test_gradient_matches_finite_differences_of_weighted_loss(class_count):
    data = make_mixed_dataset(64, class_count).with_sample_weight(np.linspace(1, 3, 64))
    spec = resolve_spec_for_data({**ADAMW, "dropout": 0, "feature_penalty": 0, "bins": 4, "batch_size": 64}, data)
    solver = fit_encoded(data, FitContext(), lambda encoded: AdamWSolver(spec, encoded, FitContext()))
    batch = np.arange(64)
    solver._compute_gradient(batch)
    gradients = [array.copy() for array in list_arrays(solver._gradient)]
    gradients[-1] *= 15  # the solver omits this constant factor of the gates' gradient
    for array, gradient in zip(list_arrays(solver._parameters), gradients, strict=True):
        step = 3e-4 * gradient / np.linalg.norm(gradient)
        losses = []
        for offset in (step, -2 * step):
            array += offset
            losses.append(solver._compute_gradient(batch) / 64)
        array += step
        assert losses[0] - losses[1] == pytest.approx(2 * (step * gradient).sum(), rel=0.05, abs=3e-7)


@parametrize_tasks
def test_adamw_learns_mixed_table_deterministically_and_serializes(class_count):
    data = make_mixed_dataset(400, class_count)
    test_data = make_mixed_dataset(300, class_count, seed=1)
    serialized = model_file.dump_document({"model": fit_from_spec(ADAMW, data).model})
    assert model_file.dump_document({"model": fit_from_spec(ADAMW, data, thread_count=3).model}) == serialized
    predictions = model_file.load_document(serialized)["model"].predict(test_data.table)
    assert compute_primary_metric(test_data.target, predictions, test_data.sample_weight, class_count) > 0.85


def test_bins_fit_steps_in_skewed_feature():
    values = np.exp(3 * np.random.default_rng(0).normal(size=1500))
    data = make_training_data(values, np.digitize(values, [0.05, 0.5, 2, 20]) % 2)

    def compute_r2(bin_count):
        predictions = fit_from_spec({**ADAMW, "bins": bin_count}, data).model.predict(data.table)
        return compute_primary_metric(data.target, predictions, data.sample_weight, 0)

    assert compute_r2(32) > 0.7 > compute_r2(0)


def test_feature_penalty_suppresses_noise_features():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 40))
    data = make_training_data(values, values[:, 0] + rng.normal(0, 0.5, 300))
    test_values = rng.normal(size=(500, 40))

    def compute_error_std(penalty):
        model = fit_from_spec({**ADAMW, "feature_penalty": penalty}, data).model
        return np.std(model.predict(make_feature_matrix(test_values))[:, 0] - test_values[:, 0])

    assert compute_error_std(0.03) < 0.7 * compute_error_std(0)
