"""Startup time: the first start, later starts, and a small job on a warm server.

python -m benchmarks.start_up
"""

import statistics
import tempfile
import time

from . import http_load


def main():
    iris = {"dataset_id": "iris", "target": "species"}
    with tempfile.TemporaryDirectory() as directory:
        for start in ("first start", "second start", "third start"):
            start_time = time.perf_counter()
            with http_load.run_ensemblery(
                directory, NUMBA_CACHE_DIR=directory
            ) as client:  # so that the first one compiles
                ready = time.perf_counter() - start_time
                http_load.train_model(client, **iris)
                print(f"{start}: ready after {ready:.1f} s, first model after {time.perf_counter() - start_time:.1f} s")
                if start == "third start":
                    for kind in ("gradient_boosting", "random_forest"):
                        print(f"a warm iris job, {kind}: {time_job(client, **iris, spec={'kind': kind}):.2f} s")


def time_job(client, **job):
    """Return the median seconds of nine jobs, from submission to the model's description."""
    seconds = []
    for _ in range(9):
        start_time = time.perf_counter()
        http_load.train_model(client, **job)
        seconds.append(time.perf_counter() - start_time)
    return statistics.median(seconds)


if __name__ == "__main__":
    main()
