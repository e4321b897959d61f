"""Dotted paths into a nested spec, such as `estimators.0.max_depth`."""

from collections.abc import Sequence
from typing import Any

from ...errors import InputError
from .base import BaseSpec


def replace_at_path(original: Any, resolved: Any, segments: Sequence[str], value: Any) -> Any:
    """Return `original` with `value` at the path `segments`, in a form that `parse_spec` accepts.

    `resolved` is `original` with its defaults filled in. It supplies omitted nested specs and generated member names.
    """
    if not segments:
        return value
    segment, *remaining = segments
    if original is None:
        original = resolved
    if isinstance(original, BaseSpec):
        fields = type(original).model_fields
        if segment in fields:
            replacement = replace_at_path(
                getattr(original, segment), getattr(resolved, segment, None), remaining, value
            )
            return _get_explicit_fields(original) | {segment: replacement}
        if segment in getattr(resolved, "member_names", ()):
            return replace_at_path(original, resolved, ["estimators", *segments], value)
        names = ", ".join(name for name in fields if name not in ("kind", "name"))
        raise InputError(f"`{original.kind}` has no parameter {segment!r:.100}. Its parameters are {names}.")
    if isinstance(original, list):
        index = _find_index(resolved if isinstance(resolved, list) else original, segment)
        replacement = replace_at_path(original[index], (resolved or original)[index], remaining, value)
        return [*original[:index], replacement, *original[index + 1 :]]
    if isinstance(original, dict):  # its keys, such as class labels, may contain dots
        return original | {".".join(segments): value}
    raise InputError(f"The parameter before {segment!r:.100} is a scalar and has no parts to select.")


def _get_explicit_fields(spec: BaseSpec) -> dict[str, Any]:
    """Return `kind`, the fields that differ from their defaults, and the explicit nulls."""
    fields = type(spec).model_fields
    non_defaults = {name: value for name, value in spec if name == "kind" or value != fields[name].default}
    return non_defaults | {name: getattr(spec, name) for name in spec.nullable_fields if not spec.is_unset(name)}


def _find_index(items: list[Any], segment: str) -> int:
    """Return the index in `items` that `segment` selects, by member name or by number."""
    names = [item.name if isinstance(item, BaseSpec) else None for item in items]
    if segment in names:
        return names.index(segment)
    if segment in map(str, range(len(items))):
        return int(segment)
    listed_names = ", ".join([name for name in names if name][:20])
    name_hint = f", or one of the names {listed_names}" if listed_names else ""
    raise InputError(f"There is no entry {segment!r:.100}. Use an index from 0 to {len(items) - 1}{name_hint}.")
