"""The split search that reads a node's rows directly, without histograms, with one feature in each vector lane.

Histograms have a fixed cost per feature, which is too high for a node of a few rows, and for extra-trees, which try one
threshold. Here a row has a uint8 sort key in each lane, and a split sends the keys up to a threshold left. A numeric
feature's key is its bin; subtracting a key shift of 1 wraps the missing bin around to the end, so that it goes right.
A categorical feature's key is the rank of the category by mean target, or in a random order.
"""

from ....jit.compilation import jit_inline, jit_kernel
from ....jit.intrinsics import bits_to_float, float_to_bits, prefetch, select, select_max, select_min
from ....jit.structs import Int64Pointer, allocate_on_stack, make_pair
from ....jit.vectors import (
    LANE_COUNT,
    Vector,
    gather_bytes,
    get_lane,
    get_lane_indices,
    load_vector,
    reduce_max,
    store_vector,
    to_vector,
)
from ..binning import MAX_BINS, MISSING_BIN, count_edges_below
from ..random_streams import draw_bits
from .gains import INVALID_SCORE, compute_class_scores, compute_sum_scores, unpack_candidate, unpack_gain
from .histograms import PREFETCH_DISTANCE, encode_class_pair, locate_feature_bins
from .split_candidates import compute_category_sort_key
from .split_encoding import init_category_bitset, set_category_side, set_numeric_threshold
from .state import (
    MAX_DIRECT_SEARCH_ROWS,
    MULTICLASS_MODE,
    Grower,
    OpenNode,
    SplitInfo,
    unpack_row_count,
    uses_per_class_sums,
)

MAX_KEY = MAX_BINS - 1
MAX_KEY_COUNT = MAX_DIRECT_SEARCH_ROWS * LANE_COUNT


@jit_inline
def uses_direct_search(grower: Grower, node: OpenNode) -> bool:
    if grower.parameters.use_random_splits:
        return True
    # Only the histogram search tries several category orders, and it evaluates fewer logarithms for entropy.
    has_entropy_or_categories = bool(grower.parameters.uses_entropy or grower.tree.has_categorical_features)
    needs_histograms = node.has_histogram or (uses_per_class_sums(grower) and has_entropy_or_categories)
    return unpack_row_count(grower, node.packed_weight) <= MAX_DIRECT_SEARCH_ROWS and not needs_histograms


