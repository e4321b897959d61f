"""Exact attributions of models that are, on some scale, a weighted sum of trees."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np

from ...arrays import FloatArray, IntArray
from ...ensembles.core.data import FeatureMatrix
from ...ensembles.core.model import Model
from ...ensembles.models.calibrators import SoftmaxCalibrator
from ...ensembles.models.network import NetworkModel
from ...ensembles.models.stack import StackingModel
from ...ensembles.models.tree_ensemble import TreeEnsembleModel
from ...ensembles.models.tree_voting import TreeVotingModel
from ...ensembles.models.voting import ConstantModel, VotingModel
from ...ensembles.solvers.recalibration import SigmoidCalibrator
from .importances import ColumnMapping
from .tree_shap import TreeShap

# What the sum is: the prediction itself, the input of its softmax, or its logarithm.
OutputScale = Literal["identity", "logit", "log"]
_SCALES_BY_LINK: dict[str, OutputScale] = {"logistic": "logit", "softmax": "logit", "exp": "log"}


class TreeTerm(NamedTuple):
    """The sum of the leaf values of `trees`, with a weight for each output."""

    trees: TreeEnsembleModel
    output_weights: FloatArray


class TreeAttributor:
    """Computes the exact Shapley values of a sum of trees, on `output_scale`."""

    def __init__(self, model: Model, output_scale: OutputScale, output_count: int, columns: ColumnMapping) -> None:
        self._model = model
        self.output_scale = output_scale
        self._output_count = output_count
        self._column_count = len(columns.names)
        terms = (term for term in _expand_terms(model, self._select_output(0)) if isinstance(term, TreeTerm))
        self._explainers = {term.trees: TreeShap(term.trees, columns.column_indices) for term in terms}
        self.cost_per_output = sum(explainer.cost_per_row for explainer in self._explainers.values())
        self.cost_per_row = self.cost_per_output * (output_count if output_count > 2 else 1)

    @classmethod
    def from_model(cls, model: Model, output_count: int, columns: ColumnMapping) -> Self | None:
        """Return None if the model is not a sum of trees, or if a tree is too deep."""
        model = _convert_hard_votes(model)
        output_scale = _find_output_scale(model)
        if output_scale is None:
            return None
        attributor = cls(model, output_scale, output_count, columns)
        return attributor if all(explainer.fits_in_memory for explainer in attributor._explainers.values()) else None

    def compute_attributions(self, matrix: FeatureMatrix) -> tuple[FloatArray, FloatArray]:
        if self._output_count != 2:
            results = (self._sum_terms(matrix, self._select_output(index), 1) for index in range(self._output_count))
            bases, by_output = zip(*results, strict=True)
            return np.array(bases), np.stack(by_output, axis=2)
        base, contributions = self._attribute_second_class(matrix, 1)
        if self.output_scale == "logit":
            # The log-odds are infinite if training never saw one class, and a softmax accepts only minus infinity.
            return np.minimum([-base, base], 0), np.stack([np.zeros(contributions.shape), contributions], axis=2)
        return np.array([1 - base, base]), np.stack([-contributions, contributions], axis=2)

    def compute_selected_attributions(
        self, matrix: FeatureMatrix, output_indices: IntArray, thread_count: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return the base values, (n_rows,), and contributions, (n_rows, n_columns), of each row's selected output."""
        if self._output_count == 2:
            base, contributions = self._attribute_second_class(matrix, thread_count)
            first_class_base = -base if self.output_scale == "logit" else 1 - base
            contributions = np.where(output_indices[:, None], contributions, 0 - contributions)  # never -0.0
            return np.where(output_indices, base, first_class_base), contributions
        bases = np.empty(len(matrix))
        contributions = np.empty((len(matrix), self._column_count))
        for output_index in np.unique(output_indices).tolist():
            indices = np.flatnonzero(output_indices == output_index)
            output_weights = self._select_output(output_index)
            bases[indices], contributions[indices] = self._sum_terms(matrix.take(indices), output_weights, thread_count)
        return bases, contributions

    def _select_output(self, output_index: int) -> FloatArray:
        """Return one-hot output weights, (n_outputs,)."""
        return np.eye(1, self._output_count, output_index).ravel()

    def _attribute_second_class(self, matrix: FeatureMatrix, thread_count: int) -> tuple[float, FloatArray]:
        """Attribute the second of two classes. The first class's contributions are the negatives."""
        return self._sum_terms(matrix, np.array([-1.0 if self.output_scale == "logit" else 0.0, 1.0]), thread_count)

    def _sum_terms(
        self, matrix: FeatureMatrix, output_weights: FloatArray, thread_count: int
    ) -> tuple[float, FloatArray]:
        """Return the base value and the contributions, (n_rows, n_columns), of a weighted sum of the outputs."""
        base = 0.0
        contributions = np.zeros((self._column_count, len(matrix)))
        for term in _expand_terms(self._model, output_weights):
            if not isinstance(term, TreeTerm):
                base += term
                continue
            bins = term.trees.features.compute_bins(matrix, thread_count)
            explainer = self._explainers[term.trees]
            expected_value, shap_values = explainer.compute_shap_values(bins, term.output_weights, thread_count)
            base += expected_value
            contributions += shap_values
        return base, contributions.T


