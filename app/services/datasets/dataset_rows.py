"""Encoding of a stored dataset with a model's column rules.

The source file is parsed again, because the stored table resolved values such as `007` or `01/02/2024` by other rules.
"""

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ... import tables
from ...arrays import FloatArray
from ...db.database import Database
from ...errors import WarningDetail, deduplicate_warnings
from . import datasets

if TYPE_CHECKING:
    from ...tables.encoding.chunks import EncodedChunk


def encode_dataset_chunks(
    database: Database,
    *,
    dataset_id: str,
    schema: tables.InputSchema,
    id_columns: Sequence[str] = (),
    keep_blank_rows: bool = False,
) -> Generator[EncodedChunk]:
    """Yield the dataset's rows in chunks, encoded by `schema`, with the raw values of `id_columns`."""
    from ...tables.encoding.chunks import encode_file_chunks

    with database.begin_read() as session:
        row = datasets.get_dataset_row(session, dataset_id)
        subtotal_lines = row.description["profile"]["reading"].get("subtotal_lines")
        options = datasets.get_read_options(row).model_copy(update={"subtotal_lines": subtotal_lines})
    with datasets.extract_source_file(database, row.source_blob) as path:
        shape = row.summary["rows"], row.summary["n_columns"]
        yield from encode_file_chunks(schema, path, options, id_columns, shape, keep_blank_rows)


def encode_dataset(
    database: Database, *, dataset_id: str, schema: tables.InputSchema
) -> tuple[FloatArray, list[WarningDetail]]:
    """Return the (n_rows, n_features) matrix of the whole dataset, and the parsing warnings."""
    chunks = list(encode_dataset_chunks(database, dataset_id=dataset_id, schema=schema))
    warnings = deduplicate_warnings(warning for chunk in chunks for warning in chunk.warnings)
    return np.concatenate([chunk.values for chunk in chunks]), warnings
