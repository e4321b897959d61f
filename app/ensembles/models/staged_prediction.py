"""Prefixes of a fitted ensemble, which equal the ensemble fitted with a smaller `n_estimators`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...arrays import FloatArray
from ..core.data import FeatureMatrix
from ..core.model import Model
from ..trees.predictor import add_raw_scores
from .calibrators import SoftmaxCalibrator
from .tree_ensemble import TreeEnsembleModel, apply_inverse_link
from .voting import VoteAccumulator, VotingModel


def count_rounds(model: TreeEnsembleModel) -> int:
    return model.tree_count // _count_trees_per_round(model)


def truncate_rounds(model: TreeEnsembleModel, round_count: int) -> TreeEnsembleModel:
    """Return a copy of a boosted model with only its first `round_count` rounds."""
    tree_count = round_count * _count_trees_per_round(model)
    node_count = model.node_offsets[tree_count]
    value_count = model.value_offsets[tree_count]
    return replace(
        model,
        nodes=model.nodes[:node_count].copy(),
        cover=model.cover[:node_count].copy(),
        leaf_values=model.leaf_values[:value_count].copy(),
        output_indices=model.output_indices[:value_count].copy(),
        node_offsets=model.node_offsets[: tree_count + 1],
        value_offsets=model.value_offsets[: tree_count + 1],
    )


def slice_trees(model: TreeEnsembleModel, start: int, stop: int) -> TreeEnsembleModel:
    """Return a model that sums the trees in `range(start, stop)`, sharing the arrays of `model`."""
    bounds = slice(start, stop + 1)
    return replace(model, node_offsets=model.node_offsets[bounds], value_offsets=model.value_offsets[bounds], divisor=1)


def predict_staged(model: Model, matrix: FeatureMatrix, sizes: Sequence[int]) -> Iterator[FloatArray]:
    """Yield predictions, (n_rows, n_outputs), for each ascending ensemble size. AdaBoost's are uncalibrated."""
    if isinstance(model, TreeEnsembleModel):
        return _predict_staged_trees(model, matrix, sizes)
    voting_model = model.base_model if isinstance(model, SoftmaxCalibrator) else model
    assert isinstance(voting_model, VotingModel)
    return _predict_staged_votes(voting_model, matrix, sizes)


def _count_trees_per_round(model: TreeEnsembleModel) -> int:
    return len(model.base_scores) if model.link == "softmax" else 1


def _predict_staged_trees(
    model: TreeEnsembleModel, matrix: FeatureMatrix, sizes: Sequence[int]
) -> Iterator[FloatArray]:
    bins = model.features.compute_bins(matrix, 1)
    leaf_sums = np.zeros((len(model.base_scores), len(matrix)))
    trees_per_round = _count_trees_per_round(model)
    for previous_size, size in pairwise([0, *sizes]):
        if size > previous_size:
            new_trees = slice_trees(model, previous_size * trees_per_round, size * trees_per_round)
            add_raw_scores(new_trees.packed_trees, new_trees.tree_count, bins, 0, len(matrix), leaf_sums)
        divisor = size if model.divisor > 1 else 1  # a forest averages its trees, and boosting sums them
        yield apply_inverse_link(leaf_sums / divisor + model.base_scores[:, None], model.link)


def _predict_staged_votes(model: VotingModel, matrix: FeatureMatrix, sizes: Sequence[int]) -> Iterator[FloatArray]:
    accumulator = VoteAccumulator(model.voting)
    for start, stop in pairwise([0, *sizes]):
        if model.voting == "median":  # `predict` batches the rows, which bounds the memory of a median
            yield VotingModel(model.members[:stop], model.weights[:stop], "median").predict(matrix)
            continue
        for member, weight in zip(model.members[start:stop], model.weights[start:stop], strict=True):
            accumulator.add_member(member.predict(matrix), weight)
        yield accumulator.compute_vote()
