"""Parsing of ISO 8601 strings to Unix timestamps with ONNX operators."""

import math
from collections.abc import Sequence

from ..tables.encoding.input_columns import InputColumn
from ..tables.parsing.dates import DATE_PARTS, SECONDS_PER_DAY, count_civil_days
from .graph import DOUBLE, INT64, Tensor
from .text import split_text, strip_whitespace

DATE_FORMAT_HINT = "A date such as 2024-03-25, or with a time such as 2024-03-25T14:30:00+01:00"
TIME_FORMAT_HINT = "A time such as 14:30 or 14:30:00"

_TIME_PATTERN = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(Z|[-+][01]\d:[0-5]\d)?"
_DATE_PATTERN = rf"\d{{4}}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]{_TIME_PATTERN})?"
_MISSING_PATTERN = "(?i)(nan|nat|none|null|na|n/a|<na>)?"  # how data frames format missing values


def convert_datetime(strings: Tensor, column: InputColumn, missing_markers: Sequence[str]) -> Tensor:
    """Return seconds since 1970, (n_rows, 1). An invalid string fails the run rather than silently becoming NaN."""
    text = strip_whitespace(strings)
    has_date = column.rule.has_date
    is_missing = text.apply_op("RegexFullMatch", pattern=_MISSING_PATTERN)
    for marker in missing_markers:
        is_missing = is_missing.apply_op("Or", text.apply_op("Equal", marker))
    is_valid = text.apply_op("RegexFullMatch", pattern=_DATE_PATTERN if has_date else _TIME_PATTERN)
    text = is_valid.apply_op("Where", text, "1970-01-01" if has_date else "00:00")
    if has_date:
        date, time = split_text(text, " ", "00:00")
        date, time = split_text(date.apply_op("StringConcat", "T").apply_op("StringConcat", time), "T", "00:00")
        year, month, day = (field.cast_to(DOUBLE) for field in split_text(date, "-", "1", "1"))
        midnight = count_civil_days(year, month, day) * SECONDS_PER_DAY
        is_valid = is_valid.apply_op("And", DATE_PARTS["day"](midnight).apply_op("Equal", day))  # not February 30
        microseconds = midnight * 10**6 + _parse_time(time)
    else:
        microseconds = _parse_time(text)
    # ONNX has no assertion, but an out-of-range index raises an error that includes the node name.
    error_message = f"The input {strings.name!r} must be: {DATE_FORMAT_HINT if has_date else TIME_FORMAT_HINT}"
    guard_index = is_valid.apply_op("Or", is_missing).apply_op("Not").cast_to(INT64)
    zero = strings.graph.add_op("Gather", [0.0], guard_index, name=error_message)
    return is_missing.apply_op("Where", math.nan, microseconds / 10**6) + zero


def _parse_time(time: Tensor) -> Tensor:
    """Return the microseconds since midnight UTC of a time with an optional UTC offset."""
    time, _ = split_text(time, "Z", "")
    time, positive_offset = split_text(time, "+", "0")
    time, negative_offset = split_text(time, "-", "0")
    return _parse_duration(time) - _parse_duration(positive_offset) + _parse_duration(negative_offset)


def _parse_duration(text: Tensor) -> Tensor:
    """Convert `hours[:minutes[:seconds]]` to microseconds."""
    hours, minutes, seconds = (field.cast_to(DOUBLE) for field in split_text(text, ":", "0", "0"))
    whole_microseconds = (seconds * 10**6 + 1e-4) // 1  # truncates finer digits, as the service does
    return (hours * 60 + minutes) * (60 * 10**6) + whole_microseconds
