"""Encoding of a scoring file or a data frame as a model's feature matrix."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...arrays import FloatArray
from ...errors import ErrorDetail, InputError, WarningDetail
from ..detection.value_columns import VALUE_TYPES, FormatResolver
from ..limits import MAX_ERRORS
from ..names import format_list, normalize_name
from ..options import ReadOptions
from ..parallel import process_columns
from ..parsing.categories import BOOLEAN_LITERALS
from ..parsing.cells import (
    Cells,
    ParsedColumn,
    decode_dictionary,
    factorize_cells,
    get_cell_text,
    is_dictionary_encoded,
    is_text,
    mask_declared_missing,
)
from ..readers.raw_table import RawTable
from .cell_parsers import CellParser, IssueCollector, NumberParser
from .expansions import write_expanded_features
from .input_columns import InputColumn, InputLayout

# The decimal marks and date orders that each input column's cells determine. The key None is for all other columns.
type DetectedFormats = dict[str | None, set[str]]


def encode_raw_table(
    layout: InputLayout,
    table: RawTable,
    options: ReadOptions,
    get_file_formats: Callable[[], DetectedFormats] | None = None,
) -> tuple[FloatArray, list[WarningDetail]]:
    """Return the matrix, (n_rows, n_features), and the warnings. The cells are removed from `table`.

    If `table` is a chunk of a file and has ambiguous columns, `get_file_formats` is called to resolve them.
    """
    row_count = len(table)
    if not row_count:
        raise InputError("The table has no rows.")
    issues = IssueCollector()
    cells, unused_columns = _pop_columns(layout, table, issues)
    declared_types = {normalize_name(name): column_type for name, column_type in options.types.items()}
    matrix = np.empty((row_count, len(layout.feature_columns)), order="F")
    resolver = FormatResolver(table, options)
    column_issues = {name: IssueCollector() for name in layout.column_names}
    column_warnings: dict[str, list[WarningDetail]] = {name: [] for name in layout.column_names}
    pending: dict[str, ParsedColumn[Any]] = {}

    def parse_cells(column: InputColumn) -> None:
        name = column.name
        parser = layout.parsers[name]
        cells[name] = mask_declared_missing(cells[name], layout.missing + options.missing)
        if column.type not in VALUE_TYPES or _has_boolean_cells(cells[name], parser):
            distinct_cells, codes = factorize_cells(cells.pop(name))
            texts = distinct_cells.to_pylist()
            features = matrix[:, layout.feature_slices[name]]
            if column.expansion:
                write_expanded_features(layout.expanders[name], texts, codes, column_issues[name], features)
            else:
                features[:, 0] = parser.parse_column(texts, 0, column_issues[name])[codes]
            return
        parsed = _parse_input_column(column, cells[name], options)
        _check_percentage_scale(parsed, column, cells[name], table)
        allows_odd_cells = column.rule.had_odd_cells or declared_types.get(normalize_name(name)) == column.type
        column_warnings[name] = _report_invalid_cells(parsed, column, cells[name], table, allows_odd_cells)
        resolver.record_format(parsed)
        pending[name] = parsed
        if not parsed.candidate_formats:
            write_features(column)

    def write_features(column: InputColumn) -> None:
        name = column.name
        parsed = pending.pop(name)
        column_format, format_warnings = resolver.resolve_format(parsed, name, cells.pop(name), column.rule)
        column_warnings[name] += format_warnings
        values = layout.parsers[name].sanitize_values(parsed.get_values(column_format), column_issues[name])
        column.write_features(values, matrix[:, layout.feature_slices[name]])

    process_columns(parse_cells, layout.inputs, row_count)
    if pending:
        formats: DetectedFormats = (
            get_file_formats() if get_file_formats else {None: _detect_unused_formats(unused_columns)}
        )
        resolver.detected_formats.update(*formats.values())
        for name, parsed in pending.items():
            column_formats = formats.get(name, set()).intersection(parsed.candidate_formats)
            if len(column_formats) == 1:  # another chunk of this column determines it
                parsed.detected_format = column_formats.pop()
                parsed.candidate_formats = ()
        process_columns(write_features, [column for column in layout.inputs if column.name in pending], row_count)
    warnings = table.warnings + issues.finalize_issues()
    for name in layout.column_names:
        warnings += column_warnings[name] + column_issues[name].finalize_issues()
    return matrix, warnings


def detect_formats(layout: InputLayout, chunks: Iterable[RawTable], options: ReadOptions) -> DetectedFormats:
    """Return the formats that any chunk of a file determines."""
    formats: DetectedFormats = defaultdict(set)
    for chunk in chunks:
        cells, unused_columns = _pop_columns(layout, chunk, IssueCollector())
        formats[None] |= _detect_unused_formats(unused_columns)
        for column in layout.inputs:
            if column.type in VALUE_TYPES:
                masked_cells = mask_declared_missing(cells[column.name], layout.missing + options.missing)
                if column_format := _parse_input_column(column, masked_cells, options).detected_format:
                    formats[column.name].add(column_format)
    return formats


def _pop_columns(layout: InputLayout, table: RawTable, issues: IssueCollector) -> tuple[dict[str, Cells], list[Cells]]:
    """Remove the columns from `table`. Return the model's inputs by name, and the other non-categorical columns."""
    columns = dict(zip(_get_column_names(layout, table), table.columns, strict=True))
    table.columns = []
    inputs = {name: columns.pop(match) for name, match in layout.match_columns(columns, issues).items()}
    for column in layout.inputs:
        if column.type in VALUE_TYPES:
            inputs[column.name] = decode_dictionary(inputs[column.name])
    return inputs, [cells for cells in columns.values() if not is_dictionary_encoded(cells)]


