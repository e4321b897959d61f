"""Any spec as a scikit-learn estimator, trained and used in this process."""

import numbers
import warnings
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, NamedTuple, Self, TypedDict

import narwhals.stable.v2 as narwhals
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import tables
from .analysis.evaluation.options import Evaluation
from .analysis.training import train_and_evaluate
from .arrays import Array, FloatArray
from .ensembles.core.context import FitContext
from .ensembles.core.data import FeatureMatrix, TrainingData
from .ensembles.core.model import FitResult
from .ensembles.models.voting import argmax_classes
from .ensembles.serialization.model_file import dump_document, load_document
from .ensembles.specs import BaseSpec, Shape, parse_spec, plan
from .resource_limits import count_available_threads
from .tables.detection.positive_class import choose_positive_index
from .tables.encoding.input_ranges import InputRanges
from .tables.parsing.categories import format_label

__all__ = ["EnsembleClassifier", "EnsembleRegressor"]

_ARRAY_CHECK_OPTIONS = {"dtype": (np.float64, np.float32), "ensure_all_finite": "allow-nan"}
_SAMPLE_ROWS = 64  # for the quantiles of the input ranges, and to detect an overwritten training array

# A pickle holds the fitted state as a model file, which names no module or class. These are its keys, by attribute.
_STORED_KEYS = {
    "model_": "model",
    "details_": "details",
    "_column_names": "column_names",
    "_category_counts": "category_counts",
    "_has_weight": "has_weight",
    "_lower_bound": "lower_bound",
    "_positive_index": "positive_index",
    "_has_impurity_importances": "has_impurity_importances",
    "_reports": "reports",
}

# The attributes that are computed on first access.
_REPORT_ATTRIBUTES = {"metrics_", "feature_importances_", "oob_score_", "oob_decision_function_", "oob_prediction_"}


class _TrainingState(NamedTuple):
    """What a report needs from `fit`. It is not pickled."""

    data: TrainingData
    context: FitContext
    result: FitResult
    feature_columns: Sequence[str]
    sample: Array  # a copy of some rows of `data`

    @property
    def is_data_unchanged(self) -> bool:
        return np.array_equal(_sample_rows(self.data.table.values), self.sample, equal_nan=True)


class _Report(TypedDict):
    """Scores and importances. Pickles hold these keys."""

    metrics: dict[str, Any] | None
    importances: dict[str, float] | None
    oob_score: float | None
    out_of_bag: tuple[Array, FloatArray] | None  # row indices and their predictions


