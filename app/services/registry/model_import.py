"""Import of an exported model file."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ...db import blobs
from ...db.model_metadata import ModelMetadata
from ...json_types import Json
from . import models
from .process_state import ProcessState

if TYPE_CHECKING:
    from ...inference.exported_model import ExportedModel

MetadataValidator = Callable[["ExportedModel"], ModelMetadata]


def import_model(
    state: ProcessState, path: Path, name: str | None, max_bytes: int, validate_metadata: MetadataValidator
) -> Json:
    """Validate the exported file at `path` and publish its model. `max_bytes` limits the decompressed size."""
    from ...inference import exported_model  # deferred: importing Numba would delay startup

    exported = exported_model.load_exported_model(path.read_bytes(), max_bytes)
    summary, description, details = validate_metadata(exported)
    database = state.database
    file = exported.predictor.to_bytes(state.thread_count)
    metadata = ModelMetadata(summary, description.model_copy(update={"size_bytes": len(file)}), details)
    staged = models.StagedModel(name, None, blobs.write_blob(database, [file]), None, metadata)
    return models.publish_model(database, staged=staged)
