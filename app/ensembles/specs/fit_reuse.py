"""Which specs can be scored without extra fits, through staged or out-of-bag predictions."""

import math
from collections.abc import Sequence

from .base import BaseSpec, resolve_sample_size

_PROBABILITY_METRICS = ("brier", "log_loss", "roc_auc", "average_precision")


def group_staged_specs(specs: Sequence[BaseSpec], scoring: str | None) -> list[list[int]]:
    """Group the indices of specs that differ only in `n_estimators`, ascending. One fit of the last scores a group."""
    groups: dict[str | int, list[int]] = {}
    for index, spec in enumerate(specs):
        is_staged = _supports_staged_scoring(spec, scoring)
        key = spec.model_dump_json(exclude={"n_estimators", "cv"}) if is_staged else index
        groups.setdefault(key, []).append(index)
    return [sorted(group, key=lambda index: getattr(specs[index], "n_estimators", 0)) for group in groups.values()]


def _supports_staged_scoring(spec: BaseSpec, scoring: str | None) -> bool:
    """Return whether a prefix of the fitted ensemble scores the same as a fit with a smaller `n_estimators`."""
    if spec.kind == "adaboost":  # its calibration depends on the size, but does not change the predicted class
        return scoring not in _PROBABILITY_METRICS
    has_early_stopping = getattr(spec, "n_iter_no_change", None) is not None
    return hasattr(spec, "n_estimators") and not has_early_stopping


def estimate_out_of_bag_fraction(spec: BaseSpec, row_count: int) -> float:
    """Estimate the fraction of rows that are out of bag for at least one member."""
    fields = dict(spec)
    if "bootstrap" not in fields:
        return 0.0
    sample_fraction = resolve_sample_size(fields["max_samples"], row_count) / row_count
    in_bag_probability = -math.expm1(-sample_fraction) if fields["bootstrap"] else min(1.0, sample_fraction)
    return float(1 - in_bag_probability ** (fields["n_estimators"] or 1))
