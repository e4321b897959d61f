"""The CPUs and memory that this process may use, within the limits of its cgroup (v1 or v2) and of its ancestors."""

import math
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

PROCESS_DIRECTORY = Path("/proc/self")
# Native libraries read these when they load. Arrow sizes its CPU pool by OMP_NUM_THREADS.
_NATIVE_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@cache
def count_available_threads() -> int:
    """Return `ENSEMBLERY_THREADS` if it is set, else the number of CPUs that this process may use."""
    return _parse_limit(os.environ.get("ENSEMBLERY_THREADS", "")) or count_available_cpus()


def count_available_cpus() -> int:
    """Return the CPU count of the affinity mask, which the kernel restricts to the cpuset, or the quota rounded up."""
    cpu_counts = [os.process_cpu_count() or 1]
    for directory in _list_cgroup_directories("cpu"):
        quota_text, _, period_text = _read_text(directory / "cpu.max").partition(" ")
        quota = _parse_limit(quota_text or _read_text(directory / "cpu.cfs_quota_us"))
        period = _parse_limit(period_text or _read_text(directory / "cpu.cfs_period_us"))
        if quota and period:
            cpu_counts.append(math.ceil(quota / period))
    return min(cpu_counts)


def get_memory_limit() -> int:
    """Return the machine's memory in bytes, or the lowest cgroup limit if that is lower."""
    limit_texts = []
    for directory in _list_cgroup_directories("memory"):
        # Above memory.high the kernel throttles a process, which without swap all but stops it.
        limit_texts += [_read_text(directory / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes")]
        # In v1, this includes the ancestors that a container's mount hides.
        limit_texts += re.findall(r"hierarchical_memory_limit (\d+)", _read_text(directory / "memory.stat"))
    return min([psutil.virtual_memory().total, *filter(None, map(_parse_limit, limit_texts))])


def limit_native_threads() -> None:
    """Cap the BLAS, OpenMP and Arrow thread pools at `count_available_threads()`. A smaller pool keeps its size.

    The environment carries the cap to child processes and to libraries that load later. This affects the whole
    process, so only the server and the worker call it.
    """
    import pyarrow as pa
    from threadpoolctl import ThreadpoolController

    thread_count = count_available_threads()
    # OpenBLAS and MKL fall back to OMP_NUM_THREADS, so their own variables must not override a lower value of it.
    default_count = _parse_limit(os.environ.get("OMP_NUM_THREADS", "")) or thread_count
    for name in _NATIVE_THREAD_VARIABLES:
        os.environ[name] = str(min(thread_count, _parse_limit(os.environ.get(name, "")) or default_count))
    for library in ThreadpoolController().lib_controllers:
        library.set_num_threads(min(thread_count, library.num_threads))
    pa.set_cpu_count(min(thread_count, pa.cpu_count()))
    pa.set_io_thread_count(min(thread_count, pa.io_thread_count()))
    os.environ["ARROW_IO_THREADS"] = str(pa.io_thread_count())


def _list_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroup for `controller` and of its visible ancestors."""
    for line in _read_text(PROCESS_DIRECTORY / "cgroup").splitlines():
        _, controllers, cgroup_path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):  # the v2 hierarchy lists no controllers
            continue
        for mount_root, mount_point in _list_cgroup_mounts(controller if controllers else None):
            yield mount_point
            # Without a cgroup namespace, the path is the host's, and a container mounts only its own subtree.
            if PurePosixPath(cgroup_path).is_relative_to(mount_root):
                names = PurePosixPath(cgroup_path).relative_to(mount_root).parts
                yield from (mount_point.joinpath(*names[: depth + 1]) for depth in range(len(names)))


def _list_cgroup_mounts(v1_controller: str | None) -> Iterator[tuple[str, Path]]:
    """Yield the root cgroup and the mount point of each mount of a v1 controller, or of the v2 hierarchy for None."""
    for line in _read_text(PROCESS_DIRECTORY / "mountinfo").split("\n"):
        if match := re.fullmatch(r"(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S* (\S+)", line):
            mount_root, mount_point, filesystem, options = match.groups()
            if v1_controller in options.split(",") if v1_controller else filesystem == "cgroup2":
                yield _unescape_path(mount_root), Path(_unescape_path(mount_point))


def _unescape_path(path: str) -> str:
    """Decode the octal escapes that mountinfo uses for whitespace and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _read_text(path: Path) -> str:
    """Return the content of `path`, or "" if this platform or cgroup has no such readable file."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _parse_limit(text: str) -> int | None:
    """Return the positive integer in `text`, else None. A cgroup without a limit has "max" in v2 and -1 in v1."""
    return int(text) or None if text.strip().isdecimal() else None
