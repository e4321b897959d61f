"""Barriers for the threads that grow one tree. They spin inside the kernel, which is far cheaper than Python locks."""

from ....jit.compilation import jit_inline, jit_kernel
from ....jit.intrinsics import atomic_increment, atomic_load, sleep_microseconds
from .state import Grower

MAX_SPIN_COUNT = 400_000
ROW_BLOCK_SIZE = 256  # threads own whole blocks, so that float sums over blocks do not depend on the thread count
FEATURE_BLOCK_SIZE = 2


@jit_kernel
def assign_thread_ranges(grower: Grower, thread_count: int) -> None:
    """Set the ranges of rows and of features that this thread owns."""
    row_count, feature_count = grower.parameters.row_count, grower.parameters.feature_count
    grower.thread_count = thread_count
    grower.row_start = _compute_range_start(row_count, ROW_BLOCK_SIZE, grower.thread_index, thread_count)
    grower.row_stop = _compute_range_start(row_count, ROW_BLOCK_SIZE, grower.thread_index + 1, thread_count)
    grower.feature_start = _compute_range_start(feature_count, FEATURE_BLOCK_SIZE, grower.thread_index, thread_count)
    grower.feature_stop = _compute_range_start(feature_count, FEATURE_BLOCK_SIZE, grower.thread_index + 1, thread_count)


@jit_inline
def _compute_range_start(item_count: int, block_size: int, thread_index: int, thread_count: int) -> int:
    block_count = (item_count + block_size - 1) // block_size
    return min(item_count, block_count * thread_index // thread_count * block_size)


@jit_inline
def wait_for_task(grower: Grower) -> bool:
    """Block until the main thread enters the kernel again. Return False if it requested a stop."""
    wait_at_barrier(grower)
    grower.best_split_slot = 0
    return not grower.thread_growers[0].stop_requested


@jit_inline
def finish_task(grower: Grower) -> bool:
    """Block until all threads have finished the tree. Return True on the main thread, which returns to Python."""
    wait_at_barrier(grower)
    return grower.thread_index == 0


@jit_kernel
def wait_at_barrier(grower: Grower) -> None:
    """Block until all threads of the group have called this."""
    if grower.thread_count == 1:
        return
    grower.barrier_target += grower.thread_count
    counter, target_count = grower.barrier_counter, grower.barrier_target
    atomic_increment(counter)
    spin_count = 0
    while atomic_load(counter) < target_count:
        spin_count += 1
        if spin_count > MAX_SPIN_COUNT:  # another thread may be waiting for this core
            sleep_microseconds(20)
