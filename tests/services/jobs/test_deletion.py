"""Deletion of jobs, and submissions that race with the deletion of their dataset or model."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial

import pytest
from ensemblery.db import blobs
from ensemblery.db.database import Database
from ensemblery.db.migrate import migrate_database
from ensemblery.db.rows import BlobRow, JobRow, Now
from ensemblery.errors import ConflictError, InputError
from ensemblery.services.datasets import datasets, samples
from ensemblery.services.jobs import jobs
from ensemblery.services.registry import models
from sqlalchemy import event, select
from support.model_metadata import MODEL_METADATA
from support.servers import (
    ENSEMBLERY_EXECUTABLE,
    LONG_RUNNING_JOB,
    ManagedProcess,
    assert_problem_response,
    get_json_body,
    wait_until,
)

SUBMISSION = jobs.SubmissionContext(max_queued_jobs=10, key_id=None, idempotency_key=None)


def list_ids(database, table):
    with database.begin_read() as session:
        return sorted(session.scalars(select(table.id)))


@pytest.fixture
def model_id(database):
    samples.create_sample_dataset(database, dataset_id="iris")
    staged = models.StagedModel(None, "iris", blobs.write_blob(database, [b"model"]), None, MODEL_METADATA)
    return models.publish_model(database, staged=staged)["id"]


@pytest.fixture
def deletions(database, model_id):
    """The function that deletes the resource of each request field."""
    return {
        "dataset_id": partial(datasets.delete_dataset, database, dataset_id="iris"),
        "model": partial(models.delete_model, database, ref=model_id),
    }


@pytest.mark.parametrize("field", ["dataset_id", "model"])
def test_deletion_after_validation_rejects_submission(database, model_id, deletions, field):
    def build_job_row():
        deletions[field]()
        return JobRow(model_id=model_id, plan={})

    with pytest.raises(InputError, match=f"{field}: There is no"):
        jobs.enqueue_job(database, "batch", {"dataset_id": "iris"}, build_job_row, SUBMISSION)
    assert list_ids(database, JobRow) == []


@pytest.mark.parametrize("field", ["dataset_id", "model"])
def test_uncommitted_submission_rejects_deletion(database, model_id, deletions, field):
    futures = []

    def start_deletion(*_):
        futures.append(executor.submit(deletions[field]))
        wait(futures, timeout=0.3)  # without a lock, the deletion would finish here

    with ThreadPoolExecutor(1) as executor:
        event.listen(JobRow, "after_insert", start_deletion)
        try:
            build_job_row = partial(JobRow, model_id=model_id, plan={})
            job, _ = jobs.enqueue_job(database, "batch", {"dataset_id": "iris"}, build_job_row, SUBMISSION)
        finally:
            event.remove(JobRow, "after_insert", start_deletion)
    with pytest.raises(ConflictError, match=job["id"]):
        futures[0].result()


def test_deleted_job_leaves_working_model(api):
    model = api.train(spec={"kind": "tree"})
    model_path = f"/v1/models/{model['id']}"
    paths = [f"{model_path}{suffix}" for suffix in ("", "/evaluation", "/details", "/importances")]
    expected = [api.get(path) for path in paths]
    assert_problem_response(api.http.delete(f"/v1/batches/{model['job_id']}"), 404)
    assert api.http.delete(f"/v1/jobs/{model['job_id']}").status_code == 204
    for method in ("GET", "DELETE"):
        assert_problem_response(api.http.request(method, f"/v1/jobs/{model['job_id']}"), 404)
    assert [api.get(path) for path in paths] == expected
    assert api.predict(model["id"], [model["example"]])["predictions"][0] in model["classes"]


def test_unfinished_job_is_deleted_only_after_cancellation(api):
    path = f"/v1/jobs/{get_json_body(api.submit(**LONG_RUNNING_JOB))['id']}"
    try:
        assert "cancel it" in assert_problem_response(api.http.delete(path), 409)["detail"]
    finally:
        get_json_body(api.http.post(f"{path}/cancel"))
    assert api.http.delete(path).status_code == 204
    api.train(spec={"kind": "tree"})  # the worker is unaffected


def add_jobs_of_all_ages(database, expired_count):
    """Add `expired_count` jobs and one batch that finished two hours ago, and two old jobs that have not expired."""
    make_row = partial(JobRow, created_at=0, dataset_id="data", request={}, plan={})
    make_expired_row = partial(make_row, status="succeeded", finished_at=Now() - 7200)
    blob_id = blobs.write_blob(database, [b"result"])
    with database.begin_write() as session:
        session.add_all(make_expired_row(id=f"job{index}") for index in range(expired_count))
        session.add(make_expired_row(id="batch", kind="batch", result_blob=blob_id))
        session.add(make_row(id="recent", status="failed", finished_at=Now() - 60))
        session.add(make_row(id="running", status="running", leased_until=Now() + 3600))


def test_retention_deletes_expired_jobs_and_their_results(database):
    add_jobs_of_all_ages(database, 3)
    assert not jobs.delete_expired_jobs(database, retention_seconds=3600)
    assert (list_ids(database, JobRow), list_ids(database, BlobRow)) == (["recent", "running"], [])
    assert jobs.get_jobs(database, job_ids=["batch", "recent"]).keys() == {"recent"}


def test_worker_applies_retention_setting(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        migrate_database(database)
        add_jobs_of_all_ages(database, jobs.MAX_EXPIRED_JOBS_PER_CALL)
        with ManagedProcess([ENSEMBLERY_EXECUTABLE, "worker"], sqlite_url, job_retention=3600):
            wait_until(lambda: list_ids(database, JobRow) == ["recent", "running"])
