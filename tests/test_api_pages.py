"""Runs the code examples of the HTTP API documentation unmodified."""

import json
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from support.browsers import CHROMIUM_PATH, launch_chromium
from support.servers import PROJECT_ROOT, Server, get_json_body, make_auth_headers

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
SHELL_PREAMBLE = "set -eo pipefail; curl() { command curl -sS --noproxy '*' --fail-with-body \"$@\"; echo; }\n"


@pytest.fixture
def read_examples(sqlite_api):
    """Return a function that joins a page's code blocks in one language, addressed to the test server."""

    def read_examples(page, language):
        blocks = re.findall(rf"```{language}\n(.*?)```", (PROJECT_ROOT / "docs" / page).read_text(), re.DOTALL)
        return "".join(blocks).replace("localhost:8000", f"127.0.0.1:{sqlite_api.port}")

    return read_examples


@pytest.fixture
def run_shell_examples(read_examples, tmp_path):
    """Return a function that runs a page's shell examples and returns their JSON responses."""

    def run_shell_examples(page):
        script = SHELL_PREAMBLE + read_examples(page, "sh")
        process = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout[-1000:] + process.stderr
        responses = [json.loads(line) for line in process.stdout.splitlines() if line.startswith("{")]
        assert {response["status"] for response in responses if "status" in response} == {"succeeded"}
        return responses

    return run_shell_examples


def test_basics_examples(run_shell_examples):
    assert run_shell_examples("basics.md")[-1]["classes"] == ["setosa", "versicolor", "virginica"]


def test_versions_examples(run_shell_examples):
    first_job, *_, prediction_response = run_shell_examples("versions.md")
    assert (prediction_response["model_id"], prediction_response["predictions"]) == (first_job["model_id"], ["setosa"])


def test_batches_examples(run_shell_examples, tmp_path):
    run_shell_examples("batches.md")
    scores = (tmp_path / "scores.csv").read_text()
    assert scores == (tmp_path / "direct.csv").read_text()
    assert [line.split(",")[:2] for line in scores.splitlines()[1:]] == [
        ['"007"', '"setosa"'],
        ['"\'=A1"', '"virginica"'],
    ]


def test_protocols_examples(run_shell_examples, read_examples):
    *_, inference_response, mlflow_response = run_shell_examples("protocols.md")
    assert inference_response["outputs"][0]["data"] == mlflow_response["predictions"] == ["setosa"]
    namespace = {}
    exec(read_examples("protocols.md", "python"), namespace)
    assert namespace["labels"].tolist() == [[b"setosa"], [b"virginica"]]


def test_frontends_examples(run_shell_examples):
    assert run_shell_examples("frontends.md")[-1]["properties"]["petal_width"]["maximum"] == 2.5


@pytest.fixture
def other_origin(tmp_path):
    """Serve the files in `tmp_path`, and yield the server's origin."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as file_server:
        threading.Thread(target=file_server.serve_forever).start()
        yield f"http://127.0.0.1:{file_server.server_port}"
        file_server.shutdown()


@pytest.mark.skipif(not CHROMIUM_PATH, reason="Chromium is not on the PATH")
def test_html_form_predicts_cross_origin_until_rate_limited(read_examples, other_origin, sqlite_url, tmp_path):
    training_csv = "fee;plan;paid;joined;called;y\n" + "".join(
        f"{row},5;{'ab'[row % 2]};{row % 3 == 0};{13 + row % 15}.0{1 + row % 9}.2024;2024-01-02 {10 + row % 12}:30;"
        f"{'low' if row < 30 else 'high'}\n"
        for row in range(60)
    )
    with Server(sqlite_url, api_key="admin", cors_origins=other_origin) as server, launch_chromium() as browser:
        server.http.headers.update(make_auth_headers("admin"))
        server.train(server.upload(training_csv)["id"], "y", name="flowers", spec={"kind": "tree"})
        key_fields = {"scope": "predict", "model": "flowers", "rate_limit": 4}
        key = get_json_body(server.http.post("/v1/keys", json=key_fields))
        html = re.sub(r"http://[\d.:]+", server.url, read_examples("frontends.md", "html"))
        (tmp_path / "index.html").write_text(html.replace("ens_...", key["key"]))
        page = browser.new_page()
        page.goto(other_origin)

        def submit_form(fee, expected_text):
            page.get_by_label("fee").fill(fee)
            page.get_by_role("button").click()
            expect(page.locator("output")).to_have_text(expected_text, timeout=60_000)

        submit_form("1.250", "low")
        assert page.locator("label > *").count() == 5
        submit_form("50", "high")
        submit_form("", re.compile("'fee' has a missing value"))
        for _ in range(4):
            page.get_by_role("button").click()
        submit_form("50", re.compile(r"Try again in \d+ s"))
