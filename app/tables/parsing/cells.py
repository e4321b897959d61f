"""Operations on a column of unparsed cells, and the result of parsing one."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Array, BoolArray, FloatArray, IntArray
from ...errors import InputError
from ..limits import check_decompressed_size
from .categories import EXACT_INTEGER_LIMIT, format_cell, make_category_key, normalize_category
from .missing import is_missing
from .numbers import parse_number

# A pyarrow.ChunkedArray of strings, or of numbers if every cell is unambiguous. A column that a data frame or Parquet
# declares as categorical is dictionary-encoded.
Cells = Any

_SAMPLE_SIZE = 48
_MIN_TEXT_SAMPLE_SIZE = 40  # if half of a column were parsable, no such sample would be with probability 1e-12
_COMMON_MISSING_MARKERS = ["", " ", "NA", "N/A", "?", "null", "NULL", "None", "NaT", "#N/A"]


@dataclass
class ParsedColumn[Format]:
    """A column parsed as numbers or dates. `Format` is its decimal mark or date order, which may be undetermined."""

    get_values: Callable[[Format | None], FloatArray]  # returns (n_rows,), with NaN for missing and invalid cells
    valid_count: int
    invalid_rows: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))  # neither valid nor missing
    detected_format: Format | None = None  # set if the cells determine it
    candidate_formats: tuple[Format, ...] = ()  # otherwise, the valid formats, if they give different values
    likely_format: Format | None = None  # the candidate that a heuristic favors
    ambiguous_row: int = 0  # a row on which the candidates disagree
    rule_fields: dict[str, Any] = field(default_factory=dict)  # fields of the `ColumnRule`
    has_digit_codes: bool = False  # conversion to float would lose leading zeros or precision
    has_bare_numbers: bool = False  # some nonzero numbers lack the unit of others
    has_ambiguous_scale: bool = False  # percentages are mixed with bare numbers, and the rarer form is invalid
    warning_messages: dict[str, str] = field(default_factory=dict)  # by code; each follows the column's name


def make_cells(values: Sequence[Any]) -> Cells:
    """Convert Python values of any mix of types to float64 if that is lossless, or else to strings."""
    value_types = set(map(type, values)) - {type(None)}
    if value_types and value_types <= {int, float}:
        with contextlib.suppress(OverflowError):
            numbers = np.array(values, np.float64)
            if int not in value_types or not (np.abs(numbers) >= EXACT_INTEGER_LIMIT).any():
                return pa.chunked_array([pa.array(numbers, from_pandas=True)])
    try:
        return pa.chunked_array([values if value_types <= {str} else list(map(format_cell, values))], pa.string())
    except UnicodeEncodeError as error:
        raise InputError(f"The cell {error.object[:80]!r} contains an unpaired Unicode surrogate.") from None


def is_text(cells: Cells) -> bool:
    return bool(cells.type == pa.string())


def is_dictionary_encoded(cells: Cells) -> bool:
    return bool(pa.types.is_dictionary(cells.type))


def decode_dictionary(cells: Cells) -> Cells:
    """Expand dictionary-encoded cells, within the limit on decompressed size. Other cells are returned unchanged."""
    if not is_dictionary_encoded(cells):
        return cells
    if cells.type.value_type == pa.string():  # a few long categories in a small file can exhaust memory
        sizes = (pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0) for chunk in cells.chunks)
        check_decompressed_size(sum(size.as_py() for size in sizes))
    return cells.cast(cells.type.value_type)


def get_chunk_bytes(chunk: pa.Array) -> bytes:
    """Return the data buffer of a string array, including any cells outside its slice."""
    data = chunk.buffers()[2]
    return b"" if data is None else bytes(data)


def get_cell_text(cells: Cells, row: int) -> str:
    text = format_cell(cells[row].as_py())
    return text if is_text(cells) else normalize_category(text)


def get_empty_mask(cells: Cells) -> BoolArray:
    """Return which cells are null or contain only whitespace."""
    is_empty = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True) if is_text(cells) else cells.is_null()
    return np.asarray(is_empty.to_numpy())


def to_float_array(cells: Cells) -> FloatArray:
    """Return a writable float64 copy of numeric cells, with NaN for null."""
    chunks = [chunk.to_numpy(zero_copy_only=False) for chunk in cells.chunks]
    return np.concatenate(chunks or [np.zeros(0)], dtype=np.float64)


def factorize_cells(cells: Cells) -> tuple[pa.Array, Array]:
    """Return the distinct values, and each cell's index into them, (n_rows,). A null string counts as empty."""
    if is_dictionary_encoded(cells):  # a dictionary may have unused and duplicate entries
        array = cells.combine_chunks()
        used_indices, codes = factorize_cells(pa.chunked_array([array.indices]))
        values, merged_codes = factorize_cells(pa.chunked_array([array.dictionary.take(used_indices)]))
        return values, merged_codes[codes]
    if is_text(cells):
        cells = cells.fill_null("") if cells.null_count else cells
        cells = cells.cast(pa.large_string()) if cells.nbytes >= 2**31 - 1 else cells
    chunks = pc.dictionary_encode(cells, null_encoding="encode").chunks
    if not chunks:
        return pa.array([], cells.type), np.zeros(0, np.int32)
    return chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in chunks])


