"""Per-process request metrics, shared between a server's API processes as snapshot files in one directory."""

import contextlib
import os
import secrets
import threading
import time
from bisect import bisect_left
from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import orjson

LATENCY_BUCKETS_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
STALE_SNAPSHOT_SECONDS = 10
_FILE_KEYS = ("requests", "totals", "levels", "at")  # the JSON key of each field of `MetricsSnapshot`


class MetricsSnapshot(NamedTuple):
    requests: list[tuple[str, int, list[float]]]  # operation, HTTP status and latency series
    counters: Mapping[str, float]  # still reported after the process has exited
    gauges: Mapping[str, float]  # dropped once the snapshot is stale
    created_at: float  # on the monotonic clock


class RequestMetrics:
    """Latency histograms in plain lists. prometheus-client's counters would lock and write a file on each request."""

    def __init__(self, directory: Path | None) -> None:
        self._series: dict[tuple[str, int], list[float]] = {}  # one count per bucket, then the total seconds
        self._snapshot_path = directory and directory / f"{os.getpid()}-{secrets.token_hex(4)}.json"
        self._write_lock = threading.Lock()
        self._written_at = 0.0

    def record_request(self, operation: str, status: int, seconds: float) -> None:
        if (series := self._series.get((operation, status))) is None:
            series = self._series[operation, status] = [0] * (len(LATENCY_BUCKETS_SECONDS) + 2)
        series[bisect_left(LATENCY_BUCKETS_SECONDS, seconds)] += 1
        series[-1] += seconds

    def make_snapshot(self, counters: Mapping[str, float], gauges: Mapping[str, float]) -> MetricsSnapshot:
        requests = [(*labels, series.copy()) for labels, series in self._series.items()]
        return MetricsSnapshot(requests, counters, gauges, time.monotonic())

    def write_snapshot(self, snapshot: MetricsSnapshot) -> None:
        """Atomically replace this process's snapshot file, unless it already has a newer snapshot."""
        with self._write_lock, contextlib.suppress(OSError):  # on a full disk, the previous snapshot stays
            if self._snapshot_path is not None and snapshot.created_at > self._written_at:
                self._written_at = snapshot.created_at
                self._snapshot_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                temporary_path = self._snapshot_path.with_suffix(".tmp")
                temporary_path.write_bytes(orjson.dumps(dict(zip(_FILE_KEYS, snapshot, strict=True))))
                temporary_path.replace(self._snapshot_path)

    def collect_snapshots(self, current: MetricsSnapshot) -> list[MetricsSnapshot]:
        """Write `current` and read all snapshot files, so counters never decrease between scrapes of two processes."""
        self.write_snapshot(current)
        snapshots = []
        for path in self._snapshot_path.parent.glob("*.json") if self._snapshot_path else []:
            snapshot = MetricsSnapshot(*itemgetter(*_FILE_KEYS)(orjson.loads(path.read_bytes())))
            is_stale = abs(current.created_at - snapshot.created_at) >= STALE_SNAPSHOT_SECONDS
            snapshots.append(snapshot._replace(gauges={}) if is_stale else snapshot)
        return snapshots or [current]
