"""Supervised tasks and the readiness probe. The application runs in process, so that a task can be made to fail."""

import asyncio
import threading

import httpx
import pytest
from anyio import to_thread
from ensemblery import temporary_files
from ensemblery.db.migrate import migrate_database
from ensemblery.main import create_app
from ensemblery.services.auth.keyring import ApiKeyCache
from ensemblery.services.runtime import background_tasks
from ensemblery.settings import Settings


def raise_error(*_):
    raise RuntimeError("injected failure")


@pytest.fixture
def run_with_app(sqlite_url, monkeypatch):
    """A function that awaits `scenario(client, runtime)` while the background tasks run."""
    monkeypatch.setattr(background_tasks, "RECOVERY_SECONDS", 0.5)
    app = create_app(Settings(database_url=sqlite_url, api_key=None))
    runtime = app.state.runtime
    migrate_database(runtime.database)
    runtime.is_warmed_up = True
    monkeypatch.setattr(runtime.process_pool, "warm_up", lambda: asyncio.sleep(0))

    async def run_scenario(scenario):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        async with asyncio.timeout(60), runtime.run_background_tasks(), client:
            await scenario(client, runtime)

    return lambda scenario: asyncio.run(run_scenario(scenario))


async def wait_for_readiness_text(client, text):
    while text not in (response := await client.get("/health/ready")).text:
        await asyncio.sleep(0.02)
    return response


@pytest.mark.parametrize(
    ("owner", "function_name", "task_name", "status"),
    [
        (ApiKeyCache, "try_refresh_keys", "poll_keys", 503),
        (temporary_files, "delete_stale_files", "delete_stale_files", 200),
    ],
)
def test_failing_task_is_reported_and_restarted(run_with_app, monkeypatch, owner, function_name, task_name, status):
    function = getattr(owner, function_name)
    monkeypatch.setattr(owner, function_name, raise_error)

    async def check_readiness(client, _):
        assert (await wait_for_readiness_text(client, task_name)).status_code == status
        monkeypatch.setattr(owner, function_name, function)
        assert (await wait_for_readiness_text(client, '{"status":"ok"}')).status_code == 200

    run_with_app(check_readiness)


def test_probes_respond_while_requests_exhaust_threads_and_connections(run_with_app):
    release_event = threading.Event()

    def hold_connection(database):
        with database.engine.connect():
            release_event.wait(60)

    async def check_probes(client, runtime):
        limiter = to_thread.current_default_thread_limiter()
        calls = asyncio.gather(*(runtime.call_service(hold_connection) for _ in range(int(limiter.total_tokens))))
        while limiter.available_tokens:
            await asyncio.sleep(0.01)
        assert (await client.get("/health/ready")).json() == {"status": "ok"}
        assert "ensemblery_database_up 1.0" in (await client.get("/metrics")).text
        assert not limiter.available_tokens
        release_event.set()
        await calls

    run_with_app(check_probes)
