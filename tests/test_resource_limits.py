"""CPU and memory limits, read from generated cgroup trees."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from ensemblery import resource_limits
from ensemblery.settings import Settings
from ensemblery.worker.memory import compute_default_limit

GIB = 2**30
V1_UNLIMITED = 9223372036854771712
V2_MOUNT = [("/", "", "cgroup2 cgroup2 rw,nsdelegate")]


def make_v1_mounts(root):
    return [(root, name, f"cgroup cgroup rw,{name}") for name in ("cpuset", "cpu,cpuacct", "memory")]


def make_v1_membership(path):
    return f"5:cpuset:/other\n4:memory:{path}\n3:cpu,cpuacct:{path}\n1:name=systemd:/other\n0::/"


def make_v1_quota(directory, quota):
    return {f"cpu,cpuacct/{directory}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{directory}/cpu.cfs_period_us": 100000}


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    """Simulate a machine of 64 CPUs and 256 GiB. A mount is (root cgroup, directory, filesystem description)."""
    monkeypatch.setattr(resource_limits, "PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=256 * GIB))

    def write_files(membership, mounts, files):
        (tmp_path / "cgroup").write_text(membership + "\n")
        lines = [rf"37 36 0:33 {root} {tmp_path}/sys\040fs/{name} rw shared:9 - {kind}" for root, name, kind in mounts]
        (tmp_path / "mountinfo").write_text("\n".join(["27 1 8:1 / / rw - ext4 /dev/sda1 rw", *lines, ""]))
        for name, content in files.items():
            path = tmp_path / "sys fs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    return write_files


CASES = {
    "v2 namespace": ("0::/", V2_MOUNT, {"cpu.max": "200000 100000", "memory.max": GIB}, 2, 1),
    "v2 unlimited": ("0::/", V2_MOUNT, {"cpu.max": "max 100000", "memory.max": "max"}, 64, 256),
    "v2 above the machine": ("0::/", V2_MOUNT, {"cpu.max": "9900000 100000", "memory.max": 999 * GIB}, 64, 256),
    "v2 fraction": ("0::/", V2_MOUNT, {"cpu.max": "75000 50000"}, 2, 256),
    "v2 below one CPU": ("0::/", V2_MOUNT, {"cpu.max": "10000 100000"}, 1, 256),
    "v2 memory.high": ("0::/", V2_MOUNT, {"memory.max": 4 * GIB, "memory.high": 3 * GIB, "memory.low": GIB}, 64, 3),
    "v2 nested": ("0::/a/b:c", V2_MOUNT, {"a/b:c/cpu.max": "300000 100000", "a/b:c/memory.max": 2 * GIB}, 3, 2),
    "v2 ancestor": (
        "0::/a/b",
        V2_MOUNT,
        {"a/cpu.max": "400000 100000", "a/b/cpu.max": "800000 100000", "a/memory.max": GIB, "a/b/memory.max": "max"},
        4,
        1,
    ),
    "v2 sibling and child": ("0::/a", V2_MOUNT, {"b/cpu.max": "100000 100000", "a/c/memory.max": GIB}, 64, 256),
    "v2 mounted subtree": (
        "0::/pods/x/app",
        [("/pods/x", "", "cgroup2 none rw")],
        {"cpu.max": "500000 100000", "app/memory.max": GIB},
        5,
        1,
    ),
    "v1 container": (
        make_v1_membership("/docker/x"),
        make_v1_mounts("/docker/x"),
        {**make_v1_quota(".", 250000), "memory/memory.limit_in_bytes": GIB},
        3,
        1,
    ),
    "v1 unlimited": (
        make_v1_membership("/"),
        make_v1_mounts("/"),
        {**make_v1_quota(".", -1), **make_v1_quota("other", 100000), "memory/memory.limit_in_bytes": V1_UNLIMITED},
        64,
        256,
    ),
    "v1 ancestor": (
        make_v1_membership("/a/b"),
        make_v1_mounts("/"),
        {**make_v1_quota("a", 600000), **make_v1_quota("a/b", -1), "memory/a/memory.limit_in_bytes": 2 * GIB},
        6,
        2,
    ),
    "v1 hidden ancestor": (
        make_v1_membership("/task/x"),
        make_v1_mounts("/task/x"),
        {"memory/memory.limit_in_bytes": V1_UNLIMITED, "memory/memory.stat": f"rss 1\nhierarchical_memory_limit {GIB}"},
        64,
        1,
    ),
    "not mounted": ("0::/a", [], {}, 64, 256),
}


@pytest.mark.parametrize(("membership", "mounts", "files", "cpu_count", "memory_gib"), CASES.values(), ids=CASES)
def test_limits_follow_cgroups(write_cgroups, membership, mounts, files, cpu_count, memory_gib):
    write_cgroups(membership, mounts, files)
    assert resource_limits.count_available_cpus() == cpu_count
    assert resource_limits.get_memory_limit() == memory_gib * GIB


def test_platform_without_cgroups_uses_whole_machine(write_cgroups):
    assert resource_limits.count_available_cpus() == 64
    assert resource_limits.get_memory_limit() == 256 * GIB


@pytest.mark.parametrize(("memory_gib", "cache_bytes"), [(2, GIB // 4), (32, GIB)])
def test_default_memory_settings_follow_cgroup(write_cgroups, memory_gib, cache_bytes):
    write_cgroups("0::/a", V2_MOUNT, {"a/memory.max": memory_gib * GIB})
    assert compute_default_limit() == int(0.8 * memory_gib * GIB)
    assert Settings().model_cache_size == cache_bytes


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="requires CPU affinity")
def test_cpu_count_follows_affinity_mask():
    """The kernel applies a cpuset by restricting this mask."""
    original_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(original_cpus)])
    try:
        assert resource_limits.count_available_cpus() == 1
    finally:
        os.sched_setaffinity(0, original_cpus)


def test_thread_setting_caps_libraries_loaded_before_and_after():
    script = """
import json, numpy, pyarrow, threadpoolctl
from ensemblery.resource_limits import limit_native_threads
from ensemblery.tables.parallel import THREAD_COUNT
limit_native_threads()
import sklearn.svm
counts = [(pool["user_api"], pool["num_threads"]) for pool in threadpoolctl.threadpool_info()]
counts += [("arrow", pyarrow.cpu_count()), ("io", pyarrow.io_thread_count()), ("tables", THREAD_COUNT)]
print(json.dumps(counts))
"""
    environment = {**os.environ, "ENSEMBLERY_THREADS": "1", "OMP_NUM_THREADS": "8", "OPENBLAS_NUM_THREADS": "8"}
    counts = json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))
    assert set(map(tuple, counts)) == {(name, 1) for name in ("blas", "openmp", "arrow", "io", "tables")}
