import numpy as np
import pytest
from scipy.stats import norm
from support.learning import fit_from_spec, make_feature_matrix, make_training_data

BOOSTING_SPEC = {"kind": "gradient_boosting"}


def compute_target(X, noise):
    """Return targets of which about 92% are 0."""
    return np.where((X[:, 0] > 0.6) & (X[:, 1] > 0.6), 100 + 5 * noise, 0)


@pytest.mark.parametrize("row_count", [700, 1500])
@pytest.mark.parametrize("sign", [1, -1], ids=["floor", "cap"])
@pytest.mark.parametrize(
    ("loss", "alpha"), [("quantile", 0.1), ("quantile", 0.8), ("absolute_error", 0.5), ("huber", 0.5)]
)
def test_boosting_converges_to_conditional_quantile_of_tied_target(loss, alpha, sign, row_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 4))
    test_rows = rng.normal(size=(3000, 4))
    data = make_training_data(X, 7 + sign * compute_target(X, rng.normal(size=row_count)))
    spec = BOOSTING_SPEC | {"loss": loss} | ({"alpha": alpha} if loss == "quantile" else {})
    expected = 7 + sign * compute_target(test_rows, sign * norm.ppf(alpha))
    errors = np.abs(fit_from_spec(spec, data).model.predict(make_feature_matrix(test_rows))[:, 0] - expected)
    assert np.median(errors[expected != 7]) < 5
    assert np.median(errors[expected == 7]) < 0.5


def test_splits_that_leave_the_median_unchanged_are_not_repeated():
    """The best split by the sign of the residual is on x0, but the median is 0 on both of its sides."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=3000), rng.random(3000) < 0.03])
    y = 10.0 * (rng.random(3000) < np.where(X[:, 1], 0.9, 0.4 * X[:, 0]))
    spec = BOOSTING_SPEC | {"loss": "absolute_error", "n_estimators": 100, "max_depth": 1}
    model = fit_from_spec(spec, make_training_data(X, y)).model
    predictions = model.predict(make_feature_matrix([[0, 0], [1, 0], [0, 1], [1, 1]]))[:, 0]
    np.testing.assert_allclose(predictions, [0, 0, 10, 10], atol=1)


@pytest.mark.parametrize("parameters", [{"loss": "absolute_error"}, {"min_impurity_decrease": 1e-3}], ids=str)
def test_refitted_leaves_do_not_depend_on_thread_count(parameters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 8))
    y = compute_target(X, rng.normal(size=len(X)))
    data = make_training_data(X, y, sample_weight=rng.uniform(1, 2, len(X)))
    spec = BOOSTING_SPEC | {"n_estimators": 6} | parameters
    expected = fit_from_spec(spec, data, thread_count=1).model.leaf_values
    np.testing.assert_array_equal(fit_from_spec(spec, data, thread_count=3).model.leaf_values, expected)
