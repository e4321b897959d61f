"""The model file: a checksummed header, then JSON and arrays in one zstandard frame. See docs/model-format.md."""

import dataclasses
import hashlib
import inspect
import io
import json
import math
import pkgutil
import struct
from annotationlib import Format
from compression import zstd
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ...arrays import Array, ByteArray
from .. import learners
from ..core.serializable import ModelFormatError, Serializable, check_condition

FORMAT_VERSION = 2  # a superset of format 1: the added fields have defaults
MAGIC = b"\x89ENSMBL\n"
MAX_MODEL_BYTES = 2**36
MAX_MANIFEST_BYTES = 2**28  # parsed JSON needs many times this much memory
_MAX_JSON_DEPTH = 200
_MAX_DIMENSIONS = 8
_HEADER = struct.Struct("<8sI32s")  # magic, format, SHA-256 of the rest of the file
_SIZES = struct.Struct("<QQ")  # bytes of JSON and of arrays, before compression
_ALIGNMENT = 64
_READ_BYTES = 2**20  # `ZstdFile.readinto` allocates a temporary of the requested size
_DTYPES = {"|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8"}


def dump_document(document: dict[str, Any], thread_count: int = 1) -> bytes:
    """Serialize JSON values, tuples, arrays and `Serializable` objects. The bytes do not depend on `thread_count`."""
    writer = _ManifestWriter()
    root = writer.encode_value(document)
    manifest = {"arrays": writer.array_entries, "objects": writer.object_entries, "document": root}
    manifest_json = json.dumps(manifest, separators=(",", ":"), allow_nan=False).encode()

    file = io.BytesIO()
    file.write(bytes(_HEADER.size) + _SIZES.pack(len(manifest_json), writer.array_bytes))
    options: dict[int, int] = {
        zstd.CompressionParameter.compression_level: 1,
        zstd.CompressionParameter.nb_workers: thread_count,
    }
    with zstd.ZstdFile(file, "w", options=options) as frame:
        frame.write(manifest_json)
        for array in writer.arrays:
            frame.write(array.reshape(-1).view(np.uint8).data)
            frame.write(bytes(-array.nbytes % _ALIGNMENT))
    with file.getbuffer() as file_buffer:
        _HEADER.pack_into(file_buffer, 0, MAGIC, FORMAT_VERSION, hashlib.sha256(file_buffer[_HEADER.size :]).digest())
    return file.getvalue()


def load_document(file: bytes | memoryview, max_bytes: int = MAX_MODEL_BYTES) -> dict[str, Any]:
    """Return the document that was dumped, with shared objects and arrays shared again. Raises `ModelFormatError`.

    Only the layout is checked. An untrusted model must pass `check_model` before it predicts.
    """
    has_header = len(file) >= _HEADER.size + _SIZES.size and file[: len(MAGIC)] == MAGIC
    check_condition(has_header, "it is not an Ensemblery model file")
    _, version, checksum = _HEADER.unpack_from(file)
    check_condition(
        1 <= version <= FORMAT_VERSION, f"it has format {version}, and this release reads formats 1 to {FORMAT_VERSION}"
    )
    body = memoryview(file)[_HEADER.size :]
    check_condition(hashlib.sha256(body).digest() == checksum, "it is corrupt or truncated: checksum mismatch")
    json_size, array_size = _SIZES.unpack_from(body)
    total_size = json_size + array_size
    check_condition(total_size <= max_bytes, f"it needs {total_size:,} bytes, and the limit is {max_bytes:,}")
    check_condition(json_size <= MAX_MANIFEST_BYTES, f"its manifest exceeds the limit of {MAX_MANIFEST_BYTES:,} bytes")
    with zstd.ZstdFile(io.BytesIO(body[_SIZES.size :])) as frame:
        manifest_json = _read_aligned(frame, json_size).tobytes()
        buffer = _read_aligned(frame, array_size)
    try:
        manifest = json.loads(manifest_json)
    except (ValueError, RecursionError) as error:
        raise ModelFormatError(f"its manifest is not valid JSON: {error}") from error
    match manifest:
        case {"arrays": list(arrays), "objects": list(objects), "document": {"dict": _} as root}:
            return dict(_ManifestReader(arrays, objects, buffer).decode_value(root))
    raise ModelFormatError("its manifest must have `arrays`, `objects` and `document`")


