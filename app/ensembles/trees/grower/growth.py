"""The growth loop of a tree, depth first or best first, for every tree-based learner."""

from ....jit.compilation import jit_inline, jit_kernel
from ..nodes import count_bitset_words, pack_categorical_split, pack_numeric_split
from ..random_streams import draw_bits
from .histograms import NO_PARENT, build_histogram, uses_column_major
from .partition import partition_rows
from .splitting import find_best_split
from .state import (
    BINARY_MODE,
    GRADIENT_MODE,
    MULTICLASS_MODE,
    REGRESSION_MODE,
    Grower,
    OpenNode,
    SplitInfo,
    unpack_row_count,
    uses_per_class_sums,
)
from .synchronization import wait_at_barrier
from .targets import is_gain_below_precision, is_pure, rescale_targets, write_leaf

ROOT_ID = 0


@jit_kernel
def grow_tree(grower: Grower, row_count: int, thread_sum: int, thread_packed_weight: int, sum_scale: float) -> None:
    """Grow a tree on the rows that each thread has listed at the start of its range of `grower.row_indices`.

    `row_count` is the number of this thread's rows, and the next two arguments are the totals of their pairs.
    """
    grower.thread_sum = thread_sum
    grower.thread_packed_weight = thread_packed_weight
    _initialize_root(grower, row_count, sum_scale)
    _evaluate_node(grower, ROOT_ID)
    max_leaf_nodes = grower.parameters.max_leaf_nodes
    leaf_count = 1
    while grower.queue_size:
        node_id = _pop_node(grower)
        if leaf_count < max_leaf_nodes:
            leaf_count += 1
            _split_node(grower, node_id, leaf_count == max_leaf_nodes)
        else:
            _finalize_leaf(grower, node_id)
    grower.tree.node_offsets[1] = grower.node_count


@jit_inline
def _initialize_root(grower: Grower, row_count: int, sum_scale: float) -> None:
    """Reset the grower for a new tree, and compute the totals and the histogram of the root."""
    parameters = grower.parameters
    root = grower.open_nodes[ROOT_ID]
    root.node_index = root.depth = 0
    root.row_start, root.row_stop = grower.row_start, grower.row_start + row_count
    wait_at_barrier(grower)
    root.sum = root.packed_weight = 0
    root.sum_scale = sum_scale
    root.seed = grower.seed
    for thread_index in range(grower.thread_count):
        root.sum += grower.thread_growers[thread_index].thread_sum
        root.packed_weight += grower.thread_growers[thread_index].thread_packed_weight
    if parameters.target_mode == REGRESSION_MODE:
        rescale_targets(grower, ROOT_ID)
    grower.root_weight = max(1, root.packed_weight >> parameters.count_bits)
    grower.root_sum_scale = root.sum_scale
    grower.importance_scale = 1.0
    if parameters.target_mode == GRADIENT_MODE:  # boosting sums the gains of all trees, so they need a common unit
        grower.importance_scale = grower.root_weight / grower.weight_scale / root.sum_scale / root.sum_scale
    grower.node_count = grower.next_node_id = 1
    grower.value_count = grower.queue_size = grower.free_id_count = 0
    grower.cover[0] = 1.0
    grower.counted_node_index = -1
    for index in range(grower.allowed_feature_count):
        grower.shuffled_features[index] = grower.allowed_features[index]
    root.has_histogram = unpack_row_count(grower, root.packed_weight) >= parameters.min_histogram_rows
    if root.has_histogram:
        build_histogram(grower, ROOT_ID, NO_PARENT)


@jit_inline
def _is_splittable(grower: Grower, node: OpenNode) -> bool:
    row_count = unpack_row_count(grower, node.packed_weight)
    return node.depth < grower.parameters.max_depth and row_count >= grower.parameters.min_samples_split


