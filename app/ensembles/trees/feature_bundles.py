"""Bundle features with few bins into one byte, so that a row updates one histogram bin for all of them.

A bundle's byte is a mixed-radix number with one digit per feature. Its histogram is the joint histogram, and a
feature's histogram is the marginal over the other digits.
"""

from collections import deque

import numpy as np

from ...arrays import ByteArray, IntArray
from ...jit.compilation import jit_inline
from ...jit.structs import Int64Pointer, PairPointer, Struct, UInt8Pointer, as_pointer, make_pair
from .binning import MAX_BINS, to_row_major

MIN_ROWS_PER_BIN = 128  # below this, computing the marginals costs more than bundling saves
MIN_COLUMN_REDUCTION = 0.15  # as a fraction of the features


class FeatureBundles(Struct):
    bundle_count: int
    row_major_bins: UInt8Pointer  # (n_rows, row_stride)
    row_stride: int
    bin_counts: Int64Pointer  # (n_bundles,)
    # The rest are (n_features,). A feature adds (bin - min_bin) * multiplier to its bundle's byte.
    bundle_indices: Int64Pointer
    min_bins: Int64Pointer
    radixes: Int64Pointer
    multipliers: Int64Pointer


def make_bundles(
    column_major_bins: ByteArray, row_major_bins: ByteArray, bin_counts: IntArray, thread_count: int
) -> FeatureBundles:
    """Bundle the features. If that saves too few columns, each feature is a bundle and no bins are copied."""
    feature_count, row_count = column_major_bins.shape
    bundles = FeatureBundles(
        bundle_count=feature_count,
        row_major_bins=row_major_bins,
        row_stride=row_major_bins.shape[1],
        bin_counts=bin_counts,
        bundle_indices=np.arange(feature_count),
        min_bins=np.zeros_like(bin_counts),
        radixes=bin_counts,
        multipliers=np.ones_like(bin_counts),
    )
    max_bundle_bins = min(MAX_BINS, row_count // MIN_ROWS_PER_BIN)
    small_features = np.flatnonzero(2 * (bin_counts - 2) <= max_bundle_bins)
    if len(small_features) <= 1:
        return bundles
    min_bins, radixes = np.zeros_like(bin_counts), bin_counts.copy()
    for feature in small_features:
        min_bins[feature] = column_major_bins[feature].min()
        radixes[feature] = column_major_bins[feature].max() - min_bins[feature] + 1
    bundle_bin_counts, bundle_indices, multipliers = _assign_bundles(radixes, max_bundle_bins)
    if len(bundle_bin_counts) > (1 - MIN_COLUMN_REDUCTION) * feature_count:
        return bundles
    bundled_columns = np.zeros((len(bundle_bin_counts), row_count), np.uint8)
    for feature in np.flatnonzero(radixes > 1):
        digits = column_major_bins[feature] - int(min_bins[feature])
        bundled_columns[bundle_indices[feature]] += digits * int(multipliers[feature])
    bundled_rows = to_row_major(bundled_columns, thread_count)
    bundles.set_fields(bundle_count=len(bundle_bin_counts), bin_counts=bundle_bin_counts)
    bundles.set_fields(row_major_bins=bundled_rows, row_stride=bundled_rows.shape[1])
    bundles.set_fields(bundle_indices=bundle_indices, min_bins=min_bins, radixes=radixes, multipliers=multipliers)
    return bundles


def _assign_bundles(radixes: IntArray, max_bundle_bins: int) -> tuple[IntArray, IntArray, IntArray]:
    """Return the bin count of each bundle, and the bundle index and multiplier of each feature.

    Each bundle starts with the remaining feature of the largest radix, and is filled with those of the smallest.
    """
    remaining_features = deque(np.argsort(radixes, kind="stable"))
    bundle_indices, multipliers = np.empty_like(radixes), np.ones_like(radixes)
    bin_counts: list[int] = []
    while remaining_features:
        feature = remaining_features.pop()
        bundle_indices[feature] = len(bin_counts)
        bin_count = radixes[feature]
        while remaining_features and bin_count * radixes[remaining_features[0]] <= max_bundle_bins:
            feature = remaining_features.popleft()
            bundle_indices[feature] = len(bin_counts)
            multipliers[feature] = bin_count
            bin_count *= radixes[feature]
        bin_counts.append(bin_count)
    return np.array(bin_counts), bundle_indices, multipliers


@jit_inline
def unbundle_histogram(
    bundles: FeatureBundles, feature: int, joint_histogram: PairPointer, output: PairPointer
) -> None:
    """Add a feature's marginal of its bundle's `joint_histogram` to `output`."""
    bin_count = bundles.bin_counts[bundles.bundle_indices[feature]]
    radix, multiplier = bundles.radixes[feature], bundles.multipliers[feature]
    marginal = output + bundles.min_bins[feature]
    if bin_count == radix:
        marginal_words, joint_words = as_pointer(marginal, "int64"), as_pointer(joint_histogram, "int64")
        for index in range(2 * radix):
            marginal_words[index] += joint_words[index]
        return
    for digit in range(radix):
        digit_sum = make_pair(0, 0)
        for start in range(digit * multiplier, bin_count, radix * multiplier):
            for bin_index in range(start, start + multiplier):
                digit_sum += joint_histogram[bin_index]
        marginal[digit] += digit_sum
