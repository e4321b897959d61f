"""Reader for CSV, TSV and other delimited text."""

import mmap
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...errors import ErrorDetail, InputError, WarningDetail
from ..limits import MAX_LINE_BYTES, check_byte_count, check_table_size
from ..names import format_count
from ..options import ReadOptions
from ..parsing.cells import get_empty_mask
from .blocks import join_chunks, split_blocks
from .cell_types import is_number_or_date
from .dialect import Dialect, detect_dialect, get_modal_width
from .layout import HeaderHints, detect_layout, get_head_row_count
from .raw_table import RawTable
from .text import make_decoding_error
from .trim import drop_empty_and_header_rows, drop_subtotal_rows, get_used_column_mask, trim_table

_BOM_AND_SEP_LINE = re.compile(rb"(?:\xef\xbb\xbf)*(?:\"?sep=(?P<delimiter>[,;|\t ])\"?[,;\t]*(?=[\r\n]))?")
_LONG_COMMENT = re.compile(rb"(?:(?:#(?: [^\r\n]*+)?)?(?:\r\n?+|\n)){30,10000}+")  # it could fill the sampled lines
_LINES_TEMPLATE = rb"(?:[^\r\n]*+(?:\r\n?|\n|\Z)){0,%d}"
_SAMPLE_LINES = 100
_MAX_REPORTED_ROWS = 20


class _FileStructure(NamedTuple):
    """The structure that is detected from a file's first rows."""

    table: RawTable  # without cells
    body_offset: int  # in bytes
    first_body_line: int
    dialect: Dialect
    typed_column_indices: list[int]  # number and date columns, for detecting stray quotes
    data_width: int  # any later column comes from a trailing delimiter, and must be empty


def read_delimited(path: Path, options: ReadOptions, hints: HeaderHints | None) -> RawTable:
    with _map_file(path) as text:
        structure = _detect_structure(text, options, hints)
        table = _read_body(text, structure)

    assert table.line_numbers is not None
    for index in range(structure.data_width, len(table.header)):
        if lines := table.line_numbers[~get_empty_mask(table.columns[index])].tolist():
            raise _make_overlong_rows_error(
                [(line, index + 1) for line in lines], structure.data_width, structure.dialect
            )
    trim_table(table, options)
    if table.columns and table.columns[-1].null_count:
        short_rows = np.flatnonzero(table.columns[-1].is_null().to_numpy())
        message = f"Trailing cells are absent in {format_count(len(short_rows), 'row')} and are treated as missing"
        table.warnings.append(
            WarningDetail("short_rows", f"{message}, first in {table.format_location(short_rows[0])}.")
        )
    return table


def iter_delimited_chunks(path: Path, options: ReadOptions, shape: tuple[int, int]) -> Iterator[RawTable]:
    """Yield the rows of `read_delimited` in chunks. `shape` is the (n_rows, n_columns) that it returned.

    Subtotals are not detected again, so `options.subtotal_lines` must be those that it reported.
    """
    row_count, column_count = shape
    with _map_file(path) as text:
        structure = _detect_structure(text, options, None)
        structure.table.detected_options |= options.model_dump(include={"skip_footer", "subtotal_lines"})
        is_used = [True] * column_count
        if len(structure.table.header) > column_count:
            masks = [get_used_column_mask(chunk) for chunk in _iter_chunks(text, structure, row_count)]
            is_used = np.any(masks, axis=0).tolist()
        with closing(_iter_chunks(text, structure, row_count)) as chunks:
            for chunk in chunks:
                chunk.filter_columns(is_used)
                yield chunk


def _iter_chunks(text: mmap.mmap, structure: _FileStructure, row_count: int) -> Generator[RawTable]:
    """Yield one chunk per block, with `row_count` rows in total. Any later rows are the footer."""
    table = structure.table
    first_line = structure.first_body_line
    blank_lines = table.blank_lines
    for block in split_blocks(text, structure.body_offset, structure.dialect, len(table.header)):
        columns = [join_chunks([cells]) for cells in block.columns]
        lines = block.line_offsets[:-1] + first_line
        chunk = RawTable(table.header, columns, lines, table.detected_options, blank_lines=blank_lines)
        blank_lines = blank_lines[:0]
        first_line += int(block.line_offsets[-1])
        drop_empty_and_header_rows(chunk)
        drop_subtotal_rows(chunk, table.detected_options["subtotal_lines"] or [])
        if len(columns) == 1:  # its blank rows were not dropped, and the dataset ends before the trailing ones
            chunk.blank_lines = np.append(chunk.blank_lines, lines[row_count:][get_empty_mask(columns[0])[row_count:]])
        chunk.truncate_rows(row_count)
        row_count -= len(chunk)
        yield replace(chunk, has_later_rows=row_count > 0, warnings=[])  # the dataset already has the warnings