@jit_kernel
def search_splits_directly(
    grower: Grower, node_id: int, batch_start: int, batch_size: int, best_split: SplitInfo
) -> None:
    """Update `best_split` if one of a batch of `grower.candidate_features` has a split with a higher gain."""
    parameters = grower.parameters
    node = grower.open_nodes[node_id]
    features = grower.candidate_features + batch_start
    categorical_bits = 0
    for lane in range(batch_size):
        categorical_bits |= parameters.is_categorical[features[lane]] << lane
    is_categorical = ((categorical_bits >> get_lane_indices()) & 1) > 0
    zeros = to_vector(0, "uint8")
    key_scales, key_offsets = zeros + 1, zeros
    random_bits = allocate_on_stack("int64", LANE_COUNT)
    if parameters.use_random_splits:
        for lane in range(batch_size):
            random_bits[lane] = draw_bits(node.seed, ~features[lane])
        # An odd scale and an offset, modulo 256, are a random permutation of the categories.
        key_scales = select(is_categorical, to_vector((load_vector(random_bits) >> 32) | 1, "uint8"), key_scales)
        key_offsets = select(is_categorical, to_vector(load_vector(random_bits) >> 40, "uint8"), key_offsets)
    min_keys, min_nonzero_keys, max_keys = _gather_rows(grower, node_id, features, batch_size, key_scales, key_offsets)
    has_missing = to_vector(select(is_categorical, zeros + 1, min_keys) == MISSING_BIN, "uint8")

    if parameters.use_random_splits:
        min_keys = select(is_categorical, min_keys, min_nonzero_keys)
        thresholds, shifts = _draw_splits(grower, features, batch_size, random_bits, min_keys, max_keys, has_missing)
        per_class = uses_per_class_sums(grower)
        right_sums, right_weights = _sum_right_child(grower, thresholds, shifts, per_class)
        scores = _score_splits(grower, node, right_sums, right_weights, thresholds, shifts, per_class)
    else:
        if categorical_bits and unpack_row_count(grower, node.packed_weight) > 2:
            _rank_categories(grower, node, is_categorical)
        scores = _find_best_scores(grower, node, zeros)
        if reduce_max(to_vector(has_missing, "int64")):
            scores = select_max(scores, _find_best_scores(grower, node, has_missing))
    best_score = reduce_max(select(get_lane_indices() < batch_size, scores, INVALID_SCORE))
    if best_score < 0 or unpack_gain(best_score) <= best_split.gain:
        return

    best_lane, key_shift, threshold_key = _unpack_direct_candidate(best_score)
    next_key = threshold_key + 1
    if not parameters.use_random_splits:
        # The search kept only the score, so recompute the winner's right-child sums.
        thresholds, shifts = zeros + threshold_key, zeros + key_shift
        right_sums, right_weights = _sum_right_child(grower, thresholds, shifts, False)
        next_key = get_lane(_find_next_keys(grower, thresholds, shifts), best_lane)
    best_split.gain = unpack_gain(best_score)
    best_split.feature = features[best_lane]
    best_split.feature_rank = grower.feature_ranks[batch_start + best_lane]
    best_split.left_sum = node.sum - get_lane(right_sums, best_lane)
    best_split.left_packed_weight = node.packed_weight - get_lane(right_weights, best_lane)
    if (categorical_bits >> best_lane) & 1:
        _fill_category_bitset(grower, node_id, best_lane, threshold_key, best_split)
    else:
        left_bin, right_bin = threshold_key + key_shift, (next_key + key_shift) & MAX_KEY
        has_missing_values = get_lane(has_missing, best_lane) > 0
        set_numeric_threshold(node, best_split, left_bin, right_bin, has_missing_values, key_shift > 0)


@jit_kernel
def _gather_rows(
    grower: Grower, node_id: int, features: Int64Pointer, batch_size: int, key_scales: Vector, key_offsets: Vector
) -> tuple[Vector, Vector, Vector]:
    """Fill `grower.sort_keys` and `grower.node_pairs`. Return the minimum, minimum nonzero and maximum keys."""
    row_pairs, row_indices = grower.row_pairs, grower.row_indices
    sort_keys, node_pairs = grower.sort_keys, grower.node_pairs
    feature_offsets = allocate_on_stack("int64", LANE_COUNT)
    bins, row_stride = locate_feature_bins(grower, node_id, features, batch_size, feature_offsets)
    class_slots, count_bits = grower.class_slots, grower.parameters.count_bits
    is_multiclass = grower.parameters.target_mode == MULTICLASS_MODE
    per_class = uses_per_class_sums(grower)
    min_keys = min_decremented_keys = to_vector(MAX_KEY, "uint8")
    max_keys = to_vector(0, "uint8")
    row_count = 0
    for thread_index in range(grower.thread_count):
        segment = grower.thread_growers[thread_index].open_nodes[node_id]
        for index in range(segment.row_start, segment.row_stop):
            prefetch(row_pairs + row_indices[index + PREFETCH_DISTANCE])
            prefetch(bins + row_indices[index + PREFETCH_DISTANCE] * row_stride)
            keys = gather_bytes(bins + row_indices[index] * row_stride, feature_offsets, 1) * key_scales + key_offsets
            min_keys = select_min(min_keys, keys)
            min_decremented_keys = select_min(min_decremented_keys, keys - 1)  # 0 wraps around to MAX_KEY
            max_keys = select_max(max_keys, keys)
            store_vector(sort_keys + row_count * LANE_COUNT, keys)
            pair = row_pairs[row_indices[index]]
            if is_multiclass:
                pair = encode_class_pair(pair, class_slots, count_bits, per_class)
            node_pairs[row_count] = pair
            row_count += 1
    # Loops over the rows end at this sentinel: LLVM unrolls counted loops, which doubles the cost of short ones.
    node_pairs[row_count] = make_pair(0, 0)
    return min_keys, min_decremented_keys + 1, max_keys


