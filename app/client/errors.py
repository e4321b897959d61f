"""The client's exceptions and warnings."""

import inspect
import traceback
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from ..errors import ErrorDetail

_DETAIL_FIELDS = [field.name for field in fields(ErrorDetail)]
_INTERNAL_PACKAGES = __name__.partition(".")[0], "contextlib"


class EnsembleryError(Exception):
    """Base class of client errors. `faults` lists each invalid field or cell, with its location."""

    def __init__(self, message: str, faults: Iterable[Mapping[str, Any]] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.faults = [
            ErrorDetail(**{key: detail[key] for key in _DETAIL_FIELDS if key in detail}) for detail in faults
        ]


class ApiError(EnsembleryError):
    """The server returned an error status."""

    status: int
    request_id: str | None  # identifies the request in the server log


class UnreachableError(EnsembleryError):
    """The connection failed or was interrupted."""


class JobError(EnsembleryError):
    """A job or a batch failed or was cancelled."""

    job: Mapping[str, Any]


class WaitTimeoutError(JobError, TimeoutError):
    """A job or a batch did not finish within the timeout. It keeps running."""


class DataWarning(UserWarning):
    """A warning about the input data, from a method whose return value has no `warnings` field."""

    @classmethod
    def emit_all(cls, details: Iterable[Mapping[str, Any]]) -> None:
        """Warn with the `message` of each entry, attributed to the first stack frame outside this package."""
        stack_level = 1
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in _INTERNAL_PACKAGES:
                break
            stack_level += 1
        for detail in details:
            warnings.warn(detail["message"], cls, stacklevel=stack_level)
