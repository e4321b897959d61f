"""`kill -9` of each process at random moments, followed by integrity checks. Any loss exits with status 1.

python -m benchmarks.crashes

After each kill, all acknowledged data must be intact, the job must yield exactly one model with the predictions of an
uninterrupted run, and the killed process's children must exit. Finally everything is deleted, and no blob may remain.
"""

import argparse
import contextlib
import itertools
import random
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import httpx
import psutil
from ensemblery.db import blobs
from ensemblery.db.database import Database
from ensemblery.db.rows import BlobRow
from sqlalchemy import func, select, update

from . import http_load
from .pipeline import make_frames

CASES = [
    ("API", "upload"),
    ("worker", "training"),
    ("training process", "publishing"),
    ("worker", "publishing"),
    ("API's pool process", "upload"),
    ("training process", "training"),
    ("API", "training"),
    ("API", "publishing"),
]
SPEC = {"kind": "random_forest", "n_estimators": 100}


def wait_until(condition, expectation):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        check_condition(time.monotonic() < deadline, expectation)
        time.sleep(0.002)
    return value


def check_condition(condition, expectation):
    if not condition:
        raise SystemExit(f"Expected that {expectation}.")


def parse_timestamp(text):
    return datetime.fromisoformat(text).timestamp()


def has_exited(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def list_spawned_children(process):
    return [child for child in process.children() if not has_exited(child) and "spawn_main" in str(child.cmdline())]


class CrashTest:
    """An API and a worker, as separate processes that are restarted after a kill."""

    def __init__(self, stack, environment, file, seed):
        self.stack = stack
        self.environment = environment
        self.file = file
        self.rng = random.Random(seed)
        self.database = stack.enter_context(contextlib.closing(Database(environment["ENSEMBLERY_DATABASE_URL"])))
        self.start_worker()
        self.start_api()
        self.datasets = [http_load.upload_dataset(self.api, file)]
        self.jobs = []
        self.expected = self.get_probabilities(self.wait_for_job(self.submit_job()))
        start_time = time.monotonic()
        self.datasets.append(http_load.upload_dataset(self.api, file))
        self.upload_seconds = time.monotonic() - start_time
        job = self.wait_for_job(self.submit_job())
        self.job_seconds = parse_timestamp(job["finished_at"]) - parse_timestamp(job["started_at"])

    def start_api(self):
        self.api = self.stack.enter_context(http_load.run_ensemblery(None, "--no-worker", **self.environment))

    def start_worker(self):
        worker = self.worker = http_load.start_process([http_load.ENSEMBLERY, "worker"], **self.environment)
        self.stack.callback(lambda: worker.poll() is None and (worker.terminate(), worker.wait()))

    def get_json(self, path, **params):
        return self.api.get(path, params=params).raise_for_status().json()

    def submit_job(self):
        request = {"dataset_id": self.datasets[0], "target": "y", "spec": SPEC}
        self.jobs.append(self.api.post("/v1/jobs", json=request).raise_for_status().json()["id"])
        return f"/v1/jobs/{self.jobs[-1]}"

    def wait_for_job(self, path):
        job = self.get_json(path, wait=300)
        check_condition(job["status"] == "succeeded", f"the job succeeds: {job}")
        return job

    def get_probabilities(self, job):
        rows = self.get_json(f"/v1/datasets/{self.datasets[0]}/rows", limit=100)["rows"]
        response = self.api.post(f"/v1/models/{job['model_id']}/predict", json={"rows": rows})
        return response.raise_for_status().json()["probabilities"]

    def count_blobs(self):
        with self.database.begin_read() as session:
            return session.scalar(select(func.count(BlobRow.id)))

    def kill_process(self, process_name):
        """Kill the process named by `process_name`, and return the Unix time of the kill."""
        parent = self.api.process if process_name.startswith("API") else self.worker
        is_parent = process_name in ("API", "worker")
        orphans = parent.children(recursive=True) if is_parent else []
        for process in [parent] if is_parent else list_spawned_children(parent):
            process.kill()
        killed_at = time.time()
        if process_name == "worker":
            self.start_worker()
        wait_until(lambda: all(map(has_exited, orphans)), f"the children of the {process_name} end")
        if process_name == "API":
            self.start_api()
        return killed_at

    def kill_during_upload(self, process_name):
        self.datasets.append(
            http_load.upload_dataset(self.api, self.file)
        )  # its process is now warm, as when it was timed
        with ThreadPoolExecutor(1) as executor:
            upload = executor.submit(http_load.upload_dataset, self.api, self.file)
            time.sleep(self.rng.uniform(0, self.upload_seconds))
            self.kill_process(process_name)
            try:
                self.datasets.append(upload.result())
            except httpx.HTTPError:
                return True, None
        return False, None

    def kill_during_job(self, process_name, phase):
        """Return whether the kill interrupted the job, and the seconds until it restarted."""
        blobs_before = self.count_blobs()
        path = self.submit_job()
        wait_until(lambda: self.get_json(path)["status"] != "queued", "the job starts")
        if phase == "publishing":
            wait_until(lambda: self.count_blobs() > blobs_before, "the job stores its model")
        time.sleep(self.rng.uniform(0, self.job_seconds / (1 if phase == "training" else 30)))
        killed_at = self.kill_process(process_name)
        job = self.wait_for_job(path)
        check_condition(
            self.get_probabilities(job) == self.expected, "the model has the predictions of an uninterrupted run"
        )
        return (True, parse_timestamp(job["started_at"]) - killed_at) if job["attempt"] > 1 else (False, None)

    def check_integrity(self):
        dataset_ids = [dataset["id"] for dataset in self.get_json("/v1/datasets", limit=1000)["items"]]
        check_condition(set(dataset_ids) >= set(self.datasets), "every acknowledged dataset exists")
        for dataset_id in dataset_ids[:2]:
            check_condition(
                self.api.get(f"/v1/datasets/{dataset_id}/file").content == self.file, "each upload is intact"
            )
            self.get_json(f"/v1/datasets/{dataset_id}/rows", offset=self.file.count(b"\n") - 2)
        job_ids = [model["job_id"] for model in self.get_json("/v1/models", limit=1000)["items"]]
        check_condition(sorted(job_ids) == sorted(self.jobs), "each job has exactly one model")

    def check_no_leaks(self):
        for kind in ("models", "datasets"):
            for item in self.get_json(f"/v1/{kind}", limit=1000)["items"]:
                self.api.delete(f"/v1/{kind}/{item['id']}").raise_for_status()
        with self.database.begin_write() as session:
            session.execute(update(BlobRow).values(reserved_until=0))  # expire the reservations
        blobs.delete_expired(self.database)
        check_condition(self.count_blobs() == 0, "garbage collection removes the blobs of killed writers")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=32, help=f"they cycle through the {len(CASES)} cases")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lease", help="ENSEMBLERY_JOB_LEASE, if not the default")
    parser.add_argument("--database-url", help="an empty database; by default a temporary SQLite file")
    options = parser.parse_args()

    file = make_frames(options.rows)[0].to_csv(index=False).encode()
    outcomes = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        url = options.database_url or f"sqlite:///{directory}/crashes.db"
        environment = {"ENSEMBLERY_DATABASE_URL": url, "ENSEMBLERY_JOB_LEASE": options.lease or "", "TMPDIR": directory}
        crash_test = CrashTest(stack, environment, file, options.seed)
        for process_name, phase in itertools.islice(itertools.cycle(CASES), options.kills):
            outcome = (
                crash_test.kill_during_upload(process_name)
                if phase == "upload"
                else crash_test.kill_during_job(process_name, phase)
            )
            outcomes[process_name, phase].append(outcome)
            crash_test.check_integrity()
        crash_test.check_no_leaks()

    print("| Killed | During | Kills | Interrupted | Maximum time until restart |\n|---|---|---|---|---|")
    for (process_name, phase), results in sorted(outcomes.items()):
        waits = [seconds for _, seconds in results if seconds is not None]
        longest = f"{max(waits):.1f} s" if waits else ""
        interrupted_count = sum(was_interrupted for was_interrupted, _ in results)
        print(f"| The {process_name} | {phase} | {len(results)} | {interrupted_count} | {longest} |")
    print("\nNo acknowledged data was lost, and no blob leaked.")


if __name__ == "__main__":
    main()
