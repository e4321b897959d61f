"""The fitted model of stacking and blending: a final estimator trained on the members' predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import FloatArray, IntArray
from ..core.data import FeatureMatrix
from ..core.model import Model
from .calibrators import PROBABILITY_EPSILON


@dataclass(frozen=True, eq=False)
class StackingModel(
    Model, tag="stack", keys={"final_model": "final", "passthrough_columns": "passthrough", "uses_log_odds": "log_odds"}
):
    members: dict[str, Model]
    final_model: Model
    passthrough_columns: IntArray  # the original features that `final_model` reads after the member predictions
    uses_log_odds: bool

    def predict(self, matrix: FeatureMatrix, thread_count: int = 1) -> FloatArray:
        predictions = list(self.predict_members(matrix, thread_count).values())
        features = build_final_features(predictions, self.uses_log_odds, matrix, slice(None), self.passthrough_columns)
        return self.final_model.predict(features, thread_count)

    def combine_predictions(self, member_predictions: Sequence[FloatArray]) -> FloatArray:
        """Predict from the members' predictions, each (n_rows, n_outputs). It requires no passthrough columns."""
        return self.final_model.predict(_build_meta_features(member_predictions, self.uses_log_odds))

    def predict_members(self, matrix: FeatureMatrix, thread_count: int = 1) -> dict[str, FloatArray]:
        return {name: member.predict(matrix, thread_count) for name, member in self.members.items()}

    def get_submodels(self) -> dict[str, Model]:
        return {**self.members, "final_estimator": self.final_model}

    def get_final_category_counts(self, category_counts: IntArray, output_count: int) -> IntArray:
        """Return the category counts of the final model's features, given those of the stack's features."""
        meta_feature_count = len(self.members) * (1 if output_count == 2 else output_count)
        return np.concatenate([np.zeros(meta_feature_count, np.int64), category_counts[self.passthrough_columns]])

    def get_final_input_names(
        self, feature_names: Sequence[str], category_names: Sequence[tuple[str, ...]], classes: Sequence[str]
    ) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
        """Return the feature names and category names of the final model, given those of the stack."""
        is_binary = len(classes) == 2
        scale = ("log-odds" if is_binary else "log P") if self.uses_log_odds else "P"
        suffixes = [f": {scale}({label})" for label in (classes[1:] if is_binary else classes)] or [""]
        meta_names = [name + suffix for name in self.members for suffix in suffixes]
        final_names = meta_names + [feature_names[column] for column in self.passthrough_columns]
        final_categories = [()] * len(meta_names) + [category_names[column] for column in self.passthrough_columns]
        return tuple(final_names), tuple(final_categories)


def _build_meta_features(member_predictions: Sequence[FloatArray], use_log_odds: bool) -> FeatureMatrix:
    """Stack member predictions as columns: one for each member and class, or one for each member if binary."""
    blocks = [np.log(block + PROBABILITY_EPSILON) if use_log_odds else block for block in member_predictions]
    if blocks[0].shape[1] == 2:  # the first class is redundant
        blocks = [block[:, 1:] - block[:, :1] if use_log_odds else block[:, 1:] for block in blocks]
    values = np.hstack(blocks)
    return FeatureMatrix(values, np.zeros(values.shape[1], np.int64))


def build_final_features(
    member_predictions: Sequence[FloatArray],
    use_log_odds: bool,
    matrix: FeatureMatrix,
    row_indices: IntArray | slice,
    passthrough_columns: IntArray,
) -> FeatureMatrix:
    """Build the final model's input: the meta-features, then the passthrough columns of the given rows of `matrix`."""
    meta_features = _build_meta_features(member_predictions, use_log_odds)
    if not len(passthrough_columns):
        return meta_features
    values = np.hstack([meta_features.values, matrix.values[row_indices][:, passthrough_columns]])
    category_counts = np.concatenate([meta_features.category_counts, matrix.category_counts[passthrough_columns]])
    return FeatureMatrix(values, category_counts)
