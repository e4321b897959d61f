"""Readers for Parquet files and in-memory data frames."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ...errors import InputError
from ..limits import check_decompressed_size, check_table_size
from ..parsing.categories import EXACT_INTEGER_LIMIT
from ..parsing.cells import Cells, make_cells
from .floats import widen_floats
from .pandas_columns import convert_pandas_columns
from .raw_table import READER_VERSION, RawTable

_CELLS_PER_CHUNK = 2**21
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_parquet(path: Path, reader_version: int | None) -> RawTable:
    with _open_parquet(path, reader_version) as file:
        table = pa.Table.from_batches(_limit_total_size(file.iter_batches()), file.schema_arrow)
        table = _restore_dictionaries(table, file.metadata.metadata or {})
        return replace(_parquet_to_raw_table(table, reader_version), original_columns=[])


def iter_parquet_chunks(path: Path, reader_version: int | None = None) -> Iterator[RawTable]:
    with _open_parquet(path, reader_version, pre_buffer=False, buffer_size=2**16) as file:
        for batch in _limit_total_size(file.iter_batches(_CELLS_PER_CHUNK // (file.metadata.num_columns or 1))):
            yield _parquet_to_raw_table(pa.Table.from_batches([batch]), reader_version)


@contextmanager
def _open_parquet(path: Path, reader_version: int | None, **options: Any) -> Iterator[Any]:
    from pyarrow import parquet

    int96_unit = "ns" if reader_version == 1 else "us"  # Spark's timestamps overflow nanoseconds after 2262
    try:
        with parquet.ParquetFile(path, coerce_int96_timestamp_unit=int96_unit, **options) as file:
            check_table_size(file.metadata.num_rows, file.metadata.num_columns)
            yield file
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise InputError(f"The file is not Parquet, or is damaged: {error}") from None


def _limit_total_size(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    byte_count = 0
    for batch in batches:
        byte_count += batch.nbytes
        check_decompressed_size(byte_count)
        yield batch


def _restore_dictionaries(table: pa.Table, metadata: dict[bytes, bytes]) -> pa.Table:
    """Dictionary-encode the numeric columns that were written as dictionaries. Arrow restores only string ones."""
    if b"ARROW:schema" in metadata:
        stored_schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
        for index, (stored_field, field) in enumerate(zip(stored_schema, table.schema, strict=False)):
            if types.is_dictionary(stored_field.type) and types.is_primitive(field.type):
                table = table.set_column(index, field.name, table.column(index).dictionary_encode())
    return table


def _parquet_to_raw_table(table: pa.Table, reader_version: int | None) -> RawTable:
    if reader_version != 1:
        table = convert_pandas_columns(table)
    while any(types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    raw_table = frame_to_raw_table(table, reader_version)
    return replace(raw_table, detected_options={"format": "parquet"}, original_columns=table.columns)


def frame_to_raw_table(frame: Any, reader_version: int | None = None) -> RawTable:
    """Convert any input of `to_arrow_table`."""
    table = to_arrow_table(frame)
    check_table_size(table.num_rows, table.num_columns)
    string_types = (pa.string(), pa.large_string(), pa.string_view())
    string_indices = {index for index, array in enumerate(table.columns) if _get_value_type(array) in string_types}
    reader_version = reader_version or READER_VERSION
    columns = [_array_to_cells(array, reader_version) for array in table.columns]
    options = {"reader_version": reader_version}
    return RawTable(table.column_names, columns, detected_options=options, string_column_indices=string_indices)


def to_arrow_table(frame: Any) -> pa.Table:
    """Convert a pandas, Polars or Arrow table, or a mapping of names to arrays."""
    if isinstance(frame, pa.Table):
        return frame
    columns = list(frame.items()) if hasattr(frame, "items") else [(name, frame[name]) for name in frame.columns]
    if len({len(values) for _, values in columns}) > 1:
        raise InputError("The columns have different lengths.")
    return pa.Table.from_arrays([_to_arrow_array(values) for _, values in columns], [str(name) for name, _ in columns])


def _get_value_type(array: pa.ChunkedArray) -> pa.DataType:
    return array.type.value_type if types.is_dictionary(array.type) else array.type


def _to_arrow_array(values: Any) -> pa.ChunkedArray:
    try:
        array = values.to_arrow() if hasattr(values, "to_arrow") else pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:  # mixed types
        values = values.astype(object).where(values.notna(), None) if hasattr(values, "notna") else values
        return make_cells([value.item() if hasattr(value, "item") else value for value in values])
    is_interval_or_period = getattr(_get_value_type(array), "extension_name", "").startswith("pandas.")
    if is_interval_or_period and hasattr(values, "map"):
        return _to_arrow_array(values.map(str, na_action="ignore"))
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _array_to_cells(array: pa.ChunkedArray, reader_version: int) -> Cells:
    """Convert numbers and durations (in seconds) to float64 where that is exact, and other types to strings."""
    dtype = array.type
    if types.is_dictionary(dtype):  # only the dictionary is converted
        combined = array.cast(pa.dictionary(pa.int32(), dtype.value_type)).combine_chunks()
        dictionary = _array_to_cells(pa.chunked_array([combined.dictionary]), reader_version).combine_chunks()
        return pa.chunked_array([pa.DictionaryArray.from_arrays(combined.indices, dictionary)])
    if dtype in (pa.float32(), pa.float16()) and reader_version != 1:
        return pa.chunked_array([widen_floats(array.to_numpy())])
    if types.is_floating(dtype):
        return array.cast(pa.float64())
    if types.is_integer(dtype):
        is_exact = dtype.bit_width < 64 or all(
            abs(bound or 0) < EXACT_INTEGER_LIMIT for bound in pc.min_max(array).as_py().values()
        )
        return array.cast(pa.float64() if is_exact else pa.string())
    if types.is_duration(dtype):
        return pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), _TICKS_PER_SECOND[dtype.unit])
    if types.is_decimal(dtype) and dtype.scale > 0:
        return array.cast(pa.string()).cast(pa.float64())  # through text, to round as a CSV file would
    if types.is_timestamp(dtype):
        array = array.cast(pa.timestamp("us", "UTC" if dtype.tz else None), safe=False)
    try:
        return array.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # lists, or bytes that are not UTF-8
        return make_cells(array.to_pylist())