class _BaseEnsemble(BaseEstimator):  # type: ignore[misc]
    def __init__(self, spec: Any = None, n_jobs: int | None = None, random_state: Any = None) -> None:
        self.spec = spec
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Fit the spec. `groups` and `times`, each (n_samples,), constrain every split inside the model."""
        spec = parse_spec(_convert_to_json({"kind": "random_forest"} if self.spec is None else self.spec))
        validate_data(self, X, y, skip_check_array=True)
        self._schema: tables.InputSchema | None = None
        if _has_non_numeric_columns(X):
            values, self._schema, column_warnings = tables.prepare_features(tables.read_frame(X))
            self._column_names = self._schema.table_columns
            self._category_counts = self._schema.category_counts
            for warning in column_warnings:
                warnings.warn(warning.message, stacklevel=2)
        else:
            values = check_array(X, estimator=self, input_name="X", **_ARRAY_CHECK_OPTIONS)
            self._column_names = list(map(str, range(values.shape[1])))
            self._category_counts = np.zeros(values.shape[1], np.int64)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, estimator=self, input_name="y"), warn=True)
        check_consistent_length(values, y, groups, times)
        target, class_names = self._encode_target(y)

        sample_weight = _validate_sample_weight(sample_weight, len(values))
        self._has_weight = sample_weight > 0
        row_selection = slice(None) if self._has_weight.all() else self._has_weight  # weight 0 must not affect bins
        data = TrainingData.from_matrix(
            FeatureMatrix(values[row_selection], self._category_counts),
            target[row_selection],
            class_names=class_names,
            sample_weight=sample_weight[row_selection],
            groups=None if groups is None else np.unique(column_or_1d(groups), return_inverse=True)[1][row_selection],
            times=None if times is None else _rank_times(times)[row_selection],
            positive_index=choose_positive_index(class_names, target[row_selection]),
        )
        self._lower_bound = data.lower_bound
        self._positive_index = data.positive_index
        self._input_ranges = self._measure_input_ranges(data.table.values)

        self.spec_ = plan(spec, Shape(len(data), values.shape[1], class_names, float(data.target.min()))).spec
        context = FitContext(self._resolve_seed(), self._resolve_thread_count())
        result = context.fit(self.spec_, data)
        self.model_ = result.model
        self.details_ = result.details
        self._has_impurity_importances = result.importances is not None
        feature_columns = self._column_names if self._schema is None else self._schema.feature_columns
        sample = _sample_rows(data.table.values).copy()
        self._training: _TrainingState | None = _TrainingState(data, context, result, feature_columns, sample)
        self._reports: dict[str, _Report] = {}  # by evaluation method
        return self

    def predict_members(self, X: Any) -> dict[str, FloatArray]:
        """Return each named member's probabilities, (n_samples, n_classes), or values, (n_samples, 1)."""
        matrix = self._encode_features(X)
        predictions = self.model_.predict_members(matrix, self._resolve_thread_count())
        return {name: self._clip_values(values) for name, values in predictions.items()}

    @property
    def metrics_(self) -> dict[str, Any] | None:
        """Held-out scores, as the service reports them. The first access may run cross-validation."""
        return self._get_report(needs_evaluation=True)["metrics"]

    @property
    def feature_importances_(self) -> FloatArray:
        """Impurity importances for trees, else permutation importances, which run cross-validation on first access."""
        check_is_fitted(self)
        importances = self._get_report(needs_evaluation=not self._has_impurity_importances)["importances"]
        if importances is None:
            raise AttributeError("`feature_importances_` is unavailable: there were too few rows to hold any out.")
        return np.array([importances.get(name, 0.0) for name in self._column_names])

    @property
    def oob_score_(self) -> float | None:
        """Accuracy or R² of the out-of-bag predictions."""
        return self._get_oob_report()["oob_score"]

    def _get_report(self, needs_evaluation: bool) -> _Report:
        """Return scores and importances. They are computed on first use, so that `fit` only trains the model."""
        check_is_fitted(self)
        method = "auto" if needs_evaluation or "auto" in self._reports else "none"
        if method not in self._reports:
            if self._training is None:
                raise AttributeError("This attribute needs the training data. Read it before pickling the estimator.")
            if not self._training.is_data_unchanged:
                raise AttributeError("This attribute needs the training data, but `X` was overwritten after `fit`.")
            data, context, fit_result, feature_columns, _ = self._training
            evaluation = Evaluation(method=method)
            result = train_and_evaluate(self.spec_, data, context, evaluation, feature_columns, fit_result)
            out_of_bag = result.out_of_bag
            self._reports[method] = _Report(
                metrics=result.metrics,
                importances=result.feature_importances,
                oob_score=result.oob_score,
                out_of_bag=None if out_of_bag is None else (out_of_bag.row_indices, out_of_bag.predictions),
            )
        return self._reports[method]

    def _get_oob_report(self) -> _Report:
        report = self._get_report(needs_evaluation=False)
        if report["out_of_bag"] is None:
            raise AttributeError("This model has no out-of-bag rows.")
        return report

    def _get_oob_predictions(self) -> FloatArray:
        """Return (n_samples, n_outputs), with NaN for a row that has no out-of-bag prediction."""
        out_of_bag = self._get_oob_report()["out_of_bag"]
        assert out_of_bag is not None
        row_indices, oob_predictions = out_of_bag
        predictions = np.full((len(self._has_weight), oob_predictions.shape[1]), np.nan)
        predictions[np.flatnonzero(self._has_weight)[row_indices]] = oob_predictions
        return self._clip_values(predictions)

    def _encode_target(self, y: Array) -> tuple[Array, tuple[str, ...]]:
        """Return `y` as float64 values or class indices, and the class names."""
        raise NotImplementedError

    def _predict_outputs(self, X: Any) -> FloatArray:
        """Return (n_samples, n_outputs), and warn of inputs far outside the training range."""
        matrix = self._encode_features(X)
        for warning in self._input_ranges.get_warnings(matrix.values):
            warnings.warn(warning.message, stacklevel=3)
        return self._clip_values(self.model_.predict(matrix, self._resolve_thread_count()))

    def _clip_values(self, values: FloatArray) -> FloatArray:
        return values if self._lower_bound is None else np.maximum(values, self._lower_bound)

    def _measure_input_ranges(self, values: Array) -> InputRanges:
        if self._schema is None:
            names = list(map(str, getattr(self, "feature_names_in_", self._column_names)))
            kinds = ["number"] * len(names)
        else:
            names = self._schema.feature_columns
            kinds = self._schema.feature_kinds
        bounds = np.array([np.fmin.reduce(values), np.fmax.reduce(values)], np.float64)
        return InputRanges.from_sample(names, kinds, bounds, _sample_rows(values))

    def _encode_features(self, X: Any) -> FeatureMatrix:
        check_is_fitted(self)
        if self._schema is None:
            return FeatureMatrix(validate_data(self, X, reset=False, **_ARRAY_CHECK_OPTIONS), self._category_counts)
        if not narwhals.dependencies.is_into_dataframe(X):
            raise ValueError("`X` must be a data frame: the model was fitted on a data frame with non-numeric columns.")
        validate_data(self, X, reset=False, skip_check_array=True)
        values, column_warnings = self._schema.encode_frame(X)
        for warning in column_warnings:
            warnings.warn(warning.message, stacklevel=4)
        return FeatureMatrix(values, self._category_counts)

    def _resolve_seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral) and int(self.random_state) >= 0:
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _resolve_thread_count(self) -> int:
        n_jobs = -1 if self.n_jobs is None else self.n_jobs
        if not isinstance(n_jobs, numbers.Integral) or not n_jobs:
            raise ValueError(f"`n_jobs` must be a thread count, or None or -1 for all cores, but is {n_jobs!r}.")
        return int(n_jobs) if n_jobs > 0 else max(1, count_available_threads() + 1 + int(n_jobs))

    def _get_pending_attributes(self) -> set[str]:
        """Return the names of the attributes whose report is not computed yet."""
        if not self.__sklearn_is_fitted__() or not self._reports:
            return _REPORT_ATTRIBUTES
        if "auto" in self._reports:
            return set()
        return {"metrics_"} if self._has_impurity_importances else {"metrics_", "feature_importances_"}

    def __dir__(self) -> list[str]:
        """List the available attributes, except those not computed yet.

        `BaseEstimator.__dir__`, the HTML view and debuggers read every listed attribute, which would train on folds.
        """
        pending_names = self._get_pending_attributes()
        return [name for name in object.__dir__(self) if name not in pending_names and hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, in which no object is an instance of this package's classes."""
        state = dict(super().__getstate__())
        if isinstance(self.spec, BaseSpec):
            state["spec_json"] = state.pop("spec").model_dump(mode="json")
        if self.__sklearn_is_fitted__():
            training = state.pop("_training")
            if training is not None and training.is_data_unchanged:
                self._get_report(needs_evaluation=False)  # out-of-bag results and impurity importances
            document = {key: state.pop(name) for name, key in _STORED_KEYS.items()}
            schema = state.pop("_schema")
            document["schema"] = None if schema is None else schema.to_json()
            document["spec"] = state.pop("spec_").model_dump(mode="json")
            document["input_ranges"] = astuple(state.pop("_input_ranges"))
            state["model_file"] = dump_document(document)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "spec_json" in state:
            state["spec"] = parse_spec(state.pop("spec_json"))
        if "model_file" in state:
            document = load_document(state.pop("model_file"))
            state |= {name: document[key] for name, key in _STORED_KEYS.items()}
            state["_schema"] = None if document["schema"] is None else tables.InputSchema.from_json(document["schema"])
            state["spec_"] = parse_spec(document["spec"])
            state["_input_ranges"] = InputRanges(*document["input_ranges"])
            state["_training"] = None
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_reports")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class EnsembleClassifier(ClassifierMixin, _BaseEnsemble):  # type: ignore[misc]
    """A classifier of any kind, on arrays or on data frames with categories, dates and missing values.

    Parameters
    ----------
    spec : dict or spec object, default=None
        The model spec, as in the REST API. None selects a random forest.
    n_jobs : int, default=None
        The thread count. None and -1 mean all cores. It does not affect the model.
    random_state : int or RandomState, default=None
        An integer is the same as a job's `seed`.
    """

    def predict_proba(self, X: Any) -> FloatArray:
        return self._predict_outputs(X)

    def predict(self, X: Any) -> Array:
        class_indices = argmax_classes(self._predict_outputs(X))
        return self.classes_[class_indices]

    @property
    def positive_class_(self) -> Any:
        """The class that `metrics_` and a search's scoring refer to. None unless there are two classes."""
        check_is_fitted(self)
        return self.classes_[self._positive_index] if len(self.classes_) == 2 else None

    @property
    def oob_decision_function_(self) -> FloatArray:
        """Each training row's out-of-bag probabilities, or NaN if it was in every bag."""
        return self._get_oob_predictions()

    def _encode_target(self, y: Array) -> tuple[Array, tuple[str, ...]]:
        check_classification_targets(y)
        self.classes_: Array = np.unique(y)
        return np.searchsorted(self.classes_, y).astype(np.float64), tuple(map(_format_class_label, self.classes_))


class EnsembleRegressor(RegressorMixin, _BaseEnsemble):  # type: ignore[misc]
    """A regressor of any kind. It takes the same data and parameters as `EnsembleClassifier`."""

    def predict(self, X: Any) -> FloatArray:
        return self._predict_outputs(X)[:, 0]

    @property
    def oob_prediction_(self) -> FloatArray:
        """Each training row's out-of-bag value, or NaN if it was in every bag."""
        return self._get_oob_predictions()[:, 0]

    def _encode_target(self, y: Array) -> tuple[Array, tuple[str, ...]]:
        return check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y"), ()


def _sample_rows(values: Array) -> Array:
    return values[:: max(1, len(values) // _SAMPLE_ROWS)]


def _has_non_numeric_columns(X: Any) -> bool:
    if not narwhals.dependencies.is_into_dataframe(X):
        return False
    dtypes = narwhals.from_native(X).schema.dtypes()
    return not all(dtype.is_numeric() or dtype == narwhals.Boolean for dtype in dtypes)


def _validate_sample_weight(sample_weight: Any, row_count: int) -> FloatArray:
    if sample_weight is None:
        return np.ones(row_count)
    weight: FloatArray = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        copy=True,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weight.shape != (row_count,):
        raise ValueError(f"`sample_weight` has shape {weight.shape}, but `X` has {row_count} rows.")
    if not weight.any():
        raise ValueError("`sample_weight` is zero for every row.")
    return weight


def _rank_times(times: Any) -> FloatArray:
    """Return the dense rank of each time, (n_samples,). Splits depend only on the order."""
    times = column_or_1d(times)
    if (times != times).any():
        raise ValueError("`times` has missing values. Every row needs a time.")
    return np.unique(times, return_inverse=True)[1].astype(np.float64)


def _format_class_label(label: Any) -> str:
    return format_label(label.item() if isinstance(label, np.generic) else label)


def _convert_to_json(value: Any) -> Any:
    """Return a spec with its NumPy values converted to Python values, and its label keys to strings."""
    if isinstance(value, dict):
        return {_format_class_label(key): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
