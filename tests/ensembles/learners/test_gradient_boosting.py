import numpy as np
import pytest
from ensemblery.errors import InputError
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss
from support.learning import fit_from_spec, make_feature_matrix, make_mixed_dataset, make_training_data

DEFAULT_SPEC = {"kind": "gradient_boosting"}
UNSAMPLED_SPEC = {**DEFAULT_SPEC, "subsample": 1.0, "max_features": "all", "learning_rate": 0.3, "n_estimators": 6}


def make_dataset(row_count=2000):
    """Return X, a noise-free target and the generator, from which tests draw their noise."""
    rng = np.random.default_rng(0)
    X = rng.integers([200, 50, 7], size=(row_count, 3)).astype(float)
    return X, np.sin(X[:, 0] / 30) + X[:, 1] * X[:, 2] / 200, rng


def fit_and_predict(parameters, data, rows):
    return fit_from_spec(UNSAMPLED_SPEC | parameters, data).model.predict(make_feature_matrix(rows))


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("limits", [{"max_depth": 3, "max_leaf_nodes": None}, {"max_leaf_nodes": 9}], ids=str)
def test_newton_steps_match_scikit_learn(class_count, limits):
    X, signal, rng = make_dataset()
    y = signal + rng.normal(0, 0.7, len(X))
    y = np.digitize(y, [0.3, 1.2][: class_count - 1]) if class_count else y
    weights = rng.uniform(1, 3, len(X))
    X[rng.random(X.shape) < 0.1] = np.nan
    parameters = {"l2_regularization": 2.0, "min_samples_leaf": 10, **limits}
    reference_class = HistGradientBoostingClassifier if class_count else HistGradientBoostingRegressor
    reference = reference_class(max_iter=6, learning_rate=0.3, **parameters).fit(X, y, sample_weight=weights)
    expected = reference.predict_proba(X) if class_count else reference.predict(X)[:, None]
    predictions = fit_and_predict(parameters, make_training_data(X, y, class_count, sample_weight=weights), X)
    np.testing.assert_allclose(predictions, expected, atol=1e-5)


@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
def test_robust_losses_are_as_accurate_as_scikit_learn(loss):
    X, signal, rng = make_dataset()
    y = signal + 0.3 * rng.standard_t(2, len(X))
    parameters = {"loss": loss, "alpha": 0.8, "n_estimators": 40, "max_depth": 3, "min_samples_leaf": 10}
    predictions = fit_and_predict(parameters, make_training_data(X, y), X)[:, 0]
    reference = GradientBoostingRegressor(learning_rate=0.3, random_state=0, **parameters).fit(X, y)
    assert np.abs(predictions - y).mean() == pytest.approx(np.abs(reference.predict(X) - y).mean(), rel=0.03)
    assert (y <= predictions).mean() == pytest.approx(0.8 if loss == "quantile" else 0.5, abs=0.03)


def test_quantile_leaf_is_weighted_quantile_of_its_rows():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=500)
    weights = rng.uniform(1, 9, 500)
    y = (5 * x + rng.normal(size=500)).round(1)
    parameters = {"loss": "quantile", "alpha": 0.3, "n_estimators": 1, "learning_rate": 1.0}
    predictions = fit_and_predict(parameters, make_training_data(x, y, sample_weight=weights), [0, 1])[:, 0]
    expected = [np.quantile(y[mask], 0.3, weights=weights[mask], method="inverted_cdf") for mask in (x == 0, x == 1)]
    np.testing.assert_allclose(predictions, expected)


def test_poisson_loss_recovers_rates_of_different_magnitudes():
    rates = np.array([0.05, 2, 5000])
    x = np.repeat([0, 1, 2], [3000, 300, 30])
    data = make_training_data(x, np.random.default_rng(0).poisson(rates[x]))
    predictions = fit_and_predict({"loss": "poisson", "n_estimators": 80}, data, [0, 1, 2])[:, 0]
    np.testing.assert_allclose(predictions, rates, rtol=0.15)


