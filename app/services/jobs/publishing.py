"""The last step of a job: publishing the result that its process has staged."""

from dataclasses import dataclass

from sqlalchemy import update

from ...arrays import FloatArray
from ...db import blobs
from ...db.database import Database
from ...db.rows import JobRow, generate_id
from ...json_types import Json
from ..monitoring.input_counts import store_counts
from ..registry import models
from . import queue


@dataclass(frozen=True)
class StagedBatchResult:
    """A batch result whose blob is written, but not yet referenced by its job."""

    model_id: str
    blob_id: str
    metadata: Json
    input_counts: FloatArray | None  # (n_features, n_bins); None if the model has no drift profile

    def discard_blobs(self, database: Database) -> None:
        blobs.delete_unreferenced(database, self.blob_id)


StagedResult = models.StagedModel | StagedBatchResult


def publish_result(database: Database, claim: queue.JobClaim, *, staged: StagedResult) -> str | None:
    """Atomically mark the job as succeeded and publish `staged`. Return the model id, or None if the claim is stale."""
    model_id = staged.model_id if isinstance(staged, StagedBatchResult) else generate_id("model")
    with database.begin_write() as session:
        if queue.mark_succeeded(session, claim, model_id=model_id):
            if isinstance(staged, StagedBatchResult):
                update_job = update(JobRow).where(JobRow.id == claim.job_id)
                session.execute(update_job.values(result=staged.metadata, result_blob=staged.blob_id))
                if staged.input_counts is not None:  # in this transaction, so that only one attempt is counted
                    store_counts(session, model_id, staged.input_counts)
            else:
                models.insert_model(session, staged, model_id, claim.job_id)
            return model_id
    staged.discard_blobs(database)
    return None
