"""Fault injection with real processes. Suspending the trainer keeps a job `running` for as long as needed."""

import signal
from contextlib import closing

import psutil
from ensemblery.db.database import Database
from ensemblery.services.jobs import queue
from sqlalchemy import text
from support.servers import (
    ENSEMBLERY_EXECUTABLE,
    LONG_RUNNING_JOB,
    ManagedProcess,
    Server,
    assert_problem_response,
    get_json_body,
    has_exited,
    make_auth_headers,
    wait_until,
)

TREE_SPEC = {"kind": "tree"}
# A long fit whose memory usage grows steadily, nested two levels deep.
FOREST_SPEC = {"kind": "extra_trees", "n_estimators": 5000, "min_samples_leaf": 1}
NESTED_SPEC = {
    "kind": "voting",
    "estimators": [{"kind": "bagging", "estimator": FOREST_SPEC, "n_estimators": 16}, TREE_SPEC],
}


def get_job_status(server, job):
    return server.get(f"/v1/jobs/{job['id']}")["status"]


def wait_for_trainer(worker):
    def is_ready():
        try:
            return "Waiting for jobs" in worker.read_log() and not has_exited(worker.get_trainer_process())
        except psutil.NoSuchProcess:
            return False

    wait_until(is_ready)
    return worker.get_trainer_process()


def submit_stalled_job(server, worker=None):
    """Submit a job that stays `running`, because the trainer of `worker` (default: `server`) is suspended."""
    wait_for_trainer(worker or server).suspend()
    job = get_json_body(server.submit(spec=TREE_SPEC))
    wait_until(lambda: get_job_status(server, job) == "running")
    return job


def wait_for_attempt_count(server, job):
    """Wait for the job, assert that it published exactly one model, and return its attempt number."""
    model = server.wait_for_model(job)
    assert [item["id"] for item in server.get("/v1/models")["items"] if item["job_id"] == job["id"]] == [model["id"]]
    return server.get(f"/v1/jobs/{job['id']}")["attempt"]


def test_models_and_running_jobs_survive_sigkill(new_database_url):
    url = new_database_url()
    with Server(url, job_lease=1) as server:
        model = server.train(spec={"kind": "random_forest"}, name="persisted")
        rows = server.get("/v1/datasets/iris/rows", limit=150)["rows"]
        expected = server.predict("persisted", rows)
        job = submit_stalled_job(server)
    with Server(url) as server:
        assert (server.get("/v1/models/persisted"), server.predict("persisted", rows)) == (model, expected)
        assert wait_for_attempt_count(server, job) == 2


def test_resumed_worker_with_expired_lease_publishes_nothing(api):
    """The shared server's worker is kept busy until the other has claimed the job."""
    api.train(spec=TREE_SPEC)  # drains the jobs of other tests from the queue
    submit_stalled_job(api)
    with ManagedProcess([ENSEMBLERY_EXECUTABLE, "worker"], api.database_url, job_lease=1) as stale_worker:
        job = submit_stalled_job(api, stale_worker)
        wait_until(lambda: try_suspend_outside_write(stale_worker.process, api))
        stale_worker.get_trainer_process().resume()  # stages a model while its worker is suspended
        api.get_trainer_process().resume()
        assert wait_for_attempt_count(api, job) == 2
        stale_worker.process.resume()
        wait_until(
            lambda: (
                "The job is done" in stale_worker.read_log() or "claimed by another worker" in stale_worker.read_log()
            )
        )
        assert wait_for_attempt_count(api, job) == 2
        stale_worker.process.terminate()
        assert stale_worker.process.wait(60) == 0


def test_retried_batch_is_counted_once_in_drift(api):
    """The first attempt scores all rows while its worker is suspended, and the job is requeued before it publishes."""
    model = api.train(spec=TREE_SPEC)
    trainer = wait_for_trainer(api)
    supervisor = trainer.parent()
    trainer.suspend()
    batch = get_json_body(api.http.post("/v1/batches", json={"model": model["id"], "dataset_id": "iris"}))
    wait_until(lambda: [worker for worker in api.get("/v1/workers")["items"] if worker["job_id"] == batch["id"]])
    with closing(Database(api.database_url)) as database:

        def list_blob_ids():
            with database.begin_read() as session:
                return set(session.scalars(text("SELECT id FROM blobs")))

        wait_until(lambda: try_suspend_outside_write(supervisor, api))
        try:
            blob_ids = list_blob_ids()
            trainer.resume()
            wait_until(lambda: list_blob_ids() - blob_ids)
            queue.release_job(database, queue.JobClaim(batch["id"], attempt=1, crash_count=0))
        finally:
            supervisor.resume()
    batch = api.get(f"/v1/batches/{batch['id']}", wait=200)
    assert (batch["status"], batch["attempt"]) == ("succeeded", 2)
    assert api.get(f"/v1/models/{model['id']}/drift")["rows"] == 150


def try_suspend_outside_write(process, server):
    """Suspend `process` unless it holds a write lock, which would block the others. Return whether it is suspended."""
    count_writers = text("SELECT count(backend_xid) FROM pg_stat_activity WHERE datname = current_database()")
    with closing(Database(server.database_url)) as database, database.begin_write() as session:
        session.connection()  # acquires SQLite's write lock
        process.suspend()
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        if database.is_sqlite or not session.scalar(count_writers):
            return True
    process.resume()
    return False


