"""A spec that has been fitted on every validation split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import FloatArray
from ..core.model import Model
from ..specs import BaseSpec, GradientBoostingSpec, MlpSpec
from .incremental_fit import LearningCurve


@dataclass
class Candidate:
    name: str
    spec: BaseSpec  # with the best iteration count
    fold_models: list[Model]  # one for each split. Empty once released to save memory
    predictions: FloatArray  # (n_test_rows, n_outputs), out of fold
    fit_seconds: float  # single-thread time of all its fits
    retained_fit_seconds: float  # the part of `fit_seconds` up to the best iteration
    predict_seconds_per_row: float  # single-thread time of one fold model


def select_iteration_count(curves: Sequence[LearningCurve]) -> tuple[int | None, float]:
    """Return the iteration count with the lowest total loss, and the fraction of the trained iterations that it keeps.

    The count is None for a non-iterative kind. A separate count for each split would bias its held-out predictions.
    """
    if not all(curve.iteration_counts for curve in curves):
        return None, 1.0
    counts = sorted({count for curve in curves for count in curve.iteration_counts})
    losses = np.nan_to_num([sum(curve.get_loss(count) for curve in curves) for count in counts], nan=np.inf)
    best_count = counts[int(losses.argmin())]
    return best_count, float(np.mean([min(1, best_count / curve.iteration_counts[-1]) for curve in curves]))


def with_iteration_count(spec: BaseSpec, iteration_count: int | None) -> BaseSpec:
    """Return `spec` set to train exactly `iteration_count` rounds or epochs, or unchanged if it has neither."""
    if iteration_count is not None and isinstance(spec, GradientBoostingSpec):
        return spec.model_copy(update={"n_estimators": iteration_count})
    if iteration_count is not None and isinstance(spec, MlpSpec):
        return spec.model_copy(update={"max_iter": iteration_count, "n_iter_no_change": iteration_count})
    return spec
