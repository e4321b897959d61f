"""What the name of a column implies about its numbers: dates, durations, times of day or postal codes."""

import re
from typing import Literal

from ..names import split_words

type DateHint = Literal["date", "time"]  # a "time" could also be an amount, such as `response_time`

_DATE_WORDS = {"date", "datetime", "timestamp", "dob", "dt", "datum", "fecha", "birthday", "yyyymmdd", "unixtime"}
_COMPOUND_DATE = re.compile(r"(?!.*(?:update|candidate|mandate|idate)$).+(?:date|datum|timestamp)|date(?:key|id|of.*)")
_EVENT_WORDS = {"created", "updated", "modified", "published", "posted", "day"}
_TIME_WORDS = _EVENT_WORDS | {
    *("time", "ts", "tstamp", "epoch", "unix", "utc", "month", "period", "yyyymm", "yearmonth", "start", "end"),
    *("seen", "login", "expires", "expiry", "deadline", "since", "until", "data", "zeit"),
}
_FORMAT_SUFFIXES = {
    *("utc", "gmt", "local", "unix", "epoch", "s", "sec", "secs", "seconds", "ms", "millis", "milliseconds", "us"),
    *("ns", "key", "id", "int", "num", "number", "serial", "excel", "raw", "value"),
}
_AGGREGATE_WORDS = {"per", "by", "count", "total", "sum", "avg", "mean", "median"}
_DURATION_WORDS = {
    *("duration", "dur", "elapsed", "length", "runtime", "playtime", "uptime", "downtime", "lap", "laptime", "pace"),
    *("split", "taken", "spent", "wait", "waiting", "delay", "latency", "interval", "timedelta", "total", "avg"),
    *("average", "talk", "hold", "handle", "response", "cpu", "prep", "cook", "race", "chip", "dauer", "worked"),
}
_CLOCK_WORDS = {
    *("start", "end", "begin", "open", "opening", "close", "closing", "arrival", "arr", "departure", "dep", "at"),
    *("clock", "hour", "day", "timestamp", "sunrise", "sunset", "wake", "alarm", "uhrzeit", "pickup", "scheduled"),
}
_HOUR_WORDS = {"h", "hh", "hr", "hrs", "hour", "hours", "flight", "shift", "sleep", "worked", "travel"}
_POSTAL_NAME = re.compile(
    r"(?:^| )(?:zip|zcta|plz|cep|postal|postleitzahl|(?:zip|post|postal|pin) ?(?:code|cd)|postnummer|codepostal)s?"
    r"(?: (?:code|no|nr|num|number|prefix|plus|from|to|origin|dest|destination|home|work|billing|shipping))*$"
    r"|[a-z](?:zip|post|postal)code$|^(?:zip|post|postal) ?code of "
)
_ANY_HINT = re.compile("|".join([*_DATE_WORDS, *_TIME_WORDS, "zip|zcta|plz|cep|post|pin|at|on"]))


def may_affect_number_type(name: str) -> bool:
    """Return whether `name` can make a column of plain numbers a date or a category. Most names take one search."""
    return _ANY_HINT.search(name.lower()) is not None and (bool(get_date_hint(name)) or is_postal_name(name))


def get_date_hint(name: str) -> DateHint | None:
    """Return "date" for `order_date`, "time" for `event_time`, and None for `sales_to_date` or `steps_per_day`."""
    words = list(split_words(name))
    while len(words) > 1 and words[-1] in _FORMAT_SUFFIXES:
        words.pop()
    if not words or not _AGGREGATE_WORDS.isdisjoint(words):
        return None
    if words[-2:] == ["to", "date"] and len(words) > 2:
        return None
    if words[0] in _DATE_WORDS or words[-1] in _DATE_WORDS or _COMPOUND_DATE.fullmatch(words[-1]):
        return "date"
    is_event = len(words) > 1 and words[-1] in ("at", "on") and words[-2].endswith(("ed", "es", "sold", "paid", "sent"))
    if is_event or (len(words) == 1 and words[0] in _EVENT_WORDS):
        return "date"
    is_time = words[-1] in _TIME_WORDS or words[-1].endswith("time") or not _DATE_WORDS.isdisjoint(words)
    return "time" if (is_time or words[-1] == "at") and _DURATION_WORDS.isdisjoint(words) else None


def is_duration_name(name: str) -> bool:
    return not _DURATION_WORDS.isdisjoint(words := split_words(name)) and not {"start", "end", "at"} & set(words)


def is_time_of_day_name(name: str) -> bool:
    return not _CLOCK_WORDS.isdisjoint(split_words(name)) and not is_duration_name(name)


def is_hours_name(name: str) -> bool:
    """Return whether `2:30` under this name is more likely two and a half hours than minutes."""
    return not _HOUR_WORDS.isdisjoint(split_words(name))


def is_postal_name(name: str) -> bool:
    """Return whether the name is like `zip` or `billing_postal_code`, and not like `zip_population`."""
    words = split_words(name)
    return _AGGREGATE_WORDS.isdisjoint(words) and _POSTAL_NAME.search(" ".join(words)) is not None