def sample_cells(cells: Cells) -> list[str]:
    """Return a random sample of non-empty strings, which is used only to select the fastest parsing method."""
    if len(cells) <= _SAMPLE_SIZE:
        return list(filter(None, cells.to_pylist()))
    rows = _sample_rows(len(cells))
    if cells.num_chunks == 1:
        texts = cells.take(rows[: 2 * _SAMPLE_SIZE]).to_pylist()
    else:  # `take` would first concatenate the chunks
        texts = (cells[row].as_py() for row in rows.tolist())
    return list(islice(filter(None, texts), _SAMPLE_SIZE))


@lru_cache(maxsize=8)
def _sample_rows(row_count: int) -> Array:
    return np.random.default_rng(0).choice(row_count, min(row_count, 40 * _SAMPLE_SIZE), replace=False)


def is_text_sample(sample: list[str], parse: Callable[[str], object]) -> bool:
    """Return whether `parse` returns None for every cell of a sample that is large enough to be conclusive."""
    text_count = 0
    for text, count in Counter(sample).items():
        if parse(text) is not None:
            return False
        if not is_missing(text):
            text_count += count
    return text_count >= _MIN_TEXT_SAMPLE_SIZE


def cast_plain_cells(cells: Cells, dtype: pa.DataType) -> Cells | None:
    """Cast with Arrow's parser, or return None if it rejects a cell that is not a common missing-value marker."""
    values = _try_cast(cells, dtype)
    return _try_cast(_set_null(cells, cells, _COMMON_MISSING_MARKERS), dtype) if values is None else values


def _try_cast(cells: Cells, dtype: pa.DataType) -> Cells | None:
    try:
        cells.slice(0, _SAMPLE_SIZE).cast(dtype)  # a failing cast takes as long as a successful one
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        return None


def mask_declared_missing(cells: Cells, markers: Collection[str]) -> Cells:
    """Set the cells that match one of the `missing` option's `markers` to null."""
    if not markers:
        return cells
    cells = decode_dictionary(cells)
    keys = {make_category_key(marker, keep_case=False) for marker in markers}
    if not is_text(cells):
        numbers = [number.get_value(None) for number in map(parse_number, keys) if number]
        return _set_null(cells, cells, pa.array(numbers, pa.float64()))
    normalized_cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), r"^(-?[0-9]+)[.,]0+$", r"\1")
    return _set_null(cells, pc.utf8_lower(normalized_cells), list(keys | {marker.lower() for marker in markers}))


def _set_null(cells: Cells, keys: Cells, null_keys: Sequence[Any]) -> Cells:
    """Return `cells` with null in each row whose element of `keys` is in `null_keys`."""
    return pc.if_else(pc.is_in(keys, pa.array(null_keys)), pa.scalar(None, cells.type), cells)
