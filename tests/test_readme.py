"""Run the shell examples of the README and the tutorial verbatim."""

import json
import re
import shutil
import subprocess

import pytest
from support.servers import ENSEMBLERY_EXECUTABLE, PROJECT_ROOT, Server

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def run_page(page, server, directory):
    """Run the page's shell examples, and return the JSON responses. An error status fails the script."""
    blocks = re.findall(r"```sh\n(.*?)```", (PROJECT_ROOT / page).read_text(), re.DOTALL)
    script = "".join(block for block in blocks if "make" not in block).replace("localhost:8000", server.url)
    strict = "set -eo pipefail; curl() { command curl -sS --noproxy '*' --fail-with-body \"$@\"; echo; }\n"
    command = f'ensemblery() {{ {ENSEMBLERY_EXECUTABLE} "$@" --url {server.url}; }}\n'
    result = subprocess.run(["bash", "-c", strict + command + script], cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-1000:] + result.stderr
    return [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]


def test_readme_examples_train_and_predict(sqlite_url, tmp_path):
    with Server(sqlite_url) as server:
        first_job, first_response, upload_job, upload_model, upload_response = run_page("README.md", server, tmp_path)
    assert (first_job["status"], upload_job["status"]) == ("succeeded", "succeeded")
    assert first_response["predictions"] == ["setosa"]
    assert upload_model["metrics"]["accuracy"] > 0.9
    assert len(upload_response["predictions"]) == 150
    assert "contribution_petal_width" in (tmp_path / "scored.csv").read_text()


def test_tutorial_deploys_an_ensemble(sqlite_api, tmp_path):
    *_, leaderboard, alias, response = run_page("docs/tutorial.md", sqlite_api, tmp_path)
    assert len(leaderboard["boards"]) == 1
    assert alias["version"] == 2
    assert len(response["intervals"]) == len(response["explanations"]) == 2
