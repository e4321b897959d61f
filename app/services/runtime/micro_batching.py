"""Micro-batching: concurrent small requests share one model call. A row's prediction is independent of the batch."""

import asyncio
import time
from collections.abc import Awaitable

import numpy as np
from anyio import CapacityLimiter, to_thread

from ...arrays import FloatArray
from ...inference.predictor import Predictor

MAX_INLINE_SECONDS = 0.002  # faster work stays on the event loop, as a thread switch costs more than one row


class MicroBatcher:
    """Batches the requests of one event loop iteration, so it adds no delay."""

    def __init__(self, thread_count: int) -> None:
        self._thread_limiter = CapacityLimiter(thread_count)  # not the default one, which database calls can exhaust
        self._pending_requests: dict[Predictor, list[tuple[FloatArray, asyncio.Future[FloatArray]]]] = {}

    def predict(self, predictor: Predictor, values: FloatArray) -> Awaitable[FloatArray]:
        """Schedule a prediction for (n_rows, n_features) `values`. Slow predictions run unbatched on a thread."""
        if (len(values) or 1) * predictor.seconds_per_row > MAX_INLINE_SECONDS:
            return to_thread.run_sync(_predict_and_time, predictor, values, limiter=self._thread_limiter)
        loop = asyncio.get_running_loop()
        if predictor not in self._pending_requests:
            self._pending_requests[predictor] = []
            loop.call_soon(self._flush_batch, predictor)
        future: asyncio.Future[FloatArray] = loop.create_future()
        self._pending_requests[predictor].append((values, future))
        return future

    def _flush_batch(self, predictor: Predictor) -> None:
        pending = self._pending_requests.pop(predictor)
        requests = [(values, future) for values, future in pending if not future.cancelled()]
        try:
            outputs = _predict_and_time(predictor, np.concatenate([values for values, _ in requests]))
        except Exception as error:
            for _, future in requests:
                future.set_exception(error)
            return
        offset = 0
        for values, future in requests:
            future.set_result(outputs[offset : offset + len(values)])
            offset += len(values)


def _predict_and_time(predictor: Predictor, values: FloatArray) -> FloatArray:
    """Predict, and update `predictor.seconds_per_row` from the CPU time."""
    started_at = time.thread_time()
    outputs = predictor.predict(values)
    if len(values):
        predictor.seconds_per_row = (time.thread_time() - started_at) / len(values)
    return outputs
