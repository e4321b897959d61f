import subprocess
import sys
from contextlib import ExitStack

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from ensemblery.db.database import Database
from ensemblery.db.migrate import migrate_database
from ensemblery.db.rows import Base
from sqlalchemy import text


def test_migrations_match_orm_schema(database):
    with database.begin_read() as session:
        context = MigrationContext.configure(session.connection(), opts={"compare_server_default": True})
        assert compare_metadata(context, Base.metadata) == []


def test_concurrent_migrations_succeed(new_database_url):
    url = new_database_url()
    program = "import sys; from ensemblery.db import database, migrate; print(flush=True); input(); "
    program += "migrate.migrate_database(database.Database(sys.argv[1]))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        command = [sys.executable, "-c", program, url]
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(3)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.write(b"go\n")
            process.stdin.flush()
    assert [process.returncode for process in processes] == [0, 0, 0]


def test_sqlite_uses_wal_incremental_vacuum_and_foreign_keys(sqlite_url):
    database = Database(sqlite_url)
    migrate_database(database)
    with database.begin_read() as session:
        pragmas = [session.scalar(text(f"PRAGMA {name}")) for name in ("journal_mode", "auto_vacuum", "foreign_keys")]
    assert pragmas == ["wal", 2, 1]
