"""Tensors of the Open Inference Protocol, as JSON arrays or as binary data."""

import math
import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..json_types import Json
from ..tables.encoding.cell_parsers import ColumnCells
from ..tables.limits import MAX_COLUMNS, MAX_OBJECT_CELLS
from ..tables.names import quote_value
from .content_types import ELEMENT_DECODERS, get_content_type, split_fixed_width

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
# Elements are little-endian. BF16 is the upper half of an FP32, and each BYTES element has a 4-byte length prefix.
NUMPY_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("u1"),
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BF16": np.dtype("<u2"),
}
DATATYPES = (*NUMPY_DTYPES, "BYTES")
_MAX_LIST_ELEMENTS = 1000  # a longer list of floats is faster to encode as an array
_LENGTH_PREFIX = struct.Struct("<I")


class Tensor(NamedTuple):
    shape: list[int]  # at most two dimensions
    elements: ColumnCells  # in row-major order


def parse_tensors(inputs: Any, binary_data: memoryview) -> dict[str, Tensor]:
    """Return a request's `inputs` by name. `binary_data` is the concatenated content of the binary ones."""
    if type(inputs) is not list or not 0 < len(inputs) <= MAX_COLUMNS:
        raise InputError(f"`inputs` must be a list of 1 to {MAX_COLUMNS:,} tensors.")
    tensors: dict[str, Tensor] = {}
    offset = total_element_count = 0
    for raw_tensor in inputs:
        name = raw_tensor.get("name") if type(raw_tensor) is dict else None
        if type(name) is not str:
            raise InputError("Each input must be an object with a `name`, a `shape` and a `datatype`.")
        if name in tensors:
            raise make_tensor_error(name, "is duplicated")
        shape = _parse_shape(name, raw_tensor.get("shape"), raw_tensor)
        element_count = math.prod(shape)
        total_element_count += element_count
        if total_element_count > MAX_OBJECT_CELLS:
            raise make_tensor_error(name, f"exceeds the limit of {MAX_OBJECT_CELLS:,} elements per request")
        datatype = raw_tensor.get("datatype")
        if datatype not in DATATYPES:
            raise make_tensor_error(name, f"has `datatype` {quote_value(datatype)}. Choose from {', '.join(DATATYPES)}")
        byte_count = content_type = None
        if "parameters" in raw_tensor:
            parameters = parse_parameters(raw_tensor)
            if "binary_data_size" in parameters:
                byte_count = _parse_binary_size(name, raw_tensor)
            if datatype == "BYTES":
                content_type = get_content_type(parameters)
        if byte_count is None:
            data = raw_tensor.get("data")
            if content_type == "np":
                data = _unpack_numpy_bytes(name, data, element_count)
            elements = _parse_json_elements(name, data, shape, element_count)
        elif offset + byte_count > len(binary_data):
            raise make_tensor_error(
                name,
                f"has `binary_data_size` {byte_count:,}, but only {len(binary_data) - offset:,} bytes remain. "
                f"{JSON_LENGTH_HEADER} must be the length of the JSON that precedes the binary data",
            )
        else:
            elements = _parse_binary_elements(name, binary_data[offset : offset + byte_count], datatype, element_count)
            offset += byte_count
        if content_type and content_type in ELEMENT_DECODERS:
            elements = _decode_elements(name, elements, content_type)
        tensors[name] = Tensor(shape, elements)
    if offset < len(binary_data):
        raise InputError(f"The body has {len(binary_data) - offset:,} bytes more than its inputs' `binary_data_size`.")
    return tensors


def parse_parameters(parent: Json) -> Json:
    """Return the `parameters` of a request, input or output. Raise `InputError` for an unsupported extension."""
    if (parameters := parent.get("parameters")) is None:
        return {}
    if type(parameters) is not dict:
        raise InputError("`parameters` must be an object.")
    if "shared_memory_region" in parameters or "classification" in parameters:
        raise InputError("This server does not support the shared memory and classification extensions.")
    return parameters


