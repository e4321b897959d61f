"""linear, svm, knn and mlp against scikit-learn on the same standardized features."""

from dataclasses import replace

import numpy as np
import pytest
from ensemblery.errors import InputError
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from support.learning import (
    KNN_SPEC,
    LINEAR_SPEC,
    TASK_CLASS_COUNTS,
    fit_from_spec,
    make_feature_matrix,
    make_mixed_dataset,
    make_training_data,
)
from threadpoolctl import threadpool_info

SVM, MLP = {"kind": "svm"}, {"kind": "mlp"}
parametrize_tasks = pytest.mark.parametrize("class_count", TASK_CLASS_COUNTS.values(), ids=TASK_CLASS_COUNTS)


class ReferenceDataset:
    """A train and test split, raw for our learners and standardized for scikit-learn's."""

    def __init__(self, class_count, row_count=200, weighted=True):
        values, labels = make_classification(
            row_count + 100, 6, n_informative=4, n_redundant=0, n_classes=class_count or 2, random_state=0
        )
        target = labels if class_count else 500 + 100 * (values[:, 0] + np.sin(values[:, 1]) + labels)
        values = values * np.logspace(-1, 2, 6) + 3
        weight = np.random.default_rng(0).uniform(1, 5, row_count) if weighted else np.ones(row_count)
        self.data = make_training_data(values[:row_count], target[:row_count], class_count, sample_weight=weight)
        self.test_matrix = make_feature_matrix(values[row_count:])
        self.target = target[:row_count]
        self.weight = weight / weight.mean()
        scaler = StandardScaler().fit(values[:row_count], sample_weight=weight)
        self.standardized_train = scaler.transform(values[:row_count])
        self.standardized_test = scaler.transform(values[row_count:])
        self.mean = np.average(self.target, weights=weight)
        self.std = np.average((self.target - self.mean) ** 2, weights=weight) ** 0.5

    def predict_spec(self, spec):
        return fit_from_spec(spec, self.data).model.predict(self.test_matrix)

    def predict_reference(self, estimator, weighted=True):
        weight = {"sample_weight": self.weight} if weighted else {}
        if self.data.class_names:
            return estimator.fit(self.standardized_train, self.target, **weight).predict_proba(self.standardized_test)
        estimator.fit(self.standardized_train, (self.target - self.mean) / self.std, **weight)
        return estimator.predict(self.standardized_test)[:, None] * self.std + self.mean


@pytest.mark.parametrize(
    ("class_count", "fields", "estimator"),
    [
        (2, {}, LogisticRegression()),
        (3, {"C": 0.05}, LogisticRegression(alpha=20)),
        (3, {"alpha": 0}, LogisticRegression(alpha=0)),
        (2, {"class_weight": {"1": 1}}, LogisticRegression()),
        (0, {}, LinearRegression()),
        (0, {"alpha": 30}, Ridge(30)),
        (0, {"positive": True}, LinearRegression(positive=True)),
    ],
)
def test_linear_matches_scikit_learn(class_count, fields, estimator):
    dataset = ReferenceDataset(class_count)
    np.testing.assert_allclose(
        dataset.predict_spec(LINEAR_SPEC | fields), dataset.predict_reference(estimator), atol=1e-6
    )


def test_linear_without_intercept_passes_through_raw_origin():
    dataset = ReferenceDataset(0)
    reference = LinearRegression(fit_intercept=False).fit(dataset.data.table.values, dataset.target, dataset.weight)
    predictions = dataset.predict_spec({**LINEAR_SPEC, "fit_intercept": False})
    np.testing.assert_allclose(predictions[:, 0], reference.predict(dataset.test_matrix.values))


@pytest.mark.parametrize("spec", [LINEAR_SPEC, SVM])
def test_balanced_class_weights_raise_rare_class_recall(spec):
    rng = np.random.default_rng(0)
    labels = rng.random(600) < 0.1
    data = make_training_data(labels + rng.normal(size=600), labels, 2)
    unweighted = fit_from_spec(spec, data).model.predict(data.table)
    balanced = fit_from_spec(spec | {"class_weight": "balanced"}, data).model.predict(data.table)
    assert np.mean(unweighted[labels, 1] > 0.5) < 0.2
    assert np.mean(balanced[labels, 1] > 0.5) > 0.55


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_svm_regression_matches_scikit_learn(kernel):
    dataset = ReferenceDataset(0)
    fields = {"kernel": kernel, "C": 0.5, "coef0": 0.3, "degree": 2, "tol": 1e-8}
    np.testing.assert_allclose(
        dataset.predict_spec(SVM | fields), dataset.predict_reference(SVR(gamma=1 / 6, **fields)), atol=1e-3
    )


