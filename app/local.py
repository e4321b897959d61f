"""Runs an exported model in-process, without a server."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack, cast

import orjson
import pyarrow as pa

from .client.data import TableInput, dump_json, is_columnar, is_row_oriented, open_table_input
from .client.errors import DataWarning
from .client.files import Destination, FilePath, OutputFormat, infer_output_format, open_destination
from .client.options import PredictionExtras, ReadOptionsDict, to_name_list
from .client.replies import Json, Model, Notice, Predictions, Probabilities
from .inference.exported_model import ExportedModel, load_exported_model
from .inference.json_rows import encode_json_rows
from .inference.predictions import Options, PredictionInput, PredictionOptions, build_prediction_input, predict
from .inference.score_files import append_row_warnings, predict_in_blocks, serialize_tables
from .protocols.responses import build_prediction_response
from .resource_limits import count_available_threads
from .schemas.transfer import validate_model_metadata
from .tables import Label, ReadOptions
from .tables.encoding.chunks import encode_whole_file, extract_id_columns
from .temporary_files import create_temp_file
from .validation import validate_input


def load(file: FilePath | bytes, threads: int | None = None) -> LocalModel:
    """Load a model file in the native format. Raises `InputError` if it is corrupt or inconsistent."""
    exported_model = load_exported_model(file if isinstance(file, bytes) else Path(file).read_bytes())
    validate_model_metadata(exported_model)
    return LocalModel(exported_model, threads or count_available_threads())


class LocalModel:
    """A model with the client's prediction methods and the server's results. Invalid rows raise `InputError`."""

    def __init__(self, exported_model: ExportedModel, threads: int) -> None:
        self._predictor = exported_model.predictor
        self.threads = threads
        self.description: Model = exported_model.metadata["model"]  # as reported by the exporting server
        self.details: Json = exported_model.metadata["details"]
        self.reports: dict[str, Json] = exported_model.metadata["reports"]

    @property
    def positive_class(self) -> Label | None:
        """The label that the threshold, metrics and explanations refer to. None unless there are two classes."""
        return self._predictor.positive_class

    def __repr__(self) -> str:
        return f"<LocalModel {self.description['kind']!r} for {self.description['target']!r}>"

    def predict(
        self,
        data: TableInput,
        *,
        members: bool = False,
        reading: ReadOptionsDict | None = None,
        **extras: Unpack[PredictionExtras],
    ) -> Predictions:
        """Return labels with class probabilities, or regression values. `members` adds each member's predictions."""
        return cast(Predictions, self._predict_json(data, reading, _parse_options(extras, members=members)))

    def predict_proba(
        self,
        data: TableInput,
        *,
        members: bool = False,
        reading: ReadOptionsDict | None = None,
        **extras: Unpack[PredictionExtras],
    ) -> Probabilities:
        """Return class probabilities of shape (n_rows, n_classes), in the order of the result's `classes`."""
        options = _parse_options(extras, as_probability_matrix=True, members=members)
        return cast(Probabilities, self._predict_json(data, reading, options))

    def predict_table(
        self,
        data: TableInput,
        *,
        id_columns: Sequence[str] = (),
        reading: ReadOptionsDict | None = None,
        **extras: Unpack[PredictionExtras],
    ) -> Any:
        """Return a `pyarrow.Table` with one row of predictions per input row. This is fastest for many rows."""
        table, warnings = self._build_table(data, id_columns, reading, extras)
        DataWarning.emit_all(warnings)
        return table

    def predict_file(
        self,
        data: TableInput,
        to: Destination,
        *,
        output: OutputFormat | None = None,
        id_columns: Sequence[str] = (),
        reading: ReadOptionsDict | None = None,
        **extras: Unpack[PredictionExtras],
    ) -> list[Notice]:
        """Write `predict_table` to `to` (Parquet for a `.parquet` path, else CSV), and return the warnings."""
        table, warnings = self._build_table(data, id_columns, reading, extras)
        with open_destination(to) as file:
            file.writelines(serialize_tables([table], output or infer_output_format(to)))
        return warnings

    def _predict_json(self, data: TableInput, reading: ReadOptionsDict | None, options: PredictionOptions) -> Any:
        prediction_input, _ = self._encode_input(data, reading, (), options)
        result = predict(self._predictor, prediction_input, self.threads)
        return orjson.loads(orjson.dumps(build_prediction_response(self._predictor, prediction_input, result)))

    def _build_table(
        self, data: TableInput, id_columns: Sequence[str], reading: ReadOptionsDict | None, extras: PredictionExtras
    ) -> tuple[Any, list[Notice]]:
        """Return the Arrow table of predictions, and the warnings."""
        predictor = self._predictor
        options = _parse_options(extras)
        prediction_input, id_arrays = self._encode_input(data, reading, to_name_list(id_columns), options)
        values, warnings, _ = prediction_input
        # One call can explain only a limited number of rows.
        block_row_count = predictor.explainer.max_row_count if options.needs_explanations else max(1, len(values))
        blocks = predict_in_blocks(predictor, prediction_input, id_arrays, block_row_count, self.threads)
        table = append_row_warnings(pa.concat_tables(block_table for block_table, _ in blocks), predictor, values)
        return table, [cast(Notice, asdict(warning)) for warning in warnings]

    def _encode_input(
        self, data: TableInput, reading: ReadOptionsDict | None, id_columns: Sequence[str], options: PredictionOptions
    ) -> tuple[PredictionInput, dict[str, Any]]:
        """Return the encoded rows, and the `id_columns` as Arrow arrays by name."""
        schema = self._predictor.schema
        if is_row_oriented(data) and not reading:
            # The JSON round trip converts NumPy and pandas values to plain Python values.
            rows = orjson.loads(dump_json([data] if isinstance(data, Mapping) else data))
            return encode_json_rows(self._predictor, rows, options), extract_id_columns(rows, id_columns)
        if is_columnar(data) and not reading and not id_columns:
            return build_prediction_input(self._predictor, *schema.encode_frame(data), options), {}
        with _ensure_file_path(data) as path:
            chunk = encode_whole_file(schema, path, validate_input(ReadOptions, reading or {}), id_columns)
        return build_prediction_input(self._predictor, chunk.values, chunk.warnings, options), chunk.id_columns


def _parse_options(extras: PredictionExtras, **flags: bool) -> PredictionOptions:
    """Return `PredictionOptions(**flags)` with the validated `extras` applied."""
    options = PredictionOptions(**flags)
    return options.with_overrides(validate_input(Options, extras)) if extras else options


@contextmanager
def _ensure_file_path(data: TableInput) -> Iterator[Path]:
    """Yield the path of `data`, after writing it to a temporary file unless it is a regular file already."""
    if isinstance(data, str | os.PathLike) and Path(data).is_file():
        yield Path(data)
        return
    with open_table_input(data) as source_file, create_temp_file() as path:
        with path.open("wb") as temporary_file:
            shutil.copyfileobj(source_file, temporary_file)
        yield path
