"""The fitted model of every additive tree ensemble: single trees, forests and gradient boosting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from ...arrays import Array, FloatArray, IntArray
from ..core.data import FeatureMatrix
from ..core.model import Model
from ..core.threads import parallel_map, split_range
from ..preprocessing.tree_features import TreeFeatures
from ..trees.nodes import FEATURE_SHIFT, PackedTrees, Tree, concatenate_trees
from ..trees.predictor import add_raw_scores
from .tree_json import tree_to_json

Link = Literal["identity", "shares", "logistic", "softmax", "exp"]  # with "shares", leaves hold class probabilities
MAX_EXPONENT = 700.0  # its exponential is finite in float64
_MIN_TRAVERSALS_PER_CHUNK = 100_000  # rows times trees


@dataclass(frozen=True, eq=False)
class TreeEnsembleModel(
    Model,
    tag="trees",
    keys={
        "leaf_values": "values",
        "output_indices": "outputs",
        "node_offsets": "node_starts",
        "value_offsets": "value_starts",
        "base_scores": "base",
    },
):
    """Predicts the inverse link of `base_scores + sum of leaf values / divisor`.

    With two classes, the trees score only the second. `trees.nodes` describes the layout of the arrays.
    """

    features: TreeFeatures
    nodes: IntArray
    cover: Array
    leaf_values: FloatArray
    output_indices: Array
    node_offsets: IntArray  # (n_trees + 1,)
    value_offsets: IntArray  # (n_trees + 1,)
    base_scores: FloatArray  # (n_outputs,)
    divisor: float
    link: Link

    @classmethod
    def from_trees(
        cls, features: TreeFeatures, trees: list[Tree], base_scores: FloatArray, divisor: float, link: Link
    ) -> Self:
        """Concatenate `trees` into one model. The list is emptied, to limit peak memory."""
        arrays, node_offsets, value_offsets = concatenate_trees(trees)
        return cls(features, *arrays, node_offsets, value_offsets, base_scores, divisor, link)

    @property
    def tree_count(self) -> int:
        return len(self.node_offsets) - 1

    def get_tree(self, index: int) -> Tree:
        nodes = slice(*self.node_offsets[index : index + 2])
        values = slice(*self.value_offsets[index : index + 2])
        return Tree(self.nodes[nodes], self.cover[nodes], self.leaf_values[values], self.output_indices[values])

    @cached_property
    def packed_trees(self) -> PackedTrees:
        array_names = "nodes", "cover", "leaf_values", "output_indices", "node_offsets", "value_offsets"
        return PackedTrees(
            **{name: getattr(self, name) for name in array_names},
            bin_counts=self.features.get_bin_counts(),
            has_categorical_features=self.features.get_categorical_mask().any(),
            has_multi_output_leaves=self.link == "shares" and len(self.base_scores) > 2,
        )

    @cached_property
    def _used_columns(self) -> IntArray | None:
        """A superset of the columns that the trees split on (bitset words can resemble splits), or None for all."""
        column_count = len(self.features.binning.edges)
        if len(self.nodes) > 100 * column_count:
            return None
        return np.intersect1d(self.nodes >> FEATURE_SHIFT, np.arange(column_count))

    def predict(self, matrix: FeatureMatrix, thread_count: int = 1) -> FloatArray:
        bins = self.features.compute_bins(matrix, thread_count, self._used_columns)
        trees = self.packed_trees
        tree_count = self.tree_count
        scores = np.zeros((len(self.base_scores), len(matrix)))
        chunks = split_range(len(matrix), max(256, _MIN_TRAVERSALS_PER_CHUNK // tree_count), thread_count)
        parallel_map(lambda chunk: add_raw_scores(trees, tree_count, bins, *chunk, scores), chunks, thread_count)
        scores /= self.divisor
        scores += self.base_scores[:, None]
        return apply_inverse_link(scores, self.link)

    def describe_tree(
        self,
        index: int,
        feature_names: Sequence[str],
        category_names: Sequence[Sequence[Any] | None],
        classes: Sequence[Any] | None,
        max_depth: int | None = None,
    ) -> dict[str, Any]:
        """Return one tree as JSON: a flat list of nodes in breadth-first order."""
        tree = self.get_tree(index)
        has_probabilities = self.link == "shares"
        return tree_to_json(tree, self.features, feature_names, category_names, classes, has_probabilities, max_depth)


def apply_inverse_link(scores: FloatArray, link: Link) -> FloatArray:
    """Convert raw scores, (n_outputs, n_rows), to predictions, (n_rows, n_outputs), in place."""
    if link == "exp":
        np.exp(scores.clip(max=MAX_EXPONENT), out=scores)
    elif link == "softmax":
        np.exp(scores - scores.max(axis=0), out=scores)
        scores /= sum(scores)  # not `np.sum`, whose summation order differs for a single row
    elif link == "logistic":
        np.exp(-np.maximum(scores[1], -MAX_EXPONENT), out=scores[0])
        np.divide(1, 1 + scores[0], out=scores[1])
        scores[0] *= scores[1]
    elif link == "shares" and len(scores) == 2:
        np.subtract(1, scores[1], out=scores[0])
    return scores.T