def test_repeated_crashes_fail_job_and_children_exit_with_parent(sqlite_url):
    with Server(sqlite_url, job_lease=1) as server:
        job = get_json_body(server.submit(**LONG_RUNNING_JOB))
        for attempt in (1, 2, 3):
            wait_until(lambda attempt=attempt: f"The job started, attempt {attempt}" in server.read_log())
            trainer = server.get_trainer_process()
            (trainer.parent() if attempt == 2 else trainer).kill()
            wait_until(lambda trainer=trainer: has_exited(trainer))
        error = server.get(f"/v1/jobs/{job['id']}", wait=100)["error"]
        assert "crashed 3 times" in error
        assert "SIGKILL" in error

        job = submit_stalled_job(server)
        trainer = server.get_trainer_process()
        get_json_body(server.http.post(f"/v1/jobs/{job['id']}/cancel"))
        wait_until(lambda: has_exited(trainer))  # killed after the grace period

        process_tree = server.get_process_tree()
        server.process.kill()
        wait_until(lambda: all(map(has_exited, process_tree)))


def test_cancellation_interrupts_nested_fit(api):
    job = get_json_body(api.submit("diabetes", "progression", spec=NESTED_SPEC))
    wait_until(lambda: api.get(f"/v1/jobs/{job['id']}")["progress"] > 0.03)
    assert get_json_body(api.http.post(f"/v1/jobs/{job['id']}/cancel"))["status"] == "cancelled"
    wait_until(lambda: f"job_id={job['id']} The job was cancelled" in api.read_log())
    api.train(spec=TREE_SPEC)
    assert api.get(f"/v1/jobs/{job['id']}")["model_id"] is None


def test_standalone_worker_requeues_on_sigterm_and_enforces_limits(sqlite_url):
    with Server(sqlite_url, "--no-worker") as server:
        with ManagedProcess([ENSEMBLERY_EXECUTABLE, "worker"], sqlite_url, job_lease=1000) as worker:
            job = submit_stalled_job(server, worker)
            process_tree = worker.get_process_tree()
            idle_rss_bytes = worker.get_trainer_process().memory_info().rss
            worker.process.send_signal(signal.SIGTERM)
            assert worker.process.wait(60) == 0
            wait_until(lambda: all(map(has_exited, process_tree)))
        assert (get_job_status(server, job), server.get("/v1/workers")["items"]) == ("queued", [])

        with ManagedProcess(
            [ENSEMBLERY_EXECUTABLE, "worker"], sqlite_url, job_memory_limit=idle_rss_bytes + 60 * 2**20
        ):
            assert wait_for_attempt_count(server, job) == 2
            large_job = get_json_body(server.submit("diabetes", "progression", params={"wait": 200}, spec=NESTED_SPEC))
        assert (large_job["status"], large_job["attempt"]) == ("failed", 1)
        assert "ENSEMBLERY_JOB_MEMORY_LIMIT" in large_job["error"]

        with ManagedProcess([ENSEMBLERY_EXECUTABLE, "worker"], sqlite_url, job_time_limit=0.1):
            slow_job = get_json_body(server.submit(params={"wait": 200}, **LONG_RUNNING_JOB))
        assert slow_job["status"] == "failed"
        assert "ENSEMBLERY_JOB_TIME_LIMIT" in slow_job["error"]


def test_cached_models_and_keys_work_during_postgres_outage(postgres):
    with Server(postgres.create_database()) as server:
        model = server.train(spec=TREE_SPEC, name="outage")
        key = get_json_body(server.http.post("/v1/keys", json={"scope": "train", "rate_limit": 10**6}))
        server.http.headers.update(make_auth_headers(key["key"]))
        expected = server.predict("outage", [model["example"]])
        job = submit_stalled_job(server)
        event_stream = server.http.send(server.http.build_request("GET", f"/v1/jobs/{job['id']}/events"), stream=True)
        postgres.stop()
        try:
            assert [server.http.get(path).status_code for path in ("/health/live", "/health/ready")] == [200, 503]
            assert_problem_response(server.http.get("/v1/models"), 503)
            assert_problem_response(server.submit(), 503)
            assert_problem_response(server.http.post("/v1/datasets", content="x,y\n1,a\n"), 503)
            invalid_headers = make_auth_headers(key["key"][:-1] + "x")
            assert_problem_response(server.http.get("/v1/models", headers=invalid_headers), 401)
            assert server.predict("outage", [model["example"]]) == expected
            assert "ensemblery_database_up 0" in server.http.get("/metrics").text
            server.get_trainer_process().resume()
            wait_until(lambda: "Waiting for the database" in server.read_log())
        finally:
            postgres.start()
        assert wait_for_attempt_count(server, job) == 2
        assert b'"succeeded"' in event_stream.read()
        wait_until(lambda: server.get("/v1/models/outage/drift")["rows"] == 2)
        assert server.train(spec=TREE_SPEC, name="outage")["version"] == 2
