"""Assertions for validating loaded models. Each raises `ModelFormatError`, naming the model file key that failed."""

import dataclasses
from collections.abc import Callable, Hashable, Iterator
from functools import cache, singledispatch
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeAliasType, get_args, get_origin, get_type_hints

import numpy as np

from ...arrays import Array, IntArray
from .model import Model
from .serializable import ModelFormatError, check_condition

MAX_MAGNITUDE = 1e300


class ModelSignature(NamedTuple):
    """The input features and outputs that a model must match."""

    category_counts: IntArray  # (n_features,), 0 for a numeric feature
    class_count: int  # 0 for regression
    validated_parts: set[Hashable]  # large objects shared by many models, so that each is validated once

    @property
    def feature_count(self) -> int:
        return len(self.category_counts)

    @property
    def output_count(self) -> int:
        return self.class_count or 1


SubmodelIterator = Iterator[tuple[str, Model, ModelSignature]]


@singledispatch
def check_fields(model: Any, signature: ModelSignature) -> SubmodelIterator | None:
    """Validate a model's fields and return its submodels, if any. Each model class registers an implementation."""
    raise ModelFormatError(f"{type(model).__name__} has no registered validator")


def check_shape(array: Array, key: str, *shape: int | None, dtype: type | None = None) -> None:
    """Check the shape of `array`, and its dtype if given. None in `shape` matches any length."""
    has_shape = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    if not has_shape or (dtype and array.dtype != dtype):
        raise ModelFormatError(f"`{key}` cannot be an array of {array.dtype} with the shape {array.shape}")


def check_range(values: Array | float, key: str, low: float = -MAX_MAGNITUDE, high: float = MAX_MAGNITUDE) -> None:
    """Check that all `values` are in the closed interval from `low` to `high`. NaN fails."""
    if np.size(values) and not (low <= np.min(values) and np.max(values) <= high):
        raise ModelFormatError(f"`{key}` has a value outside {low:g} to {high:g}")


def check_array(
    array: Array, key: str, *shape: int | None, low: float = -MAX_MAGNITUDE, high: float = MAX_MAGNITUDE
) -> None:
    """Check the shape and the value range of `array`."""
    check_shape(array, key, *shape)
    check_range(array, key, low, high)


def check_indices(array: IntArray, key: str, length: int) -> None:
    """Check that `array` is a vector of valid indices into a sequence of `length` items."""
    check_array(array, key, None, low=0, high=length - 1)


def check_sorted(array: Array, key: str, *, strict: bool = True) -> None:
    """Check that `array` is in ascending order, with no duplicates if `strict`."""
    is_ascending = array[1:] > array[:-1] if strict else array[1:] >= array[:-1]
    check_condition(is_ascending.all(), f"`{key}` is not in ascending order")


def check_offsets(array: IntArray, key: str, segment_count: int | None, total_length: int) -> None:
    """Check that `array` holds the start offsets of `segment_count` non-empty segments, then `total_length`."""
    check_shape(array, key, None if segment_count is None else segment_count + 1)
    has_bounds = len(array) and array[0] == 0 and array[-1] == total_length
    check_condition(has_bounds, f"`{key}` must start at 0 and end at {total_length}")
    check_sorted(array, key)


def check_biases(array: Array, key: str, output_count: int) -> None:
    """Check a bias vector. -inf excludes a class, and at least one bias must be finite."""
    check_shape(array, key, output_count)
    check_range(array[~np.isneginf(array)], key)
    check_condition(np.isfinite(array).any(), f"`{key}` has no finite value")


def check_field_types(instance: Any) -> None:
    """Check that each field of a `Serializable` dataclass matches its type annotation."""
    for name, matches_type in _get_field_predicates(type(instance)).items():  # type: ignore[arg-type]
        check_condition(matches_type(getattr(instance, name)), f"`{instance.get_stored_key(name)}` has the wrong type")


@cache
def _get_field_predicates(dataclass_type: type) -> dict[str, Callable[[Any], bool]]:
    hints = get_type_hints(dataclass_type)
    names = [field.name for field in dataclasses.fields(dataclass_type) if field.init]
    return {name: _make_type_predicate(hints[name]) for name in names}


def _make_type_predicate(hint: Any) -> Callable[[Any], bool]:
    """Return a function that tests whether a value matches the type annotation `hint`."""
    if isinstance(hint, TypeAliasType):
        return _make_type_predicate(hint.__value__)
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin is np.ndarray:
        (dtype,) = get_args(arguments[1])
        return lambda value: isinstance(value, np.ndarray) and (dtype is Any or value.dtype == dtype)
    if origin is Literal:
        return lambda value: isinstance(value, str) and value in arguments
    if origin is UnionType:
        predicates = [_make_type_predicate(argument) for argument in arguments]
        return lambda value: any(predicate(value) for predicate in predicates)
    if origin is tuple:
        matches_item = _make_type_predicate(arguments[0])
        return lambda value: type(value) is tuple and all(map(matches_item, value))
    if origin is dict:
        matches_item = _make_type_predicate(arguments[1])
        return lambda value: type(value) is dict and all(map(matches_item, value.values()))
    if hint in (int, float):
        return lambda value: (type(value) is int and abs(value) < 2**63) or (isinstance(value, float) and hint is float)
    return lambda value: isinstance(value, hint)
