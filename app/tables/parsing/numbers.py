"""Parsing of one number, with thousands separators, a currency or unit, and accounting signs."""

import math
import re
import unicodedata
from typing import Literal, NamedTuple

from .categories import INVISIBLE_CHARACTERS

DecimalMark = Literal[".", ","]

_FULL_WIDTH = "".join(map(chr, range(0xFF01, 0xFF1A)))
_TO_ASCII = str.maketrans(
    _FULL_WIDTH + "\u00a0\u202f\u2009\u2212\u2013\u2019",
    unicodedata.normalize("NFKC", _FULL_WIDTH) + "   --'",
    INVISIBLE_CHARACTERS,
)
_CURRENCY = (
    r"(?:[A-Z]{1,2})?[$¢£¤¥\u20a0-\u20bf\uffe5円元]|kr\.?|zł|Kč|Ft|Rs\.?|Fr\.|lei"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB|TRY|KRW|SGD|HKD"
)
_NUMBER = re.compile(
    rf"""(?P<outer_sign>[-+(]?)\ *(?P<prefix>{_CURRENCY}|%)?\ *(?P<inner_sign>[-+(]?)
    (?P<digits>[.,]?[0-9](?:[0-9.,'\ ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<trailing_sign>-?)
    \ *(?P<suffix>{_CURRENCY}|[%‰]|°[CF]?|[^\W\d_][^\s()0-9]{{0,11}})?(?P<parenthesis>\)?)""",
    re.VERBOSE,
)
_CURRENCY_PATTERN = re.compile(_CURRENCY)
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *-|- *({_CURRENCY})")
_NO_CENTS = re.compile(r"(?<=[0-9][.,])--?(?![0-9])")  # a price such as 12,-
_INFINITY = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)
_DELETE_SEPARATORS = str.maketrans("", "", ".,' ")
_MAX_LENGTH = 120


def _compile_digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<separator>[{thousands}' ])(?:[0-9]{{3}}(?P=separator))*[0-9]{{3}}"
    indian_grouped = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|" if thousands == "," else ""
    return re.compile(rf"(?P<integer>{grouped}|{indian_grouped}[0-9]*)(?:[{decimal}](?P<fraction>[0-9]*))?")


_POINT_DIGITS = _compile_digits_pattern(".", ",")
_COMMA_DIGITS = _compile_digits_pattern(",", ".")


class ParsedNumber(NamedTuple):
    """A cell's value with a decimal point and with a decimal comma. At most one of them is None."""

    point_value: float | None
    comma_value: float | None
    unit: str = ""

    @property
    def is_ambiguous(self) -> bool:
        return None not in (self.point_value, self.comma_value) and self.point_value != self.comma_value

    @property
    def detected_decimal_mark(self) -> DecimalMark | None:
        return "." if self.comma_value is None else "," if self.point_value is None else None

    def resolve_decimal_mark(self, decimal: DecimalMark | None) -> DecimalMark:
        """Return the only decimal mark that is valid for the cell, else `decimal`, else a point."""
        return self.detected_decimal_mark or decimal or "."

    def get_value(self, decimal: DecimalMark | None) -> float:
        """Return the value, using the column's `decimal` mark only if both marks are valid."""
        value = self.point_value if self.resolve_decimal_mark(decimal) == "." else self.comma_value
        assert value is not None
        return value


def parse_number(text: str) -> ParsedNumber | None:
    """Parse text such as `$1,234.50`, `1.234,5 €`, `(80)`, `12%` or `1e-3`. The unit does not scale the value."""
    text = (text if text.isascii() and text.isprintable() else text.translate(_TO_ASCII)).strip()
    if len(text) > _MAX_LENGTH:
        return None
    match = _NUMBER.fullmatch(_NO_CENTS.sub("00", text))
    if match is None:
        if zero := _ACCOUNTING_ZERO.fullmatch(text):
            return ParsedNumber(0.0, 0.0, zero[1] or zero[2])
        infinity = -math.inf if text.startswith("-") else math.inf
        return ParsedNumber(infinity, infinity) if _INFINITY.fullmatch(text) else None
    outer_sign, prefix, inner_sign, digits, exponent, trailing_sign, suffix, parenthesis = match.groups("")
    signs = outer_sign + inner_sign + trailing_sign
    if len(signs) > 1 or (prefix and suffix) or (signs == "(") != (parenthesis == ")"):
        return None
    if trailing_sign and digits.isdigit():  # "12,50-" is a debit, but "2-" is a grade
        return None
    sign = -1 if signs in ("-", "(") else 1
    point_value = _parse_digits(_POINT_DIGITS, digits, exponent, sign)
    comma_value = _parse_digits(_COMMA_DIGITS, digits, exponent, sign)
    if exponent:  # scientific notation has no thousands separators, and is no evidence for the column's decimal mark
        point_value = comma_value = comma_value if "," in digits else point_value
    if point_value is None and comma_value is None:
        return None
    return ParsedNumber(point_value, comma_value, prefix or suffix)


def _parse_digits(pattern: re.Pattern[str], digits: str, exponent: str, sign: int) -> float | None:
    match = pattern.fullmatch(digits)
    if match is None:
        return None
    return sign * float(f"{match['integer'].translate(_DELETE_SEPARATORS)}.{match['fraction'] or ''}{exponent}")


def is_currency(unit: str) -> bool:
    return _CURRENCY_PATTERN.fullmatch(unit) is not None


def is_alphabetic_unit(unit: str) -> bool:
    """Return whether a cell with this unit, such as `3b` or `36 months`, could also be a category."""
    return unit[:1].isalpha() and not is_currency(unit)