def _convert_hard_votes(model: Model) -> Model:
    """Return an equivalent model in which each hard vote of single trees is a mean of trees with one-hot leaves."""
    match model:
        case TreeVotingModel():
            return model.packed_model
        case VotingModel(voting="hard") if all(map(_is_single_classification_tree, model.members)):
            votes = tuple(TreeVotingModel((member,), np.ones(1), "hard").packed_model for member in model.members)
            return VotingModel(votes, model.weights, "soft")
        case VotingModel():
            return replace(model, members=tuple(map(_convert_hard_votes, model.members)))
        case SoftmaxCalibrator() | SigmoidCalibrator():
            return replace(model, base_model=_convert_hard_votes(model.base_model))
        case StackingModel():
            return replace(model, members={name: _convert_hard_votes(member) for name, member in model.members.items()})
    return model


def _is_single_classification_tree(model: Model) -> bool:
    return isinstance(model, TreeEnsembleModel) and model.tree_count == 1 and model.link == "shares"


def _find_output_scale(model: Model) -> OutputScale | None:
    """Return the scale on which `model` is a sum of trees, or None if there is none."""
    match model:
        case ConstantModel():
            return "identity"
        case TreeEnsembleModel():
            return _SCALES_BY_LINK.get(model.link, "identity")
        case VotingModel(members=(member,), voting="soft" | "median"):
            return _find_output_scale(member)
        case VotingModel(voting="soft") if all(_find_output_scale(member) == "identity" for member in model.members):
            return "identity"
        case SoftmaxCalibrator() if _find_output_scale(model.base_model) == "identity":
            return "logit"
        case SigmoidCalibrator(epsilon=0) if _find_output_scale(model.base_model) == "logit":
            return "logit"
        case StackingModel(final_model=NetworkModel(is_linear=True, piecewise_encoder=None) as final_model):
            is_linear = not model.uses_log_odds and not len(model.passthrough_columns)
            if is_linear and all(_find_output_scale(member) == "identity" for member in model.members.values()):
                return "identity" if len(final_model.biases[0]) == 1 else "logit"
    return None


def _expand_terms(model: Model, output_weights: FloatArray) -> Iterator[TreeTerm | float]:
    """Yield tree terms and constants that add up to the dot product of `output_weights` and the model's sum."""
    match model:
        case ConstantModel():
            yield float(output_weights @ model.prediction)
        case TreeEnsembleModel():
            if model.link == "shares" and len(output_weights) == 2:  # the leaves hold only the second probability
                yield float(output_weights[0])
                output_weights = np.array([0, output_weights[1] - output_weights[0]])
            yield float(output_weights @ model.base_scores)
            yield TreeTerm(model, output_weights / model.divisor)
        case VotingModel():
            for member, weight in zip(model.members, model.weights / model.weights.sum(), strict=True):
                yield from _expand_terms(member, output_weights * weight)
        case SoftmaxCalibrator() | SigmoidCalibrator():
            yield _sum_biases(model.bias, output_weights)
            yield from _expand_terms(model.base_model, output_weights * model.scale)
        case StackingModel(final_model=NetworkModel() as final_model):
            output_count = len(output_weights)
            inputs_per_member = 1 if output_count == 2 else output_count  # of two classes, it reads only the second
            coefficients = final_model.compute_coefficients(inputs_per_member * len(model.members)) @ output_weights
            scaler = final_model.encoder.scaler
            centering_offset = float(scaler.mean @ coefficients[scaler.scaled_columns])
            yield _sum_biases(final_model.biases[0], output_weights) - centering_offset
            member_coefficients = coefficients.reshape(-1, inputs_per_member)
            for member, weights in zip(model.members.values(), member_coefficients, strict=True):
                yield from _expand_terms(member, np.r_[np.zeros(output_count - inputs_per_member), weights])


def _sum_biases(biases: FloatArray, output_weights: FloatArray) -> float:
    """Return the dot product over nonzero weights, since a class that training never saw has an infinite bias."""
    is_used = output_weights != 0
    return float(output_weights[is_used] @ biases[is_used])
