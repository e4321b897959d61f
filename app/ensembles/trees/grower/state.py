"""The structs that the grower's kernels share.

Each row contributes a pair of fixed-point integers. The first is its sum `s`: its weight times its target, or its
gradient. The second is its packed weight: the weight `h` above `count_bits`, and a row count of 1 below. A node scores
`s² / (h + λ)`. Integer addition is associative, so a tree does not depend on the thread count.
"""

from typing import Annotated

from ....jit.compilation import UNROLL_FACTOR, jit_inline
from ....jit.structs import (
    Float32Pointer,
    Float64Pointer,
    Int32Pointer,
    Int64Pointer,
    PairPointer,
    Pointer,
    Struct,
    UInt8Pointer,
    UInt16Pointer,
)
from ..binning import MAX_BINS, EdgeTable
from ..feature_bundles import FeatureBundles
from ..nodes import PackedTrees

# Values of `target_mode`. In MULTICLASS_MODE, the first integer of a row's pair is its class index.
GRADIENT_MODE, REGRESSION_MODE, BINARY_MODE, MULTICLASS_MODE = range(4)

HISTOGRAM_STRIDE = MAX_BINS + 4  # bins per feature; a power of two would map all features to the same cache sets
FEATURE_BATCH_SIZE = UNROLL_FACTOR  # features whose split candidates are scored together
MAX_DIRECT_SEARCH_ROWS = 14  # up to this size, the quadratic direct search is faster than building histograms
MAX_BIN_ORDERS = 4  # per feature
MAX_BIN_ORDERS_PER_BATCH = FEATURE_BATCH_SIZE * MAX_BIN_ORDERS
MAX_SPLIT_CANDIDATES = MAX_BIN_ORDERS_PER_BATCH * (MAX_BINS + 1)


class GrowerParameters(Struct):
    """The hyperparameters and training data that all trees of a fit share."""

    target_mode: int
    class_count: int
    uses_entropy: bool
    uses_hard_voting: bool
    use_random_splits: bool
    shuffles_features: bool
    leaves_need_rows: bool  # leaf values are computed from rows, so the last splits must partition them too
    max_features: int
    max_depth: int
    max_leaf_nodes: int
    is_best_first: bool
    min_samples_split: int
    min_samples_leaf: int
    min_impurity_decrease: float
    l2_regularization: float
    min_child_weight: float
    category_smoothing: float  # prior weight that shrinks a rare category's mean towards the node's mean
    learning_rate: float
    max_delta_step: float
    uses_log_steps: bool
    min_histogram_rows: int  # a node with at least this many rows keeps a histogram of all features
    histogram_count: int

    row_count: int
    count_bits: int  # low bits of a packed weight that hold the row count
    feature_count: int
    column_major_bins: UInt8Pointer  # (n_features, n_rows)
    row_major_bins: UInt8Pointer  # (n_rows, row_stride)
    row_stride: int
    bundles: FeatureBundles
    bin_counts: Int64Pointer  # (n_features,)
    bin_midpoints: EdgeTable  # set only with `use_random_splits`
    is_categorical: UInt8Pointer  # (n_features,)
    target: Float64Pointer  # (n_rows,)
    sample_weight: Float64Pointer  # (n_rows,)


class SplitInfo(Struct):
    bitset_0: int  # the category bitset comes first, so that the struct's address is that of its four words
    bitset_1: int
    bitset_2: int
    bitset_3: int
    gain: float  # negative if there is no valid split
    feature_rank: int  # index in the node's sampling order, which breaks ties
    feature: int
    last_left_bin: int
    missing_goes_right: bool
    left_sum: int
    left_packed_weight: int


class OpenNode(Struct):
    """A node that is not yet written as a split or a leaf. Its `node_id` is its index in `Grower.open_nodes`."""

    node_index: int  # in `Grower.nodes`
    seed: int  # derived from the path from the root, so it is independent of the growth order
    row_start: int  # this thread's segment of the node's rows, in `Grower.row_indices`
    row_stop: int
    sum: int
    packed_weight: int
    depth: int
    has_histogram: bool
    sum_scale: float  # a row's sum is weight * (target - center) * sum_scale
    impurity_decrease: float


