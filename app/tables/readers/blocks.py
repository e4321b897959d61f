"""Parallel parsing of delimited text in blocks.

Arrow parses a block whose quoting follows RFC 4180 and whose rows are not too long. Any other block goes to
`Dialect.iter_records`, which returns the same cells more slowly and can locate errors.
"""

import mmap
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ...arrays import Array, IntArray
from ..limits import MAX_LINE_BYTES, check_byte_count, check_table_size
from ..parallel import THREAD_COUNT
from ..parsing.cells import Cells, get_chunk_bytes
from .dialect import Dialect, Record

BLOCK_BYTES = 2**22
_BLOCK_BYTES_PER_COLUMN = 2**14  # a wide table needs larger blocks, or each would have only a few rows
_LF = ord("\n")
_CR = ord("\r")
_MAX_MULTILINE_EXAMPLES = 20


@dataclass
class Block:
    """A parsed block. Lines are numbered from 0 at its start."""

    columns: list[pa.Array]  # null where a row is too short
    line_offsets: IntArray  # (n_rows + 1,): the first line of each row, then of the next block
    overlong_rows: list[tuple[int, int]] = field(default_factory=list)  # line and cell count
    multiline_rows: list[tuple[int, bytes]] = field(default_factory=list)  # line and text of the first few
    invalid_utf8_line: int | None = None


def split_blocks(text: mmap.mmap, offset: int, dialect: Dialect, width: int) -> Iterator[Block]:
    """Yield the rows of `text` from byte `offset` on, in order, as blocks of `width` columns."""
    block_bytes = min(max(BLOCK_BYTES, width * _BLOCK_BYTES_PER_COLUMN), 8 * BLOCK_BYTES)
    is_large_file = len(text) > 8 * BLOCK_BYTES
    futures = deque[Future[Block]]()
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        while offset < len(text):
            end = _find_next_line(text, offset + block_bytes)
            content = text[offset:end]
            line_break = _LF if b"\n" in content else _CR
            check_table_size(int(np.count_nonzero(np.frombuffer(content, np.uint8) == line_break)), width)
            if standard_rows := _find_standard_rows(content, dialect):
                content, last_lines = standard_rows
                parse_block = partial(_parse_with_arrow, content, last_lines, dialect, width, is_large_file)
            else:
                records = _read_records(text, offset, end, dialect)
                content = text[offset : records[-1].end]
                parse_block = partial(_records_to_block, content, records, width)
            offset += len(content)
            text.madvise(mmap.MADV_DONTNEED)  # otherwise the entire file would count as resident memory
            if offset == len(text) and not futures:
                yield parse_block()
                return
            futures.append(pool.submit(parse_block))
            if len(futures) > 2 * THREAD_COUNT:
                yield futures.popleft().result()
        for future in futures:
            yield future.result()


def _find_next_line(text: mmap.mmap, offset: int) -> int:
    """Return the offset after the first line break from `offset` on, or the length of `text`."""
    limit = offset + MAX_LINE_BYTES
    lf_offset = text.find(b"\n", offset, limit)
    cr_offset = text.find(b"\r", offset, limit if lf_offset < 0 else lf_offset - 1)
    if cr_offset < 0 and lf_offset < 0:
        check_byte_count(len(text) - offset, MAX_LINE_BYTES, "A line")
        return len(text)
    return (lf_offset if cr_offset < 0 else cr_offset) + 1


def _find_line_ends(content: bytes) -> Array:
    """Return the offset of each line's last byte."""
    data = np.frombuffer(content, np.uint8)
    is_line_end = data == _LF
    if b"\r" in content:
        is_line_end[:-1] |= (data[:-1] == _CR) & ~is_line_end[1:]
    is_line_end[-1] = True
    return np.flatnonzero(is_line_end)


def _find_standard_rows(content: bytes, dialect: Dialect) -> tuple[bytes, Array | None] | None:
    """Return the complete rows of `content`, and the last line of each, or None for that if no row is multiline.

    Return None if Arrow would parse `content` differently from `dialect`.
    """
    if dialect.delimiter == " ":
        return None
    if not dialect.quote_bytes or dialect.quote_bytes not in content:
        return content, None
    data = np.frombuffer(b"\n" + content + b"\n", np.uint8)
    quote_offsets = np.flatnonzero(data == ord(dialect.quote_bytes))
    is_boundary = np.zeros(256, bool)
    is_boundary[[_LF, _CR, ord(dialect.quote_bytes), ord(dialect.delimiter_bytes)]] = True
    before_opening_quotes = data[quote_offsets[::2] - 1]
    after_closing_quotes = data[quote_offsets[1::2] + 1]
    if not (is_boundary[before_opening_quotes].all() and is_boundary[after_closing_quotes].all()):
        return None
    line_ends = _find_line_ends(content)
    last_lines = np.flatnonzero(np.searchsorted(quote_offsets, line_ends + 1, "right") % 2 == 0)
    if len(last_lines) == len(line_ends):
        return content, None
    return (content[: line_ends[last_lines[-1]] + 1], last_lines) if len(last_lines) else None


