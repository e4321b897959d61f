"""Datasets: an uploaded file, and the typed table that was parsed from it."""

import re
from collections.abc import Iterator
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from typing import Any

import orjson
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from ... import tables
from ...db import blobs
from ...db.database import Database
from ...db.pagination import Pagination, fetch_page
from ...db.rows import UNFINISHED_STATUSES, DatasetRow, JobRow, generate_id
from ...errors import ConflictError, ErrorDetail, InputError, NotFoundError
from ...json_types import Json
from ...temporary_files import create_temp_file
from ..registry import refs

ID_PATTERN = re.compile(r"\w{1,40}")
PREVIEW_ROW_COUNT = 1000
MAX_PREVIEW_CELLS = 10_000_000


@dataclass(frozen=True)
class SourceFile:
    """The uploaded file of a dataset."""

    blob_id: str
    size: int
    name: str | None
    parent_id: str | None = None


def create_dataset(
    database: Database, *, path: Path, options: tables.ReadOptions, name: str | None, dataset_id: str | None = None
) -> Json:
    """Parse the file at `path` and store it as a dataset. The file is compressed and stored during parsing."""
    cancel_event = Event()
    with ThreadPoolExecutor(1) as executor:
        blob_future = executor.submit(blobs.write_blob, database, _compress_file(path, cancel_event))
        try:
            table = tables.read_table(path, options)
            source = SourceFile(blob_future.result(), path.stat().st_size, name)
            return _store_dataset(database, table, source, options, dataset_id or generate_id("data"))
        except BaseException:
            cancel_event.set()
            blobs.delete_unreferenced(database, blob_future.result())
            raise


def reread_dataset(database: Database, *, dataset_id: str, option_overrides: tables.ReadOptions) -> Json:
    """Create a dataset from the same file. Options that `option_overrides` does not set keep their values."""
    with database.begin_read() as session:
        parent = get_dataset_row(session, dataset_id)
        parent_options = get_read_options(parent).model_dump(mode="json", exclude_defaults=True)
    overrides = option_overrides.model_dump(mode="json", exclude_unset=True)
    if overrides.get("types"):
        overrides["types"] = (parent_options.get("types") or {}) | overrides["types"]
    options = tables.ReadOptions.model_validate(parent_options | overrides)
    with extract_source_file(database, parent.source_blob) as path:
        table = tables.read_table(path, options)
    source = SourceFile(parent.source_blob, parent.summary["size"], parent.summary["name"], parent.id)
    return _store_dataset(database, table, source, options, generate_id("data"))


def get_dataset_row(session: Session, dataset_id: str) -> DatasetRow:
    if not ID_PATTERN.fullmatch(dataset_id) or (row := session.get(DatasetRow, dataset_id)) is None:
        raise NotFoundError(f"There is no dataset {dataset_id[:100]!r}.")
    return row


def get_read_options(row: DatasetRow) -> tables.ReadOptions:
    """Return the options that the dataset was uploaded with, and the version of the reader that parsed it."""
    reader_version = row.description["profile"]["reading"].get("reader_version") or 1
    return tables.ReadOptions.model_validate(row.description["options"] | {"reader_version": reader_version})


def get_dataset_summary(database: Database, *, dataset_id: str) -> Json:
    with database.begin_read() as session:
        return _serialize_summary(get_dataset_row(session, dataset_id))


def get_dataset(database: Database, *, dataset_id: str) -> Json:
    with database.begin_read() as session:
        return _serialize_dataset(get_dataset_row(session, dataset_id))


def list_datasets(database: Database, *, pagination: Pagination) -> Json:
    return fetch_page(database, DatasetRow, _serialize_summary, pagination)


def get_dataset_profile(database: Database, *, dataset_id: str) -> tables.TableProfile:
    with database.begin_read() as session:
        return tables.TableProfile.model_validate(get_dataset_row(session, dataset_id).description["profile"])


def load_dataset_table(database: Database, *, dataset_id: str) -> tables.Table:
    with database.begin_read() as session:
        row = get_dataset_row(session, dataset_id)
    return tables.load_table(blobs.read_blob(database, row.table_blob))


