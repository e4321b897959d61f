import sqlite3
from contextlib import closing

import pytest
from ensemblery.cli.startup import open_database
from ensemblery.db.database import UNAVAILABLE_ERRORS, Database
from ensemblery.settings import Settings
from sqlalchemy import text
from support.servers import wait_until


def test_idle_timeout_and_read_only_server_raise_unavailable_errors(postgres):
    """Any other error type would cause a 500 response and terminate a worker."""
    with closing(Database(postgres.create_database())) as database:

        def is_disconnected(pid):
            with database.begin_read() as session:
                return not session.scalar(text(f"SELECT count(*) FROM pg_stat_activity WHERE pid = {pid}"))

        def write_with_setting(setting, wait_for_disconnect):
            with database.begin_write() as session:
                pid = session.scalar(text("SELECT pg_backend_pid()"))
                session.execute(text(f"SET LOCAL {setting}"))
                wait_until(lambda: not wait_for_disconnect or is_disconnected(pid))
                session.execute(text("CREATE TABLE example (x int)"))

        with pytest.raises(UNAVAILABLE_ERRORS):
            write_with_setting("idle_in_transaction_session_timeout = 1", wait_for_disconnect=True)
        with pytest.raises(UNAVAILABLE_ERRORS):
            write_with_setting("transaction_read_only = on", wait_for_disconnect=False)
        write_with_setting("transaction_read_only = off", wait_for_disconnect=False)


def test_old_sqlite_is_rejected_at_startup(sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(SystemExit, match=r"SQLite 3\.35 or later is required, but this Python is linked to 3\.34\.1"):
        open_database(Settings(database_url=sqlite_url))
    assert list(tmp_path.iterdir()) == []