def test_target_outlier_does_not_round_other_gradients_to_zero():
    X, y, _ = make_dataset(20_000)
    parameters = {"learning_rate": 1.0, "n_estimators": 20, "l2_regularization": 0, "min_samples_leaf": 1}

    def compute_error(first_feature_value, first_target):
        X[0, 0], y[0] = first_feature_value, first_target
        return np.abs(fit_and_predict(parameters, make_training_data(X, y), X)[1:, 0] - y[1:]).mean()

    assert compute_error(1000, 1e12) < 1.5 * compute_error(0, 0) < 0.1 * y[1:].std()


def test_normalized_weights_equal_unit_weights():
    X, y, _ = make_dataset()
    expected = fit_and_predict({}, make_training_data(X, y, sample_weight=np.ones(len(X))), X)
    predictions = fit_and_predict({}, make_training_data(X, y, sample_weight=np.full(len(X), 1 / len(X))), X)
    np.testing.assert_allclose(predictions, expected, atol=1e-6)


def test_explicit_n_estimators_sets_round_count_and_curve_ends_at_training_loss():
    data = make_mixed_dataset(400, 3)
    result = fit_from_spec({**DEFAULT_SPEC, "n_estimators": 130}, data)
    assert (result.model.tree_count, result.details["rounds"]) == (390, 130)
    expected_loss = log_loss(data.class_indices, result.model.predict(data.table))
    assert result.details["training_curve"][-1] == {"round": 130, "loss": pytest.approx(expected_loss)}


def test_early_stopping_refits_on_all_rows_with_scaled_best_round():
    X, signal, rng = make_dataset()
    data = make_training_data(X, signal + rng.normal(size=len(X)))
    spec = UNSAMPLED_SPEC | {"n_estimators": 500, "n_iter_no_change": 7}
    result = fit_from_spec(spec, data)
    losses = [point["loss"] for point in result.details["validation_curve"]]
    round_count = result.details["rounds"]
    assert np.argmin(losses) + 1 == len(losses) - 7 < 50
    assert round_count == round((len(losses) - 7) / 0.85)
    expected_model = fit_from_spec(UNSAMPLED_SPEC | {"n_estimators": round_count}, data).model
    assert (result.model.leaf_values == expected_model.leaf_values).all()
    assert fit_from_spec(spec | {"tol": 10}, data).details["rounds"] == 1


def test_drift_in_validation_period_does_not_yield_constant_model():
    times = np.arange(1200.0)
    x = np.random.default_rng(0).normal(size=1200)
    result = fit_from_spec(DEFAULT_SPEC, make_training_data(x, np.where(times < 1000, x, -x), times=times))
    predictions = result.model.predict(make_feature_matrix([-1, 1]))[:, 0]
    assert np.argmin([point["loss"] for point in result.details["validation_curve"]]) == 0
    assert predictions[1] - predictions[0] > 0.8


def test_subsampling_draws_whole_groups():
    groups = np.arange(400) // 40
    parameters = {"subsample": 0.5, "n_estimators": 1, "min_samples_leaf": 1, "l2_regularization": 0, "max_depth": 9}
    data = make_training_data(groups, groups**2, groups=groups)
    tree = fit_from_spec(UNSAMPLED_SPEC | parameters, data).model.get_tree(0)
    leaf_cover = tree.cover[tree.nodes < 0]
    assert 1 < len(leaf_cover) < 10
    np.testing.assert_allclose(leaf_cover, 1 / len(leaf_cover), rtol=1e-6)


def test_divergence_error_names_learning_rate():
    X, y, _ = make_dataset(300)
    with pytest.raises(InputError, match="learning_rate"):
        fit_from_spec(UNSAMPLED_SPEC | {"learning_rate": 10, "n_estimators": 1000}, make_training_data(X, y))


def test_importances_match_scikit_learn():
    X, signal, rng = make_dataset()
    y = signal + rng.normal(0, 0.1, len(X))
    parameters = {"n_estimators": 30, "max_depth": 3, "min_samples_leaf": 5}
    result = fit_from_spec(UNSAMPLED_SPEC | parameters | {"l2_regularization": 0}, make_training_data(X, y))
    expected = GradientBoostingRegressor(learning_rate=0.3, **parameters).fit(X, y).feature_importances_
    np.testing.assert_allclose(result.importances, expected, atol=1e-6)
