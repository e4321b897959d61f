"""The JSON parser of prediction requests."""

import json
import re
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from ..errors import InputError
from ..tables.parsing.json_objects import build_json_object

_KEY_END = b'":'
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_PEEK_BYTES = 4096


class InvalidJsonError(InputError):
    """The body is not a single JSON document in UTF-8."""


def parse_json(body: bytes) -> Any:
    """Parse `body`, accepting the bare `NaN` and `Infinity` that Python writes and rejecting conflicting keys."""
    body = body.removeprefix(BOM_UTF8)
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        document = orjson.loads(body)
        # orjson keeps the last value of a repeated key. The document then has fewer keys than the body.
        if orjson.dumps(document).count(_KEY_END) == body.count(_KEY_END):
            return document
    try:
        document = json.loads(body.decode(), object_pairs_hook=build_json_object)
        if _SURROGATE_ESCAPE.search(body):
            json.dumps(document, ensure_ascii=False).encode()  # raises for a lone surrogate, which UTF-8 cannot encode
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidJsonError(f"The request body is not valid JSON: {error}") from None
    return document


def is_json_object_body(body: bytes) -> bool:
    return body[:_PEEK_BYTES].removeprefix(BOM_UTF8).lstrip().startswith(b"{")


def is_json_object_file(path: Path) -> bool:
    with path.open("rb") as file:
        return is_json_object_body(file.read(_PEEK_BYTES))
