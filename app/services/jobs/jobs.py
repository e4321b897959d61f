"""Submitting, reading, cancelling and deleting jobs of every kind. `queue` is the workers' side of the same table."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import batched
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from ... import tables
from ...analysis.evaluation.options import Evaluation
from ...db import blobs
from ...db.database import Database
from ...db.pagination import Pagination, fetch_page
from ...db.rows import UNFINISHED_STATUSES, JobRow, Now, generate_id, serialize_columns
from ...ensembles.specs import GradientBoostingSpec, Plan, Shape, Spec, plan
from ...errors import ConflictError, ErrorDetail, InputError, NotFoundError, QueueFullError, WarningDetail
from ...json_types import Json
from ..datasets import datasets
from ..monitoring import heartbeats
from ..registry import refs

JobKind = Literal["training", "batch"]
KIND_NAMES: dict[JobKind, str] = {"training": "job", "batch": "batch"}  # in ids and messages
JOB_ID_PATTERN = re.compile(r"[a-z]+_[0-9a-f]{16}")
LATEST_JOB_ID = "latest"
MAX_ERRORS_IN_MESSAGE = 5
MAX_IDS_PER_QUERY = 1000
MAX_EXPIRED_JOBS_PER_CALL = 500
NO_WORKER_WARNING = WarningDetail("no_worker", "No worker is running. Start one with `ensemblery worker`.")


class JobRequest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    dataset_id: str = Field(description="A dataset id, or the sample `iris` or `diabetes`.")
    target: str = Field(description="The column to predict.")
    spec: Spec = Field(default_factory=GradientBoostingSpec, description="Default: gradient boosting.")
    task: Literal["classification", "regression"] | None = Field(
        None,
        description="Default: classification for text, two distinct values or a few integer class codes, and "
        "regression for other numbers.",
    )
    positive_class: bool | int | float | str | None = Field(
        None,
        description="Of two classes, the one that precision, recall, curves, thresholds and explanations refer to. "
        "Default: the true, yes or 1 of a boolean-like pair, else the rarer class.",
    )
    name: refs.ModelName | None = Field(None, description="Registers the model as the next version of this name.")
    seed: int = Field(0, ge=0, lt=2**63, description="The same data, spec and seed give the same model.")
    weight: str | None = Field(None, description="A column of row weights.")
    exclude: tuple[str, ...] = Field((), description="Columns that must not be features.")
    evaluation: Evaluation = Field(default_factory=Evaluation)

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        return {name: value for name, value in body.items() if value is not None or name not in cls.model_fields}

    @property
    def roles(self) -> tables.ColumnRoles:
        group, time = self.evaluation.group, self.evaluation.time
        return tables.ColumnRoles(self.target, self.task, self.weight, self.exclude, group, time, self.positive_class)

    def select_columns(self, profile: tables.TableProfile) -> tables.ColumnSelection:
        """Resolve the roles. An inferred classification becomes regression if the spec supports only regression."""
        selection = tables.select_columns(profile, self.roles)
        if selection.classes and is_task_inferred(selection):
            try:
                self.make_plan(selection)
            except InputError:
                with suppress(InputError):
                    regression = tables.select_columns(profile, replace(self.roles, task="regression"))
                    self.make_plan(regression)
                    return regression
        return selection

    def make_plan(self, selection: tables.ColumnSelection) -> Plan:
        """Resolve the spec for the selected data, or raise `InputError` if the spec or evaluation is invalid for it."""
        shape = Shape(selection.row_count, selection.feature_count, selection.class_names, selection.min_target or 0.0)
        resolved = plan(self.spec, shape)
        self.evaluation.check_spec(resolved.spec, shape)
        return resolved


def is_task_inferred(selection: tables.ColumnSelection) -> bool:
    return any(warning.code == "task_inferred" for warning in selection.warnings)


@dataclass(frozen=True)
class SubmissionContext:
    """The parts of a submission that are not in the request body."""

    max_queued_jobs: int
    key_id: str | None
    idempotency_key: str | None


class SubmissionResult(NamedTuple):
    job: Json
    is_replay: bool


def plan_job(database: Database, *, request: JobRequest) -> Json:
    """Return the dry-run plan of a job, or raise `InputError` for any error that the dataset profile reveals."""
    selection = request.select_columns(require_dataset_profile(database, request.dataset_id))
    spec, fit_count = request.make_plan(selection)
    return {
        "task": selection.task,
        "target": selection.target,
        "classes": list(selection.classes) or None,
        "positive_class": selection.positive_class,
        "rows": selection.row_count,
        "features": list(selection.features),
        "spec": spec.model_dump(mode="json"),
        "fits": fit_count,
        "warnings": [asdict(warning) for warning in selection.warnings],
    }


def require_dataset_profile(database: Database, dataset_id: str) -> tables.TableProfile:
    """Return the dataset's profile, or raise `InputError` on the field `dataset_id`."""
    with require_reference("dataset_id"):
        return datasets.get_dataset_profile(database, dataset_id=dataset_id)


