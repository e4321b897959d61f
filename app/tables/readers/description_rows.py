"""Rows between the header and the data: units, a survey's questions, sub-headers and Qualtrics' import ids."""

import re
from typing import NamedTuple

from ..parsing.categories import normalize_category
from .cell_types import Row, classify_cell, is_number_or_date

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
_ANSWER_TYPES = {"Response", "Open-Ended Response"}  # SurveyMonkey's sub-header for a question with one column
_RESPONDENT_ID = re.compile(r"respondent[ _]?id", re.IGNORECASE)  # its first column
_QUESTION_CODE = re.compile(r"[A-Za-z]{1,3}_?[0-9]+[\w.]*")
_SIMPLE_UNIT = (
    r"(?:[nµμumcdhkMG]?(?:m|g|s|[lL]|Hz|Pa|W|Wh|V|A|J|N|B|bar|mol|cal)|[%‰°$€£¥]|° ?[CFK]|deg(?:rees?)? ?[CF]?|[CFKth]"
    r"|(?i:in|inch(?:es)?|ft|feet|mi|miles?|lbs?|oz|ha|mph|kph|mpg|rpm|bpm|ppm|ppb|psi|mmhg|db|hp|pcs|pct|percent|rad"
    r"|sec|min|hrs?|yrs?|(?:second|minute|hour|day|week|month|year|met(?:er|re)|lit(?:er|re)|(?:kilo)?gram|ton(?:ne)?)s?"
    r"|count|points|units?|usd|eur|gbp|chf|jpy|utc|text|[ymdhs]{2,4}(?:[-/.: ][ymdhs]{2,4})+))(?:\^?-?[23²³]|\^?-1)?"
)
_UNIT = re.compile(rf"\(.*\)|\[.*\]|(?:1/)?{_SIMPLE_UNIT}(?: ?[/*· ] ?{_SIMPLE_UNIT}){{0,3}}")
_MAX_UNIT_LENGTH = 12
_SAMPLE_ROWS = 20
_MIN_SENTENCE_WORDS = 3


class _ColumnSample(NamedTuple):
    name: str
    cell: str  # in the row that may be a description
    cells_below: list[str]  # the non-empty ones


def count_description_rows(header: Row, rows: list[Row], columns: list[int]) -> int:
    """Return how many of `rows`, which follow `header`, describe the columns. `columns` are the indices to sample."""
    for count, row in enumerate(rows[:2], 1):
        if _is_import_id_row(row):
            return count
    if len(rows) < 2:
        return 0
    cells = {column: cell for column in columns if classify_cell(cell := _get_cell(rows[0], column)) != "missing"}
    if not cells or any(map(is_number_or_date, cells.values())):
        return 0
    samples = [
        _ColumnSample(_get_cell(header, column), cell, [text for row in rows[1:] if (text := _get_cell(row, column))])
        for column, cell in cells.items()
    ]
    if any(sample.cell in sample.cells_below for sample in samples):
        return int(_is_answer_type_row(samples))
    return int(_is_answer_type_row(samples) or _is_unit_row(samples) or _is_question_row(samples))


def is_split_header(upper_row: Row, lower_row: Row, first_data_row: Row) -> bool:
    """Return whether each row names columns that the other leaves unnamed, as in a SurveyMonkey export."""
    columns = [(_get_cell(upper_row, index), _get_cell(lower_row, index)) for index in range(len(first_data_row))]
    if not columns or columns[0][1] or classify_cell(columns[0][0]) != "text":
        return False
    upper_names = [upper for upper, _ in columns if upper]
    spanned_names = [lower for upper, lower in columns if lower and not upper]
    if len(upper_names) < 2 or not spanned_names or not all(map(any, columns[:-1])):
        return False
    # An empty first cell in a data row is a missing value, but then the row has numbers above numbers.
    lower_cells = [(lower, cell.strip()) for (_, lower), cell in zip(columns, first_data_row, strict=True) if lower]
    is_survey = _RESPONDENT_ID.fullmatch(upper_names[0]) is not None or any(
        lower in _ANSWER_TYPES for lower, _ in lower_cells
    )
    is_above_value = any(classify_cell(lower) == "text" and is_number_or_date(cell) for lower, cell in lower_cells)
    return is_survey or (is_above_value and not any(is_number_or_date(lower) for lower, _ in lower_cells))


