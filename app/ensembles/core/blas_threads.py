"""Context managers for calling scikit-learn and SciPy solvers from worker threads."""

import os
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from ...errors import InputError

_initialization_lock = threading.Lock()


class _SolverSettings:
    """A reference-counted, process-wide BLAS thread limit and warning filter, active while any solver runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._solver_count = 0
        self._exit_stack = ExitStack()
        self._owner_thread = ThreadPoolExecutor(1)  # threadpoolctl restores a limit only on the thread that set it

    def __enter__(self) -> None:
        with self._lock:
            if not self._solver_count:
                self._owner_thread.submit(self._apply_settings).result()
            self._solver_count += 1

    def __exit__(self, *exc_info: object) -> None:
        with self._lock:
            self._solver_count -= 1
            if not self._solver_count:
                self._owner_thread.submit(self._exit_stack.close).result()

    def _apply_settings(self) -> None:
        self._exit_stack.enter_context(_get_blas_controller().limit(limits=1))
        self._exit_stack.enter_context(warnings.catch_warnings())
        for category in (UserWarning, RuntimeWarning):  # convergence and conditioning; deprecations stay visible
            warnings.filterwarnings("ignore", category=category, module=r"(sklearn|scipy)\.")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, because its rounding depends on the thread count, and suppress solver warnings."""
    with _initialization_lock:
        settings = _get_solver_settings(os.getpid())
        controller = _get_blas_controller()
    with settings, controller.limit(limits=1):  # in some BLAS builds the limit is thread-local
        yield


@contextmanager
def translate_overflow_error(message: str) -> Iterator[None]:
    """Convert the `ValueError` that scikit-learn raises for a non-finite fit into `InputError(message)`."""
    try:
        yield
    except ValueError as error:
        if "finite" not in str(error):
            raise
        raise InputError(message) from error


@cache
def _get_solver_settings(process_id: int) -> _SolverSettings:
    """Return the settings of one process. They are cached by `process_id` because threads do not survive a fork."""
    return _SolverSettings()


@cache
def _get_blas_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # SciPy bundles a separate BLAS, and threadpoolctl finds only loaded libraries
    return ThreadpoolController().select(user_api="blas")
