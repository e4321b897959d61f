"""The ORM tables. Timestamps are Unix seconds from the database's clock, so host clocks need not be synchronized."""

import secrets
from typing import Any, ClassVar, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship
from sqlalchemy.sql.functions import FunctionElement

from ..json_types import Json
from .model_metadata import JsonDocument, StoredDescription, StoredDetails, StoredSummary

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED_STATUSES = ("queued", "running")


class Now(FunctionElement[float]):
    """SQL expression for the database's current time in Unix seconds."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _compile_now_for_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _compile_now_for_postgres(*_: Any, **__: Any) -> str:
    return "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"


class DocumentColumn(TypeDecorator[JsonDocument]):
    """A JSON column whose Python value is an instance of `document_class`."""

    impl = JSON
    cache_ok = True

    def __init__(self, document_class: type[JsonDocument]) -> None:
        super().__init__(none_as_null=True)
        self.document_class = document_class

    def process_bind_param(self, value: JsonDocument | None, dialect: Dialect) -> Json | None:
        return None if value is None else value.to_json()

    def process_result_value(self, value: Json | None, dialect: Dialect) -> JsonDocument | None:
        return None if value is None else self.document_class.model_validate(value)


def serialize_columns(row: Base, *column_names: str) -> Json:
    """Return the values of the named columns of `row`, keyed by column name, which is also the JSON field name."""
    attributes = {column.name: attribute for attribute, column in row.__mapper__.columns.items()}
    return {name: getattr(row, attributes[name]) for name in column_names}


def generate_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )
    # User text is stored in JSON columns: unlike JSONB or text, they preserve key order and accept any character.
    type_annotation_map: ClassVar = {str: Text, float: Double, int: BigInteger, Json: JSON(none_as_null=True)}


class BlobRow(Base):
    """A byte string of any size. It is published once a row references it, and is garbage when none does."""

    __tablename__ = "blobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int]
    reserved_until: Mapped[float]  # not garbage-collected before this time


class ChunkRow(Base):
    __tablename__ = "chunks"

    blob_id: Mapped[str] = mapped_column(ForeignKey("blobs.id", ondelete="CASCADE"), primary_key=True)
    offset: Mapped[int] = mapped_column("start", primary_key=True)  # in bytes
    checksum: Mapped[int]
    content: Mapped[bytes]


class DatasetRow(Base):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[float] = mapped_column(default=Now(), index=True)
    source_blob: Mapped[str] = mapped_column(ForeignKey("blobs.id"), index=True)  # the bytes as uploaded
    table_blob: Mapped[str] = mapped_column(ForeignKey("blobs.id"), index=True)
    preview_blob: Mapped[str] = mapped_column(ForeignKey("blobs.id"), index=True)
    summary: Mapped[Json]  # the fields that a list of datasets shows
    description: Mapped[Json] = mapped_column(deferred=True)  # `profile` and `options`


class JobRow(Base):
    """A queue entry: a training job or a batch scoring job."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "status", "created_at"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[float] = mapped_column(default=Now(), index=True)
    kind: Mapped[str] = mapped_column(default="training")  # or "batch"
    key_id: Mapped[str | None]  # the API key that submitted it
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)  # SHA-256 of the kind, API key and header
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]
    status: Mapped[str] = mapped_column(default="queued")
    progress: Mapped[float] = mapped_column(default=0.0)
    attempt: Mapped[int] = mapped_column(default=0)  # fencing token, incremented by each claim
    crash_count: Mapped[int] = mapped_column("crashes", default=0)
    leased_until: Mapped[float | None]
    # No foreign keys: a job is retained when its dataset or model is deleted.
    dataset_id: Mapped[str] = mapped_column(index=True)
    model_id: Mapped[str | None]  # the model that it trained, or that the batch scores with
    request: Mapped[Json]  # as submitted
    plan: Mapped[Json]  # the resolved task, spec and warnings
    error: Mapped[Json | None]
    result: Mapped[Json | None]  # metadata of a batch's result file
    result_blob: Mapped[str | None] = mapped_column(ForeignKey("blobs.id"), index=True)


class ModelRow(Base):
    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("name", "version"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[float] = mapped_column(default=Now(), index=True)
    name: Mapped[str | None]
    version: Mapped[int | None]
    job_id: Mapped[str | None] = mapped_column(unique=True)
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("models.id"), index=True)  # of a derived version
    dataset_id: Mapped[str | None] = mapped_column(index=True)
    file_blob: Mapped[str] = mapped_column(ForeignKey("blobs.id"), index=True)
    artifacts_blob: Mapped[str | None] = mapped_column("held_out_blob", ForeignKey("blobs.id"), index=True)
    summary: Mapped[StoredSummary] = mapped_column(DocumentColumn(StoredSummary))
    description: Mapped[StoredDescription] = mapped_column(DocumentColumn(StoredDescription), deferred=True)
    details: Mapped[StoredDetails] = mapped_column(DocumentColumn(StoredDetails), deferred=True)
    aliases: Mapped[list[AliasRow]] = relationship(viewonly=True, lazy="selectin", order_by="AliasRow.alias")


class AliasRow(Base):
    __tablename__ = "aliases"

    name: Mapped[str] = mapped_column(primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"), index=True)
    updated_at: Mapped[float] = mapped_column("moved_at", default=Now(), onupdate=Now())
    version_history: Mapped[list[int]] = mapped_column("earlier", JSON)  # previous versions, most recent first


class NameRow(Base):
    """The version counter of a model name. It outlives the models, so version numbers are never reused."""

    __tablename__ = "names"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_version: Mapped[int]


class RevisionRow(Base):
    """A counter that is incremented whenever a ref or an API key may have changed. API processes poll it."""

    __tablename__ = "revision"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[int]


class KeyRow(Base):
    """An API key. Revoked keys are retained, so that revoking the last key does not disable authentication."""

    __tablename__ = "keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[float] = mapped_column(default=Now())
    revoked_at: Mapped[float | None]
    digest: Mapped[bytes]
    masked_key: Mapped[str] = mapped_column("hint")
    name: Mapped[str | None]
    scope: Mapped[str]
    model: Mapped[str | None]  # the only model name that it can access
    rate_limit: Mapped[int | None]  # requests per minute
    theoretical_arrival_time: Mapped[float] = mapped_column("paid_until", default=0.0)  # see `RateLimiter`


class WorkerRow(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[float] = mapped_column(default=Now())
    last_heartbeat_at: Mapped[float] = mapped_column("seen_at")
    host: Mapped[str]
    pid: Mapped[int]
    state: Mapped[str]
    job_id: Mapped[str | None]
    memory_bytes: Mapped[int] = mapped_column("memory")
    memory_limit_bytes: Mapped[int] = mapped_column("memory_limit")


class InputCountsRow(Base):
    """One hour's histogram of a model's inputs, over the bins of its drift profile."""

    __tablename__ = "input_counts"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), primary_key=True)
    hour: Mapped[int] = mapped_column(primary_key=True, index=True)  # hours since the Unix epoch
    counts: Mapped[bytes]  # little-endian float64, (n_features, n_bins)
