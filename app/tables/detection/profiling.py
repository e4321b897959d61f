"""Summary statistics of a typed column."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ...arrays import FloatArray
from ..limits import MAX_CLASSES
from ..options import ColumnType
from ..parsing.categories import Label, format_label, to_json_number
from ..profile import HISTOGRAM_BINS, HISTOGRAM_ROWS, ColumnProfile, ColumnRule, LevelCount
from ..table import Column, StringArray, decode_value

_MAX_LISTED_CATEGORIES = 20
_MAX_FRACTIONAL_CLASSES = 20


def profile_numeric_column(
    name: str, column_type: ColumnType, rule: ColumnRule, column: Column, values: FloatArray
) -> tuple[ColumnProfile, list[Label] | None]:
    """Return the profile of a number or date column, and its labels if it could be a classification target."""
    is_missing = np.isnan(values)
    missing_count = int(np.count_nonzero(is_missing))
    values = values[~is_missing] if missing_count else values
    distinct_values = _find_distinct_values(column)
    distinct_count = None if distinct_values is None else len(distinct_values)
    profile = ColumnProfile(name=name, type=column_type, missing=missing_count, distinct=distinct_count, rule=rule)
    if len(values):
        minimum, maximum = float(values.min()), float(values.max())
        profile.min = decode_value(minimum, column, profile)
        profile.max = decode_value(maximum, column, profile)
        sample = _sample_values(values)[None]
        profile.histogram = _compute_histograms(sample, np.array([minimum]), np.array([maximum]))[0]
    if len(values) and column_type == "number":
        with np.errstate(all="ignore"):
            mean = float(values.mean())
        profile.mean = mean if math.isfinite(mean) else None
    if distinct_values is None or column_type != "number":
        return profile, None
    return profile, _make_labels(distinct_values.tolist(), rule)


def profile_number_matrix(
    names: list[str], rules: list[ColumnRule], values: FloatArray
) -> Iterator[tuple[ColumnProfile, list[Label] | None]]:
    """Yield the result of `profile_numeric_column` for each row of `values`, (n_columns, n_rows).

    `n_rows` is at most `MAX_CLASSES`. Each column has at least one value, and its sum is finite.
    """
    sorted_values = np.sort(values, axis=1)  # NaN is last
    is_missing = np.isnan(sorted_values)
    is_first = ~is_missing
    is_first[:, 1:] &= sorted_values[:, 1:] != sorted_values[:, :-1]
    all_distinct_values = iter(sorted_values[is_first].tolist())
    distinct_counts = is_first.sum(axis=1).tolist()
    missing_counts = is_missing.sum(axis=1).tolist()
    means = np.nanmean(values, axis=1).tolist()
    histograms = _compute_histograms(values, sorted_values[:, 0], np.nanmax(values, axis=1))
    for index, (name, rule) in enumerate(zip(names, rules, strict=True)):
        distinct_values = list(islice(all_distinct_values, distinct_counts[index]))
        profile = ColumnProfile(
            name=name,
            type="number",
            missing=missing_counts[index],
            distinct=distinct_counts[index],
            min=to_json_number(distinct_values[0]),
            max=to_json_number(distinct_values[-1]),
            mean=means[index],
            histogram=histograms[index],
            levels=[],
            rule=rule,
        )
        yield profile, _make_labels(distinct_values, rule)


def _make_labels(distinct_values: list[float], rule: ColumnRule) -> list[Label] | None:
    """Return a number column's class labels, or None if it has too many fractional values to be a target."""
    if len(distinct_values) > _MAX_FRACTIONAL_CLASSES and not all(map(float.is_integer, distinct_values)):
        return None
    labels: list[Label] = list(map(to_json_number, distinct_values))
    return list(map(format_label, labels)) if rule.quoted else labels


def _sample_values(values: FloatArray) -> FloatArray:
    """Return at most `HISTOGRAM_ROWS` random values. A strided sample could alias with an hourly or weekly period."""
    if len(values) <= HISTOGRAM_ROWS:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=HISTOGRAM_ROWS)]


def _compute_histograms(values: FloatArray, minima: FloatArray, maxima: FloatArray) -> list[list[float]]:
    """Return the fraction of each column's values in each of at most `HISTOGRAM_BINS` equal bins.

    `values` is (n_columns, n_rows), with NaN for missing values. `minima` and `maxima` are (n_columns,).
    """
    is_present = ~np.isnan(values)
    half_ranges = maxima / 2 - minima / 2  # the full range can overflow
    half_offsets = np.where(is_present, values / 2 - minima[:, None] / 2, 0)
    has_integer_bins = (half_ranges == 0) | ((half_ranges < 500) & ~(np.floor(values) < values).any(axis=1))
    half_widths = (half_ranges // (HISTOGRAM_BINS / 2) + 1) / 2  # so that all bins span as many integers
    bin_counts = np.where(has_integer_bins, half_ranges // half_widths + 1, HISTOGRAM_BINS).astype(np.intp)
    positions = half_offsets / np.where(has_integer_bins, half_widths, half_ranges)[:, None]
    positions *= np.where(has_integer_bins, 1, HISTOGRAM_BINS)[:, None]
    bin_indices = np.minimum(positions.astype(np.intp), bin_counts[:, None] - 1)
    bin_indices += np.arange(len(values))[:, None] * HISTOGRAM_BINS
    counts = np.bincount(bin_indices[is_present], minlength=len(values) * HISTOGRAM_BINS).reshape(len(values), -1)
    fractions = (counts / counts.sum(axis=1, keepdims=True)).round(5).tolist()
    return [histogram[:bin_count] for histogram, bin_count in zip(fractions, bin_counts.tolist(), strict=True)]


def _find_distinct_values(column: Column) -> FloatArray | None:
    """Return the sorted distinct values, or None if there are more than `MAX_CLASSES`."""
    row_count = len(column.packed_values)
    for prefix_length in sorted({min(2 * MAX_CLASSES, row_count), row_count}):  # a prefix usually avoids the full sort
        prefix = column.packed_values[:prefix_length]
        sorted_values = np.sort(prefix.astype(np.promote_types(prefix.dtype, np.int32)))  # NumPy sorts these fastest
        is_first = np.append(True, sorted_values[1:] != sorted_values[:-1])
        values = Column(sorted_values[is_first].astype(prefix.dtype), column.decimals).get_values()
        values = values[~np.isnan(values)]
        if len(values) > MAX_CLASSES:
            return None
    return values


def profile_category_column(
    name: str, column_type: ColumnType, rule: ColumnRule, column: Column
) -> tuple[ColumnProfile, list[Label] | None]:
    """Return the profile of a category or text column, and its labels if it could be a classification target."""
    codes = column.packed_values[column.packed_values >= 0]
    counts = np.bincount(codes, minlength=len(column.categories))
    missing_count = len(column.packed_values) - len(codes)
    distinct_count = int(np.count_nonzero(counts))
    profile = ColumnProfile(name=name, type=column_type, missing=missing_count, distinct=distinct_count, rule=rule)
    if isinstance(column.categories, StringArray):
        return profile, None
    top_codes = np.argsort(-counts, kind="stable")[:_MAX_LISTED_CATEGORIES].tolist()
    profile.levels = [LevelCount(value=column.categories[code], count=int(counts[code])) for code in top_codes]
    return profile, list(column.categories) if distinct_count <= MAX_CLASSES else None
