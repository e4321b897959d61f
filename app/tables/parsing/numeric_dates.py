"""Dates that are written as numbers: `20240325`, spreadsheet serial dates and Unix timestamps."""

from typing import Any, Literal

import numpy as np

from ...arrays import FloatArray
from .dates import DATE_PARTS, SECONDS_PER_DAY, count_civil_days

DateEncoding = Literal["serial", "yyyymm", "yyyymmdd", "yyyymmddhhmmss", "unix_s", "unix_ms", "unix_us", "unix_ns"]

_SERIAL_UNIX_EPOCH = 25_569  # 1970-01-01, in days since 1899-12-30
_SERIAL_RANGE = (3_000, 73_051)  # 1908 to 2099, so that a year or a zero is not a date
_MAX_SERIAL_DATE = 2_958_465  # 9999-12-31, a common marker for "no end"
_UNIX_RANGE = (-2_208_988_800, 7_258_118_400)  # 1900 to 2199, in seconds
_TICKS_PER_SECOND = {"unix_s": 1, "unix_ms": 10**3, "unix_us": 10**6, "unix_ns": 10**9}

# The magnitudes of ordinary dates. The ranges are disjoint, so a column's median identifies its encoding.
TYPICAL_RANGES: dict[DateEncoding, tuple[float, float]] = {
    "serial": (18_264, 54_789),  # 1950 to 2049
    "yyyymm": (190_001, 210_012),
    "yyyymmdd": (19_000_101, 21_001_231),
    "yyyymmddhhmmss": (19_000_101e6, 21_001_232e6),
    "unix_s": (1e8, 2.5e9),  # 1973 to 2049
    "unix_ms": (1e11, 2.5e12),
    "unix_us": (1e14, 2.5e15),
    "unix_ns": (1e17, 2.5e18),
}


def decode_numeric_dates(numbers: Any, encoding: DateEncoding) -> tuple[Any, Any]:
    """Return the seconds since 1970 of a float or an array, and whether each is a valid date in `encoding`."""
    if encoding == "serial":
        seconds = ((numbers - _SERIAL_UNIX_EPOCH) * SECONDS_PER_DAY + 0.5) // 1
        return seconds, _is_between(numbers, *_SERIAL_RANGE) | (numbers // 1 == _MAX_SERIAL_DATE)
    if encoding == "yyyymm":
        return _decode_calendar_digits(numbers * 100 + 1, numbers % 1 == 0)
    if encoding == "yyyymmdd":
        return _decode_calendar_digits(numbers, numbers % 1 == 0)
    if encoding == "yyyymmddhhmmss":
        hour, minute, second = (numbers // scale % 100 for scale in (10**4, 100, 1))
        midnight, is_valid = _decode_calendar_digits(numbers // 10**6, (hour < 24) & (minute < 60) & (second < 60))
        return midnight + hour * 3600 + minute * 60 + second, is_valid
    seconds = numbers / _TICKS_PER_SECOND[encoding]
    # A marker such as 0 or -1, or a date in a coarser encoding, would otherwise be a moment in 1970.
    is_valid = _is_between(seconds, *_UNIX_RANGE) & (abs(numbers) > 3_000)
    first_second = _SERIAL_RANGE[1] if encoding == "unix_s" else TYPICAL_RANGES["unix_s"][1] / 1000
    return seconds, is_valid & ((seconds < 0) | (seconds > first_second))


def _is_between(numbers: Any, low: float, high: float) -> Any:
    return (numbers >= low) & (numbers <= high)


def _decode_calendar_digits(numbers: Any, is_valid: Any) -> tuple[Any, Any]:
    """Return the seconds since 1970 of numbers such as 20240325, and `is_valid` restricted to existing dates."""
    year, month, day = numbers // 10**4, numbers // 100 % 100, numbers % 100
    seconds = count_civil_days(year, month, day) * SECONDS_PER_DAY
    exists = (DATE_PARTS["month"](seconds) == month) & (DATE_PARTS["day"](seconds) == day)
    return seconds, is_valid & exists & _is_between(year, 1000, 9999)


def decode_date_array(numbers: FloatArray, encoding: DateEncoding) -> FloatArray:
    """Return the seconds since 1970, (n_rows,), with NaN for a number that is not a date in `encoding`."""
    with np.errstate(all="ignore"):
        seconds, is_valid = decode_numeric_dates(numbers, encoding)
    return np.where(is_valid, seconds, np.nan)
