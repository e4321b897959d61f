"""The Python side of the grower: it allocates the memory and starts the threads."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

from ....arrays import Array, ByteArray, FloatArray, IntArray
from ....errors import InputError
from ....jit.structs import CACHE_LINE_WORDS, Struct
from ...core.threads import start_tasks
from ..binning import to_row_major
from ..feature_bundles import make_bundles
from ..nodes import MAX_FEATURES, MAX_OUTPUTS, PackedTrees, Tree
from .histograms import PREFETCH_DISTANCE
from .state import (
    FEATURE_BATCH_SIZE,
    HISTOGRAM_STRIDE,
    MAX_BIN_ORDERS_PER_BATCH,
    MAX_DIRECT_SEARCH_ROWS,
    MAX_SPLIT_CANDIDATES,
    MULTICLASS_MODE,
    Grower,
    GrowerParameters,
    OpenNode,
    SplitInfo,
)
from .synchronization import ROW_BLOCK_SIZE

MAX_HISTOGRAM_BYTES = 256 << 20
MAX_STACK_SIZE = 40  # open nodes in depth-first growth
MIN_VALUES_PER_THREAD = 12_000  # rows times features; below this, the barriers cost more than a thread saves
CONTENTION_WINDOW_SECONDS = 0.05
SINGLE_THREADED_SECONDS = 0.4


class BinnedData:
    """The binned training rows, in each layout that the grower reads."""

    def __init__(
        self, column_major_bins: ByteArray, bin_counts: IntArray, is_categorical: Array, thread_count: int
    ) -> None:
        self.column_major_bins = column_major_bins
        self.bin_counts = bin_counts
        self.is_categorical = is_categorical
        self.row_major_bins = to_row_major(column_major_bins, thread_count)
        self.bundles = make_bundles(column_major_bins, self.row_major_bins, bin_counts, thread_count)


def make_grower_parameters(
    binned_data: BinnedData, target: FloatArray, sample_weight: FloatArray, **hyperparameters: Any
) -> GrowerParameters:
    """Combine the training data with `hyperparameters`, which are fields of `GrowerParameters`."""
    feature_count, row_count = binned_data.column_major_bins.shape
    class_count = hyperparameters["class_count"]
    if feature_count > MAX_FEATURES or class_count > MAX_OUTPUTS:
        raise InputError(
            f"Trees support at most {MAX_FEATURES:,} features and {MAX_OUTPUTS:,} classes, "
            f"got {feature_count:,} features and {class_count:,} classes."
        )
    parameters = GrowerParameters(
        row_count=row_count,
        count_bits=max(10, row_count.bit_length()),
        feature_count=feature_count,
        column_major_bins=binned_data.column_major_bins,
        row_major_bins=binned_data.row_major_bins,
        row_stride=binned_data.row_major_bins.shape[1],
        bundles=binned_data.bundles,
        bin_counts=binned_data.bin_counts,
        is_categorical=binned_data.is_categorical.view(np.uint8),
        target=np.ascontiguousarray(target),
        sample_weight=np.ascontiguousarray(sample_weight),
        **hyperparameters,
    )
    _plan_node_histograms(parameters)
    return parameters


def _plan_node_histograms(parameters: GrowerParameters) -> None:
    """Set the row count from which a node keeps a histogram of all features, and the number of such histograms."""
    bundles = parameters.bundles
    # Without a histogram, each row updates `max_features` bins. With one, only the smaller child's rows update each
    # bundle, but the node also pays for a pass over all bins.
    updates_saved_per_row = parameters.max_features - 0.3 * bundles.bundle_count
    if updates_saved_per_row <= 0 or parameters.target_mode == MULTICLASS_MODE or parameters.use_random_splits:
        parameters.set_fields(min_histogram_rows=parameters.row_count + 1, histogram_count=0)
        return
    scanned_bin_count = parameters.get_array("bin_counts").sum()
    if bundles.bundle_count < parameters.feature_count:
        scanned_bin_count += 2 * bundles.get_array("bin_counts").sum()
    stack_size = min(parameters.max_depth + 1, MAX_STACK_SIZE)
    max_open_nodes = parameters.max_leaf_nodes if parameters.is_best_first else stack_size
    bytes_per_histogram = 16 * HISTOGRAM_STRIDE * parameters.feature_count
    parameters.set_fields(
        min_histogram_rows=max(2, int(scanned_bin_count / updates_saved_per_row)),
        histogram_count=max(1, min(max_open_nodes, MAX_HISTOGRAM_BYTES // bytes_per_histogram)),
    )


class GrowerThreadGroup:
    """Threads that grow one tree at a time together, each by running `kernel(grower, thread_count, task)`."""

    def __init__(
        self, kernel: Callable[[Grower, int, Any], None], parameters: GrowerParameters, max_threads: int
    ) -> None:
        row_count = parameters.row_count
        threads_by_work = row_count * parameters.max_features // MIN_VALUES_PER_THREAD
        thread_count = max(1, min(max_threads, threads_by_work, row_count // ROW_BLOCK_SIZE))
        grower_memory = Grower.allocate_array(thread_count)
        self._barrier_counter = np.zeros(2 * CACHE_LINE_WORDS, np.int64)[CACHE_LINE_WORDS:]  # avoids false sharing
        shared_fields = {
            "parameters": parameters,
            "thread_growers": grower_memory,
            "barrier_counter": self._barrier_counter,
            "row_pairs": _allocate_pairs(row_count),
            "row_indices": np.zeros(row_count + PREFETCH_DISTANCE, np.int32),
            "partition_buffer": np.empty(row_count + 1, np.int32),
            "histograms": _allocate_pairs(parameters.histogram_count * parameters.feature_count * HISTOGRAM_STRIDE),
            "block_sums": np.empty(2 * (row_count // ROW_BLOCK_SIZE + 1)),
        }
        self.growers = [
            Grower(memory, thread_index=thread_index, **shared_fields, **_allocate_thread_buffers(parameters))
            for thread_index, memory in enumerate(grower_memory)
        ]
        self.main_grower = self.growers[0]
        self._kernel = kernel
        self._worker_futures: list[Future[None]] = []
        self._feature_buffer_size = 0
        self._single_threaded_until = self._wait_seconds = self._cpu_seconds = 0.0

    def set_allowed_features(self, features: IntArray) -> None:
        """Set the features that the next trees may use. A feature may repeat, so there can be any number of them."""
        if len(features) >= self._feature_buffer_size:
            self._feature_buffer_size = len(features) + 1
            buffer_names = ("shuffled_features", "swap_indices", "candidate_features", "feature_ranks")
            for grower in self.growers:
                grower.set_fields(**{name: np.empty(self._feature_buffer_size, np.int64) for name in buffer_names})
        for grower in self.growers:
            grower.set_fields(allowed_features=features, allowed_feature_count=len(features))

    def grow_tree(self, task: Struct) -> None:
        """Grow one tree. The workers then wait inside the kernel for the next call, which must pass the same `task`."""
        start_time = time.perf_counter()
        start_cpu_time = time.thread_time()
        if len(self.growers) == 1 or start_time < self._single_threaded_until:
            self.stop_workers()
        elif not self._worker_futures:
            self._start_workers(task)
        self._kernel(self.main_grower, 1 + len(self._worker_futures), task)
        if self._worker_futures:
            self._track_contention(time.perf_counter() - start_time, time.thread_time() - start_cpu_time)

    def _start_workers(self, task: Struct) -> None:
        """Start all worker threads or none, because a partial group would never pass its first barrier."""
        self._task = task
        self._barrier_counter[0] = 0
        for grower in self.growers:
            grower.set_fields(barrier_target=0)
        worker_tasks = [partial(self._kernel, grower, len(self.growers), task) for grower in self.growers[1:]]
        self._worker_futures = start_tasks(worker_tasks)
        if not self._worker_futures:
            self._single_threaded_until = time.perf_counter() + SINGLE_THREADED_SECONDS

    def stop_workers(self) -> None:
        """Release the worker threads. The caller of `grow_tree` must call this, also after an exception."""
        if self._worker_futures:
            self.main_grower.set_fields(stop_requested=True)
            self._kernel(self.main_grower, len(self.growers), self._task)
            while self._worker_futures:
                self._worker_futures.pop().result()
            self.main_grower.set_fields(stop_requested=False)

    def _track_contention(self, elapsed_seconds: float, cpu_seconds: float) -> None:
        """Switch to one thread for a while if the group mostly waits, as it does on an oversubscribed machine."""
        self._cpu_seconds += cpu_seconds
        self._wait_seconds += elapsed_seconds - cpu_seconds
        if self._cpu_seconds + self._wait_seconds > CONTENTION_WINDOW_SECONDS:
            if self._wait_seconds > self._cpu_seconds:
                self._single_threaded_until = time.perf_counter() + SINGLE_THREADED_SECONDS
            self._wait_seconds = self._cpu_seconds = 0.0

    def copy_tree(self) -> Tree:
        """Return a copy of the last tree grown."""
        node_count = self.main_grower.read_field("node_count")
        value_count = self.main_grower.read_field("value_count")
        sizes = {"nodes": node_count, "cover": node_count, "leaf_values": value_count, "output_indices": value_count}
        return Tree(**{name: self.main_grower.get_array(name)[:size].copy() for name, size in sizes.items()})

    def pop_importances(self) -> FloatArray:
        """Return the impurity decrease of each feature since the last call, (n_features,)."""
        accumulator = self.main_grower.get_array("importances")
        importances = accumulator.copy()
        accumulator[:] = 0
        return importances


def _allocate_pairs(pair_count: int, allocate: Callable[..., IntArray] = np.empty) -> IntArray:
    """Return memory for at least `pair_count` pairs, aligned to a cache line."""
    memory = allocate(2 * pair_count + CACHE_LINE_WORDS, np.int64)
    return memory[-memory.ctypes.data % 64 // 8 :]


def _allocate_thread_buffers(parameters: GrowerParameters) -> dict[str, object]:
    """Return the `Grower` fields that are private to a thread. Sizes are upper bounds: untouched pages cost nothing."""
    row_count = parameters.row_count
    max_leaves_by_depth = 2 ** min(parameters.max_depth, 62)
    max_leaves = max(1, min(parameters.max_leaf_nodes, row_count // parameters.min_samples_leaf, max_leaves_by_depth))
    has_categories = parameters.get_array("is_categorical").any()
    max_nodes = max_leaves * (6 if has_categories else 2) + 8  # a categorical split adds up to four bitset words
    class_count = parameters.class_count if parameters.target_mode == MULTICLASS_MODE else 1
    max_values = min(max_leaves * class_count, max(1, row_count))
    max_open_nodes = (max_leaves if parameters.is_best_first else MAX_STACK_SIZE) + 1
    max_direct_rows = row_count if parameters.use_random_splits else MAX_DIRECT_SEARCH_ROWS
    batch_bin_count = FEATURE_BATCH_SIZE * HISTOGRAM_STRIDE
    thread_bin_count = parameters.feature_count * HISTOGRAM_STRIDE if parameters.histogram_count else 0
    tree_arrays = {
        "nodes": np.empty(max_nodes, np.int64),
        "cover": np.empty(max_nodes, np.float32),
        "leaf_values": np.empty(max_values),
        "output_indices": np.empty(max_values, np.uint16),
    }
    return tree_arrays | {
        "tree": PackedTrees(
            **tree_arrays,
            node_offsets=np.zeros(2, np.int64),
            value_offsets=np.zeros(2, np.int64),
            bin_counts=parameters.bin_counts,
            has_categorical_features=has_categories,
        ),
        "leaf_row_ranges": np.empty(2 * max_values, np.int32),
        "importances": np.zeros(parameters.feature_count),
        "thread_best_splits": SplitInfo.allocate_array(2),
        "open_nodes": OpenNode.allocate_array(max_open_nodes),
        "best_splits": SplitInfo.allocate_array(max_open_nodes),
        "node_queue": np.empty(max_open_nodes, np.int64),
        "free_node_ids": np.empty(max_open_nodes, np.int64),
        "thread_histogram": _allocate_pairs(thread_bin_count),
        "batch_histograms": _allocate_pairs(batch_bin_count, np.zeros),
        "is_bin_occupied": np.zeros(batch_bin_count + 64, np.uint8),
        "class_histograms": np.zeros(batch_bin_count * class_count),
        "candidate_bins": np.empty(MAX_SPLIT_CANDIDATES + 1, np.int32),
        "candidate_left_sums": _allocate_pairs(MAX_SPLIT_CANDIDATES + FEATURE_BATCH_SIZE),
        "bin_order_offsets": np.zeros(MAX_BIN_ORDERS_PER_BATCH + 1, np.int64),
        "bin_order_slots": np.zeros(MAX_BIN_ORDERS_PER_BATCH, np.int64),
        "present_classes": np.zeros(class_count, np.int64),
        "class_slots": np.full(class_count, -1, np.int64),
        "class_weights": np.zeros(class_count + 1),
        "left_class_weights": np.zeros(class_count),
        "sort_keys": np.empty(max_direct_rows * FEATURE_BATCH_SIZE, np.uint8),
        "node_pairs": _allocate_pairs(max_direct_rows + 1),
        "lane_class_weights": np.zeros(class_count * FEATURE_BATCH_SIZE),
    }
