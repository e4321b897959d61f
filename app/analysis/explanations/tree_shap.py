"""Path-dependent TreeSHAP: an unknown column sends a row down both branches, in proportion to their training cover.

On the path to a leaf, let z (the zero fraction) be the fraction of the cover that passes a column's splits, and o (the
one fraction) be 1 if the row passes them all, else 0. The leaf contributes to that column its value, times (o - z),
times the integral from 0 to 1 of the product of o t + z (1 - t) over the other columns. That is a polynomial, so
Gauss-Legendre quadrature is exact with half as many points as there are columns on the path. Products go down the tree
and their sums come back up, so a node costs one operation for each point. Rows are processed together as SIMD lanes.
"""

from functools import cache

import numpy as np

from ...arrays import ByteArray, FloatArray, IntArray
from ...ensembles.core.threads import parallel_map, split_range
from ...ensembles.models.tree_ensemble import TreeEnsembleModel
from ...ensembles.trees.nodes import (
    PackedTrees,
    is_above_threshold,
    is_categorical_split,
    is_in_bitset,
    unpack_feature,
    unpack_offset,
    unpack_value_count,
)
from ...jit.compilation import jit_entry_point, jit_inline
from ...jit.structs import Float64Pointer, Int64Pointer, Struct, UInt8Pointer, as_pointer

LANE_COUNT = 64
_MAX_PATH_CELLS = 2**22
_MIN_COST_PER_THREAD = 1_000_000


class ShapState(Struct):
    """One thread's inputs and depth-first traversal stack. Depth 0 is the root, which no split leads to."""

    column_indices: Int64Pointer  # (n_features,): the original column of each feature
    point_counts: Int64Pointer  # (n_trees,): the quadrature points that each tree needs
    quadrature_rules: Float64Pointer  # (max_point_count + 1, 2, max_point_count): points and weights, by point count
    max_point_count: int
    output_weights: Float64Pointer  # (n_outputs,)
    column_depths: Int64Pointer  # (n_columns,): the depth reached by the last split on each column, or 0
    # The remaining arrays are indexed by depth first.
    node_indices: Int64Pointer
    visited_child_counts: Int64Pointer
    previous_depths: Int64Pointer  # the depth reached by the previous split on the same column, or 0
    cover_fractions: Float64Pointer  # the fraction of the root's cover that reaches the node
    zero_fractions: Float64Pointer
    inverse_factors: Float64Pointer  # (n_depths, n_points): 1 / (t + z (1 - t))
    one_fractions: Float64Pointer  # (n_depths, n_lanes)
    products: Float64Pointer  # (n_depths, n_points, n_lanes)
    leaf_sums: Float64Pointer  # (n_depths, n_points, n_lanes): value times product, summed over the leaves below


