"""Encoding of a scoring file in chunks, together with the original cells of its id columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import FloatArray
from ...errors import ErrorDetail, InputError, WarningDetail, deduplicate_warnings
from ..options import ReadOptions
from ..parsing.categories import EXACT_INTEGER_LIMIT
from ..parsing.cells import Cells, decode_dictionary, is_text, to_float_array
from ..readers.blank_rows import BlankRowRestorer
from ..readers.delimited import iter_delimited_chunks
from ..readers.files import open_source_file, read_source_file
from ..readers.frames import iter_parquet_chunks
from ..readers.json_files import records_to_raw_table
from ..readers.raw_table import RawTable
from .schema import InputSchema, resolve_id_columns
from .table_encoder import DetectedFormats, detect_formats, encode_raw_table

_MAX_FILE_ERRORS = 100


class EncodedChunk(NamedTuple):
    values: FloatArray  # (n_rows, n_features)
    warnings: list[WarningDetail]
    id_columns: dict[str, Any]  # Arrow arrays


def encode_file_chunks(
    schema: InputSchema,
    path: Path,
    options: ReadOptions,
    id_names: Sequence[str],
    shape: tuple[int, int] | None = None,
    keep_blank_rows: bool = True,
) -> Iterator[EncodedChunk]:
    """Yield the encoded chunks of a Parquet file or of a CSV file with a known `shape`, or any other file as one.

    `shape` is (n_rows, n_columns) of the dataset that was read from the file, whose header and footer then apply.
    Without `keep_blank_rows`, the rows are exactly the dataset's.
    """
    with open_source_file(path, options) as file:
        if file.format == "parquet" or not shape:  # otherwise the rows must be those of the dataset
            options = schema.resolve_read_options(options)
        read_chunks: Callable[[], Iterable[RawTable]] | None = None
        if file.format == "parquet":
            read_chunks = partial(iter_parquet_chunks, file.path, options.reader_version)
        elif file.format == "csv" and shape:
            read_chunks = partial(iter_delimited_chunks, file.path, options, shape)
        if read_chunks:
            chunks = read_chunks()
            get_file_formats = cache(lambda: detect_formats(schema, filter(len, read_chunks()), options))
        else:
            chunks = [read_source_file(file, options, None if shape else schema.get_header_hints())]
            get_file_formats = None
        if keep_blank_rows:
            chunks = map(BlankRowRestorer(file.path).restore_rows, chunks)
        yield from _encode_chunks(schema, chunks, options, id_names, get_file_formats)


def encode_whole_file(schema: InputSchema, path: Path, options: ReadOptions, id_names: Sequence[str]) -> EncodedChunk:
    chunks = list(encode_file_chunks(schema, path, options, id_names))
    if len(chunks) == 1:
        return chunks[0]
    id_table = pa.concat_tables(pa.table(chunk.id_columns) for chunk in chunks)
    return EncodedChunk(
        np.concatenate([chunk.values for chunk in chunks]),
        deduplicate_warnings(warning for chunk in chunks for warning in chunk.warnings),
        dict(zip(id_table.column_names, id_table.columns, strict=True)),
    )


def extract_id_columns(rows: Sequence[Any], id_names: Sequence[str]) -> dict[str, Any]:
    """Return the columns `id_names` of parsed JSON rows, as Arrow arrays."""
    return _select_id_columns(records_to_raw_table(rows), id_names) if rows and id_names else {}


def _encode_chunks(
    schema: InputSchema,
    chunks: Iterable[RawTable],
    options: ReadOptions,
    id_names: Sequence[str],
    get_file_formats: Callable[[], DetectedFormats] | None,
) -> Iterator[EncodedChunk]:
    """Yield encoded chunks up to the first invalid cell, then collect further errors to raise them together."""
    row_count = 0
    errors: dict[ErrorDetail, None] = {}
    for chunk in filter(len, chunks):
        chunk.row_offset = row_count
        row_count += len(chunk)
        id_columns = _select_id_columns(chunk, id_names)
        try:
            values, warnings = encode_raw_table(schema, chunk, options, get_file_formats)
        except InputError as error:
            errors |= dict.fromkeys(error.faults)
            if len(errors) >= _MAX_FILE_ERRORS or error.faults[0].row is None:
                break
        if not errors:
            yield EncodedChunk(values, warnings, id_columns)
    if errors:
        raise InputError(*sorted(errors, key=lambda detail: detail.row or 0)[:_MAX_FILE_ERRORS])
    if not row_count:
        raise InputError("The table has no rows.")


def _select_id_columns(table: RawTable, id_names: Sequence[str]) -> dict[str, Any]:
    indices = {name: index for index, name in enumerate(table.get_column_names())}
    return {name: _get_original_cells(table, indices[name]) for name in resolve_id_columns(id_names, list(indices))}


def _get_original_cells(table: RawTable, index: int) -> Cells:
    """Return a column in its Parquet type, as CSV text, or, for JSON and workbooks, with integers restored."""
    if table.original_columns:
        return decode_dictionary(table.original_columns[index])
    cells = table.columns[index]
    if table.detected_options.get("format") == "csv" or index in table.string_column_indices:
        return cells.cast(pa.string())
    if is_text(cells):  # `format_cell` wrote 1.5 as 1.5e0
        return pc.replace_substring_regex(cells, r"^(-?\d+\.\d+)e0$", r"\1")
    values = to_float_array(cells)
    cells = pa.chunked_array([pa.array(values, from_pandas=True)])
    values = np.nan_to_num(values)
    return cells.cast(pa.int64()) if ((values % 1 == 0) & (abs(values) < EXACT_INTEGER_LIMIT)).all() else cells
