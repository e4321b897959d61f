"""Reader for JSON and JSON Lines."""

import codecs
import json
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ...errors import ErrorDetail, InputError
from ..limits import MAX_JSON_BYTES, MAX_OBJECT_CELLS, check_byte_count, check_table_size
from ..names import format_list, normalize_name, quote_value
from ..options import PREDICTION_OPTIONS, ReadOptions
from ..parsing.cells import make_cells
from ..parsing.json_objects import JSON_DEPTH_MESSAGE, build_json_object, flatten_record
from .flat_json import parse_flat_json
from .frames import frame_to_raw_table
from .layout import HeaderHints
from .raw_table import RawTable
from .row_lists import check_row_lengths
from .text import make_decoding_error
from .workbook import sheet_to_raw_table

_DOCUMENT_SEPARATOR = re.compile(r"(?:[\s,]++|(?:```|//|#)[^\r\n]*+)*+")  # including code fences and comments
_JSON_PREFIX = re.compile(_DOCUMENT_SEPARATOR.pattern + r"""(?:\[\s*(?:[\[{\]]|//)|\{\s*["'}/])""")
_FORMAT_HINT = 'Send a list of objects, {"rows": [...]}, or one object on each line.'


def looks_like_json(prefix: bytes) -> bool:
    return _JSON_PREFIX.match(prefix.decode(errors="ignore")) is not None


def read_json(path: Path, options: ReadOptions, hints: HeaderHints | None) -> RawTable:
    check_byte_count(path.stat().st_size, MAX_JSON_BYTES, "The JSON")
    try:
        arrow_table = parse_flat_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
        if arrow_table is not None:
            table = frame_to_raw_table(arrow_table)
        else:
            documents = _parse_documents(path.read_text("utf-8-sig"))
            table = _document_to_raw_table(documents[0] if len(documents) == 1 else documents, options, hints)
    except UnicodeDecodeError:
        raise make_decoding_error("UTF-8") from None
    except RecursionError:
        raise InputError(JSON_DEPTH_MESSAGE) from None
    table.detected_options["format"] = "json"
    return table


def _parse_documents(text: str) -> list[Any]:
    """Parse consecutive documents with `json`, which keeps long integers exact and accepts the NaN that it writes."""
    decode = json.JSONDecoder(object_pairs_hook=build_json_object).raw_decode
    documents = []
    offset = 0
    while (separator := _DOCUMENT_SEPARATOR.match(text, offset)) and separator.end() < len(text):
        try:
            document, offset = decode(text, separator.end())
        except json.JSONDecodeError as error:
            message = f"The JSON is not valid in line {error.lineno}, at character {error.colno}: {error.msg}."
            raise InputError(ErrorDetail(message, line=error.lineno)) from None
        except InputError:
            raise
        except ValueError:
            raise InputError("The JSON contains an integer with too many digits.") from None
        documents.append(document)
    return documents


def _reject_prediction_options(document: dict[str, Any]) -> None:
    """Raise an `InputError` for options in a request that was read as a file, because they would be ignored."""
    if names := [name for name in PREDICTION_OPTIONS if name in document]:
        message = (
            "The body was read as a file, so this option would be ignored. Pass it in the query, or send "
            'the body as {"rows": [...]} in plain UTF-8 JSON, without reading options.'
        )
        raise InputError(*(ErrorDetail(message, field=name) for name in names))


def _document_to_raw_table(document: Any, options: ReadOptions, hints: HeaderHints | None) -> RawTable:
    """Convert a list of rows, an object that wraps one, an object of columns, or one of pandas' orientations."""
    if isinstance(document, list):
        if document and all(isinstance(row, list) for row in document):
            check_row_lengths(document, len(document[0]))
            check_table_size(len(document), len(document[0]), MAX_OBJECT_CELLS)
            return sheet_to_raw_table(document, options, hints)
        return records_to_raw_table(document)
    if not isinstance(document, dict) or not document:
        raise InputError(f"The JSON contains no rows. {_FORMAT_HINT}")

    names = document.get("columns")
    rows = document.get("data", document.get("rows"))
    record_keys = [key for key, value in document.items() if isinstance(value, list) and dict in map(type, value)]
    if hints and (record_keys or (isinstance(rows, list) and list in map(type, rows))):
        _reject_prediction_options(document)
    if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        check_row_lengths(rows, len(names))
        check_table_size(len(rows), len(names), MAX_OBJECT_CELLS)
        return _columns_to_raw_table(list(map(str, names)), list(zip(*rows, strict=True)))
    if isinstance(document.get("rows"), list):
        return _document_to_raw_table(document["rows"], options, hints)
    if len(record_keys) > 1:
        raise InputError(f"The JSON contains several lists of rows: {format_list(record_keys)}. {_FORMAT_HINT}")
    if record_keys:
        return records_to_raw_table(document[record_keys[0]])

    values = list(document.values())
    if all(isinstance(column, list) for column in values):
        if len(set(map(len, values))) > 1:
            raise InputError("The JSON's columns are lists of different lengths.")
        return _columns_to_raw_table(list(document), values)
    if all(isinstance(value, dict) for value in values):
        inner_keys = dict.fromkeys(chain.from_iterable(values))
        if all(map(str.isdigit, inner_keys)):  # pandas' orient="columns"
            check_table_size(len(inner_keys), len(values), MAX_OBJECT_CELLS)
            return _columns_to_raw_table(list(document), [list(map(column.get, inner_keys)) for column in values])
        if all(map(str.isdigit, document)):  # pandas' orient="index"
            return records_to_raw_table(values)
        if len(values) == 1:
            return _document_to_raw_table(values[0], options, hints)
    return records_to_raw_table([document])


def records_to_raw_table(rows: Sequence[Any]) -> RawTable:
    """Convert a list of JSON objects. A key that a row omits is a missing value."""
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(ErrorDetail(f"Row {index} is not an object. {_FORMAT_HINT}", row=index))
    if dict in map(type, chain.from_iterable(map(dict.values, rows))):
        rows = [flatten_record(row) for row in rows]
    keys = dict.fromkeys(chain.from_iterable(rows))
    check_table_size(len(rows), len(keys), MAX_OBJECT_CELLS)

    # "Age" in one row and "age " in another are one column, unless some row has both.
    columns: dict[str, list[Any]] = {}
    first_keys: dict[str, str] = {}
    for key in keys:
        first_key = first_keys.setdefault(normalize_name(str(key)), key)
        if first_key != key and not any(key in row and first_key in row for row in rows):
            columns[first_key] = [row.get(key, value) for row, value in zip(rows, columns[first_key], strict=True)]
        else:
            columns[key] = [row.get(key) for row in rows]
    return _columns_to_raw_table(list(map(str, columns)), list(columns.values()))


def _columns_to_raw_table(names: list[str], columns: Sequence[Sequence[Any]]) -> RawTable:
    table = RawTable(names[: len(columns)], [], detected_options={"format": "json"})
    for index, values in enumerate(columns):
        if re.search("[\ud800-\udfff]", names[index]):
            raise InputError(f"The column name {quote_value(names[index])} contains an unpaired Unicode surrogate.")
        value_types = set(map(type, values))
        if value_types & {list, dict}:
            values = [json.dumps(value) if isinstance(value, list | dict) else value for value in values]
        if value_types <= {str, type(None)}:
            table.string_column_indices.add(index)
        table.columns.append(make_cells(values))
    return table