class Grower(Struct):
    """One thread's workspace. Each thread of a group owns a range of the rows, and all grow an identical tree."""

    parameters: GrowerParameters

    # The thread group.
    thread_growers: Annotated[Pointer[Grower], "Grower"]
    thread_index: int
    thread_count: int
    barrier_counter: Int64Pointer
    barrier_target: int
    stop_requested: bool
    thread_best_splits: Annotated[Pointer[SplitInfo], "SplitInfo"]  # a double buffer
    best_split_slot: int
    row_start: int
    row_stop: int
    feature_start: int
    feature_stop: int
    row_pairs: PairPointer  # (n_rows,)
    row_indices: Int32Pointer  # (n_rows,)
    partition_buffer: Int32Pointer  # (n_rows,)
    histograms: PairPointer  # (histogram_count, n_features, HISTOGRAM_STRIDE), indexed by node id
    block_sums: Float64Pointer  # (n_row_blocks, 2)

    # The current tree.
    seed: int
    output_index: int
    allowed_features: Int64Pointer
    allowed_feature_count: int
    shuffled_features: Int64Pointer  # `allowed_features`, partly shuffled during the split search of a node
    swap_indices: Int64Pointer
    thread_sum: int
    thread_packed_weight: int
    weight_scale: float
    root_weight: float
    root_sum_scale: float
    importance_scale: float

    # Open nodes, indexed by node id.
    open_nodes: Annotated[Pointer[OpenNode], "OpenNode"]
    best_splits: Annotated[Pointer[SplitInfo], "SplitInfo"]
    node_queue: Int64Pointer
    queue_size: int
    free_node_ids: Int64Pointer
    free_id_count: int
    next_node_id: int

    # The split search. The three batch buffers are all 0 between searches.
    thread_histogram: PairPointer  # (n_bundles, HISTOGRAM_STRIDE), of this thread's rows
    candidate_features: Int64Pointer
    feature_ranks: Int64Pointer
    batch_histograms: PairPointer  # (FEATURE_BATCH_SIZE, HISTOGRAM_STRIDE)
    is_bin_occupied: UInt8Pointer  # (FEATURE_BATCH_SIZE, HISTOGRAM_STRIDE)
    class_histograms: Float64Pointer  # (FEATURE_BATCH_SIZE, HISTOGRAM_STRIDE, present_class_count)
    candidate_bins: Int32Pointer
    candidate_left_sums: PairPointer
    bin_order_offsets: Int64Pointer
    bin_order_slots: Int64Pointer  # for each bin order, its feature's index in the batch
    bin_order_count: int
    counted_node_index: int  # the node that the next four fields describe
    present_classes: Int64Pointer  # class slot to class index
    present_class_count: int
    class_slots: Int64Pointer  # class index to class slot, or -1 for an absent class
    class_weights: Float64Pointer  # (present_class_count,)
    left_class_weights: Float64Pointer  # (present_class_count,)
    sort_keys: UInt8Pointer  # (n_node_rows, FEATURE_BATCH_SIZE)
    node_pairs: PairPointer  # (n_node_rows + 1,)
    lane_class_weights: Float64Pointer  # (present_class_count, FEATURE_BATCH_SIZE), all 0 between candidates

    # The output.
    tree: PackedTrees
    nodes: Int64Pointer
    node_count: int
    cover: Float32Pointer
    leaf_values: Float64Pointer
    output_indices: UInt16Pointer
    value_count: int
    leaf_row_ranges: Int32Pointer  # (value_count, 2), written with `leaves_need_rows` in GRADIENT_MODE
    importances: Float64Pointer  # (n_features,)


@jit_inline
def unpack_row_count(grower: Grower, packed_weight: int) -> int:
    return packed_weight & ((1 << grower.parameters.count_bits) - 1)


@jit_inline
def uses_per_class_sums(grower: Grower) -> bool:
    """Return whether the last counted node needs a sum per class. Gini with two classes needs only one sum."""
    is_multiclass = grower.parameters.target_mode == MULTICLASS_MODE
    return is_multiclass and (grower.present_class_count > 2 or bool(grower.parameters.uses_entropy))
