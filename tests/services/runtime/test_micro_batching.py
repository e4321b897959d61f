import asyncio
import threading
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
from ensemblery.inference.predictor import Predictor
from ensemblery.services.runtime.micro_batching import MAX_INLINE_SECONDS, MicroBatcher


@dataclass
class DoublingModel:
    """Doubles its input, and records the row count of each call and whether it ran on the main thread."""

    seconds: float = 0
    calls: list = field(default_factory=list)

    def predict(self, matrix, thread_count):
        self.calls.append((len(matrix), threading.current_thread() is threading.main_thread()))
        deadline = time.thread_time() + self.seconds
        while time.thread_time() < deadline:
            pass
        return 2 * matrix.values


def record_concurrent_calls(model, row_counts):
    """Time the model with one request, then check concurrent requests of `row_counts` rows and return their calls."""
    predictor = Predictor("id", model, SimpleNamespace(category_counts=None), (), (), np.zeros((1, 1)))
    batcher = MicroBatcher(thread_count=2)
    requests = [np.random.default_rng(seed).random((row_count, 1)) for seed, row_count in enumerate(row_counts)]

    async def send_requests():
        await batcher.predict(predictor, np.ones((1000 if model.seconds == 0 else 1, 1)))
        return await asyncio.gather(*(batcher.predict(predictor, values) for values in requests))

    assert [outputs.tolist() for outputs in asyncio.run(send_requests())] == [
        (2 * values).tolist() for values in requests
    ]
    return model.calls[1:]


def test_requests_to_fast_model_share_one_call_on_event_loop():
    assert record_concurrent_calls(DoublingModel(), [1, 3, 0, 2]) == [(6, True)]


def test_slow_model_runs_on_threads():
    assert record_concurrent_calls(DoublingModel(seconds=2 * MAX_INLINE_SECONDS), [1, 1]) == [(1, False), (1, False)]
