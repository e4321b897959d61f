"""Detection of inputs that lie far outside the range of the training rows."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...arrays import Array, BoolArray, FloatArray
from ...errors import WarningDetail
from ..names import format_count, quote_value

# The margin beyond each end of the range, as a multiple of the range's width.
MIN_MARGIN_FACTOR = 2
MAX_MARGIN_FACTOR = 10
MIN_RELATIVE_MARGIN = 0.1  # of the bound's magnitude, so that later years and timestamps pass
DATE_MARGIN_DAYS = 36_525  # a century: only placeholders such as 9999-12-31 exceed it
_MAX_LISTED_ROWS = 5
_MAX_COLUMNS_PER_ROW = 5


@dataclass(frozen=True, eq=False)
class InputRanges:
    """The training range of each feature, and the limits beyond which a value is reported."""

    column_names: list[str]  # for each feature
    is_date: BoolArray  # (n_features,): the feature is a number of days since 1970
    bounds: FloatArray  # (2, n_features): the minimum and maximum in training
    lower_limits: FloatArray  # (n_features,)
    upper_limits: FloatArray  # (n_features,)

    @classmethod
    def from_sample(cls, column_names: list[str], kinds: list[str], bounds: FloatArray, sample: Array) -> Self:
        """Derive the limits from `bounds` and from `sample`, (n_rows, n_features), which gives the quantiles.

        Each of `kinds` is "number", "time" for the days of a date, or any other string for a feature without limits.
        The margin grows with the weight of the tail: the distance from the median to the bound, divided by that
        from the median to the outermost decile.
        """
        value_counts = np.count_nonzero(~np.isnan(sample), axis=0)
        ranks = (np.array([[0.1], [0.5], [0.9]]) * np.maximum(value_counts - 1, 0)).round().astype(np.int64)
        quantiles = np.take_along_axis(np.sort(sample, axis=0), ranks, axis=0)
        with np.errstate(all="ignore"):
            tail_ratios = np.abs((bounds - quantiles[1]) / (quantiles[::2] - quantiles[1]))
            factors = np.fmin(np.fmax(tail_ratios, MIN_MARGIN_FACTOR), MAX_MARGIN_FACTOR)
            margins = np.maximum(factors * (bounds[1] - bounds[0]), MIN_RELATIVE_MARGIN * np.abs(bounds))
            is_date = np.equal(kinds, "time")
            margins[:, is_date] = DATE_MARGIN_DAYS
            margins[:, ~is_date & np.not_equal(kinds, "number")] = np.inf
            return cls(column_names, is_date, bounds, bounds[0] - margins[0], bounds[1] + margins[1])

    def find_outliers(self, values: Array) -> BoolArray | None:
        """Return which of `values`, (n_rows, n_features), are beyond the limits, or None if none is."""
        is_outlier: BoolArray = (values < self.lower_limits) | (values > self.upper_limits)
        return is_outlier if np.count_nonzero(is_outlier) else None

    def get_warnings(self, values: Array) -> list[WarningDetail]:
        """Return one `out_of_range` warning for each column of `values` that has an outlier."""
        if self.find_outliers(values) is None:
            return []
        report = OutlierReport(self)
        report.add_rows(values)
        return report.get_warnings()

    def describe_rows(self, values: Array) -> list[str | None] | None:
        """Return a warning text or None for each row, or None if no row has an outlier."""
        if (is_outlier := self.find_outliers(values)) is None:
            return None
        texts: list[str | None] = [None] * len(values)
        for row in np.flatnonzero(is_outlier.any(axis=1)).tolist():
            features = np.flatnonzero(is_outlier[row])[:_MAX_COLUMNS_PER_ROW].tolist()
            parts = (f"column {self.describe_outlier(feature, values[row, feature])}" for feature in features)
            texts[row] = f"out_of_range: {', and '.join(parts)}"
        return texts

    def describe_outlier(self, feature: int, value: float) -> str:
        """Return a clause that names the column, the value and the training range."""
        format_value = _format_date if self.is_date[feature] else _format_number
        minimum, maximum = map(format_value, self.bounds[:, feature])
        name = quote_value(self.column_names[feature])
        return f"{name}: {format_value(value)} is far outside the training range of {minimum} to {maximum}"


@dataclass
class _ColumnOutliers:
    first_value: float
    first_rows: list[int] = field(default_factory=list)
    row_count: int = 0


class OutlierReport:
    """Collects the outliers of consecutive blocks of one table."""

    def __init__(self, ranges: InputRanges) -> None:
        self._ranges = ranges
        self._by_feature: dict[int, _ColumnOutliers] = {}
        self._row_count = 0

    def add_rows(self, values: Array) -> None:
        """Record the outliers of the next block, (n_rows, n_features)."""
        if (is_outlier := self._ranges.find_outliers(values)) is not None:
            for feature in np.flatnonzero(is_outlier.any(axis=0)).tolist():
                rows = np.flatnonzero(is_outlier[:, feature])
                outliers = self._by_feature.setdefault(feature, _ColumnOutliers(values[rows[0], feature]))
                outliers.first_rows += (rows[: _MAX_LISTED_ROWS - len(outliers.first_rows)] + self._row_count).tolist()
                outliers.row_count += len(rows)
        self._row_count += len(values)

    def get_warnings(self) -> list[WarningDetail]:
        warnings = []
        for feature, outliers in sorted(self._by_feature.items()):
            first_row, *other_rows = outliers.first_rows
            outlier = self._ranges.describe_outlier(feature, outliers.first_value)
            message = f"Row {first_row}, column {outlier}, so the prediction is unreliable."
            if other_rows:
                row_list = ", ".join(map(str, other_rows)) + ", ..." * (outliers.row_count > _MAX_LISTED_ROWS)
                message += f" This also applies to {format_count(outliers.row_count - 1, 'other row')} ({row_list})."
            warnings.append(WarningDetail("out_of_range", message, self._ranges.column_names[feature]))
        return warnings


def _format_number(value: float) -> str:
    return f"{value:,.12g}"


def _format_date(days: float) -> str:
    return str(np.datetime64(int(days // 1), "D"))
