"""Validation of JSON rows that are lists of values, shared by uploads and prediction requests."""

from collections.abc import Sequence, Sized

from ...errors import ErrorDetail, InputError
from ..names import format_count


def check_row_lengths(rows: Sequence[Sized], column_count: int, field: str | None = None) -> None:
    """Raise `InputError` for the first row that does not have `column_count` values. `field` is the path of `rows`."""
    if set(map(len, rows)) - {column_count}:
        row_index = next(index for index, row in enumerate(rows) if len(row) != column_count)
        message = f"Row {row_index} has {format_count(len(rows[row_index]), 'value')}, but should have {column_count}."
        raise InputError(ErrorDetail(message, field=field, row=row_index))
