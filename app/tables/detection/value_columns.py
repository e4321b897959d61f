"""Parsing of number and date columns, shared by uploads, scoring files and data frames."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import InputError, WarningDetail
from ..names import quote_value
from ..options import ColumnType, ReadOptions
from ..parsing.cells import Cells, ParsedColumn, get_cell_text, is_text
from ..parsing.date_columns import parse_date_column, parse_numeric_date_column
from ..parsing.duration_columns import parse_duration_column
from ..parsing.number_columns import estimate_invalid_cells, parse_number_column
from ..parsing.numbers import is_currency
from ..profile import ColumnRule
from ..readers.raw_table import RawTable

_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class ValueType(NamedTuple):
    """A column type whose cells parse to floats."""

    noun: str  # for messages
    # Takes a model's stored rule, or None to detect the rule. Only then may it return None, for a text column.
    parse_column: Callable[[Cells, ReadOptions, ColumnRule | None], ParsedColumn[Any] | None]


def _parse_numbers(cells: Cells, _: ReadOptions, rule: ColumnRule | None) -> ParsedColumn[Any] | None:
    if rule and rule.duration_format and is_text(cells):
        return parse_duration_column(cells, rule.duration_format, rule.requires_unit)
    parsed = parse_number_column(cells, rule.get_column_unit() if rule else None)
    if parsed and rule and rule.reads_bounds and len(parsed.invalid_rows):
        return estimate_invalid_cells(parsed, cells, rule.get_column_unit())
    return parsed


def _parse_dates(cells: Cells, options: ReadOptions, rule: ColumnRule | None) -> ParsedColumn[Any] | None:
    if rule is None:
        return parse_date_column(cells, options.date_order)
    if rule.date_encoding:
        return parse_numeric_date_column(cells, options.date_order or rule.date_order, rule.date_encoding)
    return parse_date_column(cells, options.date_order or rule.date_order, rule.has_date)


VALUE_TYPES: dict[ColumnType, ValueType] = {
    "number": ValueType("number", _parse_numbers),
    "datetime": ValueType("date", _parse_dates),
}


@dataclass
class FormatResolver:
    """Chooses a decimal mark or date order for columns whose cells are ambiguous, such as `1,234` or `01/02/2024`."""

    table: RawTable
    options: ReadOptions
    detected_formats: set[str] = field(default_factory=set)  # those that some column of the file determines

    def record_format(self, parsed: ParsedColumn[Any]) -> None:
        if parsed.detected_format:
            self.detected_formats.add(parsed.detected_format)

    def resolve_format(
        self, parsed: ParsedColumn[Any], name: str, cells: Cells, training_rule: ColumnRule | None = None
    ) -> tuple[Any, list[WarningDetail]]:
        """Return the column's format and a warning if it was assumed, or raise an `InputError` if it is ambiguous.

        The precedence is: the cells, the options, the other columns, `training_rule`, and the file's delimiter.
        """
        candidates = parsed.candidate_formats
        option = "decimal" if "." in candidates else "date_order"
        requested_format = getattr(self.options, option)
        if requested_format in candidates or not candidates:
            return parsed.detected_format or requested_format, []
        cell = get_cell_text(cells, parsed.ambiguous_row).strip()
        file_formats = [candidate for candidate in candidates if candidate in self.detected_formats]
        if len(file_formats) == 1:
            column_format = file_formats[0]
            reason = "as in other columns of the file"
        elif training_rule and getattr(training_rule, option) in candidates:
            return getattr(training_rule, option), []
        elif option == "decimal" and (column_format := self._guess_decimal_mark(parsed, cell)):
            reason = "which is the default for this file format"
        else:
            raise InputError(
                self.table.make_cell_error(parsed.ambiguous_row, name, cell, _explain_ambiguity(candidates))
            )
        is_plain_fraction = column_format == "." and "." in cell and not parsed.likely_format
        if is_plain_fraction and self.table.detected_options.get("delimiter") != ";":
            return column_format, []
        meaning = _ORDER_NAMES.get(column_format) or ("with decimals" if column_format in cell else "as an integer")
        message = f"{quote_value(cell)} in {quote_value(name)} was read {meaning}, {reason}."
        return column_format, [WarningDetail(f"{option}_assumed", f"{message} Set `{option}` to change this.", name)]

    def _guess_decimal_mark(self, parsed: ParsedColumn[Any], cell: str) -> str | None:
        """Return the mark that the delimiter implies: commas imply a decimal point, and semicolons a decimal comma."""
        delimiter = self.table.detected_options.get("delimiter")
        if "mixed_decimal_marks" in parsed.warning_messages:
            return None
        if delimiter == ",":  # but 1.200 € next to 950 € is not a fraction
            return None if parsed.likely_format == "," and is_currency(parsed.rule_fields["unit"]) else "."
        if delimiter == ";":
            return "," if parsed.likely_format == "," else None
        return "." if parsed.likely_format == "." or ("." in cell and not parsed.likely_format) else None

    def get_file_format(self, option: str) -> Any:
        """Return the value of `option`, `decimal` or `date_order`, or else the only one detected in the file."""
        formats = self.detected_formats & ({".", ","} if option == "decimal" else set(_ORDER_NAMES))
        return getattr(self.options, option) or (formats.pop() if len(formats) == 1 else None)


def _explain_ambiguity(candidates: tuple[str, ...]) -> str:
    if "." in candidates:
        return "is ambiguous: it has a decimal mark or a thousands separator. Set `decimal` to point or comma."
    orders = " or ".join(f"{order} ({_ORDER_NAMES[order]})" for order in candidates)
    return f"is ambiguous: no cell determines the order of day and month. Set `date_order` to {orders}."
