"""Runs the code examples in the documentation of the client, the CLI and model export."""

import os
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support.servers import ENSEMBLERY_EXECUTABLE, PROJECT_ROOT


@pytest.fixture
def run_page(sqlite_api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENSEMBLERY_URL", sqlite_api.url)
    monkeypatch.setenv("PATH", str(Path(ENSEMBLERY_EXECUTABLE).parent), prepend=os.pathsep)

    def run_code_blocks(page):
        """Run the shell and Python blocks of docs/`page`, and return the Python globals."""
        namespace = {}
        markdown = (PROJECT_ROOT / "docs" / page).read_text()
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", markdown, re.DOTALL):
            if language == "python":
                exec(compile(code, page, "exec"), namespace)
            else:
                script = code.replace("curl ", "curl -fsS --noproxy '*' ").replace("localhost:8000", sqlite_api.url)
                subprocess.run(["bash", "-eo", "pipefail", "-c", script], check=True)
        return namespace

    return run_code_blocks


def test_client_examples_run_and_all_methods_are_listed(run_page):
    with run_page("client.md")["client"] as client:
        page = (PROJECT_ROOT / "docs/client.md").read_text()
        for attribute, documented_methods in re.findall(r"^\| `client\.?(\w*)` \| (.*) \|$", page, re.MULTILINE):
            resource_type = type(getattr(client, attribute) if attribute else client)
            methods = {
                name
                for name in dir(resource_type)
                if not name.startswith("_") and callable(getattr(resource_type, name))
            }
            assert set(re.findall(r"\w+", documented_methods)) == methods
    assert len(pd.read_parquet("scores.parquet")) == 150


def test_cli_examples_run(run_page, client):
    run_page("cli.md")
    assert pd.read_csv("piped.csv").equals(pd.read_csv("scores.csv"))
    expected = pd.read_csv("predictions.csv")["prediction"].tolist()
    assert client.predict("irises-copy", "iris.csv")["predictions"] == expected


def test_export_and_model_format_examples_run(run_page, client):
    namespace = run_page("export.md")
    assert client.predict("forest-copy@2", namespace["row"])["probabilities"] == namespace["reply"]["probabilities"]
    assert run_page("model-format.md")["magic"] == b"\x89ENSMBL\n"
