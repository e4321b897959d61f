"""The effect on an ensemble's score of leaving out each of its members."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import FloatArray, IntArray
from ...ensembles.model_selection.metrics import get_metric_sign
from ...ensembles.models.voting import combine_available_predictions
from ..evaluation.confidence_intervals import Metric, compute_score_difference
from ..evaluation.held_out import HeldOutPredictions
from .predictions import MemberPredictions

_FOLD_COUNT = 5


class LeaveOutEffect(NamedTuple):
    score_without: float | None = None
    leave_out_effect: float | None = None  # positive if the ensemble is worse without the member

    def extrapolate_to(self, held_out: HeldOutPredictions, metric: Metric) -> LeaveOutEffect:
        """Return an effect that was measured on a sample, with the score that it implies on all of `held_out`."""
        score, effect = held_out.scorer.compute_metric(metric), self.leave_out_effect
        if score is None or effect is None:
            return LeaveOutEffect(None, effect)
        score_without = min(1.0, score - effect) if get_metric_sign(metric) > 0 else max(0.0, score + effect)
        return LeaveOutEffect(score_without, effect)


def compute_leave_out_effects(
    ensemble: HeldOutPredictions,
    members: MemberPredictions,
    predictions: FloatArray,
    weights: FloatArray | None,
    metric: Metric,
) -> tuple[str | None, list[LeaveOutEffect]]:
    """Return the method ("exact", "reweighted", or None if neither applies) and each member's effect.

    `predictions` is (n_members, n_rows, n_outputs). `weights` is (n_members, n_rows) for a vote, else None.
    """
    member_count = len(predictions)
    if member_count < 2:
        return None, []
    subsets = [np.arange(member_count), *(np.delete(np.arange(member_count), index) for index in range(member_count))]
    votes: Iterator[FloatArray]
    if weights is not None and (rule := members.voting_rule) is not None:
        method = "exact"
        votes = (combine_available_predictions(predictions[subset], weights[subset], rule) for subset in subsets)
        if members.calibrator is not None:
            votes = map(members.calibrator.apply_calibration, votes)
    elif ensemble.group_indices.any() and not np.isnan(predictions).any():
        method = "reweighted"
        votes = _predict_reweighted(ensemble, predictions, subsets)
    else:
        return None, []
    full_vote = next(votes)

    def compute_effect(reduced_vote: FloatArray) -> LeaveOutEffect:
        is_predicted = ~np.isnan(reduced_vote[:, 0])
        if not is_predicted.any():
            return LeaveOutEffect()
        full = ensemble.take(is_predicted).with_predictions(full_vote[is_predicted])
        reduced = full.with_predictions(reduced_vote[is_predicted])
        return LeaveOutEffect(reduced.scorer.compute_metric(metric), compute_score_difference(full, reduced, metric))

    return method, list(map(compute_effect, votes))


def _predict_reweighted(
    ensemble: HeldOutPredictions, predictions: FloatArray, subsets: list[IntArray]
) -> Iterator[FloatArray]:
    """Yield the cross-fitted best weighted mean of each subset of members, as a proxy for refitting a stack."""
    target = np.eye(ensemble.class_count)[ensemble.labels] if ensemble.class_count else ensemble.target[:, None]
    errors = (predictions - target) * np.sqrt(ensemble.normalized_weights)[:, None]
    errors /= np.abs(errors).max() or 1
    fold_masks = ensemble.make_fold_masks(_FOLD_COUNT)
    fold_grams = np.array([np.tensordot(errors[:, mask], errors[:, mask], ((1, 2), (1, 2))) for mask in fold_masks])
    training_grams = fold_grams.sum(axis=0) - fold_grams
    for subset in subsets:
        weights = np.zeros(predictions.shape[:2])
        for mask, gram in zip(fold_masks, training_grams, strict=True):
            weights[subset[:, None], mask] = _fit_member_weights(gram[np.ix_(subset, subset)])[:, None]
        yield combine_available_predictions(predictions, weights, "soft")


def _fit_member_weights(gram: FloatArray) -> FloatArray:
    """Return non-negative weights, up to a factor, that minimize squared error, from the Gram matrix of errors."""
    from scipy.optimize import nnls

    eigenvalues, eigenvectors = np.linalg.eigh(gram / (np.trace(gram) or 1))
    gram_root = np.sqrt(eigenvalues.clip(1e-12))[:, None] * eigenvectors.T
    design = np.vstack([gram_root, np.ones(len(gram))])  # the last equation pulls the sum of the weights to 1
    weights: FloatArray = nnls(design, np.r_[np.zeros(len(gram)), 1], maxiter=10**5)[0]
    return weights
