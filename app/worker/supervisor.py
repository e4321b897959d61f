"""The worker's main loop. It does no heavy work itself, so it can always renew a lease or stop a fit."""

import contextlib
import logging
import math
import signal
import time
from collections.abc import Callable

from pydantic import ByteSize
from sqlalchemy.exc import OperationalError

from .. import temporary_files
from ..db import blobs
from ..db.database import Database, is_disk_full
from ..db.rows import generate_id
from ..errors import ErrorDetail, InputError, NotFoundError, ProcessCrashError
from ..services.jobs import jobs, publishing, queue
from ..services.monitoring import heartbeats, input_counts
from ..services.runtime import logs
from ..services.runtime.processes import SPAWN_CONTEXT, WorkerProcess, register_parent_exit_callback
from ..settings import MIB, Settings
from . import memory
from .trainer import JobRunner, SharedState

POLL_INTERVAL_SECONDS = 0.03
RENEW_INTERVAL_SECONDS = 0.25
RECOVER_INTERVAL_SECONDS = 1
MAX_RETENTION_INTERVAL_SECONDS = 60
STOP_GRACE_SECONDS = 0.75  # a fit that stops in time leaves its process warm for the next job
NICENESS = 5  # predictions on the same machine have priority
MAX_RUNNING_PROGRESS = 0.99
MAX_RETAINED_BYTES = 512 * MIB

log = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    """Run jobs until SIGINT, SIGTERM or the exit of the parent process, then requeue the running job."""
    logs.configure_logging(settings)
    worker = Worker(settings)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: worker.request_stop())
    register_parent_exit_callback(worker.request_stop)
    worker.run_jobs()


