"""`client.batches`: batch scoring on a worker."""

import builtins
from collections.abc import Sequence
from typing import Unpack

from .connection import build_path, get_id
from .data import TableInput
from .datasets import DatasetRef, ensure_dataset
from .files import Destination, OutputFormat
from .models import ModelRef
from .options import PredictionExtras, ReadOptionsDict, to_name_list
from .polling import JobResource
from .replies import Batch, Status


class Batches(JobResource[Batch]):
    route = "batches"
    progress_label = "Scoring"

    def submit(
        self,
        model: ModelRef,
        data: TableInput | DatasetRef,
        *,
        output: OutputFormat = "csv",
        id_columns: Sequence[str] = (),
        reading: ReadOptionsDict | None = None,
        idempotency_key: str | None = None,
        **extras: Unpack[PredictionExtras],
    ) -> Batch:
        """Queue a batch and return without waiting. `data` is a stored dataset, or a table to upload."""
        body = {"model": get_id(model), "output": output, "id_columns": to_name_list(id_columns), **extras}
        with ensure_dataset(self._connection, data, reading) as dataset_id:
            return self._submit_request({"dataset_id": dataset_id, **body}, idempotency_key)

    def download(self, batch: str | Batch, to: Destination) -> None:
        """Write the result of a successful batch to `to`."""
        self._connection.download_file("GET", build_path("batches", batch, "result"), to)

    def delete(self, batch: str | Batch) -> None:
        """Delete a finished batch and its result."""
        self._connection.request_json("DELETE", build_path("batches", batch))

    def list(
        self,
        limit: int | None = 50,
        *,
        status: Status | None = None,
        dataset: DatasetRef | None = None,
        model_id: str | None = None,
    ) -> builtins.list[Batch]:
        """List batches, newest first. `limit=None` returns all."""
        filters = {"status": status, "dataset_id": dataset and get_id(dataset), "model_id": model_id}
        return self._connection.fetch_pages(build_path("batches"), limit, **filters)
