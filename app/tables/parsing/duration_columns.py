"""Parsing of a column of durations, by `parse_duration` on each distinct cell."""

import re

import numpy as np
import pyarrow as pa

from .cells import Cells, ParsedColumn, factorize_cells
from .durations import DurationFormat, parse_duration
from .number_columns import parse_number_column
from .numbers import DecimalMark
from .units import ColumnUnit

_ONE_COLON = re.compile(r"\s*-?[0-9]+:[0-9]{2}\s*")


def parse_duration_column(
    cells: Cells, duration_format: DurationFormat, requires_unit: bool, is_detecting: bool = False
) -> ParsedColumn[DecimalMark]:
    """Parse text `cells` to seconds. A bare number is seconds, unless `requires_unit` is set and others have units.

    With `is_detecting`, `duration_format` applies only if no cell has two colons: `59:30` next to `1:02:10` is m:ss.
    """
    text_array, codes = factorize_cells(cells)
    texts = text_array.to_pylist()
    has_two_colons = is_detecting and any(text.count(":") == 2 for text in texts)
    if has_two_colons:
        duration_format = "m:ss"
    seconds = np.array([parse_duration(text, duration_format) for text in texts], np.float64)
    has_durations = not np.isnan(seconds).all()

    other_codes = np.flatnonzero(np.isnan(seconds))
    numbers = parse_number_column(pa.chunked_array([text_array.take(other_codes)]), ColumnUnit("s"))
    assert numbers
    bare_seconds = numbers.get_values(numbers.detected_format)
    is_rejected = (np.abs(bare_seconds) > 0) & (requires_unit and has_durations)
    seconds[other_codes] = np.where(is_rejected, np.nan, bare_seconds)
    is_invalid = np.zeros(len(texts), bool)
    is_invalid[other_codes[is_rejected]] = is_invalid[other_codes[numbers.invalid_rows]] = True

    values = seconds[codes]
    valid_count = int(np.count_nonzero(~np.isnan(values)))
    parsed = ParsedColumn[DecimalMark](lambda _: values, valid_count, np.flatnonzero(is_invalid[codes]))
    parsed.rule_fields = {"unit": "s", "duration_format": duration_format, "requires_unit": bool(is_rejected.any())}
    message = "has durations, which are read as seconds."
    if example := next(filter(_ONE_COLON.fullmatch, texts), None):
        message += f" '{example.strip()}' is read as {duration_format}."
    parsed.warning_messages["durations"] = message
    return parsed
