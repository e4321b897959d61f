"""The initial schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def make_required_column(name: str, column_type: Any, *constraints: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, column_type, *constraints, nullable=False, **options)


def make_primary_key(name: str, column_type: Any = sa.Text, *constraints: Any) -> sa.Column[Any]:
    return sa.Column(name, column_type, *constraints, primary_key=True, autoincrement=False)


def make_blob_reference(name: str, nullable: bool = False) -> sa.Column[str]:
    return sa.Column(name, sa.Text, sa.ForeignKey("blobs.id"), nullable=nullable, index=True)


def upgrade() -> None:
    op.create_table(
        "blobs",
        make_primary_key("id"),
        make_required_column("size", sa.BigInteger),
        make_required_column("reserved_until", sa.Double),
    )
    op.create_table(
        "chunks",
        make_primary_key("blob_id", sa.Text, sa.ForeignKey("blobs.id", ondelete="CASCADE")),
        make_primary_key("start", sa.BigInteger),
        make_required_column("checksum", sa.BigInteger),
        make_required_column("content", sa.LargeBinary),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE chunks ALTER content SET STORAGE EXTERNAL")  # blobs are already compressed
    op.create_table(
        "datasets",
        make_primary_key("id"),
        make_required_column("created_at", sa.Double, index=True),
        make_blob_reference("source_blob"),
        make_blob_reference("table_blob"),
        make_blob_reference("preview_blob"),
        make_required_column("summary", sa.JSON),
        make_required_column("description", sa.JSON),
    )
    op.create_table(
        "jobs",
        make_primary_key("id"),
        make_required_column("created_at", sa.Double, index=True),
        make_required_column("kind", sa.Text),
        sa.Column("key_id", sa.Text),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        make_required_column("status", sa.Text),
        make_required_column("progress", sa.Double),
        make_required_column("attempt", sa.BigInteger),
        make_required_column("crashes", sa.BigInteger),
        sa.Column("leased_until", sa.Double),
        make_required_column("dataset_id", sa.Text, index=True),
        sa.Column("model_id", sa.Text),
        make_required_column("request", sa.JSON),
        make_required_column("plan", sa.JSON),
        sa.Column("error", sa.JSON),
        sa.Column("result", sa.JSON),
        make_blob_reference("result_blob", nullable=True),
        sa.UniqueConstraint("idempotency_key", name="uq_jobs_idempotency_key"),
        sa.Index("ix_jobs_status_created_at", "status", "created_at"),
    )
    op.create_table(
        "models",
        make_primary_key("id"),
        make_required_column("created_at", sa.Double, index=True),
        sa.Column("name", sa.Text),
        sa.Column("version", sa.BigInteger),
        sa.Column("job_id", sa.Text),
        sa.Column("parent_id", sa.Text, sa.ForeignKey("models.id"), index=True),
        sa.Column("dataset_id", sa.Text, index=True),
        make_blob_reference("file_blob"),
        make_blob_reference("held_out_blob", nullable=True),
        make_required_column("summary", sa.JSON),
        make_required_column("description", sa.JSON),
        make_required_column("details", sa.JSON),
        sa.UniqueConstraint("name", "version", name="uq_models_name_version"),
        sa.UniqueConstraint("job_id", name="uq_models_job_id"),
    )
    op.create_table(
        "aliases",
        make_primary_key("name"),
        make_primary_key("alias"),
        make_required_column("model_id", sa.Text, sa.ForeignKey("models.id"), index=True),
        make_required_column("moved_at", sa.Double),
        make_required_column("earlier", sa.JSON),
    )
    op.create_table("names", make_primary_key("name"), make_required_column("last_version", sa.BigInteger))
    revision_table = op.create_table(
        "revision", make_primary_key("id", sa.BigInteger), make_required_column("number", sa.BigInteger)
    )
    op.bulk_insert(revision_table, [{"id": 1, "number": 0}])
    op.create_table(
        "keys",
        make_primary_key("id"),
        make_required_column("created_at", sa.Double),
        sa.Column("revoked_at", sa.Double),
        make_required_column("digest", sa.LargeBinary),
        make_required_column("hint", sa.Text),
        sa.Column("name", sa.Text),
        make_required_column("scope", sa.Text),
        sa.Column("model", sa.Text),
        sa.Column("rate_limit", sa.BigInteger),
        make_required_column("paid_until", sa.Double),
    )
    op.create_table(
        "workers",
        make_primary_key("id"),
        make_required_column("created_at", sa.Double),
        make_required_column("seen_at", sa.Double),
        make_required_column("host", sa.Text),
        make_required_column("pid", sa.BigInteger),
        make_required_column("state", sa.Text),
        sa.Column("job_id", sa.Text),
        make_required_column("memory", sa.BigInteger),
        make_required_column("memory_limit", sa.BigInteger),
    )
    op.create_table(
        "input_counts",
        make_primary_key("model_id", sa.Text, sa.ForeignKey("models.id", ondelete="CASCADE")),
        make_primary_key("hour", sa.BigInteger),
        make_required_column("counts", sa.LargeBinary),
        sa.Index("ix_input_counts_hour", "hour"),
    )
