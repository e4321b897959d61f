"""`ensemblery serve`, `ensemblery worker` and `ensemblery backup`"""

import os
import signal
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

commands = Typer()


@commands.command("serve")
def run_server(
    host: Annotated[str, Option("--host", help="Bind address. Non-loopback requires an API key.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", min=0, max=65535, help="TCP port.")] = 8000,
    process_count: Annotated[int, Option("--workers", min=1, help="Number of API processes.")] = 1,
    with_worker: Annotated[bool, Option("--worker/--no-worker", help="Also run one training worker.")] = True,
    root_path: Annotated[str, Option("--root-path", help="Path prefix of a reverse proxy. Requires an API key.")] = "",
) -> None:
    """Migrate the database, then run the API and one training worker."""
    import uvicorn

    from ..middleware.authorization import is_loopback
    from ..middleware.idle_timeout import IdleTimeoutProtocol
    from ..resource_limits import limit_native_threads
    from ..services.auth import keys
    from ..services.runtime import logs
    from ..worker.embedded import run_embedded_worker
    from .startup import load_settings, open_database

    settings = load_settings()
    limit_native_threads()
    logs.configure_logging(settings)
    with closing(open_database(settings)) as database:
        has_key = settings.api_key is not None or keys.has_any_key(database)
    prefix = f"/{root_path.strip('/')}".rstrip("/")
    if not has_key and (prefix or not is_loopback(host)):
        option = f"--root-path {prefix}" if prefix else f"--host {host!r}"
        hint = "Run `ensemblery keys create admin`, or set ENSEMBLERY_API_KEY to a long random string."
        sys.exit(f"{option} exposes the server to other machines, so it requires an API key. {hint}")
    _raise_open_file_limit()
    # Uvicorn re-raises SIGTERM after shutdown. Converting it to SystemExit lets the worker requeue its job.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if process_count > 1 and settings.metrics_folder is None:
            metrics_directory = tempfile.TemporaryDirectory(prefix="ensemblery-metrics-")
            os.environ["ENSEMBLERY_METRICS_FOLDER"] = stack.enter_context(metrics_directory)
        if with_worker:
            stack.enter_context(run_embedded_worker(settings))
        uvicorn.run(
            f"{__name__.partition('.')[0]}.main:app",
            host=host,
            port=port,
            workers=process_count,
            root_path=prefix,
            log_config=None,
            access_log=False,  # the application's access log has request ids and omits the query string
            proxy_headers=has_key,
            server_header=False,
            http=IdleTimeoutProtocol,
            ws="none",
            timeout_keep_alive=75,  # exceeds the idle timeout of proxies and clients, so that they close first
            timeout_graceful_shutdown=10,
            timeout_worker_healthcheck=60,
        )


def _raise_open_file_limit() -> None:
    """Raise the soft limit of file descriptors. Each connection uses one, and the usual default is only 1,024."""
    import resource

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS rejects a value above its per-process maximum
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(hard_limit, 2**16)), hard_limit))


@commands.command("worker")
def run_worker() -> None:
    """Run a training worker without the API. Any number of workers can share one database."""
    from ..resource_limits import limit_native_threads
    from ..worker import supervisor
    from .startup import load_settings, open_database

    settings = load_settings()
    limit_native_threads()
    open_database(settings).close()
    supervisor.run_worker(settings)


@commands.command("backup")
def write_backup(file: Annotated[Path, Argument(help="New backup file. To restore, serve a copy of it.")]) -> None:
    """Write a consistent snapshot of a SQLite database, which may be in use."""
    import sqlite3

    from .startup import load_settings, open_database

    with closing(open_database(load_settings(), must_exist=True)) as database:
        if not database.is_sqlite:
            sys.exit(
                "This command supports only SQLite. For Postgres, use: pg_dump --format=custom --file=FILE DATABASE_URL"
            )
        if file.exists():
            sys.exit(f"{file} already exists.")
        try:
            database.write_backup(file)
        except (sqlite3.Error, OSError) as error:
            sys.exit(f"Backup failed: {error}")
    print(f"Wrote {file} ({file.stat().st_size:,} bytes).")
