"""Temporary files for uploads and large responses."""

import contextlib
import errno
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

TEMP_FILE_PREFIX = "ensemblery-scratch-"
STALE_SECONDS = 3600
CLEANUP_INTERVAL_SECONDS = 600
DISK_FULL_MESSAGE = "The disk that holds temporary files is full. Nothing was stored."


@contextlib.contextmanager
def create_temp_file() -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(prefix=TEMP_FILE_PREFIX) as file:
        yield Path(file.name)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def delete_stale_files() -> None:
    """Delete old files that killed processes left behind. Open files, such as those of a long batch, are kept."""
    for path in Path(tempfile.gettempdir()).resolve().glob(f"{TEMP_FILE_PREFIX}*"):
        with contextlib.suppress(OSError):  # owned by another user, or deleted concurrently
            if path.stat().st_mtime < time.time() - STALE_SECONDS and not _is_open(path):
                path.unlink()


def _is_open(path: Path) -> bool:
    processes = psutil.process_iter(["open_files"], ad_value=())
    return any(file.path == str(path) for process in processes for file in process.info["open_files"])