class _ManifestWriter:
    """Encodes values as JSON. Every JSON object is a type marker, so that user keys cannot collide with markers."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.array_entries: list[dict[str, Any]] = []
        self.object_entries: list[dict[str, Any]] = []
        self.array_bytes = 0
        self._markers: dict[int, tuple[Any, dict[str, int]]] = {}  # keeps each value alive, so its id is unique

    def encode_value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, list):
            return [self.encode_value(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": [self.encode_value(item) for item in value]}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.encode_value(item) for key, item in value.items()}}
        if id(value) not in self._markers:
            marker = self._add_array(value) if isinstance(value, np.ndarray) else self._add_object(value)
            self._markers[id(value)] = value, marker
        return self._markers[id(value)][1]

    def _add_array(self, array: Array) -> dict[str, int]:
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        if array.dtype.str not in _DTYPES:
            raise TypeError(f"A model file cannot hold an array of {array.dtype}.")
        self.arrays.append(array)
        self.array_entries.append({"type": array.dtype.str, "shape": array.shape, "offset": self.array_bytes})
        self.array_bytes += array.nbytes + -array.nbytes % _ALIGNMENT
        return {"array": len(self.arrays) - 1}

    def _add_object(self, value: Any) -> dict[str, int]:
        if not isinstance(value, Serializable) or not dataclasses.is_dataclass(value):
            raise TypeError(f"A model file cannot hold this {type(value).__name__}.")
        names = [field.name for field in dataclasses.fields(value) if field.init]
        fields = {value.get_stored_key(name): self.encode_value(getattr(value, name)) for name in names}
        self.object_entries.append({"tag": value.tag, "fields": fields})
        return {"object": len(self.object_entries) - 1}


class _ManifestReader:
    """Decodes a manifest. An object can reference only earlier objects, so a file cannot contain a cycle."""

    def __init__(self, array_entries: list[Any], object_entries: list[Any], buffer: ByteArray) -> None:
        self.arrays = [_make_array_view(entry, buffer) for entry in array_entries]
        check_condition(sum(array.nbytes for array in self.arrays) <= len(buffer), "its arrays overlap")
        self.objects: list[Serializable] = []
        for entry in object_entries:
            self.objects.append(self._decode_object(entry))

    def _decode_object(self, entry: Any) -> Serializable:
        match entry:
            case {"tag": str(tag), "fields": dict(fields)}:
                stored_class = _get_class_by_tag(tag)
                required_keys, field_names = _get_stored_fields(tag)
                has_valid_keys = required_keys <= fields.keys() <= field_names.keys()
                check_condition(has_valid_keys, f"a {tag!r} object has missing or unknown fields")
                return stored_class(**{field_names[key]: self.decode_value(value) for key, value in fields.items()})
        raise ModelFormatError("an object must have a `tag` and `fields`")

    def decode_value(self, value: Any, depth: int = 0) -> Any:
        if not isinstance(value, list | dict):
            return value
        check_condition(depth <= _MAX_JSON_DEPTH, "its manifest is nested too deeply")
        match value:
            case list():
                return [self.decode_value(item, depth + 1) for item in value]
            case {"dict": dict(items)}:
                return {key: self.decode_value(item, depth + 1) for key, item in items.items()}
            case {"tuple": list(items)}:
                return tuple(self.decode_value(item, depth + 1) for item in items)
            case {"array": int(index)} if 0 <= index < len(self.arrays):
                return self.arrays[index]
            case {"object": int(index)} if 0 <= index < len(self.objects):
                return self.objects[index]
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
        raise ModelFormatError("a value has an unknown marker or an index out of range")


def _make_array_view(entry: Any, buffer: ByteArray) -> Array:
    match entry:
        case {"type": str(dtype), "shape": list(shape), "offset": int(offset)} if (
            dtype in _DTYPES and _is_valid_shape(shape) and offset >= 0 and offset % _ALIGNMENT == 0
        ):
            end = offset + math.prod(shape) * np.dtype(dtype).itemsize
            check_condition(end <= len(buffer), "an array extends past the end of the file")
            return buffer[offset:end].view(dtype).reshape(shape)
    raise ModelFormatError("an array has an invalid `type`, `shape` or `offset`")


def _is_valid_shape(shape: list[Any]) -> bool:
    has_valid_sizes = len(shape) <= _MAX_DIMENSIONS and all(type(size) is int and size >= 0 for size in shape)
    return has_valid_sizes and math.prod(size or 1 for size in shape) <= MAX_MODEL_BYTES


@cache
def _get_stored_fields(tag: str) -> tuple[set[str], dict[str, str]]:
    """Return the keys that a file must have, and the field name for each allowed key."""
    stored_class = _get_class_by_tag(tag)
    parameters = inspect.signature(stored_class, annotation_format=Format.STRING).parameters
    field_names = {stored_class.get_stored_key(name): name for name in parameters}
    required_keys = {key for key, name in field_names.items() if parameters[name].default is inspect.Parameter.empty}
    return required_keys, field_names


def _read_aligned(frame: zstd.ZstdFile, size: int) -> ByteArray:
    """Read `size` bytes into a SIMD-aligned, writable buffer. Numba would recompile for read-only arrays."""
    allocation = np.empty(size + _ALIGNMENT, np.uint8)
    buffer = allocation[-allocation.ctypes.data % _ALIGNMENT :][:size]
    position = 0
    while position < size:
        try:
            byte_count = frame.readinto(buffer[position : position + _READ_BYTES].data)
        except (zstd.ZstdError, EOFError) as error:
            raise ModelFormatError(f"it cannot be decompressed: {error}") from error
        check_condition(byte_count, "it contains fewer bytes than its header declares")
        position += byte_count
    return buffer


def _get_class_by_tag(tag: str) -> type[Serializable]:
    if tag not in Serializable.classes_by_tag:
        _import_learners()
    check_condition(
        tag in Serializable.classes_by_tag, f"it contains the tag {tag!r}, which this release does not support"
    )
    return Serializable.classes_by_tag[tag]


@cache
def _import_learners() -> None:
    """Register all model classes by importing every learner. Learners import scikit-learn only when they fit."""
    import_module("..solvers.recalibration", __package__)  # calibrators that are fitted after training
    for module in pkgutil.iter_modules(learners.__path__):
        import_module(f"{learners.__name__}.{module.name}")
