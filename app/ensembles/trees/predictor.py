"""Prediction: add the leaf values of trees to the raw scores of rows.

A block of rows traverses the top of a tree as uint8 lanes, where a node is one vector comparison for dozens of rows.
Below that, rows descend in lockstep without branches, so that their cache misses overlap. A small batch traverses many
trees at once. In every case a row's values are added in tree order, so its score does not depend on the batch.

`bins` is always (n_features, n_rows) and `raw_scores` (n_outputs, n_rows).
"""

from numba import uint8, uint32

from ...arrays import Array, ByteArray, FloatArray
from ...jit.compilation import jit_entry_point, jit_inline, jit_kernel
from ...jit.intrinsics import prefetch, select
from ...jit.structs import CACHE_LINE_WORDS, Float64Pointer, Int64Pointer, UInt8Pointer, allocate_on_stack, as_pointer
from .nodes import (
    PackedTrees,
    is_categorical_split,
    missing_goes_right,
    unpack_feature,
    unpack_offset,
    unpack_threshold,
    unpack_value_count,
)

# A cursor is one int64: a result slot in the high half and a node index in the low. The slot's low bits are the row.
NODE_INDEX_MASK = 0xFFFFFFFF
BLOCK_SIZE = 2048  # rows, or cursors
SMALL_BATCH_ROWS = 64
MAX_TOP_NODES = 255
MIN_TOP_COVER = 0.008  # lanes test every row at each node, so they are faster only where this fraction of rows arrives
MAX_CHUNK_ROWS = 32_768  # rows that traverse one tree while it is in the cache
MAX_CHUNK_BYTES = 2**20  # of bins, so that those of a wide table stay in the cache from tree to tree


