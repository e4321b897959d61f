"""Find the best split of a node."""

from ....jit.compilation import UNROLL_FACTOR, jit_inline, jit_kernel
from ..binning import MISSING_BIN
from ..random_streams import draw_integer
from .direct_search import search_splits_directly, uses_direct_search
from .gains import (
    INVALID_SCORE,
    clear_class_weights,
    find_best_class_score,
    find_best_sum_score,
    unpack_candidate,
    unpack_gain,
)
from .histograms import build_batch_histograms, get_histogram
from .split_candidates import list_split_candidates
from .split_encoding import init_category_bitset, set_category_side, set_numeric_threshold
from .state import (
    FEATURE_BATCH_SIZE,
    HISTOGRAM_STRIDE,
    Grower,
    OpenNode,
    SplitInfo,
    unpack_row_count,
    uses_per_class_sums,
)
from .synchronization import wait_at_barrier


@jit_kernel
def find_best_split(grower: Grower, node_id: int) -> None:
    """Set `grower.best_splits[node_id]`. If no sampled feature has a valid split, sample more features."""
    parameters = grower.parameters
    features = grower.shuffled_features
    node, best_split = grower.open_nodes[node_id], grower.best_splits[node_id]
    is_direct = uses_direct_search(grower, node)
    # Two rows have only one partition, so the first feature that separates them is optimal.
    sample_size = 1 if unpack_row_count(grower, node.packed_weight) == 2 else parameters.max_features
    sampled_count = 0
    while True:
        sample_stop = min(grower.allowed_feature_count, sampled_count + sample_size)
        candidate_count = 0
        for rank in range(sampled_count, sample_stop):
            if parameters.shuffles_features:  # one step of a Fisher-Yates shuffle
                swap_index = rank + draw_integer(node.seed, rank, grower.allowed_feature_count - rank)
                features[rank], features[swap_index] = features[swap_index], features[rank]
                grower.swap_indices[rank] = swap_index
            grower.candidate_features[candidate_count] = features[rank]
            grower.feature_ranks[candidate_count] = rank
            candidate_count += grower.feature_start <= features[rank] < grower.feature_stop  # this thread's only
        sampled_count = sample_stop
        thread_split = best_split if grower.thread_count == 1 else grower.thread_best_splits[grower.best_split_slot]
        thread_split.gain = -1.0
        for batch_start in range(0, candidate_count, FEATURE_BATCH_SIZE):
            batch_size = min(FEATURE_BATCH_SIZE, candidate_count - batch_start)
            if is_direct:
                search_splits_directly(grower, node_id, batch_start, batch_size, thread_split)
            else:
                _search_histograms(grower, node_id, batch_start, batch_size, thread_split)
        if grower.thread_count > 1:
            _reduce_best_split(grower, best_split)
        if best_split.gain >= 0 or sampled_count == grower.allowed_feature_count:
            break
    # Undo the shuffle, so that a node's sample does not depend on the nodes before it.
    for rank in range(sampled_count if parameters.shuffles_features else 0):
        swap_index = grower.swap_indices[rank]
        features[rank], features[swap_index] = grower.allowed_features[rank], grower.allowed_features[swap_index]


@jit_kernel
def _search_histograms(grower: Grower, node_id: int, batch_start: int, batch_size: int, best_split: SplitInfo) -> None:
    """Update `best_split` if one of a batch of `grower.candidate_features` has a split with a higher gain."""
    node = grower.open_nodes[node_id]
    features = grower.candidate_features + batch_start
    if not node.has_histogram:
        build_batch_histograms(grower, node_id, features, batch_size)
    grower.bin_order_count = 0
    for slot in range(batch_size):
        if node.has_histogram:
            histogram = get_histogram(grower, node_id) + features[slot] * HISTOGRAM_STRIDE
        else:
            histogram = grower.batch_histograms + slot * HISTOGRAM_STRIDE
        list_split_candidates(grower, node, slot, features[slot], histogram)
    order_offsets = grower.bin_order_offsets
    if uses_per_class_sums(grower):
        best_score = _score_class_histograms(grower, node)
    else:
        best_score = find_best_sum_score(grower, node, order_offsets[grower.bin_order_count])
    if best_score >= 0 and unpack_gain(best_score) > best_split.gain:
        candidate = unpack_candidate(best_score)
        best_order = 0
        for order_index in range(1, grower.bin_order_count):
            best_order += order_offsets[order_index] <= candidate
        best_slot = grower.bin_order_slots[best_order]
        best_split.gain = unpack_gain(best_score)
        best_split.feature = features[best_slot]
        best_split.feature_rank = grower.feature_ranks[batch_start + best_slot]
        _fill_split_info(grower, node, best_order, candidate, best_split)