def narrow_json_floats(inputs: list[Json], tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the JSON tensors of FP16 or FP32 as arrays of that type, where the conversion is lossless."""
    narrowed_tensors = {}
    for raw_tensor, (name, (shape, elements)) in zip(inputs, tensors.items(), strict=True):
        if raw_tensor["datatype"] not in ("FP16", "FP32") or "data" not in raw_tensor:
            continue
        if set(map(type, elements)) <= {float, np.float64, type(None)}:
            values = np.array(elements, np.float64)
            with np.errstate(over="ignore"):
                narrowed_values = values.astype(NUMPY_DTYPES[raw_tensor["datatype"]])
            if np.array_equal(narrowed_values, values, equal_nan=True):
                narrowed_tensors[name] = Tensor(shape, narrowed_values)
    return narrowed_tensors


def encode_length_prefixed(strings: Sequence[str]) -> list[bytes]:
    """Encode each string as an element of a binary BYTES tensor."""
    return [_LENGTH_PREFIX.pack(len(encoded)) + encoded for encoded in map(str.encode, strings)]


def make_tensor_error(name: str, description: str) -> InputError:
    """Return the error "The input `name` `description`."."""
    return InputError(f"The input {quote_value(name)} {description}.")


def _parse_shape(name: str, shape: Any, raw_tensor: Json) -> list[int]:
    if type(shape) is not list or len(shape) > 2:
        raise make_tensor_error(name, "needs a `shape` of one or two dimensions, such as [3, 1]")
    for size in shape:
        if type(size) is not int or size < 0:
            if inferred_shape := _infer_shape(shape, raw_tensor.get("data")):
                return inferred_shape
            raise make_tensor_error(name, f"has {quote_value(size)} in its `shape`, not a non-negative integer")
    return shape


def _infer_shape(shape: list[Any], data: Any) -> list[int] | None:
    """Replace a row count of -1, which MLServer accepts, with that of the JSON `data`. Return None for other shapes."""
    row_count, *row_shape = shape
    if row_count != -1 or type(data) is not list or any(type(size) is not int or size < 1 for size in row_shape):
        return None
    is_nested = bool(data) and type(data[0]) is list
    return [len(data) if is_nested else len(data) // math.prod(row_shape), *row_shape]


def _parse_binary_size(name: str, raw_tensor: Json) -> int | None:
    """Return the tensor's `binary_data_size` in bytes, or None if its elements are JSON."""
    if (byte_count := raw_tensor["parameters"]["binary_data_size"]) is None:
        return None
    if type(byte_count) is not int or byte_count < 0 or "data" in raw_tensor:
        raise make_tensor_error(name, "needs either `data` or a non-negative integer `binary_data_size`")
    return byte_count


def _parse_json_elements(name: str, data: Any, shape: list[int], element_count: int) -> ColumnCells:
    """Flatten `data` and check its length. The model's column rules parse the elements, regardless of datatype."""
    if type(data) is not list:
        if element_count != 1 or not isinstance(data, str | int | float):
            raise make_tensor_error(name, "needs its elements as a list in `data`")
        data = [data]  # MLServer accepts a single element without a list
    if len(shape) == 2 and data and type(data[0]) is list:
        if set(map(type, data)) != {list} or set(map(len, data)) != {shape[1]}:
            raise make_tensor_error(name, f"has shape {shape}, but not every row is a list of length {shape[1]}")
        data = list(chain.from_iterable(data))
    if len(data) != element_count:
        raise make_tensor_error(name, f"has {len(data):,} elements, but shape {shape} requires {element_count:,}")
    is_long_float_list = element_count > _MAX_LIST_ELEMENTS and set(map(type, data)) == {float}
    elements: ColumnCells = np.fromiter(data, np.float64, element_count) if is_long_float_list else data
    return elements


def _unpack_numpy_bytes(name: str, data: Any, element_count: int) -> Any:
    """Split `data` if it is one buffer, as MLServer's NumPy codec sends an array of fixed-width byte strings."""
    match data:
        case [str(payload)] if payload and element_count:
            try:
                return split_fixed_width(payload, element_count)
            except ValueError:
                description = f"has 1 element, which is not a buffer of {element_count:,} fixed-width UTF-8 strings"
                raise make_tensor_error(name, description) from None
    return data


def _decode_elements(name: str, elements: ColumnCells, content_type: str) -> list[Any]:
    """Decode the strings of a BYTES tensor by its `content_type`."""
    decode_element = ELEMENT_DECODERS[content_type]
    values: list[Any] = []
    try:
        for element in elements:
            values.append(decode_element(element) if type(element) is str else element)
    except ValueError:
        expected = "UTF-8 text in base64" if content_type == "base64" else "JSON"
        description = f"has `content_type` {content_type!r}, but element {len(values)} is not {expected}"
        raise make_tensor_error(name, description) from None
    return values


def _parse_binary_elements(name: str, content: memoryview, datatype: str, element_count: int) -> ColumnCells:
    if datatype == "BYTES":
        return _decode_length_prefixed(name, bytes(content), element_count)
    dtype = NUMPY_DTYPES[datatype]
    if len(content) != element_count * dtype.itemsize:
        requirement = f"{element_count:,} elements of {datatype} require {element_count * dtype.itemsize:,}"
        raise make_tensor_error(name, f"has {len(content):,} bytes, but {requirement}")
    elements = np.frombuffer(content, dtype)
    if datatype == "BF16":
        return (elements.astype(np.uint32) << 16).view(np.float32)
    return elements.astype(bool) if datatype == "BOOL" else elements


def _decode_length_prefixed(name: str, content: bytes, element_count: int) -> list[str]:
    """Decode the strings of a binary BYTES tensor."""
    strings = []
    end = 0
    unpack_length = _LENGTH_PREFIX.unpack_from
    try:
        for _ in range(element_count):
            start = end + 4
            end = start + unpack_length(content, end)[0]
            strings.append(content[start:end].decode())
    except struct.error:  # the content ends before a length prefix
        end = -1
    except UnicodeDecodeError:
        if end <= len(content):
            raise make_tensor_error(name, f"is not UTF-8 in element {len(strings)}") from None
    if end != len(content):
        raise make_tensor_error(name, f"must consist of {element_count:,} strings, each with a 4-byte length prefix")
    return strings
