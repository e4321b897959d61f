"""Normalization of one cell, which determines whether two cells are the same category."""

import datetime as dt
import math
import re
import unicodedata
from typing import Any

Label = bool | int | float | str

EXACT_INTEGER_LIMIT = 2**53  # float64 represents every integer below this

INVISIBLE_CHARACTERS = "\0\x1a\u200b\u200e\u200f\ufeff"

# A spreadsheet saves its booleans in the language of its user.
BOOLEAN_LITERALS = dict.fromkeys(("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True)
BOOLEAN_LITERALS |= dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), False)

_DELETE_INVISIBLE = str.maketrans("", "", INVISIBLE_CHARACTERS)
_REDUNDANT_NUMBER_SUFFIX = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+|(-?[0-9]+\.[0-9]+)e0")


def normalize_text(text: str) -> str:
    """Remove padding and invisible characters, apply Unicode NFC, and replace CRLF with LF."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text.translate(_DELETE_INVISIBLE))
    return text.strip().replace("\r\n", "\n")


def fold_text(text: str, keep_case: bool = False) -> str:
    """Collapse runs of whitespace and, unless `keep_case` is set, fold the case."""
    text = " ".join(text.split())
    return text if keep_case else text.casefold()


def normalize_category(text: str) -> str:
    """Normalize `text`, and shorten `2.0` to `2` and `1.5e0` to `1.5`."""
    text = normalize_text(text)
    if text[-1:] == "0" and (match := _REDUNDANT_NUMBER_SUFFIX.fullmatch(text)):
        return match[1] or match[2]
    return text


def make_category_key(text: str, keep_case: bool) -> str:
    """Return a key that is equal for cells of the same category, and empty for an empty cell."""
    return fold_text(normalize_category(text), keep_case)


def format_cell(value: Any) -> str:
    """Format a value from JSON, a workbook or a data frame as text that parses unambiguously."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        if value.is_integer() and abs(value) < EXACT_INTEGER_LIMIT:
            return str(int(value))
        text = repr(float(value))
        return text if "e" in text or math.isinf(value) else text + "e0"  # 1.234e0 cannot be parsed as 1234
    if isinstance(value, dt.timedelta):
        return format_cell(value.total_seconds())
    if isinstance(value, dt.datetime) and value.tzinfo is None and value.time() == dt.time():
        return value.date().isoformat()
    return value.isoformat() if isinstance(value, dt.date | dt.time) else str(value)


def format_label(label: Label) -> str:
    """Format a label for use as the key of a JSON object."""
    return label if isinstance(label, str) else normalize_category(format_cell(label))


def to_json_number(number: float) -> int | float:
    """Return `number` as an `int` if it is an exactly representable integer."""
    return int(number) if number.is_integer() and abs(number) < EXACT_INTEGER_LIMIT else number
