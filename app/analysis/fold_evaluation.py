"""The analysis of a fold's model on its held-out rows, which must run before the model is discarded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import ByteArray, FloatArray, IntArray
from ..ensembles.core.context import FitContext
from ..ensembles.core.data import FeatureMatrix, TrainingData
from ..ensembles.core.model import FitResult, Model
from ..ensembles.models.tree_ensemble import TreeEnsembleModel
from ..ensembles.preprocessing.tree_features import TreeFeatures
from ..ensembles.trees.binning import Binning
from .evaluation.held_out import HeldOutPredictions
from .explanations.importances import ColumnMapping, compute_permutation_importances
from .members.collection import (
    SAMPLED_MEMBER_COUNT,
    FoldMemberPredictions,
    concatenate_member_predictions,
    count_members,
    get_sample_size,
    predict_masked_vote,
)
from .members.predictions import MemberPredictions

TYPICAL_PREDICTION_COUNT = 35_000  # about how many rows a job's analysis predicts, over all folds
_MIN_MEMBER_SAMPLE_ROWS = 40


@dataclass(frozen=True)
class FoldResult:
    held_out: HeldOutPredictions
    loss_increases: FloatArray | None = None  # (n_columns,): permutation importances
    member_predictions: FoldMemberPredictions | None = None
    sampled_row_indices: IntArray | None = None  # the training matrix index of each row of `member_predictions`


@dataclass(frozen=True)
class FoldEvaluator:
    data: TrainingData  # all rows of the job
    column_mapping: ColumnMapping
    budget_fraction: float  # each fold's fraction of the job's limits on analysed rows
    full_analysis: bool  # if False, skip member predictions, and permutation where impurity importances exist

    def evaluate_fold(
        self,
        model: Model,
        held_out: HeldOutPredictions,
        test_data: TrainingData,
        context: FitContext,
        *,
        has_impurity_importances: bool = False,
    ) -> FoldResult:
        """Compute permutation importances and member predictions on `test_data`, the rows of `held_out`."""
        if has_impurity_importances and not self.full_analysis:
            return FoldResult(held_out)

        def predict_rows(matrix: FeatureMatrix, _: IntArray) -> FloatArray:
            return model.predict(matrix, context.thread_count)

        loss_increases = compute_permutation_importances(
            predict_rows, test_data, self.data, self.column_mapping, self.budget_fraction, context
        )
        if not self.full_analysis:
            return FoldResult(held_out, loss_increases)
        sample = self._sample_held_out(held_out)
        matrix = self.data.table.take(sample.row_indices)
        members = FoldMemberPredictions.from_model(model, matrix, sample.predictions, sample.member_predictions)
        return FoldResult(held_out, loss_increases, members, sample.row_indices)

    def evaluate_out_of_bag(self, fit: FitResult, held_out: HeldOutPredictions, context: FitContext) -> FoldResult:
        """Compute what `evaluate_fold` does, predicting each row only with members that did not train on it."""
        model, get_mask = fit.model, fit.get_out_of_bag_mask
        if get_mask is None or (fit.importances is not None and not self.full_analysis):
            return FoldResult(held_out)
        if isinstance(model, TreeEnsembleModel) and model.features.target_encoder and fit.training_bins is not None:
            evaluator, model = self._append_cross_fitted_encodings(model, fit.training_bins)
            return evaluator.evaluate_out_of_bag(replace(fit, model=model), held_out, context)
        masks = np.array([get_mask(index) for index in range(min(SAMPLED_MEMBER_COUNT, count_members(model)))])
        test_indices = np.flatnonzero(masks.any(axis=0))

        def predict_rows(matrix: FeatureMatrix, source_indices: IntArray) -> FloatArray:
            return predict_masked_vote(model, matrix, masks[:, test_indices[source_indices]], self.data.output_count)

        loss_increases = None
        if len(test_indices):
            test_data = self.data if len(test_indices) == len(self.data) else self.data.take(test_indices)
            loss_increases = compute_permutation_importances(
                predict_rows, test_data, self.data, self.column_mapping, self.budget_fraction, context
            )
        if not self.full_analysis:
            return FoldResult(held_out, loss_increases)
        sample = self._sample_held_out(held_out)
        data_indices = np.searchsorted(self.data.row_indices, sample.row_indices)
        matrix = self.data.table.take(sample.row_indices)
        members = FoldMemberPredictions.from_homogeneous_ensemble(
            model, matrix, sample.predictions, lambda member_index: get_mask(member_index)[data_indices]
        )
        return FoldResult(held_out, loss_increases, members, sample.row_indices)

    def _append_cross_fitted_encodings(
        self, forest: TreeEnsembleModel, training_bins: ByteArray
    ) -> tuple[Self, TreeEnsembleModel]:
        """Return an evaluator and a forest that read the target encodings used in training as extra features.

        The forest's stored encodings contain each row's own target, even for a tree that did not train on the row.
        """
        table, features = self.data.table, forest.features
        feature_count = len(table.category_counts)
        edges = features.get_bin_edges()
        encoding_count = len(edges) - feature_count
        bin_values = np.nextafter(np.hstack([np.full((len(edges), 2), -np.inf), edges]), np.inf)  # one in each bin
        training_values = np.take_along_axis(bin_values[feature_count:], training_bins[feature_count:], axis=1)
        encodings = np.zeros((len(table), encoding_count))
        encodings[self.data.row_indices] = training_values.T
        table = FeatureMatrix(np.hstack([table.values, encodings]), np.pad(table.category_counts, (0, encoding_count)))
        column_indices = self.column_mapping.column_indices[features.get_source_columns()]
        column_mapping = ColumnMapping(self.column_mapping.names, column_indices)
        evaluator = replace(self, data=replace(self.data, table=table), column_mapping=column_mapping)
        return evaluator, replace(forest, features=TreeFeatures(Binning(edges, features.get_categorical_mask())))

    def _sample_held_out(self, held_out: HeldOutPredictions) -> HeldOutPredictions:
        row_count = math.ceil(self.budget_fraction * get_sample_size(self.data.output_count))
        return held_out.sample_rows(max(_MIN_MEMBER_SAMPLE_ROWS, row_count))


@dataclass(frozen=True)
class EvaluationResult:
    """The merged results of all folds."""

    held_out: HeldOutPredictions | None = None
    loss_increases: FloatArray | None = None
    member_predictions: MemberPredictions | None = None
    member_sample_indices: IntArray | None = None  # the index in `held_out` of each row of `member_predictions`

    @classmethod
    def from_folds(cls, folds: Sequence[FoldResult]) -> Self:
        if not folds:
            return cls()
        held_out = HeldOutPredictions.concatenate_folds([fold.held_out for fold in folds])
        fold_increases = [fold.loss_increases for fold in folds if fold.loss_increases is not None]
        fold_weights = [fold.held_out.weight.sum() for fold in folds if fold.loss_increases is not None]
        loss_increases = np.average(fold_increases, axis=0, weights=fold_weights) if fold_increases else None
        fold_members = [fold.member_predictions for fold in folds if fold.member_predictions is not None]
        if not fold_members:
            return cls(held_out, loss_increases)
        row_indices = [fold.sampled_row_indices for fold in folds if fold.sampled_row_indices is not None]
        sample_indices = np.searchsorted(held_out.row_indices, np.concatenate(row_indices))
        member_predictions = concatenate_member_predictions(fold_members, held_out.take(sample_indices))
        return cls(held_out, loss_increases, member_predictions, sample_indices)
