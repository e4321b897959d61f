"""Parsing of one date or time to seconds since 1970 in UTC, and the features derived from it."""

import datetime as dt
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from .categories import fold_text, normalize_text

DateOrder = Literal["dmy", "mdy", "ymd"]

SECONDS_PER_DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1)
_MAX_SECONDS = (dt.datetime.max - _EPOCH).days * SECONDS_PER_DAY + SECONDS_PER_DAY - 1
_MIN_SECONDS = (dt.datetime.min - _EPOCH).days * SECONDS_PER_DAY

_MONTH_NAMES = (
    "january januar jänner janvier janv enero ene gennaio janeiro januari",
    "february februar février févr febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet juil julio luglio julho",
    "august août agosto augustus",
    "september sept septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    spelling: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3])
    if spelling != "jui"  # juin or juillet
}
# Only abbreviations with one offset in common use. CST and IST, for example, have several.
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "aest": 10, "aedt": 11}

_TIME = re.compile(
    r"""(?:^|,?\ (?:at\ )?|(?<=\d)t)
    (?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?
    \ ?(?:(?P<meridiem>[ap])\.?m\.?)?
    \ ?(?P<zone>[a-z]{1,4})?\ ?(?:(?P<sign>[-+])(?P<offset_hours>[01]?\d)(?::?(?P<offset_minutes>[0-5]\d))?)?
    (?:\ ?[(\[].*[)\]])?(?P<year>\ \d{4})?$""",
    re.VERBOSE | re.ASCII,
)
# Substitutions that convert other time formats to one that `_TIME` matches.
_TIME_SUBSTITUTIONS = (
    (re.compile(r"^(\d{8}t\d\d)(\d\d)(\d\d)"), r"\1:\2:\3"),  # 20240325T143000Z
    (re.compile(r"^(\d\d?[-/]?[a-z]{3}[-/]?\d{2,4}):"), r"\1 "),  # 25MAR2024:14:30:00, as SAS and web servers write
    (re.compile(r"(\d,? (?:at )?\d\d?)( ?[ap]\.?m\b)"), r"\1:00\2"),  # 3/25/2024 2 PM
    (re.compile(r"( [-+]\d{4}) [a-z]{3,5}$"), r"\1"),  # +0100 CET
    (re.compile(r"(:\d\d) (?:uhr|uur|h|hrs)$"), r"\1"),  # 14:30 Uhr
)
_WEEKDAY = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|[a-z]+(?:tag|dag|dì|di)|mittwoch|dimanche|domingo|domenica|s[aá]ba[dt]o"
    r"|lunes|martes|miércoles|jueves|viernes|\w+-feira)\.?,? "
)
_MONTH_FIRST = re.compile(r"(\d\d?)[-/]((?:19|20)\d\d)|(\d\d)\.((?:19|20)\d\d)", re.ASCII)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.]|\. )(\d\d?)\2(\d{1,4})\.?", re.ASCII)
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/](\d\d)|([12]\d{3})(\d\d)(\d\d)|(\d{4})[年년] ?(\d\d?)[月월] ?(?:(\d\d?)[日일])?", re.ASCII
)
_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+|[^-/., ]")
_IGNORED_TOKENS = ("st", "nd", "rd", "th", "of", "de", "er")
_DIGIT = re.compile("[0-9]")
_MAX_LENGTH = 80


class ParsedDatetime(NamedTuple):
    """A cell's value under each date order that is valid for it. A cell with an explicit order has the key None."""

    seconds_by_order: dict[DateOrder | None, float]
    has_timezone: bool = False
    is_time_only: bool = False

    def get_seconds(self, order: DateOrder | None) -> float | None:
        """Return the seconds since 1970, or None if the cell contradicts `order` or is ambiguous without one."""
        if None in self.seconds_by_order:
            return self.seconds_by_order[None]
        if order:
            return self.seconds_by_order.get(order)
        values = set(self.seconds_by_order.values())
        return values.pop() if len(values) == 1 else None


def parse_datetime(text: str) -> ParsedDatetime | None:
    """Parse text such as `2024-03-25T14:30:00+01:00`, `3/25/2024 2:30 PM`, `Mar 25, 2024`, `2024-03` or `14:30`."""
    if len(text) > _MAX_LENGTH or not _DIGIT.search(text):
        return None
    text = fold_text(normalize_text(text))
    if text.islower():  # every substitution needs a letter
        for pattern, replacement in _TIME_SUBSTITUTIONS:
            text = pattern.sub(replacement, text)
    time = _TIME.search(text) if ":" in text else None
    microseconds = _parse_time(time) if time else 0
    if microseconds is None:
        return None
    date_text = text[: time.start()] + (time["year"] or "") if time else text
    days_by_order: dict[DateOrder | None, int] = {None: 0} if time and not date_text else _parse_date(date_text)
    seconds = {
        order: float(days * SECONDS_PER_DAY * 10**6 + microseconds) / 1e6 for order, days in days_by_order.items()
    }
    if not seconds or not all(_MIN_SECONDS <= value <= _MAX_SECONDS for value in seconds.values()):
        return None
    return ParsedDatetime(seconds, bool(time and (time["zone"] or time["sign"])), is_time_only=not date_text)


