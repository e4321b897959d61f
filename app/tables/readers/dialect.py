"""Detection of a CSV dialect, and the lenient reference parser that defines its cells."""

import mmap
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ..options import ReadOptions
from ..parsing.numbers import parse_number

type Buffer = bytes | mmap.mmap

_DELIMITERS = ("\t", ";", "|", ",")  # a tie goes to the earlier one, which is less likely to occur inside a cell
_UNUSED_DELIMITER = b"\x1f"
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)?")
_SAMPLE_CELLS = 4000


class Record(NamedTuple):
    """One row's cells, and its byte offsets in the text."""

    cells: list[bytes]
    start: int
    end: int

    def decode_cells(self) -> list[str]:
        return [cell.decode(errors="replace") for cell in self.cells]


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # a space means any run of spaces and tabs; this and `quote` may be "none"
    quote: str

    @property
    def delimiter_bytes(self) -> bytes:
        return _UNUSED_DELIMITER if self.delimiter == "none" else self.delimiter.encode()

    @property
    def quote_bytes(self) -> bytes | None:
        return None if self.quote == "none" else self.quote.encode()

    @cached_property
    def _cell_pattern(self) -> re.Pattern[bytes]:
        """A cell is quoted only if the quote closes at its end. Any other quote character is literal text."""
        delimiter = rb" \t" if self.delimiter == " " else re.escape(self.delimiter_bytes)
        return re.compile(
            rb"""(?: [ ]*+ %(q)b
                     (?: (?P<doubled> (?:[^%(q)b]++ | %(q)b%(q)b)*+ ) | (?P<escaped> (?:[^%(q)b\\\r\n]++ | \\.)*+ ) )
                     %(q)b [ ]*? (?![^%(d)b\r\n])
                   | [ ]*+ (?P<unquoted> [^%(d)b\r\n]*+ )
                 ) (?: (?P<delimiter>[%(d)b]) | \r\n? | \n | \Z )"""
            % {b"q": self.quote.encode(), b"d": delimiter},
            re.VERBOSE,
        )

    def iter_records(self, text: Buffer, offset: int = 0) -> Iterator[Record]:
        quote = self.quote_bytes
        separator = None if self.delimiter == " " else self.delimiter_bytes
        while offset < len(text):
            line = _LINE.match(text, offset)
            assert line
            if quote and quote in line[1]:
                record = self._parse_quoted_record(text, offset, quote)
            else:
                record = Record(line[1].split(separator), offset, line.end())
            yield record
            offset = record.end

    def _parse_quoted_record(self, text: Buffer, start: int, quote: bytes) -> Record:
        cells = []
        offset = start
        while True:
            match = self._cell_pattern.match(text, offset)
            assert match
            doubled, escaped, unquoted, delimiter = match.groups()
            if doubled is not None:
                cells.append(doubled.replace(quote * 2, quote))
            elif escaped is not None:
                cells.append(re.sub(rb"\\([\\\"'])", rb"\1", escaped))
            elif unquoted or self.delimiter != " ":
                cells.append(unquoted)
            offset = match.end()
            if not delimiter:
                return Record(cells, start, offset)


def detect_dialect(head: bytes, options: ReadOptions) -> Dialect:
    """Detect the delimiter and quote that `options` omit. `head` is the first lines after `skip_rows`."""
    quote = options.quote or ("'" if _uses_single_quotes(head) else '"')
    if options.delimiter:
        return Dialect(options.delimiter, quote)
    samples = {
        delimiter: _sample_rows(head, Dialect(delimiter, quote))
        for delimiter in _DELIMITERS
        if delimiter.encode() in head
    }
    candidates = [
        delimiter
        for delimiter, rows in samples.items()
        if rows and (_score_consistency(rows) >= 0.5 or len(rows[0]) > 1)
    ]
    if not candidates:
        return Dialect(" " if _is_aligned_table(_sample_rows(head, Dialect(" ", quote))) else "none", quote)
    if len(candidates) > 1:
        candidates.sort(key=lambda delimiter: _score_delimiter(samples[delimiter]), reverse=True)
    delimiter = candidates[0]
    if delimiter == "\t" and _has_aligned_numbers(samples[delimiter]):
        return Dialect(" ", quote)
    return Dialect("none" if delimiter == "," and _is_single_number_column(samples[delimiter]) else delimiter, quote)


def _uses_single_quotes(head: bytes) -> bool:
    if b"'" not in head or b'"' in head:
        return False
    lines = head.splitlines()
    return sum(bool(re.search(rb"(?:^|[,;\t|]) ?'[^']*'(?:[,;\t|]|$)", line)) for line in lines) > len(lines) * 0.8


def _sample_rows(head: bytes, dialect: Dialect) -> list[list[str]]:
    """Return the first rows, without blank rows, comments and code fences."""
    rows = []
    cell_count = 0
    for record in islice(dialect.iter_records(head), 100):
        if any(map(bytes.strip, record.cells)) and not record.cells[0].startswith((b"# ", b"```")):
            rows.append(record.decode_cells())
            cell_count += len(record.cells)
        if cell_count > _SAMPLE_CELLS and len(rows) > 10:
            break
    return rows


def get_modal_width(rows: list[list[str]]) -> int:
    """Return the most common cell count among the rows with several cells, or 1 if there are none."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def _score_consistency(rows: list[list[str]]) -> float:
    """Return the fraction of rows with the modal width. A row with another width above 1 counts half."""
    width = get_modal_width(rows)
    return sum(1 if len(row) == width else 0.5 for row in rows if len(row) > 1) / len(rows)


def _score_delimiter(rows: list[list[str]]) -> tuple[float, int]:
    """Return a sort key that rewards consistent widths, and cells without another delimiter, except in a number."""

    def is_fully_split(cell: str) -> bool:
        return not any(delimiter in cell for delimiter in _DELIMITERS) or parse_number(cell) is not None

    fully_split_fraction = sum(all(map(is_fully_split, row)) for row in rows) / len(rows)
    return _score_consistency(rows) + fully_split_fraction / 2, get_modal_width(rows)


def _is_single_number_column(rows: list[list[str]]) -> bool:
    """Return whether comma-split rows are one name above numbers such as `1,5`, and not a title above two columns."""
    return len(rows[0]) == 1 and all(parse_number(",".join(row)) for row in rows[1:])


def _has_aligned_numbers(rows: list[list[str]]) -> bool:
    """Return whether every tab-split row starts with space-aligned numbers, so that tabs are just whitespace."""
    return all(re.match(r" *[-+.\d]+ {2,}[-+.\d]+( |$)", row[0]) for row in rows)


def _is_aligned_table(rows: list[list[str]]) -> bool:
    """Return whether space-split rows have a consistent width and at least one numeric column."""
    width = get_modal_width(rows)
    body = [row for row in rows[1:] if len(row) == width]
    if width < 2 or not body or len(body) < 0.9 * (len(rows) - 1) or len(rows[0]) < max(2, width - 1):
        return False
    return any(all(parse_number(cell) for cell in column) for column in zip(*body, strict=True))
