"""The binned rows and grower parameters of one tree-based fit."""

import math
from functools import partial
from typing import Any

import numpy as np

from ...arrays import FloatArray, IntArray
from ..core.context import FitContext
from ..core.data import TrainingData
from ..preprocessing.target_encoding import fit_target_encoder
from ..preprocessing.tree_features import TreeFeatures, get_table_binning
from ..specs.base import resolve_sample_size
from ..specs.trees import BaseTreeSpec, GradientBoostingSpec, TreeSpec
from ..trees.binning import MAX_CATEGORIES, compute_bin_midpoints, fit_binning
from ..trees.grower.state import GrowerParameters
from ..trees.grower.workspace import BinnedData, make_grower_parameters

UNLIMITED = 2**40


class TreeInputs:
    """The features and bins of `data`. A table is binned once for all fits; only target encodings are per fit."""

    def __init__(self, spec: BaseTreeSpec, data: TrainingData, context: FitContext) -> None:
        table = data.table
        thread_count = context.thread_count
        binning = get_table_binning(table, thread_count)
        self.data = data
        self.features = TreeFeatures(binning)
        bins = self.features.compute_bins(table, thread_count)
        if len(data) < len(table):
            bins = bins.take(data.row_indices, axis=1)
        is_high_cardinality = table.category_counts[data.column_indices] > (spec.max_levels or MAX_CATEGORIES)
        self._target_encoded_columns = np.unique(data.column_indices[is_high_cardinality])
        if is_high_cardinality.any():
            encoder, encodings = fit_target_encoder(data, self._target_encoded_columns, context.make_child("levels", 0))
            encoding_binning = fit_binning(encodings, np.zeros(encodings.shape[1], np.int64), thread_count)
            self.features = TreeFeatures(binning, encoder, encoding_binning)
            bins = np.concatenate([bins, encoding_binning.transform(encodings, thread_count)])
        bin_counts, is_categorical = self.features.get_bin_counts(), self.features.get_categorical_mask()
        make_binned_data = partial(BinnedData, bins, bin_counts, is_categorical, thread_count)
        is_shareable = len(data) == len(table) and not is_high_cardinality.any()
        self.binned_data = table.get_or_compute("layouts", make_binned_data) if is_shareable else make_binned_data()
        self._source_columns = self.features.get_source_columns()

    def get_allowed_features(self, columns: IntArray) -> IntArray:
        """Return the features derived from `columns`, each repeated as often as its column."""
        repeat_counts = np.bincount(columns, minlength=len(self.features.binning.edges))[self._source_columns]
        repeat_counts[self._target_encoded_columns] = 0  # replaced by their encodings
        return np.repeat(np.arange(len(repeat_counts)), repeat_counts)

    def compute_column_importances(self, impurity_decreases: FloatArray) -> FloatArray:
        """Sum `impurity_decreases`, (n_features,), by source column, and normalise them to a total of 1."""
        column_decreases = np.bincount(self._source_columns, impurity_decreases)
        importances: FloatArray = column_decreases / (column_decreases.sum() or 1)
        return importances

    def make_parameters(
        self, spec: TreeSpec | GradientBoostingSpec, feature_count: int, sample_weight: FloatArray, **fields: Any
    ) -> GrowerParameters:
        """Return the parameters for trees with `feature_count` allowed features, from `spec` and further `fields`."""
        assert spec.min_samples_leaf is not None
        assert spec.max_features is not None
        min_samples_leaf = self._resolve_row_count(spec.min_samples_leaf)
        if spec.splitter == "random":
            fields["bin_midpoints"] = compute_bin_midpoints(self.features.get_bin_edges())
        return make_grower_parameters(
            self.binned_data,
            self.data.target,
            sample_weight,
            class_count=len(self.data.class_names),
            use_random_splits=spec.splitter == "random",
            max_features=min(feature_count, resolve_sample_size(spec.max_features, feature_count)),
            max_depth=spec.max_depth or UNLIMITED,
            max_leaf_nodes=spec.max_leaf_nodes or UNLIMITED,
            is_best_first=spec.max_leaf_nodes is not None,
            min_samples_leaf=min_samples_leaf,
            min_samples_split=max(self._resolve_row_count(spec.min_samples_split), 2 * min_samples_leaf),
            min_impurity_decrease=spec.min_impurity_decrease,
            **fields,
        )

    def _resolve_row_count(self, count_or_fraction: float) -> int:
        if isinstance(count_or_fraction, int):
            return count_or_fraction
        return math.ceil(count_or_fraction * len(self.data))
