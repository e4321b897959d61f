"""Kernels on dense features. Unlike BLAS, they give a row bit-identical results in any batch and thread count."""

from typing import NamedTuple

import numpy as np

from ...arrays import FloatArray, IntArray
from ...jit.compilation import jit_entry_point, jit_inline, jit_kernel

DOT_PRODUCT, MANHATTAN_DISTANCE, SQUARED_EUCLIDEAN_DISTANCE = range(3)  # values of `metric`
TILE_SIZE = 256  # points that are processed together while they are in the cache
_QUERY_BLOCK_SIZE = 64


class NeighborIndex(NamedTuple):
    """The training points of a nearest-neighbor search."""

    tiles: FloatArray  # (n_tiles, n_features, TILE_SIZE), padded with infinity
    bounding_boxes: FloatArray  # (2, n_features, n_tiles): the minimum and maximum of each tile
    output_indices: IntArray  # (n_points,) the output that each point votes for
    weighted_targets: FloatArray  # (n_points, 2): each point's vote and its weight


class NeighborSearchResult(NamedTuple):
    """The nearest points of each query row, as a max-heap by distance."""

    distances: FloatArray  # (n_rows, n_neighbors)
    point_indices: IntArray  # (n_rows, n_neighbors)
    # (n_rows, n_outputs + 2): the votes, weight and count of the other points that tie with the farthest neighbor
    tie_sums: FloatArray


def compute_pairwise(rows: FloatArray, columns: FloatArray, metric: int) -> FloatArray:
    """Return `metric` between `rows`, (n_rows, n_features), and `columns`, (n_features, n_columns)."""
    output = np.empty((len(rows), columns.shape[1]))
    _fill_pairwise(rows, columns, metric, output)
    return output


def find_nearest_neighbors(
    rows: FloatArray, index: NeighborIndex, metric: int, neighbor_count: int, output_count: int
) -> NeighborSearchResult:
    """Return the exact nearest neighbors of `rows`, (n_rows, n_features)."""
    shape = (len(rows), neighbor_count)
    tie_sums = np.zeros((len(rows), output_count + 2))
    result = NeighborSearchResult(np.full(shape, np.inf), np.zeros(shape, np.int64), tie_sums)
    lower_bounds = np.empty((min(len(rows), _QUERY_BLOCK_SIZE), len(index.tiles)))
    _search_tiles(rows, index, metric, result, lower_bounds, np.empty(_QUERY_BLOCK_SIZE, np.int64), np.empty(TILE_SIZE))
    return result


def warm_up_kernels() -> None:
    """Compile or load the kernel that linear models, networks and SVMs share."""
    compute_pairwise(np.zeros((1, 1)), np.zeros((1, 1)), DOT_PRODUCT)


@jit_entry_point
def _fill_pairwise(rows: FloatArray, columns: FloatArray, metric: int, output: FloatArray) -> None:
    for start in range(0, columns.shape[1], TILE_SIZE):
        for row in range(len(rows)):
            _sum_terms(rows[row], columns, start, metric, output[row, start : start + TILE_SIZE])


@jit_inline
def _compute_term(left: float, right: float, metric: int) -> float:
    """Return one feature's term of `metric`."""
    if metric == DOT_PRODUCT:
        return left * right
    return abs(left - right) if metric == MANHATTAN_DISTANCE else (left - right) * (left - right)


@jit_kernel
def _sum_terms(row: FloatArray, columns: FloatArray, start: int, metric: int, output: FloatArray) -> None:
    """Fill `output` with `metric` between `row` and each of the columns from `start`."""
    for column in range(len(output)):
        output[column] = 0
    unrolled_count = len(row) - len(row) % 4
    for feature in range(0, unrolled_count, 4):
        x0, x1, x2, x3 = row[feature], row[feature + 1], row[feature + 2], row[feature + 3]
        y0, y1 = columns[feature, start:], columns[feature + 1, start:]
        y2, y3 = columns[feature + 2, start:], columns[feature + 3, start:]
        for column in range(len(output)):
            first_pair = _compute_term(x0, y0[column], metric) + _compute_term(x1, y1[column], metric)
            second_pair = _compute_term(x2, y2[column], metric) + _compute_term(x3, y3[column], metric)
            output[column] += first_pair + second_pair
    for feature in range(unrolled_count, len(row)):
        x0, y0 = row[feature], columns[feature, start:]
        for column in range(len(output)):
            output[column] += _compute_term(x0, y0[column], metric)


