"""The errors and warnings that every layer reports to users."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ErrorDetail:
    """One input error, with as much of its location as is known."""

    message: str
    field: str | None = None  # a dotted path into the request, such as spec.estimators.0.max_depth
    line: int | None = None  # 1-based line number in a file
    row: int | None = None  # 0-based row index in a request
    column: str | None = None
    value: str | None = None

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class InputError(ValueError):
    """Invalid user input (HTTP 422). `faults` has one `ErrorDetail` per error."""

    def __init__(self, *details: ErrorDetail | str) -> None:
        self.faults = [ErrorDetail(detail) if isinstance(detail, str) else detail for detail in details]
        super().__init__(*self.faults)

    def __str__(self) -> str:
        return " ".join(map(str, self.faults))


@dataclass(frozen=True, slots=True)
class WarningDetail:
    """An entry of a response's `warnings`."""

    code: str
    message: str
    column: str | None = None


def deduplicate_warnings(warnings: Iterable[WarningDetail]) -> list[WarningDetail]:
    """Return the first warning for each (code, column), since every chunk of a table may repeat it."""
    unique_warnings: dict[tuple[str, str | None], WarningDetail] = {}
    for warning in warnings:
        unique_warnings.setdefault((warning.code, warning.column), warning)
    return list(unique_warnings.values())


class NotFoundError(Exception):
    """The resource does not exist (HTTP 404)."""


class ConflictError(Exception):
    """The request conflicts with the resource's current state (HTTP 409)."""


class IncompatibleVersionError(ConflictError):
    """Moving an alias would break its callers. `changes` has one entry per breaking change."""

    def __init__(self, message: str, changes: Sequence[ErrorDetail] = ()) -> None:
        super().__init__(message)
        self.changes = changes


class PayloadTooLargeError(Exception):
    """The request body exceeds its size limit (HTTP 413)."""


class QueueFullError(Exception):
    """The job queue has reached `max_queued_jobs` (HTTP 429)."""


class OverloadedError(Exception):
    """The queue of expensive requests has reached `max_queued_requests` (HTTP 503)."""


class ClientDisconnectedError(Exception):
    """The request's work was dropped, because its client has disconnected."""


class ProcessCrashError(Exception):
    """A child process exited while it was running the task (HTTP 503)."""
