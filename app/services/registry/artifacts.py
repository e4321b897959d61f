"""A model's evaluation artifacts. They have their own blob, so serving never loads them and export omits them."""

from dataclasses import dataclass

from ...analysis.artifacts import EvaluationArtifacts
from ...analysis.evaluation.held_out import HeldOutPredictions
from ...db import blobs
from ...db.database import Database
from ...db.model_metadata import StoredDescription, StoredDetails, StoredSummary
from ...db.rows import ModelRow
from ...ensembles.serialization import model_file
from ...errors import ConflictError
from ...json_types import Json
from . import refs


@dataclass(frozen=True)
class StoredModel:
    """A model's row, metadata and evaluation artifacts. An imported model has no artifacts."""

    row: ModelRow
    summary: StoredSummary
    description: StoredDescription
    details: StoredDetails
    artifacts: EvaluationArtifacts | None

    @property
    def evaluation_method(self) -> str:
        """The method that produced the model's metrics, or `none` if it has no metrics."""
        return str(self.summary.metrics["method"]) if self.summary.metrics else "none"

    def find_imported_report(self, name: str) -> Json | None:
        """Return the report `name` from the file that the model was imported from, if any."""
        report = self.details.imported_reports.get(name)
        return report and report | {"model_id": self.row.id, "positive_class": self.description.positive_class}

    def require_held_out(self) -> tuple[EvaluationArtifacts, HeldOutPredictions]:
        """Return the artifacts and their held-out predictions, or raise `ConflictError` if there are none."""
        if self.artifacts is None:
            raise ConflictError("An imported model has no held-out predictions. Evaluate it on a dataset instead.")
        if self.artifacts.held_out is None:
            reason = "its evaluation was `none`, or there were too few rows to hold any out"
            raise ConflictError(f"This model has no held-out predictions: {reason}. Train it with an evaluation.")
        return self.artifacts, self.artifacts.held_out


def store_artifacts(database: Database, artifacts: EvaluationArtifacts, thread_count: int) -> str:
    """Store `artifacts` and return the blob id."""
    return blobs.write_blob(database, [model_file.dump_document({"evidence": artifacts}, thread_count)])


def load_stored_model(database: Database, model_id: str) -> StoredModel:
    with database.begin_read() as session:
        row = refs.get_model_row(session, model_id)
        description, details = row.description, row.details  # deferred columns, which need the session
    artifacts = None
    if row.artifacts_blob:
        artifacts = model_file.load_document(blobs.read_blob(database, row.artifacts_blob))["evidence"]
    return StoredModel(row, row.summary, description, details, artifacts)
