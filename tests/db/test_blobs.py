import os
import random

import pytest
from ensemblery.db import blobs
from ensemblery.db.database import Database
from ensemblery.db.migrate import migrate_database
from ensemblery.db.rows import BlobRow, ChunkRow, ModelRow
from sqlalchemy import delete, select, update
from support.model_metadata import MODEL_METADATA


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 100)


def get_stored_blob_ids(database):
    with database.begin_read() as session:
        return set(session.scalars(select(BlobRow.id))), set(session.scalars(select(ChunkRow.blob_id)))


@pytest.mark.parametrize("sizes", [[], [0], [1], [100], [101], [0, 250, 0, 3, 100]])
def test_read_returns_concatenated_parts(database, small_chunks, sizes):
    parts = [random.Random(size).randbytes(size) for size in sizes]
    assert blobs.read_blob(database, blobs.write_blob(database, parts)) == b"".join(parts)


@pytest.mark.parametrize("corruption", [update(ChunkRow).values(content=b"x" * 100), delete(ChunkRow)])
@pytest.mark.parametrize("offset", [0, 100, 200])
def test_modified_or_missing_chunk_raises(database, small_chunks, corruption, offset):
    blob_id = blobs.write_blob(database, [bytes(300)])
    with database.begin_write() as session:
        session.execute(corruption.where(ChunkRow.offset == offset))
    with pytest.raises(blobs.CorruptBlobError):
        blobs.read_blob(database, blob_id)


def test_cleanup_keeps_referenced_and_reserved_blobs(database):
    referenced, expired, reserved = (blobs.write_blob(database, [b"content"]) for _ in range(3))
    with database.begin_write() as session:
        session.add(ModelRow(id="model", file_blob=referenced, **MODEL_METADATA._asdict()))
        session.execute(update(BlobRow).where(BlobRow.id != reserved).values(reserved_until=0))
    blobs.delete_expired(database)
    assert get_stored_blob_ids(database) == ({referenced, reserved}, {referenced, reserved})
    with pytest.raises(blobs.MissingBlobError):
        blobs.read_blob(database, expired)
    blobs.delete_unreferenced(database, referenced, reserved)
    assert get_stored_blob_ids(database) == ({referenced}, {referenced})


def test_failed_write_leaves_no_rows(database, small_chunks):
    def generate_then_fail():
        yield bytes(250)
        raise EOFError

    with pytest.raises(EOFError):
        blobs.write_blob(database, generate_then_fail())
    assert get_stored_blob_ids(database) == (set(), set())


def test_deletion_shrinks_sqlite_file(sqlite_url, tmp_path):
    database = Database(sqlite_url)
    migrate_database(database)
    blob_id = blobs.write_blob(database, [os.urandom(40 * 2**20)])
    database.close()
    assert (tmp_path / "test.db").stat().st_size > 40 * 2**20
    blobs.delete_unreferenced(database, blob_id)
    assert (tmp_path / "test.db").stat().st_size < 2 * 2**20
