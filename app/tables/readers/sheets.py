"""Selection of the sheet that has a workbook's table, among covers, notes and data dictionaries."""

import re
from typing import NamedTuple

import python_calamine as calamine

from ..names import normalize_name
from ..parsing.categories import format_cell, normalize_category
from .cell_types import is_number_or_date
from .layout import HeaderHints

_NOTES_NAME = re.compile(
    r"\b(notes?|read ?me|about|info(rmation)?|cover|title|contents|index|toc|intro(duction)?|instructions?|meta ?data"
    r"|dictionary|code ?book|legend|glossary|definitions?|documentation|disclaimer|hinweise?|inhalt|deckblatt"
    r"|erläuterungen|notas|lisez-moi|sommaire)\b"
)
_HEAD_ROWS = 50
_HEAD_COLUMNS = 64
_MAX_HEADER_ROW = 10


class _SheetSample(NamedTuple):
    sheet: calamine.CalamineSheet
    rows: list[list[str]]  # the first non-blank rows, as normalized names


def find_table_sheet(sheets: list[calamine.CalamineSheet], hints: HeaderHints | None) -> calamine.CalamineSheet:
    """Return the first sheet that has the training file's columns, or else the first table that is not notes."""
    if len(sheets) == 1:
        return sheets[0]
    samples = [_SheetSample(sheet, _read_head(sheet)) for sheet in sheets]
    tables = [sample for sample in samples if len(sample.rows) > 1] or samples
    if hints:
        tables = [sample for sample in tables if _has_known_header(sample, hints)] or tables
    largest = max(tables, key=lambda sample: (not _has_notes_name(sample) or not _is_prose(sample), _get_size(sample)))
    return next(sample for sample in tables if sample is largest or not _is_notes(sample, largest)).sheet


def _read_head(sheet: calamine.CalamineSheet) -> list[list[str]]:
    rows = sheet.to_python(nrows=_HEAD_ROWS, empty_as_none=True)
    texts = ([normalize_name(normalize_category(format_cell(value))) for value in row] for row in rows)
    return list(filter(any, texts))


def _get_size(sample: _SheetSample) -> tuple[bool, int]:
    """Return a sort key: whether the sheet has several columns, then its cell count."""
    return sample.sheet.width > 1 or not _is_prose(sample), sample.sheet.height * sample.sheet.width


def _has_known_header(sample: _SheetSample, hints: HeaderHints) -> bool:
    return any(len(hints.name_keys.intersection(row)) > len(hints.name_keys) / 2 for row in sample.rows)


def _has_notes_name(sample: _SheetSample) -> bool:
    return _NOTES_NAME.search(normalize_name(sample.sheet.name).replace("_", " ")) is not None


def _is_notes(sample: _SheetSample, largest: _SheetSample) -> bool:
    """Return whether a sheet that precedes the `largest` table is about the data, and not a table of its own."""
    if _has_notes_name(sample) or sample.sheet.width == 1:
        return True
    if _is_prose(sample) and len(sample.rows) <= len(largest.rows):
        return True
    header = set(max(largest.rows[:_MAX_HEADER_ROW], key=lambda row: sum(map(bool, row)), default=[])) - {""}
    lists_column_names = (len(header.intersection(column)) > max(1, len(header) / 2) for column in _get_columns(sample))
    return any(lists_column_names) and not any(map(is_number_or_date, header))


def _is_prose(sample: _SheetSample) -> bool:
    """Return whether the sheet is short, and has no column of numbers, dates or repeating categories."""
    if sample.sheet.height > _HEAD_ROWS:
        return False
    for column in _get_columns(sample):
        cells = list(filter(None, column))[1:]  # without a possible header
        has_values = sum(map(is_number_or_date, cells)) >= max(0.75 * len(cells), (len(sample.rows) - 1) / 3, 1)
        if has_values or 0 < len(set(cells)) <= 0.6 * len(cells):
            return False
    return True


def _get_columns(sample: _SheetSample) -> list[tuple[str, ...]]:
    return list(zip(*(row[:_HEAD_COLUMNS] for row in sample.rows), strict=True))