class TreeShap:
    """Computes the Shapley values of one packed tree ensemble, by original column."""

    def __init__(self, model: TreeEnsembleModel, column_indices: IntArray) -> None:
        self._model = model
        self._column_count = int(column_indices.max()) + 1
        self._column_indices = np.ascontiguousarray(column_indices[model.features.get_source_columns()])
        node_counts = np.diff(model.node_offsets)
        depths = np.empty(model.tree_count, np.int64)
        _compute_tree_depths(model.packed_trees, np.empty(node_counts.max(), np.int64), depths)
        self._point_counts = (np.clip(depths, 1, self._column_count) + 1) // 2
        self._max_path_length = int(depths.max()) + 1
        self._max_point_count = int(self._point_counts.max())
        # Multiclass boosting has a tree for each class, and only those of the explained class are traversed.
        trees_per_round = len(model.base_scores) if model.link == "softmax" else 1
        self.cost_per_row = int(node_counts @ (self._point_counts + 1)) // trees_per_round

    @property
    def fits_in_memory(self) -> bool:
        return self._max_path_length * self._max_point_count <= _MAX_PATH_CELLS

    def compute_shap_values(
        self, bins: ByteArray, output_weights: FloatArray, thread_count: int
    ) -> tuple[float, FloatArray]:
        """Return the expected weighted sum of the outputs, and its Shapley values, (n_columns, n_rows).

        `bins` is (n_features, n_rows), and `output_weights` is (n_outputs,).
        """
        row_count = bins.shape[1]
        path_length = self._max_path_length
        cell_count = path_length * self._max_point_count
        lane_count = max(1, min(row_count, LANE_COUNT, _MAX_PATH_CELLS // cell_count))
        quadrature_rules = np.zeros((self._max_point_count + 1, 2, self._max_point_count))
        for point_count in np.unique(self._point_counts).tolist():
            quadrature_rules[point_count, :, :point_count] = _make_quadrature_rule(point_count)
        shap_values = np.zeros((self._column_count, row_count))

        def explain_range(row_range: tuple[int, int]) -> float:
            state = ShapState(
                column_indices=self._column_indices,
                point_counts=self._point_counts,
                quadrature_rules=quadrature_rules,
                max_point_count=self._max_point_count,
                output_weights=output_weights,
                column_depths=np.zeros(self._column_count, np.int64),
                node_indices=np.zeros(path_length, np.int64),
                visited_child_counts=np.zeros(path_length, np.int64),
                previous_depths=np.zeros(path_length, np.int64),
                cover_fractions=np.ones(path_length),
                zero_fractions=np.ones(path_length),
                inverse_factors=np.empty(cell_count),
                one_fractions=np.empty(path_length * lane_count),
                products=np.empty(cell_count * lane_count),
                leaf_sums=np.empty(cell_count * lane_count),
            )
            model = self._model
            return _explain_rows(model.packed_trees, model.tree_count, state, bins, *row_range, lane_count, shap_values)

        min_range_size = max(LANE_COUNT // 2, _MIN_COST_PER_THREAD // max(1, self.cost_per_row))
        row_ranges = split_range(row_count, min_range_size, thread_count)
        return parallel_map(explain_range, row_ranges, thread_count)[0], shap_values


def warm_up_kernels() -> None:
    """Compile the kernels, or load them from the cache, by calling them with empty inputs."""
    _compute_tree_depths(PackedTrees(), np.empty(0, np.int64), np.empty(0, np.int64))
    _explain_rows(PackedTrees(), 0, ShapState(), np.empty((0, 0), np.uint8), 0, 0, 1, np.empty((0, 0)))


@cache
def _make_quadrature_rule(point_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the Gauss-Legendre points t on [0, 1], and their weights divided by 1 - t."""
    points, weights = np.polynomial.legendre.leggauss(point_count)  # on [-1, 1]
    return (points + 1) / 2, weights / (1 - points)


@jit_entry_point
def _compute_tree_depths(trees: PackedTrees, scratch: IntArray, tree_depths: IntArray) -> None:
    """Fill `tree_depths` in one pass, as children follow their parent. Unreached entries are category bitsets."""
    node_depths = as_pointer(scratch, "int64")
    for tree_index in range(len(tree_depths)):
        root = trees.node_offsets[tree_index]
        node_count = trees.node_offsets[tree_index + 1] - root
        max_depth = 0
        for index in range(node_count):
            node_depths[index] = -1 if index else 0
        for index in range(node_count):
            if node_depths[index] >= 0 and trees.nodes[root + index] >= 0:
                left = index + unpack_offset(trees.nodes[root + index])
                node_depths[left] = node_depths[left + 1] = node_depths[index] + 1
                max_depth = max(max_depth, node_depths[index] + 1)
        as_pointer(tree_depths, "int64")[tree_index] = max_depth


@jit_entry_point
def _explain_rows(
    trees: PackedTrees,
    tree_count: int,
    state: ShapState,
    bins: ByteArray,
    start: int,
    stop: int,
    max_lane_count: int,
    shap_values: FloatArray,
) -> float:
    """Add the Shapley values of rows `start` to `stop` to `shap_values`, and return the trees' expected sum."""
    row_count = bins.shape[1]
    expected_sum = 0.0
    for batch_start in range(start, stop, max_lane_count):
        batch_bins = as_pointer(bins, "uint8") + batch_start
        batch_values = as_pointer(shap_values, "float64") + batch_start
        lane_count = min(max_lane_count, stop - batch_start)
        expected_sum = 0.0
        for tree_index in range(tree_count):
            if not trees.has_multi_output_leaves:
                output_index = trees.output_indices[trees.value_offsets[tree_index]]
                if state.output_weights[output_index] == 0:
                    continue
            if lane_count == 1:  # inlined separately, so that the loops over lanes are optimized away
                expected_sum += _explain_tree(trees, tree_index, state, batch_bins, row_count, 1, batch_values)
            else:
                expected_sum += _explain_tree(trees, tree_index, state, batch_bins, row_count, lane_count, batch_values)
    return expected_sum


@jit_inline
def _explain_tree(
    trees: PackedTrees,
    tree_index: int,
    state: ShapState,
    bins: UInt8Pointer,
    row_count: int,
    lane_count: int,
    shap_values: Float64Pointer,
) -> float:
    """Add one tree's Shapley values for `lane_count` rows, and return its expected value.

    `bins` is (n_features, row_count) and `shap_values` is (n_columns, row_count), both offset to the first lane.
    """
    root = trees.node_offsets[tree_index]
    if trees.nodes[root] < 0:
        return _get_leaf_value(trees, tree_index, trees.nodes[root], state.output_weights)
    point_count = state.point_counts[tree_index]
    points = state.quadrature_rules + 2 * point_count * state.max_point_count
    for point in range(point_count):
        state.inverse_factors[point] = 1.0
        for lane in range(lane_count):
            state.one_fractions[lane] = 1.0
            state.products[point * lane_count + lane] = points[state.max_point_count + point]  # the point's weight
            state.leaf_sums[point * lane_count + lane] = 0.0
    state.node_indices[0] = root
    state.visited_child_counts[0] = 0
    depth = 0
    expected_value = 0.0
    while depth or state.visited_child_counts[0] < 2:
        value = 1.0
        subtree_sums = state.leaf_sums
        if state.visited_child_counts[depth] < 2:
            parent = state.node_indices[depth]
            side = state.visited_child_counts[depth]
            child = parent + unpack_offset(trees.nodes[parent]) + side
            state.visited_child_counts[depth] += 1
            if trees.nodes[child] < 0:
                value = _get_leaf_value(trees, tree_index, trees.nodes[child], state.output_weights)
            if value == 0:
                continue
            depth += 1
            state.node_indices[depth] = child
            state.visited_child_counts[depth] = 0
            _extend_path(trees, state, depth, side, points, point_count, bins, row_count, lane_count)
            if trees.nodes[child] >= 0:
                for cell in range(depth * point_count * lane_count, (depth + 1) * point_count * lane_count):
                    state.leaf_sums[cell] = 0.0
                continue
            subtree_sums = state.products
            expected_value += value * state.cover_fractions[depth]
        column = state.column_indices[unpack_feature(trees.nodes[state.node_indices[depth - 1]])]
        _unwind_path(state, depth, subtree_sums, value, point_count, lane_count, shap_values + column * row_count)
        state.column_depths[column] = state.previous_depths[depth]
        depth -= 1
    return expected_value


@jit_inline
def _get_leaf_value(trees: PackedTrees, tree_index: int, leaf: int, output_weights: Float64Pointer) -> float:
    """Return the weighted sum of the outputs of the packed node `leaf`."""
    start = trees.value_offsets[tree_index] + unpack_offset(leaf)
    value = 0.0
    for index in range(start, start + unpack_value_count(leaf)):
        value += trees.leaf_values[index] * output_weights[trees.output_indices[index]]
    return value


@jit_inline
def _extend_path(
    trees: PackedTrees,
    state: ShapState,
    depth: int,
    side: int,
    points: Float64Pointer,
    point_count: int,
    bins: UInt8Pointer,
    row_count: int,
    lane_count: int,
) -> None:
    """Fill the state at `depth`, replacing the split column's factor in the product. `side` is 1 for a right child."""
    split = trees.nodes[state.node_indices[depth - 1]]
    left = state.node_indices[depth] - side
    total_cover = 0.0 + trees.cover[left] + trees.cover[left + 1]  # in float64, so that the fractions sum to 1
    branch_fraction = trees.cover[left + side] / total_cover if total_cover > 0 else 0.5
    column = state.column_indices[unpack_feature(split)]
    previous_depth = state.previous_depths[depth] = state.column_depths[column]
    state.column_depths[column] = depth
    state.cover_fractions[depth] = state.cover_fractions[depth - 1] * branch_fraction
    zero_fraction = state.zero_fractions[depth] = state.zero_fractions[previous_depth] * branch_fraction

    feature_bins = bins + unpack_feature(split) * row_count
    previous_ones = state.one_fractions + previous_depth * lane_count
    ones = state.one_fractions + depth * lane_count
    if is_categorical_split(split):
        for lane in range(lane_count):
            ones[lane] = previous_ones[lane] * (is_in_bitset(trees.nodes + (left + 2), feature_bins[lane]) == side)
    else:
        for lane in range(lane_count):
            ones[lane] = previous_ones[lane] * (is_above_threshold(split, feature_bins[lane]) == (side == 1))
    for point in range(point_count):
        t = points[point]
        previous_inverse = state.inverse_factors[previous_depth * point_count + point]
        state.inverse_factors[depth * point_count + point] = 1 / (t + zero_fraction * (1 - t))
        # The ratio of the new factor to the previous one is linear in the two one fractions.
        previous_slope = zero_fraction * (1 - t) * previous_inverse - branch_fraction
        slope = t * previous_inverse
        parent_products = state.products + ((depth - 1) * point_count + point) * lane_count
        products = parent_products + point_count * lane_count
        for lane in range(lane_count):
            ratio = branch_fraction + previous_ones[lane] * previous_slope + ones[lane] * slope
            products[lane] = parent_products[lane] * ratio


@jit_inline
def _unwind_path(
    state: ShapState,
    depth: int,
    subtree_sums: Float64Pointer,
    value: float,
    point_count: int,
    lane_count: int,
    column_values: Float64Pointer,
) -> None:
    """Add `value * subtree_sums` at `depth` to the parent's sums, and its contribution to `column_values`.

    What the previous split on the same column will add for these leaves is subtracted here.
    """
    previous_depth = state.previous_depths[depth]
    previous_ones = state.one_fractions + previous_depth * lane_count
    ones = state.one_fractions + depth * lane_count
    for point in range(point_count):
        inverse = state.inverse_factors[depth * point_count + point]
        previous_inverse = state.inverse_factors[previous_depth * point_count + point]
        sums = subtree_sums + (depth * point_count + point) * lane_count
        parent_sums = state.leaf_sums + ((depth - 1) * point_count + point) * lane_count
        for lane in range(lane_count):
            total = value * sums[lane]
            parent_sums[lane] += total
            column_values[lane] += total * (ones[lane] * inverse - previous_ones[lane] * previous_inverse)
