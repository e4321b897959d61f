"""Detection of whether a column's cells are numbers, durations or dates, and of the cells that do not fit."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...arrays import FloatArray
from ..names import is_id_name, split_words
from ..options import ColumnType, ReadOptions
from ..parsing.cells import Cells, ParsedColumn, factorize_cells, is_text, sample_cells
from ..parsing.date_columns import parse_date_column, parse_numeric_date_column
from ..parsing.duration_columns import parse_duration_column
from ..parsing.durations import DurationFormat, parse_duration
from ..parsing.number_columns import parse_number_column
from ..parsing.numbers import is_alphabetic_unit
from ..parsing.numeric_dates import TYPICAL_RANGES, DateEncoding, decode_date_array
from .name_hints import DateHint, get_date_hint, is_duration_name, is_hours_name, is_postal_name, is_time_of_day_name

_MAX_LOW_CARDINALITY = 20
_MAX_MARKER_COUNT = 3  # distinct invalid cells, such as NEW, that may fill much of a number column
_MIN_VALID_RATIO = 4  # otherwise, the valid cells per invalid cell
_POSTAL_CODE_RANGE = (100, 10**9)  # up to ZIP+4, and with the leading zeros lost
_RECENT_UNIX_SECONDS = (6.3e8, 2.2e9)  # 1990 to 2039
_MONTH_DOT_YEAR = r"^\s*((0[1-9]|1[0-2])\.(19|20)[0-9]{2})?\s*$"
_SHORT_CLOCK = r"^\s*([0-9]:[0-9]{2}:[0-9]{2}([.,][0-9]+)?|[^0-9]*)\s*$"
_ALPHANUMERIC_CODE = re.compile(r"\s*([A-Z]{1,3}-?[0-9][0-9A-Z.]*|[0-9]+-?[A-Z]{1,2}[0-9]*)\s*")
_NUMBER_LIST = re.compile(r"\s*[0-9]+(\s*[;|,]\s*[0-9]+)+\s*")


class TypedCells(NamedTuple):
    value_type: ColumnType
    parsed: ParsedColumn[Any]


@dataclass
class ValueDetector:
    """Chooses how to parse one column. With `reader_version` 1, there are no durations, numeric dates or scaling."""

    name: str
    cells: Cells
    options: ReadOptions

    def parse_as_declared(self, value_type: ColumnType) -> ParsedColumn[Any] | None:
        """Parse the cells as the type that the `types` option gives. Return None for a text column."""
        if value_type == "number":
            return (self._has_duration_sample() and self._durations) or self._numbers
        return self._parse_numeric_dates(self._numbers, "date", is_declared=True) or self._dates

    def detect_type(self) -> TypedCells | None:
        """Return the first type that is valid for enough cells, or None for a category, an id or text."""
        if self._has_month_dot_year_cells():
            return TypedCells("datetime", self._dates) if self._dates else None
        numbers = self._numbers
        if (hint := get_date_hint(self.name)) and (dates := self._parse_numeric_dates(numbers, hint)):
            return TypedCells("datetime", dates)
        durations = self._durations if self._has_duration_sample() and not self._are_times_of_day() else None
        if durations and self._has_enough_valid_cells(durations):
            return TypedCells("number", durations)
        if numbers and self._has_enough_valid_cells(numbers, allows_marker_majority=True):
            if not numbers.valid_count:  # every cell is missing
                return None if is_text(self.cells) else TypedCells("number", numbers)
            return None if self._are_codes(numbers) else TypedCells("number", numbers)
        if self._dates and self._has_enough_valid_cells(self._dates):
            return TypedCells("datetime", self._dates)
        return None

    def explain_ambiguity(self, typed: TypedCells) -> str | None:
        """Return why the invalid cells have two readings, or None if they are not values of the column's type."""
        parsed = typed.parsed
        invalid_cells = self.cells.take(parsed.invalid_rows)
        if typed.value_type == "datetime":
            dates = parse_date_column(invalid_cells, None, has_date=True) if parsed.detected_format else None
            is_reordered = dates is not None and dates.valid_count > 0
            return "has another order of day and month than the rest of its column." if is_reordered else None
        if parsed.has_ambiguous_scale and self.has_odd_cells(typed):
            return "is ambiguous: its column has numbers both with and without a percent sign."
        return None

    def has_odd_cells(self, typed: TypedCells) -> bool:
        """Return whether the invalid cells are exceptions in a number or date column, and not values of a category."""
        parsed = typed.parsed
        invalid_count = len(parsed.invalid_rows)
        is_mostly_valid = parsed.valid_count >= _MIN_VALID_RATIO * invalid_count
        if is_mostly_valid and (typed.value_type == "datetime" or parsed.rule_fields.get("duration_format")):
            return True
        if parsed.rule_fields.get("date_encoding"):
            return True
        if self._has_low_cardinality():
            return False
        odd_texts = self._get_invalid_texts(parsed)
        if typed.value_type == "number" and self._are_codes_or_lists(parsed, odd_texts):
            return False
        return is_mostly_valid or len(odd_texts) <= _MAX_MARKER_COUNT

    @property
    def _uses_current_rules(self) -> bool:
        return self.options.reader_version != 1

    @cached_property
    def _numbers(self) -> ParsedColumn[Any] | None:
        return parse_number_column(self.cells, applies_scale=self._uses_current_rules)

    @cached_property
    def _dates(self) -> ParsedColumn[Any] | None:
        return parse_date_column(self.cells, self.options.date_order)

    @cached_property
    def _durations(self) -> ParsedColumn[Any] | None:
        """The cells as durations, if more are valid than as numbers. So `45 min` and `90 min` stay minutes."""
        duration_format: DurationFormat = "h:mm" if is_hours_name(self.name) else "m:ss"
        durations = parse_duration_column(self.cells, duration_format, requires_unit=True, is_detecting=True)
        return durations if durations.valid_count > (self._numbers.valid_count if self._numbers else 0) else None

    def _has_enough_valid_cells(self, parsed: ParsedColumn[Any], allows_marker_majority: bool = False) -> bool:
        """Return whether half of the cells are valid, or a quarter if the others are a few markers such as `NEW`."""
        invalid_count = len(parsed.invalid_rows)
        if parsed.valid_count >= invalid_count:
            return True
        if not (allows_marker_majority and self._uses_current_rules and 3 * parsed.valid_count >= invalid_count):
            return False
        return len(self._get_invalid_texts(parsed)) <= _MAX_MARKER_COUNT and not self._has_low_cardinality()

    def _get_invalid_texts(self, parsed: ParsedColumn[Any]) -> list[str]:
        """Return up to 1,000 distinct invalid cells."""
        return list(map(str, factorize_cells(self.cells.take(parsed.invalid_rows))[0][:1000].to_pylist()))

    def _has_low_cardinality(self) -> bool:
        distinct_count = len(factorize_cells(self.cells)[0])
        return distinct_count <= 5 or distinct_count <= min(_MAX_LOW_CARDINALITY, len(self.cells) / 2)

    def _has_month_dot_year_cells(self) -> bool:
        """Return whether all cells are like `03.2024`. They parse as numbers, so some must have a leading zero."""
        if not is_text(self.cells) or not re.match(_MONTH_DOT_YEAR, self.cells[0].as_py() or ""):
            return False
        return self._match_all_cells(_MONTH_DOT_YEAR) and pc.any(pc.match_substring_regex(self.cells, r"^\s*0")).as_py()

    def _match_all_cells(self, pattern: str) -> bool:
        prefix_then_all = (self.cells.slice(0, 20), self.cells)  # the prefix usually avoids the full scan
        return all(pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py() for cells in prefix_then_all)

    def has_postal_codes(self) -> bool:
        """Return whether the column has a postal code's name, and integers of a postal code's length."""
        if not (self._uses_current_rules and is_postal_name(self.name) and self._numbers):
            return False
        values = _get_finite_values(self._numbers)
        low, high = _POSTAL_CODE_RANGE
        return len(values) > 0 and not (values % 1).any() and bool(low <= np.median(values) < high)

    def _are_codes(self, numbers: ParsedColumn[Any]) -> bool:
        """Return whether cells that parse as numbers are labels, such as `00731`, `36 months` or the id `15A`."""
        units = [numbers.rule_fields.get("unit", ""), *numbers.rule_fields.get("unit_exponents", ())]
        if not any(map(is_alphabetic_unit, units)):
            return numbers.has_digit_codes
        if numbers.has_digit_codes or self._has_low_cardinality():
            return True
        return numbers.has_bare_numbers and self._has_named_integer_codes(numbers)

    def _has_named_integer_codes(self, parsed: ParsedColumn[Any]) -> bool:
        has_code_name = is_id_name(self.name) or "code" in split_words(self.name)[-1:]
        return has_code_name and not (_get_finite_values(parsed) % 1).any()

    def _are_codes_or_lists(self, parsed: ParsedColumn[Any], odd_texts: list[str]) -> bool:
        """Return whether the invalid cells show that the numbers are codes, as `V57` does, or items, as `3;5` does."""
        if self._has_named_integer_codes(parsed):
            return True
        if len(odd_texts) <= _MAX_MARKER_COUNT:
            return False
        if 2 * sum(_ALPHANUMERIC_CODE.fullmatch(text) is not None for text in odd_texts) > len(odd_texts):
            return True
        are_lists = 2 * sum(_NUMBER_LIST.fullmatch(text) is not None for text in odd_texts) > len(odd_texts)
        return are_lists and 10 * len(parsed.invalid_rows) >= len(self.cells)

    def _has_duration_sample(self) -> bool:
        """Return whether some cells are not numbers, and a sample contains a duration."""
        if not self._uses_current_rules or (self._numbers and not len(self._numbers.invalid_rows)):
            return False
        return any(parse_duration(text) is not None for text in sample_cells(self.cells))

    def _are_times_of_day(self) -> bool:
        """Return whether cells such as `14:30:05` are times of day. Their range decides, then their name and format."""
        times = self._dates
        if times is None or not times.valid_count:
            return False
        out_of_range_count = 0
        if len(times.invalid_rows) and self._durations:
            out_of_range_count = self._durations.valid_count - times.valid_count
        if is_time_of_day_name(self.name):
            return times.valid_count >= _MIN_VALID_RATIO * out_of_range_count
        if out_of_range_count > 0:
            return False
        if is_duration_name(self.name):  # unless some cells, such as `2:30 PM`, can only be times
            return self._durations is None or self._durations.valid_count < times.valid_count
        # A clock rarely shows seconds and yet never reaches 10:00.
        return not (self._match_all_cells(_SHORT_CLOCK) and (_get_finite_values(times) % 60).any())

    def _parse_numeric_dates(
        self, numbers: ParsedColumn[Any] | None, hint: DateHint, is_declared: bool = False
    ) -> ParsedColumn[Any] | None:
        """Parse the cells as dates, if their numbers are dates in some encoding. Other cells may be dates as text."""
        if not self._uses_current_rules:
            return None
        if numbers is None and self._dates and len(self._dates.invalid_rows):  # a few numbers among dates as text
            numbers = parse_number_column(self.cells.take(self._dates.invalid_rows))
        if numbers is None or numbers.rule_fields.get("unit"):
            return None
        encoding = _detect_date_encoding(_get_finite_values(numbers), hint, is_declared)
        if encoding is None:
            return None
        dates = parse_numeric_date_column(self.cells, self.options.date_order, encoding)
        return dates if is_declared or dates.valid_count >= len(dates.invalid_rows) else None


