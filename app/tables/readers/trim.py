"""Removal of non-data cells from a spreadsheet export: empty rows and columns, repeated headers, totals and notes."""

import math
import re
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow.compute as pc

from ...arrays import Array, IntArray
from ...errors import WarningDetail
from ..names import format_count, format_list, quote_value
from ..options import ReadOptions
from ..parsing.cells import Cells, get_cell_text, get_empty_mask, is_text
from ..parsing.missing import is_missing
from ..parsing.number_columns import parse_number_column
from ..parsing.numbers import parse_number
from .cell_types import TOTAL_LABEL, classify_cell, is_number_or_date
from .raw_table import RawTable
from .subtotals import find_subtotal_rows

# These also occur in names, so they identify a total only if the sums match.
_POSSIBLE_TOTAL_LABEL = re.compile(r"\b(totals?|sum|summe|gesamt\w*|all|overall|balance|saldo)\b", re.IGNORECASE)
_NOTE_PREFIX = re.compile(r"[#*(`\x1a]|\+--|\w+( \w+)?: ")
_MAX_FOOTER_ROWS = 20
_SAMPLE_ROWS = 20


def trim_table(table: RawTable, options: ReadOptions) -> None:
    """Remove the non-data rows and columns in place, and add warnings for the rows."""
    if len(table.columns) == 1:
        _drop_trailing_blank_rows(table)
        _report_unsplit_cells(table)
    drop_empty_and_header_rows(table)
    table.filter_columns(get_used_column_mask(table))

    footer_count = min(_count_footer_rows(table) if options.skip_footer is None else options.skip_footer, len(table))
    table.detected_options["skip_footer"] = footer_count
    if footer_count:
        rows = range(len(table) - footer_count, len(table))
        examples = format_list([" ".join(filter(None, _get_row(table, row))) for row in rows[:_MAX_FOOTER_ROWS]], 3)
        message = (
            f"Skipped {format_count(footer_count, 'row')} of totals or notes from {table.format_location(rows[0])}"
        )
        table.warnings.append(WarningDetail("footer_rows", f"{message}: {examples}. Set `skip_footer` to change this."))
        table.truncate_rows(rows[0])
        table.filter_columns(get_used_column_mask(table))  # a note may have been a column's only cell
    _trim_subtotals(table, options)
    if len(table.columns) > 1 and len(table) > 2:
        label = get_cell_text(table.columns[0], 0)
        if TOTAL_LABEL.fullmatch(label.strip()) and _get_equal_mask(table.columns[0], label).sum() == 1:
            _report_possible_total(table, 0, label, "list its line in `subtotal_lines`")


def _trim_subtotals(table: RawTable, options: ReadOptions) -> None:
    """Drop the rows in `subtotal_lines`, which is detected unless `skip_footer` is 0: that keeps every total."""
    assert table.line_numbers is not None
    lines = options.subtotal_lines
    if lines is None:
        is_detected = options.reader_version != 1 and options.skip_footer != 0
        lines = table.line_numbers[find_subtotal_rows(table)].tolist() if is_detected else []
    table.detected_options["subtotal_lines"] = lines
    if len(table) and table.line_numbers[-1] in lines:
        table.warnings = [warning for warning in table.warnings if warning.code != "possible_total"]
    drop_subtotal_rows(table, lines)


def drop_subtotal_rows(table: RawTable, lines: list[int]) -> None:
    """Drop the rows that start in `lines`. They count as blank, so that a scored file stays aligned with its rows."""
    if not lines:
        return
    assert table.line_numbers is not None
    rows = np.flatnonzero(np.isin(table.line_numbers, lines))
    _record_blank_lines(table, rows)
    examples = format_list([" ".join(filter(None, _get_row(table, row))) for row in rows[:3]])
    hint = " In a scored file, each is a blank row. Set `subtotal_lines` to change this."
    _drop_rows(table, rows, "subtotal_rows", f"of totals, such as {examples}", hint)


def drop_empty_and_header_rows(table: RawTable) -> None:
    """Drop blank rows and repeats of the header. A single column is unchanged: its blank rows are missing values."""
    if len(table.columns) < 2:
        return
    blank_rows = _find_rows(table, lambda _, cells: get_empty_mask(cells))
    _record_blank_lines(table, blank_rows)
    _drop_rows(table, blank_rows, "empty_rows", "with no values")
    if any(table.header):
        header_rows = _find_rows(table, lambda index, cells: _get_equal_mask(cells, table.header[index]))
        _drop_rows(table, header_rows, "repeated_header", "identical to the header")


