"""Converts Pydantic's validation errors to `ErrorDetail` objects with paths into the user's JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from .errors import ErrorDetail, InputError

PydanticError = Mapping[str, Any]  # an entry of `ValidationError.errors()`
_MAX_VALUE_LENGTH = 100
_BOUND_TEMPLATES = {
    "greater_than": "greater than {}",
    "greater_than_equal": "at least {}",
    "less_than": "less than {}",
    "less_than_equal": "at most {}",
}
_JSON_TYPE_NAMES = {
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "an integer"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("list_type", "tuple_type"), "a list"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "an object"),
    "string_type": "a string",
}


def validate_input[Validated: BaseModel](model_class: type[Validated], raw_input: Any) -> Validated:
    """Return `raw_input` as an instance of `model_class`. Raise `InputError` if it is invalid."""
    try:
        return model_class.model_validate(raw_input)
    except ValidationError as error:
        raise InputError(*make_error_details(error.errors(include_url=False), raw_input)) from None


def make_error_details(errors: Iterable[PydanticError], raw_input: Any, path_prefix: str = "") -> list[ErrorDetail]:
    """Return one `ErrorDetail` per invalid field of `raw_input`, merging the errors of a union's alternatives."""
    errors_by_field: dict[str, list[PydanticError]] = {}
    for error in errors:
        field = ".".join(filter(None, (path_prefix, _get_field_path(error, raw_input))))
        errors_by_field.setdefault(field, []).append(error)
    parent_fields = {field.rpartition(".")[0] for field in errors_by_field if field}
    return [
        ErrorDetail(_format_message(field_errors, field), field=field or None, value=_format_value(field_errors[0]))
        for field, field_errors in errors_by_field.items()
        # An error inside a value identifies the intended alternative of a union, so omit those of the others.
        if field not in parent_fields or not all(map(_describe_constraint, field_errors))
    ]


def _get_field_path(error: PydanticError, raw_input: Any) -> str:
    """Return the dotted path of `error` in `raw_input`, without the union tags that Pydantic's location includes."""
    location = error["loc"]
    if raw_input is None:
        return str(location[0]) if location else ""
    segments = []
    node = raw_input
    is_tag_skipped = False
    for depth, segment in enumerate(location, start=1):
        is_key = isinstance(node, dict) and segment in node
        is_index = isinstance(node, list) and isinstance(segment, int) and segment < len(node)
        if isinstance(node, dict) and segment == node.get("kind") and not is_tag_skipped:
            is_tag_skipped = True
        elif is_key or is_index:
            segments.append(segment)
            node = node[segment]
            is_tag_skipped = False
        elif error["type"] == "missing" and depth == len(location):
            segments.append(segment)
    return ".".join(map(str, segments))


def _format_message(errors: list[PydanticError], field: str) -> str:
    """Return one message for all `errors` of `field`."""
    for error in errors:
        if not _describe_constraint(error):
            return _describe_other_error(error, field)
    constraints = [_describe_constraint(error, include_type=len(errors) > 1) for error in errors]
    return f"{'Must' if field else 'The request must'} be {', or '.join(dict.fromkeys(constraints))}."


def _describe_constraint(error: PydanticError, include_type: bool = False) -> str:
    """Return the violated type, bound or enum constraint in JSON terms, or "" for any other error."""
    error_type = error["type"]
    if error_type in _BOUND_TEMPLATES:
        (bound,) = error["ctx"].values()
        constraint = _BOUND_TEMPLATES[error_type].format(f"{bound:,}".removesuffix(".0"))
        if not include_type:
            return constraint
        is_integer = error["loc"][-1] in ("int", "constrained-int")  # the last segment names the union's alternative
        return f"{'an integer' if is_integer else 'a number'} that is {constraint}"
    if error_type == "literal_error":
        return str(error["ctx"]["expected"])
    return _JSON_TYPE_NAMES.get(error_type, "")


def _describe_other_error(error: PydanticError, field: str) -> str:
    """Return the message for an error that `_describe_constraint` does not cover."""
    match error["type"]:
        case "missing":
            return "This field is required." if field else "The request needs a JSON body."
        case "extra_forbidden":
            return "There is no such field."
        case "union_tag_invalid":
            return "There is no kind {tag!r:.100}. Choose from {expected_tags}.".format(**error["ctx"])
        case "union_tag_not_found":
            return 'A spec needs a `kind`, as in {"kind": "random_forest"}.'
        case "recursion_loop":
            return "The value is nested too deeply."
    message: str = error["msg"].removeprefix("Value error, ")
    return message[:1].upper() + message[1:].removesuffix(".") + "."


def _format_value(error: PydanticError) -> str | None:
    """Return the invalid value as truncated text, or None unless it is a scalar."""
    value = error.get("input")
    return str(value)[:_MAX_VALUE_LENGTH] if isinstance(value, str | int | float) else None
