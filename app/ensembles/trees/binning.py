"""Map numeric values and category codes to uint8 bins."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array, ByteArray, FloatArray, IntArray
from ...jit.compilation import jit_entry_point, jit_fastmath, jit_inline, jit_kernel
from ...jit.intrinsics import count_below, float_to_bits, select
from ...jit.structs import Float64Pointer, Struct, allocate_on_stack, as_pointer
from ..core.serializable import Serializable
from ..core.threads import parallel_map, split_range
from .random_streams import draw_bits, draw_integer

MAX_BINS = 256
MISSING_BIN = 0  # other values have bins from 1 up
MAX_EDGES = MAX_BINS - 2
MAX_CATEGORIES = MAX_EDGES  # unseen categories have a bin too
SUBSAMPLE_SIZE = 32_768  # rows from which the edges are computed
UNIFORM_EDGE_FRACTION = 0.1  # edges spaced by value and not by quantile, so that long tails keep some
BLOCK_SIZE = 256  # rows
FEATURE_GROUP_SIZE = 16  # features that are sampled together, so that a row-major matrix is read once
HASH_SET_SIZE = 4 * MAX_BINS
GROUP_HASH_SETS_SIZE = FEATURE_GROUP_SIZE * HASH_SET_SIZE
_EMPTY_SLOT = -1  # the bits of a NaN
_MAX_FLOAT = float(np.finfo(np.float64).max)


class _StridedMatrix(Struct):
    """A float32 or float64 matrix in any memory order. Strides are in bytes."""

    data_address: int
    is_float32: bool
    row_count: int
    row_stride: int
    feature_stride: int


def _wrap_matrix(values: Array) -> _StridedMatrix:
    if values.dtype not in (np.float32, np.float64):
        raise TypeError(f"Features must be float32 or float64, got {values.dtype}.")
    return _StridedMatrix(
        data_address=values.ctypes.data,
        is_float32=values.itemsize == 4,
        row_count=len(values),
        row_stride=values.strides[0],
        feature_stride=values.strides[1],
    )


@jit_inline
def _load_value(matrix: _StridedMatrix, row: int, feature: int) -> float:
    address = matrix.data_address + row * matrix.row_stride + feature * matrix.feature_stride
    value: float = as_pointer(address, "float32")[0] if matrix.is_float32 else as_pointer(address, "float64")[0]
    return value


class EdgeTable(Struct):
    edges: Float64Pointer  # (n_features, MAX_BINS)
    coarse_edges: Float64Pointer  # (n_features, 16): every sixteenth edge


def make_edge_table(edges: FloatArray) -> EdgeTable:
    return EdgeTable(edges=edges, coarse_edges=np.ascontiguousarray(edges[:, 15::16]))


@jit_inline
def count_edges_below(table: EdgeTable, feature: int, value: float) -> int:
    """Return `searchsorted(edges[feature], value)`, or 0 for NaN, with one coarse and one fine vector comparison."""
    coarse_count: int = 16 * count_below(table.coarse_edges + feature * 16, value)
    fine_count: int = count_below(table.edges + (feature * MAX_BINS + coarse_count), value)
    return coarse_count + fine_count


@dataclass(frozen=True, eq=False)
class Binning(Serializable, tag="binning", keys={"is_categorical": "is_category"}):
    """A value's bin is 1 plus the number of its feature's edges below it, so a category's bin is its code plus 1."""

    edges: FloatArray  # (n_features, MAX_BINS), ascending and padded with infinity
    is_categorical: Array  # (n_features,)

    @cached_property
    def bin_counts(self) -> IntArray:
        """The number of bins of each feature, including the missing bin."""
        bin_counts: IntArray = np.isfinite(self.edges).sum(axis=1) + 2
        return bin_counts

    @cached_property
    def _edge_table(self) -> EdgeTable:
        return make_edge_table(self.edges)

    def transform(self, values: Array, thread_count: int) -> ByteArray:
        """Return the bins, (n_features, n_rows), of `values`, (n_rows, n_features)."""
        bins = np.empty(values.shape[::-1], np.uint8)
        self.transform_into(bins, values, np.arange(len(bins)), thread_count)
        return bins

    def transform_into(self, bins: ByteArray, values: Array, features: IntArray, thread_count: int) -> None:
        """Write `bins[features]` as `transform` would, and leave the other features unchanged."""
        if values.shape[1] != len(self.edges):
            raise ValueError(f"The model expects {len(self.edges)} features, got {values.shape[1]}.")
        matrix = _wrap_matrix(values)
        row_ranges = split_range(len(values), max(BLOCK_SIZE, 65_536 // max(1, len(features))), thread_count)
        parallel_map(lambda rows: _bin_rows(matrix, self._edge_table, features, *rows, bins), row_ranges, thread_count)


def fit_binning(values: Array, category_counts: IntArray, thread_count: int) -> Binning:
    """Compute the bin edges of `values`, (n_rows, n_features). `category_counts` is 0 for a numeric feature.

    A feature with more than `MAX_CATEGORIES` categories gets no edges, because its target encoding replaces it.
    """
    row_count, feature_count = values.shape
    matrix = _wrap_matrix(values)
    edges = np.full((feature_count, MAX_BINS), np.inf)
    thread_count = thread_count if values.size > 50_000 else 1
    group_size = min(FEATURE_GROUP_SIZE, math.ceil(feature_count / thread_count))
    sample_size = min(row_count, SUBSAMPLE_SIZE + MAX_BINS)

    def fit_feature_group(feature_start: int) -> None:
        group_edges = edges[feature_start : feature_start + group_size]
        samples = np.full((len(group_edges), sample_size), np.nan)
        _sample_values(matrix, feature_start, samples)
        samples.sort(axis=1)
        _compute_edges(samples, np.empty(sample_size), group_edges)

    parallel_map(fit_feature_group, range(0, feature_count, group_size), thread_count)
    for feature in np.flatnonzero(category_counts):
        edges[feature] = np.inf
        if category_counts[feature] <= MAX_CATEGORIES:
            edges[feature, : category_counts[feature]] = np.arange(category_counts[feature]) + 0.5
    return Binning(edges, category_counts > 0)


@jit_entry_point
def _sample_values(matrix: _StridedMatrix, feature_start: int, output: FloatArray) -> None:
    """Fill `output`, (n_group_features, sample_size), with all rows or else with a stratified sample.

    A sample is followed by the first `MAX_BINS` distinct values, so that a low-cardinality feature loses no rare value.
    """
    feature_count, sample_size = output.shape
    samples = as_pointer(output, "float64")
    stratum_count = sample_size if sample_size == matrix.row_count else SUBSAMPLE_SIZE
    for stratum in range(stratum_count):
        start, stop = stratum * matrix.row_count // stratum_count, (stratum + 1) * matrix.row_count // stratum_count
        row = start + draw_integer(0, stratum, stop - start)
        for feature in range(feature_count):
            samples[feature * sample_size + stratum] = _load_value(matrix, row, feature_start + feature)
    if stratum_count == matrix.row_count:
        return
    hash_sets = allocate_on_stack("int64", GROUP_HASH_SETS_SIZE)
    distinct_counts = allocate_on_stack("int64", FEATURE_GROUP_SIZE)
    for slot in range(feature_count * HASH_SET_SIZE):
        hash_sets[slot] = _EMPTY_SLOT
    for feature in range(feature_count):
        distinct_counts[feature] = 0
    for block_start in range(0, matrix.row_count, BLOCK_SIZE):
        for feature in range(feature_count):
            hash_set = hash_sets + feature * HASH_SET_SIZE
            for row in range(block_start, min(matrix.row_count, block_start + BLOCK_SIZE)):
                if distinct_counts[feature] == MAX_BINS:
                    break
                value = _load_value(matrix, row, feature_start + feature) + 0.0  # normalises -0.0
                bits = float_to_bits(value)
                slot = draw_bits(bits, 0) & (HASH_SET_SIZE - 1)
                while hash_set[slot] != bits and hash_set[slot] != _EMPTY_SLOT:
                    slot = (slot + 1) & (HASH_SET_SIZE - 1)
                if hash_set[slot] == _EMPTY_SLOT and not math.isnan(value):
                    hash_set[slot] = bits
                    samples[feature * sample_size + stratum_count + distinct_counts[feature]] = value
                    distinct_counts[feature] += 1


@jit_entry_point
def _compute_edges(sorted_samples: FloatArray, scratch: FloatArray, output: FloatArray) -> None:
    """Write each feature's edges to `output`, (n_group_features, MAX_BINS), at equal steps of cumulative gap weight."""
    feature_count, sample_size = sorted_samples.shape
    gap_weights = as_pointer(scratch, "float64")
    for feature in range(feature_count):
        values = as_pointer(sorted_samples, "float64") + feature * sample_size
        edges = as_pointer(output, "float64") + feature * MAX_BINS
        gap_count = _compute_gap_weights(values, sample_size, gap_weights)
        weight_per_edge = _compute_weight_per_edge(gap_weights, gap_count) if gap_count > MAX_EDGES else 0.0
        accumulated_weight = weight_per_edge / 2
        edge_count = 0
        for gap in range(gap_count):
            accumulated_weight += min(gap_weights[gap], weight_per_edge)
            if accumulated_weight >= weight_per_edge and edge_count < MAX_EDGES:
                lower, upper = values[gap], values[gap + 1]
                midpoint = lower / 2 + upper / 2
                edges[edge_count] = max(midpoint if lower <= midpoint < upper else lower, -_MAX_FLOAT)
                edge_count += 1
                accumulated_weight -= weight_per_edge


@jit_kernel
def _compute_gap_weights(values: Float64Pointer, sample_size: int, weights: Float64Pointer) -> int:
    """Deduplicate sorted `values` in place, write a weight for each gap between them, and return the gap count.

    A gap's weight is the mean frequency of its two values, plus a term proportional to its width.
    """
    while sample_size and math.isnan(values[sample_size - 1]):
        sample_size -= 1
    if sample_size == 0:
        return 0
    gap_count = run_start = 0
    for index in range(sample_size):
        is_new_value = values[index] != values[gap_count]
        gap_count += is_new_value
        run_start = select(is_new_value, index, run_start)
        values[gap_count] = values[index]
        weights[gap_count] = index + 1 - run_start
    # Values are halved so that their differences cannot overflow.
    weight_per_width = UNIFORM_EDGE_FRACTION * sample_size / (values[gap_count] / 2 - values[0] / 2)
    for gap in range(gap_count):
        width_weight = (values[gap + 1] / 2 - values[gap] / 2) * weight_per_width
        weights[gap] = (weights[gap] + weights[gap + 1]) / 2 + (width_weight if width_weight <= sample_size else 0.0)
    return gap_count


@jit_fastmath
def _compute_weight_per_edge(gap_weights: Float64Pointer, gap_count: int) -> float:
    """Return the weight per edge that yields `MAX_EDGES` edges, given that a heavier gap still gets only one."""
    weight_per_edge = math.inf
    previous_capped_count = -1
    while True:
        uncapped_weight = 0.0
        capped_count = 0
        for gap in range(gap_count):
            uncapped_weight += select(gap_weights[gap] < weight_per_edge, gap_weights[gap], 0.0)
            capped_count += gap_weights[gap] >= weight_per_edge
        if capped_count <= previous_capped_count or capped_count >= MAX_EDGES:
            return weight_per_edge
        weight_per_edge = uncapped_weight / (MAX_EDGES - capped_count)
        previous_capped_count = capped_count


@jit_entry_point
def _bin_rows(
    matrix: _StridedMatrix, table: EdgeTable, features: IntArray, row_start: int, row_stop: int, output: ByteArray
) -> None:
    """Write the bins of `features` for a range of rows to `output`, (n_features, n_rows)."""
    values = allocate_on_stack("float64", BLOCK_SIZE)
    for block_start in range(row_start, row_stop, BLOCK_SIZE):
        block_size = min(BLOCK_SIZE, row_stop - block_start)
        for index in range(len(features)):
            feature = as_pointer(features, "int64")[index]
            bins = as_pointer(output, "uint8") + (feature * matrix.row_count + block_start)
            for row in range(block_size):
                values[row] = _load_value(matrix, block_start + row, feature)
            for row in range(block_size):
                bins[row] = count_edges_below(table, feature, values[row]) + (not math.isnan(values[row]))


def compute_bin_midpoints(edges: FloatArray) -> EdgeTable:
    """Return the midpoint of each bin, (n_features, MAX_BINS). The first and last bins get their one finite edge."""
    last_edges = np.where(np.isfinite(edges), edges, -_MAX_FLOAT).max(axis=1, keepdims=True)
    half_edges = np.minimum(edges, last_edges) / 2
    bins = np.arange(MAX_BINS)
    midpoints = half_edges[:, np.maximum(bins - 2, 0)] + half_edges[:, np.maximum(bins - 1, 0)]
    return make_edge_table(np.ascontiguousarray(midpoints))


def to_row_major(column_major_bins: ByteArray, thread_count: int) -> ByteArray:
    """Return the bins as (n_rows, row_stride), padded and aligned so that a row spans the fewest cache lines."""
    feature_count, row_count = column_major_bins.shape
    next_power_of_two = 1 << max(1, feature_count - 1).bit_length()
    row_stride = next_power_of_two if feature_count <= 64 else 8 * math.ceil(feature_count / 8)
    memory = np.zeros(row_count * row_stride + 64, np.uint8)
    aligned_memory = memory[-memory.ctypes.data % 64 :]
    bins = aligned_memory[: row_count * row_stride].reshape(row_count, row_stride)
    row_ranges = split_range(row_count, 262_144 // row_stride + 1, thread_count)
    parallel_map(lambda rows: _transpose_rows(column_major_bins, *rows, bins), row_ranges, thread_count)
    return bins


@jit_entry_point
def _transpose_rows(column_major_bins: ByteArray, row_start: int, row_stop: int, row_major_bins: ByteArray) -> None:
    feature_count, row_count = column_major_bins.shape
    row_stride = row_major_bins.shape[1]
    source, destination = as_pointer(column_major_bins, "uint8"), as_pointer(row_major_bins, "uint8")
    for block_start in range(row_start, row_stop, BLOCK_SIZE):
        for feature in range(feature_count):
            for row in range(block_start, min(row_stop, block_start + BLOCK_SIZE)):
                destination[row * row_stride + feature] = source[feature * row_count + row]
