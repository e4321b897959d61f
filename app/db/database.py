"""Connections and transactions, with the same interface on SQLite and Postgres."""

import errno
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session

UNAVAILABLE_ERRORS = (OperationalError, PoolTimeoutError)
LOCK_TIMEOUT_SECONDS = 60
DISK_RESERVE_BYTES = 128 * 2**20
VACUUM_STEP_PAGES = 512
MIN_SQLITE_VERSION = (3, 35)  # for `UPDATE ... RETURNING`


class Database:
    """A connection pool, with context managers for read and write transactions."""

    def __init__(self, url: str) -> None:
        backend_name = re.split(r"[+:]", url, maxsplit=1)[0]
        self.is_sqlite = backend_name == "sqlite"
        self.sqlite_path: Path | None = None
        if self.is_sqlite:
            self.engine = _open_sqlite(make_url(url))
            self.sqlite_path = Path(self.engine.url.database or "").absolute()
        elif backend_name in ("postgres", "postgresql"):
            from .postgres import open_postgres  # deferred: importing psycopg would slow every SQLite process's start

            self.engine = open_postgres(url, _create_engine)
        else:
            raise ValueError(f"`database_url` must be a SQLite or Postgres URL, not {make_url(url).drivername}.")
        self._write_engine = self.engine.execution_options(writes=True)

    @contextmanager
    def begin_read(self) -> Iterator[Session]:
        with Session(self.engine) as session:
            yield session

    @contextmanager
    def begin_write(self) -> Iterator[Session]:
        """Open a transaction that commits on exit. On SQLite it blocks all other writers, so keep it short."""
        with Session(self._write_engine, expire_on_commit=False) as session, session.begin():
            yield session

    def check_disk_space(self, size_bytes: int) -> None:
        """Raise if writing `size_bytes` would use the reserve that SQLite needs to delete rows or to fail a job."""
        if self.sqlite_path is not None:
            disk = shutil.disk_usage(self.sqlite_path.parent)
            if disk.free - size_bytes < min(DISK_RESERVE_BYTES, disk.total // 4):
                raise OperationalError(None, None, OSError(errno.ENOSPC, "the disk is nearly full"))

    def reclaim_free_pages(self) -> None:
        """Shrink a SQLite file by its free pages, in steps that admit other writers. Postgres has autovacuum."""
        if not self.is_sqlite:
            return
        # If the database is locked, the next deletion reclaims the pages.
        with suppress(sqlite3.OperationalError), closing(self.engine.raw_connection()) as pooled_connection:
            connection: Any = pooled_connection.driver_connection
            (free_page_count,) = connection.execute("PRAGMA freelist_count").fetchone()
            for _ in range(0, free_page_count, VACUUM_STEP_PAGES):
                connection.executescript(f"PRAGMA incremental_vacuum({VACUUM_STEP_PAGES})")
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def write_backup(self, file: Path) -> None:
        """Copy the SQLite database to `file`, which appears atomically once the copy is on disk."""
        with (
            TemporaryDirectory(dir=file.parent) as directory,
            closing(self.engine.raw_connection()) as pooled_connection,
        ):
            temporary_path = Path(directory, file.name)
            pooled_connection.cursor().execute(
                "VACUUM INTO ?", [str(temporary_path)]
            )  # fsyncs, as `synchronous` is FULL
            temporary_path.replace(file)

    def close(self) -> None:
        self.engine.dispose()


def is_disk_full(error: BaseException) -> bool:
    """Return whether `error` reports that the database's disk is full."""
    cause = getattr(error, "orig", None)
    codes = {"errno": errno.ENOSPC, "sqlite_errorcode": sqlite3.SQLITE_FULL, "sqlstate": "53100"}
    return any(getattr(cause, name, None) == code for name, code in codes.items())


def _create_engine(parsed_url: URL, **options: Any) -> Engine:
    return create_engine(
        parsed_url,
        hide_parameters=True,  # bound parameters would put user data in the log
        pool_size=5,
        max_overflow=20,
        json_serializer=lambda value: orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode(),
        json_deserializer=orjson.loads,
        **options,
    )


def _open_sqlite(parsed_url: URL) -> Engine:
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        raise ValueError(
            f"SQLite {'.'.join(map(str, MIN_SQLITE_VERSION))} or later is required, but this Python is linked to "
            f"{sqlite3.sqlite_version}. Upgrade the SQLite library, use another Python build, or use Postgres."
        )
    if parsed_url.database in (None, "", ":memory:"):
        raise ValueError("A SQLite database must be a file, since the API and the worker are separate processes.")
    engine = _create_engine(parsed_url, connect_args={"timeout": LOCK_TIMEOUT_SECONDS, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
            "PRAGMA journal_size_limit = 33554432"
        )

    @event.listens_for(engine, "begin")
    def begin_transaction(connection: Connection) -> None:
        # A deferred transaction that upgrades to a write lock fails immediately, ignoring the busy timeout.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine
