"""Conversion of any model to ONNX operators. Each conversion mirrors the `predict` method of its model."""

import numpy as np

from ..arrays import FloatArray
from ..ensembles.core.model import Model
from ..ensembles.models.calibrators import PROBABILITY_EPSILON, SoftmaxCalibrator
from ..ensembles.models.nearest_neighbors import NearestNeighborsModel
from ..ensembles.models.network import NetworkModel
from ..ensembles.models.stack import StackingModel
from ..ensembles.models.support_vectors import SupportVectorModel
from ..ensembles.models.tree_ensemble import TreeEnsembleModel
from ..ensembles.models.tree_voting import TreeVotingModel
from ..ensembles.models.voting import ConstantModel, VotingModel
from ..ensembles.solvers.recalibration import MIN_PROBABILITY, IsotonicCalibrator, SigmoidCalibrator
from .encoded import convert_network, convert_svm
from .feature_matrix import FeatureTensor
from .graph import INT64, NotExportableError, Tensor, concat_columns
from .trees import convert_trees


def convert_model(model: Model, features: FeatureTensor, output_count: int, path: tuple[str, ...] = ()) -> Tensor:
    """Return the predictions of `model`, (n_rows, n_outputs). `path` is its chain of member names, for errors."""

    def convert_submodel(submodel: Model, *name: str) -> Tensor:
        return convert_model(submodel, features, output_count, (*path, *name))

    match model:
        case TreeEnsembleModel():
            return convert_trees(model, features)
        case TreeVotingModel():
            return convert_trees(model.packed_model, features)
        case NetworkModel():
            return convert_network(model, features)
        case SupportVectorModel():
            return convert_svm(model, features)
        case ConstantModel():
            return features.make_zero_column() + model.prediction
        case SoftmaxCalibrator():
            return (convert_submodel(model.base_model) * model.scale + model.bias).apply_op("Softmax")
        case SigmoidCalibrator():
            probabilities = (convert_submodel(model.base_model) + model.epsilon).apply_op("Max", MIN_PROBABILITY)
            return (probabilities.apply_op("Log") * model.scale + model.bias).apply_op("Softmax")
        case IsotonicCalibrator():
            return _convert_isotonic(model, convert_submodel(model.base_model), output_count)
        case VotingModel():
            predictions = [convert_submodel(member, name) for name, member in model.get_submodels().items()]
            return _convert_vote(model, predictions, output_count)
        case StackingModel():
            predictions = [convert_submodel(member, name) for name, member in model.members.items()]
            final_features = _convert_meta_features(model, predictions, features, output_count)
            return convert_model(model.final_model, final_features, output_count, (*path, "final_estimator"))
    subject = f"Its member {' > '.join(path)!r}" if path else "It"
    if isinstance(model, NearestNeighborsModel):
        raise NotExportableError(f"{subject} is a `knn`, and ONNX has no nearest-neighbor search operator.")
    raise NotExportableError(f"{subject} is a {model.tag!r}, which has no ONNX converter.")


def _convert_vote(model: VotingModel, member_predictions: list[Tensor], output_count: int) -> Tensor:
    if model.voting == "median":
        return _convert_weighted_median(concat_columns(member_predictions), model.weights)
    votes = member_predictions
    if model.voting == "hard":
        one_hot_rows = votes[0].graph.as_tensor(np.eye(output_count))
        votes = [vote.apply_op("ArgMax", axis=1, keepdims=0).gather_from(one_hot_rows) for vote in votes]
    weighted_votes: list[Tensor] = [vote * weight for vote, weight in zip(votes, model.weights, strict=True)]
    return weighted_votes[0].apply_op("Sum", *weighted_votes[1:]) / float(model.weights.cumsum()[-1])


def _convert_weighted_median(values: Tensor, weights: FloatArray) -> Tensor:
    sorted_values, order = values.graph.add_node("TopK", values, [len(weights)], output_count=2, largest=0)
    cumulative_weights = order.gather_from(weights).apply_op("CumSum", 1)
    reaches_half = cumulative_weights >= cumulative_weights.select_columns([-1]) / 2
    median_ranks = reaches_half.cast_to(INT64).apply_op("ArgMax", axis=1)
    return sorted_values.apply_op("GatherElements", median_ranks, axis=1)


def _convert_isotonic(model: IsotonicCalibrator, probabilities: Tensor, output_count: int) -> Tensor:
    """Interpolate each curve as the sum of its segments' increments, each scaled by the fraction of it covered."""
    class_indices = [1] if output_count == 2 else range(output_count)
    columns = []
    for index, x_values, y_values in zip(class_indices, model.x_thresholds, model.y_thresholds, strict=True):
        segment_fractions = (probabilities.select_columns([index]) - x_values[:-1]) / np.diff(x_values)
        columns.append(segment_fractions.apply_op("Clip", 0.0, 1.0) @ np.diff(y_values)[:, None] + y_values[0])
    if output_count == 2:
        return concat_columns([1 - columns[0], columns[0]])
    unnormalized = concat_columns(columns)
    return unnormalized / unnormalized.apply_op("ReduceSum", [1]).apply_op("Max", MIN_PROBABILITY)


def _convert_meta_features(
    model: StackingModel, member_predictions: list[Tensor], features: FeatureTensor, output_count: int
) -> FeatureTensor:
    """Return the input of a stack's final model."""
    blocks = []
    for predictions in member_predictions:
        block = (predictions + PROBABILITY_EPSILON).apply_op("Log") if model.uses_log_odds else predictions
        if output_count == 2:
            second_class = block.select_columns([1])
            block = second_class - block.select_columns([0]) if model.uses_log_odds else second_class
        blocks.append(block)
    if len(model.passthrough_columns):
        blocks.append(features.values.select_columns(model.passthrough_columns))
    category_counts = model.get_final_category_counts(features.category_counts, output_count)
    return FeatureTensor(concat_columns(blocks), category_counts)
