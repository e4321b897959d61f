"""Parsing of a column of numbers.

Plain numbers take one vectorized cast. Otherwise the digits 2 to 9 are replaced with 1, which leaves a few distinct
templates such as `$1,101.10`. `parse_number` parses each template, which shows the characters to strip before the cast.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Array, FloatArray
from .bounds import estimate_number
from .categories import EXACT_INTEGER_LIMIT
from .cells import (
    Cells,
    ParsedColumn,
    cast_plain_cells,
    factorize_cells,
    get_chunk_bytes,
    is_text,
    is_text_sample,
    sample_cells,
    to_float_array,
)
from .missing import is_missing
from .numbers import DecimalMark, ParsedNumber, is_currency, parse_number
from .units import ColumnUnit, NumberTemplate, detect_unit, scale_number

_TO_TEMPLATE = bytes.maketrans(b"23456789", b"1" * 8)
_COMMA_TO_POINT = bytes.maketrans(b",", b".")
_TEMPLATE_DIGITS = frozenset("01")


def parse_number_column(
    cells: Cells, unit: ColumnUnit | None = None, applies_scale: bool = False
) -> ParsedColumn[DecimalMark] | None:
    """Parse `cells` with the column's known `unit`. If it is None, detect it, and return None for a text column.

    A detected unit scales the values only with `applies_scale`, which makes `12%` 0.12 and not 12.
    """
    if not is_text(cells):
        return _wrap_values(to_float_array(cells))
    sample = sample_cells(cells)
    if unit is None and is_text_sample(sample, parse_number):
        return None
    return _parse_plain_numbers(cells, sample) or _parse_by_template(cells, unit, applies_scale)


def estimate_invalid_cells(
    parsed: ParsedColumn[DecimalMark], cells: Cells, unit: ColumnUnit
) -> ParsedColumn[DecimalMark]:
    """Return `parsed` with values for the invalid cells that `estimate_number` accepts, such as `>20`."""
    texts, codes = factorize_cells(cells.take(parsed.invalid_rows))
    estimates = np.array([estimate_number(text, unit) for text in texts.to_pylist()], np.float64)[codes]

    def get_values(decimal: DecimalMark | None) -> FloatArray:
        values = parsed.get_values(decimal)
        values[parsed.invalid_rows] = estimates
        return values

    invalid_rows = parsed.invalid_rows[np.isnan(estimates)]
    valid_count = parsed.valid_count + len(estimates) - len(invalid_rows)
    return replace(parsed, get_values=get_values, valid_count=valid_count, invalid_rows=invalid_rows)


def _wrap_values(values: FloatArray, decimal: DecimalMark | None = None) -> ParsedColumn[DecimalMark]:
    valid_count = len(values) - int(np.count_nonzero(np.isnan(values)))
    return ParsedColumn(lambda _: values, valid_count, detected_format=decimal)


def _parse_plain_numbers(cells: Cells, sample: list[str]) -> ParsedColumn[DecimalMark] | None:
    """Parse with one cast. Return None unless `sample` determines the decimal mark or no cell contains one."""
    numbers = (parse_number(text) for text in sample if "." in text or "," in text)
    decimal = next(
        (number.detected_decimal_mark for number in numbers if number and number.detected_decimal_mark), None
    )
    if decimal != "." and any(b"." in get_chunk_bytes(chunk) for chunk in cells.chunks):
        return None
    floats = cast_plain_cells(_translate_bytes(cells, _COMMA_TO_POINT) if decimal == "," else cells, pa.float64())
    if floats is None:
        return None
    values = to_float_array(floats)
    parsed = _wrap_values(values, decimal)
    parsed.has_digit_codes = _has_digit_codes(cells, values, lambda: cells.filter(pc.starts_with(cells, "0")).unique())
    return parsed


def _has_digit_codes(cells: Cells, values: FloatArray, get_examples: Callable[[], Cells]) -> bool:
    """Return whether all `values` are integers, and some cell has a leading zero or too many digits for float64.

    `get_examples` returns a few strings that represent all cells that start with a zero.
    """
    if any((np.floor(part) < part).any() for part in (values[:100], values)):
        return False
    if pc.any(pc.match_substring_regex(get_examples(), r"^\s*0[0-9]+\s*$")).as_py():
        return True
    is_inexact = np.abs(values) >= EXACT_INTEGER_LIMIT
    if not is_inexact.any():
        return False
    return bool(pc.any(pc.match_substring_regex(cells.filter(is_inexact), r"^\s*-?[0-9]+\s*$")).as_py())


def _translate_bytes(cells: Cells, translation: bytes) -> Cells:
    """Apply `bytes.translate` to every cell, which is ten times as fast as Arrow's `replace_substring`."""
    chunks = []
    for chunk in cells.chunks:
        buffers = [*chunk.buffers()[:2], pa.py_buffer(get_chunk_bytes(chunk).translate(translation))]
        chunks.append(pa.Array.from_buffers(chunk.type, len(chunk), buffers, offset=chunk.offset))
    return pa.chunked_array(chunks, cells.type)