def preview_dataset(database: Database, *, dataset_id: str, pagination: Pagination) -> bytes:
    """Return one page of the parsed rows as JSON."""
    with database.begin_read() as session:
        row = get_dataset_row(session, dataset_id)
    row_count = row.summary["rows"]
    column_count = row.summary["n_columns"]
    if min(pagination.limit, row_count) * column_count > MAX_PREVIEW_CELLS:
        message = f"Must be at most {MAX_PREVIEW_CELLS // column_count:,} for this table. Use `offset` for the rest."
        raise InputError(ErrorDetail(message, field="limit"))
    end_index = min(pagination.offset + pagination.limit, row_count)
    blob_id = row.preview_blob if end_index <= PREVIEW_ROW_COUNT else row.table_blob
    rows = tables.load_table(blobs.read_blob(database, blob_id)).preview_rows(pagination.limit, pagination.offset)
    return orjson.dumps({"rows": rows, "total": row_count})


def stream_source_bytes(database: Database, *, dataset_id: str) -> Iterator[bytes]:
    with database.begin_read() as session:
        return _decompress_blob(database, get_dataset_row(session, dataset_id).source_blob)


@contextmanager
def extract_source_file(database: Database, blob_id: str) -> Iterator[Path]:
    """Decompress an uploaded file into a temporary file, and provide its path."""
    with create_temp_file() as path:
        with path.open("wb") as file:
            file.writelines(_decompress_blob(database, blob_id))
        yield path


def delete_dataset(database: Database, *, dataset_id: str) -> None:
    """Delete a dataset that no unfinished job uses. Its models are self-contained, and are kept."""
    with database.begin_write() as session:
        refs.lock_revision(session)  # waits for submissions in progress, so that the query below sees their jobs
        row = get_dataset_row(session, dataset_id)
        unfinished_jobs = select(JobRow.id).where(JobRow.dataset_id == row.id, JobRow.status.in_(UNFINISHED_STATUSES))
        if job_id := session.scalar(unfinished_jobs.limit(1)):
            raise ConflictError(f"The job {job_id} uses this dataset. Wait for it to finish, or cancel it.")
        session.delete(row)
    blobs.delete_unreferenced(database, row.source_blob, row.table_blob, row.preview_blob)


def _store_dataset(
    database: Database, table: tables.Table, source: SourceFile, options: tables.ReadOptions, dataset_id: str
) -> Json:
    profile = table.profile
    table_blob = preview_blob = blobs.write_blob(database, tables.dump_table(table))
    if profile.rows > PREVIEW_ROW_COUNT:
        preview_blob = blobs.write_blob(database, tables.dump_table(table.head(PREVIEW_ROW_COUNT)))
    row = DatasetRow(
        id=dataset_id,
        source_blob=source.blob_id,
        table_blob=table_blob,
        preview_blob=preview_blob,
        summary={
            "name": source.name,
            "rows": profile.rows,
            "n_columns": len(profile.columns),
            "size": source.size,
            "parent_id": source.parent_id,
        },
        description={
            "profile": profile.model_dump(mode="json"),
            "options": options.model_dump(mode="json", exclude_defaults=True),
        },
    )
    try:
        with database.begin_write() as session:
            session.add(row)
            session.flush()
            return _serialize_dataset(row)
    except IntegrityError:
        blobs.delete_unreferenced(database, table_blob, preview_blob)
        raise ConflictError("A concurrent request created this dataset or deleted its source file.") from None


def _compress_file(path: Path, cancel_event: Event) -> Iterator[bytes]:
    # A small hash table more than doubles the speed on numeric text, which has few matches anyway.
    options: dict[int, int] = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.hash_log: 8}
    compressor = zstd.ZstdCompressor(options=options)
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, blobs.CHUNK_BYTES), b""):
            if cancel_event.is_set():
                return
            yield compressor.compress(chunk)
    yield compressor.flush()


def _decompress_blob(database: Database, blob_id: str) -> Iterator[bytes]:
    """Yield the decompressed blob 1 MiB at a time, because a chunk can expand to thousands of times its size."""
    chunks = blobs.stream_blob(database, blob_id)
    source: Any = SimpleNamespace(read=lambda _: next(chunks, b""))
    return iter(partial(zstd.ZstdFile(source).read, 2**20), b"")


def _serialize_summary(row: DatasetRow) -> Json:
    return {"id": row.id, "created_at": row.created_at, **row.summary}


def _serialize_dataset(row: DatasetRow) -> Json:
    profile = row.description["profile"]
    return _serialize_summary(row) | {field: profile[field] for field in ("columns", "reading", "warnings")}
