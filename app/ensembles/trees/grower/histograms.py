"""Histograms of the rows' pairs by feature and bin, built in one of two ways.

A large node that tries most features keeps a histogram of all of them, so that only its smaller child is built and the
sibling follows by subtraction. Any other node builds histograms for one batch of features at a time and flags the
occupied bins, so that its cost is proportional to its row count.
"""

from ....jit.compilation import UNROLL_FACTOR, jit_inline, jit_kernel, jit_unrolled
from ....jit.intrinsics import prefetch
from ....jit.structs import (
    Float64Pointer,
    Int64Pair,
    Int64Pointer,
    PairPointer,
    UInt8Pointer,
    allocate_on_stack,
    as_pointer,
    make_pair,
)
from ..feature_bundles import unbundle_histogram
from .state import (
    FEATURE_BATCH_SIZE,
    HISTOGRAM_STRIDE,
    MULTICLASS_MODE,
    Grower,
    GrowerParameters,
    OpenNode,
    unpack_row_count,
    uses_per_class_sums,
)
from .synchronization import wait_at_barrier

NO_PARENT = -1
PREFETCH_DISTANCE = 16  # in rows; `Grower.row_indices` is padded by this many elements
ROW_CHUNK_SIZE = 4096
BUNDLES_PER_PASS = 64
MAX_FLAGGING_ROWS = 512  # from this size, scanning for occupied bins is faster than flagging them row by row
MIN_FEATURES_PER_THREAD = 24  # from this many, threads divide a histogram by feature and not by row


@jit_inline
def get_histogram(grower: Grower, node_id: int) -> PairPointer:
    return grower.histograms + node_id * grower.parameters.feature_count * HISTOGRAM_STRIDE


@jit_kernel
def build_histogram(grower: Grower, node_id: int, parent_id: int) -> None:
    """Fill this thread's features of a node's histogram, and subtract them from the parent's to get the sibling's."""
    parameters, bundles = grower.parameters, grower.parameters.bundles
    histogram = get_histogram(grower, node_id)
    row_count = unpack_row_count(grower, grower.open_nodes[node_id].packed_weight)
    # Dividing by row makes each thread fill a whole histogram, which is faster only for many rows of few features.
    is_feature_parallel = (
        grower.thread_count == 1
        or parameters.feature_count >= MIN_FEATURES_PER_THREAD * grower.thread_count
        or row_count < 64 * parameters.feature_count
    )
    builds_in_place = is_feature_parallel and bundles.bundle_count == parameters.feature_count
    if builds_in_place:
        for feature in range(grower.feature_start, grower.feature_stop):
            _clear_bins(histogram + feature * HISTOGRAM_STRIDE, parameters.bin_counts[feature])
        wait_at_barrier(grower)
        for thread_index in range(grower.thread_count):
            segment = grower.thread_growers[thread_index].open_nodes[node_id]
            _accumulate_rows(grower, segment, grower.feature_start, grower.feature_stop, histogram)
    else:
        for bundle in range(bundles.bundle_count):
            _clear_bins(grower.thread_histogram + bundle * HISTOGRAM_STRIDE, bundles.bin_counts[bundle])
        _accumulate_rows(grower, grower.open_nodes[node_id], 0, bundles.bundle_count, grower.thread_histogram)
        wait_at_barrier(grower)
    for feature in range(grower.feature_start, grower.feature_stop):
        feature_histogram = histogram + feature * HISTOGRAM_STRIDE
        if not builds_in_place:
            _clear_bins(feature_histogram, parameters.bin_counts[feature])
            bundle_offset = bundles.bundle_indices[feature] * HISTOGRAM_STRIDE
            for thread_index in range(grower.thread_count):
                bundle_histogram = grower.thread_growers[thread_index].thread_histogram + bundle_offset
                unbundle_histogram(bundles, feature, bundle_histogram, feature_histogram)
        if parent_id != NO_PARENT:
            parent_histogram = get_histogram(grower, parent_id) + feature * HISTOGRAM_STRIDE
            _subtract_histogram(parent_histogram, feature_histogram, parameters.bin_counts[feature])