@jit_kernel
def _evaluate_node(grower: Grower, node_id: int) -> None:
    """Find the best split of a new node and push it onto the queue, or finalize it as a leaf."""
    parameters = grower.parameters
    node, split = grower.open_nodes[node_id], grower.best_splits[node_id]
    if not _is_splittable(grower, node) or is_pure(grower, node_id):
        _finalize_leaf(grower, node_id)
        return
    find_best_split(grower, node_id)
    if parameters.target_mode == REGRESSION_MODE and is_gain_below_precision(grower, node, split.gain):
        rescale_targets(grower, node_id)
        node.has_histogram = False
        find_best_split(grower, node_id)
    node.impurity_decrease = _compute_impurity_decrease(grower, node, split)
    # As in scikit-learn, only boosting requires a positive gain: the children of a zero-gain split may have one.
    lacks_gain = split.gain < 0 or (parameters.target_mode == GRADIENT_MODE and node.impurity_decrease <= 0)
    unscaled_decrease = node.impurity_decrease / grower.root_sum_scale / grower.root_sum_scale
    if lacks_gain or unscaled_decrease < parameters.min_impurity_decrease:
        _finalize_leaf(grower, node_id)
    else:
        _push_node(grower, node_id)


@jit_inline
def _compute_impurity_decrease(grower: Grower, node: OpenNode, split: SplitInfo) -> float:
    """Return the decrease in the tree's impurity, in the fixed-point scale of the root."""
    gain = split.gain
    l2_penalty = grower.parameters.l2_regularization * grower.weight_scale
    if l2_penalty > 0:  # the penalty applies to each of the two children
        weight = node.packed_weight >> grower.parameters.count_bits
        gain -= float(node.sum) ** 2 * l2_penalty / ((weight + l2_penalty) * (weight + 2 * l2_penalty))
    if grower.parameters.target_mode in (BINARY_MODE, MULTICLASS_MODE) and not uses_per_class_sums(grower):
        gain *= 2  # Gini counts both classes
    return gain * (grower.root_sum_scale / node.sum_scale) ** 2 / grower.root_weight


@jit_inline
def _finalize_leaf(grower: Grower, node_id: int) -> None:
    write_leaf(grower, node_id)
    grower.free_node_ids[grower.free_id_count] = node_id
    grower.free_id_count += 1


@jit_inline
def _allocate_node_id(grower: Grower) -> int:
    if grower.free_id_count:
        grower.free_id_count -= 1
        return grower.free_node_ids[grower.free_id_count]
    grower.next_node_id += 1
    return grower.next_node_id - 1


