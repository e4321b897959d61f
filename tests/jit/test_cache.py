"""A damaged or unwritable kernel cache never fails a call."""

import shutil
import subprocess
import sys

import numba
import pytest
from ensemblery.jit import compilation


def triple(value):
    return 3 * value


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compilation, "get_cache_directory", compilation.get_cache_directory.__wrapped__)
    return compilation.get_cache_directory()


def run_new_kernel(value=14):
    """Call a new dispatcher, as a new process would, and return whether it loaded its code from the cache."""
    kernel = compilation.jit_entry_point(triple)
    assert kernel(value) == 3 * value
    return bool(kernel.stats.cache_hits)


def corrupt_machine_code(content):
    """Overwrite the start of the object file's code with illegal instructions. The pickle stays valid."""
    start = content.index(b"\x7fELF") + 64
    return content[:start] + b"\x0f\x0b" * 32 + content[start + 64 :]


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[: len(content) // 2], id="truncated"),
        pytest.param(lambda content: bytes(len(content)), id="zeroed"),
        pytest.param(corrupt_machine_code, marks=pytest.mark.skipif(sys.platform != "linux", reason="requires ELF")),
    ],
)
def test_damaged_entry_is_rebuilt(cache_directory, corrupt, caplog):
    assert not run_new_kernel()
    (path,) = cache_directory.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert not run_new_kernel()
    assert f"{path} cannot be loaded" in caplog.text
    assert run_new_kernel()


def test_entry_of_another_signature_is_rejected(cache_directory):
    run_new_kernel(14)
    (integer_path,) = cache_directory.iterdir()
    assert not run_new_kernel(0.5)
    (float_path,) = set(cache_directory.iterdir()) - {integer_path}
    shutil.copy(integer_path, float_path)
    assert not run_new_kernel(0.5)
    assert run_new_kernel(0.5)
    assert run_new_kernel(14)


def test_deleted_directory_is_recreated(cache_directory):
    kernel = compilation.jit_entry_point(triple)
    cache_directory.rmdir()
    assert kernel(2) == 6
    assert run_new_kernel()


def test_kernel_runs_if_directory_cannot_be_created(cache_directory):
    kernel = compilation.jit_entry_point(triple)
    cache_directory.rmdir()
    cache_directory.touch()
    assert kernel(2) == 6
    assert not run_new_kernel()


def test_failed_write_leaves_no_partial_file(tmp_path, monkeypatch):
    """A file size limit fails the write midway, as a full disk does."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = """
import resource
from ensemblery.jit.compilation import jit_entry_point
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
print(jit_entry_point(lambda value: 3 * value)(14))
"""
    result = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert result.stdout == "42\n", result.stderr
    assert "cannot be cached" in result.stderr
    assert list(tmp_path.glob("*/*")) == []