def _parse_time(time: re.Match[str]) -> int | None:
    """Return the microseconds since midnight UTC for a match of `_TIME`, or None if the time is invalid."""
    hour, minute, second, fraction, meridiem, zone, sign, offset_hours, offset_minutes, _ = time.groups("")
    is_end_of_day = (hour, minute) == ("24", "00") and not (meridiem or int(second or 0)) and time.start() > 0
    if (int(hour) > (12 if meridiem else 23) and not is_end_of_day) or (zone and zone not in _ZONE_HOURS):
        return None
    hours = int(hour) % 12 + 12 * (meridiem == "p") if meridiem else int(hour)
    if sign:
        offset = (int(offset_hours) * 60 + int(offset_minutes or 0)) * (-1 if sign == "-" else 1)
    else:
        offset = _ZONE_HOURS.get(zone, 0) * 60
    minutes = hours * 60 + int(minute) - offset
    return (minutes * 60 + int(second or 0)) * 10**6 + int(fraction[:6].ljust(6, "0"))


@lru_cache(maxsize=8192)
def _parse_date(text: str) -> dict[DateOrder | None, int]:
    """Return the days since 1970 under each valid date order, or under None if the order is explicit."""
    if weekday := _WEEKDAY.match(text):
        text = text[weekday.end() :]
    candidates: dict[DateOrder | None, tuple[str, int, str]] = {}  # year, month, day
    if match := _NUMERIC_DATE.fullmatch(text):
        first, separator, second, third = match.groups()
        if len(first) == 4:
            candidates[None] = (first, int(second), third)
        elif separator != "." or len(third) == 4 or len(first + second) == 4:  # 1.2.10 is a version
            candidates["dmy"] = (third, int(second), first)
            candidates["mdy"] = (third, int(first), second)
            candidates["ymd"] = (first, int(second), third)
    elif match := _YEAR_FIRST.fullmatch(text):
        year, month, *day = filter(None, match.groups())
        candidates[None] = (year, int(month), day[0] if day else "1")
    elif match := _MONTH_FIRST.fullmatch(text):
        month, year = filter(None, match.groups())
        candidates[None] = (year, int(month), "1")
    elif fields := _split_date_with_month_name(text):
        candidates[None] = fields
    return {order: days for order, fields in candidates.items() if (days := _count_epoch_days(*fields)) is not None}


def _split_date_with_month_name(text: str) -> tuple[str, int, str] | None:
    """Return the year, month and day of lowercase text such as `march 25th, 2024`."""
    tokens = [token for token in _TOKEN.findall(text) if token not in _IGNORED_TOKENS]
    numbers = [token for token in tokens if token.isascii() and token.isdigit()]
    months = [_MONTHS[token] for token in tokens if token in _MONTHS]
    if len(months) != 1 or len(numbers) != len(tokens) - 1:
        return None
    if len(numbers) == 1 and len(numbers[0]) == 4:
        return numbers[0], months[0], "1"
    if len(numbers) != 2:
        return None
    year, day = numbers if len(numbers[0]) == 4 else reversed(numbers)
    return year, months[0], day


def _count_epoch_days(year: str, month: int, day: str) -> int | None:
    """Return the days since 1970, or None for an invalid date. Two-digit years map to 1950 through 2049."""
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    full_year = int(year) if len(year) == 4 else 1950 + (int(year) - 50) % 100
    try:
        return (dt.datetime(full_year, month, int(day)) - _EPOCH).days
    except ValueError:
        return None


def format_datetime(seconds: float, *, has_date: bool, has_time: bool, has_timezone: bool) -> str:
    """Format seconds since 1970 as an ISO 8601 date, time or timestamp."""
    timestamp = _EPOCH + dt.timedelta(seconds=min(max(seconds, _MIN_SECONDS), _MAX_SECONDS))
    if not has_time:
        return timestamp.date().isoformat()
    return (timestamp if has_date else timestamp.time()).isoformat() + "Z" * has_timezone


def count_civil_days(year: Any, month: Any, day: Any) -> Any:
    """Return the days since 1970 by Howard Hinnant's `days_from_civil`, for floats, arrays or ONNX tensors."""
    months_since_march = (month + 9) % 12
    year = year - months_since_march // 10
    days_before_year = year * 365 + year // 4 - year // 100 + year // 400
    days_before_month = (months_since_march * 153 + 2) // 5
    return days_before_year + days_before_month + day - 719_469  # 1970-01-01, counting 0000-03-01 as day 1


def _compute_month_and_day(seconds: Any) -> tuple[Any, Any]:
    """Apply Howard Hinnant's `civil_from_days`, whose years start in March so that a leap day comes last."""
    day_of_era = (seconds // SECONDS_PER_DAY + 719_468) % 146_097
    year_of_era = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // 146_096) // 365
    day_of_year = day_of_era - (365 * year_of_era + year_of_era // 4 - year_of_era // 100)
    months_since_march = (5 * day_of_year + 2) // 153
    return (months_since_march + 2) % 12 + 1, day_of_year - (153 * months_since_march + 2) // 5 + 1


# These use only arithmetic, so they accept a float or an array, and propagate NaN.
DATE_PARTS: dict[str, Callable[[Any], Any]] = {
    "time": lambda seconds: seconds / SECONDS_PER_DAY,
    "month": lambda seconds: _compute_month_and_day(seconds)[0],
    "day": lambda seconds: _compute_month_and_day(seconds)[1],
    "weekday": lambda seconds: (seconds // SECONDS_PER_DAY + 3) % 7,
    "hour": lambda seconds: seconds % SECONDS_PER_DAY / 3600,
}
