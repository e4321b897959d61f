from concurrent.futures import ThreadPoolExecutor

from ensemblery.db import blobs
from ensemblery.db.rows import BlobRow, JobRow, ModelRow, Now, generate_id
from ensemblery.errors import ErrorDetail
from ensemblery.services.jobs import jobs, publishing, queue
from ensemblery.services.monitoring import heartbeats
from ensemblery.services.registry import models
from sqlalchemy import select
from support.model_metadata import MODEL_METADATA

EXPIRED_LEASE_SECONDS = -1  # expires immediately


def add_jobs(database, job_count):
    with database.begin_write() as session:
        for index in range(job_count):
            session.add(JobRow(id=f"job{index}", created_at=index, dataset_id="data", request={}, plan={}))


def get_first_job(database):
    with database.begin_read() as session:
        return session.get(JobRow, "job0")


def select_column(database, column):
    with database.begin_read() as session:
        return list(session.scalars(select(column)))


def publish_model(database, claim, name=None):
    staged = models.StagedModel(name, "data", blobs.write_blob(database, [b"model"]), None, MODEL_METADATA)
    return publishing.publish_result(database, claim, staged=staged)


def test_jobs_are_claimed_oldest_first(database):
    add_jobs(database, 3)
    assert [queue.claim_job(database, lease_seconds=60).job_id for _ in range(3)] == ["job0", "job1", "job2"]
    assert queue.claim_job(database, lease_seconds=60) is None


def test_concurrent_workers_claim_each_job_once_and_get_consecutive_versions(database):
    add_jobs(database, 30)

    def run_worker(_):
        job_ids = []
        while claim := queue.claim_job(database, lease_seconds=60):
            job_ids.append(publish_model(database, claim, name="shared") and claim.job_id)
        return job_ids

    with ThreadPoolExecutor(5) as executor:
        published_ids = [job_id for job_ids in executor.map(run_worker, range(5)) for job_id in job_ids]
    assert sorted(published_ids) == sorted(f"job{index}" for index in range(30))
    assert sorted(select_column(database, ModelRow.version)) == list(range(1, 31))


def test_renewed_lease_is_not_recovered(database):
    add_jobs(database, 1)
    claim = queue.claim_job(database, lease_seconds=EXPIRED_LEASE_SECONDS)
    assert queue.renew_lease(database, claim, lease_seconds=60, progress=0.5)
    queue.recover_expired_leases(database)
    assert (get_first_job(database).status, get_first_job(database).progress) == ("running", 0.5)


def test_stale_claim_cannot_modify_job(database):
    add_jobs(database, 1)
    stale = queue.claim_job(database, lease_seconds=EXPIRED_LEASE_SECONDS)
    queue.recover_expired_leases(database)
    current = queue.claim_job(database, lease_seconds=60)

    assert not queue.renew_lease(database, stale, lease_seconds=60, progress=0.9)
    assert publish_model(database, stale) is None
    queue.mark_failed(database, stale, errors=[ErrorDetail("late")])
    queue.release_job(database, stale)
    queue.record_crash(database, stale, reason="late")
    assert (get_first_job(database).status, get_first_job(database).crash_count) == ("running", 1)
    assert select_column(database, BlobRow.id) == []

    model_id = publish_model(database, current)
    assert select_column(database, ModelRow.id) == [model_id]
    assert (get_first_job(database).status, get_first_job(database).model_id) == ("succeeded", model_id)


def test_job_fails_with_reason_after_max_crashes(database):
    add_jobs(database, 1)
    while claim := queue.claim_job(database, lease_seconds=60):
        queue.record_crash(database, claim, reason="Segmentation fault.")
    assert (get_first_job(database).status, get_first_job(database).attempt) == ("failed", queue.MAX_CRASHES)
    assert "Segmentation fault." in get_first_job(database).error["faults"][0]["message"]


def test_old_queued_job_warns_if_no_worker_is_running(database):
    old_id, new_id = generate_id("job"), generate_id("job")
    with database.begin_write() as session:
        for job_id, created_at in {old_id: 0, new_id: Now()}.items():
            session.add(JobRow(id=job_id, created_at=created_at, dataset_id="data", request={}, plan={"warnings": []}))

    def get_warning_codes(job_id):
        return [warning["code"] for warning in jobs.get_job(database, job_id=job_id)["warnings"]]

    assert (get_warning_codes(old_id), get_warning_codes(new_id)) == (["no_worker"], [])
    heartbeats.record_heartbeat(database, worker_id="worker", state="working", memory_bytes=0, memory_limit_bytes=0)
    assert get_warning_codes(old_id) == get_warning_codes(new_id) == []


def test_releasing_job_does_not_count_as_crash(database):
    add_jobs(database, 1)
    for _ in range(queue.MAX_CRASHES + 1):
        queue.release_job(database, queue.claim_job(database, lease_seconds=60))
    assert (get_first_job(database).status, get_first_job(database).crash_count) == ("queued", 0)
