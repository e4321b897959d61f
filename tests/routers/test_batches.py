import csv
import io
import json

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from support.servers import LONG_RUNNING_JOB, assert_problem_response, get_json_body, wait_until

TRAINING_CSV = "x,zip,day,y\n" + '"1,5",00731,25/01/2024,=low\n"9,5",A1,25/02/2024,-1\n"2,5",A1,26/01/2024,=low\n' * 10
# Without the model's column rules, `zip` would be parsed as a number, and `1,250` as 1250.
SCORING_CSV = 'ref,=note,x,zip,day\n007,"@a, ""b""","1,250",731,2024-01-25\n 1e3,-25,"9,500",9,2024-02-25\n'
SCORING_ROWS = [{"x": 1.25, "zip": "00731", "day": "2024-01-25"}, {"x": 9.5, "zip": "9", "day": "2024-02-25"}]


def train_model(api):
    return api.train(api.upload(TRAINING_CSV)["id"], "y", spec={"kind": "random_forest", "n_estimators": 20})


@pytest.fixture(scope="module")
def model(sqlite_api):
    return train_model(sqlite_api)


def submit_batch(api, model, dataset, wait=280, headers=None, **fields):
    request = {"model": model["id"], "dataset_id": dataset["id"], **fields}
    return api.http.post("/v1/batches", params={"wait": wait}, json=request, headers=headers)


def run_batch(api, model, dataset, **fields):
    """Run a batch to completion, and return it with the content of its result file."""
    batch = get_json_body(submit_batch(api, model, dataset, **fields))
    assert (batch["status"], batch["progress"]) == ("succeeded", 1), batch
    response = api.http.get(f"/v1/batches/{batch['id']}/result")
    assert len(response.content) == batch["size"]
    return batch, response.content


def test_batch_uses_model_column_rules_and_copies_ids_verbatim(api):
    model = train_model(api)
    dataset = api.upload(SCORING_CSV)
    batch, content = run_batch(api, model, dataset, id_columns=["=note", "REF"], output="parquet")
    table = parquet.read_table(pa.BufferReader(content)).to_pydict()
    expected = api.predict(model["id"], SCORING_ROWS)
    assert table == {
        "=note": ['@a, "b"', "-25"],
        "ref": ["007", " 1e3"],
        "prediction": expected["predictions"],
        **{
            f"probability_{label}": [row[str(label)] for row in expected["probabilities"]] for label in model["classes"]
        },
    }
    assert (batch["rows"], batch["columns"]) == (2, list(table))
    assert "unseen_level" in [warning["code"] for warning in batch["warnings"]]
    assert api.get("/v1/batches", model_id=model["id"])["items"] == [batch]
    assert batch["id"] not in [job["id"] for job in api.get("/v1/jobs")["items"]]

    assert api.http.delete(f"/v1/models/{model['id']}").status_code == 204
    assert api.http.get(f"/v1/batches/{batch['id']}/result").content == content
    assert api.http.delete(f"/v1/batches/{batch['id']}").status_code == 204
    assert_problem_response(api.http.get(f"/v1/batches/{batch['id']}/result"), 404)


def test_predict_route_and_batch_return_identical_files(sqlite_api, model):
    dataset = sqlite_api.upload(SCORING_CSV)
    url = f"/v1/models/{model['id']}/predict"
    for output in ("parquet", "csv_semicolon", "csv"):
        options = {"output": output, "id_columns": ["=note"], "coverage": 0.8, "explain": True}
        response = sqlite_api.http.post(url, params=options, content=SCORING_CSV)
        assert response.content == run_batch(sqlite_api, model, dataset, **options)[1]
    assert response.content == sqlite_api.http.post(url, data=options, files={"file": SCORING_CSV.encode()}).content
    assert response.headers["ensemblery-model-id"] == model["id"]
    assert "unseen_level" in [warning["code"] for warning in json.loads(response.headers["ensemblery-warnings"])]

    expected = sqlite_api.predict(model["id"], SCORING_ROWS, coverage=0.8, explain=True)
    first, second = rows = list(csv.DictReader(io.StringIO(response.text)))
    assert [(row["'=note"], row["prediction"]) for row in rows] == [('\'@a, "b"', "'=low"), ("-25", "-1")]
    assert [json.loads(row["set"]) for row in rows] == [list(map(str, labels)) for labels in expected["sets"]]
    assert float(second["contribution_x"]) == expected["explanations"][1]["contributions"]["x"]
    assert float(first["explanation_base"]) == expected["explanations"][0]["base"]
    predicted_class_explanations = [
        sqlite_api.predict(model["id"], [row], explain_class=label)["explanations"][0]
        for row, label in zip(SCORING_ROWS, expected["predictions"], strict=True)
    ]
    for row, explanation in zip(rows, predicted_class_explanations, strict=True):
        ranked = sorted(explanation["contributions"].items(), key=lambda entry: -entry[1])
        assert [row[f"reason_{rank}"] for rank in (1, 2, 3)] == [name * (value > 0) for name, value in ranked]

    rows = [{"n": 2**40, "prediction": "mine", **row} for row in SCORING_ROWS]
    text = sqlite_api.http.post(url, params={"output": "csv", "id_columns": "*"}, json={"rows": rows}).text
    assert pd.read_csv(io.StringIO(text)).iloc[1, :6].to_dict() == {**rows[1], "zip": 9, "prediction_2": "-1"}
    assert_problem_response(sqlite_api.http.post(url, params={"id_columns": "ref"}, content=SCORING_CSV), 422)


