"""Schema migration. Any number of processes can run it concurrently."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import func, select

from .database import LOCK_TIMEOUT_SECONDS, Database

_PACKAGE_ROOT = Path(__file__).parents[1]
# The migrations are inside the package in a wheel, and beside it in a checkout.
MIGRATIONS_DIRECTORY = (
    _PACKAGE_ROOT if (_PACKAGE_ROOT / "migrations").is_dir() else _PACKAGE_ROOT.parent
) / "migrations"
ADVISORY_LOCK_ID = int.from_bytes(b"ensemble")


def migrate_database(database: Database, revision: str = "head") -> None:
    if database.is_sqlite:
        _initialize_sqlite_file(database)
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    with database.begin_write() as session:
        if not database.is_sqlite:
            session.execute(select(func.pg_advisory_xact_lock(ADVISORY_LOCK_ID)))
        config.attributes["connection"] = session.connection()
        command.upgrade(config, revision)


def _initialize_sqlite_file(database: Database) -> None:
    """Enable WAL and incremental vacuum, with large pages for blobs. The last two apply only to an empty file."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    with closing(database.engine.raw_connection()) as pooled_connection:
        connection: Any = pooled_connection.driver_connection
        while connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            try:
                connection.executescript(
                    "PRAGMA page_size = 32768; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
                )
                return
            except sqlite3.OperationalError as error:
                # A journal mode change ignores the busy timeout while another process makes the same change.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