@pytest.mark.parametrize("class_count", [2, 3, 4])
def test_svm_margins_match_scikit_learn(class_count):
    dataset = ReferenceDataset(class_count)
    result = fit_from_spec({**SVM, "tol": 1e-8}, dataset.data)
    scores = result.model.base_model.predict(dataset.test_matrix)
    reference = SVC(gamma=1 / 6, tol=1e-8, decision_function_shape="ovo").fit(
        dataset.standardized_train, dataset.target, dataset.weight
    )
    pairwise_margins = reference.decision_function(dataset.standardized_test).reshape(100, -1) * (
        -1 if class_count == 2 else 1
    )
    margins = np.full((100, class_count, class_count), np.inf)
    first, second = np.triu_indices(class_count, 1)
    margins[:, first, second] = pairwise_margins
    margins[:, second, first] = -pairwise_margins
    np.testing.assert_allclose(scores, margins.min(axis=2), atol=1e-5)
    assert result.details == {"support_vectors": len(reference.support_), "converged": True}


def test_overfitted_svm_predicts_class_prior():
    rng = np.random.default_rng(0)
    data = make_training_data(rng.normal(size=(300, 5)), rng.random(300) < 0.3, 2)
    model = fit_from_spec({**SVM, "C": 1000, "gamma": 2}, data).model
    predictions = model.predict(make_feature_matrix(rng.normal(size=(300, 5))))
    assert np.abs(predictions[:, 1] - 0.3).mean() < 0.07


def test_svm_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 2))
    true_probabilities = 1 / (1 + np.exp(1 - 2 * values[:, 0]))
    labels = rng.random(3000) < true_probabilities
    model = fit_from_spec({**SVM, "kernel": "linear"}, make_training_data(values[:1000], labels[:1000], 2)).model
    predictions = model.predict(make_feature_matrix(values[1000:]))
    assert log_loss(labels[1000:], predictions) < log_loss(labels[1000:], true_probabilities[1000:]) + 0.01


