"""Array type aliases. Model validation reads the dtype from these annotations, so they do not use `NDArray`."""

from typing import Any

import numpy as np

type FloatArray = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
type IntArray = np.ndarray[tuple[Any, ...], np.dtype[np.int64]]
type ByteArray = np.ndarray[tuple[Any, ...], np.dtype[np.uint8]]
type BoolArray = np.ndarray[tuple[Any, ...], np.dtype[np.bool_]]
type Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