@jit_inline
def _draw_splits(
    grower: Grower,
    features: Int64Pointer,
    batch_size: int,
    random_bits: Int64Pointer,
    min_keys: Vector,
    max_keys: Vector,
    has_missing: Vector,
) -> tuple[Vector, Vector]:
    """Return a random threshold and key shift per lane. A numeric threshold is uniform over the node's value range."""
    parameters = grower.parameters
    thresholds = to_vector(0, "uint8")
    for lane in range(batch_size):
        min_key, max_key = get_lane(min_keys, lane), get_lane(max_keys, lane)
        fraction = (random_bits[lane] & 0xFFFFFFFF) / 2**32
        threshold = min_key + int(fraction * (max_key - min_key))
        if not parameters.is_categorical[features[lane]]:
            midpoints = parameters.bin_midpoints.edges + features[lane] * MAX_BINS
            value = min(midpoints[min_key] * (1 - fraction) + midpoints[max_key] * fraction, midpoints[max_key])
            last_bin_below = count_edges_below(parameters.bin_midpoints, features[lane], value) - 1
            threshold = max(min_key, min(max_key - 1, last_bin_below))
        thresholds = select(get_lane_indices() == lane, to_vector(threshold, "uint8"), thresholds)
    # Missing values go to a random side or, with probability 1/8, are split from all other values.
    is_one_in_eight = ((load_vector(random_bits) >> 49) & 7) == 0
    isolates_missing = (has_missing > 0) & ((min_keys == max_keys) | is_one_in_eight)
    shifts = select(isolates_missing, 0, has_missing & to_vector(load_vector(random_bits) >> 48, "uint8"))
    return select(isolates_missing, MISSING_BIN, thresholds - shifts), shifts


@jit_kernel
def _rank_categories(grower: Grower, node: OpenNode, is_categorical: Vector) -> None:
    """Replace the sort keys of the categorical lanes by the rank of each category's mean target."""
    sort_keys, node_pairs = grower.sort_keys, grower.node_pairs
    row_count = unpack_row_count(grower, node.packed_weight)
    row_means = allocate_on_stack("float64", MAX_KEY_COUNT)
    for row in range(row_count):
        categories = load_vector(sort_keys + row * LANE_COUNT)
        sums = packed_weights = to_vector(0, "int64")
        other_row = 0
        while node_pairs[other_row][1]:
            is_same_category = load_vector(sort_keys + other_row * LANE_COUNT) == categories
            sums += select(is_same_category, node_pairs[other_row][0], 0)
            packed_weights += select(is_same_category, node_pairs[other_row][1], 0)
            other_row += 1
        mean_bits = float_to_bits(compute_category_sort_key(grower, node, sums, packed_weights))
        # The category replaces the lowest byte of the mantissa, to break ties.
        store_vector(row_means + row * LANE_COUNT, bits_to_float((mean_bits & ~0xFF) | categories))
    for row in range(row_count):
        means = load_vector(row_means + row * LANE_COUNT)
        ranks = to_vector(0, "uint8")
        other_row = 0
        while node_pairs[other_row][1]:
            ranks += to_vector(load_vector(row_means + other_row * LANE_COUNT) < means, "uint8")
            other_row += 1
        row_keys = sort_keys + row * LANE_COUNT
        store_vector(row_keys, select(is_categorical, ranks, load_vector(row_keys)))


@jit_kernel
def _find_best_scores(grower: Grower, node: OpenNode, shifts: Vector) -> Vector:
    """Return the best score of each lane, trying each row's key as the threshold."""
    # With a constant False the loop has no stores, so LLVM hoists the node's terms out of it.
    if uses_per_class_sums(grower):
        return _scan_thresholds(grower, node, shifts, True)
    return _scan_thresholds(grower, node, shifts, False)


