"""MLServer's `content_type` parameter, which names the codec of a request, an input tensor or an output tensor."""

import base64
import binascii
from collections.abc import Callable
from typing import Any

import orjson

from ..errors import InputError
from ..json_types import Json
from .json_body import parse_json

REQUEST_CONTENT_TYPES = ("np", "pd", "str")
STRING_CONTENT_TYPES = ("str", "base64", "datetime", "pd_json")


def get_content_type(parameters: Json) -> str | None:
    content_type = parameters.get("content_type")
    if content_type is not None and type(content_type) is not str:
        raise InputError("`content_type` must be a string.")
    return content_type


def split_fixed_width(payload: str, element_count: int) -> list[str]:
    """Split the buffer of a NumPy `S` array into its NUL-padded elements. Raise `ValueError` if that is impossible."""
    buffer = payload.encode()
    width, remainder = divmod(len(buffer), element_count)
    if remainder or not width:
        raise ValueError(f"{len(buffer):,} bytes do not divide into {element_count:,} elements")
    return [buffer[start : start + width].rstrip(b"\0").decode() for start in range(0, len(buffer), width)]


def encode_strings(content_type: str, rows: list[list[Any]]) -> list[str]:
    """Encode `rows` (n_rows, n_columns) as BYTES elements: one per row for `pd_json`, and otherwise one per value."""
    if content_type == "pd_json":
        return [orjson.dumps(row[0] if len(row) == 1 else row).decode() for row in rows]
    strings = [value if type(value) is str else orjson.dumps(value).decode() for row in rows for value in row]
    if content_type == "base64":
        return [base64.b64encode(string.encode()).decode() for string in strings]
    return strings


def _decode_base64(element: str) -> str:
    try:
        return base64.b64decode(element.encode(), validate=True).decode()
    except binascii.Error:  # MLServer treats such an element as already decoded
        return element


def _decode_json(element: str) -> Any:
    return parse_json(element.encode())


# Each raises `ValueError` for an invalid element. The column rules parse `str` and `datetime` elements as they are.
ELEMENT_DECODERS: dict[str | None, Callable[[str], Any]] = {"base64": _decode_base64, "pd_json": _decode_json}