class Worker:
    """Claims jobs, runs them in a training process, and enforces their leases and limits."""

    def __init__(self, settings: Settings) -> None:
        self._id = generate_id("worker")
        self._settings = settings
        self._database = Database(settings.database_url)
        self._shared_state: SharedState = SPAWN_CONTEXT.RawValue(SharedState)
        self._trainer: WorkerProcess | None = None
        self._memory_limit = ByteSize(settings.job_memory_limit or memory.compute_default_limit())
        self._initial_rss_bytes = 0
        self._is_stopping = False  # a flag, since a signal handler must not take an event's lock
        self._last_run_times: dict[str, float] = {}
        self._last_heartbeat: object = None

    def request_stop(self) -> None:
        self._is_stopping = True

    def run_jobs(self) -> None:
        try:
            while not self._is_stopping:
                try:
                    self._run_iteration()
                except (OperationalError, ProcessCrashError) as error:
                    log.warning("The worker will retry after an error: %s", getattr(error, "orig", error))
                    time.sleep(1)
        finally:
            if self._trainer is not None:
                self._trainer.kill()
            with contextlib.suppress(OperationalError):
                heartbeats.deregister_worker(self._database, worker_id=self._id)
            self._database.close()

    def _run_iteration(self) -> None:
        """Start the training process if there is none, or else run the next queued job, if any."""
        logs.job_id.set(None)
        if self._trainer is None or not self._trainer.is_alive:
            self._start_trainer()
            return
        self._run_maintenance()
        if claim := queue.claim_job(self._database, lease_seconds=self._settings.job_lease):
            logs.job_id.set(claim.job_id)
            log.info("The job started, attempt %d.", claim.attempt)
            self._supervise_job(claim, self._trainer)
            # Freed memory is not always returned to the OS, and must not count toward the next job's limit.
            retained_bytes = self._get_rss_bytes() - self._initial_rss_bytes
            if retained_bytes > min(MAX_RETAINED_BYTES, self._memory_limit // 4):
                self._trainer.kill()
        else:
            self._send_heartbeat("idle")
            time.sleep(POLL_INTERVAL_SECONDS)

    def _start_trainer(self) -> None:
        log.info("Loading the training kernels, or compiling them at a first start. Jobs wait until then.")
        self._trainer = WorkerProcess(JobRunner, self._settings, self._shared_state, niceness=NICENESS)
        while not self._trainer.poll_result(RENEW_INTERVAL_SECONDS):
            if self._is_stopping:
                return
            self._send_heartbeat("starting")
        self._trainer.receive_result()
        log.info("Waiting for jobs.")
        self._initial_rss_bytes = self._get_rss_bytes()

    def _run_maintenance(self) -> None:
        if self._is_due("recover", RECOVER_INTERVAL_SECONDS):
            queue.recover_expired_leases(self._database)
        if self._is_due("cleanup", temporary_files.CLEANUP_INTERVAL_SECONDS):
            temporary_files.delete_stale_files()
            for delete_expired in (
                blobs.delete_expired,
                heartbeats.delete_lost_workers,
                input_counts.delete_expired_counts,
            ):
                delete_expired(self._database)
        if retention_seconds := self._settings.job_retention:
            self._delete_expired_jobs(retention_seconds)

    def _delete_expired_jobs(self, retention_seconds: float) -> None:
        is_due = self._is_due("retention", min(retention_seconds, MAX_RETENTION_INTERVAL_SECONDS))
        if is_due and jobs.delete_expired_jobs(self._database, retention_seconds=retention_seconds):
            del self._last_run_times["retention"]  # continues in the next iteration, so a backlog delays no job

    def _supervise_job(self, claim: queue.JobClaim, trainer: WorkerProcess) -> None:
        """Run the claimed job until it finishes, exceeds a limit or is cancelled."""
        self._shared_state.progress = 0.0
        self._shared_state.stop_requested = False
        deadline = time.monotonic() + self._settings.job_time_limit
        trainer.submit_call(JobRunner.run_job, claim.job_id)
        while not trainer.poll_result(POLL_INTERVAL_SECONDS):
            if self._is_stopping:
                trainer.kill()
            elif self._get_rss_bytes() > self._memory_limit:
                trainer.kill()
                limit = f"{self._memory_limit.human_readable(separator=' ')} (ENSEMBLERY_JOB_MEMORY_LIMIT)"
                return self._fail_job(claim, ErrorDetail(f"The job exceeded the memory limit of {limit}."))
            elif time.monotonic() > deadline:
                self._interrupt_job(trainer)
                limit = f"{self._settings.job_time_limit:g} s (ENSEMBLERY_JOB_TIME_LIMIT)"
                return self._fail_job(claim, ErrorDetail(f"The job exceeded the time limit of {limit}."))
            elif self._is_due("renew", RENEW_INTERVAL_SECONDS) and not self._renew_lease(claim):
                log.info("The job was cancelled or claimed by another worker.")
                return self._interrupt_job(trainer)
        return self._finalize_job(claim, trainer)

    def _finalize_job(self, claim: queue.JobClaim, trainer: WorkerProcess) -> None:
        """Publish the job's result, or record why it has none."""
        try:
            self._retry_until_written(publishing.publish_result, claim, staged=trainer.receive_result())
        except (ProcessCrashError, OperationalError) as error:
            self._handle_crash(claim, error)
        except InputError as error:
            self._fail_job(claim, *error.faults)
        except NotFoundError, blobs.MissingBlobError:
            self._fail_job(claim, ErrorDetail("The dataset or model was deleted before the job could read it."))
        except MemoryError:
            self._fail_job(claim, ErrorDetail("The job ran out of memory."))
        except Exception as error:
            log.exception("The job raised an error.")
            reason = f"The job failed with an internal error, {type(error).__name__}: {error}"
            if temporary_files.is_disk_full(error):
                reason = temporary_files.DISK_FULL_MESSAGE
            self._fail_job(claim, ErrorDetail(reason))
        else:
            log.info("The job is done.")

    def _handle_crash(self, claim: queue.JobClaim, error: ProcessCrashError | OperationalError) -> None:
        if self._is_stopping:
            log.info("The job is requeued.")
            self._retry_until_written(queue.release_job, claim)
        elif is_disk_full(error):
            self._fail_job(claim, ErrorDetail("The database's disk is full, so the job's result could not be stored."))
        else:
            reason = str(error) if isinstance(error, ProcessCrashError) else f"The database failed: {error.orig}"
            log.warning("The job crashed. %s", reason)
            self._retry_until_written(queue.record_crash, claim, reason=reason)

    def _renew_lease(self, claim: queue.JobClaim) -> bool:
        """Renew the lease and send a heartbeat. Return False if the claim is stale."""
        progress = round(min(self._shared_state.progress, MAX_RUNNING_PROGRESS), 4)
        try:
            lease_seconds = self._settings.job_lease
            is_current = queue.renew_lease(self._database, claim, lease_seconds=lease_seconds, progress=progress)
        except OperationalError:
            return True  # the database may recover before the fit ends
        self._send_heartbeat("working", claim.job_id)
        return is_current

    def _send_heartbeat(self, state: heartbeats.WorkerState, job_id: str | None = None) -> None:
        """Record a heartbeat if one is due, or if `state` or `job_id` has changed."""
        if self._is_due("heartbeat", heartbeats.HEARTBEAT_INTERVAL_SECONDS) or self._last_heartbeat != (state, job_id):
            self._last_heartbeat = state, job_id
            usage = {"memory_bytes": self._get_rss_bytes(), "memory_limit_bytes": int(self._memory_limit)}
            with contextlib.suppress(OperationalError):
                heartbeats.record_heartbeat(self._database, worker_id=self._id, state=state, job_id=job_id, **usage)

    def _get_rss_bytes(self) -> int:
        return memory.get_rss_bytes(self._trainer.pid) if self._trainer and self._trainer.is_alive else 0

    def _is_due(self, task_name: str, interval_seconds: float) -> bool:
        """Return whether the periodic task is due, and if so restart its interval."""
        if is_due := time.monotonic() > self._last_run_times.get(task_name, -math.inf) + interval_seconds:
            self._last_run_times[task_name] = time.monotonic()
        return is_due

    def _interrupt_job(self, trainer: WorkerProcess) -> None:
        """Ask the running job to stop, kill its process after a grace period, and discard any result."""
        self._shared_state.stop_requested = True
        if not trainer.poll_result(STOP_GRACE_SECONDS):
            trainer.kill()
        with contextlib.suppress(Exception):  # the job's error is irrelevant once it is interrupted
            trainer.receive_result().discard_blobs(self._database)

    def _fail_job(self, claim: queue.JobClaim, *errors: ErrorDetail) -> None:
        log.info("The job failed.")  # the reason may quote user data, so it is stored only on the job
        self._retry_until_written(queue.mark_failed, claim, errors=list(errors))

    def _retry_until_written(self, write: Callable[..., object], claim: queue.JobClaim, **arguments: object) -> None:
        """Call `write(database, claim, **arguments)`, retrying while the database is unavailable or full."""
        while True:
            try:
                write(self._database, claim, **arguments)
                return
            except OperationalError as error:
                if self._is_stopping:
                    raise
                log.warning("Waiting for the database: %s", error.orig)
                time.sleep(1)
