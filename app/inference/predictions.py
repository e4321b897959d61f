"""Prediction options and results, and `predict`, which every interface calls."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from .. import tables
from ..arrays import BoolArray, FloatArray, IntArray
from ..ensembles.core.data import FeatureMatrix
from ..errors import ErrorDetail, InputError, WarningDetail
from ..tables.detection.class_labels import find_label_index, make_label_key
from .predictor import Predictor

if TYPE_CHECKING:
    from ..analysis.explanations.explainer import Explanations

OutputFormat = Literal["csv", "csv_semicolon", "parquet"]
NO_CONFORMAL_SCORES_MESSAGE = (
    "This model has no held-out predictions to calibrate prediction intervals or sets. Train it with an `evaluation`."
)


class Options(BaseModel):
    """Optional outputs of a prediction request."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    members: bool = Field(False, description="Include the predictions of each ensemble member.")
    explain: bool = Field(False, description="Include each column's contribution (SHAP value) to each prediction.")
    explain_class: tables.Label | None = Field(
        None,
        description="The label of the class to explain. It implies `explain`. Default: the positive class of a binary "
        "model, else each row's predicted class.",
    )
    coverage: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="Include conformal prediction intervals or sets with this target coverage, such as 0.9."
    )
    monitor: bool = Field(True, description="Include these rows in drift monitoring. Disable it for synthetic rows.")


@dataclass(frozen=True)
class PredictionOptions:
    """The validated `Options` of a request, merged from its query and its body."""

    as_probability_matrix: bool = False  # the response format of `predict_proba`
    members: bool = False
    explain: bool = False
    coverage: float | None = None
    monitor: bool = True
    explain_class: tables.Label | None = None

    @property
    def needs_explanations(self) -> bool:
        return self.explain or self.explain_class is not None

    @property
    def is_expensive(self) -> bool:
        """Whether the request takes more than one model call, and so must not run on the event loop."""
        return self.members or self.needs_explanations

    def with_overrides(self, options: Options) -> PredictionOptions:
        """Merge the `options` of a body or form into these query options. Raise `InputError` if they conflict."""
        overrides = {name: getattr(options, name) for name in sorted(options.model_fields_set - {"rows"})}
        for name, body_value in overrides.items():
            query_value = getattr(self, name)
            if query_value == getattr(DEFAULT_OPTIONS, name):
                continue
            if body_value is None or make_label_key(body_value) != make_label_key(query_value):
                raise InputError(ErrorDetail("Has different values in the query and in the body.", field=name))
        return replace(self, **overrides)


DEFAULT_OPTIONS = PredictionOptions()


class PredictionInput(NamedTuple):
    """A request's rows, encoded with the model's column rules."""

    values: FloatArray  # (n_rows, n_features)
    warnings: list[WarningDetail]
    options: PredictionOptions


class PredictionResult(NamedTuple):
    """The outputs of `predict`. An output is None unless it was requested and applies to the task."""

    predictions: FloatArray  # (n_rows, n_classes) probabilities, or (n_rows, 1) values
    class_indices: IntArray | None  # (n_rows,) predicted classes, with the decision threshold applied
    intervals: FloatArray | None = None  # (n_rows, 2) lower and upper bounds
    prediction_sets: BoolArray | None = None  # (n_rows, n_classes)
    explanations: Explanations | None = None
    member_predictions: dict[str, FloatArray] | None = None  # by member name, each shaped like `predictions`


def build_prediction_input(
    predictor: Predictor, values: FloatArray, warnings: list[WarningDetail], options: PredictionOptions
) -> PredictionInput:
    """Return the input for all encoded rows of a request, with `out_of_range` warnings appended to `warnings`."""
    return PredictionInput(values, warnings + predictor.input_ranges.get_warnings(values), options)


def predict(
    predictor: Predictor,
    prediction_input: PredictionInput,
    thread_count: int = 1,
    predictions: FloatArray | None = None,
) -> PredictionResult:
    """Compute all requested outputs, and record the rows for drift monitoring.

    Pass `predictions` (n_rows, n_outputs) to skip the model call if the micro-batcher has already made it.
    """
    values, _, options = prediction_input
    validate_options(predictor, options, len(values))
    if predictions is None:
        predictions = predictor.predict(values, thread_count)
    result = PredictionResult(predictions, predictor.select_class_indices(predictions))
    if options.is_expensive or options.coverage:
        result = _add_optional_outputs(result, predictor, prediction_input, thread_count)
    if options.monitor and predictor.input_counter is not None:
        predictor.input_counter(values)
    return result


def validate_options(predictor: Predictor, options: PredictionOptions, row_count: int) -> None:
    """Raise `InputError` if the model cannot compute the outputs in `options` for `row_count` rows in one call."""
    if options.as_probability_matrix and not predictor.classes:
        raise InputError("This is a regression model, so it has no probabilities. Use `predict`.")
    if options.coverage:
        if predictor.conformal is None:
            raise InputError(ErrorDetail(NO_CONFORMAL_SCORES_MESSAGE, field="coverage"))
        predictor.conformal.get_score_quantile(options.coverage)
    if options.explain_class is not None:
        find_label_index(predictor.classes, options.explain_class, "explain_class")
    if options.needs_explanations:
        predictor.explainer.check_row_count(row_count)


def rank_prediction_sets(probabilities: FloatArray, prediction_sets: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the ranked class indices (n_rows, n_classes) and the set sizes (n_rows,).

    Each row starts with the classes in its prediction set, in descending order of probability.
    """
    sort_keys = np.where(prediction_sets, -probabilities, 1)
    return np.argsort(sort_keys, axis=1, kind="stable"), prediction_sets.sum(axis=1)


def _add_optional_outputs(
    result: PredictionResult, predictor: Predictor, prediction_input: PredictionInput, thread_count: int
) -> PredictionResult:
    """Return `result` with the requested member predictions, intervals or sets, and explanations."""
    values, _, options = prediction_input
    features = FeatureMatrix(values, predictor.schema.category_counts)
    if options.members:
        unclipped = predictor.model.predict_members(features, thread_count)
        if not unclipped:
            raise InputError(ErrorDetail("This model has no members with separate predictions.", field="members"))
        clipped = {name: predictor.clip_values(predictions) for name, predictions in unclipped.items()}
        result = result._replace(member_predictions=clipped)
    if options.coverage and predictor.conformal is not None:
        if result.class_indices is None:
            intervals = predictor.conformal.predict_intervals(result.predictions, options.coverage)
            result = result._replace(intervals=predictor.clip_values(intervals))
        else:
            sets = predictor.conformal.predict_sets(result.predictions, result.class_indices, options.coverage)
            result = result._replace(prediction_sets=sets)
    if options.needs_explanations:
        output_indices = _select_explained_outputs(predictor, options, result)
        explanations = predictor.explainer.explain_rows(features, result.predictions, output_indices, thread_count)
        result = result._replace(explanations=explanations)
    return result


def _select_explained_outputs(predictor: Predictor, options: PredictionOptions, result: PredictionResult) -> IntArray:
    """Return the index of the output to explain for each row, with shape (n_rows,)."""
    row_count = len(result.predictions)
    if options.explain_class is not None:
        return np.full(row_count, find_label_index(predictor.classes, options.explain_class, "explain_class"))
    if len(predictor.classes) == 2:
        return np.full(row_count, predictor.positive_index)
    return np.zeros(row_count, np.int64) if result.class_indices is None else result.class_indices