def _get_column_names(layout: InputLayout, table: RawTable) -> list[str]:
    """Return the header's names, or else positional ones: all training columns, all but the target, or the inputs."""
    if table.has_header:
        return table.get_column_names()
    if not layout.headerless:
        expected = format_list(layout.column_names, 20)
        raise InputError(f"The file has no header. Its first row must name the columns: {expected}.")
    names_without_target = [name for name in layout.table_columns if name != layout.target]
    for names in (layout.table_columns, names_without_target, layout.column_names):
        if len(names) == len(table.columns):
            return names
    expected = f"{len(layout.table_columns)} like the training file, or {len(names_without_target)} without the target"
    raise InputError(f"The file has no header and {len(table.columns)} columns, but must have {expected}.")


def _has_boolean_cells(cells: Cells, parser: CellParser) -> bool:
    """Return whether a column that was 0 or 1 in training has boolean literals instead."""
    if not (isinstance(parser, NumberParser) and parser.accepts_booleans and is_text(cells)):
        return False
    return {normalize_name(text or "") for text in cells.unique()[:100].to_pylist()} - {""} <= BOOLEAN_LITERALS.keys()


def _parse_input_column(column: InputColumn, cells: Cells, options: ReadOptions) -> ParsedColumn[Any]:
    parsed = VALUE_TYPES[column.type].parse_column(cells, options, column.rule)
    assert parsed
    return parsed


def _check_percentage_scale(parsed: ParsedColumn[Any], column: InputColumn, cells: Cells, table: RawTable) -> None:
    """Raise an `InputError` if a workbook has fractions in a column that was trained on percentages."""
    is_unscaled = column.rule.unit == "%" and not column.rule.unit_exponents  # only in models of release 0.1.0
    if is_unscaled and table.detected_options.get("format") == "excel" and not is_text(cells):
        magnitudes = np.abs(parsed.get_values(None))
        if 0 < np.fmax.reduce(magnitudes) <= 1 < float(column.max or 0):
            row = int(np.nanargmax(magnitudes))
            reason = "may be a percentage, which a workbook stores as 0.12 where the model needs 12. Save it as CSV."
            raise InputError(table.make_cell_error(row, column.name, get_cell_text(cells, row), reason))


def _report_invalid_cells(
    parsed: ParsedColumn[Any], column: InputColumn, cells: Cells, table: RawTable, allows_odd_cells: bool
) -> list[WarningDetail]:
    """Raise an `InputError` for invalid cells, or return a warning if `allows_odd_cells`."""
    if not len(parsed.invalid_rows):
        return []

    def make_error(row: int, hint: str = "") -> ErrorDetail:
        reason = f"is not a {VALUE_TYPES[column.type].noun} in a format that the model accepts.{hint}"
        return table.make_cell_error(row, column.name, get_cell_text(cells, row), reason)

    first_row, *other_rows = parsed.invalid_rows[:MAX_ERRORS].tolist()
    if allows_odd_cells:
        return [WarningDetail("odd_cells", make_error(first_row, " It is treated as missing.").message, column.name)]
    hint = f" To treat such cells as missing, list them in `missing`, or set `types` to {column.type}."
    raise InputError(make_error(first_row, hint), *map(make_error, other_rows))


def _detect_unused_formats(unused_columns: list[Cells]) -> set[str]:
    """Return the formats that are determined by fully valid columns which the model does not use."""
    formats = set()
    for cells in filter(is_text, unused_columns):
        for value_type in VALUE_TYPES.values():
            parsed = value_type.parse_column(cells, ReadOptions(), None)
            if parsed and parsed.detected_format and not len(parsed.invalid_rows):
                formats.add(parsed.detected_format)
                break
    return formats
