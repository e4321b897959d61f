"""Every prediction interface returns correct values with default settings."""

import gzip
import io
import json

import ensemblery
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tritonclient.http as triton
from ensemblery.inference.predictions import Options
from ensemblery.tables.options import PREDICTION_OPTIONS
from support.servers import assert_problem_response, get_json_body

LINEAR_SPEC = {"kind": "linear"}
BOOSTING_SPEC = {"kind": "gradient_boosting", "n_estimators": 30, "learning_rate": 0.5}
ROWS = [{"income": income, "age": 40, "plan": "basic"} for income in (6, 100, 500, 950)]


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"income": generator.integers(6, 960, 400), "age": generator.integers(18, 80, 400)})
    table.loc[:1, "income"] = 6, 959
    table["plan"] = generator.choice(np.array(["basic", "none", "pro", None]), 400)
    score = table.income + 5 * table.age + 300 * table.plan.isna() + generator.normal(0, 60, 400)
    return table.assign(
        amount=(score - 800).clip(lower=0).round(2),
        status=np.where(score > 1050, "fraud", "legit"),
        grade=pd.qcut(score, 3, ["low", "mid", "high"]),
    )


@pytest.fixture(scope="module")
def train_model(sqlite_api, table):
    dataset_id = sqlite_api.upload(table.to_csv(index=False))["id"]

    def train_model(target, spec, exclude=()):
        exclude = sorted({"amount", "status", "grade", *exclude} - {target})
        return sqlite_api.train(dataset_id, target, spec=spec, exclude=exclude)["id"]

    return train_model


@pytest.fixture(scope="module")
def regressor(train_model):
    return train_model("amount", {"kind": "voting", "estimators": [LINEAR_SPEC, BOOSTING_SPEC]})


@pytest.fixture(scope="module")
def classifier(train_model):
    return train_model("status", BOOSTING_SPEC)


def post_body(api, model_id, content, route="predict", **params):
    return api.http.post(f"/v1/models/{model_id}/{route}", content=content, params=params)


def export_model(api, model_id, file_format="ensemblery"):
    return api.http.get(f"/v1/models/{model_id}/export", params={"format": file_format}).content


def run_batch(api, model_id, content, **fields):
    request = {"model": model_id, "dataset_id": api.upload(content)["id"], **fields}
    batch = get_json_body(api.http.post("/v1/batches?wait=280", json=request))
    assert batch["status"] == "succeeded", batch
    return batch, api.http.get(f"/v1/batches/{batch['id']}/result").content


def make_tensors(rows):
    frame = pd.DataFrame(rows, dtype=object)
    return {name: frame[[name]].to_numpy(object if name == "plan" else float) for name in frame}


def run_onnx(api, model_id, rows):
    session = onnxruntime.InferenceSession(export_model(api, model_id, "onnx"))
    return session.run(["predictions"], make_tensors(rows))[0].tolist()


def run_triton(api, model_id, rows, binary_data=True):
    inputs = []
    for name, values in make_tensors(rows).items():
        tensor = triton.InferInput(name, list(values.shape), "BYTES" if name == "plan" else "FP64")
        inputs.append(tensor.set_data_from_numpy(values, binary_data))
    with triton.InferenceServerClient(api.url.removeprefix("http://")) as client:
        return client.infer(model_id, inputs)


@pytest.mark.parametrize("spec", [LINEAR_SPEC, BOOSTING_SPEC], ids=["estimated", "exact"])
def test_explanations_sum_to_clipped_prediction(sqlite_api, train_model, table, spec):
    rows = json.loads(table[["income", "age", "plan"]].head(60).to_json(orient="records"))
    response = sqlite_api.predict(train_model("amount", spec), rows, explain=True)
    assert min(response["predictions"]) == 0
    for prediction, explanation in zip(response["predictions"], response["explanations"], strict=True):
        assert explanation["output"] == prediction
        assert explanation["base"] + sum(explanation["contributions"].values()) == pytest.approx(prediction, abs=1e-6)


def test_every_interface_clips_a_non_negative_target(sqlite_api, regressor):
    response = sqlite_api.predict(regressor, ROWS, coverage=0.9, members=True)
    expected = response["predictions"]
    assert expected[0] == np.min(response["intervals"]) == response["members"]["linear"]["predictions"][0] == 0
    assert expected[-1] > 200
    assert sqlite_api.predict(regressor, ROWS)["predictions"] == expected
    assert run_onnx(sqlite_api, regressor, ROWS) == pytest.approx(expected)
    assert run_triton(sqlite_api, regressor, ROWS).as_numpy("predict").ravel().tolist() == expected
    assert ensemblery.load(export_model(sqlite_api, regressor)).predict(ROWS)["predictions"] == expected


