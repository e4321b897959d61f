"""Rejects unknown and repeated request parameters, which FastAPI would silently drop."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastapi import Request
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from ..errors import ErrorDetail, InputError
from ..json_types import Json

MAX_NAME_LENGTH = 100
_PARAMETER_ALIASES = {"header": "header_rows"}  # accepted by `ReadOptions.from_query`


class _DeclaredParameters(NamedTuple):
    """A route's parameters, from its OpenAPI operation."""

    query_names: tuple[str, ...]
    list_names: frozenset[str]  # may be repeated
    header_names: tuple[str, ...]


_parameters_by_route_name: dict[str, _DeclaredParameters] = {}


async def validate_request_parameters(request: Request) -> None:
    """Validate the query and headers, as a dependency of every data route."""
    has_repeated_header = len(request.scope["header_map"]) != len(request.headers)
    if request.query_params or has_repeated_header:
        validate_parameters(request, [])


def validate_parameters(request: Request, form_fields: Sequence[tuple[str, str]]) -> None:
    """Raise `InputError` for each unknown or repeated parameter. The query and `form_fields` share one namespace."""
    declared = _get_declared_parameters(request.scope["route"])
    parameters = [*request.query_params.multi_items(), *form_fields]
    errors = [*_find_name_errors(parameters, declared), *_find_repeated_column_types(parameters)]
    for name in declared.header_names:
        if (count := len(request.headers.getlist(name))) > 1:
            errors.append(make_repetition_error(name, count))
    if errors:
        raise InputError(*errors)


def make_repetition_error(name: str, count: int) -> ErrorDetail:
    """Return the error for the scalar parameter `name`, which occurred `count` times."""
    return ErrorDetail(f"Takes one value, but was given {count:,} times.", field=name[:MAX_NAME_LENGTH])


def _find_name_errors(parameters: Sequence[tuple[str, str]], declared: _DeclaredParameters) -> Iterator[ErrorDetail]:
    """Yield an error for each unknown parameter name, and for each repeated scalar parameter."""
    aliases = {alias: name for alias, name in _PARAMETER_ALIASES.items() if name in declared.query_names}
    for name, count in Counter(aliases.get(name, name) for name, _ in parameters).items():
        if name not in declared.query_names:
            message = f"There is no such parameter. This route takes {', '.join(declared.query_names) or 'none'}."
            yield ErrorDetail(message, field=name[:MAX_NAME_LENGTH])
        elif count > 1 and name not in declared.list_names:
            yield make_repetition_error(name, count)


def _find_repeated_column_types(parameters: Sequence[tuple[str, str]]) -> Iterator[ErrorDetail]:
    """Yield an error for each column that occurs in more than one `types=column:type` parameter."""
    for column, count in Counter(value.rpartition(":")[0] for name, value in parameters if name == "types").items():
        if count > 1:
            name = column[:MAX_NAME_LENGTH]
            yield ErrorDetail(f"The type of column {name!r} was given {count:,} times.", field="types", column=name)


def _get_declared_parameters(route: APIRoute) -> _DeclaredParameters:
    if route.name not in _parameters_by_route_name:
        (operations,) = get_openapi(title=route.name, version="1", routes=[route])["paths"].values()
        parameters = [parameter for operation in operations.values() for parameter in operation.get("parameters", ())]
        _parameters_by_route_name[route.name] = _DeclaredParameters(
            query_names=tuple(parameter["name"] for parameter in parameters if parameter["in"] == "query"),
            list_names=frozenset(parameter["name"] for parameter in parameters if _is_array(parameter["schema"])),
            header_names=tuple(parameter["name"] for parameter in parameters if parameter["in"] == "header"),
        )
    return _parameters_by_route_name[route.name]


def _is_array(schema: Json) -> bool:
    return any(option.get("type") == "array" for option in schema.get("anyOf", [schema]))
