"""The rows and features that each member of a bagged ensemble trains on."""

from dataclasses import replace

import numpy as np

from ...arrays import Array, FloatArray, IntArray
from ..core.data import TrainingData
from ..specs.base import SampleSize, resolve_sample_size
from ..trees.random_streams import draw_counts
from .bag_design import BagDesign

_MAX_SEQUENTIAL_DRAWS_PER_UNIT = 16  # with more, one multinomial draw is faster


class BagSampler:
    """Samples rows, or whole groups if the data has any, with probabilities proportional to their weights."""

    def __init__(
        self, data: TrainingData, max_samples: SampleSize, bootstrap: bool, row_count: int | None = None
    ) -> None:
        self._data = data
        self._group_indices = None if data.groups is None else data.group_indices
        self._design = BagDesign(data, max_samples, bootstrap, row_count)
        self.has_out_of_bag_rows = self._design.has_out_of_bag_rows
        is_weighted_bootstrap = bootstrap and self._design.is_weighted and self.has_out_of_bag_rows
        self._has_weights_within_groups = is_weighted_bootstrap and data.groups is not None
        self.weight_per_draw = self._compute_weight_per_draw()

    def _compute_weight_per_draw(self) -> FloatArray:
        """Return the part of each row's weight that its expected count does not express, (n_rows,)."""
        design = self._design
        weight = self._data.sample_weight
        if self.has_out_of_bag_rows and design.bootstrap:
            return np.ones(len(weight))
        if not self.has_out_of_bag_rows or not design.is_weighted:
            return weight
        return weight / self._expand_to_rows(np.minimum(design.unit_weights, design.saturation_weight))

    def _expand_to_rows(self, unit_values: Array) -> Array:
        return unit_values if self._group_indices is None else unit_values[self._group_indices]

    def draw_row_counts(self, seed: int) -> Array:
        """Return how often each row, or its group, is drawn: int32, (n_rows,). A row with 0 is out of bag."""
        design = self._design
        counts = np.zeros(design.unit_count, np.int32)
        if not self.has_out_of_bag_rows:
            counts[:] = 1
        elif not design.is_weighted and design.size <= _MAX_SEQUENTIAL_DRAWS_PER_UNIT * design.unit_count:
            draw_counts(seed, design.size, design.bootstrap, counts)
        elif design.bootstrap:
            counts[:] = np.random.default_rng(seed).multinomial(design.size, design.draw_probabilities)
        else:  # Pareto sampling (Rosén, 1997)
            uniform = np.random.default_rng(seed).random(len(counts))
            inclusion = design.inclusion_probabilities
            with np.errstate(divide="ignore", over="ignore"):
                keys = uniform * (1 - inclusion) / ((1 - uniform) * inclusion)
            counts[np.argpartition(keys, design.size)[: design.size]] = 1
        return self._expand_to_rows(counts)

    def _divide_within_groups(self, counts: Array) -> FloatArray:
        """Return each group's `counts`, divided among its rows in proportion to their weights."""
        divided: FloatArray = counts * (self._data.sample_weight / self._expand_to_rows(self._design.unit_weights))
        return divided

    def resample_within_groups(self, counts: Array, seed: int) -> Array:
        """Return the counts for a tree. They are rounded at random, as pure leaves ignore fractional weights."""
        if not self._has_weights_within_groups:
            return counts
        uniform = np.random.default_rng([seed, 1]).random(len(counts))
        rounded: Array = np.floor(self._divide_within_groups(counts) + uniform)
        return rounded.clip(max=np.iinfo(np.int32).max).astype(np.int32)

    def draw_bag(self, seed: int) -> TrainingData:
        """Return the rows that one member trains on. A row that is drawn twice has twice the weight."""
        counts = self.draw_row_counts(seed)
        if self._has_weights_within_groups:
            counts = self._divide_within_groups(counts)
        bag = self._data.with_sample_weight(self.weight_per_draw * counts)
        is_resampled = self.has_out_of_bag_rows and (self._design.bootstrap or self._design.is_weighted)
        return replace(bag, weight_unit=1.0) if is_resampled else bag


def draw_columns(data: TrainingData, max_features: SampleSize, bootstrap: bool, seed: int) -> IntArray:
    """Return a sorted sample of `data.column_indices`. A column that is drawn twice occurs twice."""
    column_count = len(data.column_indices)
    size = min(column_count, resolve_sample_size(max_features, column_count))
    if size == column_count and not bootstrap:
        return data.column_indices
    counts = np.zeros(column_count, np.int32)
    draw_counts(seed, size, bootstrap, counts)
    return np.repeat(data.column_indices, counts)


def get_checkpoint_sizes(member_count: int) -> list[int]:
    """Return the ensemble sizes to score: 1, 2, 5, 10, 20 and so on, and `member_count`."""
    sizes = (step * 10**power for power in range(len(str(member_count))) for step in (1, 2, 5))
    return [*(size for size in sizes if size < member_count), member_count]
