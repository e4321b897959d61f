"""Tasks that wait for each other or for nested tasks always get a thread."""

import multiprocessing
import threading

import pytest
from ensemblery.ensembles.core import threads
from ensemblery.ensembles.core.context import FitContext
from ensemblery.ensembles.serialization import model_file
from support.learning import make_mixed_dataset, resolve_spec_for_data


def meet_at_barrier(thread_count):
    barrier = threading.Barrier(thread_count, timeout=60)
    arrival_indices = threads.parallel_map(lambda _: barrier.wait(), range(thread_count), thread_count)
    assert sorted(arrival_indices) == list(range(thread_count))


def limit_new_threads(monkeypatch, max_thread_count):
    """Empty the pool, and refuse further threads after `max_thread_count`, as a container's `pids.max` does."""
    permits = threading.Semaphore(max_thread_count)
    start_thread = threading.Thread.start

    def start_if_permitted(thread):
        if not permits.acquire(blocking=False):
            raise RuntimeError("can't start new thread")
        start_thread(thread)

    monkeypatch.setattr(threads, "_idle_executors", [])
    monkeypatch.setattr(threading.Thread, "start", start_if_permitted)


def test_nested_tasks_all_run_concurrently():
    barrier = threading.Barrier(27, timeout=60)

    def count_leaves(depth):
        if not depth:
            barrier.wait()
            return 1
        return sum(threads.parallel_map(count_leaves, [depth - 1] * 3, 3))

    assert [count_leaves(3) for _ in range(20)] == [27] * 20


def test_threads_are_reused(monkeypatch):
    monkeypatch.setattr(threads, "_idle_executors", [])
    for _ in range(50):
        meet_at_barrier(4)
    assert len(threads._idle_executors) == 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_process_starts_its_own_threads():
    meet_at_barrier(3)
    process = multiprocessing.get_context("fork").Process(target=meet_at_barrier, args=(3,), daemon=True)
    process.start()
    process.join(100)
    assert process.exitcode == 0


@pytest.mark.parametrize("kind", ["gradient_boosting", "random_forest"])
def test_fit_is_identical_if_os_refuses_threads(kind, monkeypatch):
    def fit_model():
        data = make_mixed_dataset(20_000, 2)
        spec = resolve_spec_for_data({"kind": kind, "n_estimators": 2, "max_depth": 4}, data)
        return model_file.dump_document({"model": FitContext(thread_count=4).fit(spec, data).model})

    expected = fit_model()
    limit_new_threads(monkeypatch, 1)
    assert fit_model() == expected