@contextmanager
def _map_file(path: Path) -> Iterator[mmap.mmap]:
    if not path.stat().st_size:
        raise InputError("The file is empty.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        yield text


def _detect_structure(text: mmap.mmap, options: ReadOptions, hints: HeaderHints | None) -> _FileStructure:
    prefix = _BOM_AND_SEP_LINE.match(text[:64])
    assert prefix
    if prefix["delimiter"] and not options.delimiter:
        options = options.model_copy(update={"delimiter": prefix["delimiter"].decode()})
    comment = _LONG_COMMENT.match(text, prefix.end())
    if comment and options.skip_rows is None:
        options = options.model_copy(update={"skip_rows": len(comment[0].splitlines())})
    head = _read_sample_lines(text, prefix.end(), options.skip_rows or 0)
    dialect = detect_dialect(head, options)
    max_delimiter_count = max((line.count(dialect.delimiter_bytes) for line in head.splitlines()), default=0)
    records = list(islice(dialect.iter_records(text, prefix.end()), get_head_row_count(options, max_delimiter_count)))
    rows = [record.decode_cells() for record in records]
    check_table_size(0, max(map(len, rows), default=0))
    layout = detect_layout(rows, options, hints)
    if layout.first_data_row >= len(records):
        raise InputError("The file has a header but no rows.")
    body_offset = records[layout.first_data_row].start
    starts_with_quote = text[body_offset : body_offset + 1] == b'"'
    header, data_width = _pad_header(layout.header, rows[layout.first_data_row :], starts_with_quote)
    table = layout.make_table(header)
    table.detected_options |= {"format": "csv", "delimiter": dialect.delimiter, "quote": dialect.quote}
    first_body_line = len(text[:body_offset].splitlines()) + 1
    typed_column_indices = [] if options.quote else layout.typed_column_indices
    return _FileStructure(table, body_offset, first_body_line, dialect, typed_column_indices, data_width)


def _read_sample_lines(text: mmap.mmap, offset: int, skipped_line_count: int) -> bytes:
    """Return up to `_SAMPLE_LINES` lines. The byte window grows only if the lines are long."""
    skipped_lines = re.compile(_LINES_TEMPLATE % skipped_line_count).match(text, offset)
    assert skipped_lines
    start = skipped_lines.end()
    lines = text[start : start + 2**16].splitlines(keepends=True)
    if len(lines) <= _SAMPLE_LINES:
        lines = text[start : start + MAX_LINE_BYTES // 16].splitlines(keepends=True)
    if len(lines) < 4:
        lines = text[start : start + MAX_LINE_BYTES + 1].splitlines(keepends=True)
        check_byte_count(max(map(len, lines), default=0), MAX_LINE_BYTES, "A line")
    return b"".join(lines[:_SAMPLE_LINES])


def _pad_header(header: list[str], body: list[list[str]], starts_with_quote: bool) -> tuple[list[str], int]:
    """Return a name for every cell that a row may have, and the number of those cells that may be non-empty."""
    body = [row for row in body if any(map(str.strip, row))]
    width = get_modal_width(body)
    if not header:
        width = max(width, len(body[0]) if body else 1)
        return [""] * width, width
    if starts_with_quote and all(len(row) == len(header) + 1 and row[-1].strip() for row in body):
        return ["", *header], width  # R's write.table has no header cell for the row names
    named_width = max((number for number, name in enumerate(header, 1) if name.strip()), default=0)
    has_trailing_delimiter = sum(not row[-1].strip() for row in body) > len(body) / 2
    padding = [""] * (width - len(header)) if has_trailing_delimiter else []
    return header + padding, max(named_width, min(width, len(header)))


def _read_body(text: mmap.mmap, structure: _FileStructure) -> RawTable:
    width = len(structure.table.header)
    first_line = structure.first_body_line
    row_count = 0
    column_chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    line_chunks = []
    overlong_rows = []
    for block in split_blocks(text, structure.body_offset, structure.dialect, width):
        if block.invalid_utf8_line is not None:
            raise make_decoding_error("UTF-8", first_line + block.invalid_utf8_line)
        for line, row_text in block.multiline_rows:
            _check_stray_quotes(row_text, first_line + line, structure)
        overlong_rows += [(first_line + line, cell_count) for line, cell_count in block.overlong_rows]
        if len(overlong_rows) >= _MAX_REPORTED_ROWS:
            break
        for chunks, cells in zip(column_chunks, block.columns, strict=True):
            chunks.append(cells)
        line_chunks.append((block.line_offsets[:-1] + first_line).astype(np.int32))
        first_line += int(block.line_offsets[-1])
        row_count += len(line_chunks[-1])
        check_table_size(row_count, width)
    if overlong_rows:
        raise _make_overlong_rows_error(overlong_rows, width, structure.dialect)
    columns = list(map(join_chunks, column_chunks))
    return replace(structure.table, columns=columns, line_numbers=np.concatenate(line_chunks))


def _check_stray_quotes(row_text: bytes, line: int, structure: _FileStructure) -> None:
    """Raise an `InputError` if each line of a multiline row is a plausible row, enclosed by two stray quotes."""
    dialect = structure.dialect
    indices = structure.typed_column_indices
    rows = [record.decode_cells() for record in Dialect(dialect.delimiter, "none").iter_records(row_text)]
    if not indices or any(len(row) != len(structure.table.header) for row in rows):
        return
    if all(any(is_number_or_date(row[index].strip("\"' ")) for index in indices) for row in rows):
        problem = f"A quoted cell spans lines {line} to {line + len(rows) - 1}, but each line looks like a row."
        hint = f"Set `quote` to none if the quotes are literal text, or to {dialect.quote} if this is one cell."
        raise InputError(ErrorDetail(f"{problem} {hint}", line=line))


def _make_overlong_rows_error(rows: list[tuple[int, int]], width: int, dialect: Dialect) -> InputError:
    """Return an error for `rows`, each of which is a line number and a cell count."""
    errors: list[ErrorDetail] = []
    for line, cell_count in rows[:_MAX_REPORTED_ROWS]:
        message = f"Line {line} has {cell_count} cells, but the table has {width} columns."
        if not errors:
            message += f" Quote each cell that contains {dialect.delimiter!r}, or set `delimiter` or `skip_rows`."
        errors.append(ErrorDetail(message, line=line))
    return InputError(*errors)
