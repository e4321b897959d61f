"""A thread pool for serial kernels that release the GIL.

Tasks wait for nested tasks, and the threads that grow one tree wait for each other. So the pool has no queue: every
task gets a thread of its own. A shared `ThreadPoolExecutor` cannot guarantee that at any size, because it can
overcount its idle threads and then queue a task behind the one that waits for it.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

_idle_executors: list[ThreadPoolExecutor] = []  # each has one running thread
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_executors.clear)  # threads do not survive a fork


def start_tasks(tasks: Sequence[Callable[[], None]]) -> list[Future[None]]:
    """Start each task on its own thread. If the OS refuses a thread, start none of them and return an empty list."""
    try:
        executors = [_acquire_executor() for _ in tasks]
    except RuntimeError:  # the threads acquired so far exit with their executors
        return []
    return [executor.submit(_run_and_release, task, executor) for task, executor in zip(tasks, executors, strict=True)]


def _acquire_executor() -> ThreadPoolExecutor:
    try:
        return _idle_executors.pop()
    except IndexError:
        executor = ThreadPoolExecutor(1, thread_name_prefix="ensemblery")
        executor.submit(lambda: None)  # starts the thread
        return executor


def _run_and_release(task: Callable[[], None], executor: ThreadPoolExecutor) -> None:
    try:
        task()
    finally:
        _idle_executors.append(executor)


def parallel_map[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> list[Result]:
    """Return `task(item)` for each item, in order. Threads share a queue, and an exception cancels pending items."""
    if thread_count == 1 or len(items) <= 1:
        return [task(item) for item in items]
    pending_items = deque(enumerate(items))
    results: dict[int, Result] = {}

    def drain_queue() -> None:
        try:
            while True:
                try:
                    index, item = pending_items.popleft()
                except IndexError:
                    return
                results[index] = task(item)
        finally:
            pending_items.clear()

    futures = start_tasks([drain_queue] * (min(thread_count, len(items)) - 1))
    try:
        drain_queue()
    finally:
        wait(futures)
    for future in futures:
        future.result()
    return [results[index] for index in range(len(items))]


def split_range(item_count: int, min_chunk_size: int, thread_count: int) -> list[tuple[int, int]]:
    """Split `range(item_count)` into (start, stop) chunks of nearly equal size, at most two for each thread."""
    chunk_count = 1 if thread_count == 1 else max(1, min(item_count // min_chunk_size, 2 * thread_count))
    return [
        (item_count * index // chunk_count, item_count * (index + 1) // chunk_count) for index in range(chunk_count)
    ]