@contextmanager
def require_reference(field: str) -> Iterator[None]:
    """Convert a `NotFoundError` in the block to an `InputError` on the request's `field`."""
    try:
        yield
    except NotFoundError as error:
        raise InputError(ErrorDetail(str(error), field=field)) from None


def submit_job(database: Database, *, request: JobRequest, submission: SubmissionContext) -> SubmissionResult:
    def build_job_row() -> JobRow:
        job_plan = plan_job(database, request=request)
        fields = ("task", "target", "positive_class", "spec", "fits", "warnings")
        return JobRow(plan={field: job_plan[field] for field in fields})

    return enqueue_job(database, "training", request.model_dump(mode="json"), build_job_row, submission)


def enqueue_job(
    database: Database, kind: JobKind, request: Json, build_job_row: Callable[[], JobRow], submission: SubmissionContext
) -> SubmissionResult:
    """Queue a job, or return the job that was already submitted with the same idempotency key.

    `build_job_row` validates the request. It is not called for a replay, whose dataset or model may have been deleted.
    """
    header_value = submission.idempotency_key
    digest = header_value and hashlib.sha256(f"{kind} {submission.key_id} {header_value}".encode()).hexdigest()
    with database.begin_read() as session:
        if replay := _find_replay(session, digest, request):
            return replay
    row = build_job_row()
    row.id = generate_id(KIND_NAMES[kind])
    row.kind = kind
    row.key_id = submission.key_id
    row.idempotency_key = digest
    row.request = request
    row.dataset_id = request["dataset_id"]
    with database.begin_write() as session:
        refs.lock_revision(session)  # also serializes concurrent replays
        if replay := _find_replay(session, digest, request):
            return replay
        if session.scalars(select(func.count()).where(JobRow.status == "queued")).one() >= submission.max_queued_jobs:
            raise QueueFullError(f"The queue is full with {submission.max_queued_jobs:,} jobs. Try again later.")
        # The dataset or model may have been deleted since `build_job_row`. Deletions take the same lock.
        with require_reference("dataset_id"):
            datasets.get_dataset_row(session, row.dataset_id)
        if row.model_id:
            with require_reference("model"):
                refs.get_model_row(session, row.model_id)
        session.add(row)
        session.flush()
        return SubmissionResult(_serialize_job(row), is_replay=False)


def get_job(database: Database, *, job_id: str, kind: JobKind = "training", key_id: str | None = None) -> Json:
    """Return a job. The id `latest` means the newest job of `key_id`, so it never selects another caller's job."""
    with database.begin_read() as session:
        is_latest = job_id == LATEST_JOB_ID
        row = _get_latest_job_row(session, kind, key_id) if is_latest else get_job_row(session, job_id, kind)
        return _serialize_with_worker_warning(session, [row])[row.id]


def get_jobs(database: Database, *, job_ids: Collection[str]) -> dict[str, Json]:
    """Return jobs of any kind by id, as `get_job` does. The ids of deleted jobs are omitted."""
    with database.begin_read() as session:
        rows = [
            row
            for id_group in batched(job_ids, MAX_IDS_PER_QUERY, strict=False)
            for row in session.scalars(select(JobRow).where(JobRow.id.in_(id_group)))
        ]
        return _serialize_with_worker_warning(session, rows)


def list_jobs(database: Database, *, pagination: Pagination, kind: JobKind = "training", **filters: str | None) -> Json:
    return fetch_page(database, JobRow, _serialize_job, pagination, kind=kind, **filters)


