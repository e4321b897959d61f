"""Decorators that compile kernels, and the cache of their machine code."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from numba.core.registry import CPUDispatcher
from platformdirs import user_cache_path

from .cache import KernelCache

UNROLL_FACTOR = 8

# Glob patterns, relative to the package, of every file that defines a kernel.
_KERNEL_SOURCES = (
    "jit/*.py",
    "ensembles/trees/**/*.py",
    "ensembles/models/dense_kernels.py",
    "ensembles/serialization/tree_structure.py",
    "ensembles/solvers/rbf_solver.py",
    "analysis/explanations/tree_shap.py",
    "protocols/scanner_kernel.py",
)
# Kernels allocate nothing, so they need no reference counting (`_nrt`).
_COMMON_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Unless they are set, a callee inherits `forceinline` and `fastmath` from the caller that is compiled first.
_CALLEE_OPTIONS = {"nopython": True, "no_cpython_wrapper": True, "forceinline": False, "fastmath": False}


def list_kernel_sources() -> list[Path]:
    package_directory = Path(__file__).parents[1]
    return sorted(path for pattern in _KERNEL_SOURCES for path in package_directory.glob(pattern))


@cache
def get_cache_directory() -> Path | None:
    """Return the directory of the compiled kernels, or None if it cannot be created or read.

    Its name is a hash of all kernel sources, because Numba does not detect a change to a callee in another file.
    """
    source_bytes = b"".join(path.read_bytes() for path in list_kernel_sources())
    digest = hashlib.blake2b(f"{__name__} {numba.__version__}".encode() + source_bytes, digest_size=8).hexdigest()
    directory = Path(numba.config.CACHE_DIR or user_cache_path("ensemblery")) / f"kernels-{digest}"
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return directory if os.access(directory, os.R_OK | os.X_OK) else None


def jit_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile and cache a kernel that Python calls. It must not be a closure, as the cache key omits free variables."""
    dispatcher = numba.njit(**_COMMON_OPTIONS)(function)
    if (cache_directory := get_cache_directory()) is not None:
        dispatcher._cache = KernelCache(cast(FunctionType, function), cache_directory)
    return cast(Function, dispatcher)


class _CalleeDispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Strip literal types, so that Numba does not recompile the callee for each constant argument."""
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)


def jit_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a kernel that only other kernels call."""
    return cast(Function, _CalleeDispatcher(function, targetoptions=_COMMON_OPTIONS | _CALLEE_OPTIONS | options))


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline a kernel into each caller, where its constant arguments are folded."""
    return jit_kernel(function, forceinline=True)


def jit_fastmath[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel whose float sums may be reassociated to vectorise. The order is fixed at compile time."""
    return jit_kernel(function, fastmath={"reassoc", "nsz"})


def jit_unrolled[Function: Callable[..., Any]](loop_body: Function) -> Function:
    """Turn `loop_body(index, ...)` into a kernel `(count, ...)` that runs it for each index below `count`.

    `count` is clipped to 1 to `UNROLL_FACTOR`. Without unrolling, such short bodies take twice as long.
    """
    run_body = jit_inline(loop_body)

    def run_unrolled(count: int, *arguments: Any) -> None:
        run_body(0, *arguments)
        if count > 1:
            run_body(1, *arguments)
        if count > 2:
            run_body(2, *arguments)
        if count > 3:
            run_body(3, *arguments)
        if count > 4:
            run_body(4, *arguments)
        if count > 5:
            run_body(5, *arguments)
        if count > 6:
            run_body(6, *arguments)
        if count > 7:
            run_body(7, *arguments)

    run_unrolled.__qualname__ = f"{loop_body.__name__}_unrolled"
    return cast(Function, jit_inline(run_unrolled))