@jit_inline
def _subtract_histogram(parent: PairPointer, child: PairPointer, bin_count: int) -> None:
    # A loop over int64 words, unlike one over pairs, gets the widest vector registers.
    parent_words, child_words = as_pointer(parent, "int64"), as_pointer(child, "int64")
    for index in range(2 * bin_count):
        parent_words[index] -= child_words[index]


@jit_inline
def _clear_bins(histogram: PairPointer, bin_count: int) -> None:
    for bin_index in range(bin_count):
        histogram[bin_index] = make_pair(0, 0)


@jit_unrolled
def _add_to_bundles(bundle: int, row_bins: UInt8Pointer, row_pair: Int64Pair, histogram: PairPointer) -> None:
    (histogram + bundle * HISTOGRAM_STRIDE)[row_bins[bundle]] += row_pair


@jit_kernel
def _accumulate_rows(
    grower: Grower, segment: OpenNode, bundle_start: int, bundle_stop: int, histogram: PairPointer
) -> None:
    """Add one thread's rows of a node to a range of bundles, in passes whose part of `histogram` fits the cache."""
    row_major_bins, row_stride = grower.parameters.bundles.row_major_bins, grower.parameters.bundles.row_stride
    row_pairs = grower.row_pairs
    for chunk_start in range(segment.row_start, segment.row_stop, ROW_CHUNK_SIZE):
        rows = grower.row_indices + chunk_start
        row_count = min(ROW_CHUNK_SIZE, segment.row_stop - chunk_start)
        for pass_start in range(bundle_start, bundle_stop, BUNDLES_PER_PASS):
            bins = row_major_bins + pass_start
            output = histogram + pass_start * HISTOGRAM_STRIDE
            bundle_count = min(BUNDLES_PER_PASS, bundle_stop - pass_start)
            for index in range(row_count):
                upcoming_row = rows[index + PREFETCH_DISTANCE]
                prefetch(row_pairs + upcoming_row)
                prefetch(bins + upcoming_row * row_stride)
                prefetch(bins + (upcoming_row * row_stride + bundle_count - 1))
                row_bins = bins + rows[index] * row_stride
                row_pair = row_pairs[rows[index]]
                bundle = 0
                while bundle + UNROLL_FACTOR < bundle_count:
                    _add_to_bundles(UNROLL_FACTOR, row_bins + bundle, row_pair, output + bundle * HISTOGRAM_STRIDE)
                    bundle += UNROLL_FACTOR
                _add_to_bundles(bundle_count - bundle, row_bins + bundle, row_pair, output + bundle * HISTOGRAM_STRIDE)


@jit_unrolled
def _add_to_batch(
    slot: int,
    row_bins: UInt8Pointer,
    feature_offsets: Int64Pointer,
    row_pair: Int64Pair,
    histograms: PairPointer,
    is_occupied: UInt8Pointer,
    flags_bins: bool,
) -> None:
    bin_index = row_bins[feature_offsets[slot]]
    (histograms + slot * HISTOGRAM_STRIDE)[bin_index] += row_pair
    if flags_bins:
        (is_occupied + slot * HISTOGRAM_STRIDE)[bin_index] = 1


@jit_unrolled
def _add_to_class(
    slot: int, row_bins: UInt8Pointer, offsets: Int64Pointer, weight: float, histogram: Float64Pointer, class_count: int
) -> None:
    histogram[(slot * HISTOGRAM_STRIDE + row_bins[offsets[slot]]) * class_count] += weight


