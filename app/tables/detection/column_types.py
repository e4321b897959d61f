"""Conversion of a raw table to a typed table, by detecting each column's type and rule."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import FloatArray, IntArray
from ...errors import ErrorDetail, InputError, WarningDetail
from ..names import find_columns, format_count, format_list, is_id_name, quote_value
from ..options import ColumnType, ReadOptions
from ..parallel import MIN_PARALLEL_ROWS, process_columns
from ..parsing.categories import Label, normalize_text
from ..parsing.cells import (
    Cells,
    ParsedColumn,
    decode_dictionary,
    factorize_cells,
    get_cell_text,
    is_dictionary_encoded,
    mask_declared_missing,
)
from ..parsing.dates import SECONDS_PER_DAY
from ..parsing.number_columns import estimate_invalid_cells
from ..profile import ColumnProfile, ColumnRule, TableProfile
from ..readers.raw_table import RawTable
from ..table import Column, Table
from .categories import detect_id_or_text, make_category_column, make_text_column
from .name_hints import may_affect_number_type
from .profiling import profile_category_column, profile_numeric_column
from .roles import make_exclusion_warning
from .value_columns import VALUE_TYPES, FormatResolver
from .value_detection import ValueDetector
from .wide_tables import BuiltColumn, build_plain_columns, is_wide_table

_MAX_REPORTED_CELLS = 10
_LARGE_ROW_COUNT = 2_000_000  # from here on, peak memory matters more than speed


def infer_column_types(table: RawTable, options: ReadOptions) -> Table:
    """Parse and profile every column. The cells are removed from `table` in the process, to limit peak memory."""
    row_count = len(table)
    if not row_count:
        raise InputError("The table has no rows.")
    names = table.get_column_names()
    declared_types = dict(zip(find_columns(options.types, names, "types"), options.types.values(), strict=True))
    resolver = FormatResolver(table, options)
    builders = [
        _ColumnBuilder(table, resolver, index, name, declared_types.get(name)) for index, name in enumerate(names)
    ]
    _release_arrow_memory(row_count)
    if is_wide_table(table, options):
        candidates = {builder.index: builder.name for builder in builders if builder.is_typed_by_cells()}
        for index, built in build_plain_columns(table, candidates):
            builders[index].use_built_column(built)
    process_columns(_ColumnBuilder.parse_cells, [builder for builder in builders if not builder.column], row_count)
    process_columns(_ColumnBuilder.build_column, [builder for builder in builders if not builder.column], row_count)
    _release_arrow_memory(row_count, MIN_PARALLEL_ROWS)

    file_formats = {option: resolver.get_file_format(option) for option in ("decimal", "date_order")}
    warnings = table.warnings + _make_rename_warnings(table, names)
    for builder in builders:
        profile = builder.profile
        warnings += builder.warnings + ([make_exclusion_warning(profile)] if profile.left_out else [])
        # A column of integers has no decimal mark, but later requests may need one.
        if profile.type == "number" and file_formats["decimal"] and not profile.rule.decimal:
            profile.rule = profile.rule.model_copy(update={"decimal": file_formats["decimal"]})
    table_profile = TableProfile(
        rows=row_count,
        columns=[builder.profile for builder in builders],
        reading=options.model_copy(update=table.detected_options | file_formats),
        warnings=warnings,
        labels={builder.name: builder.labels for builder in builders if builder.labels is not None},
    )
    return Table(table_profile, {builder.name: builder.column for builder in builders if builder.column})


def _release_arrow_memory(row_count: int, min_row_count: int = _LARGE_ROW_COUNT) -> None:
    """Return the freed memory in Arrow's pool to the system, so that NumPy can use it."""
    if row_count >= min_row_count:
        pa.default_memory_pool().release_unused()


def _make_rename_warnings(table: RawTable, names: list[str]) -> list[WarningDetail]:
    warnings = []
    for original_name, name in zip(map(normalize_text, table.header), names, strict=True):
        if original_name != name and table.has_header:
            subject = f"The duplicate column {quote_value(original_name)}" if original_name else "An unnamed column"
            warnings.append(WarningDetail("renamed_column", f"{subject} was renamed to {quote_value(name)}.", name))
    return warnings


