"""Parsing of one duration to seconds."""

import re
from typing import Literal

from .categories import normalize_text
from .dates import SECONDS_PER_DAY

DurationFormat = Literal["h:mm", "m:ss"]  # the meaning of a cell with one colon, such as 2:30

_SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY
_UNIT_SPELLINGS = {
    0.001: "ms msec millisecond milliseconds",
    1: "s sec secs second seconds sek",
    60: "m mn min mins minute minutes minuten",
    3600: "h hr hrs hour hours std stunde stunden",
    SECONDS_PER_DAY: "d day days tag tage",
    7 * SECONDS_PER_DAY: "w wk wks week weeks",
    _SECONDS_PER_YEAR / 12: "mo mos month months",
    _SECONDS_PER_YEAR: "yr yrs year years",
}
_UNIT_SECONDS = {spelling: seconds for seconds, names in _UNIT_SPELLINGS.items() for spelling in names.split()}

_AMOUNT = r"[0-9]+(?:\.[0-9]+|,[0-9]{1,2})?"
_CLOCK = re.compile(
    r"(?P<sign>-?)(?:(?P<days>[0-9]+)(?: ?days?,? \+?| ?d |[.:](?=[0-9]{2}:[0-9]{2}:)))?"
    r"(?P<first>[0-9]+):(?P<second>[0-5][0-9])(?::(?P<third>[0-5][0-9]))?(?:[.,](?P<fraction>[0-9]+))?"
)
_ISO = re.compile(
    rf"p(?:({_AMOUNT})y)?(?:({_AMOUNT})m)?(?:({_AMOUNT})w)?(?:({_AMOUNT})d)?"
    rf"(?:t(?:({_AMOUNT})h)?(?:({_AMOUNT})m)?(?:({_AMOUNT})s)?)?"
)
_ISO_UNITS = ("year", "month", "w", "d", "h", "m", "s")
_TERM = re.compile(rf"({_AMOUNT}) ?([a-z]+)\.?(?:,? and |,? |(?=[0-9])|$)")
_HOURS_AND_BARE_MINUTES = re.compile(r"[0-9]+ ?h ?[0-5][0-9]")  # 2h05
_CODE = re.compile(r"[0-9.]+ ?[A-Z]")  # 3D and 5M are not durations
_MAX_LENGTH = 80


def parse_duration(text: str, duration_format: DurationFormat = "m:ss") -> float | None:
    """Return the seconds of text such as `1:23:45`, `2h 5m`, `45 min`, `PT2H` or `1 days 02:00:00`."""
    text = " ".join(normalize_text(text).split())
    if len(text) > _MAX_LENGTH or _CODE.fullmatch(text):
        return None
    text = text.lower()
    if clock := _CLOCK.fullmatch(text):
        return _parse_clock(clock, duration_format)
    sign = -1 if text.startswith("-") else 1
    text = text.removeprefix("-")
    if iso := _ISO.fullmatch(text):
        terms = [(amount, unit) for amount, unit in zip(iso.groups(), _ISO_UNITS, strict=True) if amount]
    else:
        text += "m" if _HOURS_AND_BARE_MINUTES.fullmatch(text) else ""
        terms = [] if _TERM.sub("", text) else _TERM.findall(text)
    scales = [_UNIT_SECONDS.get(unit, 0) for _, unit in terms]
    if not terms or 0 in scales or scales != sorted(set(scales), reverse=True):
        return None
    amounts = (float(amount.replace(",", ".")) for amount, _ in terms)
    return sign * round(sum(amount * scale for amount, scale in zip(amounts, scales, strict=True)), 9)


def _parse_clock(clock: re.Match[str], duration_format: DurationFormat) -> float:
    """Return the seconds of a match of `_CLOCK`."""
    sign, days, first, second, third, fraction = clock.groups("")
    whole_seconds = int(first) * 60 + int(second)
    if third or days or (duration_format == "h:mm" and not fraction):
        whole_seconds = whole_seconds * 60 + int(third or 0)
    seconds = float(f"{whole_seconds}.{fraction}")
    day_seconds = int(days or 0) * SECONDS_PER_DAY
    if sign and "day" in clock[0]:  # in Python and pandas, `-1 days +23:00:00` is minus one hour
        return seconds - day_seconds
    return -(day_seconds + seconds) if sign else day_seconds + seconds
