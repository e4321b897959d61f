"""Hard voting over single trees, compiled into one tree ensemble for fast prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from ...arrays import FloatArray, IntArray
from ..core.data import FeatureMatrix
from ..core.model import Model
from ..trees.nodes import unpack_offset
from .tree_ensemble import TreeEnsembleModel
from .voting import VotingModel

_OFFSET_MASK = unpack_offset(-1)


@dataclass(frozen=True, eq=False)
class TreeVotingModel(VotingModel, tag="tree_vote"):
    """A hard vote of single trees. `members` keeps the original trees so that each can be inspected."""

    def predict(self, matrix: FeatureMatrix, thread_count: int = 1) -> FloatArray:
        return self.packed_model.predict(matrix, thread_count)

    @cached_property
    def packed_model(self) -> TreeEnsembleModel:
        """The equivalent tree ensemble, in which each leaf adds its tree's weight to its most probable class."""
        members = cast(Sequence[TreeEnsembleModel], self.members)
        trees = [member.get_tree(0) for member in members]
        weight_sum = self.weights.cumsum()[-1]  # summed in tree order, so that a unanimous vote is exactly 1
        model = TreeEnsembleModel.from_trees(members[0].features, trees, members[0].base_scores, weight_sum, "shares")
        value_weights = np.repeat(self.weights, np.diff(model.value_offsets))
        return replace(model, leaf_values=_compute_leaf_votes(model) * value_weights)


def make_hard_voting_model(members: tuple[Model, ...], weights: FloatArray) -> VotingModel:
    """Return a `TreeVotingModel` if the members allow it, otherwise a plain `VotingModel`."""
    return (TreeVotingModel if can_pack_trees(members) else VotingModel)(members, weights, "hard")


def can_pack_trees(members: Sequence[Model]) -> bool:
    """Return whether all members are single classification trees with a shared binning and no target encoding."""
    trees = [member for member in members if isinstance(member, TreeEnsembleModel)]
    return len(trees) == len(members) and all(
        tree.tree_count == 1
        and tree.link == "shares"
        and tree.features.target_encoder is None
        and tree.features.binning is trees[0].features.binning
        for tree in trees
    )


def _compute_leaf_votes(model: TreeEnsembleModel) -> FloatArray:
    """Return, for each entry of `leaf_values`, 1 if it is its leaf's most probable class and 0 otherwise."""
    if len(model.base_scores) == 2:  # a leaf stores only the probability of the second class
        return (model.leaf_values > 1 - model.leaf_values).astype(np.float64)
    leaf_offsets = np.sort(_find_leaf_offsets(model))
    leaf_indices = np.repeat(np.arange(len(leaf_offsets)), np.diff(leaf_offsets, append=len(model.leaf_values)))
    # Sort by leaf, then by descending probability, then by class, so that each leaf's argmax comes first.
    order = np.lexsort((model.output_indices, -model.leaf_values, leaf_indices))
    votes = np.zeros(len(model.leaf_values))
    votes[order[leaf_offsets]] = 1
    return votes


def _find_leaf_offsets(model: TreeEnsembleModel) -> IntArray:
    """Return each leaf's offset in `leaf_values`. It traverses the trees, because bitset words can resemble leaves."""
    node_indices = model.node_offsets[:-1]
    tree_value_offsets = model.value_offsets[:-1]
    leaf_offsets = []
    while len(node_indices):
        is_leaf = model.nodes[node_indices] < 0
        offsets = model.nodes[node_indices] & _OFFSET_MASK
        leaf_offsets.append((tree_value_offsets + offsets)[is_leaf])
        left_indices = (node_indices + offsets)[~is_leaf]
        node_indices = np.concatenate([left_indices, left_indices + 1])
        tree_value_offsets = np.tile(tree_value_offsets[~is_leaf], 2)
    return np.concatenate(leaf_offsets)
