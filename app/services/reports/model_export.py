"""Export of a stored model, in the native format with its reports, or as ONNX."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import orjson

from ...db import blobs
from ...errors import ConflictError
from ...json_types import Json
from ..registry import models, refs
from ..registry.process_state import ProcessState
from . import reports

ExportFormat = Literal["ensemblery", "onnx"]


def export_model(state: ProcessState, model_id: str, format: ExportFormat, path: Path) -> None:
    """Write the model to `path`."""
    serialize_model = _serialize_onnx if format == "onnx" else _serialize_native
    path.write_bytes(serialize_model(state, model_id))


def _serialize_native(state: ProcessState, model_id: str) -> bytes:
    """Return the model file with its metadata and reports. Held-out predictions are training data, and are omitted."""
    from ...inference import exported_model

    database = state.database
    with database.begin_read() as session:
        row = refs.get_model_row(session, model_id)
        details = row.details.drop_imported_reports()  # `_build_reports` includes them
    model = models.get_model(database, ref=model_id)
    metadata = {
        "model": model | {"created_at": datetime.fromtimestamp(model["created_at"], UTC).isoformat()},
        "details": {"model_id": model_id, **details.to_json()},
        "reports": _build_reports(state, model_id),
    }
    return exported_model.dump_exported_model(blobs.read_blob(database, row.file_blob), metadata, state.thread_count)


def _build_reports(state: ProcessState, model_id: str) -> Json:
    """Return the evaluation and member reports as plain JSON, without any training rows."""
    reports_by_name = {}
    with suppress(ConflictError):  # the model has no held-out predictions
        reports_by_name["evaluation"] = evaluation = reports.build_held_out_report(state, model_id, None)
        if evaluation["residuals"]:
            empty_points: Json = {"rows": [], "actual": [], "predicted": []}
            evaluation["residuals"] |= {"points": empty_points, "worst": empty_points}
        reports_by_name["members"] = reports.build_member_report(state, model_id, (), None)
    return dict(orjson.loads(orjson.dumps(reports_by_name, option=orjson.OPT_SERIALIZE_NUMPY)))


def _serialize_onnx(state: ProcessState, model_id: str) -> bytes:
    from ...onnx_export import NotExportableError, export_onnx

    predictor = state.get_predictor(model_id)
    try:
        return export_onnx(
            predictor.model,
            predictor.schema,
            predictor.classes,
            predictor.threshold,
            model_id,
            positive_index=predictor.positive_index,
            lower_bound=predictor.lower_bound,
        )
    except NotExportableError as error:
        advice = "Any model can be exported with format=ensemblery."
        raise ConflictError(f"This model cannot be exported to ONNX. {error} {advice}") from None
