import json

import numpy as np
import onnxruntime
import pytest
from ensemblery.ensembles.serialization import model_file
from ensemblery.inference import exported_model
from support.learning import KNN_SPEC, LINEAR_SPEC, SPECS_BY_KIND, TREE_SPEC
from support.mixed_table import columns_to_rows, make_shop_dataset
from support.model_files import build_model_file, generate_mutated_files, parse_model_file
from support.servers import assert_problem_response, get_json_body

STACKING_SPEC = {
    "kind": "stacking",
    "cv": 2,
    "estimators": [SPECS_BY_KIND["random_forest"], SPECS_BY_KIND["gradient_boosting"], LINEAR_SPEC],
}
SERVER_FIELDS = ("id", "name", "version", "created_at", "job_id", "dataset_id", "parent_id", "has_held_out", "size")
TEST_ROWS = columns_to_rows(make_shop_dataset(20, seed=1))


def train_model(api, class_count, spec=STACKING_SPEC, **fields):
    rows = columns_to_rows(make_shop_dataset(150, class_count, item_count=10) | {"town": ["here", "there"] * 75})
    return api.train(api.upload(json.dumps({"rows": rows}))["id"], "y", spec=spec, **fields)


def export_model(api, model, **params):
    response = api.http.get(f"/v1/models/{model['id']}/export", params=params)
    assert response.status_code == 200, response.text
    return response.content


def import_model(api, file, **params):
    return api.http.post("/v1/models/import", content=file, params=params)


def omit_keys(body, *names):
    return {name: value for name, value in body.items() if name not in names}


@pytest.fixture(scope="module")
def file(sqlite_api):
    return export_model(sqlite_api, train_model(sqlite_api, 2))


@pytest.mark.parametrize("class_count", [0, 3])
def test_imported_model_matches_original_predictions_and_reports(sqlite_api, api, class_count):
    original = train_model(sqlite_api, class_count)
    first_import = get_json_body(import_model(api, export_model(sqlite_api, original)))
    response = api.http.post(
        "/v1/models/import", files={"file": export_model(api, first_import)}, data={"name": f"moved{class_count}"}
    )
    second_import = api.get(response.headers["Location"])
    assert (first_import["name"], second_import["name"], second_import["dataset_id"]) == (
        None,
        f"moved{class_count}",
        None,
    )
    assert omit_keys(second_import, *SERVER_FIELDS) == omit_keys(original, *SERVER_FIELDS)

    def fetch_reports(server, ref):
        reports = {name: server.get(f"/v1/models/{ref}/{name}") for name in ("evaluation", "members", "importances")}
        reports["details"] = server.get(f"/v1/models/{ref}/details")
        reports["predictions"] = server.predict(ref, TEST_ROWS, coverage=0.8, explain=True, members=True)
        return {name: omit_keys(report, "model_id", "dataset_id", "residuals") for name, report in reports.items()}

    assert fetch_reports(api, second_import["name"]) == fetch_reports(sqlite_api, original["id"])


def test_exported_reports_contain_no_training_rows(sqlite_api):
    file = export_model(sqlite_api, train_model(sqlite_api, 0, LINEAR_SPEC))
    reports = exported_model.load_exported_model(file).metadata["reports"]
    residuals = reports["evaluation"]["residuals"]
    assert residuals["histogram"]["counts"]
    assert residuals["points"]["actual"] == residuals["worst"]["actual"] == []


def test_unevaluated_model_round_trips(sqlite_api):
    model = train_model(sqlite_api, 2, KNN_SPEC, evaluation={"method": "none"})
    imported = get_json_body(import_model(sqlite_api, export_model(sqlite_api, model)))
    assert imported["metrics"] is None
    assert_problem_response(sqlite_api.http.get(f"/v1/models/{imported['id']}/evaluation"), 409)


@pytest.mark.parametrize(
    "spec",
    [{"kind": "search", "estimator": TREE_SPEC, "params": {"max_depth": [1, 2]}}, {"kind": "auto", "time_limit": 1}],
    ids=["search", "auto"],
)
def test_selected_model_with_unusual_columns_round_trips(sqlite_api, spec):
    """`unlabeled` has values only in rows without a target, so the model knows none of its categories."""
    lines = []
    for index in range(60):
        is_labeled = index % 10 != 0
        category = "" if is_labeled else "ab"[index % 4 > 0]
        target = index % 3 if is_labeled else ""
        lines.append(f"{category},{index % 17}%,{index % 28 + 1}/{index % 12 + 1}/2020,{index % 7}e200,{target}")
    dataset = sqlite_api.upload("\n".join(["unlabeled,percent,day,huge,y", *lines]))
    model = sqlite_api.train(dataset["id"], "y", spec=spec)
    imported = get_json_body(import_model(sqlite_api, export_model(sqlite_api, model)))
    assert omit_keys(imported, *SERVER_FIELDS) == omit_keys(model, *SERVER_FIELDS)
    assert imported["features"] == ["unlabeled", "percent", "day", "huge"]


