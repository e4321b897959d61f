"""The unit of a number column: its detection, and the power of ten by which a cell's unit scales the cell."""

import re
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from .numbers import ParsedNumber, is_currency

PERCENT_EXPONENTS = {"%": -2}
_MAGNITUDE_EXPONENTS = {"k": 3, "K": 3, "M": 6, "mn": 6, "B": 9, "bn": 9}
_CASE_SENSITIVE_UNIT = re.compile(r"[mM].?|[kKgGtT][bB]")  # mW is not MW, and Gb is not GB


class ColumnUnit(NamedTuple):
    """The units that the cells of a column may have."""

    name: str = ""
    exponents: Mapping[str, int] = {}  # by unit; any other unit is stripped without scaling
    is_required: bool = False  # among cells with the unit, a nonzero number without it is invalid

    def get_exponent(self, cell_unit: str) -> int | None:
        """Return the power of ten that scales a cell with `cell_unit`, or None if that unit is invalid."""
        if cell_unit in self.exponents:
            return self.exponents[cell_unit]
        if not cell_unit or _normalize_unit(cell_unit) == _normalize_unit(self.name):
            return 0
        return 0 if not self.name and is_currency(cell_unit) else None


def scale_number(value: float, exponent: int) -> float:
    """Return `value * 10**exponent` in decimal arithmetic, so that 12.3% equals the float 0.123."""
    return float(Decimal(repr(value)).scaleb(exponent)) if exponent else value


def _normalize_unit(unit: str) -> str:
    """Return a key that is equal for spellings such as `lb`, `lbs.` and `LB`."""
    unit = unit.removesuffix(".")
    if unit in ("st", "nd", "rd"):  # ordinal numbers
        return "th"
    if _CASE_SENSITIVE_UNIT.fullmatch(unit):
        return unit
    return unit.casefold().removesuffix("s") if len(unit) > 2 else unit.casefold()


class NumberTemplate(NamedTuple):
    """The cells of a column that differ only in their nonzero digits."""

    text: str
    number: ParsedNumber
    cell_count: int

    @property
    def is_bare(self) -> bool:
        """Whether the cells have no unit and are not zero, which is the same on every scale."""
        return not self.number.unit and self.number.get_value(None) != 0


def detect_unit(templates: list[NumberTemplate], applies_scale: bool) -> ColumnUnit:
    """Return the unit of a column. Without `applies_scale`, no unit scales a value, so `12%` is 12."""
    unit_counts = Counter[str]()
    for template in templates:
        if template.number.unit:
            unit_counts[template.number.unit] += template.cell_count
    if not unit_counts:
        return ColumnUnit()
    bare_templates = [template for template in templates if template.is_bare]
    bare_count = sum(template.cell_count for template in bare_templates)
    if applies_scale and _mixes_magnitudes(templates, unit_counts, bare_count):
        return ColumnUnit("", _MAGNITUDE_EXPONENTS)

    key_counts = Counter[str]()
    for unit, count in unit_counts.items():
        key_counts[_normalize_unit(unit)] += count
    key, count = key_counts.most_common(1)[0]
    name = next(unit for unit, _ in unit_counts.most_common() if _normalize_unit(unit) == key)
    exponents = PERCENT_EXPONENTS if applies_scale and name == "%" else {}
    is_majority = count > bare_count
    if exponents and _are_fractions(bare_templates, is_majority=not is_majority):
        return ColumnUnit(name, exponents)
    # 0.5 among percentages may mean 50%, and 800 among 12M and 15M is not 800M.
    if name in ("%", "‰") or (name in _MAGNITUDE_EXPONENTS and not _is_kelvin(templates)):
        return ColumnUnit(name, exponents, is_required=bare_count > 0) if is_majority else ColumnUnit()
    # Among both `5 kg` and `11 lb`, bare numbers could have either unit.
    return ColumnUnit(name) if is_majority or is_currency(name) or len(key_counts) == 1 else ColumnUnit()


def _mixes_magnitudes(templates: list[NumberTemplate], unit_counts: Counter[str], bare_count: int) -> bool:
    """Return whether the column has thousands, such as `12k`, together with `800` or `1.5M`."""
    counts = [unit_counts[unit] for unit in _MAGNITUDE_EXPONENTS if unit in unit_counts]
    has_thousands = "k" in unit_counts or ("K" in unit_counts and not _is_kelvin(templates))
    return has_thousands and (bare_count > 0 or len(counts) > 1) and sum(counts) >= 0.8 * unit_counts.total()


def _is_kelvin(templates: list[NumberTemplate]) -> bool:
    return any(template.text.rstrip().endswith(" K") for template in templates)


def _are_fractions(bare_templates: list[NumberTemplate], is_majority: bool) -> bool:
    """Return whether the bare numbers next to percentages are below 1, and are the majority or typed as numbers."""
    if any(abs(template.number.get_value(None)) >= 1 for template in bare_templates):
        return False
    return is_majority or all(template.text.endswith("e0") for template in bare_templates)  # see `format_cell`
