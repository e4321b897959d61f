"""Publishing, reading and deleting stored models."""

from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ...db import blobs
from ...db.database import Database
from ...db.model_metadata import ModelMetadata
from ...db.pagination import Pagination, fetch_page
from ...db.rows import UNFINISHED_STATUSES, JobRow, ModelRow, NameRow, generate_id, serialize_columns
from ...errors import ConflictError
from ...json_types import Json
from . import refs


@dataclass(frozen=True)
class StagedModel:
    """A model whose blobs are written, but whose row is not inserted yet."""

    name: str | None
    dataset_id: str | None
    file_blob: str
    artifacts_blob: str | None
    metadata: ModelMetadata
    parent_id: str | None = None  # the model that it was derived from, which cannot be deleted before it

    def discard_blobs(self, database: Database) -> None:
        blobs.delete_unreferenced(database, self.file_blob, self.artifacts_blob)


def publish_model(database: Database, *, staged: StagedModel) -> Json:
    """Publish an imported or derived model as the next version of its name, and return it as `get_model` does."""
    try:
        with database.begin_write() as session:
            return _serialize_model(insert_model(session, staged, generate_id("model"), None))
    except Exception:
        staged.discard_blobs(database)
        raise


def insert_model(session: Session, staged: StagedModel, model_id: str, job_id: str | None) -> ModelRow:
    refs.increment_revision(session)
    if staged.parent_id:
        refs.get_model_row(session, staged.parent_id)  # raises if the parent was deleted concurrently
    version = None if staged.name is None else _allocate_version(session, staged.name)
    row = ModelRow(
        id=model_id,
        job_id=job_id,
        version=version,
        name=staged.name,
        parent_id=staged.parent_id,
        dataset_id=staged.dataset_id,
        file_blob=staged.file_blob,
        artifacts_blob=staged.artifacts_blob,
        **staged.metadata._asdict(),
    )
    session.add(row)
    session.flush()
    return row


def get_model(database: Database, *, ref: str) -> Json:
    with database.begin_read() as session:
        return _serialize_model(refs.get_model_row(session, ref))


def get_model_details(database: Database, *, ref: str) -> Json:
    with database.begin_read() as session:
        row = refs.get_model_row(session, ref)
        return {"model_id": row.id, **row.details.to_json()}


def list_models(database: Database, *, pagination: Pagination, name: str | None, dataset_id: str | None) -> Json:
    return fetch_page(database, ModelRow, _serialize_summary, pagination, name=name, dataset_id=dataset_id)


def list_versions(database: Database, *, name: str) -> list[str]:
    with database.begin_read() as session:
        versions = select(ModelRow.version).where(ModelRow.name == name).order_by(ModelRow.version)
        return list(map(str, session.scalars(versions)))


def delete_model(database: Database, *, ref: str) -> None:
    with database.begin_write() as session:
        refs.increment_revision(session)
        row = refs.get_model_row(session, ref)
        is_newest = ref in (row.name, f"{row.name}@{refs.LATEST_ALIAS}")
        if is_newest and session.scalar(select(func.count()).where(ModelRow.name == row.name)) != 1:
            # Otherwise a repeated request would delete one version after another.
            raise ConflictError(f"{row.name!r} has several versions. Specify one, such as {_format_ref(row)}.")
        if dependents := _describe_dependents(session, row):
            raise ConflictError(" ".join([f"{_format_ref(row)} is in use.", *dependents]))
        session.delete(row)
    blobs.delete_unreferenced(database, row.file_blob, row.artifacts_blob)


def _describe_dependents(session: Session, row: ModelRow) -> list[str]:
    """Return one sentence for each alias, derived model or batch that prevents deleting the model."""
    derived_models = select(ModelRow).where(ModelRow.parent_id == row.id)
    unfinished_batches = select(JobRow.id).where(JobRow.model_id == row.id, JobRow.status.in_(UNFINISHED_STATUSES))
    dependents = [
        f"The alias {row.name}@{alias.alias} points to it: move or delete that first." for alias in row.aliases
    ]
    if child := session.scalar(derived_models.limit(1)):
        dependents.append(f"The model {_format_ref(child)} was derived from it: delete that first.")
    if batch_id := session.scalar(unfinished_batches.limit(1)):
        dependents.append(f"The batch {batch_id} uses it: wait for that to finish, or cancel it.")
    return dependents


def _allocate_version(session: Session, name: str) -> int:
    counter = session.get(NameRow, name) or NameRow(name=name, last_version=0)
    counter.last_version += 1
    session.add(counter)
    return counter.last_version


def _format_ref(row: ModelRow) -> str:
    return row.id if row.name is None else f"{row.name}@{row.version}"


def _serialize_summary(row: ModelRow) -> Json:
    return {
        **row.summary.to_json(),
        **serialize_columns(row, "id", "name", "version", "created_at", "job_id", "dataset_id", "parent_id"),
        "aliases": [alias.alias for alias in row.aliases],
        "has_held_out": row.artifacts_blob is not None and row.summary.metrics is not None,
    }


def _serialize_model(row: ModelRow) -> Json:
    return row.description.to_json() | _serialize_summary(row)
