"""Reader for Excel and OpenDocument workbooks."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Sequence
from compression import zstd
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np
import python_calamine as calamine

from ...errors import ErrorDetail, InputError, WarningDetail
from ..limits import MAX_OBJECT_CELLS, check_decompressed_size, check_table_size
from ..names import format_list, match_names, quote_value
from ..options import ReadOptions
from ..parsing.categories import format_cell, normalize_category
from ..parsing.cells import make_cells
from .layout import HeaderHints, detect_layout, get_head_row_count
from .merged_cells import MergedRange, fill_merged_cells, read_ods_merged_ranges
from .raw_table import RawTable
from .sheets import find_table_sheet
from .trim import trim_table

# `zipfile` passes on the errors of each decompressor, and those of seeking and decoding with a damaged header.
ARCHIVE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(EOFError, OSError, RuntimeError, OverflowError, ValueError),
)

_NONEMPTY_CELL_TAG = re.compile(rb'c r="([A-Z]{1,3})([0-9]{1,9})"(?:[^>]*[^/>])?>')


def read_workbook(path: Path, options: ReadOptions, hints: HeaderHints | None) -> RawTable:
    try:
        _check_sheet_sizes(path)
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as workbook:
            sheet, warnings = _select_sheet(workbook, options, hints)
            rows = _read_rows(sheet)
            fill_merged_cells(rows, _read_merged_ranges(path, sheet, options))
    except InputError:
        raise
    except calamine.PasswordError:
        raise InputError("The workbook is protected by a password. Save a copy without one.") from None
    except (calamine.CalamineError, expat.ExpatError, *ARCHIVE_ERRORS) as error:
        raise InputError(f"The file is not a workbook, or is damaged: {error}.") from None
    table = sheet_to_raw_table(rows, options, hints)
    table.detected_options |= {"format": "excel", "sheet": sheet.name}
    table.warnings = warnings + table.warnings
    return table


def sheet_to_raw_table(rows: Sequence[Sequence[Any]], options: ReadOptions, hints: HeaderHints | None) -> RawTable:
    """Convert rows of equal length with values of any type, detecting their header and footer."""
    column_count = len(rows[0]) if rows else 0
    head = rows[: get_head_row_count(options, column_count)]
    layout = detect_layout([[normalize_category(format_cell(value)) for value in row] for row in head], options, hints)
    body = rows[layout.first_data_row :]
    if not body:
        raise InputError("The table has a header but no rows.")
    table = layout.make_table(layout.header or [""] * column_count)
    table.columns = [make_cells(values) for values in zip(*body, strict=True)]
    table.line_numbers = np.arange(layout.first_data_row, len(rows)) + 1
    trim_table(table, options)
    return table


def _check_sheet_sizes(path: Path) -> None:
    """Check the limits before Calamine allocates a sheet as a dense rectangle, which one distant cell can make huge."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_decompressed_size(sum(member.file_size for member in archive.infolist()))
        for name in filter(re.compile(r"worksheets/[^/]*\.xml$").search, archive.namelist()):
            row_count = column_count = 0
            overlap = b""
            with archive.open(name) as file:
                while block := file.read(2**22):
                    references = _NONEMPTY_CELL_TAG.findall(overlap + block)
                    overlap = block[-200:]
                    row_count = max([row_count, *map(int, {digits for _, digits in references})])
                    column_count = max(
                        [column_count, *map(_parse_column_letters, {letters for letters, _ in references})]
                    )
                    check_table_size(row_count, column_count, MAX_OBJECT_CELLS)


def _parse_column_letters(letters: bytes) -> int:
    """Return 1 for `A`, 27 for `AA`, and so on."""
    return sum((letter - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(reversed(letters)))


def _select_sheet(
    workbook: calamine.CalamineWorkbook, options: ReadOptions, hints: HeaderHints | None
) -> tuple[calamine.CalamineSheet, list[WarningDetail]]:
    """Return the sheet with the requested name or number, or else the first visible one with a table."""

    def load_sheet(name: str) -> calamine.CalamineSheet:
        try:
            return workbook.get_sheet_by_name(name, load_merged_cells=True)
        except calamine.MergedCellsNotSupported:  # OpenDocument
            return workbook.get_sheet_by_name(name, load_merged_cells=False)

    names = workbook.sheet_names
    if (requested_sheet := options.sheet) is not None:
        by_number = {str(number): [name] for number, name in enumerate(names, 1)}
        matches = match_names([requested_sheet], names)[requested_sheet] or by_number.get(requested_sheet)
        if not matches:
            message = f"There is no sheet {quote_value(requested_sheet)}. The sheets are {format_list(names, 20)}."
            raise InputError(ErrorDetail(message, field="sheet"))
        return load_sheet(matches[0]), []

    visible_names = [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.typ == calamine.SheetTypeEnum.WorkSheet and metadata.visible == calamine.SheetVisibleEnum.Visible
    ]
    sheets = [sheet for sheet in map(load_sheet, visible_names) if sheet.height]
    if not sheets:
        raise InputError("The workbook has no visible, non-empty sheet.")
    if options.reader_version == 1:
        selected = next((sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1), sheets[0])
    else:
        selected = find_table_sheet(sheets, hints)
    other_names = [sheet.name for sheet in sheets if sheet is not selected]
    message = (
        f"Read the sheet {quote_value(selected.name)}. Set `sheet` to read another: {format_list(other_names, 20)}."
    )
    return selected, [WarningDetail("other_sheets", message)] if other_names else []


def _read_rows(sheet: calamine.CalamineSheet) -> list[list[Any]]:
    if sheet.end:
        check_table_size(sheet.end[0] + 1, sheet.end[1] + 1, MAX_OBJECT_CELLS)
    return sheet.to_python(skip_empty_area=False, empty_as_none=True)


def _read_merged_ranges(path: Path, sheet: calamine.CalamineSheet, options: ReadOptions) -> list[MergedRange]:
    """Return the sheet's merged cells that are one column wide."""
    try:
        ranges = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        if options.reader_version == 1 or not sheet.end:
            return []
        return read_ods_merged_ranges(path, sheet.name, sheet.end[1] + 1)
    return [MergedRange(left, top, bottom) for (top, left), (bottom, right) in ranges if left == right]
