"""Conversion of float32 and float16 values to the float64 of their shortest decimal, as in CSV and JSON."""

from functools import cache

import numpy as np

from ...arrays import Array, FloatArray

_BLOCK_SIZE = 2**14  # values that stay in cache between passes
_MAX_EXACT_EXPONENT = 22  # float64 represents the powers of ten up to this one


def widen_floats(values: Array) -> FloatArray:
    """Return float32 or float16 `values`, (n_values,), as float64, so that 0.1 is 0.1 and not 0.10000000149."""
    if values.dtype == np.float16:
        return _get_float16_values()[values.view(np.uint16)]
    widened = np.empty(len(values))
    with np.errstate(invalid="ignore"):  # a signalling NaN
        for start in range(0, len(values), _BLOCK_SIZE):
            widened[start : start + _BLOCK_SIZE] = _widen_float32(values[start : start + _BLOCK_SIZE])
    return widened


def _widen_float32(values: Array) -> FloatArray:
    """Round to the finest decimal grid that is coarser than the float32 spacing, or else to one more digit.

    The first grid has at most one point that converts back to the value, and it contains every shorter decimal.
    This is several times as fast as formatting and parsing, which only very large or small values need.
    """
    scales = _get_decimal_scales().take((values.view(np.uint32) >> 23) & 0xFF)
    exact = values.astype(np.float64)
    coarse = np.rint(exact * scales) / scales
    scales *= (coarse.astype(np.float32) != values).view(np.uint8) * np.uint8(9) + np.uint8(1)  # 10 or 1, branch-free
    widened: FloatArray = np.rint(exact * scales) / scales
    is_unresolved = (widened.astype(np.float32) != values) & ~np.isnan(values)
    if is_unresolved.any():
        import pyarrow as pa

        widened[is_unresolved] = pa.array(values[is_unresolved]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return widened


@cache
def _get_decimal_scales() -> FloatArray:
    """Return the coarse grid's points per unit for each float32 exponent field, (256,), or NaN if that is inexact."""
    exponents = [int(np.ceil((150 - field) * np.log10(2))) - 1 for field in range(256)]
    scales = np.array(
        [float(10**exponent) if 0 <= exponent < _MAX_EXACT_EXPONENT else np.nan for exponent in exponents]
    )
    scales[0] = 1  # for zero
    return scales


@cache
def _get_float16_values() -> FloatArray:
    """Return the shortest decimal of each float16 bit pattern, (65536,)."""
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(str).astype(np.float64)
