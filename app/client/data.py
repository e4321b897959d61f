"""Converts the supported table inputs to request bodies."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any, Protocol, cast

import orjson

from .errors import EnsembleryError
from .files import FilePath

MAX_IN_MEMORY_BYTES = 2**26


class DataFrame(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


# A path, file content, a binary file, a data frame, a dict of columns, a single row, or a list of rows.
TableInput = FilePath | bytes | IO[bytes] | DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def is_columnar(data: TableInput) -> bool:
    """Return whether `data` is a data frame or a dict of columns."""
    if isinstance(data, Mapping):
        return bool(data) and all(
            isinstance(column, Sized) and not isinstance(column, str | bytes | Mapping) for column in data.values()
        )
    return hasattr(data, "columns")


def is_row_oriented(data: TableInput) -> bool:
    """Return whether `data` is a single row or a list of rows."""
    return isinstance(data, Mapping | list | tuple) and not is_columnar(data)


@contextmanager
def open_table_input(data: TableInput) -> Iterator[IO[bytes]]:
    """Yield `data` as a seekable binary file at offset 0. Columns become Parquet, which is lossless, and rows JSON."""
    if isinstance(data, str | os.PathLike):
        with Path(data).open("rb") as file, open_table_input(file) as seekable_file:
            yield seekable_file
    elif isinstance(data, bytes):
        yield io.BytesIO(data)
    elif is_columnar(data):
        with tempfile.SpooledTemporaryFile(MAX_IN_MEMORY_BYTES) as parquet_file:
            _write_parquet(data, parquet_file)
            parquet_file.seek(0)
            yield parquet_file
    elif is_row_oriented(data):
        yield io.BytesIO(dump_json({"rows": [data] if isinstance(data, Mapping) else data}))
    elif not hasattr(data, "read") or isinstance(data, io.TextIOBase):
        expected_types = "a path, a binary file, a pandas, Polars or Arrow table, or a list of dicts"
        raise TypeError(f"`data` must be {expected_types}, got {type(data).__name__}.")
    elif isinstance(data, io.BufferedReader | io.BytesIO) and data.seekable() and data.tell() == 0:
        yield data
    else:
        # Buffer the remaining bytes: a pipe has no length, and cannot be read again for a retry.
        with tempfile.TemporaryFile() as buffer_file:
            copyfileobj(cast(IO[bytes], data), buffer_file)
            buffer_file.seek(0)
            yield buffer_file


def dump_json(value: Any) -> bytes:
    """Serialize `value`, which may contain NumPy and pandas values, decimals and spec objects."""
    try:
        return orjson.dumps(value, default=_to_json_value, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        raise EnsembleryError(f"The request cannot be serialized as JSON: {error}.") from None


def _to_json_value(value: Any) -> Any:
    """Convert a value that orjson does not support natively, or raise `TypeError`."""
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if getattr(getattr(value, "dtype", None), "kind", None) == "M":  # tolist() of datetime64[ns] returns an integer
        return value.astype("datetime64[us]").tolist()
    for method_name in ("total_seconds", "isoformat", "tolist"):
        if hasattr(value, method_name):
            return getattr(value, method_name)()
    raise TypeError


def _write_parquet(frame: Any, file: IO[bytes]) -> None:
    from pyarrow import parquet

    from ..tables.readers.frames import to_arrow_table

    table = to_arrow_table(frame)
    # Numbers rarely repeat, so dictionary-encoding them would dominate the write time.
    string_columns = [field.name for field in table.schema if "string" in str(field.type)]
    parquet.write_table(table, file, compression="lz4", use_dictionary=string_columns, write_statistics=False)
