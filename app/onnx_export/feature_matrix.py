"""The ONNX counterpart of `FeatureMatrix`."""

from dataclasses import dataclass

import numpy as np

from ..arrays import IntArray
from ..ensembles.preprocessing.target_encoding import TargetEncoder
from .graph import INT64, Tensor


@dataclass(frozen=True, eq=False)
class FeatureTensor:
    values: Tensor  # (n_rows, n_features)
    category_counts: IntArray

    def get_lookup_indices(self, columns: IntArray, offsets: IntArray) -> Tensor:
        """Return indices into a table that holds, from each column's offset, its categories, unseen and missing."""
        codes = self.values.select_columns(columns).fill_missing(np.diff(offsets) - 1.0)
        return (codes + offsets[:-1].astype(np.float64)).cast_to(INT64)

    def apply_target_encoding(self, encoder: TargetEncoder) -> Tensor:
        return self.get_lookup_indices(encoder.source_columns, encoder.offsets).gather_from(encoder.target_means)

    def make_zero_column(self) -> Tensor:
        """Return zeros, (n_rows, 1)."""
        return self.values.select_columns([0]).fill_missing(0.0) * 0
