"""Predictions for rows by models that did not train on them. They are stored with the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...arrays import Array, BoolArray, FloatArray, IntArray
from ...ensembles.core.data import TrainingData
from ...ensembles.core.model import Model, OutOfBagPredictions
from ...ensembles.core.serializable import Serializable
from ...ensembles.model_selection.metrics import MetricValues, Scorer, compute_primary_metric
from ...ensembles.model_selection.results import concatenate_common_members
from ...ensembles.models.voting import argmax_classes
from ...errors import WarningDetail

_MIN_RELIABLE_ROWS = 30


@dataclass(frozen=True, eq=False)
class HeldOutPredictions(
    Serializable,
    tag="held_out",
    keys={
        "row_indices": "rows",
        "fold_indices": "folds",
        "member_predictions": "members",
        "thresholded_classes": "chosen",
    },
):
    row_indices: IntArray  # ascending indices into the training matrix
    fold_indices: Array  # the split that tested each row; all 0 out of bag
    target: FloatArray
    weight: FloatArray
    predictions: FloatArray  # (n_rows, n_outputs)
    member_predictions: dict[str, FloatArray]  # by member name
    groups: IntArray | None = None
    thresholded_classes: IntArray | None = None  # the predicted classes, if a decision threshold is set
    positive_index: int = 1  # index of the positive class; used only with two classes

    @classmethod
    def from_predictions(
        cls,
        data: TrainingData,
        predictions: FloatArray,
        member_predictions: dict[str, FloatArray] | None = None,
        fold_index: int = 0,
    ) -> Self:
        fold_indices = np.full(len(data), fold_index, np.uint8)
        arrays = data.row_indices, fold_indices, data.target, data.sample_weight, predictions
        return cls(*arrays, member_predictions or {}, data.groups, positive_index=data.positive_index)

    @classmethod
    def from_model(cls, model: Model, test_data: TrainingData, fold_index: int, thread_count: int) -> Self:
        matrix = test_data.matrix
        predictions = model.predict(matrix, thread_count)
        return cls.from_predictions(test_data, predictions, model.predict_members(matrix, thread_count), fold_index)

    @classmethod
    def concatenate_folds(cls, folds: Sequence[Self]) -> Self:
        """Merge the folds in row order, keeping only the members that every fold has."""
        if len(folds) == 1:
            return folds[0]
        members = concatenate_common_members([fold.member_predictions for fold in folds])
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(fold, name) for fold in folds]) for name in folds[0]._get_array_fields()
        }
        merged = replace(folds[0], **arrays, member_predictions=members)
        return merged.take(np.argsort(merged.row_indices, kind="stable"))

    def __len__(self) -> int:
        return len(self.row_indices)

    def _get_array_fields(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def take(self, indices: Array) -> Self:
        """Return the rows selected by an index array or a mask."""
        members = {name: predictions[indices] for name, predictions in self.member_predictions.items()}
        arrays = {name: array[indices] for name, array in self._get_array_fields().items()}
        return replace(self, member_predictions=members, **arrays)

    def sample_rows(self, max_count: int) -> Self:
        return self if len(self) <= max_count else self.take(sample_indices(len(self), max_count))

    def with_predictions(self, predictions: FloatArray) -> Self:
        """Return the same rows with other predictions, (n_rows, n_outputs), or one constant, (n_outputs,)."""
        predictions = np.broadcast_to(predictions, self.predictions.shape)
        return replace(self, predictions=predictions, member_predictions={}, thresholded_classes=None)

    @property
    def class_count(self) -> int:
        """The number of classes, or 0 for regression."""
        return self.predictions.shape[1] if self.predictions.shape[1] > 1 else 0

    @property
    def labels(self) -> IntArray:
        return self.scorer.labels

    @cached_property
    def predicted_classes(self) -> IntArray:
        return argmax_classes(self.predictions) if self.thresholded_classes is None else self.thresholded_classes

    @property
    def normalized_weights(self) -> FloatArray:
        """The row weights, scaled to sum to 1."""
        return self.scorer.weights

    @cached_property
    def group_indices(self) -> IntArray:
        """Each row's sampling unit, numbered from 0: its group, or the row itself if there are no groups."""
        return np.arange(len(self)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def effective_sample_size(self) -> float:
        """Kish's effective sample size: the equivalent number of unweighted, ungrouped rows."""
        return float(1 / (np.bincount(self.group_indices, self.normalized_weights) ** 2).sum())

    @cached_property
    def scorer(self) -> Scorer:
        weights = self.weight / self.weight.sum()
        return Scorer(
            self.target, self.predictions, weights, self.class_count, self.positive_index, self.thresholded_classes
        )

    def compute_scores(self) -> MetricValues:
        """Compute all metrics of the task."""
        return self.scorer.compute_metrics()

    def compute_curve_point(self, member_count: int) -> dict[str, Any]:
        """Return the learning curve's entry for these predictions by an ensemble of `member_count` members."""
        score = compute_primary_metric(self.target, self.predictions, self.weight, self.class_count)
        loss = self.scorer.compute_metric("brier" if self.class_count else "rmse")
        return {"n_estimators": int(member_count), "score": score, "loss": loss, "rows": len(self)}

    def make_fold_masks(self, fold_count: int) -> list[BoolArray]:
        """Return up to `fold_count` row masks that partition the rows and keep groups whole."""
        group_folds = np.random.default_rng(0).permutation(self.group_indices.max() + 1) % fold_count
        row_folds = group_folds[self.group_indices]
        return [row_folds == fold_index for fold_index in range(row_folds.max() + 1)]


def sample_indices(total_count: int, max_count: int) -> IntArray:
    """Return up to `max_count` ascending indices below `total_count`, drawn with a fixed seed."""
    if total_count <= max_count:
        return np.arange(total_count)
    return np.sort(np.random.default_rng(0).choice(total_count, max_count, replace=False))


def make_small_sample_warnings(row_count: int) -> list[WarningDetail]:
    """Return one warning if metrics from `row_count` rows are unreliable, else an empty list."""
    if row_count >= _MIN_RELIABLE_ROWS:
        return []
    message = f"The metrics have high variance, since the number of scored rows is only {row_count}."
    return [WarningDetail("few_rows_scored", message)]


def compute_oob_curve(
    stages: Iterator[OutOfBagPredictions], data: TrainingData
) -> tuple[HeldOutPredictions | None, list[dict[str, Any]]]:
    """Return the last stage's out-of-bag predictions, for the rows that have one, and a curve point for each stage."""
    held_out = None
    curve = []
    for stage in stages:
        is_out_of_bag = ~np.isnan(stage.predictions[:, 0])
        if not is_out_of_bag.any():
            continue
        held_out = HeldOutPredictions.from_predictions(data, stage.predictions)
        if not is_out_of_bag.all():
            held_out = held_out.take(np.flatnonzero(is_out_of_bag))
        curve.append(held_out.compute_curve_point(stage.member_count))
    return held_out, curve
