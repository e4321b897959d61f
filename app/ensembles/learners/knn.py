"""k-nearest neighbors. Rows tied at the k-th distance split its vote, so predictions do not depend on row order."""

import math
from functools import partial

import numpy as np

from ...arrays import FloatArray, IntArray
from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..models.dense_kernels import TILE_SIZE
from ..models.nearest_neighbors import NearestNeighborsModel
from ..solvers.base_learner import EncodedData, fit_encoded
from ..specs import KnnSpec


def fit(spec: KnnSpec, data: TrainingData, context: FitContext) -> FitResult:
    return fit_encoded(data, context, partial(_build_neighbor_index, spec, context))


def _build_neighbor_index(spec: KnnSpec, context: FitContext, encoded: EncodedData) -> FitResult:
    """Store the rows as tiles of nearby rows, (n_tiles, n_features, TILE_SIZE), padded with infinity."""
    data = encoded.data
    row_order = _compute_kd_tree_order(encoded.features)
    tiles = np.full((math.ceil(len(data) / TILE_SIZE), encoded.encoder.feature_count, TILE_SIZE), np.inf)
    for index, tile in enumerate(tiles):
        points = encoded.features[row_order[index * TILE_SIZE : (index + 1) * TILE_SIZE]]
        tile[:, : len(points)] = points.T
    weight = np.maximum(encoded.sample_weight, 1e-200)
    model = NearestNeighborsModel(
        encoded.encoder,
        tiles,
        output_indices=data.class_indices[row_order] if data.class_names else np.zeros(len(data), np.int64),
        weighted_targets=np.column_stack([weight if data.class_names else weight * data.target, weight])[row_order],
        output_count=data.output_count,
        neighbor_count=min(spec.n_neighbors or 1, len(data)),
        p=spec.p,
        is_distance_weighted=spec.weights == "distance",
    )
    context.advance_progress()
    return FitResult(model)


def _compute_kd_tree_order(features: FloatArray) -> IntArray:
    """Return the row indices in the leaf order of a k-d tree whose leaves are whole tiles, (n_rows,)."""
    row_order = np.arange(len(features))
    pending_nodes = [row_order]  # views of `row_order`, partitioned in place
    while pending_nodes:
        node_rows = pending_nodes.pop()
        if len(node_rows) > TILE_SIZE:
            split_feature = features[node_rows[:: len(node_rows) // TILE_SIZE]].var(axis=0).argmax()
            left_count = TILE_SIZE * (math.ceil(len(node_rows) / TILE_SIZE) // 2)
            node_rows[:] = node_rows[np.argpartition(features[node_rows, split_feature], left_count)]
            pending_nodes += [node_rows[:left_count], node_rows[left_count:]]
    return row_order
