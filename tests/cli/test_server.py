import gzip
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from ensemblery.db.database import Database
from ensemblery.services.jobs import jobs
from support.servers import (
    ENSEMBLERY_EXECUTABLE,
    LONG_RUNNING_JOB,
    PROJECT_ROOT,
    Server,
    assert_problem_response,
    get_json_body,
    has_exited,
    make_environment,
    wait_until,
)

TREE_SPEC = {"kind": "tree"}


@pytest.mark.parametrize(
    ("options", "settings", "expected_message"),
    [
        (["--host", "192.0.2.1"], {}, "ENSEMBLERY_API_KEY"),
        (["--root-path", "/ml"], {"api_key": ""}, "ENSEMBLERY_API_KEY"),
        ([], {"api_key": " "}, "ENSEMBLERY_API_KEY"),
        ([], {"cors_origins": "shop.example"}, "is not an origin"),
        ([], {"model_cache_size": "plenty"}, "ENSEMBLERY_MODEL_CACHE_SIZE"),
        ([], {"database_url": "sqlite://"}, "must be a file"),
        ([], {"database_url": "sqlite:///no/such/directory.db"}, "unable to open"),
    ],
)
def test_invalid_configuration_exits_with_message(tmp_path, sqlite_url, options, settings, expected_message):
    env = make_environment(**{"database_url": sqlite_url, **settings})
    result = subprocess.run(
        [ENSEMBLERY_EXECUTABLE, "serve", *options], env=env, cwd=tmp_path, capture_output=True, timeout=60
    )
    assert result.returncode == 1
    assert expected_message.encode() in result.stderr
    assert b"Traceback" not in result.stderr


def test_new_versions_and_deletions_propagate_to_all_api_processes(sqlite_url):
    with Server(sqlite_url) as training_server, Server(sqlite_url, "--no-worker", "--workers", "2") as api_server:
        first_model = training_server.train(spec=TREE_SPEC, name="shared")

        def get_serving_model_ids():
            url = f"{api_server.url}/v1/models/shared/predict"
            body = {"rows": [first_model["example"]]}
            client = httpx.Client(headers={"Connection": "close"}, timeout=60, trust_env=False)
            with client, ThreadPoolExecutor(8) as executor:
                return set(executor.map(lambda _: client.post(url, json=body).json().get("model_id"), range(32)))

        wait_until(lambda: api_server.read_log().count("Ready to predict") == 2)
        assert get_serving_model_ids() == {first_model["id"]}
        second_model = training_server.train(spec=TREE_SPEC, name="shared")
        wait_until(lambda: get_serving_model_ids() == {second_model["id"]})
        for model in (first_model, second_model):
            training_server.http.delete(f"/v1/models/{model['id']}")
        wait_until(lambda: get_serving_model_ids() == {None})

        processes = api_server.get_process_tree()
        api_server.process.kill()
        wait_until(lambda: all(map(has_exited, processes)))


def test_limits_are_enforced_and_sigterm_closes_streams_and_requeues_job(sqlite_url):
    with Server(sqlite_url, max_upload_size="1KB", max_predict_size=100, max_queued_jobs=1) as server:
        file = b"x,y\n" + b"1,a\n" * 300
        assert_problem_response(server.http.post("/v1/datasets", content=file), 413)
        assert_problem_response(server.http.post("/v1/datasets", content=iter([file[:900], file[900:]])), 413)
        assert_problem_response(server.http.post("/v1/datasets", files={"file": file}), 413)
        predict_path = f"/v1/models/{server.train(spec=TREE_SPEC)['id']}/predict"
        assert_problem_response(server.http.post(predict_path, content=file[:101]), 413)
        for path in ("/v1/datasets", predict_path):
            problem = assert_problem_response(server.http.post(path, content=gzip.compress(file)), 422)
            assert "decompressed" in problem["detail"]
        assert_problem_response(server.submit(exclude=["x" * 2**21]), 413)

        job = get_json_body(server.submit(**LONG_RUNNING_JOB))
        wait_until(lambda: server.get(f"/v1/jobs/{job['id']}")["status"] == "running")
        get_json_body(server.submit())
        assert_problem_response(server.submit(), 429)

        processes = server.get_process_tree()
        with server.http.stream("GET", f"/v1/jobs/{job['id']}/events") as events:
            server.process.send_signal(signal.SIGTERM)
            assert json.loads(events.read().splitlines()[0].removeprefix(b"data:"))["id"] == job["id"]
        assert server.process.wait(60) == 0
        wait_until(lambda: all(map(has_exited, processes)))
        assert "Traceback" not in server.read_log()
    assert jobs.get_job(Database(sqlite_url), job_id=job["id"])["status"] == "queued"


def test_installed_wheel_serves_beside_unrelated_app_package(tmp_path, sqlite_api):
    """The shared server's worker does the training, to avoid recompiling its kernels for the new install path."""
    source = tmp_path / "source"
    site = tmp_path / "site"
    home = tmp_path / "home"
    for name in ("app", "migrations"):
        shutil.copytree(PROJECT_ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT_ROOT / name, source)
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "ensemblery"}
    (home / "app").mkdir(parents=True)
    (home / "app" / "__init__.py").write_text("raise RuntimeError('this is the wrong app')")

    command = ["env", f"PYTHONPATH={site}:{home}", site / "bin" / "ensemblery", "serve"]
    with Server(sqlite_api.database_url, "--no-worker", command=command, cwd=home) as server:
        model = server.train(spec=TREE_SPEC)
        assert server.predict(model["id"], [model["example"]])["predictions"][0] in model["classes"]
    for file in [*source.glob("app/**/*.py"), *source.glob("app/console/**/*"), *source.glob("migrations/**/*.py")]:
        assert (site / "ensemblery" / str(file.relative_to(source)).removeprefix("app/")).exists()


def test_uvicorn_serves_api_from_checkout(sqlite_url):
    command = [sys.executable, "-m", "uvicorn", "app.main:app"]
    with Server(sqlite_url, command=command, cwd=PROJECT_ROOT, ready_path="/health/live") as server:
        assert server.upload("x,y\n1,a\n2,b\n")["rows"] == 2
