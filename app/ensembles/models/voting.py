"""Soft, hard and median voting over member predictions, and the constant model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ..core.data import FeatureMatrix, TrainingData
from ..core.model import FitResult, Model

VotingRule = Literal["soft", "hard", "median"]
_MAX_MEDIAN_BATCH_VALUES = 2**22


def argmax_classes(probabilities: FloatArray) -> IntArray:
    """Return each row's most probable class index, (n_rows,). Ties go to the lowest index."""
    if probabilities.shape[1] == 2:  # ten times faster than argmax
        return (probabilities[:, 1] > probabilities[:, 0]).astype(np.int64)
    return probabilities.argmax(axis=1)


def predict_class_indices(
    probabilities: FloatArray, threshold: float | None = None, positive_index: int = 1
) -> IntArray:
    """Return each row's most probable class index, or the positive class where its probability reaches `threshold`."""
    if threshold is None:
        return probabilities.argmax(axis=1)
    return np.where(probabilities[:, positive_index] >= threshold, positive_index, 1 - positive_index)


def one_hot_votes(probabilities: FloatArray) -> FloatArray:
    """Return the one-hot encoding of each row's most probable class, (n_rows, n_classes)."""
    return np.eye(probabilities.shape[1]).take(argmax_classes(probabilities), axis=0)


def compute_weighted_median(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Compute each row's weighted median, (n_rows, 1). `weights` is (n_columns,) or has the shape of `values`."""
    order = np.argsort(values, axis=1, kind="stable")
    sorted_weights = weights[order] if weights.ndim == 1 else np.take_along_axis(weights, order, axis=1)
    cumulative_weights = sorted_weights.cumsum(axis=1)
    median_ranks = (cumulative_weights >= cumulative_weights[:, -1:] / 2).argmax(axis=1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, median_ranks, axis=1), axis=1)


class VoteAccumulator:
    """A running weighted vote: the mean (`soft`), vote fractions (`hard`) or median of the members added so far."""

    def __init__(self, rule: VotingRule) -> None:
        self._rule = rule
        self._weighted_sum: FloatArray | float = 0.0
        # Summed in the same order as the predictions, so that a unanimous vote is exactly 1.
        self._weight_sum: FloatArray | float = 0.0
        self._median_predictions: list[FloatArray] = []
        self._median_weights: list[FloatArray | float] = []

    def add_member(self, predictions: FloatArray, weight: FloatArray | float = 1.0) -> None:
        """Add one member's predictions, (n_rows, n_outputs), with a scalar weight or row weights, (n_rows, 1)."""
        self._weight_sum += weight
        if self._rule == "median":
            self._median_predictions.append(predictions)
            self._median_weights.append(weight)
        else:
            self._weighted_sum += weight * (one_hot_votes(predictions) if self._rule == "hard" else predictions)

    def add_partial_member(self, predictions: FloatArray, row_mask: BoolArray) -> None:
        """Add a member that votes only on the rows in `row_mask`. `predictions` is (row_mask.sum(), n_outputs)."""
        padded_predictions = np.zeros((len(row_mask), predictions.shape[1]))
        padded_predictions[row_mask] = predictions
        self.add_member(padded_predictions, row_mask[:, None].astype(np.float64))

    def compute_vote(self) -> FloatArray:
        """Compute the vote of the members added so far, (n_rows, n_outputs). Rows with no weight are NaN."""
        has_weight = self._weight_sum > 0
        if self._rule == "median":
            medians = compute_weighted_median(np.hstack(self._median_predictions), np.hstack(self._median_weights))
            return np.where(has_weight, medians, np.nan)
        return self._weighted_sum / np.where(has_weight, self._weight_sum, np.nan)


def combine_votes(member_predictions: Iterable[FloatArray], weights: FloatArray, rule: VotingRule) -> FloatArray:
    """Compute the vote of members that each predict (n_rows, n_outputs).

    `weights` is (n_members,), or (n_members, n_rows, 1) for weights that vary by row.
    """
    accumulator = VoteAccumulator(rule)
    for predictions, weight in zip(member_predictions, weights, strict=True):
        accumulator.add_member(predictions, weight)
    return accumulator.compute_vote()


def combine_available_predictions(member_predictions: FloatArray, weights: FloatArray, rule: VotingRule) -> FloatArray:
    """Compute the vote of `member_predictions`, (n_members, n_rows, n_outputs), in which NaN is an abstention.

    `weights` is (n_members, n_rows) or (n_members, 1). Rows on which all members abstain are NaN.
    """
    row_weights = np.where(np.isnan(member_predictions[:, :, 0]), 0.0, weights)
    return combine_votes(np.nan_to_num(member_predictions), row_weights[:, :, None], rule)


def average_importances(fits: Sequence[FitResult], weights: Iterable[float]) -> FloatArray | None:
    """Return the normalized weighted mean of the members' impurity importances, or None if any member has none."""
    weighted_importances = [
        fit.importances * weight for fit, weight in zip(fits, weights, strict=True) if fit.importances is not None
    ]
    if len(weighted_importances) < len(fits):
        return None
    importances: FloatArray = np.sum(weighted_importances, axis=0)
    return importances / (importances.sum() or 1)


@dataclass(frozen=True, eq=False)
class ConstantModel(Model, tag="constant", keys={"prediction": "answer"}):
    """Predicts the same value or probabilities for every row."""

    prediction: FloatArray  # (n_outputs,)

    @classmethod
    def from_data(cls, data: TrainingData) -> Self:
        """Return the model that predicts the weighted class frequencies or the weighted mean target."""
        if not data.class_names:
            offset = data.target[:1]  # makes the mean of a constant target exact
            return cls(offset + np.average(data.target - offset, weights=data.sample_weight))
        class_totals = np.bincount(data.class_indices, data.sample_weight, data.output_count)
        return cls(class_totals / class_totals.sum())

    def predict(self, matrix: FeatureMatrix, thread_count: int = 1) -> FloatArray:
        return np.tile(self.prediction, (len(matrix), 1))


@dataclass(frozen=True, eq=False)
class VotingModel(Model, tag="combination", keys={"voting": "rule", "member_names": "names"}):
    """Predicts the weighted mean (`soft`), vote fractions (`hard`) or median of its members."""

    members: tuple[Model, ...]
    weights: FloatArray  # (n_members,)
    voting: VotingRule
    member_names: tuple[str, ...] = ()  # empty if all members have the same spec

    def predict(self, matrix: FeatureMatrix, thread_count: int = 1) -> FloatArray:
        batch_size = max(1, _MAX_MEDIAN_BATCH_VALUES // len(self.members))
        if self.voting == "median" and len(matrix) > batch_size:  # a median holds all member predictions in memory
            batches = (matrix.take(slice(start, start + batch_size)) for start in range(0, len(matrix), batch_size))
            return np.concatenate([self.predict(batch, thread_count) for batch in batches])
        member_predictions = (member.predict(matrix, thread_count) for member in self.members)
        return combine_votes(member_predictions, self.weights, self.voting)

    def predict_members(self, matrix: FeatureMatrix, thread_count: int = 1) -> dict[str, FloatArray]:
        if not self.member_names:
            return {}
        return {name: member.predict(matrix, thread_count) for name, member in self.get_submodels().items()}

    def get_submodels(self) -> dict[str, Model]:
        names = self.member_names or map(str, range(len(self.members)))
        return dict(zip(names, self.members, strict=True))