def test_multi_chunk_batch_preserves_row_order(sqlite_api):
    model = sqlite_api.train("diabetes", "progression", spec={"kind": "linear"})
    frame = pd.DataFrame(sqlite_api.get("/v1/datasets/diabetes/rows", limit=442)["rows"])
    expected = sqlite_api.predict(model["id"], frame.to_dict("records"), coverage=0.9)
    large_frame = pd.concat([frame] * 300, ignore_index=True).rename_axis("id")
    _, content = run_batch(sqlite_api, model, sqlite_api.upload(large_frame.to_csv()), id_columns=["id"], coverage=0.9)
    actual = pd.read_csv(io.BytesIO(content))
    assert actual["id"].tolist() == large_frame.index.tolist()
    assert actual["prediction"].to_numpy() == pytest.approx(expected["predictions"] * 300)
    assert actual[["low", "high"]].to_numpy()[-1] == pytest.approx(expected["intervals"][-1])


def test_invalid_cells_fail_batch_with_their_locations(sqlite_api, model):
    content = "x,zip,day\n\n1,A1,2024-01-25\nlots,A1,2024-01-25\n1,A1,soon\n"
    batch = get_json_body(submit_batch(sqlite_api, model, sqlite_api.upload(content)))
    assert batch["status"] == "failed"
    locations = [(error["row"], error["line"], error["column"], error["value"]) for error in batch["errors"]]
    assert locations == [(1, 4, "x", "lots"), (2, 5, "day", "soon")]
    assert "failed" in assert_problem_response(sqlite_api.http.get(f"/v1/batches/{batch['id']}/result"), 409)["detail"]

    batch, _ = run_batch(sqlite_api, model, sqlite_api.upload(content, types=["x:number", "day:datetime"]))
    assert [warning["column"] for warning in batch["warnings"] if warning["code"] == "odd_cells"] == ["x", "day"]


@pytest.mark.parametrize(
    ("fields", "field", "expected_text"),
    [
        ({"model": "nothing"}, "model", "no model"),
        ({"dataset_id": "nothing"}, "dataset_id", "no dataset"),
        ({"dataset_id": "iris"}, "dataset_id", "no column 'x'"),
        ({"id_columns": ["reff"]}, "id_columns", "Did you mean 'ref'"),
        ({"output": "xlsx"}, "output", "parquet"),
    ],
)
def test_invalid_batch_is_rejected_at_submission(sqlite_api, model, fields, field, expected_text):
    request = {"model": model["id"], "dataset_id": sqlite_api.upload(SCORING_CSV)["id"], **fields}
    error = assert_problem_response(sqlite_api.http.post("/v1/batches", json=request), 422)["errors"][0]
    assert error["field"] == field
    assert expected_text in error["message"]


def test_queued_batch_blocks_deletion_of_model_and_dataset(api):
    model = train_model(api)
    dataset = api.upload(SCORING_CSV)
    blocking_job = get_json_body(api.http.post("/v1/jobs", json=LONG_RUNNING_JOB))
    try:
        batch = get_json_body(submit_batch(api, model, dataset, wait=0))
        paths = [f"/v1/models/{model['id']}", f"/v1/datasets/{dataset['id']}", f"/v1/batches/{batch['id']}"]
        for path in paths:
            assert batch["id"] in assert_problem_response(api.http.delete(path), 409)["detail"]
        assert get_json_body(api.http.post(f"{paths[2]}/cancel"))["status"] == "cancelled"
        assert [api.http.delete(path).status_code for path in paths] == [204] * 3
    finally:
        api.http.post(f"/v1/jobs/{blocking_job['id']}/cancel")


def test_running_batch_reports_progress_and_can_be_cancelled(sqlite_api):
    model = sqlite_api.train(spec={"kind": "knn"})
    header, _, rows = sqlite_api.http.get("/v1/datasets/iris/file").text.partition("\n")
    dataset = sqlite_api.upload(f"{header}\n{rows * 2000}")
    batch = get_json_body(submit_batch(sqlite_api, model, dataset, wait=0, explain=True))
    path = f"/v1/batches/{batch['id']}"
    assert wait_until(lambda: sqlite_api.get(path)["progress"]) < 1
    assert get_json_body(sqlite_api.http.post(f"{path}/cancel"))["status"] == "cancelled"
    assert run_batch(sqlite_api, model, {"id": "iris"})[0]["rows"] == 150
    assert sqlite_api.get(path)["size"] is None
