"""PgBouncer, an unresponsive server and failover, on real processes."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest
from ensemblery.db.database import UNAVAILABLE_ERRORS, Database
from ensemblery.db.migrate import migrate_database
from ensemblery.db.postgres import ProbingConnection
from sqlalchemy import text
from support.servers import PostgresServer, Server, assert_problem_response, get_json_body, wait_until

HOSTS = "localhost,127.0.0.1"
SHORT_TIMEOUT = "connect_timeout=2"  # libpq's minimum


def fetch_scalar(database, statement):
    with database.begin_read() as session:
        return session.scalar(text(statement))


def execute_write(database, statement):
    with database.begin_write() as session:
        session.execute(text(statement))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://ann:p%40ss@localhost:1,127.0.0.1:2/data", {"host": HOSTS, "port": "1,2", "password": "p@ss"}),
        ("postgresql://localhost,[::1]:2/data", {"host": "localhost,::1", "port": ",2", "dbname": "data"}),
        (f"postgresql://{HOSTS}/data?port=7", {"host": HOSTS, "port": "7", "user": None}),
        (f"postgresql:///data?host={HOSTS}&port=7", {"host": HOSTS, "port": "7"}),
        ("postgresql:///data?host=localhost:1&host=127.0.0.1:2", {"host": HOSTS, "port": "1,2"}),
        ("postgresql://%2Fsockets/data", {"host": "/sockets", "port": None}),
        ("postgresql://localhost:1/data?host=/sockets", {"host": "/sockets", "port": "1"}),
        ("postgresql+psycopg://ann:a/b?c#d,e@localhost/data", {"host": "localhost", "password": "a/b?c#d,e"}),
        ("postgresql://localhost?connect_timeout=9", {"host": "localhost", "dbname": None, "connect_timeout": "9"}),
    ],
)
def test_url_is_parsed_into_libpq_parameters(url, expected, monkeypatch):
    def abort_connection(**parameters):
        raise InterruptedError(parameters)

    monkeypatch.setattr(ProbingConnection, "connect", abort_connection)
    with pytest.raises(InterruptedError) as exc_info:
        Database(url).engine.connect()
    assert {name: exc_info.value.args[0].get(name) for name in expected} == expected


def test_unescaped_at_sign_is_rejected_without_quoting_password():
    with pytest.raises(ValueError, match="%40") as exc_info:
        Database("postgresql://ann:top@secret@localhost/data")
    assert "secret" not in str(exc_info.value)


def test_pooled_connections_keep_no_session_state(new_pgbouncer_url):
    url = new_pgbouncer_url()
    for _ in range(3):
        with closing(Database(url)) as database:
            migrate_database(database)
            for _ in range(10):  # psycopg's default prepares a statement after five executions
                execute_write(database, "UPDATE revision SET number = number + 1")
    with closing(Database(url)) as database, ExitStack() as stack:
        assert fetch_scalar(database, "SELECT number FROM revision") == 30
        for session in [stack.enter_context(database.begin_read()) for _ in range(3)]:  # every server connection
            assert session.scalar(text("SELECT count(*) FROM pg_prepared_statements")) == 0
            assert session.scalar(text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")) == 0
            assert session.scalar(text("SHOW idle_in_transaction_session_timeout")) == "0"


def test_long_statement_outlasts_timeout(postgres, new_pgbouncer_url):
    def run_long_statement(url):
        with closing(Database(f"{url}?{SHORT_TIMEOUT}")) as database:
            return fetch_scalar(database, "SELECT 7 FROM pg_sleep(4.5)")

    with ThreadPoolExecutor() as executor:
        assert list(executor.map(run_long_statement, [postgres.create_database(), new_pgbouncer_url()])) == [7, 7]


def test_suspended_server_times_out_query_connection_and_pool_wait(postgres):
    url = f"{postgres.create_database()}?{SHORT_TIMEOUT}"
    with ExitStack() as stack, ThreadPoolExecutor(8) as executor:
        querying, idle, unconnected, exhausted = (stack.enter_context(closing(Database(url))) for _ in range(4))
        fetch_scalar(idle, "SELECT 1")
        connections = [stack.enter_context(exhausted.engine.connect()) for _ in range(25)]
        futures = [executor.submit(fetch_scalar, querying, "SELECT pg_sleep(60)")]
        wait_until(lambda: fetch_scalar(idle, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        with postgres.suspend():
            futures += [executor.submit(fetch_scalar, pool, "SELECT 1") for pool in (idle, unconnected, exhausted)]
            assert "timeout expired" in str(futures[2].exception(60))
            retries = [executor.submit(fetch_scalar, unconnected, "SELECT 1") for _ in range(4)]
            errors = [future.exception(60) for future in futures + retries]
        assert all(isinstance(error, UNAVAILABLE_ERRORS) for error in errors), errors
        assert "did not respond within 2 s" in str(errors[0])
        assert "QueuePool limit" in str(errors[3])
        assert sum("another is in progress" in str(error) for error in errors) == 3
        connections[0].close()
        assert [fetch_scalar(pool, "SELECT 1") for pool in (querying, idle, unconnected, exhausted)] == [1] * 4


def test_suspended_backend_times_out_although_server_is_up(postgres):
    with closing(Database(f"{postgres.create_database()}?{SHORT_TIMEOUT}")) as database:
        with database.begin_read() as session:
            backend = psutil.Process(session.scalar(text("SELECT pg_backend_pid()")))
            backend.suspend()
            try:
                with pytest.raises(UNAVAILABLE_ERRORS, match="did not respond"):
                    session.execute(text("SELECT 1"))
            finally:
                backend.resume()
        assert fetch_scalar(database, "SELECT 1") == 1


def test_failover_skips_refusing_stalled_and_read_only_hosts(postgres):
    with ExitStack() as stack:
        second_server = PostgresServer()
        stack.callback(second_server.stop_and_delete)
        name = postgres.create_database().rpartition("/")[2]
        second_server.run_client("createdb", "-h127.0.0.1", f"-p{second_server.port}", "-Utests", name)
        refusing_socket = stack.enter_context(socket.socket())
        refusing_socket.bind(("127.0.0.1", 0))
        stalled_socket = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        ports = [refusing_socket.getsockname()[1], postgres.port, stalled_socket.getsockname()[1], second_server.port]
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
        url = f"postgresql://tests@{hosts}/{name}?target_session_attrs=read-write&{SHORT_TIMEOUT}"
        database = stack.enter_context(closing(Database(url)))
        assert fetch_scalar(database, "SELECT inet_server_port()") == postgres.port

        # Demote the first server, for new sessions and for the pooled one.
        execute_write(database, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        execute_write(database, "SET default_transaction_read_only = on")
        with pytest.raises(UNAVAILABLE_ERRORS, match="read-only"):
            execute_write(database, "CREATE TABLE example (x int)")
        execute_write(database, "CREATE TABLE example (x int)")
        assert fetch_scalar(database, "SELECT inet_server_port()") == second_server.port


def test_server_works_behind_pgbouncer_and_recovers_from_suspended_postgres(postgres, new_pgbouncer_url):
    with Server(f"{new_pgbouncer_url()}?{SHORT_TIMEOUT}") as server:
        model = server.train(spec={"kind": "tree"}, name="pooled")
        batch_request = {"model": "pooled", "dataset_id": "iris"}
        batch = get_json_body(server.http.post("/v1/batches", params={"wait": 200}, json=batch_request))
        assert (batch["status"], batch["attempt"]) == ("succeeded", 1)
        assert server.get("/v1/models/pooled/drift")["rows"] == 150
        expected = server.predict("pooled", [model["example"]])

        with postgres.suspend(), ThreadPoolExecutor(60) as executor:  # more requests than threads and connections
            for response in executor.map(server.http.get, ["/health/ready", "/v1/models"] * 30):
                assert_problem_response(response, 503)
                assert "Retry-After" in response.headers
            assert server.predict("pooled", [model["example"]]) == expected
            wait_until(lambda: "The worker will retry" in server.read_log())
        wait_until(lambda: all(server.http.get("/health/ready").is_success for _ in range(5)))
        assert server.train(spec={"kind": "tree"}, name="pooled")["version"] == 2
        assert "The worker exited" not in server.read_log()