def test_onnx_threshold_applies_to_the_positive_class(sqlite_api, classifier):
    model_id = get_json_body(sqlite_api.http.post(f"/v1/models/{classifier}/threshold", json={"threshold": 0.1}))["id"]
    rows = [{**ROWS[0], "income": income} for income in range(6, 960, 10)]
    probabilities = sqlite_api.predict(model_id, rows)["probabilities"]
    expected = ["fraud" if row["fraud"] >= 0.1 else "legit" for row in probabilities]
    assert run_onnx(sqlite_api, model_id, rows) == expected
    assert set(expected) == {"fraud", "legit"}
    assert ensemblery.load(export_model(sqlite_api, model_id)).positive_class == "fraud"


def test_binary_model_explains_the_positive_class_by_default(sqlite_api, classifier):
    response = sqlite_api.predict(classifier, ROWS, explain=True)
    assert set(response["predictions"]) == {"fraud", "legit"}
    opposite = get_json_body(post_body(sqlite_api, classifier, json.dumps({"rows": ROWS}), explain_class="legit"))
    for row, fraud, legit in zip(
        response["probabilities"], response["explanations"], opposite["explanations"], strict=True
    ):
        assert (fraud["class"], legit["class"]) == ("fraud", "legit")
        assert fraud["output"] == pytest.approx(np.log(row["fraud"] / row["legit"]))
        assert legit["contributions"]["income"] == -fraud["contributions"]["income"]

    content = pd.DataFrame(ROWS).to_csv(index=False)
    scores = pd.read_csv(io.BytesIO(run_batch(sqlite_api, classifier, content, explain=True)[1]))
    assert set(scores.explanation_class) == {"fraud"}
    assert scores.contribution_income[0] < 0 < scores.contribution_income[3]
    assert scores.reason_1[0] == scores.reason_1[3] == "income"
    scores = pd.read_csv(io.BytesIO(run_batch(sqlite_api, classifier, content, explain_class="legit")[1]))
    assert set(scores.explanation_class) == {"legit"}
    assert scores.reason_1[0] == "income" != scores.reason_1[3]


def test_multiclass_model_explains_the_predicted_or_the_requested_class(sqlite_api, train_model):
    model_id = train_model("grade", LINEAR_SPEC)
    response = sqlite_api.predict(model_id, ROWS, explain=True)
    assert [explanation["class"] for explanation in response["explanations"]] == response["predictions"]
    expected_outputs = [row["mid"] for row in response["probabilities"]]
    explanations = sqlite_api.predict(model_id, ROWS, explain_class="mid")["explanations"]
    assert [explanation["output"] for explanation in explanations] == expected_outputs


def test_invalid_explain_class_is_rejected(sqlite_api, classifier, regressor):
    for model_id, expected_message in ((classifier, "'refund' is not a class"), (regressor, "regression")):
        content = json.dumps({"rows": ROWS, "explain_class": "refund"})
        assert expected_message in assert_problem_response(post_body(sqlite_api, model_id, content), 422)["detail"]
        request = {"model": model_id, "dataset_id": "iris", "explain_class": "refund"}
        assert (
            expected_message
            in assert_problem_response(sqlite_api.http.post("/v1/batches", json=request), 422)["detail"]
        )


@pytest.mark.parametrize("literal", ["NaN", "Infinity", "-Infinity", "1e999"])
def test_non_finite_literal_is_missing_and_keeps_the_options(sqlite_api, regressor, literal):
    request = {"rows": [{**ROWS[2], "age": None}], "explain": True, "coverage": 0.9}
    expected = get_json_body(post_body(sqlite_api, regressor, json.dumps(request)))
    content = json.dumps(request).replace("null", literal)
    response = get_json_body(post_body(sqlite_api, regressor, content))
    assert (response["explanations"], response["intervals"]) == (expected["explanations"], expected["intervals"])
    csv_content = post_body(sqlite_api, regressor, content, output="csv").content
    assert {"low", "reason_1"} <= set(pd.read_csv(io.BytesIO(csv_content)))
    problem = assert_problem_response(post_body(sqlite_api, regressor, content.replace("0.9", literal)), 422)
    assert "coverage" in problem["detail"]


