"""Application of a model's column rules to cells, for every prediction format.

`parse_cell` is a column's rule for one cell, which small requests call directly. `parse_column` tries a vectorized
cast, and otherwise calls `parse_cell` once per distinct cell.
"""

import contextlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Array, FloatArray
from ...errors import ErrorDetail, InputError, WarningDetail
from ..limits import MAX_ERRORS, MAX_MAGNITUDE
from ..names import format_list, quote_value, truncate_text
from ..parsing.bounds import estimate_number
from ..parsing.categories import BOOLEAN_LITERALS, Label, format_cell, format_label, make_category_key
from ..parsing.dates import parse_datetime
from ..parsing.durations import parse_duration
from ..parsing.missing import STRINGIFIED_MISSING, is_missing
from ..parsing.numbers import parse_number
from ..parsing.numeric_dates import decode_date_array, decode_numeric_dates
from ..parsing.units import scale_number
from ..profile import ColumnRule

ColumnCells = Sequence[Any] | Array  # parsed JSON values, or an array of numbers or booleans

_WARNING_TEMPLATES = {
    "extra_column": "The model does not use {values}.",
    "unseen_level": "Training never saw {values} in {column}, so the prediction is less reliable.",
    "respelled_level": "In {column}, {values} was matched to the category with the same numeric value.",
    "unseen_missing": "{column} has a missing value, but had none in training.",
    "unseen_format": "In {column}, {values} does not match the format of the codes, so parts of it are missing.",
    "odd_cells": "{column} has {values}, treated as missing like the invalid cells of the training data.",
    "infinite_value": "An infinite value in {column} is treated as missing.",
}


class IssueCollector:
    """Collects the errors and warnings of one request. `row_index` is the row being parsed."""

    __slots__ = ("errors", "row_index", "warning_values")

    def __init__(self) -> None:
        self.row_index = 0
        self.errors: dict[ErrorDetail, None] = {}
        self.warning_values: dict[tuple[str, str | None], dict[object, None]] = {}  # by code and column

    def add_error(self, error: ErrorDetail) -> None:
        """Record `error`, and raise all errors once there are `MAX_ERRORS`."""
        self.errors[error] = None
        if len(self.errors) >= MAX_ERRORS:
            self.finalize_issues()

    def add_warning(self, code: str, column: str | None, value: object = None) -> None:
        self.warning_values.setdefault((code, column), {})[value] = None

    def finalize_issues(self) -> list[WarningDetail]:
        """Raise an `InputError` if there are errors, or else return one warning per code and column."""
        if self.errors:
            raise InputError(*sorted(self.errors, key=lambda error: error.row or 0))
        warnings = []
        for (code, column), values in self.warning_values.items():
            message = _WARNING_TEMPLATES[code].format(column=quote_value(column), values=format_list(values, 20))
            is_about_one_extra_column = column is None and len(values) == 1
            warnings.append(WarningDetail(code, message, str(*values) if is_about_one_extra_column else column))
        return warnings


@dataclass
class CellParser(ABC):
    """Converts one column's cells to numbers, seconds since 1970 or category codes, with NaN for missing values."""

    name: str
    rule: ColumnRule
    had_missing: bool  # in training
    missing_keys: frozenset[str]  # category keys of the `missing` option

    @abstractmethod
    def parse_cell(self, cell: Any, issues: IssueCollector) -> float:
        """Return the value of `cell`. If it is invalid, record an error and return NaN."""

    def parse_column(self, cells: ColumnCells, first_row: int, issues: IssueCollector) -> FloatArray:
        """Return the result of `parse_cell`, (n_rows,), for the consecutive rows that start at `first_row`."""
        if (cast_values := self._try_cast(cells)) is not None:
            return self.sanitize_values(cast_values, issues)
        values = []
        if isinstance(cells, np.ndarray):
            distinct_cells, rows, codes = np.unique(cells, return_index=True, return_inverse=True)
            for issues.row_index, cell in zip((rows + first_row).tolist(), self.to_list(distinct_cells), strict=True):
                values.append(self.parse_cell(cell, issues))
            return np.array(values, np.float64)[codes]
        cache: dict[str, float] = {}
        for issues.row_index, cell in enumerate(cells, first_row):
            value = cache.get(cell) if type(cell) is str else None
            if value is None:
                value = self.parse_cell(cell, issues)
                if type(cell) is str and not issues.errors:  # an invalid cell is reported for each of its rows
                    cache[cell] = value
            values.append(value)
        return np.array(values, np.float64)

    def sanitize_values(self, values: FloatArray, issues: IssueCollector) -> FloatArray:
        """Report missing values, replace infinities with NaN and clip to `MAX_MAGNITUDE`, in place."""
        if np.isnan(values).any():
            self._report_missing(issues)
        if (np.abs(values) > MAX_MAGNITUDE).any():
            if (is_infinite := np.isinf(values)).any():
                issues.add_warning("infinite_value", self.name)
                values[is_infinite] = np.nan
            np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=values)
        return values

    def to_list(self, cells: ColumnCells) -> Sequence[Any]:
        """Return `cells` as Python values for `parse_cell`."""
        return cells.tolist() if isinstance(cells, np.ndarray) else cells

    def _try_cast(self, cells: ColumnCells) -> FloatArray | None:
        """Return a float64 copy of `cells` if they need no parsing."""
        return None

    def _is_declared_missing(self, text: str) -> bool:
        return bool(self.missing_keys) and make_category_key(text, keep_case=False) in self.missing_keys

    def _report_missing(self, issues: IssueCollector) -> float:
        if not self.had_missing:
            issues.add_warning("unseen_missing", self.name)
        return math.nan

    def _report_odd_cell(self, cell: object, reason: str, issues: IssueCollector) -> float:
        """Treat a cell that is not of the column's type as missing if training did, or else reject it."""
        if not self.rule.had_odd_cells:
            return self._reject_cell(cell, reason, issues)
        issues.add_warning("odd_cells", self.name, truncate_text(cell))
        return math.nan

    def _reject_cell(self, cell: object, reason: str, issues: IssueCollector) -> float:
        if isinstance(cell, list | dict):
            cell = "[...]" if isinstance(cell, list) else "{...}"
        text = truncate_text(json.dumps(cell) if isinstance(cell, bool) else cell)
        message = f"Row {issues.row_index}, column {quote_value(self.name)}: {quote_value(text)} {reason}."
        issues.add_error(ErrorDetail(message, row=issues.row_index, column=self.name, value=text))
        return math.nan