@jit_inline
def _scan_thresholds(grower: Grower, node: OpenNode, shifts: Vector, per_class: bool) -> Vector:
    best_scores = to_vector(INVALID_SCORE, "int64")
    for row in range(unpack_row_count(grower, node.packed_weight)):
        thresholds = load_vector(grower.sort_keys + row * LANE_COUNT) - shifts
        right_sums, right_weights = _sum_right_child(grower, thresholds, shifts, per_class)
        scores = _score_splits(grower, node, right_sums, right_weights, thresholds, shifts, per_class)
        best_scores = select_max(best_scores, scores)
    return best_scores


@jit_inline
def _sum_right_child(grower: Grower, thresholds: Vector, shifts: Vector, per_class: bool) -> tuple[Vector, Vector]:
    """Return the right child's sums and packed weights. With `per_class`, fill `lane_class_weights` for the sums."""
    sort_keys, node_pairs, lane_class_weights = grower.sort_keys, grower.node_pairs, grower.lane_class_weights
    count_bits = grower.parameters.count_bits
    sums = packed_weights = to_vector(0, "int64")
    row = 0
    while node_pairs[row][1]:
        goes_right = load_vector(sort_keys + row * LANE_COUNT) - shifts > thresholds
        packed_weights += select(goes_right, node_pairs[row][1], 0)
        if per_class:
            class_weights = lane_class_weights + node_pairs[row][0] * LANE_COUNT
            row_weights = select(goes_right, float(node_pairs[row][1] >> count_bits), 0.0)
            store_vector(class_weights, load_vector(class_weights) + row_weights)
        else:
            sums += select(goes_right, node_pairs[row][0], 0)
        row += 1
    return sums, packed_weights


@jit_inline
def _score_splits(
    grower: Grower, node: OpenNode, sums: Vector, weights: Vector, thresholds: Vector, shifts: Vector, per_class: bool
) -> Vector:
    """Score one split per lane from the sums and packed weights of either child, as the gain is symmetric."""
    candidates = get_lane_indices() * 512 + to_vector(shifts, "int64") * 256 + thresholds
    if per_class:
        return compute_class_scores(grower, node, weights, candidates)
    return compute_sum_scores(grower, node, sums, weights, candidates)


@jit_inline
def _unpack_direct_candidate(score: int) -> tuple[int, int, int]:
    """Return the lane, key shift and threshold key that `_score_splits` packed into `score`."""
    candidate = unpack_candidate(score)
    return candidate >> 9, (candidate >> 8) & 1, candidate & 0xFF


@jit_inline
def _find_next_keys(grower: Grower, thresholds: Vector, shifts: Vector) -> Vector:
    """Return the smallest shifted key above the threshold of each lane."""
    next_keys = to_vector(MAX_KEY, "uint8")
    row = 0
    while grower.node_pairs[row][1]:
        keys = load_vector(grower.sort_keys + row * LANE_COUNT) - shifts
        next_keys = select_min(next_keys, select(keys > thresholds, keys, MAX_KEY))
        row += 1
    return next_keys


@jit_inline
def _fill_category_bitset(grower: Grower, node_id: int, lane: int, threshold_key: int, split: SplitInfo) -> None:
    """Set the bitset of `split` so that the categories with a sort key up to `threshold_key` go left."""
    bins, row_stride = grower.parameters.row_major_bins + split.feature, grower.parameters.row_stride
    bitset, right_is_heavier = init_category_bitset(grower.open_nodes[node_id], split)
    key_index = lane
    for thread_index in range(grower.thread_count):
        segment = grower.thread_growers[thread_index].open_nodes[node_id]
        for index in range(segment.row_start, segment.row_stop):
            goes_to_lighter = (grower.sort_keys[key_index] <= threshold_key) == right_is_heavier
            set_category_side(bitset, bins[grower.row_indices[index] * row_stride], goes_to_lighter, right_is_heavier)
            key_index += LANE_COUNT