def _parse_by_template(cells: Cells, unit: ColumnUnit | None, applies_scale: bool) -> ParsedColumn[DecimalMark]:
    """Apply `parse_number` to each distinct template. `unit` is detected if it is None."""
    template_array, codes = factorize_cells(_translate_bytes(cells, _TO_TEMPLATE))
    templates = template_array.to_pylist()
    codes = codes.astype(np.min_scalar_type(len(templates)))
    blocks = np.array_split(codes, len(codes) // 2**20 + 1)  # `bincount` copies its input as int64
    counts = np.sum([np.bincount(block, minlength=len(templates)) for block in blocks], axis=0).tolist()
    numbers = {code: number for code, template in enumerate(templates) if (number := parse_number(template))}
    number_templates = {code: NumberTemplate(templates[code], number, counts[code]) for code, number in numbers.items()}
    if unit is None:
        unit = detect_unit(list(number_templates.values()), applies_scale)
    bare_codes = {code for code, template in number_templates.items() if template.is_bare}
    cell_units = {number.unit for number in numbers.values()}
    rejected_codes = bare_codes if unit.is_required and unit.name in cell_units else set()
    numbers = {
        code: number
        for code, number in numbers.items()
        if code not in rejected_codes and unit.get_exponent(number.unit) is not None
    }
    is_invalid = np.array([code not in numbers and not is_missing(text) for code, text in enumerate(templates)], bool)

    get_values = partial(_convert_cells, cells, templates, codes, numbers, unit)
    valid_count = sum(counts[code] for code in numbers)
    parsed = ParsedColumn[DecimalMark](get_values, valid_count, np.flatnonzero(is_invalid[codes]))
    parsed.rule_fields = {
        "unit": unit.name,
        "unit_exponents": dict(unit.exponents),
        "requires_unit": unit.is_required,
        "had_ambiguous_commas": any(number.is_ambiguous and "," in templates[code] for code, number in numbers.items()),
    }
    parsed.has_bare_numbers = bool(bare_codes)
    parsed.has_ambiguous_scale = "%" in cell_units and (unit.is_required if unit.name == "%" else not unit.name)
    parsed.warning_messages = _describe_unit(unit, parsed.has_bare_numbers)
    decimal_marks = {number.detected_decimal_mark for number in numbers.values()} - {None}
    if len(decimal_marks) == 1:
        parsed.detected_format = next(iter(decimal_marks))
    elif ambiguous_codes := [code for code, number in numbers.items() if number.is_ambiguous]:
        parsed.candidate_formats = (".", ",")
        parsed.ambiguous_row = int(np.argmax(codes == ambiguous_codes[0]))
        if not decimal_marks:
            parsed.likely_format = _infer_decimal_mark([templates[code] for code in ambiguous_codes], numbers)
    if len(decimal_marks) == 2:
        parsed.warning_messages["mixed_decimal_marks"] = (
            "mixes decimal points and commas, so each cell's mark was used."
        )

    if any(re.fullmatch(r"0[01]+|-?[01]{16,}", templates[code].strip()) for code in numbers):
        parsed.has_digit_codes = _has_digit_codes(cells, get_values(parsed.detected_format), lambda: template_array)
    return parsed


def _describe_unit(unit: ColumnUnit, has_bare_numbers: bool) -> dict[str, str]:
    """Return the warning messages, by code, for a unit that changes values or that some cells lack."""
    if unit.name == "%":
        value = scale_number(12, unit.exponents.get("%", 0))
        return {"percentages": f"has percentages. 12% is read as {value}, and requests may use either form."}
    if unit.exponents:
        return {"magnitude_suffixes": "has abbreviated numbers. 12k is read as 12000, and 1.5M as 1500000."}
    if unit.name and has_bare_numbers and not (unit.is_required or is_currency(unit.name)):
        return {
            "partial_unit": f"has the unit '{unit.name}' in only some cells. The others are assumed to have it too."
        }
    return {}


def _infer_decimal_mark(ambiguous_templates: list[str], numbers: dict[int, ParsedNumber]) -> DecimalMark | None:
    """Return the likely decimal mark if the column has both `1,250` and `980`, where the comma must group thousands.

    A format that pads decimals with a trailing zero would not write an integer without decimals.
    """
    has_integer = any(not number.is_ambiguous and number.get_value(None) for number in numbers.values())
    zero_terminated = next((text for text in ambiguous_templates if re.search("0[^01]*$", text)), None)
    if not has_integer or zero_terminated is None:
        return None
    return "." if "," in zero_terminated else ","


def _convert_cells(
    cells: Cells,
    templates: list[str],
    codes: Array,
    numbers: dict[int, ParsedNumber],
    unit: ColumnUnit,
    decimal: DecimalMark | None,
) -> FloatArray:
    """Return the value of each cell, (n_rows,), or NaN if its template is not in `numbers`.

    `codes` index `templates` and `numbers`. Cells are stripped and cast if that gives the value of `parse_number` for
    their template. `parse_number` is applied to each distinct remaining cell.
    """
    decimal = decimal or "."
    signs = np.full(len(templates), np.nan)
    exponents = np.zeros(len(templates), np.int8)
    needs_scalar_parser = np.zeros(len(templates), bool)
    outer_characters: set[str] = set()
    inner_characters: set[str] = set()
    for code, number in numbers.items():
        template = templates[code]
        exponents[code] = unit.exponents.get(number.unit, 0)
        value = number.get_value(decimal)
        indices = [index for index, char in enumerate(template) if char in _TEMPLATE_DIGITS or char == decimal]
        stripped = "".join(template[index] for index in indices).replace(",", ".")
        is_castable = number.resolve_decimal_mark(decimal) == decimal and _is_strippable(template, stripped)
        if is_castable and float(stripped) == abs(value):
            signs[code] = math.copysign(1, value)
            outer_characters.update(template[: indices[0]], template[indices[-1] + 1 :])
            inner_characters.update(template[indices[0] : indices[-1]])
        else:
            needs_scalar_parser[code] = True
    values: FloatArray = signs[codes]

    start = 0
    for chunk in cells.chunks:  # each step makes a copy, so the entire column would take several times its size
        chunk_values = values[start : start + len(chunk)]
        chunk_codes = codes[start : start + len(chunk)]
        start += len(chunk)
        texts = pa.chunked_array([chunk])
        if np.isnan(signs).any():
            texts = pc.if_else(~np.isnan(chunk_values), texts, pa.scalar(None, cells.type))
        if outer_characters:
            texts = pc.utf8_trim(texts, "".join(outer_characters))
        for separator in inner_characters - _TEMPLATE_DIGITS - {decimal}:
            texts = pc.replace_substring(texts, separator, "")
        if decimal == ",":
            texts = _translate_bytes(texts, _COMMA_TO_POINT)
        if exponents.any():  # unlike a multiplication, this rounds only once
            suffixes = pa.array([f"e{exponent}" for exponent in exponents.tolist()]).take(chunk_codes)
            texts = pc.binary_join_element_wise(texts, suffixes, "")
        chunk_values *= to_float_array(texts.cast(pa.float64()))

    if needs_scalar_parser.any():
        rows = np.flatnonzero(needs_scalar_parser[codes])
        texts, text_codes = factorize_cells(cells.take(rows))
        remaining = [
            scale_number(number.get_value(decimal), unit.exponents.get(number.unit, 0)) if number else np.nan
            for number in map(parse_number, texts.to_pylist())
        ]
        values[rows] = np.array(remaining)[text_codes]
    return values


def _is_strippable(template: str, stripped: str) -> bool:
    """Return whether `template` has no exponent, no non-ASCII digit and no period in its unit."""
    digit_count = sum(map(str.isdigit, template))
    has_exponent = re.search("[01.][eE]", template) is not None
    return 0 < digit_count == len(stripped.replace(".", "", 1)) and not has_exponent
