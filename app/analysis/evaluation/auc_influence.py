"""The influence of each row on ROC AUC, from which its sampling variance follows as in DeLong's method."""

import numpy as np

from ...arrays import BoolArray, FloatArray
from ...ensembles.model_selection.metrics import select_ranked_classes
from .held_out import HeldOutPredictions


@np.errstate(all="ignore")
def compute_auc_pseudo_values(held_out: HeldOutPredictions) -> FloatArray:
    """Return ROC AUC plus each row's influence on it, (n_rows,). Their weighted mean is the AUC; NaN if undefined."""
    class_indices = select_ranked_classes(held_out.labels, held_out.class_count, held_out.positive_index)
    total = np.zeros(len(held_out))
    for index in class_indices:
        is_positive = held_out.labels == index
        total += _compute_one_vs_rest(is_positive, held_out.predictions[:, index], held_out.normalized_weights)
    return total / len(class_indices)


def compute_balanced_weights(held_out: HeldOutPredictions) -> FloatArray:
    """Return row weights with the same total for each class that enters ROC AUC, and 0 for the other classes."""
    weights = held_out.normalized_weights / np.bincount(held_out.labels, held_out.normalized_weights)[held_out.labels]
    if held_out.class_count > 2:
        weights *= np.isin(held_out.labels, select_ranked_classes(held_out.labels, held_out.class_count))
    return weights


def _compute_one_vs_rest(is_positive: BoolArray, probabilities: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the pseudo-values of one class against the rest. `weights` sum to 1, and a tie counts as half."""
    ranks = np.unique(probabilities, return_inverse=True)[1]
    positive_weights = np.bincount(ranks, weights * is_positive)
    negative_weights = np.bincount(ranks, weights * ~is_positive)
    positive_total = positive_weights.sum()
    negative_total = negative_weights.sum()
    negatives_below = (np.cumsum(negative_weights) - negative_weights / 2) / negative_total
    positives_above = 1 - (np.cumsum(positive_weights) - positive_weights / 2) / positive_total
    auc = (positive_weights * negatives_below).sum() / positive_total
    positive_influence = (negatives_below - auc) / positive_total
    negative_influence = (positives_above - auc) / negative_total
    pseudo_values: FloatArray = auc + np.where(is_positive, positive_influence[ranks], negative_influence[ranks])
    return pseudo_values
