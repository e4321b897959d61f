"""Factories of held-out predictions from plain arrays."""

import numpy as np
from ensemblery.analysis.evaluation.held_out import HeldOutPredictions


def make_held_out_predictions(target, predictions, weight=None, groups=None):
    row_count = len(target)
    return HeldOutPredictions(
        row_indices=np.arange(row_count),
        fold_indices=np.zeros(row_count, np.uint8),
        target=np.asarray(target, float),
        weight=np.ones(row_count) if weight is None else weight,
        predictions=np.asarray(predictions, float).reshape(row_count, -1),
        member_predictions={},
        groups=groups,
    )


def sample_calibrated_labels(generator, row_count, class_count):
    """Return random probabilities, (row_count, class_count), and labels that are drawn from them."""
    probabilities = generator.dirichlet(np.ones(class_count), row_count)
    labels = (probabilities.cumsum(axis=1) < generator.random((row_count, 1))).sum(axis=1)
    return probabilities, labels
