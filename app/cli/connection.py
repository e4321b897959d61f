"""Opens the client for a command, and converts its errors to messages and exit codes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from ..errors import InputError
from .output import print_message, print_warning_once, replace_options_with_flags

if TYPE_CHECKING:
    from ..client import Client, EnsembleryError

MAX_PRINTED_ERRORS = 20


@contextmanager
def open_client(url: str | None) -> Iterator[Client]:
    """Yield a client inside `exit_on_error`."""
    from ..client import Client

    with exit_on_error(), Client(url) as client:
        yield client


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Print warnings to stderr, and exit with a message instead of a traceback on client, input and file errors."""
    from ..client import DataWarning, EnsembleryError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = lambda message, *_, **__: print_warning_once(str(message))
            yield
    except (EnsembleryError, InputError) as error:
        _print_error(error)
        raise typer.Exit(1) from None
    except UnicodeEncodeError:
        raise typer.BadParameter("An argument is not valid text in the terminal's encoding.") from None
    except BrokenPipeError:  # Typer exits silently
        raise
    except OSError as error:
        print_message(f"{error.filename}: {error.strerror}." if error.filename else error)
        raise typer.Exit(1) from None


def _print_error(error: EnsembleryError | InputError) -> None:
    status = getattr(error, "status", None)
    has_detail_list = len(error.faults) > 1 and status != 409  # a conflict's message already includes its details
    for detail in error.faults[:MAX_PRINTED_ERRORS] if has_detail_list else [error]:
        print_message(replace_options_with_flags(str(detail)))
    if has_detail_list and len(error.faults) > MAX_PRINTED_ERRORS:
        print_message(f"Only the first {MAX_PRINTED_ERRORS} errors are shown.")
    if status == 401:
        print_message("Set ENSEMBLERY_API_KEY to a valid API key.")
