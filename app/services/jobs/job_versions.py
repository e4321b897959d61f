"""Change detection for many jobs at once, without loading their JSON columns."""

from collections.abc import Collection
from itertools import batched
from typing import NamedTuple

from sqlalchemy import select

from ...db.database import Database
from ...db.rows import UNFINISHED_STATUSES, JobRow
from ...json_types import Json
from ..monitoring import heartbeats
from .jobs import MAX_IDS_PER_QUERY, NO_WORKER_WARNING


class JobVersion(NamedTuple):
    """The values that can change while a job is unfinished."""

    status: str
    progress: float
    attempt: int
    has_no_worker: bool


def get_job_version(job: Json) -> JobVersion:
    has_no_worker = any(warning["code"] == NO_WORKER_WARNING.code for warning in job["warnings"])
    return JobVersion(job["status"], job["progress"], job["attempt"], has_no_worker)


def fetch_job_versions(database: Database, *, job_ids: Collection[str]) -> dict[str, JobVersion]:
    """Return the version of each unfinished job in `job_ids`. Finished and deleted jobs are omitted."""
    query = select(JobRow.id, JobRow.status, JobRow.progress, JobRow.attempt, JobRow.created_at)
    query = query.where(JobRow.status.in_(UNFINISHED_STATUSES))
    with database.begin_read() as session:
        cutoff_time = heartbeats.get_no_worker_cutoff(session)
        return {
            job_id: JobVersion(status, progress, attempt, status == "queued" and created_at < cutoff_time)
            for id_group in batched(job_ids, MAX_IDS_PER_QUERY, strict=False)
            for job_id, status, progress, attempt, created_at in session.execute(query.where(JobRow.id.in_(id_group)))
        }
