"""Estimation of a number from a cell that only bounds or approximates it."""

import math
import re

from .numbers import parse_number
from .units import ColumnUnit, scale_number

_BOUND = re.compile(
    r"(?:[<>]=?|[≤≥~≈]|ca\.|approx\.?|about|over|under|(?:less|more) than|up to)(.+)"
    r"|(.+?)(?:\+| or (?:more|less)| and (?:over|under))",
    re.IGNORECASE,
)
_RANGE = re.compile(r"(.+?)(?:[-\u2013]| to )(.+)")
_MAX_LENGTH = 80


def estimate_number(text: str, unit: ColumnUnit) -> float | None:
    """Return the bound of text such as `<10`, `20+` or `ca. 12`, or the midpoint of a range such as `10-15`."""
    text = text.strip()
    if len(text) > _MAX_LENGTH:
        return None
    if bound := _BOUND.fullmatch(text):
        return _parse_limit(bound[1] or bound[2], unit)
    if (limits := _RANGE.fullmatch(text)) and (upper := parse_number(limits[2])):
        low = _parse_limit(limits[1], unit, default_unit=upper.unit)  # in 10-15%, both are percentages
        high = _parse_limit(limits[2], unit)
        if low is not None and high is not None and low < high:
            return low / 2 + high / 2
    return None


def _parse_limit(text: str, unit: ColumnUnit, default_unit: str = "") -> float | None:
    """Return the value of a finite, unambiguous number in a valid unit, or else None."""
    number = parse_number(text)
    if number is None or number.is_ambiguous or math.isinf(value := number.get_value(None)):
        return None
    cell_unit = number.unit or default_unit
    exponent = unit.get_exponent(cell_unit)
    if exponent is None or (unit.name in unit.exponents and not cell_unit):
        return None
    return scale_number(value, exponent)
