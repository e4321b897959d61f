"""Parsing a spec, resolving its defaults, and enforcing the limits on its size."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from ...errors import ErrorDetail, InputError
from ...validation import make_error_details
from .base import BaseSpec, Shape, build_spec_union

MAX_SPEC_DEPTH = 8
MAX_FITS = 1_000_000
MAX_SPECS = 50_000


class Plan(NamedTuple):
    spec: BaseSpec  # resolved, and valid as a request body
    fit_count: int  # the maximum number of base models that one fit trains


def plan(spec: BaseSpec, shape: Shape, path: str = "spec") -> Plan:
    """Resolve `spec` for `shape`. Raises `InputError` if it is invalid for the data or exceeds a limit."""
    check_spec_count(count_specs(spec, path), path)
    resolved = spec.resolve(shape, path)
    fit_count = resolved.count_fits()
    if fit_count > MAX_FITS:
        message = f"This spec needs {fit_count:,} fits, and the limit is {MAX_FITS:,}."
        raise InputError(ErrorDetail(f"{message} Use fewer estimators, folds or trials.", field=path))
    return Plan(resolved, fit_count)


def parse_spec(value: Any, path: str = "spec") -> BaseSpec:
    """Parse a spec from its JSON value. Raises `InputError` listing every invalid field."""
    try:
        return _get_spec_adapter().validate_python(value)
    except ValidationError as error:
        raise InputError(*make_error_details(error.errors(include_url=False), value, path)) from None


@cache
def _get_spec_adapter() -> TypeAdapter[BaseSpec]:
    return TypeAdapter(build_spec_union())


def check_spec_count(spec_count: int, path: str) -> None:
    if spec_count > MAX_SPECS:
        message = f"With all its members and trials, this spec exceeds the limit of {MAX_SPECS:,} specs."
        raise InputError(ErrorDetail(message, field=path))


def count_specs(spec: BaseSpec, path: str, depth: int = 1) -> int:
    """Count `spec` and its nested specs, once for each search trial. Raises `InputError` beyond `MAX_SPEC_DEPTH`."""
    if depth > MAX_SPEC_DEPTH:
        raise InputError(ErrorDetail(f"The nesting depth of specs is limited to {MAX_SPEC_DEPTH}.", field=path))
    nested_count = sum(count_specs(child, f"{path}.{field}", depth + 1) for field, child in _iterate_children(spec))
    return 1 + spec.count_variants() * nested_count


def walk_specs(spec: BaseSpec, path: str = "spec") -> Iterator[tuple[str, BaseSpec]]:
    """Yield (path, spec) for `spec` and every nested spec, depth first."""
    yield path, spec
    for field, child in _iterate_children(spec):
        yield from walk_specs(child, f"{path}.{field}")


def _iterate_children(spec: BaseSpec) -> Iterator[tuple[str, BaseSpec]]:
    """Yield (relative path, spec) for each directly nested spec."""
    for field, value in spec:
        if isinstance(value, BaseSpec):
            yield field, value
        elif isinstance(value, list):
            yield from ((f"{field}.{index}", item) for index, item in enumerate(value) if isinstance(item, BaseSpec))
