"""Prometheus metrics. No label contains a user-defined name."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple, get_args

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from ...db.database import Database
from ...db.rows import JobRow, JobStatus, Now
from . import heartbeats
from .request_counts import LATENCY_BUCKETS_SECONDS, MetricsSnapshot

COUNTER_DESCRIPTIONS = {
    "model_cache_hits": "Model cache hits.",
    "model_cache_loads": "Models loaded from the database.",
    "model_cache_evictions": "Models evicted to stay within the cache size.",
}
GAUGE_DESCRIPTIONS = {
    "model_cache_models": "Loaded models.",
    "model_cache_bytes": "Memory used by loaded models.",
    "api_processes": "Running API processes.",
    "api_memory_bytes": "Resident memory of the API processes.",
}


class _StaticCollector(NamedTuple):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def render_metrics(database: Database, *, snapshots: list[MetricsSnapshot]) -> bytes:
    """Return the metrics of the database and of the API processes' `snapshots` in the Prometheus text format."""
    try:
        database_metrics = list(_build_database_metrics(database))
    except SQLAlchemyError:
        database_metrics = []
    database_up = GaugeMetricFamily("ensemblery_database_up", "1 if the database is reachable.", bool(database_metrics))
    metrics = [*_build_request_metrics(snapshots), *_build_process_metrics(snapshots), database_up, *database_metrics]
    return generate_latest(_StaticCollector(metrics))


def _build_request_metrics(snapshots: list[MetricsSnapshot]) -> Iterator[Metric]:
    counts: Counter[tuple[str, str]] = Counter()
    latency_series: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(LATENCY_BUCKETS_SECONDS) + 2))
    for snapshot in snapshots:
        for operation, status, series in snapshot.requests:
            counts[operation, str(status)] += int(sum(series[:-1]))
            latency_series[operation] += series
    requests = CounterMetricFamily("ensemblery_requests", "Completed requests.", labels=["operation", "status"])
    for labels, count in sorted(counts.items()):
        requests.add_metric(labels, count)
    latency = HistogramMetricFamily("ensemblery_request_seconds", "Request latency.", labels=["operation"])
    for operation, totals in sorted(latency_series.items()):
        buckets = zip([*map(str, map(float, LATENCY_BUCKETS_SECONDS)), "+Inf"], accumulate(totals[:-1]), strict=True)
        latency.add_metric([operation], list(buckets), totals[-1])
    yield from (requests, latency)


def _build_process_metrics(snapshots: list[MetricsSnapshot]) -> Iterator[Metric]:
    for name, description in COUNTER_DESCRIPTIONS.items():
        total = sum(snapshot.counters.get(name, 0) for snapshot in snapshots)
        yield CounterMetricFamily(f"ensemblery_{name}", description, total)
    for name, description in GAUGE_DESCRIPTIONS.items():
        total = sum(snapshot.gauges.get(name, 0) for snapshot in snapshots)
        yield GaugeMetricFamily(f"ensemblery_{name}", description, total)


def _build_database_metrics(database: Database) -> Iterator[Metric]:
    with database.begin_read() as session:
        job_counts = dict(session.execute(select(JobRow.status, func.count()).group_by(JobRow.status)).all())
        queue_age = session.scalar(select(Now() - func.min(JobRow.created_at)).where(JobRow.status == "queued"))
        worker_counts = heartbeats.count_workers_by_state(session)
    yield GaugeMetricFamily("ensemblery_queue_age_seconds", "Age of the oldest queued job.", queue_age or 0)
    for name, label, values, counts in (
        ("jobs", "status", get_args(JobStatus), job_counts),
        ("workers", "state", get_args(heartbeats.WorkerState), worker_counts),
    ):
        gauge = GaugeMetricFamily(f"ensemblery_{name}", f"Number of {name}, by {label}.", labels=[label])
        for value in values:
            gauge.add_metric([value], counts.get(value, 0))
        yield gauge
