"""Histograms of each model's inputs, which every process adds to the database. Input rows are never stored."""

import logging
import random
import threading
import time
from collections import deque
from functools import cache

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from ...analysis.drift import DriftProfile
from ...arrays import FloatArray
from ...db.database import Database
from ...db.rows import InputCountsRow, ModelRow, Now

FLUSH_INTERVAL_SECONDS = 1
RETENTION_HOURS = 30 * 24
MAX_BUFFERED_REQUEST_CELLS = 1024  # larger requests are binned immediately, to bound the buffer's memory
MAX_BUFFERED_REQUESTS = 2**14
MAX_SAMPLED_REQUESTS = 512
MAX_FLUSH_CPU_FRACTION = 0.02

log = logging.getLogger(__name__)


class InputCounter:
    """Accumulates the input histogram of one model. Thread-safe; a small request costs one append."""

    def __init__(self, database: Database, model_id: str, profile: DriftProfile) -> None:
        self.model_id = model_id
        self.profile = profile
        self._flusher = _get_flusher(database)
        self._buffer: deque[FloatArray] = deque()
        self._counts = np.zeros_like(profile.training_counts)
        self._lock = threading.Lock()
        self._is_dirty = False

    def __call__(self, values: FloatArray) -> None:
        """Count the (n_rows, n_features) `values` of one request."""
        if values.size > MAX_BUFFERED_REQUEST_CELLS:
            self.add_counts(self.profile.compute_bin_counts(values))
            return
        self._buffer.append(values)
        if len(self._buffer) > MAX_BUFFERED_REQUESTS:
            self._bin_buffered_requests()
        if not self._is_dirty:
            self._mark_dirty()

    def add_counts(self, counts: FloatArray) -> None:
        with self._lock:
            self._counts += counts
        self._mark_dirty()

    def pop_counts(self) -> FloatArray:
        """Return the (n_features, n_bins) counts since the last call, and reset them."""
        self._is_dirty = False
        self._bin_buffered_requests()
        with self._lock:
            counts, self._counts = self._counts, np.zeros_like(self._counts)
        return counts

    def _mark_dirty(self) -> None:
        self._is_dirty = True
        self._flusher.dirty_counters.append(self)

    def _bin_buffered_requests(self) -> None:
        """Bin a random sample of the buffered requests, scaled to their total row count."""
        with self._lock:
            requests = [self._buffer.popleft() for _ in range(len(self._buffer))]
            if row_count := sum(map(len, requests)):
                sample = np.concatenate(random.sample(requests, min(len(requests), MAX_SAMPLED_REQUESTS)))
                self._counts += self.profile.compute_bin_counts(sample) * (row_count / max(len(sample), 1))


class _CountFlusher:
    """Writes a process's counts to the database on a background thread. During an outage they stay in memory."""

    def __init__(self, database: Database) -> None:
        self.dirty_counters: deque[InputCounter] = deque()
        self._database = database
        self._flush_lock = threading.Lock()
        threading.Thread(target=self._flush_periodically, name="input counts", daemon=True).start()

    def flush_counts(self) -> None:
        with self._flush_lock:
            counters = {self.dirty_counters.popleft() for _ in range(len(self.dirty_counters))}
            pending_counts = {counter: counter.pop_counts() for counter in counters}
            try:
                if pending_counts:
                    with self._database.begin_write() as session:
                        for counter in sorted(counters, key=lambda counter: counter.model_id):  # a fixed lock order
                            store_counts(session, counter.model_id, pending_counts[counter])
            except SQLAlchemyError:
                for counter, counts in pending_counts.items():
                    counter.add_counts(counts)

    def _flush_periodically(self) -> None:
        interval_seconds: float = FLUSH_INTERVAL_SECONDS
        while True:
            time.sleep(interval_seconds)
            started_at = time.thread_time()
            try:
                self.flush_counts()
            except Exception:
                log.exception("Flushing input counts failed, and those counts are lost.")
            cpu_seconds = time.thread_time() - started_at
            interval_seconds = max(
                FLUSH_INTERVAL_SECONDS, cpu_seconds / MAX_FLUSH_CPU_FRACTION
            )  # wide models flush less often


_get_flusher = cache(_CountFlusher)


def flush_counts(database: Database) -> None:
    """Write this process's pending counts to the database."""
    _get_flusher(database).flush_counts()


def load_recent_counts(database: Database, *, model_id: str, hours: int, profile: DriftProfile) -> FloatArray:
    """Return the (n_features, n_bins) counts of the current clock hour and the `hours` before it."""
    flush_counts(database)
    total = np.zeros_like(profile.training_counts)
    is_recent = InputCountsRow.hour >= Now() / 3600 - hours - 1
    query = select(InputCountsRow.counts).where(InputCountsRow.model_id == model_id, is_recent)
    with database.begin_read() as session:
        for stored_bytes in session.scalars(query.execution_options(yield_per=8)):
            total += np.frombuffer(stored_bytes, "<f8").reshape(total.shape)
    return total


def delete_expired_counts(database: Database) -> None:
    with database.begin_write() as session:
        session.execute(delete(InputCountsRow).where(InputCountsRow.hour < Now() / 3600 - RETENTION_HOURS - 1))


def store_counts(session: Session, model_id: str, counts: FloatArray) -> None:
    """Add the (n_features, n_bins) `counts` to the model's row of the current hour, unless the model was deleted."""
    # The model's row lock serializes writers, including those that would insert the same hour.
    if not session.scalar(select(ModelRow.id).where(ModelRow.id == model_id).with_for_update(key_share=True)):
        return
    hour = int(session.scalars(select(Now())).one() // 3600)
    if row := session.get(InputCountsRow, (model_id, hour), with_for_update=True):
        row.counts = (np.frombuffer(row.counts, "<f8") + counts.ravel()).astype("<f8").tobytes()
    else:
        session.add(InputCountsRow(model_id=model_id, hour=hour, counts=counts.astype("<f8").tobytes()))
