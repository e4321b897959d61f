"""Ensemblery trains and serves ensembles. Names are imported lazily, so that the client imports no server code."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .client import ApiError, Client, DataWarning, EnsembleryError, JobError, UnreachableError, WaitTimeoutError
    from .errors import InputError
    from .local import LocalModel, load

__all__ = [
    "ApiError",
    "Client",
    "DataWarning",
    "EnsembleryError",
    "InputError",
    "JobError",
    "LocalModel",
    "UnreachableError",
    "WaitTimeoutError",
    "load",
]
_NON_CLIENT_MODULES = {"LocalModel": ".local", "load": ".local", "InputError": ".errors"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_NON_CLIENT_MODULES.get(name, ".client"), __name__), name)