def test_option_that_cannot_be_applied_is_rejected(sqlite_api, regressor):
    assert set(Options.model_fields) <= set(PREDICTION_OPTIONS)
    content = json.dumps({"rows": ROWS, "explain": True})
    large_content = json.dumps({"rows": ROWS * 4000, "explain": True})
    for response in (
        post_body(sqlite_api, regressor, content.encode("utf-16")),
        post_body(sqlite_api, regressor, gzip.compress(content.encode())),
        post_body(sqlite_api, regressor, content, missing="-1"),
        post_body(sqlite_api, regressor, content.replace("rows", "instances")),
        post_body(sqlite_api, regressor, content[:-1] + ', "explain": false}'),
        post_body(sqlite_api, regressor, large_content[:-1] + ', "explain": false}'),
    ):
        assert "explain" in assert_problem_response(response, 422)["detail"]
    conflict = post_body(sqlite_api, regressor, json.dumps({"rows": ROWS, "coverage": 0.9}), coverage=0.8)
    assert "coverage" in assert_problem_response(conflict, 422)["detail"]
    conflict = post_body(sqlite_api, regressor, "income\n1\n", header="true", header_rows=0)
    assert "header_rows" in assert_problem_response(conflict, 422)["detail"]
    tensor = {"name": "rows", "shape": [1, 3], "datatype": "BYTES", "data": ["6", "40", "pro"]}
    response = sqlite_api.http.post(
        f"/v2/models/{regressor}/infer", json={"inputs": [tensor], "parameters": {"explain": True}}
    )
    assert (response.status_code, "explain" in response.text) == (422, True)


def test_input_far_out_of_range_is_reported_on_every_interface(sqlite_api, classifier):
    rows = [{**ROWS[0], "income": income} for income in (1500, 99_999_999, 0, -99_999)]
    (warning,) = sqlite_api.predict(classifier, rows)["warnings"]
    assert (warning["code"], warning["column"]) == ("out_of_range", "income")
    assert warning["message"].startswith(
        "Row 1, column 'income': 99,999,999 is far outside the training range of 6 to 959"
    )
    assert warning["message"].endswith("1 other row (3).")
    content = pd.DataFrame(rows).to_csv(index=False)
    assert get_json_body(post_body(sqlite_api, classifier, content, "invocations"))["warnings"] == [warning]
    assert run_triton(sqlite_api, classifier, rows).get_response()["parameters"]["warnings"] == warning["message"]
    local_model = ensemblery.load(export_model(sqlite_api, classifier))
    file = io.BytesIO()
    assert local_model.predict(rows)["warnings"] == local_model.predict_file(rows, file) == [warning]

    batch, scores = run_batch(sqlite_api, classifier, content)
    assert batch["warnings"] == [warning]
    assert scores == file.getvalue() == post_body(sqlite_api, classifier, content, output="csv").content
    row_warnings = pd.read_csv(io.BytesIO(scores)).warnings
    assert row_warnings.notna().tolist() == [False, True, False, True]
    assert "'income'" in row_warnings[1]
    assert "6 to 959" in row_warnings[1]


@pytest.mark.parametrize("missing_value", [None, np.nan, pd.NA, pd.NaT, ""], ids=repr)
def test_stringified_missing_category_is_missing(sqlite_api, regressor, missing_value):
    rows = [{**ROWS[3], "plan": plan} for plan in (None, "none", "unseen")]
    expected = sqlite_api.predict(regressor, rows)["predictions"]
    assert len(set(expected)) == 3
    rows[0]["plan"] = missing_value
    assert run_onnx(sqlite_api, regressor, rows) == pytest.approx(expected)
    for binary_data in (True, False):
        assert run_triton(sqlite_api, regressor, rows, binary_data).as_numpy("predict").ravel().tolist() == expected


@pytest.mark.parametrize("exclude", [(), ("age", "plan")], ids=["three columns", "one column"])
def test_all_missing_row_gets_prediction(sqlite_api, train_model, exclude):
    model_id = train_model("amount", LINEAR_SPEC, exclude)
    frame = pd.DataFrame([{}, ROWS[3], {}, {}, ROWS[2], {}])[["income", "age", "plan"]].drop(columns=list(exclude))
    expected = sqlite_api.predict(model_id, json.loads(frame.to_json(orient="records")))["predictions"]
    for row_count in (1, 5, 6):
        content = frame.head(row_count).to_csv(index=False)
        response = get_json_body(post_body(sqlite_api, model_id, content, "invocations"))
        assert response["predictions"] == expected[:row_count]
    row_lists = json.dumps([list(frame), *json.loads(frame.to_json(orient="values"))])
    assert get_json_body(post_body(sqlite_api, model_id, row_lists))["predictions"] == expected

    expected = expected if exclude else expected[:5]  # trailing rows of delimiters are a spreadsheet's padding
    assert get_json_body(post_body(sqlite_api, model_id, content))["predictions"] == expected
    batch, scores = run_batch(sqlite_api, model_id, content)
    assert pd.read_csv(io.BytesIO(scores)).prediction.tolist() == pytest.approx(expected)
    assert batch["rows"] == len(expected)
