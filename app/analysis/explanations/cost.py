"""The cost of a prediction, estimated from the model's size so that limits are the same on every machine.

One unit of cost takes one core a nanosecond, or somewhat less.
"""

import numpy as np

from ...ensembles.core.model import Model
from ...ensembles.models.calibrators import SoftmaxCalibrator
from ...ensembles.models.tree_ensemble import TreeEnsembleModel
from ...ensembles.preprocessing.encoding import EncodedModel
from ...ensembles.solvers.recalibration import ProbabilityCalibrator

MAX_REQUEST_COST = 10**10


def estimate_prediction_cost(model: Model, feature_count: int) -> int:
    """Estimate the cost of predicting one row of a large batch."""
    return 10 * feature_count + _estimate_model_cost(model)


def _estimate_model_cost(model: Model) -> int:
    match model:
        case TreeEnsembleModel():  # quadratic in depth, since deep trees also miss the CPU cache
            return int((np.log2(np.diff(model.node_offsets) + 1) ** 2).sum() / 8) + 1
        case EncodedModel():
            return 10 * model.encoder.feature_count + 5 * model.working_values_per_row + _count_parameters(model) // 4
        case SoftmaxCalibrator() | ProbabilityCalibrator():
            return 50 + _estimate_model_cost(model.base_model)
    submodel_costs = (20 + _estimate_model_cost(submodel) for submodel in model.get_submodels().values())
    return _count_parameters(model) // 4 + sum(submodel_costs)


def _count_parameters(model: Model) -> int:
    """Count the elements of the model's own arrays. A prediction reads each weight, neighbor or vector once."""
    items = [item for value in vars(model).values() for item in (value if type(value) is tuple else [value])]
    return sum(item.size for item in items if isinstance(item, np.ndarray))
