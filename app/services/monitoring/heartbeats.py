"""Worker heartbeats. They are informational only: job ownership depends on leases."""

import math
import os
import socket
from collections import Counter
from functools import partial
from typing import Any, Literal

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from ...db.database import Database
from ...db.pagination import Pagination, fetch_page
from ...db.rows import Now, WorkerRow, serialize_columns
from ...json_types import Json

WorkerState = Literal["starting", "idle", "working", "lost"]
HEARTBEAT_INTERVAL_SECONDS = 2
HEARTBEAT_TIMEOUT_SECONDS = 15
RETENTION_SECONDS = 3600


def record_heartbeat(database: Database, *, worker_id: str, state: WorkerState, **columns: Any) -> None:
    """Insert or update the worker's row. `columns` are further attributes of `WorkerRow`."""
    host = socket.gethostname()
    row = WorkerRow(id=worker_id, host=host, pid=os.getpid(), state=state, last_heartbeat_at=Now(), **columns)
    with database.begin_write() as session:
        session.merge(row)


def deregister_worker(database: Database, *, worker_id: str) -> None:
    with database.begin_write() as session:
        session.execute(delete(WorkerRow).where(WorkerRow.id == worker_id))


def delete_lost_workers(database: Database) -> None:
    with database.begin_write() as session:
        session.execute(delete(WorkerRow).where(WorkerRow.last_heartbeat_at < Now() - RETENTION_SECONDS))


def list_workers(database: Database, *, pagination: Pagination) -> Json:
    with database.begin_read() as session:
        now = session.scalars(select(Now())).one()
    return fetch_page(database, WorkerRow, partial(_serialize_worker, now=now), pagination)


def count_workers_by_state(session: Session) -> Counter[str]:
    return Counter(_serialize_worker(row, now)["state"] for row, now in session.execute(select(WorkerRow, Now())))


def get_no_worker_cutoff(session: Session) -> float:
    """Return the time one heartbeat timeout ago if no worker has sent a heartbeat since then, or else -inf."""
    now, last_heartbeat_at = session.execute(select(Now(), func.max(WorkerRow.last_heartbeat_at))).one()
    cutoff_time = now - HEARTBEAT_TIMEOUT_SECONDS
    return cutoff_time if (last_heartbeat_at or 0) < cutoff_time else -math.inf


def _serialize_worker(row: WorkerRow, now: float) -> Json:
    worker = serialize_columns(row, *WorkerRow.__table__.columns.keys())
    return worker | {"state": "lost"} if now - row.last_heartbeat_at > HEARTBEAT_TIMEOUT_SECONDS else worker