@jit_entry_point
def _search_tiles(
    rows: FloatArray,
    index: NeighborIndex,
    metric: int,
    result: NeighborSearchResult,
    lower_bounds: FloatArray,
    nearest_tiles: IntArray,
    tile_distances: FloatArray,
) -> None:
    """Fill `result`, skipping tiles beyond a row's farthest neighbor. The last three arguments are scratch memory."""
    distances, point_indices, tie_sums = result
    for block_start in range(0, len(rows), _QUERY_BLOCK_SIZE):
        block_size = min(_QUERY_BLOCK_SIZE, len(rows) - block_start)
        for offset in range(block_size):
            query = rows[block_start + offset]
            nearest_tiles[offset] = _compute_lower_bounds(query, index.bounding_boxes, metric, lower_bounds[offset])
        # Pass -1 searches each row's nearest tile, which prunes most other tiles if there are few features.
        for pass_index in range(-1, len(index.tiles)):
            for offset in range(block_size):
                row = block_start + offset
                tile = nearest_tiles[offset] if pass_index < 0 else pass_index
                if pass_index != nearest_tiles[offset] and lower_bounds[offset, tile] <= distances[row, 0]:
                    _sum_terms(rows[row], index.tiles[tile], 0, metric, tile_distances)
                    _update_neighbors(index, tile, tile_distances, distances[row], point_indices[row], tie_sums[row])


@jit_kernel
def _compute_lower_bounds(row: FloatArray, bounding_boxes: FloatArray, metric: int, output: FloatArray) -> int:
    """Fill `output`, (n_tiles,), with the distance from `row` to each bounding box, and return its argmin."""
    for tile in range(len(output)):
        output[tile] = 0
    for feature in range(len(row)):
        value = row[feature]
        minimums, maximums = bounding_boxes[0, feature], bounding_boxes[1, feature]
        for tile in range(len(output)):
            clipped_value = min(max(value, minimums[tile]), maximums[tile])
            # The margin covers the rounding of a different summation order.
            output[tile] += _compute_term(value, clipped_value, metric) * (1 - 1e-9)
    nearest_tile = 0
    min_bound = np.inf
    for tile in range(len(output)):
        if output[tile] < min_bound:
            nearest_tile, min_bound = tile, output[tile]
    return nearest_tile


@jit_kernel
def _update_neighbors(
    index: NeighborIndex,
    tile: int,
    tile_distances: FloatArray,
    distances: FloatArray,
    point_indices: IntArray,
    tie_sums: FloatArray,
) -> None:
    """Merge the points of one tile into one row of a `NeighborSearchResult`, the last three arguments."""
    for offset in range(len(tile_distances)):
        distance, max_distance = tile_distances[offset], distances[0]
        if distance > max_distance or distance == np.inf:
            continue
        point = tied_point = tile * TILE_SIZE + offset
        if distance < max_distance:
            tied_point = point_indices[0]  # the evicted point may tie with the new farthest neighbor
            _replace_farthest(distances, point_indices, distance, point)
            if distances[0] < max_distance or max_distance == np.inf:
                for slot in range(len(tie_sums)):
                    tie_sums[slot] = 0
                continue
        tie_sums[index.output_indices[tied_point]] += index.weighted_targets[tied_point, 0]
        tie_sums[-2] += index.weighted_targets[tied_point, 1]
        tie_sums[-1] += 1


@jit_inline
def _replace_farthest(distances: FloatArray, point_indices: IntArray, distance: float, point: int) -> None:
    """Replace the root of the max-heap `distances` by `distance`, and sift it down."""
    parent = 0
    while True:
        left = 2 * parent + 1
        child = left + 1 if left + 1 < len(distances) and distances[left + 1] > distances[left] else left
        if child >= len(distances) or distances[child] <= distance:
            break
        distances[parent], point_indices[parent] = distances[child], point_indices[child]
        parent = child
    distances[parent], point_indices[parent] = distance, point