@dataclass
class NumberParser(CellParser):
    accepts_booleans: bool = False

    def parse_cell(self, cell: Any, issues: IssueCollector) -> float:
        kind = type(cell)
        if (kind is float or kind is int) and -MAX_MAGNITUDE <= cell <= MAX_MAGNITUDE and not self.missing_keys:
            return cell  # type: ignore[no-any-return]
        if isinstance(cell, list | dict):
            return self._reject_cell(cell, "is not a number", issues)
        if kind is int and abs(cell) > MAX_MAGNITUDE:  # it may overflow a float
            return MAX_MAGNITUDE if cell > 0 else -MAX_MAGNITUDE
        text = format_cell(cell)
        if is_missing(text) or self._is_declared_missing(text):
            return self._report_missing(issues)
        if self.accepts_booleans and (boolean := BOOLEAN_LITERALS.get(text.strip().lower())) is not None:
            return float(boolean)
        value = self._parse_text(cell, text, issues)
        return self.sanitize_values(np.array([value]), issues).item() if abs(value) > MAX_MAGNITUDE else value

    def _parse_text(self, cell: Any, text: str, issues: IssueCollector) -> float:
        """Return the value of a cell that is not missing, formatted as `text`."""
        rule = self.rule
        if rule.duration_format and (seconds := parse_duration(text, rule.duration_format)) is not None:
            return seconds
        number = parse_number(text)
        if number is None:
            if rule.reads_bounds and (estimate := estimate_number(text, rule.get_column_unit())) is not None:
                return estimate
            return self._report_odd_cell(cell, f"is not a {'duration' if rule.duration_format else 'number'}", issues)
        exponent = rule.get_column_unit().get_exponent(number.unit)
        lacks_unit = rule.requires_unit and type(cell) is str and not number.unit and number.get_value(None) != 0
        if exponent is None or lacks_unit:
            return self._report_odd_cell(cell, "is not a number in the unit of the training data", issues)
        # JSON has decimal points, so "1.234" is ambiguous only if the training file had decimal commas.
        if not number.is_ambiguous or ("," not in text and rule.decimal != ","):
            return scale_number(number.get_value("."), exponent)
        if rule.had_ambiguous_commas if "," in text else number.unit == rule.unit != "":
            return scale_number(number.get_value(rule.decimal), exponent)
        reason = f"could be {number.point_value:g} or {number.comma_value:g}; send it as a JSON number"
        return self._reject_cell(cell, reason, issues)

    def _try_cast(self, cells: ColumnCells) -> FloatArray | None:
        return None if self.missing_keys else _cast_numbers(cells)


def _cast_numbers(cells: ColumnCells) -> FloatArray | None:
    """Return a float64 copy of `cells` if each is a number or null."""
    if isinstance(cells, np.ndarray):
        is_numeric = cells.dtype.kind != "b"
    else:
        is_numeric = set(map(type, cells)) <= {float, int, type(None)}
    if is_numeric:
        with contextlib.suppress(OverflowError):
            return np.array(cells, np.float64)
    return None


