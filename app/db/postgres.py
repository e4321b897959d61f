"""The Postgres engine: host lists, timeouts and failover.

Connections keep no session state (prepared statements, settings or locks), so a transaction pooler can share them.
"""

import re
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict, timeout_from_conninfo
from sqlalchemy import URL, Connection, Engine, ExceptionContext, event, make_url
from sqlalchemy.exc import OperationalError

IDLE_WRITE_TIMEOUT_MS = 10_000
POOL_TIMEOUT_FACTOR = 2  # the timeout for a pooled connection, as a multiple of `connect_timeout`
# With these keepalives, a connection to a host that disappears without closing it times out after about 10 s.
DEFAULT_PARAMETERS = {
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# An idle-in-transaction timeout, and a server that is read-only during failover. psycopg raises InternalError for both.
TRANSIENT_SQLSTATES = ("25P03", "25006")
_URL_PATTERN = re.compile(r"[^:]+://(?P<credentials>[^:/]*(?::[^@]*)?@)?(?P<hosts>[^/?@]*)(?P<suffix>[/?].*|)")
# A pooler hides the backend's pid, so any long statement of this role counts. `disabled` is `track_activities = off`.
_LONG_STATEMENT_QUERY = """
    SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND (
        state = 'disabled'
        OR state = 'active' AND query_start < now() - interval '1 s' AND wait_event_type IS DISTINCT FROM 'Client'
    )
"""


class TimeoutConnection(psycopg.Connection[Any]):
    """A connection that closes and raises if its socket is inactive for `timeout_seconds` during a call.

    TCP keepalives miss a suspended server or a stalled proxy, whose kernel still acknowledges packets.
    """

    timeout_seconds: float

    def wait[T](self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._enforce_timeout(gen), *arguments, **options)

    def should_extend_timeout(self) -> bool:
        return False

    def _enforce_timeout[T](self, operation: PQGen[T]) -> PQGen[T]:
        """Delegate to `operation`. psycopg sends it the socket's ready events, or 0 after each polling interval."""
        try:
            awaited_events = next(operation)
            while True:
                deadline = time.monotonic() + self.timeout_seconds
                while not (ready_events := (yield awaited_events)) and time.monotonic() < deadline:
                    pass
                if not ready_events and self.should_extend_timeout():
                    continue
                # Poll once more, since the response may have arrived during `should_extend_timeout`.
                if not (ready_events := ready_events or (yield awaited_events)):
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"the server did not respond within {self.timeout_seconds} s")
                awaited_events = operation.send(ready_events)
        except StopIteration as stop:
            result: T = stop.value
            return result


class ProbingConnection(TimeoutConnection):
    """A connection whose timeout is extended for as long as the server reports a long statement in progress."""

    def should_extend_timeout(self) -> bool:
        with (
            suppress(psycopg.Error),
            closing(TimeoutConnection.connect(self.info.dsn, password=self.info.password, autocommit=True)) as probe,
        ):
            probe.timeout_seconds = self.timeout_seconds
            return probe.execute(_LONG_STATEMENT_QUERY).rowcount > 0
        return False


class _Connector:
    """Opens connections, as a circuit breaker: after a timeout, one thread retries while the others fail at once.

    Otherwise each request would hold a thread for the whole timeout, and requests would queue without limit.
    """

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._has_timed_out = False
        self._retry_lock = threading.Lock()

    def open_connection(self, parameters: dict[str, Any]) -> ProbingConnection:
        is_retry = self._has_timed_out
        if is_retry and not self._retry_lock.acquire(blocking=False):
            raise psycopg.OperationalError("the last connection attempt timed out, and another is in progress")
        started_at = time.monotonic()
        try:
            connection = ProbingConnection.connect(**parameters, prepare_threshold=None)
            connection.timeout_seconds = self._timeout_seconds
            self._has_timed_out = False
            return connection
        except psycopg.OperationalError:  # with several hosts, its type describes only the last attempt
            self._has_timed_out = time.monotonic() - started_at >= self._timeout_seconds
            raise
        finally:
            if is_retry:
                self._retry_lock.release()


def open_postgres(url: str, create_engine: Callable[..., Engine]) -> Engine:
    """Return the engine for `url`. `create_engine` takes the arguments of SQLAlchemy's function of that name."""
    try:
        parsed_url, address = _parse_url(url)
        timeout_seconds = timeout_from_conninfo({"connect_timeout": str(parsed_url.query["connect_timeout"])})
    except psycopg.ProgrammingError as error:
        raise ValueError(str(error).strip()) from None
    pool_timeout = POOL_TIMEOUT_FACTOR * timeout_seconds
    engine = create_engine(parsed_url, connect_args=address, pool_pre_ping=True, pool_timeout=pool_timeout)
    connector = _Connector(timeout_seconds)
    event.listen(engine, "do_connect", lambda _dialect, _record, _, parameters: connector.open_connection(parameters))
    event.listen(engine, "begin", _set_idle_timeout)
    event.listen(engine, "handle_error", _translate_transient_error)
    return engine


def _parse_url(url: str) -> tuple[URL, dict[str, Any]]:
    """Split `url` into a URL without hosts, and libpq's `host` and `port` lists, which SQLAlchemy cannot parse."""
    if (match := _URL_PATTERN.fullmatch(url)) is None:
        raise ValueError(
            "A Postgres URL has the form postgresql://user:password@host:port/database, with @ in values as %40."
        )
    parsed_url = make_url(f"postgresql+psycopg://{match['credentials'] or ''}{match['suffix']}")
    address = conninfo_to_dict(f"postgresql://{match['hosts']}")
    query = {**DEFAULT_PARAMETERS, **parsed_url.query}
    if "host" in query:  # query parameters take precedence
        address.pop("host", None)
    if isinstance(port := query.get("port"), str):  # SQLAlchemy would reject one port for several hosts
        address["port"] = port
        del query["port"]
    return parsed_url.set(query=query), address


def _set_idle_timeout(connection: Connection) -> None:
    """Limit idle time in a write transaction, or a client that hangs or loses power would hold its locks for hours."""
    if connection.get_execution_options().get("writes"):
        connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {IDLE_WRITE_TIMEOUT_MS}")


def _translate_transient_error(context: ExceptionContext) -> Exception | None:
    cause = context.original_exception
    if getattr(cause, "sqlstate", None) not in TRANSIENT_SQLSTATES:
        return None
    context.is_disconnect = True  # replaces the pooled connections, so that `target_session_attrs` selects a host again
    return OperationalError(None, None, cause)
