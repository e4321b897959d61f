"""Real server processes and real databases for the tests."""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sysconfig
import tempfile
import textwrap
import time
from pathlib import Path

import httpx
import psutil
import psycopg

PROJECT_ROOT = Path(__file__).parents[2]
ENSEMBLERY_EXECUTABLE = str(Path(sysconfig.get_path("scripts")) / "ensemblery")
UNPRIVILEGED_USER = "nobody" if os.geteuid() == 0 else None  # Postgres and PgBouncer will not run as root
# A job that runs until it is stopped.
LONG_RUNNING_JOB = {
    "dataset_id": "diabetes",
    "target": "progression",
    "spec": {"kind": "gradient_boosting", "n_estimators": 100_000, "max_depth": 3, "learning_rate": 0.001},
    "evaluation": {"folds": 100},
}


def find_free_port():
    """Return a free port below the ephemeral range, so that no client socket takes it before the server binds it."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            port = 10_000 + secrets.randbelow(22_000)
            probe.bind(("127.0.0.1", port))
            return port


def wait_until(condition, timeout=120):
    """Poll `condition()` and return its first truthy value. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was not met within {timeout} s"
        time.sleep(0.03)
    return value


def make_environment(database_url, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ENSEMBLERY_")}
    variables = {f"ENSEMBLERY_{name.upper()}": str(value) for name, value in settings.items()}
    inherited["OPENBLAS_NUM_THREADS"] = "1"  # idle OpenBLAS threads busy-wait, which starves the other servers
    inherited["PYTHONWARNINGS"] = "error::DeprecationWarning,error::FutureWarning"
    return {**inherited, "ENSEMBLERY_DATABASE_URL": database_url, "ENSEMBLERY_LOG_LEVEL": "debug", **variables}


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def make_auth_headers(key):
    return {"Authorization": f"Bearer {key}"}


def run_command(database_url, *arguments, **settings):
    env = make_environment(database_url, **settings)
    return subprocess.run(
        [ENSEMBLERY_EXECUTABLE, *map(str, arguments)], env=env, capture_output=True, text=True, timeout=120
    )


def get_json_body(response):
    assert response.is_success, f"{response.status_code} {response.text[:2000]}"
    return response.json()


def assert_problem_response(response, status):
    assert response.status_code == status, response.text[:2000]
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()


def _send_signal(processes, signal_number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(signal_number)


class ManagedProcess:
    """A subprocess with a captured log. Leaving the block kills its whole process tree with SIGKILL."""

    def __init__(self, command, database_url, cwd=None, **settings):
        self.database_url = database_url
        self._log_file = tempfile.TemporaryFile()  # noqa: SIM115
        env = make_environment(database_url, **settings)
        self.process = psutil.Popen(command, env=env, cwd=cwd, stdout=self._log_file, stderr=self._log_file)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _send_signal(self.get_process_tree(), signal.SIGKILL)
        self.process.wait()
        print(self.read_log())  # pytest shows it if the test failed
        self._log_file.close()

    def read_log(self):
        return os.pread(self._log_file.fileno(), 2**24, 0).decode()

    def get_process_tree(self):
        return [] if self.process.poll() is not None else [self.process, *self.process.children(recursive=True)]

    def get_trainer_process(self):
        """Return the training process that was logged last."""
        return psutil.Process(int(self.read_log().rpartition("Ready to train in process ")[2].split()[0]))


class Server(ManagedProcess):
    """An API server on a free loopback port. Entering the block waits until the path `ready` responds."""

    def __init__(
        self, database_url, *options, command=(ENSEMBLERY_EXECUTABLE, "serve"), ready_path="/health/ready", **settings
    ):
        self.port = find_free_port()
        self._ready_path = ready_path
        super().__init__([*command, "--port", str(self.port), *options], database_url, **settings)
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)

    def __enter__(self):
        try:
            wait_until(self._is_ready, timeout=300)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        super().__exit__()

    def _is_ready(self):
        assert self.process.poll() is None, "the server exited"
        with contextlib.suppress(httpx.TransportError):
            return self.http.get(self._ready_path).is_success

    def get(self, path, **params):
        return get_json_body(self.http.get(path, params=params))

    def upload(self, content, **params):
        return get_json_body(self.http.post("/v1/datasets", content=content, params=params))

    def submit(self, dataset_id="iris", target="species", params=None, **fields):
        return self.http.post("/v1/jobs", params=params, json={"dataset_id": dataset_id, "target": target, **fields})

    def wait_for_model(self, job):
        job = self.get(f"/v1/jobs/{job['id']}", wait=280)
        assert job["status"] == "succeeded", job
        return self.get(f"/v1/models/{job['model_id']}")

    def train(self, *arguments, **fields):
        return self.wait_for_model(get_json_body(self.submit(*arguments, **fields)))

    def predict(self, ref, rows, **fields):
        return get_json_body(self.http.post(f"/v1/models/{ref}/predict", json={"rows": rows, **fields}))


class PostgresServer:
    """A temporary Postgres server on loopback."""

    @staticmethod
    def find_bin_directory():
        debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        initdb = shutil.which("initdb") or next(iter(debian_paths), None)
        return initdb and Path(initdb).resolve().parent

    def __init__(self):
        self._bin_directory = self.find_bin_directory()
        self.port = find_free_port()
        self._database_count = 0
        self._directory = tempfile.mkdtemp(prefix="ensemblery-postgres-")
        if UNPRIVILEGED_USER:
            shutil.chown(self._directory, UNPRIVILEGED_USER)
        self._run_server_program(
            "initdb", "--auth=trust", "--username=tests", "--encoding=UTF8", "--locale=C", "--no-sync"
        )
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._directory} -c fsync=off"
        self._run_server_program("pg_ctl", "start", "--wait", "--log", f"{self._directory}/log", "--options", options)

    def stop(self):
        self._run_server_program("pg_ctl", "stop", "--wait", "--mode=fast")

    @contextlib.contextmanager
    def suspend(self):
        """Stop all server processes with SIGSTOP for the duration of the block. Their sockets stay open."""
        postmaster = psutil.Process(int(Path(self._directory, "data/postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [postmaster, *postmaster.children()]
        try:
            _send_signal(processes, signal.SIGSTOP)
            yield
        finally:
            _send_signal(processes, signal.SIGCONT)

    def stop_and_delete(self):
        self.stop()
        shutil.rmtree(self._directory)

    def create_database(self):
        self._database_count += 1
        server_url = f"postgresql://tests@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE test_{self._database_count}")
        return f"{server_url}/test_{self._database_count}"

    def run_client(self, program, *arguments):
        subprocess.run([self._bin_directory / program, *arguments], check=True)

    def _run_server_program(self, program, *arguments):
        command = [self._bin_directory / program, "--pgdata", f"{self._directory}/data", *arguments]
        subprocess.run(command, user=UNPRIVILEGED_USER, cwd=self._directory, check=True, stdout=subprocess.DEVNULL)


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextlib.contextmanager
def run_pgbouncer(postgres):
    """Run PgBouncer in transaction mode on loopback, and provide a factory of empty databases behind it."""
    port = find_free_port()
    configuration = f"""
        [databases]
        * = host=127.0.0.1 port={postgres.port} user=tests
        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = {port}
        unix_socket_dir =
        auth_type = any
        pool_mode = transaction
        default_pool_size = 3
        server_round_robin = 1
    """

    def is_listening():
        assert process.poll() is None, "PgBouncer exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
        Path(file.name).write_text(textwrap.dedent(configuration))
        Path(file.name).chmod(0o644)
        with subprocess.Popen([find_pgbouncer(), "--quiet", file.name], user=UNPRIVILEGED_USER) as process:
            try:
                wait_until(is_listening)
                yield lambda: postgres.create_database().replace(f":{postgres.port}/", f":{port}/")
            finally:
                process.kill()
