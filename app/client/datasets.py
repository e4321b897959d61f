"""`client.datasets`: uploaded tables."""

import builtins
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Unpack, cast

from .connection import Connection, Resource, build_path, get_id
from .data import TableInput, open_table_input
from .errors import ApiError, DataWarning, EnsembleryError
from .files import Destination
from .options import ReadOptionsDict, build_read_query
from .replies import Dataset, DatasetSummary, Json

DatasetRef = str | DatasetSummary


class Datasets(Resource):
    def upload(self, data: TableInput, name: str | None = None, **reading: Unpack[ReadOptionsDict]) -> Dataset:
        """Store a file, a data frame or rows, and return the dataset with its detected column types."""
        if name is None and isinstance(data, str | os.PathLike):
            name = Path(data).name.encode(errors="replace").decode()
        with open_table_input(data) as file:
            query = {"name": name, **build_read_query(reading)}
            dataset = self._connection.post_json(build_path("datasets"), query=query, file=file, retry_if_advised=True)
            return cast(Dataset, dataset)

    def get(self, dataset: DatasetRef) -> Dataset:
        return cast(Dataset, self._connection.get_json(build_path("datasets", dataset)))

    def rows(self, dataset: DatasetRef, limit: int = 20, offset: int = 0) -> builtins.list[Json]:
        """Return up to `limit` parsed rows, starting at row `offset`."""
        return list(
            self._connection.get_json(build_path("datasets", dataset, "rows"), limit=limit, offset=offset)["rows"]
        )

    def reread(self, dataset: DatasetRef, **changes: Unpack[ReadOptionsDict]) -> Dataset:
        """Parse the uploaded file again with changed read options, and return the new dataset."""
        path = build_path("datasets", dataset, "reread")
        return cast(Dataset, self._connection.post_json(path, json=changes, retry_if_advised=True))

    def download(self, dataset: DatasetRef, to: Destination) -> None:
        """Write the original uploaded file to `to`."""
        self._connection.download_file("GET", build_path("datasets", dataset, "file"), to)

    def leaderboard(self, dataset: DatasetRef, *, target: str | None = None, metric: str | None = None) -> Json:
        """Rank the models that were trained on `dataset`, best first."""
        path = build_path("datasets", dataset, "leaderboard")
        return cast(Json, self._connection.get_json(path, target=target, metric=metric))

    def delete(self, dataset: DatasetRef) -> None:
        self._connection.request_json("DELETE", build_path("datasets", dataset))

    def list(self, limit: int | None = 50) -> builtins.list[DatasetSummary]:
        """List datasets, newest first. `limit=None` returns all."""
        return self._connection.fetch_pages(build_path("datasets"), limit)


@contextmanager
def ensure_dataset(
    connection: Connection, data: TableInput | DatasetRef, reading: ReadOptionsDict | None = None
) -> Iterator[str]:
    """Yield a dataset id, uploading `data` if necessary. An `ApiError` in the block deletes that upload."""
    if _is_dataset_ref(data):
        if reading:
            raise EnsembleryError("Read options apply only to an upload, not to a stored dataset.")
        yield get_id(cast(DatasetRef, data))
        return
    datasets = Datasets(connection)
    dataset = datasets.upload(data, **reading or {})
    DataWarning.emit_all(dataset["warnings"])
    try:
        yield dataset["id"]
    except ApiError:
        with suppress(EnsembleryError):
            datasets.delete(dataset)
        raise


def _is_dataset_ref(data: TableInput | DatasetRef) -> bool:
    """Return whether `data` is a dataset response, or an identifier that is not the name of an existing file."""
    if isinstance(data, str):
        return data.isidentifier() and not Path(data).is_file()
    return isinstance(data, Mapping) and {"id", "n_columns", "created_at"} <= data.keys()
