"""`client.jobs`: training jobs."""

import builtins
from collections.abc import Mapping
from typing import Any, Protocol, Unpack, cast

from .connection import build_path, get_id
from .data import TableInput
from .datasets import DatasetRef, ensure_dataset
from .options import ReadOptionsDict, TrainingOptions, to_name_list
from .polling import JobResource
from .replies import Job, Json, Status


class SpecObject(Protocol):
    """A spec from `ensemblery.ensembles.specs`."""

    def model_dump(self) -> dict[str, Any]: ...


Spec = str | Mapping[str, Any] | SpecObject  # a string is the spec's `kind`


class Jobs(JobResource[Job]):
    route = "jobs"
    progress_label = "Training"

    def submit(
        self,
        data: TableInput | DatasetRef,
        target: str,
        spec: Spec | None = None,
        *,
        reading: ReadOptionsDict | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[TrainingOptions],
    ) -> Job:
        """Queue a training job and return without waiting. `data` is a stored dataset, or a table to upload."""
        with ensure_dataset(self._connection, data, reading) as dataset_id:
            return self._submit_request(_build_job_request(dataset_id, target, spec, options), idempotency_key)

    def plan(
        self, dataset: DatasetRef, target: str, spec: Spec | None = None, **options: Unpack[TrainingOptions]
    ) -> Json:
        """Validate a job without queueing it, and return its task, resolved spec and number of fits."""
        body = _build_job_request(get_id(dataset), target, spec, options)
        return cast(
            Json, self._connection.post_json(build_path("jobs"), query={"dry_run": True}, json=body, idempotent=True)
        )

    def delete(self, job: str | Job) -> None:
        """Delete a finished job. Its model is kept."""
        self._connection.request_json("DELETE", build_path("jobs", job))

    def list(
        self, limit: int | None = 50, *, status: Status | None = None, dataset: DatasetRef | None = None
    ) -> builtins.list[Job]:
        """List training jobs, newest first. `limit=None` returns all."""
        dataset_id = dataset and get_id(dataset)
        return self._connection.fetch_pages(build_path("jobs"), limit, status=status, dataset_id=dataset_id)


def _build_job_request(dataset_id: str, target: str, spec: Spec | None, options: TrainingOptions) -> Json:
    """Return the body of `POST /v1/jobs`, with the string shorthands for `spec` and `evaluation` expanded."""
    evaluation = options.get("evaluation")
    return {
        **options,
        "dataset_id": dataset_id,
        "target": target,
        "spec": {"kind": spec} if isinstance(spec, str) else spec,
        "exclude": to_name_list(options.get("exclude")),
        "evaluation": {"method": evaluation} if isinstance(evaluation, str) else evaluation,
    }
