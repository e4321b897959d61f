"""Full disks, deletions and backups."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ensemblery.db.database import Database
from sqlalchemy import text
from support.servers import (
    ENSEMBLERY_EXECUTABLE,
    LONG_RUNNING_JOB,
    Server,
    assert_problem_response,
    get_json_body,
    run_command,
    wait_until,
)

FOREST_SPEC = {"kind": "extra_trees", "n_estimators": 60, "min_samples_leaf": 1}
UNSHARE_COMMAND = ["unshare", "--map-root-user", "--mount"]


def make_csv(row_count):
    numbers = np.random.default_rng(0).random((row_count, 5))
    return "a,b,c,d,y\n" + "\n".join(",".join(f"{number:.9f}" for number in row) for row in numbers)


def count_stored_bytes(url):
    with Database(url).begin_read() as session:
        return session.scalar(text("SELECT coalesce(sum(length(content)), 0) FROM chunks"))


def fill_disk(directory):
    """Write a file until the file system is full, and return its path."""
    with pytest.raises(OSError, match="No space left"), (directory / "filler").open("wb", buffering=0) as file:
        file.writelines(iter(lambda: bytes(2**16), None))
    return directory / "filler"


def test_full_disk_returns_507_and_server_recovers(tmp_path):
    """The server's mount namespace has two small file systems: for the database, and for temporary files."""
    if (
        not shutil.which("unshare")
        or subprocess.run([*UNSHARE_COMMAND, "mount", "-t", "tmpfs", "-", tmp_path]).returncode
    ):
        pytest.skip("Unprivileged mount namespaces are not available.")
    mount_script = (
        'for name in data temporary; do mkdir $name; mount -t tmpfs -o size=24m - $name; done; exec "$0" "$@"'
    )
    command = [
        "env",
        f"TMPDIR={tmp_path}/temporary",
        *UNSHARE_COMMAND,
        "sh",
        "-ec",
        mount_script,
        ENSEMBLERY_EXECUTABLE,
        "serve",
    ]
    with Server(f"sqlite:///{tmp_path}/data/test.db", command=command, cwd=tmp_path) as server:
        mounted_directory = Path(f"/proc/{server.process.pid}/root{tmp_path}")
        file = make_csv(40_000)
        dataset = server.upload(make_csv(3000))
        model = server.train(dataset["id"], "y", spec={"kind": "tree", "max_depth": 2})
        expected = server.predict(model["id"], [model["example"]])

        filler_path = fill_disk(mounted_directory / "temporary")
        problem = assert_problem_response(server.http.post("/v1/datasets", content=file), 507)
        assert "temporary files" in problem["detail"]
        filler_path.unlink()

        filler_path = fill_disk(mounted_directory / "data")
        assert_problem_response(server.submit(dataset["id"], "y"), 507)
        os.truncate(filler_path, filler_path.stat().st_size - 2**22)  # enough free space for rows, but not for blobs
        problem = assert_problem_response(server.http.post("/v1/datasets", content=file), 507)
        assert "database's disk" in problem["detail"]
        job = get_json_body(server.submit(dataset["id"], "y", params={"wait": 100}, spec=FOREST_SPEC))
        assert "disk is full" in job["error"]
        assert server.predict(model["id"], [model["example"]]) == expected
        assert [server.get(f"/v1/{kind}")["total"] for kind in ("datasets", "models")] == [1, 1]
        assert server.http.delete(f"/v1/models/{model['id']}").is_success
        filler_path.unlink()

        assert server.upload(file)["rows"] == 40_000
        server.train(dataset["id"], "y", spec=FOREST_SPEC)


def test_postgres_disk_full_error_returns_507(api):
    """A trigger simulates the `disk_full` error."""
    if api.database_url.startswith("sqlite"):
        pytest.skip("The previous test covers SQLite with a real full disk.")
    dataset = api.upload(make_csv(50))
    database = Database(api.database_url)
    expected = count_stored_bytes(api.database_url)
    with database.begin_write() as session:
        function_body = "BEGIN RAISE disk_full; END"
        session.execute(
            text(f"CREATE FUNCTION raise_disk_full() RETURNS trigger AS '{function_body}' LANGUAGE plpgsql")
        )
        session.execute(
            text("CREATE TRIGGER raise_disk_full BEFORE INSERT ON chunks EXECUTE FUNCTION raise_disk_full()")
        )
    try:
        assert_problem_response(api.http.post("/v1/datasets", content=make_csv(50)), 507)
        job = get_json_body(api.submit(dataset["id"], "y", params={"wait": 100}, spec=FOREST_SPEC))
        assert "disk is full" in job["error"]
    finally:
        with database.begin_write() as session:
            session.execute(text("DROP FUNCTION raise_disk_full CASCADE"))
    assert count_stored_bytes(api.database_url) == expected


def test_deletion_frees_disk_space(api):
    database = Database(api.database_url)
    expected = count_stored_bytes(api.database_url)

    def measure_database_bytes():
        if database.is_sqlite:
            with database.begin_read() as session:
                return session.scalar(text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(text("VACUUM chunks"))  # instead of waiting for autovacuum
            return connection.scalar(text("SELECT pg_total_relation_size('chunks')"))

    initial_bytes = measure_database_bytes()
    dataset = api.upload(make_csv(8000))
    model = api.train(dataset["id"], "y", spec=FOREST_SPEC)
    added_bytes = measure_database_bytes() - initial_bytes
    assert added_bytes > 2**21
    for path in (f"/v1/datasets/{dataset['id']}", f"/v1/models/{model['id']}"):
        assert api.http.delete(path).is_success
    assert count_stored_bytes(api.database_url) == expected
    wait_until(lambda: measure_database_bytes() - initial_bytes < added_bytes / 5)
    if database.is_sqlite:
        wait_until(lambda: database.sqlite_path.stat().st_size - initial_bytes < added_bytes / 5)


def test_online_backup_restores_identical_predictions(api, request, tmp_path):
    dataset = api.upload(make_csv(300))
    model = api.train(dataset["id"], "y", spec=FOREST_SPEC, name="backed-up")
    get_json_body(api.http.put("/v1/models/backed-up/aliases/production", json={"version": model["version"]}))
    rows = api.get(f"/v1/datasets/{dataset['id']}/rows", limit=300)["rows"]
    expected = api.predict("backed-up@production", rows, coverage=0.9)
    running_job = get_json_body(api.submit(**LONG_RUNNING_JOB))
    backup_path = tmp_path / "backup"
    if api.database_url.startswith("sqlite"):
        assert run_command(api.database_url, "backup", backup_path).returncode == 0
        restored_url = f"sqlite:///{backup_path}"
    else:
        postgres = request.getfixturevalue("postgres")
        postgres.run_client("pg_dump", "--format=custom", f"--file={backup_path}", api.database_url)
        restored_url = postgres.create_database()
        postgres.run_client("pg_restore", "--no-owner", f"--dbname={restored_url}", backup_path)
    get_json_body(api.http.post(f"/v1/jobs/{running_job['id']}/cancel"))

    with Server(restored_url, "--no-worker") as server:
        assert server.predict("backed-up@production", rows, coverage=0.9) == expected
        assert server.http.get(f"/v1/datasets/{dataset['id']}/file").text == make_csv(300)
        assert server.get(f"/v1/jobs/{running_job['id']}")["status"] in ("queued", "running")
        assert server.upload(make_csv(10))["rows"] == 10
