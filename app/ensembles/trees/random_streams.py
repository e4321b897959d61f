"""Counter-based random numbers: a pure function of a seed and a counter, so every thread draws the same values."""

from numba import int64, uint64

from ...arrays import Array
from ...jit.compilation import jit_entry_point, jit_inline
from ...jit.structs import as_pointer

# The constants of SplitMix64 (Steele, Lea and Flood), as signed integers.
_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_FIRST_MULTIPLIER = 0xBF58476D1CE4E5B9 - 2**64
_SECOND_MULTIPLIER = 0x94D049BB133111EB - 2**64


@jit_inline
def draw_bits(seed: int, counter: int) -> int:
    """Return 64 random bits, as an int64."""
    # Signed overflow is undefined in LLVM, whereas unsigned arithmetic wraps.
    bits = uint64(seed) + (uint64(counter) + uint64(1)) * uint64(_INCREMENT)
    bits = (bits ^ (bits >> uint64(30))) * uint64(_FIRST_MULTIPLIER)
    bits = (bits ^ (bits >> uint64(27))) * uint64(_SECOND_MULTIPLIER)
    return int(int64(bits ^ (bits >> uint64(31))))


@jit_inline
def draw_integer(seed: int, counter: int, stop: int) -> int:
    """Return a random integer in `range(stop)`. `stop` must be below 2**31."""
    return ((draw_bits(seed, counter) & 0xFFFFFFFF) * stop) >> 32


@jit_entry_point
def draw_counts(seed: int, sample_size: int, replace: bool, output: Array) -> None:
    """Draw `sample_size` indices of `output`, an int32 array of zeros, and write how often each was drawn."""
    counts = as_pointer(output, "int32")
    population_size = len(output)
    if replace:
        for draw_index in range(sample_size):
            counts[draw_integer(seed, draw_index, population_size)] += 1
    else:
        for max_index in range(population_size - sample_size, population_size):  # Floyd's algorithm
            index = draw_integer(seed, max_index, max_index + 1)
            counts[max_index if counts[index] else index] = 1