def test_both_formats_preserve_calibration_and_threshold(sqlite_api):
    api = sqlite_api
    model = train_model(api, 2)
    model = get_json_body(api.http.post(f"/v1/models/{model['id']}/calibrate", json={"method": "isotonic"}))
    model = get_json_body(api.http.post(f"/v1/models/{model['id']}/threshold", json={"threshold": 0.8}))
    served = api.predict(model["id"], TEST_ROWS)
    assert any(0.5 < row["class 1"] < 0.8 for row in served["probabilities"])
    imported = get_json_body(import_model(api, export_model(api, model)))
    assert omit_keys(api.predict(imported["id"], TEST_ROWS), "model_id") == omit_keys(served, "model_id")

    session = onnxruntime.InferenceSession(export_model(api, imported, format="onnx"))
    feed = {}
    for model_input in session.get_inputs():
        cells = [row[model_input.name] for row in TEST_ROWS]
        dtype, missing_value = (float, np.nan) if model_input.type == "tensor(double)" else (object, "")
        feed[model_input.name] = np.array([[missing_value if cell is None else cell] for cell in cells], dtype)
    predictions, probabilities = session.run(["predictions", "probabilities"], feed)
    assert predictions.tolist() == served["predictions"]
    np.testing.assert_allclose(probabilities, [list(row.values()) for row in served["probabilities"]], atol=1e-9)


def test_invalid_export_and_import_requests_report_reason(sqlite_api, file):
    http = sqlite_api.http
    path = f"/v1/models/{train_model(sqlite_api, 2, KNN_SPEC, name='größe')['name']}/export"
    assert "It is a `knn`" in assert_problem_response(http.get(path, params={"format": "onnx"}), 409)["detail"]
    assert http.get(path).headers["Content-Disposition"] == 'attachment; filename="gr--e.ensemblery"'
    assert_problem_response(http.get(path, params={"format": "pickle"}), 422)
    assert_problem_response(http.get(path, params={"fromat": "onnx"}), 422)
    assert_problem_response(http.get("/v1/models/absent/export"), 404)
    assert assert_problem_response(import_model(sqlite_api, file, name="a@b"), 422)["errors"][0]["field"] == "name"
    assert (
        "not an Ensemblery model file"
        in assert_problem_response(import_model(sqlite_api, b"x,y\n1,2\n"), 422)["detail"]
    )
    assert "checksum" in assert_problem_response(import_model(sqlite_api, file[:-1]), 422)["detail"]
    oversized_file = build_model_file(*parse_model_file(file), declared_array_bytes=2**31)
    assert "limit" in assert_problem_response(import_model(sqlite_api, oversized_file), 422)["detail"]


@pytest.mark.parametrize(
    ("path", "value", "expected_text"),
    [
        ("about.model.rows", "many", "about.model.rows"),
        ("about.model.metrics.accuracy", "<b>", "about.model.metrics.accuracy"),
        ("about.model.oob_score", np.nan, "not a JSON object"),
        ("about.model.classes", ["a", "b"], "`about.model.classes` does not match"),
        ("about.model.spec.kind", "oracle", "no kind 'oracle'"),
        ("about.reports.evaluation.per_class", 3, "per_class"),
        ("class_names", ("a", "b"), "does not match `classes`"),
        ("threshold", 1.5, "threshold"),
        ("positive_index", 2, "`positive_index`"),
        ("lower_bound", 0.0, "`lower_bound`"),
        ("schema.inputs.2.levels", ["ash"], "do not match its levels"),
        ("schema.inputs.0.parts", ["month"], "column 'size'"),
        ("schema.inputs.5.example", "lately", "cannot be parsed"),
        ("background", np.zeros((1, 2)), "`background`"),
        ("profile", {}, "profile"),
    ],
)
def test_inconsistent_file_is_rejected_and_not_stored(sqlite_api, file, path, value, expected_text):
    document = parent = model_file.load_document(file)
    *parent_keys, last_key = path.split(".")
    for key in parent_keys:
        parent = parent[int(key) if key.isdigit() else key]
    parent[last_key] = value
    response = import_model(sqlite_api, model_file.dump_document(document), name="rejected")
    assert expected_text in assert_problem_response(response, 422)["detail"]
    assert sqlite_api.get("/v1/models", name="rejected")["total"] == 0


def test_internal_error_is_not_reported_as_invalid_file(file, monkeypatch):
    def raise_internal_error(*_):
        raise ValueError("not enough values to unpack")

    monkeypatch.setattr("ensemblery.ensembles.serialization.validate_model.check_field_types", raise_internal_error)
    with pytest.raises(ValueError, match="not enough values") as raised:
        exported_model.load_exported_model(file)
    assert type(raised.value) is ValueError


def test_mutated_file_is_rejected_or_serves_every_route(sqlite_api, file):
    http = sqlite_api.http
    accepted_count = 0
    for mutated_file in generate_mutated_files(file, 100):
        if (response := import_model(sqlite_api, mutated_file)).status_code != 201:
            assert_problem_response(response, 422)
            continue
        accepted_count += 1
        path = response.headers["Location"]
        suffixes = ["", "/details", "/schema", "/evaluation", "/members", "/importances", "/trees/0", "/drift", "/oob"]
        suffixes += ["/partial_dependence?column=sold&points=3", "/export", "/export?format=onnx"]
        responses = [http.get(path + suffix) for suffix in suffixes]
        responses.append(http.post(f"{path}/predict", json={"rows": TEST_ROWS[:2], "explain": True, "coverage": 0.5}))
        responses += [http.get("/v1/models?limit=1"), http.delete(path)]
        assert [response.url for response in responses if response.status_code >= 500] == []
    assert 0 < accepted_count < 100
