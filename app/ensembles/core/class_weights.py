"""Applying a spec's `class_weight` to sample weights."""

from dataclasses import replace
from typing import Literal

import numpy as np

from .data import TrainingData


def fix_weight_unit(data: TrainingData) -> TrainingData:
    """Return `data` with its current weight unit pinned, so that later weight multipliers act as repeated rows."""
    return replace(data, weight_unit=data.weight_unit or float(data.sample_weight.mean()))


def apply_class_weight(data: TrainingData, class_weight: Literal["balanced"] | dict[str, float] | None) -> TrainingData:
    """Return `data` with each sample weight multiplied by its class weight. `balanced` preserves the total weight."""
    if class_weight is None:
        return data
    if class_weight == "balanced":
        class_totals = np.bincount(data.class_indices, data.sample_weight, data.output_count)
        multipliers = class_totals.sum() / (np.count_nonzero(class_totals) * np.where(class_totals, class_totals, 1))
    else:
        multipliers = np.array([class_weight.get(label, 1.0) for label in data.class_names])
    sample_weight = data.sample_weight * multipliers[data.class_indices]
    # A fold that contains only classes of weight 0 must still train, so it keeps its weights.
    return data.with_sample_weight(sample_weight) if sample_weight.any() else data
