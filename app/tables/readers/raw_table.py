"""The output of every reader: a header and columns of unparsed cells."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from ...arrays import IntArray
from ...errors import ErrorDetail, WarningDetail
from ..names import make_unique_names, quote_value, truncate_text
from ..parsing.categories import normalize_text
from ..parsing.cells import Cells

READER_VERSION = 2  # the default of `ReadOptions.reader_version`


@dataclass
class RawTable:
    """An entire table, or one chunk of its rows."""

    header: list[str]  # not normalized
    columns: list[Cells]
    line_numbers: IntArray | None = None  # (n_rows,): each row's first line in a text file or a sheet, from 1
    detected_options: dict[str, Any] = field(default_factory=dict)  # fields of `ReadOptions`
    warnings: list[WarningDetail] = field(default_factory=list)
    string_column_indices: set[int] = field(default_factory=set)  # columns that a typed format declares as strings
    blank_lines: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))  # lines of the dropped blank rows
    row_offset: int | None = None  # for a chunk: the index of its first row in the table
    original_columns: list[Any] = field(default_factory=list)  # for a Parquet chunk: the columns in their stored types
    has_later_rows: bool = False  # for a chunk: a later chunk has non-blank rows

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @property
    def has_header(self) -> bool:
        return self.detected_options.get("header_rows") != 0

    def get_column_names(self) -> list[str]:
        return make_unique_names(self.header)

    def is_unnamed(self, column_index: int) -> bool:
        return not normalize_text(self.header[column_index])

    def filter_columns(self, mask: list[bool]) -> None:
        self.header = list(compress(self.header, mask))
        self.columns = list(compress(self.columns, mask))

    def truncate_rows(self, row_count: int) -> None:
        self.columns = [cells.slice(0, row_count) for cells in self.columns]
        self.line_numbers = None if self.line_numbers is None else self.line_numbers[:row_count]

    def format_location(self, row: int) -> str:
        """Return `line 7` for a row of a text file or a sheet, or else `row 5`."""
        return f"row {row + (self.row_offset or 0)}" if self.line_numbers is None else f"line {self.line_numbers[row]}"

    def make_cell_error(self, row: int, column: str, value: str, reason: str) -> ErrorDetail:
        """Return an error with the cell's location, whose message ends with `value` and `reason`."""
        location = f"{self.format_location(row).capitalize()}, column {quote_value(column)}"
        message = f"{location}: {quote_value(value)} {reason}"
        line = None if self.line_numbers is None else int(self.line_numbers[row])
        table_row = row + (self.row_offset or 0) if line is None or self.row_offset is not None else None
        return ErrorDetail(message, line=line, row=table_row, column=column, value=truncate_text(value))
