"""Time and memory measurement."""

import ctypes
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def measure_best_seconds(function, budget):
    """Return the minimum duration of `function` over up to 15 runs within `budget` seconds."""
    times = []
    start = time.perf_counter()
    while not times or (time.perf_counter() - start + min(times) < budget and len(times) < 15):
        run_start = time.perf_counter()
        function()
        times.append(time.perf_counter() - run_start)
    return min(times)


def get_peak_megabytes(reset=False):
    """Return the peak RSS of this process in MiB, or NaN outside Linux."""
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    if reset:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024


def run_in_subprocess(function, *arguments):
    """Return `function(*arguments)`, computed in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
