"""The columns that pandas adds to a Parquet file or stores in its own types. Reading them does not need pandas."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import Array, IntArray
from ...errors import InputError
from ..names import quote_value

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_FREQUENCY = re.compile(r'"freq": *"\d*(?P<unit>[A-Za-z]+)(?:-(?P<anchor>[A-Z]{3}))?"')
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_MONTHS_PER_PERIOD = {"Y": 12, "A": 12, "Q": 3, "M": 1}
# The capital letters for times are the aliases before pandas 2.2.
_NUMPY_UNITS = {"D": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
_NUMPY_UNITS |= {"H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def convert_pandas_columns(table: pa.Table) -> pa.Table:
    """Convert each period to its start, and drop an unnamed index, which labels rows, unless it has dates."""
    for index, field in enumerate(table.schema):
        if (metadata := _get_period_metadata(field)) is not None:
            table = table.set_column(index, field.name, _convert_periods(table.column(index), field.name, metadata))
    return table.select([index for index, field in enumerate(table.schema) if not _is_row_label(field)])


def _is_row_label(field: pa.Field) -> bool:
    return _UNNAMED_INDEX.fullmatch(field.name) is not None and not pa.types.is_temporal(field.type)


def _get_period_metadata(field: pa.Field) -> str | None:
    """Return the JSON parameters of a period column. It has an extension type only if pandas has registered that."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.__arrow_ext_serialize__().decode())
    metadata = field.metadata or {}
    is_period = metadata.get(b"ARROW:extension:name") == b"pandas.period"
    return metadata.get(b"ARROW:extension:metadata", b"").decode() if is_period else None


def _convert_periods(periods: Any, name: str, metadata: str) -> pa.Array:
    ordinals = periods.cast(pa.int64())
    frequency = _FREQUENCY.search(metadata)
    starts = _get_period_starts(ordinals.fill_null(0).to_numpy(), *frequency.groups()) if frequency else None
    if starts is None:
        raise InputError(
            f"The column {quote_value(name)} has periods of an unknown frequency: {quote_value(metadata)}."
        )
    return pa.array(starts.astype("datetime64[us]"), mask=ordinals.is_null().to_numpy())


def _get_period_starts(ordinals: IntArray, unit: str, anchor: str | None) -> Array | None:
    """Return datetime64 values, or None for an unknown frequency. `anchor` is the last month or weekday of a period."""
    if unit in _MONTHS_PER_PERIOD:
        month_offset = _MONTHS.index(anchor) - 11 if anchor in _MONTHS else 0
        return (ordinals * _MONTHS_PER_PERIOD[unit] + month_offset).astype("datetime64[M]")
    if unit == "W":  # week 1 of W-SUN starts on 1969-12-29, which is day -3
        day_offset = (_WEEKDAYS.index(anchor) + 1) % 7 if anchor in _WEEKDAYS else 0
        return (ordinals * 7 - 10 + day_offset).astype("datetime64[D]")
    if unit == "B":
        return np.busday_offset(np.zeros(1, "datetime64[D]"), ordinals)
    return ordinals.astype(f"datetime64[{_NUMPY_UNITS[unit]}]") if unit in _NUMPY_UNITS else None
