"""The fitted k-nearest-neighbors model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import FloatArray, IntArray
from ..preprocessing.encoding import EncodedModel
from .dense_kernels import MANHATTAN_DISTANCE, SQUARED_EUCLIDEAN_DISTANCE, NeighborIndex, find_nearest_neighbors


@dataclass(frozen=True, eq=False)
class NearestNeighborsModel(
    EncodedModel,
    tag="neighbours",
    keys={
        "output_indices": "slots",
        "weighted_targets": "votes",
        "output_count": "outputs",
        "neighbor_count": "count",
        "is_distance_weighted": "by_distance",
    },
):
    """Predicts the weighted mean over the nearest training rows. Rows tied with the kth neighbor share its weight."""

    tiles: FloatArray  # (n_tiles, n_features, TILE_SIZE): training rows grouped by proximity, padded with infinity
    output_indices: IntArray  # (n_rows,): the class index, or 0 for regression
    weighted_targets: FloatArray  # (n_rows, 2): the sample weight (times the target, for regression), and the weight
    output_count: int
    neighbor_count: int
    p: int  # the Minkowski power, 1 or 2
    is_distance_weighted: bool

    @cached_property
    def _neighbor_index(self) -> NeighborIndex:
        tile_maxima = self.tiles.max(axis=2, where=np.isfinite(self.tiles), initial=-np.inf)
        bounding_boxes = np.array([self.tiles.min(axis=2).T, tile_maxima.T], order="C")
        return NeighborIndex(self.tiles, bounding_boxes, self.output_indices, self.weighted_targets)

    @property
    def working_values_per_row(self) -> int:
        return 4 * self.neighbor_count + self.output_count + min(len(self.tiles), 500)

    def predict_encoded(self, features: FloatArray) -> FloatArray:
        metric = SQUARED_EUCLIDEAN_DISTANCE if self.p == 2 else MANHATTAN_DISTANCE
        # Each row lists its farthest neighbor first. `tie_totals` sums over the unlisted rows at that same distance.
        distances, neighbors, tie_totals = find_nearest_neighbors(
            features, self._neighbor_index, metric, self.neighbor_count, self.output_count
        )
        weights = self._compute_neighbor_weights(distances, unlisted_tie_counts=tie_totals[:, -1:])
        tie_weights = weights[:, :1]
        totals = tie_totals[:, : self.output_count] * tie_weights
        row_indices = np.arange(len(features))[:, None]
        np.add.at(totals, (row_indices, self.output_indices[neighbors]), self.weighted_targets[neighbors, 0] * weights)
        if self.output_count > 1:
            weight_sums = totals.sum(axis=1, keepdims=True)
        else:
            listed_weight_sums = (self.weighted_targets[neighbors, 1] * weights).sum(axis=1, keepdims=True)
            weight_sums = tie_totals[:, 1:2] * tie_weights + listed_weight_sums
        return np.divide(totals, weight_sums, out=totals)

    def _compute_neighbor_weights(self, distances: FloatArray, unlisted_tie_counts: FloatArray) -> FloatArray:
        """Compute each neighbor's weight, (n_rows, n_neighbors), excluding its sample weight."""
        is_farthest = distances == distances[:, :1]
        listed_tie_counts = is_farthest.sum(axis=1, keepdims=True)
        weights = np.where(is_farthest, listed_tie_counts / (listed_tie_counts + unlisted_tie_counts), 1.0)
        if self.is_distance_weighted:
            distances = np.sqrt(distances) if self.p == 2 else distances
            min_distances = distances.min(axis=1, keepdims=True)
            # If a neighbor is at distance 0, all neighbors at a positive distance get weight 0.
            weights *= np.divide(min_distances, distances, out=np.ones_like(weights), where=distances > 0)
        return weights