def get_used_column_mask(table: RawTable) -> list[bool]:
    """Return which columns have a name or a value. Without a header, only trailing columns can be unused."""
    indices = range(len(table.columns))

    def is_used(index: int) -> bool:
        return not table.is_unnamed(index) or not get_empty_mask(table.columns[index]).all()

    if table.has_header:
        return list(map(is_used, indices))
    last_index = next(filter(is_used, reversed(indices)), -1)
    return [index <= last_index for index in indices]


def _report_possible_total(table: RawTable, row: int, label: str, hint: str) -> None:
    message = (
        f"The row {quote_value(label)} in {table.format_location(row)} was kept as data. If it is a total, {hint}."
    )
    table.warnings.append(WarningDetail("possible_total", message))


def _drop_trailing_blank_rows(table: RawTable) -> None:
    nonblank_rows = np.flatnonzero(~get_empty_mask(table.columns[0]))
    row_count = nonblank_rows[-1] + 1 if len(nonblank_rows) else 0
    _record_blank_lines(table, np.arange(row_count, len(table)))
    table.truncate_rows(row_count)


def _record_blank_lines(table: RawTable, rows: IntArray) -> None:
    if table.line_numbers is not None:
        table.blank_lines = np.concatenate([table.blank_lines, table.line_numbers[rows]])


def _report_unsplit_cells(table: RawTable) -> None:
    """Add a warning if the only column's name and first cells all contain the same possible delimiter."""
    texts = [table.header[0], *(get_cell_text(table.columns[0], row) for row in range(min(len(table), _SAMPLE_ROWS)))]
    if delimiters := [delimiter for delimiter in ",;\t|^~:" if all(delimiter in text for text in texts)]:
        hint = "If it is the delimiter, set `delimiter`, or save each value in a separate column."
        message = f"The table has one column, but its name and rows all contain {delimiters[0]!r}. {hint}"
        table.warnings.append(WarningDetail("one_column", message))


def _find_rows(table: RawTable, get_mask: Callable[[int, Cells], Array]) -> IntArray:
    """Return the rows for which `get_mask(column_index, cells)` is true in every column."""
    rows = np.flatnonzero(get_mask(0, table.columns[0]))
    for index, cells in enumerate(table.columns[1:], 1):
        if not len(rows):  # usually true after the first column
            break
        span = cells.slice(rows[0], rows[-1] - rows[0] + 1)
        rows = rows[get_mask(index, span if len(span) == len(rows) else span.take(rows - rows[0]))]
    return rows


def _get_equal_mask(cells: Cells, text: str) -> Array:
    if not text.strip():
        return get_empty_mask(cells)
    if not is_text(cells):
        return np.zeros(len(cells), bool)
    # Each of several concatenated files may start with a byte order mark.
    return np.asarray(pc.or_(pc.equal(cells, text), pc.equal(cells, f"\ufeff{text}")).fill_null(False).to_numpy())


def _drop_rows(table: RawTable, rows: IntArray, warning_code: str, description: str, hint: str = "") -> None:
    """Drop the sorted `rows` and add a warning, except for empty rows at the end of the table."""
    if not len(rows):
        return
    remaining_count = len(table) - len(rows)
    inner_count = int(np.count_nonzero(rows < remaining_count + np.arange(len(rows))))  # the others are trailing
    if reported_count := inner_count if warning_code == "empty_rows" else len(rows):
        message = f"Skipped {format_count(reported_count, 'row')} {description}"
        table.warnings.append(
            WarningDetail(warning_code, f"{message}, first in {table.format_location(rows[0])}.{hint}")
        )
    if inner_count:
        is_kept = np.ones(len(table), bool)
        is_kept[rows] = False
        table.line_numbers = None if table.line_numbers is None else table.line_numbers[is_kept]
        for index, cells in enumerate(table.columns):  # one at a time, to limit peak memory
            table.columns[index] = cells.filter(is_kept)
    table.truncate_rows(remaining_count)


def _get_row(table: RawTable, row: int) -> list[str]:
    return [get_cell_text(cells, row).strip() for cells in table.columns]


def _count_footer_rows(table: RawTable) -> int:
    footer_count = 0
    while len(table.columns) > 1 and footer_count < min(_MAX_FOOTER_ROWS, len(table) - 1):
        row = len(table) - 1 - footer_count
        cells = _get_row(table, row)
        if not (_is_note_row(table, row, cells) or _is_total_row(table, row, cells)):
            break
        footer_count += 1
    return footer_count


