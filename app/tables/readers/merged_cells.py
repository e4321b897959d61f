"""Vertically merged cells of a sheet. Calamine reports them for Excel, but not for OpenDocument."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

_TABLE_NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0"
_TABLE, _ROW, _CELL, _COVERED_CELL, _NAME = (
    f"{_TABLE_NAMESPACE} {name}" for name in ("table", "table-row", "table-cell", "covered-table-cell", "name")
)
_ROWS_REPEATED, _COLUMNS_REPEATED, _ROWS_SPANNED, _COLUMNS_SPANNED = (
    f"{_TABLE_NAMESPACE} number-{name}"
    for name in ("rows-repeated", "columns-repeated", "rows-spanned", "columns-spanned")
)


class MergedRange(NamedTuple):
    """Indices from 0. `last_row` is inclusive."""

    column: int
    first_row: int
    last_row: int


def fill_merged_cells(rows: list[list[Any]], ranges: Iterable[MergedRange]) -> None:
    """Repeat the first value of each range in its other rows, in place."""
    previous = MergedRange(-1, 0, 0)
    for merged in sorted(ranges):
        overlaps_previous = merged.column == previous.column and merged.first_row <= previous.last_row
        if not overlaps_previous and merged.first_row < len(rows) and 0 <= merged.column < len(rows[0]):
            for row in rows[merged.first_row + 1 : merged.last_row + 1]:
                row[merged.column] = rows[merged.first_row][merged.column]
            previous = merged


def read_ods_merged_ranges(path: Path, sheet_name: str, column_count: int) -> list[MergedRange]:
    """Return the vertically merged cells in the first `column_count` columns of an OpenDocument sheet."""
    collector = _RangeCollector(sheet_name, column_count)
    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = collector.handle_element
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as file:
        parser.ParseFile(file)
    return collector.ranges


@dataclass
class _RangeCollector:
    """Tracks the position in `content.xml`, where one element may stand for many identical rows or cells."""

    sheet_name: str
    column_count: int
    ranges: list[MergedRange] = field(default_factory=list)
    is_in_sheet: bool = False
    row: int = 0
    next_row: int = 0
    next_column: int = 0

    def handle_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == _TABLE:
            self.is_in_sheet = attributes.get(_NAME) == self.sheet_name
        elif self.is_in_sheet and tag == _ROW:
            self.row = self.next_row
            self.next_row += _get_count(attributes, _ROWS_REPEATED)
            self.next_column = 0
        elif self.is_in_sheet and tag in (_CELL, _COVERED_CELL):
            first_column = self.next_column
            self.next_column += _get_count(attributes, _COLUMNS_REPEATED)
            row_span = _get_count(attributes, _ROWS_SPANNED)
            if row_span > 1 and _get_count(attributes, _COLUMNS_SPANNED) == 1:
                columns = range(first_column, min(self.next_column, self.column_count))
                self.ranges += (MergedRange(column, self.row, self.row + row_span - 1) for column in columns)


def _get_count(attributes: dict[str, str], name: str) -> int:
    return int(attributes.get(name, 1))
