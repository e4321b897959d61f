"""The memory limit and memory usage of the training process."""

import psutil

from ..resource_limits import get_memory_limit

DEFAULT_LIMIT_FRACTION = 0.8


def compute_default_limit() -> int:
    """Return the default limit in bytes: a fraction of the machine's memory, or of the container's if lower."""
    return int(DEFAULT_LIMIT_FRACTION * get_memory_limit())


def get_rss_bytes(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.NoSuchProcess:
        return 0
