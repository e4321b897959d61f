"""Child processes that stay warm between calls, can be killed at any moment, and never outlive their parent."""

import contextlib
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from ...errors import ProcessCrashError
from ...settings import Settings
from .logs import configure_logging

# A fork would copy our threads' locks and our database connections.
SPAWN_CONTEXT = multiprocessing.get_context("spawn")


def register_parent_exit_callback(callback: Callable[[], object]) -> None:
    """Call `callback` on a thread when the parent process exits, even if it is killed with SIGKILL."""
    if (parent := multiprocessing.parent_process()) is None:
        return

    def wait_for_parent() -> None:
        wait([parent.sentinel])
        callback()

    threading.Thread(target=wait_for_parent, name="parent monitor", daemon=True).start()


class WorkerProcess:
    """A child process that builds `state = state_factory(settings, *arguments)` and then runs calls on that state.

    Initialization counts as the first call, so call `receive_result` once before the first `submit_call`.
    """

    def __init__(
        self, state_factory: Callable[..., object], settings: Settings, *arguments: object, niceness: int
    ) -> None:
        self._pipe, child_pipe = SPAWN_CONTEXT.Pipe()
        create_state = partial(state_factory, settings, *arguments)
        child_arguments = (child_pipe, niceness, settings, create_state)
        self._process = SPAWN_CONTEXT.Process(target=_serve_calls, args=child_arguments, daemon=True)
        self._process.start()
        child_pipe.close()

    @property
    def pid(self) -> int:
        return self._process.pid or 0

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def submit_call(self, function: Callable[..., object], *arguments: object) -> None:
        """Start `function(state, *arguments)` in the process."""
        with contextlib.suppress(OSError):  # the process has exited, which `receive_result` reports
            self._pipe.send((function, arguments))

    def poll_result(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds, and return whether the call has finished or the process has exited."""
        return self._pipe.poll(timeout)

    def receive_result(self) -> Any:
        """Wait for the call, and return its value or raise its error. Raise `ProcessCrashError` if the process died."""
        try:
            value, error = self._pipe.recv()
        except EOFError, OSError:
            self.kill()
            exit_code = self._process.exitcode or 0
            cause = (
                f"was killed by {signal.Signals(-exit_code).name}" if exit_code < 0 else f"exited with code {exit_code}"
            )
            hint = ", possibly because it ran out of memory" if exit_code == -9 else ""
            raise ProcessCrashError(f"The child process {cause}{hint}.") from None
        if error is not None:
            raise error
        return value

    def send_kill_signal(self) -> None:
        """Kill the process without waiting for it to exit, which is slow if it has allocated much memory."""
        self._process.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _serve_calls(pipe: Connection, niceness: int, settings: Settings, create_state: Callable[[], object]) -> None:
    """Run the child process's main loop."""
    register_parent_exit_callback(lambda: os._exit(1))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C signals the whole process group; the parent handles it
    if hasattr(os, "nice"):
        os.nice(niceness)
    with contextlib.suppress(OSError):  # the OOM killer should choose this process, not the API or the database
        Path("/proc/self/oom_score_adj").write_text("1000")
    configure_logging(settings)
    state = create_state()
    with contextlib.suppress(EOFError, ConnectionError):
        pipe.send((None, None))
        while True:
            pipe.send(_try_call(state, *pipe.recv()))


def _try_call(state: object, function: Callable[..., object], arguments: tuple[object, ...]) -> tuple[object, object]:
    """Return `(value, None)` if the call succeeds, and `(None, error)` if it raises."""
    try:
        return function(state, *arguments), None
    except Exception as error:
        vars(error)["frames_in_child"] = traceback.format_tb(error.__traceback__)  # tracebacks cannot be pickled
        return None, error