@parametrize_tasks
@pytest.mark.parametrize("fields", [{}, {"n_neighbors": 300, "weights": "distance"}, {"n_neighbors": 1, "p": 1}])
def test_knn_matches_scikit_learn(class_count, fields):
    dataset = ReferenceDataset(class_count, row_count=1500, weighted=False)
    expected = dataset.predict_reference(
        (KNeighborsClassifier if class_count else KNeighborsRegressor)(**fields), weighted=False
    )
    np.testing.assert_allclose(dataset.predict_spec(KNN_SPEC | fields), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_knn_splits_last_vote_among_tied_rows(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(5, size=(900, 4))
    neighbor_count = int(rng.integers(1, 40))
    target = rng.normal(size=900)
    weight = rng.uniform(1, 3, 900)
    data = make_training_data(codes, target, category_counts=[5] * 4, sample_weight=weight)
    distances = cdist(codes[:100], codes, "hamming")
    kth_distance = np.sort(distances)[:, neighbor_count - 1, None]
    is_nearer = distances < kth_distance
    is_tied = distances == kth_distance
    tied_vote = (neighbor_count - is_nearer.sum(axis=1, keepdims=True)) / is_tied.sum(axis=1, keepdims=True)
    votes = (is_nearer + is_tied * tied_vote) * weight
    model = fit_from_spec({**KNN_SPEC, "n_neighbors": neighbor_count}, data).model
    predictions = model.predict(data.table.take(np.arange(100)))
    np.testing.assert_allclose(predictions[:, 0], votes @ target / votes.sum(axis=1))


def test_distance_weighted_knn_uses_only_exact_matches():
    data = make_training_data([0, 0, 1, 2, 3], [10, 20, 100, 200, 300])
    model = fit_from_spec({**KNN_SPEC, "n_neighbors": 4, "weights": "distance"}, data).model
    predictions = model.predict(make_feature_matrix([0, 2]))
    np.testing.assert_allclose(predictions[:, 0], [15, 200])


@parametrize_tasks
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_mlp_matches_scikit_learn(class_count, activation):
    dataset = ReferenceDataset(class_count)
    fields = {"hidden_layer_sizes": [5, 4], "activation": activation, "solver": "lbfgs", "alpha": 1, "max_iter": 8}
    rng = np.random.RandomState(np.random.MT19937(0))
    expected = dataset.predict_reference((MLPClassifier if class_count else MLPRegressor)(**fields, random_state=rng))
    np.testing.assert_allclose(dataset.predict_spec(MLP | fields), expected, atol=1e-6)


@parametrize_tasks
def test_mlp_stops_early_and_keeps_best_epoch(class_count):
    spec = {**MLP, "early_stopping": True, "n_iter_no_change": 3, "learning_rate_init": 0.03, "tol": 0}
    data = make_mixed_dataset(300, class_count)
    progress = []
    result = fit_from_spec(spec, data, on_progress=progress.append)
    curve = result.details["validation_loss"]
    best_epoch = result.details["iterations"]
    assert (len(curve), np.argmin(curve)) == (best_epoch + 3, best_epoch - 1)
    assert sum(progress) == pytest.approx(1)
    truncated_model = fit_from_spec({**spec, "max_iter": best_epoch}, data).model
    np.testing.assert_array_equal(result.model.predict(data.table), truncated_model.predict(data.table))


def test_mlp_overflow_error_names_learning_rate():
    with pytest.raises(InputError, match="learning_rate_init"):
        fit_from_spec({**MLP, "solver": "sgd", "learning_rate_init": 10}, make_mixed_dataset(300, 0))


@pytest.mark.parametrize("spec", [LINEAR_SPEC, SVM, KNN_SPEC, {**MLP, "max_iter": 5}])
def test_sample_weight_scale_does_not_affect_model(spec):
    dataset = ReferenceDataset(2)
    rescaled_data = replace(dataset.data, sample_weight=dataset.data.sample_weight * 2.0**-40)
    predictions = fit_from_spec(spec, rescaled_data).model.predict(dataset.test_matrix)
    np.testing.assert_allclose(predictions, dataset.predict_spec(spec), atol=1e-9)


def test_missing_value_unseen_in_training_is_imputed_with_mean():
    data = make_training_data([100, 101, 102, 103], [0, 1, 2, 3])
    assert fit_from_spec(LINEAR_SPEC, data).model.predict(make_feature_matrix([np.nan]))[0, 0] == pytest.approx(1.5)


def test_missingness_is_a_feature():
    data = make_training_data(
        [[1, 0], [2, 1], [3, 0], [np.nan, 1], [2, np.nan]], [1, 2, 3, 50, -50], category_counts=[0, 2]
    )
    np.testing.assert_allclose(fit_from_spec(LINEAR_SPEC, data).model.predict(data.table)[:, 0], data.target)


def test_scaling_uses_only_training_rows():
    values = np.random.default_rng(0).normal(size=(60, 2))
    values[50:, 0] *= 1000
    full_data = make_training_data(values, values.sum(axis=1))
    subset = make_training_data(values[:50], values[:50].sum(axis=1))
    first, second = (
        fit_from_spec(KNN_SPEC, data).model.predict(full_data.table) for data in (full_data.take(np.arange(50)), subset)
    )
    np.testing.assert_array_equal(first, second)


def test_blockwise_prediction_is_bit_identical():
    data = make_mixed_dataset(200, 3)
    large_matrix = make_mixed_dataset(12_000, 3, seed=1).table
    model = fit_from_spec({**MLP, "max_iter": 3}, data).model
    row_indices = np.array([0, 6000, 11_999])
    np.testing.assert_array_equal(
        model.predict(large_matrix, thread_count=2)[row_indices], model.predict(large_matrix.take(row_indices))
    )


def test_blas_thread_limit_is_restored():
    before = threadpool_info()
    fit_from_spec({"kind": "bagging", "estimator": LINEAR_SPEC}, make_mixed_dataset(50, 2), thread_count=3)
    assert threadpool_info() == before


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("epsilon", [0.1, 50])
def test_sparse_and_dense_svm_agree(monkeypatch, class_count, epsilon):
    rng = np.random.default_rng(0)
    values = rng.integers(20, size=(200, 2))
    data = make_training_data(values, values.sum(axis=1) % (class_count or 7), class_count, category_counts=[20, 20])
    spec = {"kind": "svm", "tol": 1e-8} | ({} if class_count else {"epsilon": epsilon})
    sparse = fit_from_spec(spec, data).model.predict(data.matrix)
    monkeypatch.setattr("ensemblery.ensembles.learners.svm._MAX_SPARSE_DENSITY", 0)
    assert sparse == pytest.approx(fit_from_spec(spec, data).model.predict(data.matrix), abs=1e-4)


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("fields", [{}, {"tol": 1e-6}, {"C": 1e-6}, {"gamma": 1e6}, {"epsilon": 50}], ids=str)
def test_rbf_solver_matches_libsvm(monkeypatch, class_count, fields):
    dataset = ReferenceDataset(class_count, row_count=500)
    spec = SVM | {"cv": 0} | fields
    predictions = []
    monkeypatch.setattr("ensemblery.ensembles.solvers.rbf_solver._WORKING_SET_SIZE", 128)
    for max_libsvm_rows in (0, 10**6):
        monkeypatch.setattr("ensemblery.ensembles.learners.svm._MAX_LIBSVM_ROWS", max_libsvm_rows)
        result = fit_from_spec(spec, dataset.data)
        assert result.details["converged"]
        model = result.model.base_model if class_count else result.model
        predictions.append(model.predict(dataset.test_matrix) / (1 if class_count else dataset.std))
    np.testing.assert_allclose(*predictions, atol=10 * fields.get("tol", 1e-3))
