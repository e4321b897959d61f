"""Large values stored as checksummed chunks. Each chunk has its own transaction, so write locks stay short."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from sqlalchemy import ColumnElement, delete, exists, insert, select, update
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from .database import Database
from .rows import Base, BlobRow, ChunkRow, Now, generate_id

CHUNK_BYTES = 4 * 2**20
RESERVATION_SECONDS = 3600


class CorruptBlobError(Exception):
    """A chunk is missing or fails its checksum."""


class MissingBlobError(Exception):
    """The row that referenced the blob was deleted during the read."""


def write_blob(database: Database, parts: Iterable[bytes]) -> str:
    """Store the concatenated `parts` and return the blob id. The blob expires unless a row references it."""
    blob_id = generate_id("blob")
    offset = 0
    try:
        for content in _split_into_chunks(parts):
            _append_chunk(database, blob_id, offset, content)
            offset += len(content)
    except Exception:
        with suppress(SQLAlchemyError):  # free the space now, because the error may be a full disk
            delete_unreferenced(database, blob_id)
        raise
    return blob_id


def stream_blob(database: Database, blob_id: str) -> Iterator[bytes]:
    """Yield the blob's chunks in order, verifying each checksum."""
    size_bytes = _get_blob_size(database, blob_id)
    offset = 0
    while offset < size_bytes:
        with database.begin_read() as session:
            chunk = session.get(ChunkRow, (blob_id, offset))
        if chunk is None or not chunk.content or zlib.crc32(chunk.content) != chunk.checksum:
            _get_blob_size(database, blob_id)  # raises MissingBlobError if the cause is a concurrent deletion
            raise CorruptBlobError(f"The blob {blob_id} is corrupt at byte offset {offset}. Restore a backup.")
        offset += len(chunk.content)
        yield chunk.content


def read_blob(database: Database, blob_id: str) -> memoryview:
    buffer = np.empty(_get_blob_size(database, blob_id), np.uint8).data  # NumPy requests huge pages
    offset = 0
    for content in stream_blob(database, blob_id):
        buffer[offset : offset + len(content)] = content
        offset += len(content)
    return buffer


def delete_unreferenced(database: Database, *blob_ids: str | None) -> None:
    """Delete those of `blob_ids` that no row references."""
    _delete_unreferenced_where(database, BlobRow.id.in_([blob_id for blob_id in blob_ids if blob_id]))


def delete_expired(database: Database) -> None:
    """Delete the unreferenced blobs whose reservation has expired, which crashed writers leave behind."""
    _delete_unreferenced_where(database, BlobRow.reserved_until < Now())


def _append_chunk(database: Database, blob_id: str, offset: int, content: bytes) -> None:
    upsert_blob = update(BlobRow).where(BlobRow.id == blob_id) if offset else insert(BlobRow).values(id=blob_id)
    chunk_values = {"blob_id": blob_id, "offset": offset, "checksum": zlib.crc32(content), "content": content}
    database.check_disk_space(len(content))
    with database.begin_write() as session:
        session.execute(upsert_blob.values(size=offset + len(content), reserved_until=Now() + RESERVATION_SECONDS))
        session.execute(insert(ChunkRow).values(**chunk_values))


def _split_into_chunks(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the concatenated `parts` in chunks of `CHUNK_BYTES`, and a last chunk that is shorter or empty."""
    buffered: list[memoryview] = []
    free_bytes = CHUNK_BYTES
    for part in parts:
        remainder = memoryview(part)
        while len(remainder) >= free_bytes:
            yield b"".join([*buffered, remainder[:free_bytes]])
            remainder = remainder[free_bytes:]
            buffered.clear()
            free_bytes = CHUNK_BYTES
        buffered.append(remainder)
        free_bytes -= len(remainder)
    yield b"".join(buffered)


def _get_blob_size(database: Database, blob_id: str) -> int:
    with database.begin_read() as session:
        if (size_bytes := session.scalar(select(BlobRow.size).where(BlobRow.id == blob_id))) is None:
            raise MissingBlobError(blob_id)
    return size_bytes


def _delete_unreferenced_where(database: Database, condition: ColumnElement[bool]) -> None:
    is_unreferenced = [
        ~exists().where(foreign_key.parent == BlobRow.id)
        for table in Base.metadata.tables.values()
        for foreign_key in table.foreign_keys
        if foreign_key.column.table is BlobRow.__table__ and table is not ChunkRow.__table__
    ]
    with database.begin_read() as session:
        blob_ids = session.scalars(select(BlobRow.id).where(condition, *is_unreferenced)).all()
    for blob_id in blob_ids:
        with suppress(IntegrityError), database.begin_write() as session:  # a concurrent insert may reference it
            session.execute(delete(BlobRow).where(BlobRow.id == blob_id, *is_unreferenced))
    if blob_ids:
        database.reclaim_free_pages()
