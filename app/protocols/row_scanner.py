"""Parses a large JSON list of uniformly formatted rows into columns, without a Python object per row or number.

A serializer writes the same separator bytes between the values of every row. A kernel verifies that they repeat and
parses the plain numbers. orjson parses all other values and the enclosing document, so the result equals orjson's.
"""

import re
import secrets
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ..arrays import FloatArray
from ..errors import InputError
from ..inference.json_rows import ColumnarRows
from ..tables.encoding.cell_parsers import ColumnCells
from ..tables.limits import MAX_COLUMNS
from .json_body import parse_json
from .scanner_kernel import scan_rows

_ROW_KEYS = ("rows", "dataframe_records", "instances", "inputs")
_MAX_PREFIX_BYTES = 2**22  # a data frame's column names and index may precede its rows
_MAX_BODY_BYTES = 2**31 - 1  # cell indices are int32


def _compile_pattern(template: str) -> re.Pattern[bytes]:
    """Compile a regular expression in which a space matches any JSON whitespace and STRING matches a JSON string."""
    return re.compile(template.replace(" ", r"[ \t\r\n]*+").replace("STRING", r'"(?:[^"\\]++|\\.)*+"').encode())


_LIST_START = _compile_pattern(rf'"(?:data|{"|".join(_ROW_KEYS)})" : (\[) (?=[\[{{])')
_CELL = _compile_pattern(r' (?:STRING : )?+(STRING|[^\s,"\[\]{}]++) ([,\]}])')
_ROW_SEPARATOR = _compile_pattern(" , ")
_LIST_END = _compile_pattern(r" ([\]}]) \]")


def scan_json_rows(body: bytes) -> dict[str, Any] | None:
    """Parse a JSON object, with `ColumnarRows` in place of its list of rows. Return None unless they are uniform."""
    body = body.rstrip(b" \t\r\n")
    if len(body) > _MAX_BODY_BYTES or not body.endswith(b"}"):
        return None
    list_start = _LIST_START.search(body, 0, _MAX_PREFIX_BYTES)
    if not list_start or not (first_row := _find_value_spans(body, list_start.end())):
        return None
    value_spans, first_row_end = first_row
    if not (row_separator := _ROW_SEPARATOR.match(body, first_row_end)):
        return None

    # separators[i] is the bytes between value i and the next value. The last one spans the row boundary.
    first_value_start = value_spans[0][0]
    separators = [body[end:start] for (_, end), (start, _) in pairwise(value_spans)]
    separators.append(body[value_spans[-1][1] : row_separator.end()] + body[list_start.end() : first_value_start])
    column_count = len(separators)
    max_row_count = len(body) // sum(len(separator) + 1 for separator in separators) + 1
    numbers = np.empty((column_count, max_row_count))  # untouched pages use no memory
    deferred_text = np.empty(len(body), np.uint8)
    deferred_indices = np.empty(column_count * max_row_count, np.int32)
    row_count, last_value_end, deferred_byte_count, deferred_count = scan_rows(
        np.frombuffer(body, np.uint8),
        first_value_start,
        np.frombuffer(b"".join(separators), np.uint8),
        np.cumsum([0, *map(len, separators)]),
        numbers,
        deferred_text,
        deferred_indices,
    )
    list_end = _LIST_END.match(body, last_value_end)
    if not row_count or not list_end or list_end[1] != body[first_row_end - 1 : first_row_end]:
        return None

    placeholder = secrets.token_hex()
    try:
        sample_row = orjson.loads(body[list_start.end() : first_row_end])
        document = parse_json(b'%b"%b"%b' % (body[: list_start.start(1)], placeholder.encode(), body[list_end.end() :]))
        deferred_values = orjson.loads(b"[%b]" % deferred_text[:deferred_byte_count][:-1].tobytes())
    except orjson.JSONDecodeError, InputError:
        return None
    if len(sample_row) != column_count or len(deferred_values) != deferred_count:
        return None
    names = list(sample_row) if isinstance(sample_row, dict) else None
    columns = _build_columns(numbers[:, :row_count], deferred_values, deferred_indices[:deferred_count])
    return document if _replace_placeholder(document, placeholder, ColumnarRows(names, columns)) else None


def warm_up() -> None:
    """Compile the scanner kernel, or load it from the cache."""
    scan_json_rows(b'{"rows": [[1, "a"], [2, "b"]]}')


def _find_value_spans(body: bytes, row_start: int) -> tuple[list[tuple[int, int]], int] | None:
    """Return the (start, end) offsets of a row's values and the row's end offset, or None if a value is nested."""
    spans: list[tuple[int, int]] = []
    offset = row_start + 1
    while len(spans) < MAX_COLUMNS and (cell := _CELL.match(body, offset)):
        spans.append(cell.span(1))
        offset = cell.end()
        if cell[2] != b",":
            return spans, offset
    return None


def _replace_placeholder(document: Any, placeholder: str, rows: ColumnarRows) -> bool:
    """Replace `placeholder` with `rows`. Return False unless it is at the top level or in `dataframe_split`."""
    if not isinstance(document, dict):
        return False
    for key in _ROW_KEYS:
        if document.get(key) == placeholder:
            document[key] = rows
            return True
    split_frame = document.get("dataframe_split")
    if isinstance(split_frame, dict) and split_frame.get("data") == placeholder and rows.names is None:
        split_frame["data"] = rows
        return True
    return False


def _build_columns(
    numbers: FloatArray, deferred_values: list[Any], cell_indices: NDArray[np.int32]
) -> list[ColumnCells]:
    """Merge `deferred_values`, at the row-major `cell_indices`, into `numbers` (n_columns, n_rows).

    A column of floats remains an array. Any other column becomes a list.
    """
    columns: list[ColumnCells] = list(numbers)
    if not deferred_values:
        return columns
    values = np.fromiter(deferred_values, object, len(deferred_values))
    row_indices, column_indices = np.divmod(cell_indices, len(numbers))
    column_order = np.argsort(column_indices.astype(np.int16), kind="stable")  # int16 selects radix sort
    group_starts = np.flatnonzero(np.diff(column_indices[column_order])) + 1
    for group in np.split(column_order, group_starts):
        column_index = column_indices[group[0]]
        group_values = values[group]
        if set(map(type, group_values)) == {float}:
            numbers[column_index, row_indices[group]] = group_values
        else:
            cells = numbers[column_index].astype(object) if len(group) < numbers.shape[1] else group_values
            cells[row_indices[group]] = group_values
            columns[column_index] = cells.tolist()
    return columns
