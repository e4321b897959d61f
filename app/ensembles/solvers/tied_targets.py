"""Target values that many rows share, such as a floor of 0 or a cap."""

import numpy as np

from ...arrays import FloatArray

MIN_TIED_FRACTION = 0.02
MIN_TIED_ROWS = 5
NEIGHBOR_QUANTILE = 0.1
RELATIVE_TOLERANCE = 0.05
MIN_DOMINANT_FRACTION = 0.4


def has_dominant_value(target: FloatArray) -> bool:
    """Return whether at least `MIN_DOMINANT_FRACTION` of the targets are equal."""
    return bool(np.unique(target, return_counts=True)[1].max() >= MIN_DOMINANT_FRACTION * len(target))


def compute_tie_tolerances(target: FloatArray) -> FloatArray:
    """Return, for each row, the absolute residual below which it counts as 0; that is 0 for an infrequent target value.

    With a learning rate below 1, a score approaches a tied value but never equals it. The tolerance is a small
    fraction of the distance from that value to the nearest other targets.
    """
    values, counts = np.unique(target, return_counts=True)
    tolerances = np.zeros(len(target))
    min_tied_count = max(MIN_TIED_ROWS, MIN_TIED_FRACTION * len(target))
    for value in values[(counts >= min_tied_count) & (counts < len(target))]:
        is_tied = target == value
        tolerances[is_tied] = RELATIVE_TOLERANCE * np.quantile(np.abs(target[~is_tied] - value), NEIGHBOR_QUANTILE)
    return tolerances
