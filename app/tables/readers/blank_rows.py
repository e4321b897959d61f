"""Blank rows in a file to be scored. A dataset skips them, but a caller aligns predictions with rows by position."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ...arrays import IntArray
from ...errors import WarningDetail
from ..names import format_count
from .raw_table import RawTable


class BlankRowRestorer:
    """Reinserts the blank rows that the reader dropped from the chunks of one file."""

    def __init__(self, path: Path, keep_padding: bool = False) -> None:
        """`path` is the decompressed file. `keep_padding` also keeps the rows of delimiters below the last value."""
        self._path = path
        self._keep_padding = keep_padding
        self._undelimited_lines: IntArray | None = None

    def restore_rows(self, table: RawTable) -> RawTable:
        """Insert a row of missing values into `table` for each of its `blank_lines` that is a record."""
        if table.line_numbers is None or not len(table.blank_lines) or not table.columns:
            return table
        lines = table.blank_lines
        last_line = table.line_numbers[-1] if len(table) else 0
        file_format = table.detected_options.get("format")
        is_single_column = len(table.columns) == 1
        has_no_padding = self._keep_padding or is_single_column or file_format == "json"
        if not table.has_later_rows and (table.detected_options.get("skip_footer") or not has_no_padding):
            lines = lines[lines < last_line]
        if file_format == "excel":  # rows above the table are layout
            lines = lines[lines > table.detected_options["skip_rows"]]
        table.warnings = [warning for warning in table.warnings if warning.code != "empty_rows"]
        if file_format == "csv" and not is_single_column and len(lines):
            is_record = ~np.isin(lines, self._find_undelimited_lines(table.detected_options["delimiter"]))
            empty_lines = lines[~is_record & (lines < last_line)]
            if len(empty_lines):
                message = f"Skipped {format_count(len(empty_lines), 'empty line')}, first line {empty_lines[0]}."
                table.warnings.append(WarningDetail("empty_rows", message))
            lines = lines[is_record]
        if len(lines):
            all_lines = np.concatenate([table.line_numbers, lines])
            order = np.argsort(all_lines, kind="stable")
            indices = pa.array(order, mask=order >= len(table))
            table.columns = [cells.take(indices) for cells in table.columns]
            table.line_numbers = all_lines[order]
        return table

    def _find_undelimited_lines(self, delimiter: str) -> IntArray:
        """Return the numbers of the lines without `delimiter`. As in pandas, an empty line is not a record."""
        if self._undelimited_lines is None:
            with self._path.open(encoding="latin-1") as file:
                numbers = (number for number, line in enumerate(file, 1) if delimiter not in line)
                self._undelimited_lines = np.fromiter(numbers, np.int64)
        return self._undelimited_lines
