"""Terminal output. Names, labels and messages are untrusted, so `format_value` escapes all of them."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import accumulate
from typing import Any

from rich.cells import cell_len, set_cell_size

# C0 and C1 controls, Unicode line separators and bidirectional overrides.
_CONTROL_CODES = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROL_CODES}
COLUMN_SEPARATOR = "  "
MAX_CELL_WIDTH = 40


def format_value(value: object) -> str:
    """Format `value` as a single line, with control characters escaped."""
    if value is None:
        return "-"
    if isinstance(value, bool | dict):
        return json.dumps(value)
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value)) or "-"
    encoding = sys.stdout.encoding or "utf-8"
    return str(value).translate(_ESCAPES).encode(encoding, "backslashreplace").decode(encoding)


def truncate_list(values: Sequence[object], max_count: int, total_count: int | None = None) -> list[object]:
    """Return the first `max_count` values, followed by "N more" if `total_count` (default: all values) exceeds it."""
    omitted_count = (total_count or len(values)) - max_count
    return [*values[:max_count], f"{omitted_count:,} more"] if omitted_count > 0 else list(values)


def format_local_time(iso_timestamp: str | None) -> str | None:
    return iso_timestamp and f"{datetime.fromisoformat(iso_timestamp).astimezone():%Y-%m-%d %H:%M}"


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_result[T](result: T, as_json: bool, print_text: Callable[[T], None]) -> None:
    (print_json if as_json else print_text)(result)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. In a terminal, truncate long cells and omit the columns that exceed its width."""
    rows = list(rows)
    is_terminal = sys.stdout.isatty()
    columns = []
    for index, header in enumerate(headers):
        values = [row[index] for row in rows]
        is_numeric = {type(value) for value in values if value is not None} in ({int}, {float}, {int, float})
        columns.append(_align_cells([header, *values], MAX_CELL_WIDTH if is_terminal else sys.maxsize, is_numeric))
    line_width = shutil.get_terminal_size().columns if is_terminal else sys.maxsize
    end_offsets = accumulate(cell_len(cells[0] + COLUMN_SEPARATOR) for cells in columns)
    visible_count = max(2, sum(offset - len(COLUMN_SEPARATOR) <= line_width for offset in end_offsets))
    for cells in zip(*columns[:visible_count], strict=True):
        print(COLUMN_SEPARATOR.join(cells).rstrip())
    if omitted_count := len(columns[visible_count:]):
        print_message(f"Columns omitted: {omitted_count}. Widen the terminal or redirect the output.")


def print_records(records: Iterable[Mapping[str, Any]], *keys: str, **keys_by_header: str) -> None:
    """Print a table with a column for each of `keys`, then of `keys_by_header`. Keys ending in `_at` are timestamps."""
    column_keys = [*keys, *keys_by_header.values()]
    rows = (
        [format_local_time(record[key]) if key.endswith("_at") else record[key] for key in column_keys]
        for record in records
    )
    print_table([*keys, *keys_by_header], rows)


def print_fields(fields: Mapping[str, Any]) -> None:
    """Print one aligned `name  value` line per field, omitting None and empty lists."""
    fields = {name: value for name, value in fields.items() if value is not None and value != []}
    for name, value in zip(_align_cells(list(fields)), fields.values(), strict=True):
        print(name + COLUMN_SEPARATOR + format_value(value))


def _align_cells(values: Sequence[object], max_width: int = sys.maxsize, align_right: bool = False) -> list[str]:
    """Format `values`, truncate them to `max_width` terminal cells, and pad them to equal width."""
    cells = [format_value(value) for value in values]
    cells = [cell if cell_len(cell) <= max_width else set_cell_size(cell, max_width - 3) + "..." for cell in cells]
    width = max(map(cell_len, cells))
    return [" " * (width - cell_len(cell)) + cell if align_right else set_cell_size(cell, width) for cell in cells]


def print_message(message: object) -> None:
    """Print to stderr, so that stdout contains only the result."""
    print(format_value(message), file=sys.stderr)


def replace_options_with_flags(message: str) -> str:
    """Replace backquoted API parameter names in a server message with the equivalent command-line flags."""
    from ..client.options import ReadOptionsDict

    flags = {name: f"--read {name}=..." for name in ReadOptionsDict.__annotations__}
    flags |= {"types": "--read types=COLUMN:...", "exclude": "--exclude", "force": "--force"}
    flags |= {"positive_class": "--positive-class", "explain_class": "--explain-class"}
    return re.sub(r"`(\w+)`", lambda match: f"`{flags.get(match[1], match[1])}`", message)


def print_warnings(warnings: Iterable[Mapping[str, Any]]) -> None:
    for warning in warnings:
        print_warning_once(warning["message"])


@cache  # a dataset, its job and its model may all carry the same warning
def print_warning_once(message: str) -> None:
    print_message(f"Warning: {replace_options_with_flags(message)}")
