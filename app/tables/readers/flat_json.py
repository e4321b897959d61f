"""Fast path through Arrow's JSON parser, for flat objects with one type per key.

The schema comes from the first rows, because Arrow's inference would round long ids and convert strings to timestamps.
"""

import contextlib
import json
import re

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from ..limits import MAX_COLUMNS, MAX_OBJECT_CELLS
from ..names import normalize_name
from ..parsing.categories import EXACT_INTEGER_LIMIT

_ROW_LIST = re.compile(rb'\s*(?:\[(.*)\]|\{\s*"rows"\s*:\s*\[(.*)\]\s*\})\s*', re.DOTALL)
_ROW_BOUNDARY = re.compile(rb"\}\s*,\s*\{")
_ROW_SEPARATOR = re.compile(r"[\s,]*")
_HEAD_BYTES = 2**18
_ARROW_TYPES = {str: pa.string(), int: pa.float64(), float: pa.float64(), bool: pa.bool_()}


def parse_flat_json(content: bytes) -> pa.Table | None:
    """Parse a list of objects, alone or under `rows`, or JSON Lines. Return None if `json` might disagree."""
    row_list = _ROW_LIST.fullmatch(content)
    rows = memoryview(content)[slice(*row_list.span(row_list.lastindex or 0))] if row_list else content
    fields = _infer_fields(bytes(rows[:_HEAD_BYTES]).decode(errors="replace"))
    if not fields or len(fields) > MAX_COLUMNS or len(fields) * content.count(b"{") > MAX_OBJECT_CELLS:
        return None
    # Arrow accepts only a stream of objects. If this puts a line break inside a string, Arrow rejects the file.
    stream, boundary_count = _ROW_BOUNDARY.subn(b"}\n{", rows) if row_list else (content, None)
    options = arrow_json.ParseOptions(pa.schema(fields), newlines_in_values=True, unexpected_field_behavior="error")
    try:
        table = arrow_json.read_json(pa.BufferReader(stream), parse_options=options)
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table if boundary_count in (None, len(table) - 1) and not any(map(_may_be_rounded, table.columns)) else None


def _infer_fields(head: str) -> dict[str, pa.DataType] | None:
    """Return the type of each key in the first rows, or None unless they are flat objects with plain, distinct keys."""
    decode = json.JSONDecoder().raw_decode
    rows = []
    offset = 0
    with contextlib.suppress(ValueError):  # the end of the list or of `head`
        while separator := _ROW_SEPARATOR.match(head, offset):
            row, offset = decode(head, separator.end())
            rows.append(row)
    if len(rows) < 2 or set(map(type, rows)) != {dict}:
        return None
    value_types = {key: type(None) for row in rows for key in row}
    value_types |= {key: type(value) for row in rows for key, value in row.items() if value is not None}
    if not "".join(value_types).isprintable():  # such as an unpaired surrogate, which Arrow cannot store
        return None
    if {list, dict} & set(value_types.values()) or len(set(map(normalize_name, value_types))) < len(value_types):
        return None
    return {key: _ARROW_TYPES.get(value_type, pa.string()) for key, value_type in value_types.items()}


def _may_be_rounded(cells: pa.ChunkedArray) -> bool:
    return bool(cells.type == pa.float64() and (pc.max(pc.abs(cells)).as_py() or 0) >= EXACT_INTEGER_LIMIT)
