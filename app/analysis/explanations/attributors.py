"""The choice of how to estimate a model's attributions: by permutation or, where that is slow, by component."""

from collections.abc import Callable

import numpy as np

from ...arrays import FloatArray
from ...ensembles.core.model import Model
from ...ensembles.models.calibrators import SoftmaxCalibrator, softmax
from ...ensembles.models.network import NetworkModel
from ...ensembles.models.stack import StackingModel
from ...ensembles.models.support_vectors import SupportVectorModel
from ...ensembles.models.tree_ensemble import apply_inverse_link
from ...ensembles.models.voting import VotingModel
from ...ensembles.solvers.recalibration import ProbabilityCalibrator
from .cost import estimate_prediction_cost
from .deeplift import make_network_attributor, make_rbf_attributor
from .permutation import (
    Attributor,
    ConcatenatedAttributor,
    LinkAttributor,
    PermutationExplainer,
    PermutationPaths,
    WeightedMeanAttributor,
)
from .tree_sums import TreeAttributor

_MAX_PERMUTATION_COST = 10**6  # per row
_LINK_COST_PER_INPUT = 25


def make_attributor(
    model: Model, output_count: int, paths: PermutationPaths, max_permutation_cost: int = _MAX_PERMUTATION_COST
) -> Attributor:
    """Return the permutation explainer, which is the most accurate, unless it is slow and another halves its cost."""
    explainer = PermutationExplainer(model, paths)
    if explainer.cost_per_row <= max_permutation_cost:
        return explainer
    composite = _make_composite_attributor(model, output_count, paths)
    return composite if composite is not None and 2 * composite.cost_per_row < explainer.cost_per_row else explainer


def _make_composite_attributor(model: Model, output_count: int, paths: PermutationPaths) -> Attributor | None:
    """Return an attributor that uses the structure of `model`, or None if there is none for its type."""

    def make_child_attributor(submodel: Model) -> Attributor:
        return make_attributor(submodel, output_count, paths, max_permutation_cost=0)

    def add_link(inner: Attributor, link: Callable[[FloatArray], FloatArray]) -> Attributor:
        return LinkAttributor(model, inner, link, _LINK_COST_PER_INPUT * output_count, paths)

    if trees := TreeAttributor.from_model(model, output_count, paths.column_mapping):
        link = softmax if trees.output_scale == "logit" else lambda scores: apply_inverse_link(scores.T, "exp")
        return trees if trees.output_scale == "identity" else add_link(trees, link)
    match model:
        case VotingModel(voting="soft"):
            return WeightedMeanAttributor(list(map(make_child_attributor, model.members)), model.weights)
        case NetworkModel():
            network = make_network_attributor(model, paths)
            return network if output_count == 1 else add_link(network, softmax)
        case SupportVectorModel(kernel="rbf") if output_count <= 2 and any(map(np.size, model.support_vectors)):
            svm = make_rbf_attributor(model, paths)
            return svm if output_count == 1 else add_link(svm, lambda margins: margins * [1, -1])
        case SoftmaxCalibrator():
            return add_link(make_child_attributor(model.base_model), model.apply_calibration)
        case ProbabilityCalibrator():
            uncalibrated = make_child_attributor(model.base_model)
            return add_link(uncalibrated, lambda probabilities: model.apply_calibration(probabilities.clip(0, 1)))
        # With more than two classes, a stack's estimate would be too far from the Shapley values.
        case StackingModel() if output_count <= 2 and not len(model.passthrough_columns):
            members = ConcatenatedAttributor(list(map(make_child_attributor, model.members.values())))
            input_count = output_count * len(model.members)
            link_cost = _LINK_COST_PER_INPUT * input_count + estimate_prediction_cost(model.final_model, input_count)
            return LinkAttributor(model, members, lambda inputs: _apply_final_model(model, inputs), link_cost, paths)
    return None


def _apply_final_model(model: StackingModel, member_predictions: FloatArray) -> FloatArray:
    """Return the stack's output for its members' concatenated predictions, (n_rows, n_members * n_outputs)."""
    if model.uses_log_odds:
        member_predictions = member_predictions.clip(0, 1)
    return model.combine_predictions(np.hsplit(member_predictions, len(model.members)))