def _get_finite_values(parsed: ParsedColumn[Any]) -> FloatArray:
    values = parsed.get_values(parsed.detected_format)
    return values[np.isfinite(values)]


def _detect_date_encoding(numbers: FloatArray, hint: DateHint, is_declared: bool) -> DateEncoding | None:
    """Return the encoding in which `numbers` are dates, apart from markers such as 0 and a few typing errors."""
    numbers = numbers[(numbers != 0) & (numbers != -1)]
    if not len(numbers):
        return None
    median = np.quantile(np.abs(numbers), 0.5, method="lower")
    encoding = next((name for name, (low, high) in TYPICAL_RANGES.items() if low <= median <= high), None)
    if encoding is None or is_declared:
        return encoding or ("serial" if is_declared and median < TYPICAL_RANGES["yyyymm"][0] else None)
    seconds = decode_date_array(numbers, encoding)
    is_valid = ~np.isnan(seconds)
    if hint == "time":  # amounts can look like serial dates, and vary more than timestamps do
        if encoding == "serial":
            return None
        if encoding.startswith("unix"):
            is_valid = (seconds >= _RECENT_UNIX_SECONDS[0]) & (seconds <= _RECENT_UNIX_SECONDS[1])
    invalid_numbers = numbers[~is_valid]
    has_few_markers = hint == "date" and len(np.unique(invalid_numbers)) == 1 and 2 * is_valid.sum() > len(numbers)
    return encoding if has_few_markers or len(invalid_numbers) <= 0.02 * len(numbers) else None
