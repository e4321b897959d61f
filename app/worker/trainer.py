"""The code that runs in the training process, which is the only process that imports the learners."""

import ctypes
import logging
import os
import threading
import time
from collections.abc import Callable
from functools import partial

from ..db.database import Database
from ..db.rows import JobRow
from ..errors import NotFoundError
from ..resource_limits import count_available_threads
from ..services.jobs.publishing import StagedResult
from ..services.runtime import logs
from ..settings import Settings

log = logging.getLogger(__name__)


class SharedState(ctypes.Structure):
    """Memory that the training process shares with its supervisor."""

    _fields_ = (("progress", ctypes.c_double), ("stop_requested", ctypes.c_bool))


class StoppedError(Exception):
    """The supervisor has asked the running job to stop."""


class JobRunner:
    def __init__(self, settings: Settings, shared_state: SharedState) -> None:
        from ..ensembles.warm_up import warm_up_fitting, warm_up_prediction
        from ..services.jobs.batch_scoring import run_batch_job
        from ..services.jobs.training import run_training_job

        started_at = time.monotonic()
        self._job_functions: dict[str, Callable[..., StagedResult]] = {
            "training": partial(run_training_job, scheduler=settings.dask_scheduler),
            "batch": run_batch_job,
        }
        self._database = Database(settings.database_url)
        self._shared_state = shared_state
        self._thread_count = settings.threads or count_available_threads()
        self._progress_lock = threading.Lock()
        warm_up_fitting()
        warm_up_prediction()
        seconds = time.monotonic() - started_at
        log.info("Ready to train in process %d on %d threads, after %.1f s.", os.getpid(), self._thread_count, seconds)

    def run_job(self, job_id: str) -> StagedResult:
        logs.job_id.set(job_id)
        with self._database.begin_read() as session:
            if (job := session.get(JobRow, job_id)) is None:
                raise NotFoundError("The job was cancelled and deleted.")
        run_job = self._job_functions[job.kind]
        return run_job(self._database, job, thread_count=self._thread_count, on_progress=self._report_progress)

    def _report_progress(self, increment: float) -> None:
        """Add `increment` to the job's progress, or raise `StoppedError` if a stop was requested."""
        if self._shared_state.stop_requested:
            raise StoppedError
        with self._progress_lock:
            self._shared_state.progress += increment