@jit_entry_point
def add_raw_scores(
    trees: PackedTrees, tree_count: int, bins: ByteArray, row_start: int, row_stop: int, raw_scores: FloatArray
) -> None:
    """Add the first `tree_count` trees to a range of rows of `raw_scores`."""
    feature_count, row_count = bins.shape
    bin_data, scores = as_pointer(bins, "uint8"), as_pointer(raw_scores, "float64")
    if row_stop - row_start < SMALL_BATCH_ROWS:
        _add_to_small_batch(
            trees, tree_count, bin_data + row_start, row_count, row_stop - row_start, scores + row_start
        )
        return
    # Small trees all fit in the cache, so a small chunk keeps the bins there too.
    has_large_trees = trees.node_offsets[tree_count] > 1024 * tree_count
    chunk_size = MAX_CHUNK_ROWS if has_large_trees else 2 * BLOCK_SIZE
    chunk_size = min(chunk_size, max(BLOCK_SIZE // 2, MAX_CHUNK_BYTES // feature_count))
    unused_mask = bin_data
    for chunk_start in range(row_start, row_stop, chunk_size):
        chunk_stop = min(row_stop, chunk_start + chunk_size)
        for tree_index in range(tree_count):
            add_tree_scores(trees, tree_index, bin_data, row_count, chunk_start, chunk_stop, scores, unused_mask, False)


@jit_entry_point
def add_out_of_bag_scores(
    trees: PackedTrees,
    tree_start: int,
    tree_stop: int,
    bins: ByteArray,
    row_start: int,
    row_stop: int,
    out_of_bag_bits: ByteArray,
    raw_scores: FloatArray,
    tree_counts: Array,
) -> None:
    """Add each of a range of trees to its out-of-bag rows, and count it in `tree_counts`, (n_rows,) int32.

    `out_of_bag_bits` is (n_trees, ceil(n_rows / 8)), in little-endian bit order.
    """
    bin_data, scores = as_pointer(bins, "uint8"), as_pointer(raw_scores, "float64")
    counts = as_pointer(tree_counts, "int32")
    for tree_index in range(tree_start, tree_stop):
        row_mask = as_pointer(out_of_bag_bits, "uint8") + tree_index * out_of_bag_bits.shape[1]
        add_tree_scores(trees, tree_index, bin_data, bins.shape[1], row_start, row_stop, scores, row_mask, True)
        for row in range(row_start, row_stop):
            counts[row] += _get_bit(row_mask, row)


@jit_inline
def _get_bit(bitmap: UInt8Pointer, index: int) -> int:
    return (bitmap[index >> 3] >> (index & 7)) & 1


@jit_kernel
def add_tree_scores(
    trees: PackedTrees,
    tree_index: int,
    bins: UInt8Pointer,
    row_count: int,
    row_start: int,
    row_stop: int,
    raw_scores: Float64Pointer,
    row_mask: UInt8Pointer,
    is_masked: bool,
) -> None:
    """Add one tree to a range of rows of `raw_scores`. If `is_masked`, skip rows whose bit in `row_mask` is 0."""
    lanes = allocate_on_stack("uint8", BLOCK_SIZE)
    top_nodes, top_values = allocate_on_stack("int64", MAX_TOP_NODES), allocate_on_stack("float64", MAX_TOP_NODES)
    cursors, leaves = allocate_on_stack("int64", BLOCK_SIZE), allocate_on_stack("int64", BLOCK_SIZE)
    nodes = trees.nodes
    value_start = trees.value_offsets[tree_index]
    leaf_values = trees.leaf_values + value_start
    output_scores = raw_scores + trees.output_indices[value_start] * row_count
    node_start, node_stop = trees.node_offsets[tree_index], trees.node_offsets[tree_index + 1]
    if 16 * (row_stop - row_start) > node_stop - node_start:  # the rows will read most of the tree
        for node_index in range(node_start, node_stop, CACHE_LINE_WORDS):
            prefetch(nodes + node_index)
    for block_start in range(row_start, row_stop, BLOCK_SIZE):
        block_size = min(BLOCK_SIZE, row_stop - block_start)
        block_bins = bins + block_start
        top_count, is_done = _traverse_top_levels(
            trees, tree_index, block_bins, row_count, block_size, lanes, top_nodes
        )
        if is_done and not is_masked and not trees.has_multi_output_leaves:
            for top_index in range(top_count):
                node = nodes[top_nodes[top_index]]
                top_values[top_index] = leaf_values[unpack_offset(node)] if node < 0 else 0.0
            for row in range(block_size):
                output_scores[block_start + row] += top_values[lanes[row]]
            continue
        cursor_count = 0
        for row in range(block_size):
            cursors[cursor_count] = row << 32 | top_nodes[lanes[row]]
            cursor_count += _get_bit(row_mask, block_start + row) if is_masked else 1
        _descend_to_leaves(trees, block_bins, row_count, BLOCK_SIZE - 1, cursors, cursor_count, leaves)
        if trees.has_multi_output_leaves or is_masked:
            for index in range(cursor_count):
                row = cursors[index] >> 32
                _add_leaf(trees, value_start, leaves[row], raw_scores + (block_start + row), row_count)
        else:
            for row in range(block_size):
                output_scores[block_start + row] += leaf_values[unpack_offset(leaves[row])]


@jit_kernel
def _add_to_small_batch(
    trees: PackedTrees, tree_count: int, bins: UInt8Pointer, row_count: int, batch_size: int, raw_scores: Float64Pointer
) -> None:
    """Add the first `tree_count` trees to the first `batch_size` rows, with one cursor per tree and row."""
    cursors, leaves = allocate_on_stack("int64", BLOCK_SIZE), allocate_on_stack("int64", BLOCK_SIZE)
    slots_per_tree = 1
    while slots_per_tree < batch_size:
        slots_per_tree *= 2
    for group_start in range(0, tree_count, BLOCK_SIZE // slots_per_tree):
        group_size = min(tree_count - group_start, BLOCK_SIZE // slots_per_tree)
        for tree_offset in range(group_size):
            for row in range(batch_size):
                slot = tree_offset * slots_per_tree + row
                cursors[tree_offset * batch_size + row] = slot << 32 | trees.node_offsets[group_start + tree_offset]
        _descend_to_leaves(trees, bins, row_count, slots_per_tree - 1, cursors, group_size * batch_size, leaves)
        for tree_offset in range(group_size):
            for row in range(batch_size):
                leaf = leaves[tree_offset * slots_per_tree + row]
                _add_leaf(trees, trees.value_offsets[group_start + tree_offset], leaf, raw_scores + row, row_count)


@jit_inline
def _add_leaf(trees: PackedTrees, value_start: int, leaf: int, row_scores: Float64Pointer, output_stride: int) -> None:
    """Add the values of `leaf` to one row's scores. `value_start` is the value offset of its tree."""
    leaf_start = value_start + unpack_offset(leaf)
    for index in range(leaf_start, leaf_start + unpack_value_count(leaf)):
        row_scores[trees.output_indices[index] * output_stride] += trees.leaf_values[index]


@jit_inline
def _traverse_top_levels(
    trees: PackedTrees,
    tree_index: int,
    bins: UInt8Pointer,
    row_count: int,
    block_size: int,
    lanes: UInt8Pointer,
    top_nodes: Int64Pointer,
) -> tuple[int, bool]:
    """Move a block of rows down the top of a tree, breadth first, to the node at index `top_nodes[lanes[row]]`.

    Return the length of `top_nodes`, and whether all rows have reached a leaf.
    """
    nodes = trees.nodes
    root_index = trees.node_offsets[tree_index]
    min_cover = 0.0 if trees.node_offsets[tree_index + 1] - root_index <= MAX_TOP_NODES else MIN_TOP_COVER
    for row in range(block_size):
        lanes[row] = 0
    top_nodes[0] = root_index
    top_count = 1
    top_index = -1
    reached_leaves = True
    while top_index + 1 < top_count:
        top_index += 1
        node_index = top_nodes[top_index]
        node = nodes[node_index]
        if node < 0:
            continue
        # A bitset is tested in 32-bit words, as that is the narrowest shift that vectorises.
        word_count = (trees.bin_counts[unpack_feature(node)] + 31) >> 5 if is_categorical_split(node) else 0
        if top_count + 2 > MAX_TOP_NODES or trees.cover[node_index] < min_cover * (1 + 2 * word_count):
            reached_leaves = False
            continue
        left_index = node_index + unpack_offset(node)
        column = bins + unpack_feature(node) * row_count
        # The casts keep the lanes one byte wide.
        parent, left_child, right_child = uint8(top_index), uint8(top_count), uint8(top_count + 1)
        for word_index in range(word_count):
            word = uint32(as_pointer(nodes + (left_index + 2), "uint32")[word_index])
            for row in range(block_size):
                child = select(uint32(word >> uint32(column[row] & 31)) & uint32(1), right_child, left_child)
                moves_down = (uint8(lanes[row]) == parent) & (uint8(column[row] >> 5) == uint8(word_index))
                lanes[row] = select(moves_down, child, uint8(lanes[row]))
        if not word_count:
            bin_shift, threshold = uint8(missing_goes_right(node)), uint8(unpack_threshold(node))
            for row in range(block_size):
                child = select(uint8(column[row] - bin_shift) > threshold, right_child, left_child)
                lanes[row] = select(uint8(lanes[row]) == parent, child, uint8(lanes[row]))
        top_nodes[top_count], top_nodes[top_count + 1] = left_index, left_index + 1
        top_count += 2
    return top_count, reached_leaves


@jit_kernel
def _descend_to_leaves(
    trees: PackedTrees,
    bins: UInt8Pointer,
    row_count: int,
    row_bits: int,
    cursors: Int64Pointer,
    cursor_count: int,
    leaves: Int64Pointer,
) -> None:
    """Write the leaf that each cursor reaches to `leaves[slot]`. A cursor's row is `slot & row_bits`."""
    nodes = trees.nodes
    active, pending = allocate_on_stack("int64", BLOCK_SIZE), allocate_on_stack("int64", BLOCK_SIZE)
    active_count = 0
    for index in range(cursor_count):
        cursor = active[active_count] = cursors[index]
        node = leaves[cursor >> 32] = nodes[cursor & NODE_INDEX_MASK]
        active_count += node >= 0
    while active_count:
        if trees.has_categorical_features:  # the constant argument specialises the inlined loop
            _descend_one_level(nodes, bins, row_count, row_bits, active, active_count, True)
        else:
            _descend_one_level(nodes, bins, row_count, row_bits, active, active_count, False)
        finished_count = 0
        for index in range(active_count):  # a separate pass, so that the prefetched children are in the cache
            cursor = active[index]
            node = leaves[cursor >> 32] = nodes[cursor & NODE_INDEX_MASK]
            pending[index - finished_count] = cursor
            finished_count += node < 0
        active_count -= finished_count
        active, pending = pending, active


@jit_inline
def _descend_one_level(
    nodes: Int64Pointer,
    bins: UInt8Pointer,
    row_count: int,
    row_bits: int,
    cursors: Int64Pointer,
    cursor_count: int,
    has_categories: bool,
) -> None:
    """Move each cursor from its split to a child, and prefetch that child."""
    for index in range(cursor_count):
        cursor = cursors[index]
        node = nodes + (cursor & NODE_INDEX_MASK)
        # Loading the fields one by one takes half the instructions of shifting them out of the word.
        child_offset = as_pointer(node, "int32")[0]
        threshold = as_pointer(node, "uint8")[4]
        bin_shift = as_pointer(node, "uint8")[5]
        feature = as_pointer(node, "uint16")[3]
        bin_index = bins[feature * row_count + ((cursor >> 32) & row_bits)]
        goes_right = int(uint8(bin_index - bin_shift) > uint8(threshold))
        if has_categories:
            is_categorical = child_offset < 0  # the flag is the sign bit of the int32
            child_offset = unpack_offset(child_offset)
            bitset_word = node[select(is_categorical, child_offset + 2 + (bin_index >> 6), 0)]
            goes_right = select(is_categorical, (bitset_word >> (bin_index & 63)) & 1, goes_right)
        cursors[index] = cursor + child_offset + goes_right
        prefetch(node + (child_offset + goes_right))
