"""Conversion of files and request rows to typed columns, and of columns to a feature matrix.

`readers` splits a file into cells, `parsing` converts cells to values, `detection` chooses each column's type and
format, and `encoding` builds the matrix. Modules that need Arrow load on first use, so that the API starts quickly.
"""

import tempfile
from pathlib import Path
from typing import Any

from .detection.roles import ColumnRoles, ColumnSelection, select_columns
from .detection.task_inference import Task
from .encoding.json_schema import build_row_schema
from .encoding.schema import InputSchema
from .encoding.training import TrainingSet, prepare_features, prepare_training_set
from .options import ColumnType, ReadOptions
from .parsing.categories import Label
from .profile import ColumnProfile, TableProfile
from .table import Table, dump_table, load_table

__all__ = [
    "ColumnProfile",
    "ColumnRoles",
    "ColumnSelection",
    "ColumnType",
    "InputSchema",
    "Label",
    "ReadOptions",
    "Table",
    "TableProfile",
    "Task",
    "TrainingSet",
    "build_row_schema",
    "dump_table",
    "load_table",
    "prepare_features",
    "prepare_training_set",
    "read_frame",
    "read_table",
    "select_columns",
    "warm_up_readers",
]


def read_table(path: Path | str, options: ReadOptions | None = None) -> Table:
    """Read a file of any supported format. The format is detected from its content, not its name."""
    from .detection.column_types import infer_column_types
    from .readers.files import read_raw_table

    options = options or ReadOptions()
    return infer_column_types(read_raw_table(Path(path), options), options)


def read_frame(columns: Any, options: ReadOptions | None = None) -> Table:
    """Read a pandas or Polars frame, or a mapping of names to arrays."""
    from .detection.column_types import infer_column_types
    from .readers.frames import frame_to_raw_table

    options = options or ReadOptions()
    return infer_column_types(frame_to_raw_table(columns, options.reader_version), options)


def warm_up_readers() -> None:
    """Import the readers' libraries, which would otherwise add 0.5 seconds to the first upload."""
    with tempfile.NamedTemporaryFile(prefix="ensemblery-") as file:
        Path(file.name).write_text("size,wood\n1.5,ash\n2.5,elm\n")
        read_table(file.name)