@jit_inline
def _split_node(grower: Grower, node_id: int, is_last_split: bool) -> None:
    """Apply a node's best split and evaluate its children. The larger child reuses the node's id and histogram."""
    parameters = grower.parameters
    node, split = grower.open_nodes[node_id], grower.best_splits[node_id]
    left_index = _write_split(grower, node, split)
    row_count = unpack_row_count(grower, node.packed_weight)
    left_is_smaller = 2 * unpack_row_count(grower, split.left_packed_weight) <= row_count
    smaller_id = _allocate_node_id(grower)
    smaller = grower.open_nodes[smaller_id]
    larger = node  # an alias: each field is read as the parent's before it is overwritten
    right_packed_weight = node.packed_weight - split.left_packed_weight
    smaller.sum = split.left_sum if left_is_smaller else node.sum - split.left_sum
    smaller.packed_weight = split.left_packed_weight if left_is_smaller else right_packed_weight
    larger.sum -= smaller.sum
    larger.packed_weight -= smaller.packed_weight
    smaller.depth = larger.depth = parameters.max_depth if is_last_split else node.depth + 1
    smaller.sum_scale = node.sum_scale
    smaller.seed = draw_bits(~node.seed, not left_is_smaller)
    larger.seed = draw_bits(~node.seed, left_is_smaller)

    may_split_again = _is_splittable(grower, larger)
    if may_split_again or parameters.leaves_need_rows:
        start, stop = node.row_start, node.row_stop
        # Read the layout of the bins that the split search has just loaded into the cache.
        uses_row_major = not node.has_histogram and not uses_column_major(parameters, row_count)
        middle = partition_rows(grower, node, uses_row_major)
        smaller.row_start, smaller.row_stop = (start, middle) if left_is_smaller else (middle, stop)
        larger.row_start, larger.row_stop = (middle, stop) if left_is_smaller else (start, middle)
    smaller.node_index = left_index + (not left_is_smaller)
    larger.node_index = left_index + left_is_smaller
    grower.cover[smaller.node_index] = (smaller.packed_weight >> parameters.count_bits) / grower.root_weight
    grower.cover[larger.node_index] = (larger.packed_weight >> parameters.count_bits) / grower.root_weight

    is_large_enough = unpack_row_count(grower, larger.packed_weight) >= parameters.min_histogram_rows
    keeps_histograms = may_split_again and is_large_enough and smaller_id < parameters.histogram_count
    smaller.has_histogram = larger.has_histogram = node.has_histogram and keeps_histograms
    leaves_read_rows = parameters.target_mode != GRADIENT_MODE and parameters.leaves_need_rows
    if leaves_read_rows or (may_split_again and not smaller.has_histogram):
        wait_at_barrier(grower)  # the children read the other threads' partitions
    if smaller.has_histogram:
        build_histogram(grower, smaller_id, node_id)
    _evaluate_node(grower, node_id)
    _evaluate_node(grower, smaller_id)  # pushed last, so depth-first growth has at most log2(n_rows) open nodes
    if parameters.target_mode != GRADIENT_MODE:
        wait_at_barrier(grower)  # a pure child is finalized without a barrier, and its id may be reused at once


@jit_inline
def _write_split(grower: Grower, node: OpenNode, split: SplitInfo) -> int:
    """Write a node to the tree as a split, reserve its children, and return the index of the left child."""
    nodes = grower.nodes
    left_index = grower.node_count
    child_offset = left_index - node.node_index
    grower.importances[split.feature] += node.impurity_decrease * grower.importance_scale
    grower.node_count += 2
    if grower.parameters.is_categorical[split.feature]:
        nodes[node.node_index] = pack_categorical_split(child_offset, split.feature)
        for word_index, word in enumerate((split.bitset_0, split.bitset_1, split.bitset_2, split.bitset_3)):
            nodes[left_index + 2 + word_index] = word
            grower.cover[left_index + 2 + word_index] = 0.0
        grower.node_count += count_bitset_words(grower.parameters.bin_counts[split.feature])
    else:
        nodes[node.node_index] = pack_numeric_split(
            child_offset, split.feature, split.last_left_bin, split.missing_goes_right
        )
    return left_index


@jit_inline
def _push_node(grower: Grower, node_id: int) -> None:
    """Add a node to the queue, which is a stack or, in best-first growth, a max-heap of the impurity decrease."""
    queue, nodes = grower.node_queue, grower.open_nodes
    index = grower.queue_size
    while grower.parameters.is_best_first and index:
        parent = (index - 1) // 2
        if nodes[queue[parent]].impurity_decrease >= nodes[node_id].impurity_decrease:
            break
        queue[index] = queue[parent]
        index = parent
    queue[index] = node_id
    grower.queue_size += 1


@jit_inline
def _pop_node(grower: Grower) -> int:
    """Remove the next node from the queue and return its id."""
    queue, nodes = grower.node_queue, grower.open_nodes
    grower.queue_size -= 1
    last_id = queue[grower.queue_size]
    if not grower.parameters.is_best_first:
        return last_id
    best_id = queue[0]
    index = 0
    while 2 * index + 1 < grower.queue_size:
        child = 2 * index + 1
        if child + 1 < grower.queue_size:
            child += nodes[queue[child + 1]].impurity_decrease > nodes[queue[child]].impurity_decrease
        if nodes[queue[child]].impurity_decrease <= nodes[last_id].impurity_decrease:
            break
        queue[index] = queue[child]
        index = child
    queue[index] = last_id
    return best_id