@dataclass
class _ColumnBuilder:
    """Builds one column in two phases, so that an ambiguous column can use the formats detected in the others."""

    table: RawTable
    resolver: FormatResolver
    index: int
    name: str
    declared_type: ColumnType | None
    cells: Cells = None
    value_type: ColumnType = "number"
    parsed: ParsedColumn[Any] | None = None  # the cells as `value_type`; None for a category or text column
    column: Column | None = None
    profile: ColumnProfile = field(init=False)
    labels: list[Label] | None = None
    warnings: list[WarningDetail] = field(default_factory=list)

    def is_typed_by_cells(self) -> bool:
        """Return whether neither an option nor the column's name can affect its type or its exclusion."""
        is_possible_index = self.table.is_unnamed(self.index) and (self.table.has_header or self.index == 0)
        return not (
            self.declared_type or is_possible_index or is_id_name(self.name) or may_affect_number_type(self.name)
        )

    def use_built_column(self, built: BuiltColumn) -> None:
        """Take the result of the fast path for wide tables, in place of both phases."""
        self.column, self.profile, self.labels, has_decimal_point = built
        self.table.columns[self.index] = None
        if has_decimal_point:
            self.resolver.detected_formats.add(".")
        self._exclude_if_constant()

    def _exclude_if_constant(self) -> None:
        if self.profile.distinct is not None and self.profile.distinct + bool(self.profile.missing) < 2:
            self.profile.left_out = "constant"

    def parse_cells(self) -> None:
        """Determine the type, and build the column unless it has to wait for the second phase.

        A large category column waits too: factorizing it takes much memory, which the other columns release first.
        """
        self.cells = self.table.columns[self.index]
        self.table.columns[self.index] = None
        if is_dictionary_encoded(self.cells) and not self.declared_type:
            self.declared_type = "category"
        self.cells = mask_declared_missing(self.cells, self.resolver.options.missing)
        if self.declared_type != "category":
            self.cells = decode_dictionary(self.cells)
        detector = ValueDetector(self.name, self.cells, self.resolver.options)
        if self.declared_type is None and detector.has_postal_codes():
            self.declared_type = "category"
        elif self.declared_type is None:
            self.parsed = self._parse_as_detected(detector)
        elif self.declared_type in VALUE_TYPES:
            self.parsed = self._parse_as_declared(detector, self.declared_type)
        del detector  # releases the cells as parsed in other types
        if self.parsed:
            self.resolver.record_format(self.parsed)
        is_deferred = self.parsed.candidate_formats if self.parsed else len(self.cells) >= _LARGE_ROW_COUNT
        if not is_deferred:
            self.build_column()

    def build_column(self) -> None:
        """Set `column`, `profile` and `labels`, and release the cells."""
        if self.parsed:
            self._build_value_column(self.parsed)
        else:
            self._build_category_column()
        self._exclude_if_constant()
        row_count = len(self.cells)
        self.cells = self.parsed = None
        _release_arrow_memory(row_count)

    def _parse_as_declared(self, detector: ValueDetector, value_type: ColumnType) -> ParsedColumn[Any]:
        """Parse the cells as `value_type`. Raise an `InputError` if none is valid."""
        self.value_type = value_type
        parsed = detector.parse_as_declared(value_type)
        if parsed is None or (len(parsed.invalid_rows) and not parsed.valid_count):
            reason = f"is not a {value_type}, and neither is any other cell of the column, but `types` declares it."
            raise InputError(self._make_cell_error(int(parsed.invalid_rows[0]) if parsed else 0, reason))
        return parsed

    def _parse_as_detected(self, detector: ValueDetector) -> ParsedColumn[Any] | None:
        """Parse the cells as numbers or dates, or return None for a category. Raise an `InputError` if ambiguous."""
        typed = detector.detect_type()
        if typed is None:
            return None
        self.value_type, parsed = typed
        if not len(parsed.invalid_rows):
            return parsed
        if reason := detector.explain_ambiguity(typed):
            raise self._make_ambiguity_error(parsed, reason)
        if detector.has_odd_cells(typed):
            return self._estimate_bounds(parsed)
        problem = f"is not read as a {self.value_type}, because it has {self._describe_cells(parsed.invalid_rows)}."
        self._add_warning("mixed_column", f"{problem} To change this, list them in `missing` or set `types`.")
        return None

    def _estimate_bounds(self, parsed: ParsedColumn[Any]) -> ParsedColumn[Any]:
        """Give values to cells such as `>20` and `<1`, which would be indistinguishable if both were missing."""
        rule = ColumnRule(**parsed.rule_fields)
        if self.value_type != "number" or rule.duration_format:
            return parsed
        estimated = estimate_invalid_cells(parsed, self.cells, rule.get_column_unit())
        estimated.rule_fields |= {"reads_bounds": True, "had_odd_cells": True}
        if len(rows := np.setdiff1d(parsed.invalid_rows, estimated.invalid_rows, assume_unique=True)):
            description = self._describe_cells(rows, "inexact number")
            hint = "To treat them as missing, set `types` to number."
            self._add_warning("inexact_numbers", f"has {description}, read as the bound or the midpoint. {hint}")
        return estimated

    def _describe_cells(self, rows: IntArray, noun: str = "invalid cell") -> str:
        examples = format_list(factorize_cells(self.cells.take(rows))[0][:1000].to_pylist())
        return f"{format_count(len(rows), noun)} ({examples}; first in {self.table.format_location(int(rows[0]))})"

    def _make_ambiguity_error(self, parsed: ParsedColumn[Any], reason: str) -> InputError:
        hint = (
            f"The column has {format_count(len(parsed.invalid_rows), 'such cell')}. Correct them, list them in "
            f"`missing`, or set `types` to {self.value_type} (they become missing) or to category."
        )
        first_row, *other_rows = parsed.invalid_rows[:_MAX_REPORTED_CELLS].tolist()
        other_errors = (self._make_cell_error(row, reason) for row in other_rows)
        return InputError(self._make_cell_error(first_row, f"{reason} {hint}"), *other_errors)

    def _make_cell_error(self, row: int, reason: str) -> ErrorDetail:
        return self.table.make_cell_error(row, self.name, get_cell_text(self.cells, row), reason)

    def _add_warning(self, code: str, message: str) -> None:
        """Record a warning whose text is the column's name followed by `message`."""
        self.warnings.append(WarningDetail(code, f"{quote_value(self.name)} {message}", self.name))

    def _build_value_column(self, parsed: ParsedColumn[Any]) -> None:
        column_format, format_warnings = self.resolver.resolve_format(parsed, self.name, self.cells)
        self.warnings += format_warnings
        for code, message in parsed.warning_messages.items():
            self._add_warning(code, message)
        if len(parsed.invalid_rows):
            description = self._describe_cells(parsed.invalid_rows)
            hint = "" if self.declared_type else " To keep them as categories, set `types` to category."
            self._add_warning("odd_cells", f"has {description}, treated as missing.{hint}")
        if (encoding := parsed.rule_fields.get("date_encoding")) and not self.declared_type:
            hint = "To keep the numbers, set `types` to number."
            self._add_warning("numeric_dates", f"has numbers that are read as dates ({encoding}). {hint}")
        values = parsed.get_values(column_format)
        if (is_infinite := np.isinf(values)).any():
            values[is_infinite] = np.nan
            location = self.table.format_location(int(is_infinite.argmax()))
            count = format_count(is_infinite.sum(), "infinite value")
            self._add_warning("infinite_value", f"has {count} (first in {location}), treated as missing.")

        rule = self._make_rule(parsed, column_format, values)
        self.column = Column.from_numbers(values)
        self.profile, self.labels = profile_numeric_column(self.name, self.value_type, rule, self.column, values)
        if self.value_type == "number" and not self.declared_type and self._is_numeric_id(values):
            self.profile.left_out = "id"

    def _make_rule(self, parsed: ParsedColumn[Any], column_format: Any, values: FloatArray) -> ColumnRule:
        fields = {"had_odd_cells": len(parsed.invalid_rows) > 0} | parsed.rule_fields
        if not parsed.detected_format and not parsed.candidate_formats:  # no cell depends on the format
            column_format = None
        if self.value_type == "number":
            return ColumnRule(**fields, decimal=column_format, quoted=self.index in self.table.string_column_indices)
        has_time = not fields["has_date"] or fields["zoned"] or bool((values % SECONDS_PER_DAY > 0).any())
        return ColumnRule(**fields, date_order=column_format, has_time=has_time)

    def _is_numeric_id(self, values: FloatArray) -> bool:
        """Return whether the column has unique integers and an id's name or none. Without a header, row numbers."""
        is_unnamed = self.table.is_unnamed(self.index)
        if len(values) < 3 or not (is_unnamed or is_id_name(self.name)):
            return False
        if is_unnamed and not self.table.has_header:
            return self.name == "column_1" and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
        values = np.sort(values)
        return not (np.isnan(values[-2]) or (values[1:] == values[:-1]).any() or (values % 1 > 0).any())

    def _build_category_column(self) -> None:
        values, codes = factorize_cells(self.cells)
        reader_version = self.resolver.options.reader_version
        exclusion_reason = None if self.declared_type else detect_id_or_text(self.name, values, codes, reader_version)
        if self.declared_type == "text":
            exclusion_reason = "text"
        if exclusion_reason:
            self.column = make_text_column(values, codes)
            keep_case = True
        else:
            self.column, keep_case = make_category_column(values, codes, self.index in self.table.string_column_indices)
        column_type: ColumnType = "text" if exclusion_reason else "category"
        rule = ColumnRule(keep_case=keep_case)
        self.profile, self.labels = profile_category_column(self.name, column_type, rule, self.column)
        self.profile.left_out = exclusion_reason
