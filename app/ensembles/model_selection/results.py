"""The results of learners that select their own spec: `search` and `auto`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...arrays import Array, FloatArray, IntArray
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult, Model
from ..specs.base import BaseSpec
from .splits import TrainTestSplit, collect_test_rows


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """Predictions for rows that were used neither to train nor to select the models that predicted them."""

    splits: list[TrainTestSplit]
    row_indices: IntArray  # ascending indices into the training data
    fold_indices: Array  # the split that tested each row
    predictions: FloatArray  # (n_rows, n_outputs)
    member_predictions: dict[str, FloatArray]
    fold_models: list[Model]  # for each split, a model that did not train on its test rows
    prediction_row_budget: float = math.inf  # how many more rows `fold_models` can predict within the time limit

    @classmethod
    def from_models(
        cls, models: list[Model], data: TrainingData, splits: list[TrainTestSplit], thread_count: int
    ) -> Self:
        """Predict each split's test rows with that split's model."""
        row_indices, fold_indices, order = collect_test_rows(splits)
        fold_predictions, fold_members = [], []
        for model, (_, test_indices) in zip(models, splits, strict=True):
            matrix = data.take(test_indices).matrix
            fold_predictions.append(model.predict(matrix, thread_count))
            fold_members.append(model.predict_members(matrix, thread_count))
        members = {name: values[order] for name, values in concatenate_common_members(fold_members).items()}
        return cls(splits, row_indices, fold_indices, np.concatenate(fold_predictions)[order], members, models)


@dataclass(frozen=True)
class ModelSelectionResult(FitResult):
    selected_spec: BaseSpec = field(kw_only=True)  # has no search in it, and can be submitted as a new job
    # A nested evaluation of the selection, which costs less than repeating the selection on each fold.
    predict_out_of_fold: Callable[[FitContext], OutOfFoldPredictions] | None = field(default=None, kw_only=True)


def concatenate_common_members(folds: Sequence[dict[str, FloatArray]]) -> dict[str, FloatArray]:
    """Concatenate the predictions of the members that every fold has. A search may select others in each fold."""
    names = [name for name in folds[0] if all(name in fold for fold in folds)]
    return {name: np.concatenate([fold[name] for fold in folds]) for name in names}