def add_sub_headers(header: Row, sub_headers: Row) -> Row:
    """Return the column names. A name that spans several columns is joined with the sub-header of each."""
    width = max(len(header), len(sub_headers))
    is_spanned = [not _get_cell(header, index) and bool(_get_cell(sub_headers, index)) for index in range(width + 1)]
    names = []
    group_name = ""
    for index in range(width):
        name = header[index] if index < len(header) else ""
        group_name = name.strip() or group_name
        if is_spanned[index] or is_spanned[index + 1]:
            name = f"{group_name} {normalize_category(_get_cell(sub_headers, index))}".strip()
        names.append(name)
    return names


def _get_cell(row: Row, column: int) -> str:
    return row[column].strip() if column < len(row) else ""


def _is_import_id_row(row: Row) -> bool:
    cells = [cell for cell in map(str.strip, row) if cell]
    return bool(cells) and all(map(_IMPORT_ID.match, cells))


def _is_above_values(sample: _ColumnSample) -> bool:
    cell_types = [classify_cell(cell) for cell in sample.cells_below[:_SAMPLE_ROWS]]
    return cell_types.count("number") + cell_types.count("date") > 4 * cell_types.count("text")


def _is_answer_type_row(samples: list[_ColumnSample]) -> bool:
    answer_types = [sample for sample in samples if sample.cell in _ANSWER_TYPES]
    return len(answer_types) > len(samples) / 2 and not any(
        sample.cell in sample.cells_below for sample in answer_types
    )


def _is_unit_row(samples: list[_ColumnSample]) -> bool:
    """Return whether at least half of the cells are known units, and the others are short and above numbers."""
    others = [sample for sample in samples if not _UNIT.fullmatch(sample.cell)]
    may_be_units = all(len(sample.cell) <= _MAX_UNIT_LENGTH and _is_above_values(sample) for sample in others)
    return may_be_units and len(others) <= len(samples) / 2 and any(map(_is_above_values, samples))


def _is_question_row(samples: list[_ColumnSample]) -> bool:
    """Return whether the cells are questions or variable labels, as opposed to odd answers or the real header."""
    labels = {sample.cell for sample in samples if _is_above_values(sample)}
    questions = {sample.cell for sample in samples if _is_question(sample)}
    if sum(map(_spells_out_name, samples)) >= 2 and labels:
        return True
    has_question_codes = sum(bool(_QUESTION_CODE.fullmatch(sample.name)) for sample in samples) > len(samples) / 2
    if has_question_codes or any(question.endswith("?") for question in questions):
        return len(labels) > 1 or len(questions) >= max(1 if labels else 2, len(samples) / 2)
    return len(questions) > 1 and len(questions | labels) == len(samples)


def _spells_out_name(sample: _ColumnSample) -> bool:
    """Return whether the cell starts with the column's name, as `Start Date` does for `StartDate`."""
    name, cell = (re.sub(r"[\W_]", "", text).casefold() for text in (sample.name, sample.cell))
    return len(name) > 2 and cell.startswith(name)


def _is_question(sample: _ColumnSample) -> bool:
    """Return whether the cell is a sentence that is unlike the answers below it."""
    _, cell, cells_below = sample
    if cell.endswith("?") and " " in cell:
        return sum(other.endswith("?") for other in cells_below) <= len(cells_below) // 20 and len(cells_below) > 0
    if len(cell.split()) < _MIN_SENTENCE_WORDS or not cells_below:
        return False
    has_categories = len(set(cells_below)) <= len(cells_below) / 2
    return _is_above_values(sample) or (has_categories and len(cell) > max(map(len, cells_below)))
