import asyncio
import threading

import pytest
from ensemblery.errors import NotFoundError
from ensemblery.services.registry.loading import load_predictor
from ensemblery.services.registry.process_state import ProcessState
from ensemblery.services.runtime import model_resolver
from ensemblery.services.runtime.model_resolver import ModelResolver
from ensemblery.settings import Settings
from sqlalchemy import event
from support.servers import get_json_body


@pytest.fixture(scope="module")
def forests(api):
    spec = {"kind": "random_forest", "n_estimators": 50}
    return [api.train("diabetes", "progression", spec=spec) for _ in range(3)]


@pytest.fixture
def create_state(api):
    states = []

    def create_process_state(**settings):
        states.append(ProcessState(Settings(database_url=api.database_url, **settings)))
        return states[-1]

    yield create_process_state
    for state in states:
        state.database.close()


def test_concurrent_requests_share_one_load_and_cache_hits_need_no_query(create_state, forests):
    state = create_state()
    statements = []
    event.listen(state.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    async def run_scenario():
        resolver = ModelResolver(state, state.database)
        predictors = await asyncio.gather(*(resolver.get_predictor(forests[0]["id"]) for _ in range(50)))
        assert sum("chunks" in statement for statement in statements) == 1
        statements.clear()
        assert set(predictors) == {await resolver.get_predictor(forests[0]["id"])}
        assert statements == []
        with pytest.raises(NotFoundError):
            await resolver.get_predictor("unknown")

    asyncio.run(run_scenario())


def test_cache_evicts_least_recently_used_model(create_state, forests):
    first, second, third = (model["id"] for model in forests)
    memory_bytes = load_predictor(create_state().database, model_id=first).memory_bytes
    assert memory_bytes > forests[0]["size"]  # the stored file is compressed

    large_state = create_state(model_cache_size=int(2.5 * memory_bytes))
    small_state = create_state(model_cache_size=1)
    for model_id in (first, second, first, third):
        large_state.get_predictor(model_id)
        small_state.get_predictor(model_id)
    assert large_state.model_cache.list_model_ids() == [first, third]
    assert small_state.model_cache.list_model_ids() == [third]


def test_process_state_evicts_deleted_models(api, create_state, forests):
    state = create_state()
    deleted_id = api.train(spec={"kind": "tree"})["id"]
    state.get_predictor(deleted_id)
    api.http.delete(f"/v1/models/{deleted_id}").raise_for_status()
    with pytest.raises(NotFoundError):
        state.get_predictor(deleted_id)
    state.get_predictor(forests[0]["id"])
    assert state.model_cache.list_model_ids() == [forests[0]["id"]]


def test_old_model_serves_moved_alias_until_new_model_is_loaded(api, create_state):
    old_id, new_id = (api.train(name="swapped", spec={"kind": "tree"})["id"] for _ in range(2))
    state = create_state()
    load_allowed = threading.Event()

    def block_blob_reads(connection, cursor, statement, *_):
        if "chunks" in statement:
            load_allowed.wait(60)

    def move_alias(version):
        get_json_body(api.http.put("/v1/models/swapped/aliases/live", json={"version": version}))

    async def run_scenario():
        resolver = ModelResolver(state, state.database)
        move_alias(1)
        assert (await resolver.get_predictor("swapped@live")).id == old_id
        event.listen(state.database.engine, "before_cursor_execute", block_blob_reads)
        move_alias(2)
        poll_task = asyncio.create_task(resolver.poll_refs())
        while await resolver.resolve_ref("swapped@live") != new_id:
            await asyncio.sleep(0.01)
        assert (await resolver.get_predictor("swapped@live")).id == old_id
        load_allowed.set()
        await resolver.refresh_refs()
        assert (await resolver.get_predictor("swapped@live")).id == new_id
        poll_task.cancel()

    asyncio.run(run_scenario())


def test_model_deleted_while_it_loads_is_not_cached(api, create_state, monkeypatch):
    model_id = api.train(spec={"kind": "tree"})["id"]
    is_loaded = threading.Event()
    may_return = threading.Event()

    def load_and_wait(database, *, model_id):
        predictor = load_predictor(database, model_id=model_id)
        is_loaded.set()
        may_return.wait(60)
        return predictor

    async def run_scenario():
        state = create_state()
        resolver = ModelResolver(state, state.database)
        first_request = asyncio.create_task(resolver.get_predictor(model_id))
        await asyncio.to_thread(is_loaded.wait, 60)
        api.http.delete(f"/v1/models/{model_id}").raise_for_status()
        await resolver.refresh_refs()
        may_return.set()
        await first_request
        with pytest.raises(NotFoundError):
            await resolver.get_predictor(model_id)

    monkeypatch.setattr(model_resolver, "load_monitored_predictor", load_and_wait)
    asyncio.run(run_scenario())


def test_deleted_model_is_not_a_fallback_while_its_predecessor_loads(api, create_state):
    old_id, new_id = (api.train(name="no_fallback", spec={"kind": "tree"})["id"] for _ in range(2))

    async def run_scenario():
        state = create_state()
        resolver = ModelResolver(state, state.database)
        assert (await resolver.get_predictor("no_fallback")).id == new_id
        api.http.delete(f"/v1/models/{new_id}").raise_for_status()
        poll_task = asyncio.create_task(resolver.poll_refs())
        while await resolver.resolve_ref("no_fallback") != old_id:
            await asyncio.sleep(0)
        assert (await resolver.get_predictor("no_fallback")).id == old_id
        poll_task.cancel()

    asyncio.run(run_scenario())


def test_cached_ref_to_deleted_model_is_resolved_again(api, create_state):
    old_id, new_id = (api.train(name="deleted_latest", spec={"kind": "tree"})["id"] for _ in range(2))

    async def run_scenario():
        state = create_state()
        resolver = ModelResolver(state, state.database)
        assert await resolver.resolve_ref("deleted_latest") == new_id
        assert api.http.delete(f"/v1/models/{new_id}").is_success
        assert (await resolver.get_predictor("deleted_latest")).id == old_id

    asyncio.run(run_scenario())
