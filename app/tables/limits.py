"""Size limits for tables."""

import sys
from contextvars import ContextVar

from ..errors import InputError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 25_000
MAX_CELLS = 1_000_000_000
MAX_CLASSES = 1_000
MAX_LINE_BYTES = 16 * 2**20

# JSON and workbooks allocate one Python object per cell, which takes far more memory than the file.
MAX_JSON_BYTES = 2**30
MAX_JSON_DEPTH = 20
MAX_OBJECT_CELLS = 100_000_000

# The sum of MAX_ROWS such squares does not overflow float64. Larger features are clipped, and targets are rejected.
MAX_MAGNITUDE = 1e100
MAX_ERRORS = 1_000

# The server sets this to the request's body limit. A worker reads only files that have already passed the check.
max_decompressed_bytes: ContextVar[int] = ContextVar("max_decompressed_bytes", default=sys.maxsize)


def check_table_size(row_count: int, column_count: int, max_cells: int = MAX_CELLS) -> None:
    for count, limit, noun in ((column_count, MAX_COLUMNS, "columns"), (row_count, MAX_ROWS, "rows")):
        if count > limit:
            raise InputError(f"The table has more than {limit:,} {noun}, which is the limit.")
    if row_count * column_count > max_cells:
        raise InputError(f"The table has more than {max_cells:,} cells, which is the limit for this format.")


def check_byte_count(byte_count: int, limit: int, subject: str) -> None:
    """Raise an `InputError` whose message starts with `subject` if `byte_count` exceeds `limit`."""
    if byte_count > limit:
        limit_text = f"{limit:,} bytes" if limit % 2**20 else f"{limit // 2**20:,} MiB"
        raise InputError(f"{subject} is larger than {limit_text}, which is the limit.")


def check_decompressed_size(byte_count: int) -> None:
    check_byte_count(byte_count, max_decompressed_bytes.get(), "The decompressed file")
