"""Schemathesis on the OpenAPI document, against a temporary server.

A 5xx, a hang or an undocumented response is a failure.

python -m benchmarks.fuzz_api

Most requests name a model, dataset or job that exists, so that they get past the 404. The jobs that are accepted run
too, for up to 30 s each, and none may fail with an internal error.
"""

import argparse
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from . import http_load

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
CONFIGURATION = """
[dictionaries]
refs.values = ["iris", "iris@production", "binary", "diabetes"]
datasets.values = ["iris", "diabetes"]
columns.values = ["species", "petal_width", "sex", "progression"]
latest.values = ["latest"]

[parameters]
"query.wait" = 0
"path.ref" = { dictionary = "refs", probability = 0.9 }
"path.name" = { dictionary = "refs", probability = 0.9 }
"path.dataset_id" = { dictionary = "datasets", probability = 0.9 }
"path.job_id" = { dictionary = "latest", probability = 0.8 }
"path.batch_id" = { dictionary = "latest", probability = 0.8 }
"query.column" = { dictionary = "columns", probability = 0.8 }
"body.dataset_id" = { dictionary = "datasets", probability = 0.9 }
"body.model" = { dictionary = "refs", probability = 0.9 }
"body.target" = { dictionary = "columns", probability = 0.9 }
"""


def train_models(client):
    spec = {"kind": "voting", "estimators": [{"kind": "random_forest", "n_estimators": 10}, {"kind": "linear"}]}
    http_load.train_model(client, dataset_id="iris", target="species", name="iris", spec=spec["estimators"][0])
    http_load.train_model(client, dataset_id="diabetes", target="progression", name="diabetes", spec=spec)
    http_load.train_model(client, dataset_id="diabetes", target="sex", name="binary", spec=spec)
    client.put("/v1/models/iris/aliases/production", json={"version": 1}).raise_for_status()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=100, help="random requests for each operation")
    parser.add_argument("--phases", default="coverage,fuzzing")
    parser.add_argument("--seed", type=int, default=0)
    options, extra_arguments = parser.parse_known_args()

    key = secrets.token_hex(16)
    settings = {"ENSEMBLERY_API_KEY": key, "ENSEMBLERY_JOB_TIME_LIMIT": "30"}
    with tempfile.TemporaryDirectory() as directory, http_load.run_ensemblery(directory, **settings) as client:
        client.headers["Authorization"] = f"Bearer {key}"
        train_models(client)
        Path(directory, "schemathesis.toml").write_text(CONFIGURATION)
        command = [Path(sys.executable).with_name("schemathesis"), "run", str(client.base_url.join("openapi.json"))]
        command += ["--header", f"Authorization: Bearer {key}", "--checks", CHECKS, "--phases", options.phases]
        command += ["--max-examples", str(options.examples), "--seed", str(options.seed), "--request-timeout", "120"]
        command += ["--suppress-health-check", "all", "--warnings", "off", "--max-redirects", "0", *extra_arguments]
        # Deletions come last, so that the other requests find their resources.
        passes = (["--exclude-method", "DELETE"], ["--include-method", "DELETE"])
        exit_codes = [
            subprocess.run([*command, *method_filter], cwd=directory, check=False).returncode
            for method_filter in passes
        ]
        for kind in ("jobs", "batches"):
            jobs = client.get(f"/v1/{kind}?status=failed&limit=1000").raise_for_status().json()["items"]
            for job in jobs:
                if "internal error" in job["error"] or "crashed" in job["error"]:
                    exit_codes.append(print(job) or 1)
    sys.exit(max(exit_codes))


if __name__ == "__main__":
    main()
