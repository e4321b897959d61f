"""Destinations and formats of downloads and prediction files."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from .errors import EnsembleryError

FilePath = str | os.PathLike[str]
Destination = FilePath | IO[bytes]
OutputFormat = Literal["csv", "csv_semicolon", "parquet"]


def get_suffix(destination: Destination) -> str:
    """Return the lowercase file extension of a path, or "" for an open file."""
    return Path(destination).suffix.lower() if isinstance(destination, str | os.PathLike) else ""


def infer_output_format(destination: Destination) -> OutputFormat:
    suffix = get_suffix(destination)
    if suffix in (".xlsx", ".xls", ".ods", ".json"):  # other programs could not open CSV with these extensions
        raise EnsembleryError(f"Predictions cannot be saved as {suffix}. Use the extension .csv or .parquet.")
    return "parquet" if suffix == ".parquet" else "csv"


@contextmanager
def open_destination(destination: Destination) -> Iterator[IO[bytes]]:
    """Yield a writable binary file. A regular file is replaced atomically, and only if the block succeeds."""
    if not isinstance(destination, str | os.PathLike):
        yield destination
        return
    if Path(destination).exists() and not Path(destination).is_file():  # a pipe or device must not be replaced
        with Path(destination).open("wb") as file:
            yield file
        return
    path = Path(destination).resolve()
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        try:
            file = temporary_path.open("xb")
        except OSError as error:  # report the caller's path instead of the temporary one
            raise OSError(error.errno, error.strerror, os.fspath(destination)) from None
        with file:
            yield file
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
