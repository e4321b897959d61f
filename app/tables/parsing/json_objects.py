"""Conversion of JSON objects to flat rows, without silently overwriting a key."""

from collections.abc import Collection
from typing import Any

from ...errors import ErrorDetail, InputError
from ..limits import MAX_JSON_DEPTH

JSON_DEPTH_MESSAGE = f"The JSON is nested more than {MAX_JSON_DEPTH} levels deep, which is the limit."


def build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict as an `object_pairs_hook`, raising `InputError` for a key that repeats with a different value."""
    result = dict(pairs)
    if len(result) < len(pairs):
        first_values: dict[str, Any] = {}
        for key, value in pairs:
            first_value = first_values.setdefault(key, value)
            if first_value is not value and first_value != value:
                message = f"A JSON object has the key {key[:80]!r} twice, with different values."
                raise InputError(ErrorDetail(message, column=key))
    return result


def flatten_record(
    row: dict[str, Any], preserved_columns: Collection[str] = (), prefix: str = "", depth: int = 1
) -> dict[str, Any]:
    """Flatten `{"address": {"city": "Bonn"}}` to `{"address.city": "Bonn"}`, except for `preserved_columns`."""
    if depth > MAX_JSON_DEPTH:
        raise InputError(JSON_DEPTH_MESSAGE)
    flat_row: dict[str, Any] = {}
    for key, value in row.items():
        name = f"{prefix}{key}"
        is_nested = isinstance(value, dict) and name not in preserved_columns
        cells = flatten_record(value, preserved_columns, f"{name}.", depth + 1) if is_nested else {name: value}
        if not flat_row.keys().isdisjoint(cells):
            raise InputError(f"A row has the column {name[:80]!r} twice, once inside a nested object.")
        flat_row |= cells
    return flat_row
