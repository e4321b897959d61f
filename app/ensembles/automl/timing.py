"""Deadlines and time-based progress."""

import threading
from time import monotonic, thread_time

from ..core.context import FitContext


class DeadlineExceededError(Exception):
    pass


class Timer:
    """Reports the elapsed fraction of a time budget as progress, and can interrupt a fit at the deadline."""

    def __init__(self, total_seconds: float, context: FitContext) -> None:
        self.total_seconds = total_seconds
        self.reserved_seconds = 0.0  # for work that must follow the fit
        self.reported_fraction = 0.0
        self.raises_on_deadline = False
        # The timed fit runs in this context, so that each of its progress reports checks the deadline.
        self.context = FitContext(context.seed, context.thread_count, lambda _: self.check_deadline())
        self._parent_context = context
        self._lock = threading.Lock()
        self._start_time = monotonic()
        self._start_cpu_time = thread_time()

    @property
    def elapsed_seconds(self) -> float:
        return monotonic() - self._start_time

    @property
    def remaining_seconds(self) -> float:
        return self.total_seconds - self.reserved_seconds - self.elapsed_seconds

    @property
    def cpu_seconds(self) -> float:
        """CPU time of the thread that created this timer. Only that thread may read it."""
        return thread_time() - self._start_cpu_time

    def check_deadline(self) -> None:
        """Report progress. Past the deadline, raise `DeadlineExceededError` if `raises_on_deadline` is set."""
        with self._lock:
            used_fraction = (self.elapsed_seconds + self.reserved_seconds) / self.total_seconds
            fraction = max(self.reported_fraction, min(1.0, used_fraction))
            increment = fraction - self.reported_fraction
            self.reported_fraction = fraction
        self._parent_context.advance_progress(increment)
        if self.raises_on_deadline and fraction == 1:
            raise DeadlineExceededError

    def complete_progress(self) -> None:
        self._parent_context.advance_progress(1 - self.reported_fraction)
        self.reported_fraction = 1.0
