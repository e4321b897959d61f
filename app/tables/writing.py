"""Streaming serialization of Arrow tables as CSV or Parquet."""

import codecs
from collections.abc import Iterable, Iterator

import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet, types

# A spreadsheet evaluates a cell with this prefix. If its delimiter is a semicolon, a cell starts after each of those.
_FORMULA_PREFIX = r'[\s\p{Z}"]*[-=+@\x{ff0d}\x{ff1d}\x{ff0b}\x{ff20}]'
_FORMULA = rf"^[\t\r]|(^|;){_FORMULA_PREFIX}"
_NUMBER = r" *[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?%? *"
_ONLY_NUMBERS = f"^{_NUMBER}(;{_NUMBER})*$"
_ROW_GROUP_BYTES = 2**24


class _OutputBuffer:
    """A writable file object whose content can be consumed while it is open."""

    closed = False

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, content: bytes) -> None:
        self._chunks.append(content)

    def pop_content(self) -> bytes:
        content = b"".join(self._chunks)
        self._chunks.clear()
        return content


def stream_csv(tables: Iterable[pa.Table], delimiter: str = ",") -> Iterator[bytes]:
    """Yield `tables`, which share a schema, as one CSV file with spreadsheet formulas escaped."""
    for index, table in enumerate(tables):
        header = _escape_formulas(pa.array(table.column_names)).to_pylist()
        escaped_table = pa.Table.from_arrays(list(map(_convert_for_csv, table.columns)), header)
        output = pa.BufferOutputStream()
        csv.write_csv(escaped_table, output, csv.WriteOptions(include_header=index == 0, delimiter=delimiter))
        yield output.getvalue().to_pybytes()


def stream_semicolon_csv(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield a CSV file with decimal commas, and with the byte order mark that Excel needs to detect UTF-8."""
    yield codecs.BOM_UTF8
    yield from stream_csv(map(_use_decimal_commas, tables), ";")


def _use_decimal_commas(table: pa.Table) -> pa.Table:
    columns = table.columns
    for index, cells in enumerate(columns):
        if types.is_floating(cells.type) or types.is_decimal(cells.type):
            columns[index] = pc.replace_substring(cells.cast(pa.string()), ".", ",")
    return pa.Table.from_arrays(columns, table.column_names)


def stream_parquet(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield `tables`, which share a schema, as one Parquet file."""
    output = _OutputBuffer()
    writer = None
    for table in _merge_into_row_groups(tables):
        if writer is None:  # probabilities are all distinct, so dictionary encoding would not compress them
            dictionary_columns = [field.name for field in table.schema if not types.is_floating(field.type)]
            writer = parquet.ParquetWriter(output, table.schema, use_dictionary=dictionary_columns)
        writer.write_table(table)
        yield output.pop_content()
    if writer is not None:
        writer.close()
    yield output.pop_content()


def _merge_into_row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Concatenate consecutive tables, because small row groups make a file large and slow to read."""
    pending_tables = []
    byte_count = 0
    for table in tables:
        pending_tables.append(table)
        byte_count += table.nbytes
        if byte_count >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(pending_tables)
            pending_tables.clear()
            byte_count = 0
    if pending_tables:
        yield pa.concat_tables(pending_tables)


def _convert_for_csv(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return numbers and booleans unchanged, and any other type as escaped text."""
    dtype = cells.type
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype) or types.is_boolean(dtype):
        return cells
    try:
        return _escape_formulas(cells.cast(pa.string()))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # lists, or bytes that are not UTF-8
        texts = [None if cell is None else orjson.dumps(cell, default=str).decode() for cell in cells.to_pylist()]
        return _escape_formulas(pa.array(texts, pa.string()))


def _escape_formulas(texts: pa.Array) -> pa.Array:
    """Prefix each formula with an apostrophe, so that a spreadsheet displays it. Signed numbers are unchanged."""
    is_formula = pc.match_substring_regex(texts, _FORMULA)
    if not pc.any(is_formula).as_py():
        return texts
    escaped = pc.replace_substring_regex(texts, f";({_FORMULA_PREFIX})", r";'\1")
    escaped = pc.replace_substring_regex(escaped, f"^([\t\r]|{_FORMULA_PREFIX})", r"'\1")
    return pc.if_else(pc.and_not(is_formula, pc.match_substring_regex(texts, _ONLY_NUMBERS)), escaped, texts)