def _read_records(text: mmap.mmap, start: int, end: int, dialect: Dialect) -> list[Record]:
    """Return the records from offset `start` through the one that reaches `end`."""
    records = []
    for record in dialect.iter_records(text, start):
        records.append(record)
        if record.end >= end:
            break
    return records


def _parse_with_arrow(content: bytes, last_lines: Array | None, dialect: Dialect, width: int, compact: bool) -> Block:
    """Parse the result of `_find_standard_rows`. With `compact`, short integers are stored as int16."""
    try:
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=list(map(str, range(width)))),
            csv.ParseOptions(
                delimiter=dialect.delimiter_bytes.decode(),
                quote_char=dialect.quote if dialect.quote_bytes else False,
                newlines_in_values=last_lines is not None,
                ignore_empty_lines=False,
                pad_short_rows=True,
            ),
            csv.ConvertOptions(default_column_type=pa.string(), check_utf8=not content.isascii()),
        )
    except pa.ArrowInvalid:
        return _records_to_block(content, list(dialect.iter_records(content)), width)
    columns = [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns]
    if compact:
        columns = list(map(_compact_integers, columns))
    if last_lines is None:
        return Block(columns, np.arange(len(table) + 1))
    line_offsets = np.append(0, last_lines + 1)
    return Block(columns, line_offsets, multiline_rows=_get_multiline_rows(content, line_offsets))


def _get_multiline_rows(content: bytes, line_offsets: IntArray) -> list[tuple[int, bytes]]:
    """Return the first line and the text of the first rows that span several lines."""
    rows = np.flatnonzero(np.diff(line_offsets) > 1)[:_MAX_MULTILINE_EXAMPLES]
    if not len(rows):
        return []
    row_starts = np.append(0, _find_line_ends(content) + 1)[line_offsets]
    return [(int(line_offsets[row]), content[row_starts[row] : row_starts[row + 1]]) for row in rows]


def _compact_integers(cells: pa.Array) -> pa.Array:
    """Convert short digit strings to int16 if they round-trip. Strings take three times the memory."""
    if cells.buffers()[2].size > 3 * len(cells) or cells.null_count or not get_chunk_bytes(cells).isdigit():
        return cells
    lengths = np.diff(np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1))
    if lengths.min() == 0 or lengths.max() > 4:
        return cells
    numbers = cells.cast(pa.int16())
    digit_count = sum((np.count_nonzero(numbers.to_numpy() >= power) for power in (10, 100, 1000)), len(cells))
    return numbers if digit_count == lengths.sum() else cells


def join_chunks(chunks: list[pa.Array]) -> Cells:
    """Return one column from its blocks: int16 if all were compacted, or else strings."""
    is_compact = all(chunk.type == pa.int16() for chunk in chunks)
    return pa.chunked_array(chunks if is_compact else [chunk.cast(pa.string()) for chunk in chunks])


def _records_to_block(content: bytes, records: list[Record], width: int) -> Block:
    row_starts = [record.start - records[0].start for record in records]
    line_ends = _find_line_ends(content)
    line_offsets = np.searchsorted(line_ends, [*row_starts, len(content)])
    block = Block([], line_offsets, multiline_rows=_get_multiline_rows(content, line_offsets))
    try:
        content.decode()
    except UnicodeDecodeError as error:
        block.invalid_utf8_line = int(np.searchsorted(line_ends, error.start))
        return block
    for line, (cells, _, _) in zip(line_offsets.tolist(), records, strict=False):
        if len(cells) > width:
            if any(map(bytes.strip, cells)):
                block.overlong_rows.append((line, len(cells)))
            del cells[width:]
    columns = list(zip_longest(*(record.cells for record in records)))
    columns += [(None,) * len(records)] * (width - len(columns))
    block.columns = [pa.array(column, pa.string()) for column in columns]
    return block
