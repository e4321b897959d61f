"""The database connection pool and model cache of a process that serves requests."""

import logging
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress

from ...db.database import UNAVAILABLE_ERRORS, Database
from ...inference.predictor import Predictor
from ...resource_limits import count_available_threads
from ...settings import Settings
from . import refs
from .loading import load_monitored_predictor

log = logging.getLogger(__name__)


class ModelCache:
    """An LRU cache of loaded models, bounded in bytes. Not thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._predictors: OrderedDict[str, Predictor] = OrderedDict()
        self.counters = dict.fromkeys(("model_cache_hits", "model_cache_loads", "model_cache_evictions"), 0)

    def list_model_ids(self) -> list[str]:
        return list(self._predictors)

    def get_memory_bytes(self) -> int:
        return sum(predictor.memory_bytes for predictor in self._predictors.values())

    def get(self, model_id: str) -> Predictor | None:
        if (predictor := self._predictors.get(model_id)) is not None:
            self._predictors.move_to_end(model_id)
            self.counters["model_cache_hits"] += 1
        return predictor

    def add(self, predictor: Predictor) -> None:
        """Add `predictor` and evict others. It stays even if it exceeds the limit, or each request would reload it."""
        self._predictors[predictor.id] = predictor
        self.counters["model_cache_loads"] += 1
        total_bytes = self.get_memory_bytes()
        while total_bytes > self._max_bytes and len(self._predictors) > 1:
            total_bytes -= self._predictors.popitem(last=False)[1].memory_bytes
            self.counters["model_cache_evictions"] += 1

    def retain_models(self, model_ids: Iterable[str]) -> None:
        """Evict every model that is not in `model_ids`."""
        for model_id in self._predictors.keys() - model_ids:
            del self._predictors[model_id]


class ProcessState:
    """The first argument of every task that runs in the process pool."""

    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings.database_url)
        self.model_cache = ModelCache(settings.model_cache_size)
        self.thread_count = settings.threads or count_available_threads()

    @staticmethod
    def warm_up() -> None:
        """Load or compile the prediction kernels, so that no request waits for them."""
        from ...analysis.explanations import tree_shap
        from ...ensembles.warm_up import warm_up_prediction
        from ...jit.compilation import get_cache_directory

        if (cache_directory := get_cache_directory()) is None or not any(cache_directory.iterdir()):
            log.info("Compiling the kernels for this machine. They are cached, so later starts are fast.")
        warm_up_prediction()
        tree_shap.warm_up_kernels()

    def get_predictor(self, model_id: str) -> Predictor:
        """Return a cached model, loading it if needed. Raise `NotFoundError` if it was deleted.

        This blocks, so the event loop uses `ModelResolver` instead.
        """
        with suppress(*UNAVAILABLE_ERRORS):  # loaded models keep serving during a database outage
            self.model_cache.retain_models(refs.resolve_refs(self.database, refs=self.model_cache.list_model_ids()))
        if (predictor := self.model_cache.get(model_id)) is None:
            predictor = load_monitored_predictor(self.database, model_id=model_id)
            self.model_cache.add(predictor)
        return predictor