def _is_value_column(cells: Cells, row_count: int) -> bool:
    """Return whether the first cells, at most `row_count`, are mostly numbers or dates."""
    cell_types = [classify_cell(get_cell_text(cells, row)) for row in range(min(row_count, _SAMPLE_ROWS))]
    return cell_types.count("number") + cell_types.count("date") > cell_types.count("text")


def _is_note_row(table: RawTable, row: int, cells: list[str]) -> bool:
    """Return whether the row has only text in its first cell, and differs from data in layout, wording or type."""
    if any(cells[1:]) or classify_cell(cells[0]) != "text":
        return False
    assert table.line_numbers is not None
    first_note_row = row
    while first_note_row > max(0, row - _MAX_FOOTER_ROWS) and not any(_get_row(table, first_note_row - 1)[1:]):
        first_note_row -= 1
    if first_note_row == 0 or row - first_note_row == _MAX_FOOTER_ROWS:
        return False
    follows_blank_line = table.line_numbers[row] - table.line_numbers[first_note_row - 1] > row - first_note_row + 1
    is_undelimited_sentence = " " in cells[0] and is_text(table.columns[1]) and not table.columns[1][row].is_valid
    if follows_blank_line or is_undelimited_sentence or _NOTE_PREFIX.match(cells[0]):
        return True
    return _is_value_column(table.columns[0], first_note_row)


def _is_total_row(table: RawTable, row: int, cells: list[str]) -> bool:
    """Return whether the row's label or sums identify a total. Add a warning if the label is the only evidence."""
    values = {index: cell for index, cell in enumerate(cells) if not is_missing(cell)}
    label_index = next(iter(values), 0)
    label = cells[label_index]
    label_column = table.columns[label_index]
    if not is_number_or_date(label):
        values.pop(label_index, None)
    is_all_values = cache(lambda: all(map(is_number_or_date, values.values())))
    sum_matches = (_is_column_sum(table.columns[index], row, cell) for index, cell in values.items())
    if not TOTAL_LABEL.fullmatch(label):
        if _POSSIBLE_TOTAL_LABEL.search(label) and _get_equal_mask(label_column, label).sum() == 1:
            return bool(values) and is_all_values() and all(sum_matches)
        if row < 3:
            return False
        # Without a label, require more evidence: small numbers in a short table may match the sums by chance.
        has_new_blank = any(above and not cell for above, cell in zip(_get_row(table, row - 1), cells, strict=True))
        evidence = [has_new_blank, row >= 10, len(values) > 1 or not "".join(values.values()).isdigit()]
        is_plausible = sum(evidence) >= 2 and _exceeds_first_rows(table, values)
        return is_plausible and all(sum_matches) and is_all_values()
    if _get_equal_mask(label_column, label).sum() > 1:
        return False  # a category, such as Total among regions
    # Total may be a company's name, but then the rest of its row looks like any other.
    if (is_all_values() and (not all(cells) or _is_value_column(label_column, row))) or any(sum_matches):
        return True
    _report_possible_total(table, row, label, "set `skip_footer`")
    return False


def _exceeds_first_rows(table: RawTable, values: dict[int, str]) -> bool:
    """Return whether the first of `values` is at least as large as its column's first cells: a cheap test for a sum."""
    if not values:
        return False
    index, cell = next(iter(values.items()))
    texts = [cell, *(get_cell_text(table.columns[index], row) for row in range(min(len(table) - 1, 3)))]
    magnitudes = [abs(number.get_value(None)) for number in map(parse_number, texts) if number]
    return len(magnitudes) > 1 and magnitudes[0] == max(magnitudes)


def _is_column_sum(cells: Cells, row: int, cell: str) -> bool:
    """Return whether `cell` is the sum of the `cells` above `row`, under either decimal mark."""
    total = parse_number(cell)
    if total is None or row < 2 or (parsed := parse_number_column(cells.slice(0, row))) is None:
        return False
    for decimal in (".", ","):
        values = parsed.get_values(decimal)
        # The tolerance is for cells that were rounded after they were summed.
        is_close = math.isclose(float(np.nansum(values)), total.get_value(decimal), rel_tol=1e-3)
        if is_close and np.count_nonzero(np.nan_to_num(values)) > 1:
            return True
    return False
