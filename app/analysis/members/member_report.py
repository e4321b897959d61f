"""The member report: each member's scores, the correlation of their errors, and the ensemble's gain over the best."""

from itertools import zip_longest
from typing import Any

import numpy as np

from ...arrays import FloatArray
from ...ensembles.model_selection.metrics import finite_or_none, get_true_class_probabilities
from ..evaluation.confidence_intervals import (
    SCORE_TOLERANCE,
    Metric,
    compute_difference_interval,
    compute_score_difference,
)
from ..evaluation.held_out import HeldOutPredictions
from .leave_one_out import LeaveOutEffect, compute_leave_out_effects
from .predictions import MemberPredictions

Json = dict[str, Any]

_MIN_ROWS = 200
_MAX_ROWS = 200_000
_MAX_CELLS = 10**8  # over all leave-one-out votes


def get_max_row_count(member_count: int, output_count: int) -> int:
    """Return the number of rows to which a report's input is sampled, which bounds its cost."""
    return int(np.clip(_MAX_CELLS // (max(1, member_count) ** 2 * output_count), _MIN_ROWS, _MAX_ROWS))


def build_member_report(
    ensemble: HeldOutPredictions,
    members: MemberPredictions,
    baseline_prediction: FloatArray,
    metric: Metric,
    full_held_out: HeldOutPredictions | None = None,
) -> Json:
    """Return the report's JSON. `members` has the same rows as `ensemble`.

    If those are a sample of `full_held_out`, they supply only differences, so the reported score is the model's own.
    """
    full_held_out = ensemble if full_held_out is None else full_held_out
    predictions = np.array([member.predictions for member in members.members.values()])
    predictions = predictions.reshape(-1, *ensemble.predictions.shape)
    has_predictions = ~np.isnan(predictions[:, :, 0]).all(axis=1)  # a bagged member may have trained on all the rows
    names = [name for name, is_listed in zip(members.members, has_predictions, strict=True) if is_listed]
    predictions = predictions[has_predictions]

    method = None
    effects: list[LeaveOutEffect] = []
    mean_weights = []
    if len(members.members) >= members.member_count:  # every member is listed
        weights = None if members.member_weights is None else members.member_weights[has_predictions]
        method, effects = compute_leave_out_effects(ensemble, members, predictions, weights, metric)
        if weights is not None:
            mean_weights = (weights / weights.sum(axis=0).clip(1e-300)).mean(axis=1).tolist()
    if len(full_held_out) > len(ensemble):
        effects = [effect.extrapolate_to(full_held_out, metric) for effect in effects]

    entries = []
    comparisons = []
    for name, member_predictions, weight, effect in zip_longest(names, predictions, mean_weights, effects):
        # A bagged member predicts only its out-of-bag rows, so it is compared with the ensemble on those.
        is_predicted = ~np.isnan(member_predictions[:, 0])
        reference = ensemble if is_predicted.all() else ensemble.take(is_predicted)
        member = reference.with_predictions(member_predictions[is_predicted])
        over_baseline = compute_score_difference(member, reference.with_predictions(baseline_prediction), metric)
        difference = compute_score_difference(reference, member, metric)
        if difference is not None:
            comparisons.append((difference, name, reference, member))
        entries.append(
            {
                "name": name,
                "rows": len(member),
                "weight": weight,
                "metrics": member.compute_scores(),
                "beats_baseline": None if over_baseline is None else over_baseline > SCORE_TOLERANCE,
                **(effect or LeaveOutEffect())._asdict(),
            }
        )
    gain = None
    if comparisons:
        _, best_name, reference, best_member = min(comparisons, key=lambda comparison: comparison[0])
        gain = {"over": best_name, **compute_difference_interval(reference, best_member, metric)}
    return {
        "rows": len(full_held_out),
        "metric": metric,
        "ensemble": full_held_out.compute_scores(),
        "baseline": full_held_out.with_predictions(baseline_prediction).compute_scores(),
        "n_members": members.member_count or len(members.members),
        "members": entries,
        "leave_out_method": method,
        "overlap": _compute_error_overlap(ensemble, predictions) if names else None,
        "gain": gain,
        "curve": members.learning_curve,
        "verdict": _describe_gain(gain) if gain else _describe_curve(members.learning_curve, has_members=bool(names)),
    }


@np.errstate(all="ignore")
def _compute_error_overlap(ensemble: HeldOutPredictions, predictions: FloatArray) -> Json:
    """Compare the errors of each pair of members on the rows that both predict.

    `predictions` is (n_members, n_rows, n_outputs). A classifier's error is 1 minus the true class's probability.
    """
    is_predicted = ~np.isnan(predictions[:, :, 0])
    weights = is_predicted * ensemble.normalized_weights
    shared_errors = None
    if ensemble.class_count:
        errors = 1 - get_true_class_probabilities(ensemble.labels, predictions)
        is_wrong = is_predicted & (predictions.argmax(axis=2) != ensemble.labels)
        both_wrong = (is_wrong * weights) @ is_wrong.T
        first_wrong = is_wrong @ weights.T
        shared_errors = _convert_to_json((both_wrong / (first_wrong + first_wrong.T - both_wrong)).clip(0, 1))
    else:
        errors = predictions[:, :, 0] - ensemble.target
    errors = np.nan_to_num(errors / (np.nanmax(np.abs(errors)) or 1))
    pair_weights = weights @ is_predicted.T
    means = errors @ weights.T / pair_weights  # [i, j]: member i's mean error on the rows that j also predicts
    variances = errors**2 @ weights.T / pair_weights - means**2
    variances[variances < 1e-14 * means**2] = 0
    covariances = errors * weights @ errors.T / pair_weights - means * means.T
    scales = np.sqrt(variances * variances.T)
    correlations = (covariances / np.where(scales, scales, np.nan)).clip(-1, 1)
    off_diagonal = correlations[~np.eye(len(predictions), dtype=bool) & np.isfinite(correlations)]
    return {
        "error_correlation": _convert_to_json(correlations),
        "shared_errors": shared_errors,
        "mean_correlation": float(off_diagonal.mean()) if len(off_diagonal) else None,
    }


def _convert_to_json(matrix: FloatArray) -> list[list[float | None]]:
    return [[finite_or_none(value) for value in row] for row in matrix.tolist()]


def _describe_gain(gain: Json) -> str:
    """Return the verdict on the ensemble's gain over its best member."""
    best_member = f"its best member, {gain['over']}"
    if gain["low"] is None:
        return f"There are too few rows or groups for a confidence interval of the ensemble's gain over {best_member}."
    if gain["low"] > 0 or gain["high"] < 0:
        direction = "better" if gain["low"] > 0 else "worse"
        return f"The ensemble is {direction} than {best_member}, by {abs(gain['value']):.3g} in {gain['metric']}."
    return (
        f"The ensemble does not differ significantly from {best_member}: the 95% confidence interval of the "
        f"difference in {gain['metric']} includes 0."
    )


def _describe_curve(curve: list[Json] | None, *, has_members: bool) -> str:
    """Return the verdict where no member can be compared: the minimum of the learning curve, if there is one."""
    points = [point for point in curve or () if point["loss"] is not None]
    if not points:
        return "The metric is undefined on these rows." if has_members else "This model has no members to compare."
    best_size = min(points, key=lambda point: point["loss"])["n_estimators"]
    final_size = points[-1]["n_estimators"]
    if best_size == final_size:
        return f"The held-out loss is lowest with all {final_size:,} rounds."
    return f"The held-out loss is lowest near {best_size:,} of {final_size:,} rounds."
