"""An API process's cache from refs to loaded models, invalidated through the revision counter."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from anyio import CapacityLimiter, to_thread
from sqlalchemy.exc import SQLAlchemyError

from ...db.blobs import MissingBlobError
from ...db.database import UNAVAILABLE_ERRORS, Database
from ...errors import NotFoundError
from ...inference.predictor import Predictor
from ..registry import refs
from ..registry.loading import load_monitored_predictor
from ..registry.process_state import ProcessState

POLL_INTERVAL_SECONDS = 0.25
PROPAGATION_SECONDS = POLL_INTERVAL_SECONDS + 0.1  # until every process has polled and applied a change
MAX_THREADS = 4  # for lookups, and separately for loads


class ModelResolver:
    """Resolves refs to loaded models. A cached ref costs two dictionary lookups. Use it only from the event loop.

    When a cached ref moves to another model, the old model keeps serving it until the new one is loaded,
    unless the old model was deleted.
    """

    def __init__(self, state: ProcessState, control_database: Database) -> None:
        self._database = control_database
        self._load_model = partial(load_monitored_predictor, state.database)
        self._lookup_limiter = CapacityLimiter(MAX_THREADS)
        self._load_limiter = CapacityLimiter(MAX_THREADS)
        self._cache = state.model_cache
        self._model_ids: dict[str, str] = {}  # by ref
        self._fallback_predictors: dict[str, Predictor] = {}  # by ref
        self._swap_tasks: set[asyncio.Task[None]] = set()
        self._revision = -1
        self._polled_at = -1.0
        self._poll_lock = asyncio.Lock()
        self._in_flight: dict[object, asyncio.Future[Any]] = {}

    async def resolve_ref(self, ref: str) -> str:
        """Return the id of the model that `ref` refers to."""
        while ref not in self._model_ids:
            model_ids = self._model_ids  # a refresh replaces the dict, which discards this possibly stale result
            fetch_model_id = partial(refs.resolve_ref, self._database, ref=ref)
            model_ids[ref] = await self._run_single_flight((ref, self._revision), fetch_model_id, self._lookup_limiter)
        return self._model_ids[ref]

    async def get_predictor(self, ref: str) -> Predictor:
        predictor = self._cache.get(self._model_ids.get(ref, ref)) or self._fallback_predictors.get(ref)
        return predictor or await self.run_with_model(ref, self._load_predictor)

    async def run_with_model[T](self, ref: str, function: Callable[[str], Awaitable[T]]) -> T:
        """Await `function(model_id)`. Retry with the new model if `ref` has moved and its old model is deleted."""
        model_id = await self.resolve_ref(ref)
        while True:
            try:
                return await function(model_id)
            except NotFoundError, MissingBlobError:
                await self._poll_revision()
                failed_id = model_id
                model_id = await self.resolve_ref(ref)
                if model_id == failed_id:
                    raise

    async def refresh_refs(self) -> None:
        """Apply the ref changes of all processes, and wait until the new models are loaded."""
        with contextlib.suppress(*UNAVAILABLE_ERRORS):  # the caller has committed its change, so it must not fail
            await self._poll_revision()
        if self._swap_tasks:
            await asyncio.wait(self._swap_tasks)

    async def poll_refs(self) -> None:
        while True:
            with contextlib.suppress(SQLAlchemyError):  # loaded models keep serving during a database outage
                await self._poll_revision()
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _poll_revision(self) -> None:
        """If the revision has changed, resolve all cached refs again and start swapping those that moved."""
        requested_at = time.monotonic()
        async with self._poll_lock:
            if self._polled_at > requested_at:  # concurrent callers share one query
                return
            self._polled_at = time.monotonic()
            revision = await asyncio.to_thread(refs.get_revision, self._database)
            if revision == self._revision:
                return
            new_ids: dict[str, str] = {}
            queried_refs: set[str] = set()
            # Requests can add refs during each query, so repeat until none is left.
            while pending_refs := self._list_refs_in_use() - queried_refs:
                new_ids |= await asyncio.to_thread(refs.resolve_refs, self._database, refs=pending_refs)
                queried_refs |= pending_refs
            old_ids, self._model_ids = self._model_ids, new_ids
            self._revision = revision
            for ref, old_id in old_ids.items():
                if new_ids.get(ref) != old_id:
                    self._start_swap(ref, old_id)
            self._cache.retain_models(set(new_ids.values()))
            fallbacks = self._fallback_predictors.items()
            self._fallback_predictors = {ref: fallback for ref, fallback in fallbacks if fallback.id in new_ids}

    def _list_refs_in_use(self) -> set[str]:
        """Return the cached refs, and the ids of all loaded models."""
        fallback_ids = (predictor.id for predictor in self._fallback_predictors.values())
        return {*self._model_ids, *self._cache.list_model_ids(), *fallback_ids}

    def _start_swap(self, ref: str, old_id: str) -> None:
        """Load the new model of `ref` in the background, and serve it with the old model until then."""
        fallback = self._fallback_predictors.pop(ref, None)
        if ref not in self._model_ids:
            return
        fallback = self._cache.get(old_id) or fallback
        if fallback:
            self._fallback_predictors[ref] = fallback
            task = asyncio.create_task(self._finish_swap(ref, self._model_ids[ref]))
            self._swap_tasks.add(task)
            task.add_done_callback(self._swap_tasks.discard)

    async def _finish_swap(self, ref: str, model_id: str) -> None:
        with contextlib.suppress(Exception):  # the next request retries the load and reports the error
            await self._load_predictor(model_id)
        if self._model_ids.get(ref) in (model_id, None):  # otherwise it has moved again
            self._fallback_predictors.pop(ref, None)

    async def _load_predictor(self, model_id: str) -> Predictor:
        if (predictor := self._cache.get(model_id)) is None:
            load_model = partial(self._load_model, model_id=model_id)
            predictor = await self._run_single_flight(model_id, load_model, self._load_limiter)
            if model_id in self._model_ids.values():  # otherwise it may have been deleted during the load
                self._cache.add(predictor)
        return predictor

    async def _run_single_flight[T](self, key: object, function: Callable[[], T], limiter: CapacityLimiter) -> T:
        """Run `function` on a thread, once for all concurrent callers with `key`. Cancellation does not stop it."""
        if key not in self._in_flight:
            self._in_flight[key] = asyncio.ensure_future(to_thread.run_sync(function, limiter=limiter))
            self._in_flight[key].add_done_callback(lambda _: self._in_flight.pop(key))
        result: T = await asyncio.shield(self._in_flight[key])
        return result