class DateParser(CellParser):
    def parse_cell(self, cell: Any, issues: IssueCollector) -> float:
        if isinstance(cell, list | dict):
            return self._reject_cell(cell, "is not a date", issues)
        text = format_cell(cell)
        if is_missing(text) or self._is_declared_missing(text):
            return self._report_missing(issues)
        seconds = self._decode_number(text, issues)
        if seconds is not None:
            return seconds
        date = parse_datetime(text)
        if date is None or date.is_time_only == self.rule.has_date:
            expected = "a date such as 2024-03-25" if self.rule.has_date else "a time such as 14:30"
            if self.rule.date_encoding:
                expected += f", or a number in the training data's encoding ({self.rule.date_encoding})"
            return self._report_odd_cell(text, f"is not {expected}", issues)
        order = self.rule.date_order
        seconds = date.get_seconds(order)
        if seconds is None:
            reason = f"is not in the training file's date order ({order})" if order else "has an ambiguous date order"
            return self._reject_cell(text, f"{reason}; send it as year-month-day", issues)
        return seconds

    def _decode_number(self, text: str, issues: IssueCollector) -> float | None:
        """Return the seconds since 1970 if `text` is a date in the column's numeric encoding. Zero is missing."""
        if not self.rule.date_encoding or (number := parse_number(text)) is None or number.unit:
            return None
        if not (value := number.get_value(".")):
            return self._report_missing(issues)
        seconds, is_valid = decode_numeric_dates(value, self.rule.date_encoding)
        return seconds if is_valid else None

    def _try_cast(self, cells: ColumnCells) -> FloatArray | None:
        if not self.rule.date_encoding or self.missing_keys or (numbers := _cast_numbers(cells)) is None:
            return None
        seconds = decode_date_array(numbers, self.rule.date_encoding)
        return seconds if (np.isnan(seconds) == np.isnan(numbers)).all() else None


@dataclass
class CategoryParser(CellParser):
    """Returns the index in `categories`, or `len(categories)` for an unseen category."""

    categories: Sequence[Label] = ()

    def parse_cell(self, cell: Any, issues: IssueCollector) -> float:
        if type(cell) is str and (code := self._codes_by_text.get(cell)) is not None:
            return code
        if isinstance(cell, list | dict):
            return self._reject_cell(cell, "is not a single value", issues)
        text = format_cell(cell)
        key = make_category_key(text, self.rule.keep_case)
        if (code := self._codes_by_key.get(key)) is not None:
            return code
        if not key or self._is_declared_missing(text):
            return self._report_missing(issues)
        code = self._codes_by_number.get(_parse_decimal(key))
        warning_code = "unseen_level" if code is None else "respelled_level"
        issues.add_warning(warning_code, self.name, make_category_key(text, keep_case=True))
        return float(len(self.categories)) if code is None else code

    def to_list(self, cells: ColumnCells) -> Sequence[Any]:
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "f" and cells.itemsize < 8:
            return [float(str(cell)) for cell in cells]  # a cast would change the category 0.1 to 0.10000000149
        return super().to_list(cells)

    @cached_property
    def missing_markers(self) -> frozenset[str]:
        """The stringified missing values that are not categories, for formats whose strings cannot be null.

        A marker that differs from a category only in case is missing only if training had missing values.
        """
        return frozenset(
            marker
            for marker in STRINGIFIED_MISSING
            if marker not in self._codes_by_text
            and (self.had_missing or make_category_key(marker, self.rule.keep_case) not in self._codes_by_key)
        )

    @cached_property
    def _codes_by_text(self) -> dict[str, float]:
        return {format_label(category): float(code) for code, category in enumerate(self.categories)}

    @cached_property
    def _codes_by_key(self) -> dict[str, float]:
        """Codes by category key. If all categories are booleans, every boolean literal is included."""
        codes = {make_category_key(text, self.rule.keep_case): code for text, code in self._codes_by_text.items()}
        literals = BOOLEAN_LITERALS | {"1": True, "0": False}
        if not codes.keys() <= literals.keys():
            return codes
        boolean_codes = {literals[key]: code for key, code in codes.items()}
        return {key: boolean_codes[boolean] for key, boolean in literals.items() if boolean in boolean_codes} | codes

    @cached_property
    def _codes_by_number(self) -> dict[Decimal | None, float | None]:
        """Codes by numeric value, where that is unique. Spreadsheets and JSON turn 00731 into 731 and 2.50 into 2.5."""
        codes: dict[Decimal | None, float | None] = {}
        for text, code in self._codes_by_text.items():
            number = _parse_decimal(text)
            codes[number] = None if number is None or number in codes else code
        return codes


def _parse_decimal(text: str) -> Decimal | None:
    """Return the exact value of an unambiguous number without a unit, or else None."""
    number = parse_number(text)
    if number is None or number.unit or (number.is_ambiguous and "," in text):
        return None
    try:
        return Decimal(text.replace(",", "."))
    except InvalidOperation:
        return None