@jit_inline
def _score_class_histograms(grower: Grower, node: OpenNode) -> int:
    """Return the best score over all bin orders of the batch, and clear `grower.class_histograms`."""
    class_histograms, class_count = grower.class_histograms, grower.present_class_count
    candidate_bins, order_offsets = grower.candidate_bins, grower.bin_order_offsets
    best_score = INVALID_SCORE
    for order_index in range(grower.bin_order_count):
        score = find_best_class_score(grower, node, order_offsets[order_index], order_offsets[order_index + 1] - 1)
        best_score = max(best_score, score)
    for class_start in range(0, class_count, UNROLL_FACTOR):
        for candidate in range(order_offsets[grower.bin_order_count]):
            bin_weights = class_histograms + (candidate_bins[candidate] * class_count + class_start)
            clear_class_weights(class_count - class_start, bin_weights)
    return best_score


@jit_inline
def _fill_split_info(grower: Grower, node: OpenNode, order_index: int, candidate: int, split: SplitInfo) -> None:
    """Set the left sums of `split`, and its bitset or threshold, from a candidate of the bin order `order_index`."""
    start, stop = grower.bin_order_offsets[order_index], grower.bin_order_offsets[order_index + 1]
    bins = grower.candidate_bins
    slot_offset = grower.bin_order_slots[order_index] * HISTOGRAM_STRIDE
    left_pair = grower.candidate_left_sums[candidate]
    split.left_sum, split.left_packed_weight = left_pair[0], left_pair[1]
    if grower.parameters.is_categorical[split.feature]:
        bitset, right_is_heavier = init_category_bitset(node, split)
        for index in range(start, candidate + 1) if right_is_heavier else range(candidate + 1, stop):
            set_category_side(bitset, bins[index] - slot_offset, True, right_is_heavier)
    else:
        missing_goes_right = bins[stop - 1] - slot_offset == MISSING_BIN
        has_missing = missing_goes_right or bins[start] - slot_offset == MISSING_BIN
        left_bin, right_bin = bins[candidate] - slot_offset, bins[candidate + 1] - slot_offset
        set_numeric_threshold(node, split, left_bin, right_bin, has_missing, missing_goes_right)


@jit_kernel
def _reduce_best_split(grower: Grower, result: SplitInfo) -> None:
    """Copy the best of all threads' splits to `result`. The lowest feature rank wins a tie."""
    wait_at_barrier(grower)
    best = grower.thread_growers[0].thread_best_splits[grower.best_split_slot]
    for thread_index in range(1, grower.thread_count):
        split = grower.thread_growers[thread_index].thread_best_splits[grower.best_split_slot]
        if split.gain > best.gain or (split.gain == best.gain and split.feature_rank < best.feature_rank):
            best = split
    result.gain = best.gain
    result.feature = best.feature
    result.last_left_bin, result.missing_goes_right = best.last_left_bin, best.missing_goes_right
    result.left_sum, result.left_packed_weight = best.left_sum, best.left_packed_weight
    result.bitset_0, result.bitset_1 = best.bitset_0, best.bitset_1
    result.bitset_2, result.bitset_3 = best.bitset_2, best.bitset_3
    grower.best_split_slot ^= 1  # other threads may still be reading the current slot
