"""Learner inputs: the feature matrix, and weighted views of its rows."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...arrays import Array, FloatArray, IntArray


class FeatureMatrix:
    """Feature values, (n_rows, n_features), as float32 or float64 in any memory order. NaN is a missing value.

    `category_counts` is (n_features,), with 0 for a numeric feature. A feature with k categories holds the codes
    0 to k - 1, and k for an unseen category.
    """

    def __init__(self, values: Array, category_counts: IntArray) -> None:
        self.values = values
        self.category_counts = category_counts
        self.cache: dict[Hashable, Any] = {}
        self.cache_lock = threading.RLock()

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cache, which is faster to recompute than to transfer."""
        return FeatureMatrix, (self.values, self.category_counts)

    def take(self, row_indices: Array | slice) -> FeatureMatrix:
        return FeatureMatrix(self.values[row_indices], self.category_counts)

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return a cached derived value, such as the bins, computing it once for all members and threads."""
        with self.cache_lock:
            if key not in self.cache:
                self.cache[key] = compute()
            value: T = self.cache[key]
            return value


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A view of some rows and columns of a shared table, such as a fold or a bag. Repeated rows become weights.

    `target`, `sample_weight`, `groups` and `times` are aligned with `row_indices`. `groups` and `times` stay with
    the rows so that they constrain every split at every level of nesting.
    """

    table: FeatureMatrix
    row_indices: IntArray  # strictly ascending
    # The features that a learner may use: ascending, repeated if drawn with replacement. Models still take all columns.
    column_indices: IntArray
    target: FloatArray  # regression values, or indices into `class_names`
    sample_weight: FloatArray  # strictly positive
    class_names: tuple[str, ...] = ()  # all classes of the job, including those absent from this view
    groups: IntArray | None = None
    times: FloatArray | None = None
    positive_index: int = 1  # index in `class_names` of the positive class; used only with two classes
    weight_unit: float | None = None  # the weight of one row in penalties and sampling; None for the mean weight

    @classmethod
    def from_matrix(
        cls,
        table: FeatureMatrix,
        target: Array,
        *,
        class_names: tuple[str, ...] = (),
        sample_weight: Array | None = None,
        groups: IntArray | None = None,
        times: FloatArray | None = None,
        positive_index: int = 1,
    ) -> Self:
        """Return a view of all columns of `table`, and of all its rows with a nonzero weight."""
        rows, columns = (np.arange(size) for size in table.values.shape)
        weights = np.ones(len(table)) if sample_weight is None else np.ascontiguousarray(sample_weight, np.float64)
        target = np.ascontiguousarray(target, np.float64)
        data = cls(table, rows, columns, target, weights, class_names, groups, times, positive_index)
        return data.with_sample_weight(weights)

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def output_count(self) -> int:
        return len(self.class_names) or 1

    @property
    def lower_bound(self) -> float | None:
        """The value that predictions are clipped to: 0 for a non-negative regression target, otherwise None."""
        return 0.0 if not self.class_names and self.target.min() >= 0 else None

    @property
    def class_indices(self) -> IntArray:
        return self.target.astype(np.int64)

    @cached_property
    def group_indices(self) -> IntArray:
        """Each row's group, numbered from 0, (n_rows,). Without `groups`, each row is a separate group."""
        return np.arange(len(self)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    @property
    def matrix(self) -> FeatureMatrix:
        """The feature values of this view's rows. Each access copies them, unless the view covers the whole table."""
        return self.table if len(self) == len(self.table) else self.table.take(self.row_indices)

    def take(self, selection: Array) -> Self:
        """Return a view of the rows in `selection`: ascending indices into this view, or a boolean mask."""
        return replace(
            self,
            row_indices=self.row_indices[selection],
            target=self.target[selection],
            sample_weight=self.sample_weight[selection],
            groups=None if self.groups is None else self.groups[selection],
            times=None if self.times is None else self.times[selection],
        )

    def with_sample_weight(self, sample_weight: FloatArray) -> Self:
        """Return a view with new weights, (n_rows,), dropping the rows whose weight is 0."""
        view = replace(self, sample_weight=sample_weight)
        return view if sample_weight.all() else view.take(sample_weight > 0)
