"""Detection of the header and the first data row, from the first rows of a text file or a sheet."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from ...errors import ErrorDetail, InputError, WarningDetail
from ..names import format_count, format_list, normalize_name, quote_value
from ..options import ReadOptions
from ..parsing.categories import normalize_category
from ..parsing.numbers import parse_number
from .cell_types import TOTAL_LABEL, CellType, Row, classify_cell, is_number_or_date
from .description_rows import add_sub_headers, count_description_rows, is_split_header
from .raw_table import RawTable

_SAMPLE_ROWS = 20
_SAMPLE_COLUMNS = 64  # from each end of a wide table
_UNDERLINE = re.compile(r"(?=.*[-=]{3})[-=:+| ]*")  # Markdown and SQL shells put one below the header
_TEXT_COLUMN_NAME = re.compile(
    r"(\w+[ _])?(text|message|msg|sms|e?mail|review|comment|sentence|body|content|tweet|title|description)s?",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r"(\S+ ){7}.*[^?:)]")  # too long for a column name, and not a survey's question
_NUMERIC_NAME = re.compile(r"[0-9]{1,9}(\.[0-9]*[1-9])?")


class HeaderHints(NamedTuple):
    """Properties of a model's training file that help to locate the header of a scoring file."""

    name_keys: frozenset[str]  # normalized column names
    headerless: bool


@dataclass
class TableLayout:
    skip_rows: int
    header_rows: int
    header: Row  # empty if there is none
    typed_column_indices: list[int]  # columns that appear to have numbers or dates
    warnings: list[WarningDetail] = field(default_factory=list)
    leading_blank_rows: int = 0  # blank rows above a table without a header, which may be its first records
    description_rows: int = 0

    @property
    def first_data_row(self) -> int:
        return self.skip_rows + self.header_rows + self.description_rows

    def make_table(self, header: Row) -> RawTable:
        """Return a table with this layout's options and warnings, and without cells."""
        options = {
            "skip_rows": self.skip_rows,
            "header_rows": self.header_rows,
            "description_rows": self.description_rows,
        }
        return RawTable(header, [], None, options, self.warnings, blank_lines=np.arange(self.leading_blank_rows) + 1)


def get_head_row_count(options: ReadOptions, column_count: int) -> int:
    """Return the number of rows to pass to `detect_layout`."""
    return (options.skip_rows or 0) + (100 if column_count < 200 else 30)


def detect_layout(rows: list[Row], options: ReadOptions, hints: HeaderHints | None) -> TableLayout:
    """Detect the counts of title, header and description rows that `options` omit, from a file's first `rows`."""
    detector = _HeaderDetector(rows, options.skip_rows or 0, is_version_1=options.reader_version == 1)
    if not detector.cell_counts:
        raise InputError("No rows are left after `skip_rows`." if options.skip_rows else "The file has no rows.")
    known_header = detector.find_known_header(hints) if hints and options.header_rows is None else None
    if options.skip_rows is not None:
        start = min(detector.cell_counts)
    else:
        start = detector.find_start_row(options.header_rows) if known_header is None else known_header

    header_rows = options.header_rows
    description_rows = options.description_rows
    if (
        header_rows is None
        and description_rows is None
        and (upper_row := detector.find_split_header(start)) is not None
    ):
        start = upper_row
        header_rows = description_rows = 1
    if header_rows is None:
        header_rows = 0
        is_known_header = start == known_header or bool(description_rows)
        if is_known_header or detector.is_header(start, default=not (hints and hints.headerless)):
            header_rows = 2 if detector.has_underline(start) else 1
            if description_rows is None:
                description_rows = detector.count_description_rows(start, start + header_rows)
                if not description_rows:
                    detector.check_second_header(start + header_rows)
    header = _join_header_rows(rows[start : start + header_rows])
    layout = TableLayout(
        start, header_rows, header, list(detector.column_types), description_rows=description_rows or 0
    )

    if descriptions := rows[start + header_rows : layout.first_data_row]:
        layout.header = add_sub_headers(header, descriptions[0]) if header else header
        examples = format_list([cell for cell in map(str.strip, descriptions[0]) if cell], 3)
        message = f"Skipped {format_count(len(descriptions), 'row')} of units, questions or sub-headers: {examples}."
        layout.warnings.append(WarningDetail("description_rows", f"{message} Set `description_rows` to change this."))
    if titles := [" ".join(rows[row]).strip() for row in detector.cell_counts if row < start]:
        message = f"Skipped {format_count(len(titles), 'row')} above the table: {format_list(titles, 3)}."
        layout.warnings.append(WarningDetail("title_rows", f"{message} Set `skip_rows` to change this."))
    elif not header_rows and options.skip_rows is None:
        layout.leading_blank_rows = start
    if options.header_rows is None and not header_rows and not hints:
        message = "The first row looks like data, so the columns are named column_1, column_2 and so on."
        layout.warnings.append(WarningDetail("no_header", f"{message} Set `header_rows` to 1 if it is the header."))
    return layout


