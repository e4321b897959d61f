"""Execution of a batch job, from stored dataset to staged result. Only the training process imports this."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ...arrays import FloatArray
from ...db import blobs
from ...db.database import Database
from ...db.rows import JobRow
from ...errors import WarningDetail, deduplicate_warnings
from ...inference.predictions import PredictionInput, PredictionOptions, validate_options
from ...inference.predictor import Predictor
from ...inference.score_files import append_row_warnings, predict_in_blocks, serialize_tables
from ...tables.encoding.chunks import EncodedChunk
from ...tables.encoding.input_ranges import OutlierReport
from ..datasets.dataset_rows import encode_dataset_chunks
from ..registry.loading import load_predictor
from .batches import BatchRequest
from .publishing import StagedBatchResult
from .table_spool import spool_tables

# Limits of one prediction call: large enough to use all cores, small enough for low memory and frequent progress.
MAX_BLOCK_CELLS = 2**21
MAX_BLOCK_ROWS = 2**16
MAX_EXPLAINED_BLOCK_ROWS = 2**10
SCORING_FRACTION = 0.9  # of the progress; the rest is writing the file


@dataclass
class _ResultMetadata:
    """Describes the result file. The field names are stored as JSON and shown in responses."""

    columns: list[str] = field(default_factory=list)
    rows: int = 0
    size: int = 0
    warnings: list[WarningDetail] = field(default_factory=list)

    def count_bytes(self, content: Iterable[bytes]) -> Iterator[bytes]:
        """Yield `content` unchanged, adding its length to `size`."""
        for part in content:
            self.size += len(part)
            yield part


def run_batch_job(
    database: Database, job: JobRow, *, thread_count: int, on_progress: Callable[[float], None]
) -> StagedBatchResult:
    """Score the job's dataset and write the result blob. `on_progress` receives progress increments."""
    assert job.model_id
    request = BatchRequest.model_validate(job.request)
    metadata = _ResultMetadata()
    predictor = load_predictor(database, model_id=job.model_id)
    input_counts = _attach_input_counter(predictor)
    options = PredictionOptions(**request.model_dump(include={"explain", "explain_class", "coverage"}))
    validate_options(predictor, options, row_count=1)
    block_size = _choose_block_size(predictor, options)
    outliers = OutlierReport(predictor.input_ranges)

    def score_chunks(chunks: Iterable[EncodedChunk]) -> Iterator[Any]:
        for values, warnings, id_columns in chunks:
            metadata.warnings = deduplicate_warnings([*metadata.warnings, *warnings])
            outliers.add_rows(values)
            chunk_input = PredictionInput(values, [], options)
            for table, block_values in predict_in_blocks(predictor, chunk_input, id_columns, block_size, thread_count):
                yield append_row_warnings(table, predictor, block_values, always=True)
                # The dataset's row count excludes blank rows.
                counted_row_count = max(0, min(len(table), job.plan["rows"] - metadata.rows))
                on_progress(SCORING_FRACTION * counted_row_count / job.plan["rows"])
                metadata.rows += len(table)

    def finish_tables(tables: Iterable[Any]) -> Iterator[Any]:
        """Drop the last column, `warnings`, unless some row has a warning."""
        range_warnings = outliers.get_warnings()
        metadata.warnings += range_warnings
        for table in tables:
            final_table = table if range_warnings else table.remove_column(table.num_columns - 1)
            metadata.columns = final_table.column_names
            yield final_table
            on_progress((1 - SCORING_FRACTION) * len(table) / metadata.rows)

    chunks = encode_dataset_chunks(
        database,
        dataset_id=job.dataset_id,
        schema=predictor.schema,
        id_columns=request.id_columns,
        keep_blank_rows=True,
    )
    # The header has `warnings` only if some row needs it, so all rows are scored before any is written.
    # `closing` deletes the temporary copy of the source file if the job is cancelled.
    with closing(chunks), spool_tables(score_chunks(chunks)) as tables:
        content = serialize_tables(finish_tables(tables), request.output)
        blob_id = blobs.write_blob(database, metadata.count_bytes(content))
    return StagedBatchResult(job.model_id, blob_id, asdict(metadata), input_counts)


def _attach_input_counter(predictor: Predictor) -> FloatArray | None:
    """Return an (n_features, n_bins) histogram that each prediction adds its inputs to, or None without a profile."""
    if (profile := predictor.load_drift_profile()) is None:
        return None
    counts = np.zeros_like(profile.training_counts)

    def count_inputs(values: FloatArray) -> None:
        counts[:] += profile.compute_bin_counts(values)

    predictor.input_counter = count_inputs
    return counts


def _choose_block_size(predictor: Predictor, options: PredictionOptions) -> int:
    """Return the number of rows to score in one prediction call."""
    row_count = min(MAX_BLOCK_ROWS, MAX_BLOCK_CELLS // (len(predictor.schema.category_counts) + len(predictor.classes)))
    if options.needs_explanations:
        return min(row_count, MAX_EXPLAINED_BLOCK_ROWS, predictor.explainer.max_row_count)
    return row_count
