"""The API key cache and rate limiter. Checking a cached key needs no query, so it works during a database outage."""

import asyncio
import contextlib
import time
from collections import defaultdict
from dataclasses import dataclass, field

from pydantic import SecretStr
from sqlalchemy import case, select, update
from sqlalchemy.exc import SQLAlchemyError

from ...db.database import Database
from ...db.rows import KeyRow, ModelRow, Now
from ..registry import refs
from . import keys

POLL_INTERVAL_SECONDS = 0.25
REFRESH_TIMEOUT_SECONDS = 2
WINDOW_SECONDS = 60
ROUNDING_TOLERANCE_SECONDS = 1e-4


@dataclass(slots=True)
class RateLimiter:
    """The generic cell rate algorithm (GCRA), with a burst of one minute's requests, shared through the database."""

    theoretical_arrival_time: float = 0.0  # on this process's monotonic clock
    unsynced_seconds: float = 0.0  # backlog that is not yet recorded in the database

    def acquire(self, rate_limit: int) -> float:
        """Admit a request and return 0, or return the seconds to wait. `rate_limit` is in requests per minute."""
        now = time.monotonic()
        emission_interval = WINDOW_SECONDS / rate_limit
        backlog_seconds = max(self.theoretical_arrival_time - now, 0) + emission_interval
        if backlog_seconds > WINDOW_SECONDS + ROUNDING_TOLERANCE_SECONDS:
            return backlog_seconds - WINDOW_SECONDS
        self.theoretical_arrival_time = now + backlog_seconds
        self.unsynced_seconds += emission_interval
        return 0


@dataclass(slots=True)
class Grant:
    """The permissions of an API key."""

    id: str
    scope: str
    is_revoked: bool = False
    rate_limit: int | None = None
    model: str | None = None
    model_ids: frozenset[str] = frozenset()
    rate_limiter: RateLimiter = field(default_factory=RateLimiter)

    def can_access_model(self, ref: str) -> bool:
        return self.model is None or ref.partition("@")[0] == self.model or ref in self.model_ids


class ApiKeyCache:
    """A process's copy of the API keys, indexed by digest. Use it only from the event loop."""

    def __init__(self, database: Database, environment_key: SecretStr | None) -> None:
        self._database = database
        self._environment_grants: dict[bytes, Grant] = {}
        if environment_key is not None:
            digest = keys.hash_key(environment_key.get_secret_value().encode())
            self._environment_grants[digest] = Grant("environment", "admin")
        self._grants = self._environment_grants
        self._revision: int | None = None
        self._refreshed_at = -1.0
        self._refresh_lock = asyncio.Lock()
        self.is_key_required = True  # fail closed until the first refresh

    def find_key(self, key: bytes) -> Grant | None:
        """Return the cached grant of `key`. The lookup is by digest, so its timing reveals nothing about any key."""
        return self._grants.get(keys.hash_key(key))

    async def refresh_and_find_key(self, key: bytes) -> Grant | None:
        """Refresh the cache and look `key` up: another process may just have created it, or a model version for it."""
        if keys.KEY_PATTERN.fullmatch(key.decode("latin-1")):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(self.try_refresh_keys()), REFRESH_TIMEOUT_SECONDS)
        return self.find_key(key)

    async def refresh_keys(self) -> None:
        """Reload the keys if the revision has changed. Concurrent callers share one query."""
        requested_at = time.monotonic()
        async with self._refresh_lock:
            if self._refreshed_at > requested_at:
                return
            self._refreshed_at = time.monotonic()
            revision = await asyncio.to_thread(refs.get_revision, self._database)
            if revision != self._revision:
                stored_grants = await asyncio.to_thread(_read_grants, self._database)
                for digest in stored_grants.keys() & self._grants.keys():
                    stored_grants[digest].rate_limiter = self._grants[digest].rate_limiter
                self._grants = self._environment_grants | stored_grants  # a stored key keeps its own scope
                self._revision = revision
                self.is_key_required = bool(self._grants)

    async def poll_keys(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            await self.try_refresh_keys()

    async def sync_rate_limits(self) -> None:
        """Share rate limit usage with other processes. Separate from `poll_keys`, so locks never delay a revocation."""
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            active_grants = [grant for grant in self._grants.values() if grant.rate_limiter.unsynced_seconds]
            if not active_grants:
                continue
            usage_seconds = {grant.id: grant.rate_limiter.unsynced_seconds for grant in active_grants}
            backlog_seconds = {}
            with contextlib.suppress(SQLAlchemyError):  # each process then enforces the limit independently
                backlog_seconds = await asyncio.to_thread(_record_usage, self._database, usage_seconds)
            for grant in active_grants:
                limiter = grant.rate_limiter
                limiter.unsynced_seconds -= usage_seconds[grant.id]
                if grant.id in backlog_seconds:
                    total_backlog = backlog_seconds[grant.id] + limiter.unsynced_seconds
                    limiter.theoretical_arrival_time = time.monotonic() + total_backlog

    async def try_refresh_keys(self) -> None:
        with contextlib.suppress(SQLAlchemyError):
            await self.refresh_keys()


def _read_grants(database: Database) -> dict[bytes, Grant]:
    restricted_models = select(ModelRow.name, ModelRow.id).where(ModelRow.name.in_(select(KeyRow.model)))
    model_ids_by_name = defaultdict(set)
    with database.begin_read() as session:
        for name, model_id in session.execute(restricted_models):
            model_ids_by_name[name].add(model_id)
        clock_offset = time.monotonic() - session.scalars(select(Now())).one()
        return {
            row.digest: Grant(
                id=row.id,
                scope=row.scope,
                is_revoked=row.revoked_at is not None,
                rate_limit=row.rate_limit,
                model=row.model,
                model_ids=frozenset(model_ids_by_name[row.model]),
                rate_limiter=RateLimiter(clock_offset + row.theoretical_arrival_time),
            )
            for row in session.scalars(select(KeyRow))
        }


def _record_usage(database: Database, usage_seconds: dict[str, float]) -> dict[str, float]:
    """Add `usage_seconds` to the stored backlog of each key id, and return the resulting backlogs in seconds."""
    arrival_time = KeyRow.theoretical_arrival_time
    start_time = case((arrival_time > Now(), arrival_time), else_=Now())
    backlog_seconds = {}
    with database.begin_write() as session:
        for key_id, seconds in sorted(usage_seconds.items()):  # a fixed lock order prevents deadlocks
            statement = update(KeyRow).where(KeyRow.id == key_id).values({arrival_time: start_time + seconds})
            backlog_seconds[key_id] = session.scalar(statement.returning(arrival_time - Now())) or 0.0
    return backlog_seconds
