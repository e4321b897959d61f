"""Multithreaded processing of a table's columns. NumPy and Arrow release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from ..errors import ErrorDetail, InputError
from ..resource_limits import count_available_threads

# Capped, because each thread holds several blocks or one column in memory.
THREAD_COUNT = min(8, count_available_threads())
MIN_PARALLEL_ROWS = 20_000
_MAX_CONCURRENT_CELLS = 2**24  # a column in progress needs several times its size


def process_columns[T](process: Callable[[T], None], columns: Iterable[T], row_count: int) -> None:
    """Call `process` on every column, then raise one `InputError` with the errors of all columns."""

    def collect_errors(column: T) -> list[ErrorDetail]:
        try:
            process(column)
        except InputError as error:
            return error.faults
        return []

    thread_count = min(THREAD_COUNT, max(2, _MAX_CONCURRENT_CELLS // max(1, row_count)))
    with ThreadPoolExecutor(thread_count) as pool:
        results = pool.map(collect_errors, columns) if row_count >= MIN_PARALLEL_ROWS else map(collect_errors, columns)
        errors = [error for column_errors in results for error in column_errors]
    if errors:
        raise InputError(*errors)
