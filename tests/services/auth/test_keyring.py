import asyncio

import pytest
from ensemblery.services.auth import keyring, keys
from ensemblery.services.auth.keyring import ApiKeyCache, RateLimiter
from pydantic import SecretStr
from sqlalchemy import event


def create_key(database, **fields):
    return keys.create_key(database, request=keys.KeyRequest(**fields), has_admin_key=False)["key"].encode()


def test_limiter_admits_one_minute_burst_then_steady_rate(monkeypatch):
    now = 1000.0
    limiter = RateLimiter()
    monkeypatch.setattr(keyring.time, "monotonic", lambda: now)
    assert [limiter.acquire(6) for _ in range(8)] == [0] * 6 + [10, 10]
    now += 25
    assert [limiter.acquire(6) for _ in range(3)] == [0, 0, 5]
    now += 10_000
    assert sum(limiter.acquire(6) == 0 for _ in range(100)) == 6


@pytest.mark.parametrize("rate", [1, 7, 11, 600, 9973])
def test_full_burst_is_admitted_despite_rounding(monkeypatch, rate):
    monkeypatch.setattr(keyring.time, "monotonic", lambda: 1234567.891)
    limiter = RateLimiter()
    assert sum(limiter.acquire(rate) == 0 for _ in range(rate + 5)) == rate


def test_processes_share_one_rate_limit(database):
    key = create_key(database, scope="predict", rate_limit=4)

    async def acquire_from_each_cache():
        caches = [ApiKeyCache(database, None) for _ in range(3)]
        admitted_counts = []
        for cache, request_count in zip(caches, (1, 2, 4), strict=True):
            await cache.refresh_keys()
            sync_task = asyncio.create_task(cache.sync_rate_limits())
            limiter = cache.find_key(key).rate_limiter
            admitted_counts.append(sum(limiter.acquire(4) == 0 for _ in range(request_count)))
            while limiter.unsynced_seconds:
                await asyncio.sleep(0.02)
            sync_task.cancel()
        return admitted_counts

    assert asyncio.run(acquire_from_each_cache()) == [1, 2, 1]


def test_cached_keys_need_no_query_and_unknown_keys_share_queries(database):
    key = create_key(database, scope="admin")
    cache = ApiKeyCache(database, None)
    queries = []

    async def look_up_keys():
        await cache.refresh_keys()
        event.listen(database.engine, "begin", queries.append)
        assert cache.find_key(key).scope == "admin"
        assert await cache.refresh_and_find_key(b"malformed key") is None
        assert queries == []
        return await asyncio.gather(*(cache.refresh_and_find_key(b"ens_%048x" % index) for index in range(200)))

    assert set(asyncio.run(look_up_keys())) == {None}
    assert 1 <= len(queries) <= 10


def test_stored_key_keeps_its_scope_when_set_as_environment_key(database):
    """The client reads the same variable, so it may be set in the shell that starts a server."""
    key = create_key(database, scope="predict")
    cache = ApiKeyCache(database, SecretStr(key.decode()))
    asyncio.run(cache.refresh_keys())
    assert cache.find_key(key).scope == "predict"
