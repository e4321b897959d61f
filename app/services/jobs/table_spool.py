"""A temporary file for Arrow tables that need not fit in memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from ...temporary_files import create_temp_file


@contextmanager
def spool_tables(tables: Iterable[Any]) -> Iterator[Iterator[Any]]:
    """Consume all of `tables` on entry, and provide an iterator that reads them back in order."""
    with create_temp_file() as path, path.open("w+b") as file:
        table_count = 0
        for table in tables:
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            table_count += 1
        file.seek(0)
        yield (pa.ipc.open_stream(file).read_all() for _ in range(table_count))
