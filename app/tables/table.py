"""A typed table in memory, and its serialized form."""

import json
import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import Array, ByteArray, FloatArray, IntArray
from .parsing.categories import Label, to_json_number
from .parsing.dates import format_datetime
from .profile import ColumnProfile, TableProfile

_MAX_DECIMALS = 9
_SAMPLE_SIZE = 64
_BLOCK_SIZE = 2**15  # values that stay in cache between passes
_FILE_PREFIX = struct.Struct("<8sQ")  # magic number and header length
_MAGIC = b"ENSTAB01"
_ALIGNMENT = 8


@dataclass(frozen=True)
class StringArray:
    """Strings in one UTF-8 buffer, for ids and free text. Python strings would take five times the memory."""

    offsets: IntArray  # (n_strings + 1,)
    data: ByteArray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes().decode()


@dataclass(frozen=True)
class Column:
    """Numbers, seconds since 1970, or indices into `categories`.

    `packed_values`, (n_rows,), is float64 with NaN for missing values, or, if that is lossless, the values times
    `10**decimals` in the narrowest integer type, with that type's minimum for missing values.
    """

    packed_values: Array
    decimals: int = 0
    categories: Sequence[Label] | StringArray = ()

    @classmethod
    def from_numbers(cls, values: FloatArray) -> Self:
        sample = values[:: len(values) // _SAMPLE_SIZE + 1]
        sample = sample[~np.isnan(sample)]
        magnitude = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
        for decimals in range(_MAX_DECIMALS + 1):
            scale = 10.0**decimals
            if magnitude >= (2**31 - 1) / scale:
                break
            if (np.rint(sample * scale) / scale == sample).all():
                packed_values = _pack_values(values, scale, np.min_scalar_type(-int(magnitude * scale) - 2))
                if packed_values is not None:
                    return cls(packed_values, decimals)
        return cls(values)

    @classmethod
    def from_codes(cls, codes: Array, categories: Sequence[Label] | StringArray) -> Self:
        """Build a column from indices into `categories`. A negative index is a missing value."""
        packed_values = codes.astype(np.min_scalar_type(-len(categories) - 1))
        packed_values[codes < 0] = np.iinfo(packed_values.dtype).min
        return cls(packed_values, categories=categories)

    def get_values(self, rows: Array | slice = slice(None), out: FloatArray | None = None) -> FloatArray:
        """Return the values of `rows` as float64, with NaN for missing values."""
        packed_values = self.packed_values[rows]
        values: FloatArray = np.divide(packed_values, 10.0**self.decimals, out=out)
        if packed_values.dtype.kind == "i":
            missing_code = np.iinfo(packed_values.dtype).min
            if packed_values.min(initial=0) == missing_code:
                values[packed_values == missing_code] = np.nan
        return values


def _pack_values(values: FloatArray, scale: float, dtype: DTypeLike) -> Array | None:
    """Return `values * scale` as integers of `dtype`, or None if that would change a value."""
    packed_values = np.empty(len(values), dtype)
    for start in range(0, len(values), _BLOCK_SIZE):
        block = values[start : start + _BLOCK_SIZE]
        integers = np.rint(block * scale)
        is_changed = integers / scale != block
        if is_changed.any():
            if not np.isnan(block[is_changed]).all():
                return None
            integers[is_changed] = np.iinfo(packed_values.dtype).min
        packed_values[start : start + _BLOCK_SIZE] = integers
    return packed_values


@dataclass(frozen=True)
class Table:
    profile: TableProfile
    columns: dict[str, Column]

    def __len__(self) -> int:
        return self.profile.rows

    def preview_rows(self, limit: int, offset: int = 0) -> list[dict[str, Label | None]]:
        """Return parsed rows as JSON objects, each of which is valid in a prediction request."""
        columns = []
        for profile in self.profile.columns:
            column = self.columns[profile.name]
            values = column.get_values(slice(offset, offset + limit)).tolist()
            columns.append([None if math.isnan(value) else decode_value(value, column, profile) for value in values])
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*columns, strict=True)]

    def head(self, row_count: int) -> Table:
        """Return the first rows. The column profiles still describe the entire table."""
        columns = {
            name: replace(column, packed_values=column.packed_values[:row_count])
            for name, column in self.columns.items()
        }
        return Table(self.profile.model_copy(update={"rows": min(row_count, len(self))}), columns)


def decode_value(value: float, column: Column, profile: ColumnProfile) -> Label:
    """Convert a non-missing element of `column.get_values()` to a JSON number, an ISO date or a category."""
    if profile.type == "number":
        return to_json_number(value)
    if profile.type == "datetime":
        rule = profile.rule
        return format_datetime(value, has_date=rule.has_date, has_time=rule.has_time, has_timezone=rule.zoned)
    return column.categories[int(value)]


def dump_table(table: Table) -> Iterator[bytes]:
    """Yield a JSON header, then each column's arrays, so that a large table is not copied all at once.

    The arrays are not compressed: they are already narrow, and compression would take longer than writing them.
    """
    arrays: list[Array] = []
    layouts = []
    for column in table.columns.values():
        column_arrays = [column.packed_values]
        categories = None
        if isinstance(column.categories, StringArray):
            column_arrays += [column.categories.offsets, column.categories.data]
        else:
            categories = column.categories
        arrays += column_arrays
        array_layouts = [[array.dtype.str, len(array)] for array in column_arrays]
        layouts.append({"arrays": array_layouts, "decimals": column.decimals, "levels": categories})
    header = f'{{"profile":{table.profile.model_dump_json()},"columns":{json.dumps(layouts)}}}'.encode()
    header += b" " * (-len(header) % _ALIGNMENT)
    yield _FILE_PREFIX.pack(_MAGIC, len(header)) + header
    for array in arrays:
        yield array.tobytes() + bytes(-array.nbytes % _ALIGNMENT)


def load_table(content: bytes | bytearray | memoryview) -> Table:
    """Deserialize the output of `dump_table`. The table's arrays are views of `content`."""
    magic, header_length = _FILE_PREFIX.unpack_from(content)
    if magic != _MAGIC:
        raise ValueError(f"`content` is not a serialized table: it starts with {magic!r}, not {_MAGIC!r}.")
    offset = _FILE_PREFIX.size + header_length
    header = json.loads(bytes(content[_FILE_PREFIX.size : offset]))
    profile = TableProfile.model_validate(header["profile"])
    columns = {}
    for column_profile, layout in zip(profile.columns, header["columns"], strict=True):
        arrays: list[Array] = []
        for dtype, length in layout["arrays"]:
            arrays.append(array := np.frombuffer(content, dtype, length, offset))
            offset += array.nbytes + -array.nbytes % _ALIGNMENT
        categories = StringArray(*arrays[1:]) if layout["levels"] is None else layout["levels"]
        columns[column_profile.name] = Column(arrays[0], layout["decimals"], categories)
    return Table(profile, columns)
