"""The HTTP client, which imports no server modules. See docs/client.md."""

import io
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO, Any, Self, Unpack, cast

import orjson

from .aliases import Aliases
from .batches import Batches
from .connection import Connection, build_path
from .data import TableInput, open_table_input
from .datasets import DatasetRef, Datasets
from .errors import ApiError, DataWarning, EnsembleryError, JobError, UnreachableError, WaitTimeoutError
from .files import Destination, OutputFormat, infer_output_format
from .jobs import Jobs, Spec
from .keys import Keys
from .models import ModelRef, Models
from .options import PredictOptions, ReadOptionsDict, TrainingOptions, build_read_query, to_name_list
from .progress import ProgressOption
from .replies import Json, Model, Notice, Predictions, Probabilities

__all__ = ["ApiError", "Client", "DataWarning", "EnsembleryError", "JobError", "UnreachableError", "WaitTimeoutError"]

DEFAULT_URL = "http://127.0.0.1:8000"
_OPT_IN_FLAGS = ("explain", "members")  # false by default


class Client:
    """A thread-safe client for one server.

    `url` defaults to ENSEMBLERY_URL and `api_key` to ENSEMBLERY_API_KEY. `timeout` is the read timeout in seconds.
    `progress` enables progress bars (the default in a terminal or a notebook), or is a `callback(phase, fraction)`.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float | None = 600,
        retries: int = 3,
        progress: ProgressOption = None,
    ) -> None:
        url = url or os.environ.get("ENSEMBLERY_URL") or DEFAULT_URL
        api_key = os.environ.get("ENSEMBLERY_API_KEY", "") if api_key is None else api_key
        self._connection = Connection(url, api_key.strip(), timeout, retries, progress)
        self.datasets = Datasets(self._connection)
        self.jobs = Jobs(self._connection)
        self.batches = Batches(self._connection)
        self.models = Models(self._connection)
        self.aliases = Aliases(self._connection)
        self.keys = Keys(self._connection)

    def __repr__(self) -> str:
        return f"Client({self._connection.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http_client.close()

    def train(
        self,
        data: TableInput | DatasetRef,
        target: str,
        spec: Spec | None = None,
        *,
        reading: ReadOptionsDict | None = None,
        timeout: float | None = None,
        **options: Unpack[TrainingOptions],
    ) -> Model:
        """Upload `data` unless it is a stored dataset, train on it, and wait up to `timeout` seconds for the model."""
        job = self.jobs.wait(self.jobs.submit(data, target, spec, reading=reading, **options), timeout)
        return self.models.get(str(job["model_id"]))

    def predict(
        self,
        model: ModelRef,
        data: TableInput,
        *,
        members: bool = False,
        reading: ReadOptionsDict | None = None,
        **extras: Unpack[PredictOptions],
    ) -> Predictions:
        """Return labels with class probabilities, or regression values. `members` adds each member's predictions."""
        return cast(Predictions, self._predict_json(model, "predict", data, reading, members=members, **extras))

    def predict_proba(
        self,
        model: ModelRef,
        data: TableInput,
        *,
        members: bool = False,
        reading: ReadOptionsDict | None = None,
        **extras: Unpack[PredictOptions],
    ) -> Probabilities:
        """Return class probabilities of shape (n_rows, n_classes), in the order of the response's `classes`."""
        return cast(Probabilities, self._predict_json(model, "predict_proba", data, reading, members=members, **extras))

    def predict_file(
        self,
        model: ModelRef,
        data: TableInput,
        to: Destination,
        *,
        output: OutputFormat | None = None,
        id_columns: Sequence[str] = (),
        reading: ReadOptionsDict | None = None,
        **extras: Unpack[PredictOptions],
    ) -> list[Notice]:
        """Write one row of predictions per input row to `to`, and return the warnings.

        `output` defaults to Parquet for a `.parquet` path, and otherwise to CSV.
        A table that exceeds the request limits is scored as a temporary batch.
        """
        options = {"output": output or infer_output_format(to), "id_columns": to_name_list(id_columns), **extras}
        query = options | build_read_query(reading)
        with open_table_input(data) as file:
            try:
                path = build_path("models", model, "predict")
                headers = self._connection.download_file("POST", path, to, query=query, file=file)
            except ApiError as request_error:
                is_monitored = options.pop("monitor", True)  # a batch cannot opt out of drift monitoring
                if not (is_monitored and _exceeds_request_limit(request_error)):
                    raise
                try:
                    return self._predict_via_batch(model, file, to, reading, options)
                except ApiError as batch_error:
                    raise request_error if batch_error.status == 403 else batch_error from None
        return list(orjson.loads(headers.get("Ensemblery-Warnings", "[]")))

    def predict_table(
        self,
        model: ModelRef,
        data: TableInput,
        *,
        id_columns: Sequence[str] = (),
        reading: ReadOptionsDict | None = None,
        **extras: Unpack[PredictOptions],
    ) -> Any:
        """Return the columns of `predict_file` as a `pyarrow.Table`. This is the fastest method for many rows."""
        from pyarrow import BufferReader, parquet

        file = io.BytesIO()
        DataWarning.emit_all(
            self.predict_file(model, data, file, output="parquet", id_columns=id_columns, reading=reading, **extras)
        )
        return parquet.ParquetFile(BufferReader(file.getbuffer())).read()

    def workers(self) -> list[Json]:
        """List the training workers that are registered with the server."""
        return self._connection.fetch_pages(build_path("workers"), None)

    def is_ready(self) -> bool:
        """Return whether the server is reachable and passes its readiness check."""
        try:
            self._connection.request_json("GET", "/health/ready")
        except EnsembleryError:
            return False
        return True

    def _predict_via_batch(
        self, model: ModelRef, file: IO[bytes], destination: Destination, reading: ReadOptionsDict | None, options: Json
    ) -> list[Notice]:
        """Score `file` as a batch, download the result, and delete both the batch and the uploaded dataset."""
        file.seek(0)
        with ExitStack() as cleanup:
            dataset = self.datasets.upload(file, **reading or {})
            cleanup.callback(self.datasets.delete, dataset)
            batch = self.batches.submit(model, dataset, **options)
            cleanup.callback(self.batches.delete, batch)
            cleanup.callback(self.batches.cancel, batch)
            batch = self.batches.wait(batch)
            self.batches.download(batch, destination)
        return [warning for warning in dataset["warnings"] if warning["column"] is None] + batch["warnings"]

    def _predict_json(
        self, model: ModelRef, endpoint: str, data: TableInput, reading: ReadOptionsDict | None, **options: Any
    ) -> Any:
        # Omit flags that have their default value: only a request without a query takes the server's fast path.
        query = {name: value for name, value in options.items() if value is not False or name not in _OPT_IN_FLAGS}
        with open_table_input(data) as file:
            path = build_path("models", model, endpoint)
            return self._connection.post_json(path, query=query | build_read_query(reading), file=file, idempotent=True)


def _exceeds_request_limit(error: ApiError) -> bool:
    return error.status == 413 or any(detail.field in ("explain", "outputs") for detail in error.faults)