def _join_header_rows(rows: list[Row]) -> Row:
    """Return one name per column, such as `height cm` for `height` above `cm`."""
    rows = [row for row in rows if not _UNDERLINE.fullmatch("".join(row))]
    if len(rows) == 1:
        return rows[0]
    return [
        " ".join(dict.fromkeys(map(normalize_category, cells))).strip() for cells in zip_longest(*rows, fillvalue="")
    ]


class _HeaderDetector:
    """Heuristics over a file's first rows. Every `row` and `column` parameter is an index."""

    def __init__(self, rows: list[Row], skip_rows: int, is_version_1: bool) -> None:
        self.rows = rows
        self.is_version_1 = is_version_1  # stored datasets of release 0.1.0 keep the rules that they were read with
        counts = {row: sum(map(bool, map(str.strip, rows[row]))) for row in range(skip_rows, len(rows))}
        self.cell_counts = {row: count for row, count in counts.items() if count}  # non-empty cells of non-blank rows
        nonblank_rows = [rows[row] for row in self.cell_counts]
        self.body_rows = nonblank_rows[len(nonblank_rows) // 2 :][-_SAMPLE_ROWS:]
        width = max(map(len, self.body_rows), default=0)
        self.sampled_columns = [column for column in range(width) if min(column, width - 1 - column) < _SAMPLE_COLUMNS]

    @cached_property
    def column_types(self) -> dict[int, CellType]:
        """The type of each column that has more numbers, or more dates, than text."""
        column_types: dict[int, CellType] = {}
        for column in self.sampled_columns:
            cell_types = [classify_cell(cells[column]) for cells in self.body_rows if column < len(cells)]
            column_type: CellType = "number" if cell_types.count("number") >= cell_types.count("date") else "date"
            if cell_types.count(column_type) > cell_types.count("text"):
                column_types[column] = column_type
        return column_types

    def get_cell(self, row: int, column: int) -> str:
        cells = self.rows[row]
        return cells[column].strip() if column < len(cells) else ""

    def get_cells_below(self, row: int, column: int) -> list[str]:
        """Return the non-empty cells below `row`, except in repeats of it that may come from concatenated files."""
        later_rows = [other_row for other_row in self.cell_counts if other_row > row]
        different_rows = [other_row for other_row in later_rows if self.rows[other_row] != self.rows[row]]
        may_be_repeated_header = self.column_types or len(later_rows) - len(different_rows) == 1
        rows = different_rows if may_be_repeated_header else later_rows
        return [cell for other_row in rows if (cell := self.get_cell(other_row, column))]

    def count_recurring_cells(self, row: int) -> int:
        """Count the row's cells that recur in their column, as categories do and column names do not."""
        return sum(self.get_cell(row, column) in self.get_cells_below(row, column) for column in self.sampled_columns)

    def classify_typed_cells(self, row: int) -> list[CellType]:
        """Return the types of the row's cells in the number and date columns."""
        return [classify_cell(self.get_cell(row, column)) for column in self.column_types]

    def has_column_names(self, row: int) -> bool:
        return set(self.classify_typed_cells(row)) - {"missing"} == {"text"} or self.is_numeric_header(row)

    def find_known_header(self, hints: HeaderHints) -> int | None:
        """Return the row that best matches the training file's column names, or None if no row matches enough."""
        match_counts = {
            row: len(hints.name_keys.intersection(normalize_name(normalize_category(cell)) for cell in self.rows[row]))
            for row in self.cell_counts
        }
        row = max(match_counts, key=match_counts.__getitem__)
        return row if match_counts[row] > min(self.cell_counts[row], len(hints.name_keys)) / 2 else None

    def find_start_row(self, header_rows: int | None) -> int:
        """Return the table's first row. Titles, export metadata and group names above it have fewer non-empty cells."""
        median_count = sorted(self.cell_counts.values())[len(self.cell_counts) // 2]
        start = min(self.cell_counts)
        start_has_names = False
        max_count = 0
        for row, cell_count in self.cell_counts.items():
            cells = self.rows[row]
            if cells[0].startswith("#") and len(cells) != len(self.body_rows[0]):
                continue  # a comment
            if self.is_total_above_header(row):
                start = row + 1
                continue
            if not cells[0].strip() and cells[-1].strip():
                cell_count += 1  # pandas leaves its index column unnamed
            follows_blank_row = row - 1 not in self.cell_counts
            has_names = cell_count >= min(median_count, 2) and self.has_column_names(row)
            if cell_count <= max_count:
                is_better = cell_count == max_count and follows_blank_row and has_names
            elif max_count <= 1:
                is_better = has_names or not max_count or classify_cell("".join(self.rows[start])) != "number"
            elif follows_blank_row:
                is_better = has_names or not start_has_names
            elif (header_rows or 1) > 1:
                is_better = False
            else:
                is_better = has_names if self.column_types else not self.count_recurring_cells(row)
            if is_better:
                start = row
                start_has_names = has_names
            max_count = max(max_count, cell_count)
            value_count = sum(cell_type in ("number", "date") for cell_type in self.classify_typed_cells(row))
            is_data_row = value_count > len(self.column_types) / 2 or row > start + 10
            if cell_count >= median_count and not has_names and is_data_row:
                break
        return start

    def is_total_above_header(self, row: int) -> bool:
        if self.is_version_1 or row != min(self.cell_counts) or row + 1 not in self.cell_counts:
            return False
        label, *cells = filter(None, map(str.strip, self.rows[row]))
        is_total = TOTAL_LABEL.fullmatch(label) and cells and all(map(is_number_or_date, cells))
        return bool(is_total) and self.has_column_names(row + 1)

    def find_split_header(self, start: int) -> int | None:
        """Return the upper row of a header with sub-headers, one of whose two rows is `start`, or None."""
        for row in () if self.is_version_1 else (start, start - 1):
            if {row, row + 1, row + 2} <= self.cell_counts.keys() and is_split_header(*self.rows[row : row + 3]):
                return row
        return None

    def count_description_rows(self, header_row: int, first_row: int) -> int:
        if self.is_version_1 or len(self.sampled_columns) < 2:
            return 0
        return count_description_rows(self.rows[header_row], self.rows[first_row:], self.sampled_columns)

    def is_labeled_text(self, row: int) -> bool:
        """Return whether the row has free text, and in every other column a category, which usually recurs below."""
        has_text = has_label = False
        has_sentence = len(self.sampled_columns) == 2 and any(map(_SENTENCE.fullmatch, self.rows[row]))
        for column in self.sampled_columns:
            cell = self.get_cell(row, column)
            cells_below = self.get_cells_below(row, column)
            is_text_column = sum(len(other.split()) > 2 for other in cells_below) > len(cells_below) / 2
            has_categories = 0 < len(set(cells_below)) <= len(cells_below) / 2
            if cell in cells_below or (has_categories and has_sentence):
                has_label = True
            elif is_text_column and not _TEXT_COLUMN_NAME.fullmatch(cell):
                has_text = True
            elif cell or cells_below:
                return False
        return has_text and has_label

    def is_header(self, row: int, default: bool) -> bool:
        """Return whether the row names the columns. `default` applies if the cell types are inconclusive."""
        if len(self.cell_counts) == 1:
            return default and not any(map(is_number_or_date, self.rows[row]))
        for column, column_type in self.column_types.items():
            cell = self.get_cell(row, column)
            if classify_cell(cell) not in (column_type, "missing") and cell not in self.get_cells_below(row, column):
                return True
        if self.is_numeric_header(row):
            return True
        if any(self.get_cell(row, column) for column in self.column_types):
            return False
        if not self.is_version_1 and self.is_labeled_text(row):
            return False
        return default and self.count_recurring_cells(row) < 0.8 * len(self.sampled_columns)

    def is_numeric_header(self, row: int) -> bool:
        """Return whether the row's numbers are column names, such as years, wavelengths or pandas' 0, 1, 2."""
        label_by_column = self.parse_row_numbers(row)
        labels = list(label_by_column.values())
        if not labels or not (_are_years(labels) or _is_evenly_spaced(labels)):
            return False
        next_values = list(self.parse_row_numbers(row + 1).values())
        if len(labels) > 2 and _is_evenly_spaced(next_values) and _are_years(next_values) >= _are_years(labels):
            return False  # the next row has the same pattern
        columns = [self.parse_numbers_below(row, column) for column in label_by_column]
        if not all(columns) and (self.is_version_1 or len(labels) < 2 or not _are_years(labels)):
            return False  # but a year may have no values yet
        if _are_years(labels):
            if len(labels) > 2 and _is_evenly_spaced(labels):
                return True
            return not any(sum(1800 <= value <= 2200 for value in values) > len(values) / 2 for values in columns)
        if labels[:2] == [0, 1]:
            return len(labels) > 2 or not any(all(map(float.is_integer, values)) for values in columns)
        atypical_count = sum(
            not min(values) <= label <= max(values) or (label.is_integer() and not all(map(float.is_integer, values)))
            for label, values in zip(labels, columns, strict=True)
        )
        return len(labels) > 2 and atypical_count > len(labels) / 2

    def parse_row_numbers(self, row: int) -> dict[int, float]:
        """Return the row's plain unsigned numbers, by column."""
        columns = self.sampled_columns[:_SAMPLE_COLUMNS] if row in self.cell_counts else []
        cells = {column: normalize_category(self.get_cell(row, column)) for column in columns}
        return {column: float(cell) for column, cell in cells.items() if _NUMERIC_NAME.fullmatch(cell)}

    def parse_numbers_below(self, row: int, column: int) -> list[float]:
        numbers = map(parse_number, self.get_cells_below(row, column)[:_SAMPLE_ROWS])
        return [number.get_value(None) for number in numbers if number]

    def has_underline(self, row: int) -> bool:
        return row + 1 in self.cell_counts and _UNDERLINE.fullmatch("".join(self.rows[row + 1])) is not None

    def check_second_header(self, row: int) -> None:
        """Raise an `InputError` if `row`, the first below the header, appears to have units or more names."""
        if row not in self.cell_counts or len(self.cell_counts) < 4 or not self.has_column_names(row):
            return
        texts = [
            self.get_cell(row, column)
            for column in self.column_types
            if classify_cell(self.get_cell(row, column)) == "text"
            and "text" not in map(classify_cell, self.get_cells_below(row, column)[:_SAMPLE_ROWS])
        ]
        is_unique_row = len(self.sampled_columns) > 1 and not self.count_recurring_cells(row)
        if not self.is_version_1 and self.count_recurring_cells(row) >= len(texts) / 2:
            return  # its categories show that it is data with invalid cells
        if texts and (len(texts) >= 2 or is_unique_row or re.fullmatch(r"[(\[].*[)\]]", texts[0])):
            message = (
                f"Line {row + 1} has text such as {quote_value(texts[0])} above numbers or dates. "
                "Set `description_rows` to 1 if it has units or descriptions. "
                "Set `header_rows` to 2 if it has more of the names, or to 1 if it is data. "
                f"If it is the header, set `skip_rows` to {row}."
            )
            raise InputError(ErrorDetail(message, line=row + 1))


def _is_evenly_spaced(values: list[float]) -> bool:
    steps = {round(current - previous, 6) for previous, current in pairwise(values)}
    return len(steps) == 1 and 0 not in steps


def _are_years(values: list[float]) -> bool:
    min_year, max_year = (1990, 2050) if len(values) == 1 else (1800, 2200)
    is_monotonic = values in (sorted(set(values)), sorted(set(values), reverse=True))
    return is_monotonic and all(value.is_integer() and min_year <= value <= max_year for value in values)
