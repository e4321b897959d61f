"""Builders of deliberately malformed model files with valid checksums."""

import copy
import hashlib
import json
import math
import struct
from compression import zstd

import numpy as np

EDGE_CASE_VALUES = [
    *(None, True, -1, 0, 1, 2, 3, 10**6, 2**70, 0.5, -1e308, {"float": "nan"}, {"float": "inf"}),
    *("", "hard", "\ud800", "category", "datetime", "softmax", [], [[]], {"dict": {}}, {"tuple": []}),
]
DTYPES = ["|b1", "|u1", "<u2", "<i4", "<i8", "<f4", "<f8"]


def build_model_file(manifest, arrays=b"", version=1, declared_array_bytes=None):
    """Return a model file in the layout of docs/model-format.md."""
    manifest_json = json.dumps(manifest).encode()
    sizes = struct.pack("<QQ", len(manifest_json), declared_array_bytes or len(arrays))
    body = sizes + zstd.compress(manifest_json + arrays, 1)
    return b"\x89ENSMBL\n" + struct.pack("<I", version) + hashlib.sha256(body).digest() + body


def parse_model_file(file):
    """Return the manifest and the array bytes of a model file."""
    (json_size,) = struct.unpack_from("<Q", file, 44)
    content = zstd.decompress(file[60:])
    return json.loads(content[:json_size]), content[json_size:]


def generate_mutated_files(file, count, seed=0):
    """Yield copies of `file` with one mutation each: an array's element, dtype or shape, or a manifest value."""
    rng = np.random.default_rng(seed)
    original_manifest, original_arrays = parse_model_file(file)
    manifest_json = json.dumps(original_manifest)
    for _ in range(count):
        manifest = json.loads(manifest_json)
        arrays = bytearray(original_arrays)
        entry = _choose_random(rng, [entry for entry in manifest["arrays"] if math.prod(entry["shape"])])
        shape = entry["shape"]
        draw = rng.random()
        if draw < 0.4:
            _mutate_array_element(rng, np.ndarray(math.prod(shape), entry["type"], arrays, entry["offset"]))
        elif draw < 0.45:
            entry["type"] = _choose_random(rng, DTYPES)
        elif draw < 0.55:
            entry["shape"] = _choose_random(rng, [[], [0], [*shape, 1], shape[::-1], [shape[0] - 1, *shape[1:]]])
        else:
            _mutate_manifest_value(rng, manifest, manifest["objects" if draw < 0.75 else "document"])
        yield build_model_file(manifest, bytes(arrays))


def _choose_random(rng, options):
    return options[rng.integers(len(options))]


def _mutate_array_element(rng, array):
    """Flip one bit of a random element, or replace the element with an edge-case value."""
    index = rng.integers(len(array))
    if rng.random() < 0.6:
        element_bytes = array[index : index + 1].view(np.uint8)
        element_bytes[rng.integers(array.itemsize)] ^= 1 << rng.integers(8)
    elif array.dtype.kind == "f":
        array[index] = _choose_random(rng, [np.nan, np.inf, -np.inf, 0, -1, 1e38])
    else:
        array[index] = _choose_random(rng, [0, 1, 255, _choose_random(rng, array)])


def _mutate_manifest_value(rng, manifest, container):
    """Delete, duplicate or replace a value. A random descent selects it, so that long lists are not oversampled."""
    while True:
        key = _choose_random(rng, list(container) if isinstance(container, dict) else range(len(container)))
        value = container[key]
        if not value or not isinstance(value, dict | list) or rng.random() < 0.08:
            break
        container = value
    draw = rng.random()
    if draw < 0.15:
        del container[key]
    elif draw < 0.25 and isinstance(container, list):
        container.append(copy.deepcopy(value))
    elif key in ("array", "object"):
        container[key] = int(rng.integers(len(manifest[f"{key}s"])))
    else:
        container[key] = copy.deepcopy(_choose_random(rng, EDGE_CASE_VALUES))
