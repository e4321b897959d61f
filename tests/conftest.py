import os
from contextlib import ExitStack
from functools import cache

import pytest
from ensemblery.db.database import Database
from ensemblery.db.migrate import migrate_database

pytest.register_assert_rewrite("support.servers")

from support.servers import PostgresServer, Server, find_pgbouncer, run_pgbouncer  # noqa: E402


def fail_or_skip(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def postgres():
    if not PostgresServer.find_bin_directory():
        fail_or_skip("Postgres is not installed: initdb is neither on the PATH nor under /usr/lib/postgresql.")
    server = PostgresServer()
    yield server
    server.stop_and_delete()


@pytest.fixture(scope="session")
def new_pgbouncer_url(postgres):
    """A factory of empty Postgres databases behind PgBouncer in transaction mode."""
    if not find_pgbouncer():
        fail_or_skip("PgBouncer is not installed: pgbouncer is neither on the PATH nor in /usr/sbin.")
    with run_pgbouncer(postgres) as new_url:
        yield new_url


@pytest.fixture(scope="session")
def new_sqlite_url(tmp_path_factory):
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database')}/test.db"


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_database_url(request, new_sqlite_url):
    """A factory of empty databases. Any test that depends on it runs on both SQLite and Postgres."""
    return request.getfixturevalue("postgres").create_database if request.param == "postgres" else new_sqlite_url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/test.db"


@pytest.fixture
def database(new_database_url):
    database = Database(new_database_url())
    migrate_database(database)
    yield database
    database.close()


@pytest.fixture(scope="session")
def shared_server():
    """A function that starts one server per database factory. It caches both, as xdist interleaves the backends."""
    with ExitStack() as stack:
        yield cache(lambda new_url: stack.enter_context(Server(new_url())))


@pytest.fixture(scope="session")
def api(new_database_url, shared_server):
    """One `ensemblery serve` that the tests share."""
    return shared_server(new_database_url)


@pytest.fixture(scope="session")
def sqlite_api(new_sqlite_url, shared_server):
    """The same as `api` on SQLite, for tests that do not depend on the database backend."""
    return shared_server(new_sqlite_url)
