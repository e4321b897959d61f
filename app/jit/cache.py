"""The on-disk cache of a kernel's machine code, which treats a damaged entry as a miss.

Numba's own cache raises on a truncated file or a full disk, and executes corrupted machine code. It also numbers its
data files through an index, so two processes that compile different signatures at once can swap their entries.
"""

import contextlib
import hashlib
import logging
import pickle
import sys
import uuid
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_CHECKSUM_BYTES = 32

logger = logging.getLogger(__name__)


class KernelCache(NullCache):  # type: ignore[misc]
    """One file for each signature and CPU model: a checksum, then the pickled compile result."""

    def __init__(self, function: FunctionType, directory: Path) -> None:
        self._function = function
        self._directory = directory

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the cached compile result, or None, after which Numba compiles the kernel and saves it."""
        target_context.refresh()
        path = self._get_entry_path(signature, target_context.codegen())
        try:
            content = path.read_bytes()
            payload = content[_CHECKSUM_BYTES:]
            if content[:_CHECKSUM_BYTES] != _compute_checksum(path, payload):
                raise ValueError("checksum mismatch")
            return CompileResult._rebuild(target_context, *pickle.loads(payload))
        except FileNotFoundError:
            return None
        except Exception as error:
            logger.warning("The cached kernel %s cannot be loaded, so it is recompiled: %s", path, error)
            return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        """Write an entry atomically. If that fails, the kernel still runs from memory."""
        if compile_result.library.has_dynamic_globals:  # their addresses are valid only in this process
            return
        path = self._get_entry_path(signature, compile_result.codegen)
        payload = dumps(compile_result._reduce())
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            temporary_path.write_bytes(_compute_checksum(path, payload) + payload)
            temporary_path.replace(path)
        except OSError as error:
            logger.warning("The kernel %s cannot be cached, so each process compiles it: %s", path, error)
            with contextlib.suppress(OSError):
                temporary_path.unlink()

    def _get_entry_path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        location = (function.__module__, function.__qualname__, function.__code__.co_firstlineno)
        key = (location, list(map(str, signature)), codegen.magic_tuple(), sys.version)
        digest = hashlib.blake2b(repr(key).encode(), digest_size=16).hexdigest()
        return self._directory / f"{function.__name__}-{digest}.kernel"


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """Hash `payload` with the file name, so that another kernel's intact entry is rejected too."""
    return hashlib.sha256(path.name.encode() + payload).digest()
