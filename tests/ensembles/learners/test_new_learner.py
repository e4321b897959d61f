"""The extension example in docs/architecture.md, installed as documented and run on a server."""

import re
from pathlib import Path

import ensemblery
import pytest
from support.servers import PROJECT_ROOT, Server, assert_problem_response, get_json_body

# A copy of the package would recompile the kernels, so this extends the search path of two subpackages.
OVERLAY = """
import sys
from importlib.machinery import PathFinder
from pathlib import Path

class Overlay:
    def find_spec(name, path, target=None):
        if name in ("ensemblery.ensembles.specs", "ensemblery.ensembles.learners"):
            spec = PathFinder.find_spec(name, path)
            spec.submodule_search_locations.insert(0, str(Path(__file__).parent / name.rpartition(".")[2]))
            return spec

sys.meta_path.insert(0, Overlay)
"""


@pytest.fixture
def extended_server(sqlite_url, tmp_path, monkeypatch):
    spec_code, learner_code = re.findall(
        r"```python\n(.*?)```", (PROJECT_ROOT / "docs/architecture.md").read_text(), re.DOTALL
    )
    existing_specs_code = (Path(ensemblery.__file__).parent / "ensembles/specs/base_learners.py").read_text()
    files = {
        "specs/base_learners.py": existing_specs_code + spec_code,
        "learners/centroid.py": learner_code,
        "sitecustomize.py": OVERLAY,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Server(sqlite_url) as started_server:
        yield started_server


def test_documented_learner_trains_explains_and_exports(extended_server):
    schemas = extended_server.get("/openapi.json")["components"]["schemas"]
    assert "centroid" in schemas["Spec"]["discriminator"]["mapping"]  # the console's list
    regression_response = extended_server.submit(dataset_id="diabetes", target="progression", spec={"kind": "centroid"})
    assert "is for classification" in assert_problem_response(regression_response, 422)["detail"]

    search_spec = {"kind": "search", "estimator": {"kind": "centroid"}, "params": {"sharpness": [0.5, 2]}, "cv": 2}
    model = extended_server.train(
        spec={"kind": "voting", "estimators": [{"kind": "centroid", "name": "near"}, search_spec]}
    )
    path = f"/v1/models/{model['id']}"
    assert model["metrics"]["accuracy"] > 0.8
    assert [member["name"] for member in extended_server.get(f"{path}/members")["members"]] == ["near", "search"]
    onnx_response = extended_server.http.get(f"{path}/export?format=onnx")
    assert "'near' is a 'centroids'" in assert_problem_response(onnx_response, 409)["detail"]

    exported = extended_server.http.get(f"{path}/export").content
    imported_model = get_json_body(extended_server.http.post("/v1/models/import", content=exported))
    request = {"rows": [model["example"]], "explain": True}
    first, second = (
        get_json_body(extended_server.http.post(f"/v1/models/{model_id}/predict", json=request))
        for model_id in (model["id"], imported_model["id"])
    )
    (explanation,) = first["explanations"]
    assert second["explanations"] == [explanation]
    explained_value = explanation["base"] + sum(explanation["contributions"].values())
    assert explained_value == pytest.approx(max(first["probabilities"][0].values()))
