"""Batches: jobs that score a stored dataset and store the result file."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict, Field

from ...db import blobs
from ...db.database import Database
from ...db.rows import JobRow
from ...errors import ConflictError, ErrorDetail, InputError
from ...inference.predictions import NO_CONFORMAL_SCORES_MESSAGE, Options, OutputFormat
from ...tables import Label
from ...tables.detection.class_labels import find_label_index
from ...tables.encoding.schema import resolve_id_columns
from ...tables.names import find_columns
from ..registry import models
from . import jobs


class BatchRequest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    model: str = Field(description="A model ref. It is resolved once, when the batch is submitted.")
    dataset_id: str = Field(description="The dataset to score.")
    output: OutputFormat = Field(
        "csv", description="`csv_semicolon` has semicolons and decimal commas, for Excel in most of Europe."
    )
    id_columns: tuple[str, ...] = Field((), description="Columns to copy verbatim into the result, or `*` for all.")
    coverage: float | None = Field(None, gt=0, lt=1, description="Add prediction intervals or sets with this coverage.")
    explain: bool = Field(False, description="Add each column's contribution.")
    explain_class: Label | None = Field(None, description=Options.model_fields["explain_class"].description)


def submit_batch(
    database: Database, *, request: BatchRequest, submission: jobs.SubmissionContext
) -> jobs.SubmissionResult:
    def build_job_row() -> JobRow:
        with jobs.require_reference("model"):
            model = models.get_model(database, ref=request.model)
        if request.coverage and model["metrics"] is None:
            raise InputError(ErrorDetail(NO_CONFORMAL_SCORES_MESSAGE, field="coverage"))
        if request.explain_class is not None:
            find_label_index(model["classes"] or (), request.explain_class, "explain_class")
        profile = jobs.require_dataset_profile(database, request.dataset_id)
        column_names = [column.name for column in profile.columns]
        resolve_id_columns(request.id_columns, column_names)
        if profile.reading.header_rows != 0:  # otherwise columns are matched by position
            find_columns(model["features"], column_names, "dataset_id")
        return JobRow(model_id=model["id"], plan={"rows": profile.rows, "columns": None, "size": None, "warnings": []})

    # An idempotent retry is compared with the stored request, and one stored by release 0.1.0 has no `explain_class`.
    excluded_fields = {"explain_class"} if request.explain_class is None else None
    stored_request = request.model_dump(mode="json", exclude=excluded_fields)
    return jobs.enqueue_job(database, "batch", stored_request, build_job_row, submission)


def stream_batch_result(database: Database, *, batch_id: str) -> Iterator[bytes]:
    with database.begin_read() as session:
        row = jobs.get_job_row(session, batch_id, "batch")
    if row.result_blob is None:
        raise ConflictError(f"The batch {row.id} has no result, since its status is {row.status}.")
    return blobs.stream_blob(database, row.result_blob)
