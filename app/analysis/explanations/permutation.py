"""Shapley values estimated by permutation sampling, and attributors that combine those of a model's components.

A path starts at a background row and takes the explained row's values one column at a time. Its marginal
contributions telescope, so their sum is exact for any number of paths. Each permutation is also used in reverse
(antithetic sampling), which makes pairwise interactions exact. All rows use the same paths, so an explanation does
not depend on the rest of the request.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from ...arrays import FloatArray, IntArray
from ...ensembles.core.data import FeatureMatrix
from ...ensembles.core.model import Model
from .cost import estimate_prediction_cost
from .importances import ColumnMapping

MAX_BATCH_CELLS = 2**18


class Attributor(Protocol):
    """Decomposes a model's outputs, or its intermediate scores, into a base value and a contribution per column."""

    cost_per_row: int  # in the units of `estimate_prediction_cost`

    def compute_attributions(self, matrix: FeatureMatrix) -> tuple[FloatArray, FloatArray]:
        """Return the base values, (n_outputs,), and the contributions, (n_rows, n_columns, n_outputs)."""


class PermutationPaths:
    """A seeded permutation of the columns, and its reverse, for each background row."""

    def __init__(self, background: FeatureMatrix, columns: ColumnMapping) -> None:
        self.background = background
        self.column_mapping = columns
        column_count = len(columns.names)
        ranks = np.random.default_rng(0).permuted(np.tile(np.arange(column_count), (len(background), 1)), axis=1)
        # Both are (n_paths, n_columns): the step at which each column changes, and the column changed at each step.
        self.column_ranks: IntArray = np.concatenate([ranks, column_count - 1 - ranks])
        self.permutations = np.argsort(self.column_ranks, axis=1)
        self.background_indices = np.tile(np.arange(len(background)), 2)

    def average_marginal_contributions(
        self, background_predictions: FloatArray, step_predictions: FloatArray
    ) -> FloatArray:
        """Reduce `step_predictions`, (n_rows, n_paths, n_steps, n_outputs), to (n_rows, n_columns, n_outputs)."""
        changes = np.empty_like(step_predictions)
        np.subtract(step_predictions[:, :, 0], background_predictions[self.background_indices], out=changes[:, :, 0])
        np.subtract(step_predictions[:, :, 1:], step_predictions[:, :, :-1], out=changes[:, :, 1:])
        total = np.zeros_like(changes[:, 0])
        for path_index, ranks in enumerate(self.column_ranks):
            total += changes[:, path_index].take(ranks, axis=1)
        return total / len(self.column_ranks)


class PermutationExplainer:
    """Attributes any model's predictions by calling it at every step of every path."""

    def __init__(self, model: Model, paths: PermutationPaths) -> None:
        self._model = model
        self._paths = paths
        feature_count = len(paths.column_mapping.column_indices)
        self.cost_per_row = paths.column_ranks.size * estimate_prediction_cost(model, feature_count)

    @cached_property
    def _background_predictions(self) -> FloatArray:
        return self._model.predict(self._paths.background)

    def compute_attributions(self, matrix: FeatureMatrix) -> tuple[FloatArray, FloatArray]:
        paths = self._paths
        feature_ranks = paths.column_ranks[:, paths.column_mapping.column_indices]
        start_values = paths.background.values[paths.background_indices]
        shape = (len(matrix), *paths.column_ranks.shape)
        predictions = np.empty((np.prod(shape), self._background_predictions.shape[1]))
        batch_size = max(1, MAX_BATCH_CELLS // feature_ranks.shape[1])
        for start in range(0, len(predictions), batch_size):
            stop = min(start + batch_size, len(predictions))
            row_indices, path_indices, steps = np.unravel_index(np.arange(start, stop), shape)
            is_changed = feature_ranks[path_indices] <= steps[:, None]
            values = np.where(is_changed, matrix.values[row_indices], start_values[path_indices])
            predictions[start:stop] = self._model.predict(FeatureMatrix(values, matrix.category_counts))
        predictions = predictions.reshape(*shape, -1)
        contributions = paths.average_marginal_contributions(self._background_predictions, predictions)
        return self._background_predictions.mean(axis=0), contributions


class LinkAttributor:
    """Attributes a model that is a cheap `link` function of scores that `inner` attributes, such as a softmax.

    A step replaces the background row's contribution to the scores with the explained row's, so it costs one link.
    """

    def __init__(
        self,
        model: Model,
        inner: Attributor,
        link: Callable[[FloatArray], FloatArray],
        link_cost: int,
        paths: PermutationPaths,
    ) -> None:
        self._model = model
        self._inner = inner
        self._link = link
        self._paths = paths
        prediction_cost = estimate_prediction_cost(model, len(paths.column_mapping.column_indices))
        self.cost_per_row = inner.cost_per_row + paths.column_ranks.size * link_cost + prediction_cost

    @cached_property
    def _background_terms(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The background's predictions, the scores at the start of each path, and what each step removes from them."""
        paths = self._paths
        bases, contributions = self._inner.compute_attributions(paths.background)
        start_scores = (bases + contributions.sum(axis=1))[paths.background_indices, None]
        removed_terms = contributions[paths.background_indices[:, None], paths.permutations]
        return self._model.predict(paths.background), start_scores, removed_terms

    def compute_attributions(self, matrix: FeatureMatrix) -> tuple[FloatArray, FloatArray]:
        background_predictions, start_scores, removed_terms = self._background_terms
        _, score_contributions = self._inner.compute_attributions(matrix)
        predictions = self._model.predict(matrix)
        batch_size = max(1, MAX_BATCH_CELLS // removed_terms.size)
        contributions = []
        for start in range(0, len(matrix), batch_size):
            batch = slice(start, start + batch_size)
            added_terms = score_contributions[batch].take(self._paths.permutations, axis=1)
            scores = start_scores + (added_terms - removed_terms).cumsum(axis=2)
            step_predictions = self._link(scores.reshape(-1, scores.shape[3])).reshape(*scores.shape[:3], -1)
            step_predictions[:, :, -1] = predictions[batch, None]  # a steep link would magnify rounding in `scores`
            contributions.append(self._paths.average_marginal_contributions(background_predictions, step_predictions))
        return background_predictions.mean(axis=0), np.concatenate(contributions)


class WeightedMeanAttributor:
    """Attributes a soft vote as the weighted mean of its members' attributions."""

    def __init__(self, members: Sequence[Attributor], weights: FloatArray) -> None:
        weighted_members = zip(members, weights / weights.sum(), strict=True)
        self._weighted_members = [(member, weight) for member, weight in weighted_members if weight]
        self.cost_per_row = sum(member.cost_per_row for member, _ in self._weighted_members)

    def compute_attributions(self, matrix: FeatureMatrix) -> tuple[FloatArray, FloatArray]:
        bases = contributions = np.zeros(1)
        for member, weight in self._weighted_members:
            member_bases, member_contributions = member.compute_attributions(matrix)
            bases = bases + weight * member_bases
            contributions = contributions + weight * member_contributions
        return bases, contributions


class ConcatenatedAttributor:
    """Concatenates the attributions of several members along the output axis."""

    def __init__(self, members: Sequence[Attributor]) -> None:
        self._members = members
        self.cost_per_row = sum(member.cost_per_row for member in members)

    def compute_attributions(self, matrix: FeatureMatrix) -> tuple[FloatArray, FloatArray]:
        bases, contributions = zip(*(member.compute_attributions(matrix) for member in self._members), strict=True)
        return np.concatenate(bases), np.concatenate(contributions, axis=2)