def cancel_job(database: Database, *, job_id: str, kind: JobKind = "training") -> Json:
    """Cancel an unfinished job. Its worker can no longer publish it, and stops at the next lease renewal."""
    with database.begin_write() as session:
        row = get_job_row(session, job_id, kind, for_update=True)
        unfinished = update(JobRow).where(JobRow.id == row.id, JobRow.status.in_(UNFINISHED_STATUSES))
        session.execute(unfinished.values(status="cancelled", finished_at=Now()))
        session.refresh(row)
        return _serialize_job(row)


def delete_job(database: Database, *, job_id: str, kind: JobKind = "training") -> None:
    """Delete a finished job, and a batch's result. A trained model is self-contained, and is kept."""
    with database.begin_write() as session:
        row = get_job_row(session, job_id, kind, for_update=True)
        if row.status in UNFINISHED_STATUSES:
            raise ConflictError(
                f"The {KIND_NAMES[kind]} {row.id} is {row.status}. Wait for it to finish, or cancel it."
            )
        session.delete(row)
    blobs.delete_unreferenced(database, row.result_blob)


def delete_expired_jobs(database: Database, *, retention_seconds: float) -> bool:
    """Delete jobs and batches that finished over `retention_seconds` ago. Return whether more of them may remain."""
    expired = select(JobRow.id).where(JobRow.finished_at < Now() - retention_seconds).limit(MAX_EXPIRED_JOBS_PER_CALL)
    with database.begin_read() as session:
        if not (job_ids := session.scalars(expired).all()):
            return False
    with database.begin_write() as session:
        blob_ids = session.scalars(delete(JobRow).where(JobRow.id.in_(job_ids)).returning(JobRow.result_blob)).all()
    blobs.delete_unreferenced(database, *blob_ids)
    return len(job_ids) == MAX_EXPIRED_JOBS_PER_CALL


def get_job_row(session: Session, job_id: str, kind: JobKind, *, for_update: bool = False) -> JobRow:
    row = session.get(JobRow, job_id, with_for_update=for_update) if JOB_ID_PATTERN.fullmatch(job_id) else None
    if row is None or row.kind != kind:
        raise NotFoundError(f"There is no {KIND_NAMES[kind]} {job_id[:100]!r}.")
    return row


def _get_latest_job_row(session: Session, kind: JobKind, key_id: str | None) -> JobRow:
    query = select(JobRow).where(JobRow.kind == kind, JobRow.key_id == key_id)
    if (row := session.scalar(query.order_by(JobRow.created_at.desc()).limit(1))) is None:
        raise NotFoundError(f"No {KIND_NAMES[kind]} has been submitted {'with this key' if key_id else 'yet'}.")
    return row


def _find_replay(session: Session, digest: str | None, request: Json) -> SubmissionResult | None:
    """Return the job submitted with the idempotency key `digest`, if any. Raise if its request differs."""
    row = session.scalar(select(JobRow).where(JobRow.idempotency_key == digest)) if digest is not None else None
    if row is None:
        return None
    if changed_fields := [field for field, value in request.items() if row.request.get(field) != value]:
        message = (
            f"This key created {row.id} with a different {', '.join(changed_fields)}. Use a new key for a new request."
        )
        raise InputError(ErrorDetail(message, field="Idempotency-Key"))
    return SubmissionResult(_serialize_job(row), is_replay=True)


def _serialize_with_worker_warning(session: Session, rows: list[JobRow]) -> dict[str, Json]:
    """Return the jobs by id, with a warning on each queued job if no worker has been live since its submission."""
    jobs = {row.id: _serialize_job(row) for row in rows}
    if queued_rows := [row for row in rows if row.status == "queued"]:
        cutoff_time = heartbeats.get_no_worker_cutoff(session)
        for row in queued_rows:
            if row.created_at < cutoff_time:
                jobs[row.id]["warnings"] = [*jobs[row.id]["warnings"], asdict(NO_WORKER_WARNING)]
    return jobs


def _serialize_job(row: JobRow) -> Json:
    columns = ("id", "kind", "status", "progress", "model_id", "attempt", "created_at", "started_at", "finished_at")
    errors = row.error["faults"] if row.error else []
    message = str(InputError(*(ErrorDetail(**error) for error in errors[:MAX_ERRORS_IN_MESSAGE])))
    return {
        **row.request,
        **row.plan,
        **(row.result or {}),
        **serialize_columns(row, *columns),
        "error": message or None,
        "errors": errors,
    }
