"""The size and cost of a prediction request, computed from its row count before the model is called."""

from functools import cached_property
from weakref import WeakKeyDictionary, proxy

from ..ensembles.core.data import FeatureMatrix
from ..errors import ErrorDetail, InputError
from .predictions import PredictionInput, validate_options
from .predictor import Predictor

# A unit of cost is about a nanosecond. Serialization holds the GIL, so an output counts ten times its duration.
_COST_PER_OUTPUT = 2000


class _ModelCosts:
    """The properties of one model that determine a request's cost. Each is computed on first use."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor: Predictor = proxy(predictor)  # a strong reference would keep an evicted model in memory

    @cached_property
    def prediction_cost(self) -> int:
        from ..analysis.explanations.cost import estimate_prediction_cost  # deferred: imports Numba

        return estimate_prediction_cost(self._predictor.model, len(self._predictor.schema.category_counts))

    @cached_property
    def explanation_cost(self) -> int:
        from ..analysis.explanations.cost import MAX_REQUEST_COST  # deferred: imports Numba

        return MAX_REQUEST_COST // self._predictor.explainer.max_row_count

    @cached_property
    def member_count(self) -> int:
        features = FeatureMatrix(self._predictor.background[:1], self._predictor.schema.category_counts)
        return len(self._predictor.model.predict_members(features))


_costs_by_predictor: WeakKeyDictionary[Predictor, _ModelCosts] = WeakKeyDictionary()


def count_outputs(predictor: Predictor, prediction_input: PredictionInput) -> int:
    """Return the row count times the values per row: probabilities or a prediction, members and contributions."""
    values, _, options = prediction_input
    outputs_per_row = len(predictor.classes) or 1
    if options.members:
        outputs_per_row *= 1 + _get_model_costs(predictor).member_count
    if options.needs_explanations:
        outputs_per_row += len(predictor.schema.column_names)
    return len(values) * outputs_per_row


def estimate_request_cost(predictor: Predictor, prediction_input: PredictionInput) -> int:
    """Estimate the cost of predicting and serializing. With `is_expensive` options, the first call can be slow."""
    values, _, options = prediction_input
    costs = _get_model_costs(predictor)
    cost_per_row = costs.prediction_cost * (2 if options.members else 1)
    if options.needs_explanations:
        cost_per_row += costs.explanation_cost
    return len(values) * cost_per_row + _COST_PER_OUTPUT * count_outputs(predictor, prediction_input)


def check_request_limits(predictor: Predictor, prediction_input: PredictionInput, max_output_count: int) -> None:
    """Raise `InputError` if the options are invalid for the model, or the request has too many outputs."""
    row_count = len(prediction_input.values)
    validate_options(predictor, prediction_input.options, row_count)
    if (output_count := count_outputs(predictor, prediction_input)) > max_output_count:
        outputs_per_row = output_count // row_count
        message = (
            f"A request is limited to {max_output_count:,} output values, but {row_count:,} rows with "
            f"{outputs_per_row:,} each are {output_count:,}. Send up to {max_output_count // outputs_per_row:,} rows "
            "per request, or upload them and submit a batch with POST /v1/batches."
        )
        raise InputError(ErrorDetail(message, field="outputs"))


def _get_model_costs(predictor: Predictor) -> _ModelCosts:
    if (costs := _costs_by_predictor.get(predictor)) is None:
        costs = _costs_by_predictor[predictor] = _ModelCosts(predictor)
    return costs
