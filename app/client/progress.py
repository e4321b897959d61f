"""Progress reporting for uploads, jobs and downloads."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ProgressCallback = Callable[[str, float], None]  # (phase, completed fraction)
ProgressOption = bool | ProgressCallback | None


def is_progress_enabled(progress: ProgressOption) -> bool:
    """Return whether to report progress. None enables it in a terminal or a notebook."""
    if progress is None:
        return (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    return bool(progress)


@contextmanager
def open_progress_reporter(progress: ProgressOption) -> Iterator[ProgressCallback]:
    """Yield the caller's callback, a no-op, or a callback that updates a transient progress bar on stderr."""
    if callable(progress):
        yield progress
    elif not is_progress_enabled(progress):
        yield lambda *_: None
    else:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=console.is_terminal) as progress_bar:
            task_id = progress_bar.add_task("", total=1)
            yield lambda phase, fraction: progress_bar.update(task_id, description=phase, completed=fraction)
