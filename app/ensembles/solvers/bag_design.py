"""The size of a bag, and the probability that it holds each row. Importing this does not load Numba."""

from functools import cached_property

import numpy as np

from ...arrays import FloatArray
from ..core.class_weights import apply_class_weight
from ..core.data import TrainingData
from ..specs.base import BaseSpec, SampleSize, resolve_sample_size
from ..specs.ensembles import BaggingSpec
from ..specs.trees import ForestSpec

MAX_DRAWS = 2**31 - 1  # counts are int32
MAX_SCORED_INCLUSION = 0.9  # above it, a row has too few out-of-bag members to represent the ensemble
MAX_UNSCORED_WEIGHT_EXCESS = 0.02


def count_effective_rows(data: TrainingData) -> int:
    """Return the number of rows, counting each as often as an enclosing bag drew it."""
    return len(data) if data.weight_unit is None else max(1, round(data.sample_weight.sum() / data.weight_unit))


class BagDesign:
    """How bags are drawn from `data`. A unit is a group or, if there are no groups, a row."""

    def __init__(
        self, data: TrainingData, max_samples: SampleSize, bootstrap: bool, row_count: int | None = None
    ) -> None:
        """Resolve the bag size. `row_count` overrides the effective row count, the size for `max_samples="all"`."""
        self.bootstrap = bootstrap
        self.unit_count = len(data) if data.groups is None else int(data.group_indices.max()) + 1
        self.is_weighted = bool(data.sample_weight.min() < data.sample_weight.max())
        self._data = data
        row_count = (row_count or count_effective_rows(data)) if bootstrap else len(data)
        units_per_row = self.unit_count / len(data)
        if isinstance(max_samples, float):
            # As in scikit-learn, a fraction is of the total weight. Weights with a mean below 1 count as a mean of 1.
            mean_weight = max(1.0, float(data.sample_weight.mean())) if bootstrap else 1.0
            size = int(min(max_samples * self.unit_count * mean_weight + 1e-9, MAX_DRAWS))
        else:  # a row count, converted to units
            size = round(resolve_sample_size(max_samples, row_count) * units_per_row)
        self.size = max(1, min(size, MAX_DRAWS if bootstrap else self.unit_count))

    @property
    def has_out_of_bag_rows(self) -> bool:
        return self.unit_count > 1 and (self.bootstrap or self.size < self.unit_count)

    @cached_property
    def unit_weights(self) -> FloatArray:
        """The mean row weight of each unit, (n_units,)."""
        data = self._data
        if data.groups is None:
            return data.sample_weight
        return np.bincount(data.group_indices, data.sample_weight) / np.bincount(data.group_indices)

    @cached_property
    def draw_probabilities(self) -> FloatArray:
        """The probability that one draw with replacement picks each unit, (n_units,)."""
        probabilities: FloatArray = self.unit_weights / self.unit_weights.sum()
        return probabilities

    @cached_property
    def saturation_weight(self) -> float:
        """The weight at which a unit's inclusion probability reaches 1, when sampling without replacement."""
        sorted_weights = np.sort(self.unit_weights)
        thresholds = sorted_weights.cumsum()[-self.size :] / np.arange(1, self.size + 1)
        return float(thresholds.min())

    @cached_property
    def inclusion_probabilities(self) -> FloatArray:
        """The probability that a bag holds each unit, (n_units,)."""
        if self.bootstrap:
            return 1 - (1 - self.draw_probabilities) ** self.size
        return np.minimum(1.0, self.unit_weights / self.saturation_weight)


def has_unbiased_out_of_bag(spec: BaseSpec, data: TrainingData) -> bool:
    """Return False if weights put some rows in so many bags that out-of-bag scores would omit them."""
    if not isinstance(spec, ForestSpec | BaggingSpec):
        return True
    row_count = count_effective_rows(data)
    data = apply_class_weight(data, spec.class_weight) if isinstance(spec, ForestSpec) else data
    design = BagDesign(data, spec.max_samples, spec.bootstrap, row_count)
    if not design.has_out_of_bag_rows or (data.sample_weight == 1).all():
        return True
    inclusion = design.inclusion_probabilities
    unscored_probabilities = np.where(inclusion > MAX_SCORED_INCLUSION, 1.0, inclusion ** (spec.n_estimators or 1))
    unscored_weight = np.average(unscored_probabilities, weights=design.unit_weights)
    return bool(unscored_weight < min(0.5, unscored_probabilities.min() + MAX_UNSCORED_WEIGHT_EXCESS))
