"""Parsing of a column of dates: a vectorized cast for ISO 8601, or else `parse_datetime` on each distinct cell."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import FloatArray
from .cells import (
    Cells,
    ParsedColumn,
    cast_plain_cells,
    factorize_cells,
    is_text,
    is_text_sample,
    sample_cells,
    to_float_array,
)
from .dates import DateOrder, ParsedDatetime, parse_datetime
from .missing import is_missing
from .number_columns import parse_number_column
from .numeric_dates import DateEncoding, decode_date_array
from .units import ColumnUnit

_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_TWO_DIGIT_YEAR = re.compile(r"\s*\d\d?[-/. ]+(\d\d?|[^\W\d]+)[-/., ]+\d\d(?!\d)")


def parse_date_column(
    cells: Cells, preferred_order: DateOrder | None, has_date: bool | None = None
) -> ParsedColumn[DateOrder] | None:
    """Parse `cells` to seconds since 1970, as dates if `has_date` is true and as times of day if it is false.

    If `has_date` is None, detect it, and return None for a text column.
    """
    if is_text(cells):
        sample = sample_cells(cells)
        if has_date is None and is_text_sample(sample, parse_datetime):
            return None
        cells = pc.utf8_trim_whitespace(cells)
        if has_date is not False:
            parsed = _parse_iso_dates(cells)
            if not parsed and any(":" in text for text in sample):
                parsed = _parse_date_and_time_separately(cells, preferred_order)
            if parsed:
                return parsed
    return _parse_distinct_dates(cells.cast(pa.string()), preferred_order, has_date)


def parse_numeric_date_column(
    cells: Cells, preferred_order: DateOrder | None, encoding: DateEncoding
) -> ParsedColumn[DateOrder]:
    """Parse `cells` to seconds since 1970: numbers by `encoding`, and other cells as text. Zero is missing."""
    numbers = parse_number_column(cells, ColumnUnit())
    assert numbers
    number_values = numbers.get_values(numbers.detected_format)
    seconds = decode_date_array(number_values, encoding)
    text_rows = np.union1d(numbers.invalid_rows, np.flatnonzero(np.isnan(seconds) & (np.abs(number_values) > 0)))
    dates = _parse_distinct_dates(cells.take(text_rows).cast(pa.string()), preferred_order, has_date=True)

    def get_values(order: DateOrder | None) -> FloatArray:
        values = seconds.copy()
        values[text_rows] = dates.get_values(order)
        return values

    return replace(
        dates,
        get_values=get_values,
        valid_count=dates.valid_count + int(np.count_nonzero(~np.isnan(seconds))),
        invalid_rows=text_rows[dates.invalid_rows],
        ambiguous_row=int(text_rows[dates.ambiguous_row]) if dates.candidate_formats else 0,
        rule_fields=dates.rule_fields | {"date_encoding": encoding},
    )


def _parse_iso_dates(cells: Cells) -> ParsedColumn[DateOrder] | None:
    timestamps = cast_plain_cells(cells, pa.timestamp("us")) or cast_plain_cells(cells, pa.timestamp("us", "UTC"))
    if timestamps is None:
        return None
    seconds = to_float_array(timestamps.cast(pa.int64()).cast(pa.float64(), safe=False)) / 1e6
    rule_fields = {"has_date": True, "zoned": timestamps.type.tz is not None}
    return ParsedColumn(lambda _: seconds, len(timestamps) - timestamps.null_count, rule_fields=rule_fields)


def _parse_date_and_time_separately(cells: Cells, preferred_order: DateOrder | None) -> ParsedColumn[DateOrder] | None:
    """Split cells such as `3/25/2024 14:30` at the first space, or return None if a part is invalid.

    A million timestamps have only a few thousand distinct dates and times of day.
    """
    parts = pc.split_pattern(pc.binary_join_element_wise(cells, "", " "), " ", max_splits=1)
    dates = _parse_distinct_dates(pc.list_element(parts, 0), preferred_order, has_date=True)
    if len(dates.invalid_rows) or dates.rule_fields["zoned"]:
        return None
    times = _parse_distinct_dates(pc.list_element(parts, 1), None, has_date=False)
    seconds_of_day = times.get_values(None)
    if len(times.invalid_rows) or (np.isnan(dates.get_values(None)) & ~np.isnan(seconds_of_day)).any():
        return None
    return replace(
        dates,
        get_values=lambda order: dates.get_values(order) + np.nan_to_num(seconds_of_day),
        rule_fields=times.rule_fields | {"has_date": True},
        warning_messages=dates.warning_messages | times.warning_messages,
    )


def _parse_distinct_dates(
    cells: Cells, preferred_order: DateOrder | None, has_date: bool | None
) -> ParsedColumn[DateOrder]:
    text_array, codes = factorize_cells(cells)
    texts = text_array.to_pylist()
    counts = np.bincount(codes, minlength=len(texts)).tolist()
    dates = {code: date for code, text in enumerate(texts) if (date := parse_datetime(text))}
    if has_date is None:  # decided by majority
        has_date = sum(counts[code] * (-1 if date.is_time_only else 1) for code, date in dates.items()) >= 0
    dates = {code: date for code, date in dates.items() if date.is_time_only != has_date}

    order_dependent = {code: date for code, date in dates.items() if None not in date.seconds_by_order}
    is_ymd_plausible = preferred_order == "ymd" or all("-" in texts[code][:3] for code in order_dependent)
    orders = _find_best_orders(order_dependent, counts, is_ymd_plausible)
    dates = {code: date for code, date in dates.items() if not orders or date.get_seconds(orders[0]) is not None}
    is_invalid = np.array([code not in dates and not is_missing(text) for code, text in enumerate(texts)], bool)

    def get_values(order: DateOrder | None) -> FloatArray:
        order = order if order in orders else next(iter(orders), None)
        seconds = np.full(len(texts), np.nan)
        seconds[list(dates)] = [date.get_seconds(order) for date in dates.values()]
        return np.asarray(seconds[codes])

    parsed = ParsedColumn[DateOrder](get_values, sum(counts[code] for code in dates), np.flatnonzero(is_invalid[codes]))
    timezone_flags = {date.has_timezone for date in dates.values()}
    parsed.rule_fields = {"has_date": has_date, "zoned": True in timezone_flags}
    ambiguous_codes = (code for code, date in order_dependent.items() if len(set(map(date.get_seconds, orders))) > 1)
    if len(orders) == 1:
        parsed.detected_format = orders[0]
    elif (ambiguous_code := next(ambiguous_codes, None)) is not None:
        parsed.candidate_formats = tuple(orders)
        parsed.ambiguous_row = int(np.argmax(codes == ambiguous_code))
    if len(timezone_flags) == 2:
        parsed.warning_messages["mixed_time_zones"] = "lacks a time zone in some cells, which were read as UTC."
    if dates and _TWO_DIGIT_YEAR.match(texts[next(iter(dates))]):
        parsed.warning_messages["short_years"] = "has two-digit years, which were read as 1950 to 2049."
    return parsed


def _find_best_orders(dates: dict[int, ParsedDatetime], counts: list[int], is_ymd_plausible: bool) -> list[DateOrder]:
    """Return the orders that are valid for the most cells, or only the first if the cells contradict each other."""
    if not dates:
        return []
    valid_counts = {
        order: sum(counts[code] for code, date in dates.items() if order in date.seconds_by_order) for order in _ORDERS
    }
    max_count = max(valid_counts.values())
    orders = [order for order in _ORDERS if valid_counts[order] == max_count]
    if len(orders) > 1 and "ymd" in orders and not is_ymd_plausible:
        orders.remove("ymd")  # 25/03/24 is valid in that order, but rarely means 2025
    return orders if max_count == sum(counts[code] for code in dates) else orders[:1]
