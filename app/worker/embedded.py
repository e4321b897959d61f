"""The worker that `ensemblery serve` keeps running beside the API."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait

from ..services.runtime.processes import SPAWN_CONTEXT
from ..settings import Settings
from .supervisor import run_worker

STOP_TIMEOUT_SECONDS = 8

log = logging.getLogger(__name__)


@contextmanager
def run_embedded_worker(settings: Settings) -> Iterator[None]:
    """Run a worker process for the duration of the block, restarting it whenever it exits."""
    stop_event = threading.Event()

    def supervise_worker() -> None:
        while not stop_event.is_set():
            process = SPAWN_CONTEXT.Process(target=run_worker, args=(settings,))
            process.start()
            while not stop_event.is_set() and not wait([process.sentinel], timeout=0.2):
                pass
            process.terminate()
            process.join(STOP_TIMEOUT_SECONDS)
            process.kill()
            if not stop_event.wait(1):
                log.warning("The worker exited with code %s, and is being restarted.", process.exitcode)

    monitor_thread = threading.Thread(target=supervise_worker, name="worker monitor")
    monitor_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        monitor_thread.join()
