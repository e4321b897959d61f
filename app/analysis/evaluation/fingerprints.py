"""Hashes of the training rows and groups, so that a later evaluation can detect them in any dataset and order."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import Array, BoolArray, FloatArray, IntArray
from ...ensembles.core.serializable import Serializable

_BLOCK_CELLS = 2**17  # small enough to stay in the CPU cache between passes
_MISSING_SENTINEL = np.float32(-3.3e38)


@dataclass(frozen=True, eq=False)
class Fingerprints(
    Serializable,
    tag="fingerprints",
    keys={"row_hashes": "hashes", "row_count": "rows", "match_probability": "chance", "group_hashes": "groups"},
):
    row_hashes: Array  # ascending and distinct
    row_count: int
    checksum: int  # of all rows, independent of their order
    match_probability: float  # that a new row equals a training row by chance, as with few low-cardinality columns
    group_hashes: Array | None = None  # of the group names, if the job had a `group`

    @classmethod
    def from_rows(
        cls, values: Array, target: FloatArray, groups: IntArray | None = None, group_names: Sequence[str] = ()
    ) -> Self:
        hashes = hash_rows(values, target)
        independent_hashes = hashes
        if groups is not None:  # equal rows within a group are not independent, so they are no evidence of chance
            independent_hashes = hashes[np.unique(hashes + groups.astype(np.uint64), return_index=True)[1]]
        distinct_hashes, counts = np.unique(independent_hashes, return_counts=True)
        match_probability = 1 - np.count_nonzero(counts == 1) / len(independent_hashes)
        group_hashes = _hash_names(group_names) if group_names else None
        return cls(distinct_hashes, len(hashes), int(hashes.sum()), match_probability, group_hashes)

    def match_rows(self, values: Array, target: FloatArray) -> tuple[BoolArray, bool]:
        """Return which rows equal a training row, (n_rows,), and whether significantly more do than by chance."""
        hashes = hash_rows(values, target)
        indices = np.searchsorted(self.row_hashes, hashes).clip(max=len(self.row_hashes) - 1)
        is_match = self.row_hashes[indices] == hashes
        variance = self.match_probability * (1 - self.match_probability) * (1 / len(hashes) + 2 / self.row_count)
        is_same_table = len(hashes) == self.row_count and int(hashes.sum()) == self.checksum
        return is_match, bool(is_same_table or is_match.mean() > self.match_probability + 3 * math.sqrt(variance))

    def match_groups(self, names: Sequence[str]) -> BoolArray:
        """Return whether each named group had training rows."""
        if self.group_hashes is None:
            return np.zeros(len(names), bool)
        return np.isin(_hash_names(names), self.group_hashes)


def _hash_names(names: Sequence[str]) -> Array:
    return np.frombuffer(b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names), "<u8")


def hash_rows(values: Array, target: FloatArray) -> Array:
    """Return a uint64 hash of each row of `values`, (n_rows, n_features), and its target.

    Numbers are rounded to float32, since saving a file again often changes their last digits.
    """
    multipliers = np.random.default_rng(0).integers(2**64, size=values.shape[1] + 1, dtype=np.uint64) | np.uint64(1)
    hashes = np.empty(len(values), np.uint64)
    block_size = max(1, _BLOCK_CELLS // len(multipliers))
    buffer = np.empty((len(multipliers), block_size), np.float32)
    for start in range(0, len(values), block_size):
        row_slice = slice(start, start + block_size)
        block = buffer[:, : len(target[row_slice])]
        with np.errstate(over="ignore"):
            block[:-1] = values[row_slice].T
            block[-1] = target[row_slice]
        block += 0  # turns -0.0 into 0.0
        np.fmax(block, _MISSING_SENTINEL, out=block)  # gives every NaN the same bits
        hashes[row_slice] = np.einsum("f,fr->r", multipliers, block.view(np.uint32), dtype=np.uint64)
    hashes ^= hashes >> np.uint64(32)  # nonlinear, so that the checksum depends on more than the column sums
    return hashes