@jit_kernel
def build_batch_histograms(grower: Grower, node_id: int, features: Int64Pointer, batch_size: int) -> None:
    """Fill `grower.batch_histograms` and `grower.is_bin_occupied` for `batch_size` features of a node."""
    if unpack_row_count(grower, grower.open_nodes[node_id].packed_weight) < MAX_FLAGGING_ROWS:
        _accumulate_batch(grower, node_id, features, batch_size, True)
        return
    _accumulate_batch(grower, node_id, features, batch_size, False)
    histogram_words = as_pointer(grower.batch_histograms, "int64")
    is_occupied = grower.is_bin_occupied
    for bin_index in range(batch_size * HISTOGRAM_STRIDE):
        is_occupied[bin_index] = histogram_words[2 * bin_index + 1] != 0


@jit_inline
def _accumulate_batch(grower: Grower, node_id: int, features: Int64Pointer, batch_size: int, flags_bins: bool) -> None:
    """Add all rows of a node to the batch histograms and, with `flags_bins`, flag their bins as occupied."""
    row_pairs, row_indices = grower.row_pairs, grower.row_indices
    histograms, class_histograms, is_occupied = grower.batch_histograms, grower.class_histograms, grower.is_bin_occupied
    feature_offsets = allocate_on_stack("int64", FEATURE_BATCH_SIZE)
    bins, row_stride = locate_feature_bins(grower, node_id, features, batch_size, feature_offsets)
    class_slots, class_count = grower.class_slots, grower.present_class_count
    count_bits = grower.parameters.count_bits
    is_multiclass = grower.parameters.target_mode == MULTICLASS_MODE
    per_class = uses_per_class_sums(grower)
    for thread_index in range(grower.thread_count):
        segment = grower.thread_growers[thread_index].open_nodes[node_id]
        for index in range(segment.row_start, segment.row_stop):
            row_bins = bins + row_indices[index] * row_stride
            row_pair = row_pairs[row_indices[index]]
            prefetch(row_pairs + row_indices[index + PREFETCH_DISTANCE])
            prefetch(bins + row_indices[index + PREFETCH_DISTANCE] * row_stride)
            if is_multiclass:
                row_pair = encode_class_pair(row_pair, class_slots, count_bits, per_class)
            if per_class:
                weight = float(row_pair[1] >> count_bits)
                class_histogram = class_histograms + row_pair[0]
                _add_to_class(batch_size, row_bins, feature_offsets, weight, class_histogram, class_count)
            _add_to_batch(batch_size, row_bins, feature_offsets, row_pair, histograms, is_occupied, flags_bins)


@jit_inline
def encode_class_pair(row_pair: Int64Pair, class_slots: Int64Pointer, count_bits: int, per_class: bool) -> Int64Pair:
    """Replace a row's class index by its class slot or, unless `per_class`, by its weight in class slot 1."""
    class_slot = class_slots[row_pair[0]]
    encoded: Int64Pair = make_pair(class_slot if per_class else class_slot * (row_pair[1] >> count_bits), row_pair[1])
    return encoded


@jit_inline
def locate_feature_bins(
    grower: Grower, node_id: int, features: Int64Pointer, batch_size: int, feature_offsets: Int64Pointer
) -> tuple[UInt8Pointer, int]:
    """Return a node's layout of the bins and its row stride, and fill `feature_offsets`, (FEATURE_BATCH_SIZE,).

    Slots from `batch_size` on repeat the last feature.
    """
    parameters = grower.parameters
    is_column_major = uses_column_major(parameters, unpack_row_count(grower, grower.open_nodes[node_id].packed_weight))
    for slot in range(FEATURE_BATCH_SIZE):
        feature_offsets[slot] = features[min(slot, batch_size - 1)] * (parameters.row_count if is_column_major else 1)
    return (parameters.column_major_bins, 1) if is_column_major else (parameters.row_major_bins, parameters.row_stride)


@jit_inline
def uses_column_major(parameters: GrowerParameters, node_row_count: int) -> bool:
    """Return whether a node reads bins by column. A small node would use one byte of each cache line that way."""
    return node_row_count * 16 > parameters.row_count
