"""The Numba kernel of `row_scanner.py`. It calls no kernel in another file, so Numba's cache detects every change."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import FloatArray, IntArray
from ..jit.compilation import jit_entry_point, jit_inline

ByteArray = NDArray[np.uint8]

_QUOTE, _BACKSLASH, _COMMA, _MINUS, _POINT, _ZERO, _SPACE = b'"\\,-.0 '
_LIST_START, _LIST_END, _OBJECT_START, _OBJECT_END = b"[]{}"
_LETTER_N, _LETTER_U, _LETTER_L = b"nul"
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])  # all that are exact in float64
_EXACT_INTEGER_LIMIT = 2**53
_SIGNIFICAND_LIMIT = 10**17  # below it, one more digit cannot overflow int64


@jit_entry_point
def scan_rows(
    text: ByteArray,
    offset: int,
    separators: ByteArray,
    separator_offsets: IntArray,
    numbers: FloatArray,
    deferred_text: ByteArray,
    deferred_indices: NDArray[np.int32],
) -> tuple[int, int, int, int]:
    """Parse values from `text[offset:]` while each is followed by its column's separator.

    `separator_offsets` (n_columns + 1,) delimits the concatenated `separators`. Plain numbers and null are written to
    `numbers` (n_columns, max_rows). Any other value is appended to `deferred_text` with a comma, and its row-major
    index to `deferred_indices`. `text` must end in a closing brace, which terminates any value.

    Return the row count, the end offset of the last value, and the used lengths of `deferred_text` and
    `deferred_indices`. The row count is 0 if a separator differs in the middle of a row.
    """
    column_count = len(numbers)
    deferred_byte_count = deferred_count = 0
    for row_index in range(numbers.shape[1]):
        for column_index in range(column_count):
            numbers[column_index, row_index], value_end = _parse_plain_number(text, offset)
            if not value_end or not _is_token_end(_get_byte(text, value_end)):
                value_end = _find_value_end(text, offset)
                if value_end == offset:
                    return 0, 0, 0, 0
                for byte_index in range(value_end - offset):
                    deferred_text[np.uint64(deferred_byte_count + byte_index)] = _get_byte(text, offset + byte_index)
                deferred_byte_count += value_end - offset + 1
                deferred_text[deferred_byte_count - 1] = _COMMA
                deferred_indices[deferred_count] = row_index * column_count + column_index
                deferred_count += 1
            offset = value_end
            separator_offset = separator_offsets[column_index]
            separator_end = separator_offsets[column_index + 1]
            while (
                separator_offset < separator_end
                and offset < len(text) - 1
                and _get_byte(text, offset) == _get_byte(separators, separator_offset)
            ):
                offset += 1
                separator_offset += 1
            if separator_offset < separator_end:
                row_count = row_index + 1 if column_index == column_count - 1 else 0
                return row_count, value_end, deferred_byte_count, deferred_count
    return 0, 0, 0, 0


@jit_inline
def _get_byte(text: ByteArray, offset: int) -> int:
    return np.int64(text[np.uint64(offset)])  # type: ignore[return-value]  # unsigned: skips the wraparound check


@jit_inline
def _is_token_end(byte: int) -> bool:
    return (byte == _COMMA) | (byte == _LIST_END) | (byte == _OBJECT_END) | (byte <= _SPACE)


@jit_inline
def _find_value_end(text: ByteArray, start: int) -> int:
    """Return the end offset of the scalar at `start`, or `start` for a list, an object or an unterminated string."""
    offset = start
    if _get_byte(text, offset) == _QUOTE:
        offset += 1
        while offset < len(text) and _get_byte(text, offset) != _QUOTE:
            offset += 2 if _get_byte(text, offset) == _BACKSLASH else 1
        return offset + 1 if offset < len(text) else start
    if _get_byte(text, offset) != _LIST_START and _get_byte(text, offset) != _OBJECT_START:
        while not _is_token_end(_get_byte(text, offset)):
            offset += 1
    return offset


@jit_inline
def _parse_plain_number(text: ByteArray, start: int) -> tuple[float, int]:
    """Return the value and end offset of null (NaN) or of a number without an exponent.

    The end offset is 0 for any other value, and for a number that cannot be rounded correctly here.
    """
    if _get_byte(text, start) == _LETTER_N:
        is_null = (
            _get_byte(text, start + 1) == _LETTER_U
            and _get_byte(text, start + 2) == _LETTER_L
            and _get_byte(text, start + 3) == _LETTER_L
        )
        return np.nan, start + 4 if is_null else 0
    is_negative = _get_byte(text, start) == _MINUS
    integer_start = start + is_negative
    significand, end = _parse_digits(text, integer_start, 0)
    if end == integer_start or (end > integer_start + 1 and _get_byte(text, integer_start) == _ZERO):
        return np.nan, 0
    decimal_count = 0
    if _get_byte(text, end) == _POINT:
        fraction_start = end + 1
        significand, end = _parse_digits(text, fraction_start, significand)
        decimal_count = end - fraction_start
        if decimal_count == 0 or decimal_count >= len(_POWERS_OF_TEN):
            return np.nan, 0
    magnitude = significand / _POWERS_OF_TEN[decimal_count]  # both operands are exact, so this rounds only once
    if significand >= _EXACT_INTEGER_LIMIT:
        magnitude = _divide_large_integer(significand, _POWERS_OF_TEN[decimal_count])
        if decimal_count == 0 or np.isnan(magnitude):
            return np.nan, 0
    sign = 1 - 2 * is_negative  # branchless, as signs are unpredictable
    return magnitude * sign, end


@jit_inline
def _parse_digits(text: ByteArray, offset: int, significand: int) -> tuple[int, int]:
    """Append the decimal digits at `offset` to `significand`. Return it and the offset after the last digit used."""
    while (
        _get_byte(text, offset) >= _ZERO and _get_byte(text, offset) <= _ZERO + 9 and significand < _SIGNIFICAND_LIMIT
    ):
        significand = 10 * significand + _get_byte(text, offset) - _ZERO
        offset += 1
    return significand, offset


@jit_inline
def _divide_large_integer(dividend: int, divisor: float) -> float:
    """Return the correctly rounded quotient of a `dividend` above 2**53, or NaN if it is too close to a tie."""
    rounded_dividend = float(dividend)
    quotient = rounded_dividend / divisor
    # Dekker's product: the halves multiply exactly, which yields the rounding error of `product`.
    product = quotient * divisor
    quotient_high, quotient_low = _split_float(quotient)
    divisor_high, divisor_low = _split_float(divisor)
    product_error = (quotient_high * divisor_high - product) + quotient_high * divisor_low
    product_error = (product_error + quotient_low * divisor_high) + quotient_low * divisor_low
    remainder = ((rounded_dividend - product) - product_error) + (dividend - int(rounded_dividend))
    correction = remainder / divisor
    tolerance = quotient * 2.0**-80
    is_unambiguous = quotient + (correction - tolerance) == quotient + (correction + tolerance)
    return quotient + correction if is_unambiguous else np.nan


@jit_inline
def _split_float(value: float) -> tuple[float, float]:
    """Split `value` into a high and a low part of at most 26 significant bits each (Veltkamp splitting)."""
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high
