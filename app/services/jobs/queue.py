"""The workers' side of the jobs table.

A worker holds a job through a lease that it renews. Each claim increments the job's attempt number, which is a fencing
token: every later write requires it, so a worker whose job was reclaimed or cancelled cannot change anything.
"""

from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from ...db.database import Database
from ...db.rows import JobRow, Now
from ...errors import ErrorDetail

MAX_CRASHES = 3
_CLAIM_COLUMNS = (JobRow.id, JobRow.attempt, JobRow.crash_count)


@dataclass(frozen=True)
class JobClaim:
    job_id: str
    attempt: int
    crash_count: int


def claim_job(database: Database, *, lease_seconds: float) -> JobClaim | None:
    """Claim the oldest queued job, if there is one."""
    oldest = select(JobRow.id).where(JobRow.status == "queued").order_by(JobRow.created_at).limit(1)
    with database.begin_read() as session:
        if session.scalar(oldest) is None:  # idle workers poll often, so avoid the write lock
            return None
    statement = (
        update(JobRow)
        .where(JobRow.id == oldest.with_for_update(skip_locked=True).scalar_subquery())
        .values(status="running", attempt=JobRow.attempt + 1, started_at=Now(), leased_until=Now() + lease_seconds)
        .returning(*_CLAIM_COLUMNS)
    )
    with database.begin_write() as session:
        row = session.execute(statement).one_or_none()
    return None if row is None else JobClaim(*row)


def renew_lease(database: Database, claim: JobClaim, *, lease_seconds: float, progress: float) -> bool:
    """Extend the lease and record `progress`. Return False if the claim is stale."""
    with database.begin_write() as session:
        return _update_claimed_job(session, claim, leased_until=Now() + lease_seconds, progress=progress)


def mark_succeeded(session: Session, claim: JobClaim, *, model_id: str) -> bool:
    """Mark the job as succeeded within the caller's transaction. Return False if the claim is stale."""
    return _update_claimed_job(session, claim, status="succeeded", progress=1.0, model_id=model_id, finished_at=Now())


def mark_failed(database: Database, claim: JobClaim, *, errors: list[ErrorDetail]) -> None:
    with database.begin_write() as session:
        _update_claimed_job(session, claim, **_make_failure_values(errors))


def release_job(database: Database, claim: JobClaim) -> None:
    """Requeue the job without counting a crash."""
    with database.begin_write() as session:
        _update_claimed_job(session, claim, status="queued", progress=0.0)


def record_crash(database: Database, claim: JobClaim, *, reason: str) -> None:
    """Requeue the job, or fail it with `reason` after `MAX_CRASHES` crashes."""
    with database.begin_write() as session:
        _requeue_or_fail(session, claim, reason)


def recover_expired_leases(database: Database) -> None:
    """Record a crash for each running job whose lease has expired."""
    expired = select(*_CLAIM_COLUMNS).where(JobRow.status == "running", JobRow.leased_until < Now())
    with database.begin_read() as session:
        if session.execute(expired).first() is None:
            return
    with database.begin_write() as session:
        for row in session.execute(expired.with_for_update(skip_locked=True)).all():
            _requeue_or_fail(session, JobClaim(*row), "Its worker did not renew the lease.")


def _requeue_or_fail(session: Session, claim: JobClaim, reason: str) -> None:
    crash_count = claim.crash_count + 1
    values: dict[str, Any] = {"status": "queued", "progress": 0.0}
    if crash_count >= MAX_CRASHES:
        values = _make_failure_values([ErrorDetail(f"The job crashed {crash_count} times. {reason}")])
    _update_claimed_job(session, claim, crash_count=crash_count, **values)


def _make_failure_values(errors: list[ErrorDetail]) -> dict[str, Any]:
    return {"status": "failed", "finished_at": Now(), "error": {"faults": [asdict(error) for error in errors]}}


def _update_claimed_job(session: Session, claim: JobClaim, **values: Any) -> bool:
    """Update the job's columns if the claim is still current, and return whether it was."""
    is_current = (JobRow.id == claim.job_id, JobRow.attempt == claim.attempt, JobRow.status == "running")
    return session.scalar(update(JobRow).where(*is_current).values(**values).returning(JobRow.id)) is not None
