"""The binned features that trees split on."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, ByteArray, FloatArray, IntArray
from ..core.data import FeatureMatrix
from ..core.serializable import Serializable
from ..trees.binning import Binning, fit_binning
from .target_encoding import TargetEncoder

_MIN_VALUES_FOR_LAZY_BINNING = 20_000


@dataclass(frozen=True, eq=False)
class TreeFeatures(
    Serializable,
    tag="tree_features",
    keys={"target_encoder": "statistics", "target_encoding_binning": "statistics_binning"},
):
    """The table's columns, followed by the target encodings of its high-cardinality categorical columns."""

    binning: Binning
    target_encoder: TargetEncoder | None = None
    target_encoding_binning: Binning | None = None

    def _get_binnings(self) -> list[Binning]:
        return [self.binning] if self.target_encoding_binning is None else [self.binning, self.target_encoding_binning]

    def get_bin_counts(self) -> IntArray:
        return np.concatenate([binning.bin_counts for binning in self._get_binnings()])

    def get_categorical_mask(self) -> Array:
        return np.concatenate([binning.is_categorical for binning in self._get_binnings()])

    def get_bin_edges(self) -> FloatArray:
        return np.concatenate([binning.edges for binning in self._get_binnings()])

    def get_source_columns(self) -> IntArray:
        """Return the table column of each feature, (n_features,)."""
        columns = np.arange(len(self.binning.edges))
        return columns if self.target_encoder is None else np.concatenate([columns, self.target_encoder.source_columns])

    def compute_bins(self, matrix: FeatureMatrix, thread_count: int, used_columns: IntArray | None = None) -> ByteArray:
        """Compute bin indices, (n_features, n_rows). Columns not in `used_columns`, if given, may be uninitialized."""
        bins = get_cached_bins(matrix, self.binning, thread_count, used_columns)
        if self.target_encoder is None or self.target_encoding_binning is None:
            return bins
        encodings = self.target_encoder.transform(matrix)
        return np.concatenate([bins, self.target_encoding_binning.transform(encodings, thread_count)])


def get_table_binning(table: FeatureMatrix, thread_count: int) -> Binning:
    """Return the binning of `table`, which is fitted on first use and cached."""
    return table.get_or_compute("binning", lambda: fit_binning(table.values, table.category_counts, thread_count))


def get_cached_bins(
    matrix: FeatureMatrix, binning: Binning, thread_count: int, used_columns: IntArray | None = None
) -> ByteArray:
    """Return bin indices, (n_columns, n_rows), computed on demand and shared by all users of `binning`."""
    if matrix.values.size < _MIN_VALUES_FOR_LAZY_BINNING:
        return matrix.get_or_compute(binning, lambda: binning.transform(matrix.values, thread_count))
    column_count = matrix.values.shape[1]
    bins, is_binned = matrix.get_or_compute(
        binning, lambda: (np.empty((column_count, len(matrix)), np.uint8), np.zeros(column_count, bool))
    )
    with matrix.cache_lock:
        new_columns = np.flatnonzero(~is_binned) if used_columns is None else used_columns[~is_binned[used_columns]]
        binning.transform_into(bins, matrix.values, new_columns, thread_count)
        is_binned[new_columns] = True
    return bins
