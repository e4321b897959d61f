"""The `predict` and `predict_proba` routes."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from ensemblery.schemas.predictions import Predictions, Probabilities
from support.servers import assert_problem_response, get_json_body

MEMBERS = [{"kind": "linear", "name": "linear"}, {"kind": "random_forest", "n_estimators": 20, "name": "forest"}]


@pytest.fixture(scope="module")
def model_id(api):
    return api.train(spec={"kind": "voting", "estimators": MEMBERS, "weights": [1, 3]})["id"]


@pytest.fixture(scope="module")
def iris_rows(api):
    return api.get("/v1/datasets/iris/rows", limit=150)["rows"]


def test_predict_and_predict_proba_agree_and_match_schemas(api, model_id, iris_rows):
    label_response = api.predict(model_id, iris_rows)
    matrix_response = get_json_body(api.http.post(f"/v1/models/{model_id}/predict_proba", json={"rows": iris_rows}))
    assert Predictions.model_validate(label_response).model_dump(exclude_unset=True) == label_response
    assert Probabilities.model_validate(matrix_response).model_dump(exclude_unset=True) == matrix_response
    assert [
        [row[label] for label in matrix_response["classes"]] for row in label_response["probabilities"]
    ] == matrix_response["probabilities"]
    assert label_response["predictions"] == [max(row, key=row.get) for row in label_response["probabilities"]]
    assert np.mean([row["species"] for row in iris_rows] == np.array(label_response["predictions"])) > 0.95


@pytest.mark.parametrize("route", ["predict", "predict_proba"])
@pytest.mark.parametrize(
    "content",
    [
        '{"rows": [{"sepal_length": 5, "sepal_width": 3, "petal_length": null, "petal_width": "1.5", "more": 1}]}',
        '{"rows": []}',
        '{"rows": [{"sepal_length": "invalid"}]}',
        '{"rows": 3}',
        '{"rows": [], "explian": true}',
        '{"rows": [',
        "",
    ],
)
def test_fast_path_response_equals_routed_response(api, model_id, route, content):
    fast_response = api.http.post(f"/v1/models/{model_id}/{route}", content=content)
    routed_response = api.http.post(f"/v1/models/{model_id}/{route}?members=0", content=content)
    assert fast_response.status_code in (200, 422)
    assert (fast_response.status_code, fast_response.content) == (routed_response.status_code, routed_response.content)
    assert fast_response.headers["content-type"] == routed_response.headers["content-type"]


@pytest.mark.parametrize("repeat_count", [1, 150], ids=["small", "large"])
def test_every_input_format_gives_same_predictions(api, model_id, iris_rows, repeat_count):
    expected = api.predict(model_id, iris_rows)["probabilities"] * repeat_count
    frame = pd.DataFrame(iris_rows * repeat_count)
    for request_options in (
        {"json": {"rows": iris_rows * repeat_count}},
        {"json": iris_rows * repeat_count},
        {"content": frame.to_csv(index=False)},
        {"content": frame.to_csv(index=False, sep=";", decimal=",").encode("utf-16")},
        {"content": frame.to_csv(index=False, sep="|"), "params": {"delimiter": "|"}},
        {"content": gzip.compress(frame.to_csv(index=False).encode())},
        {"content": "\n".join(map(json.dumps, iris_rows * repeat_count))},
        {"files": {"file": ("iris.parquet", frame.to_parquet())}},
    ):
        assert (
            get_json_body(api.http.post(f"/v1/models/{model_id}/predict", **request_options))["probabilities"]
            == expected
        )


def test_members_option_returns_member_predictions(api, model_id, iris_rows):
    response = api.predict(model_id, iris_rows[70:71], members=True)
    linear, forest = (response["members"][name]["probabilities"][0]["virginica"] for name in ("linear", "forest"))
    assert response["probabilities"][0]["virginica"] == pytest.approx((linear + 3 * forest) / 4)
    query_response = api.http.post(f"/v1/models/{model_id}/predict?members=true", json={"rows": iris_rows[70:71]})
    assert get_json_body(query_response) == response


def test_every_invalid_cell_is_reported_with_location(api, model_id, iris_rows):
    rows = [iris_rows[0], {**iris_rows[0], "sepal_width": "wide"}, {**iris_rows[0], "petal_width": "thin"}]
    errors = assert_problem_response(api.http.post(f"/v1/models/{model_id}/predict", json={"rows": rows}), 422)[
        "errors"
    ]
    locations = {(error["row"], error["column"], error["value"]) for error in errors}
    assert locations == {(1, "sepal_width", "wide"), (2, "petal_width", "thin")}


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes")])
def test_labels_keep_their_type(api, labels):
    rows = [{"x": x, "y": labels[x > 4]} for x in range(10)]
    dataset = get_json_body(api.http.post("/v1/datasets", json={"rows": rows}))
    model = api.train(dataset["id"], "y", spec={"kind": "tree"})
    predicted = api.predict(model["id"], [{"x": 0}, {"x": 9}])["predictions"]
    assert json.dumps(predicted) == json.dumps(model["classes"]) == json.dumps(labels)


def test_regression_has_values_and_no_probabilities(api):
    model = api.train("diabetes", "progression", spec={"kind": "tree", "max_depth": 2})
    response = api.predict(model["id"], [model["example"]])
    assert (model["task"], model["classes"], response["probabilities"]) == ("regression", None, None)
    assert 25 < response["predictions"][0] < 346
    url = f"/v1/models/{model['id']}"
    body = {"rows": [model["example"]]}
    assert "regression" in assert_problem_response(api.http.post(f"{url}/predict_proba", json=body), 422)["detail"]
    problem = assert_problem_response(api.http.post(f"{url}/predict", json=body | {"members": True}), 422)
    assert "members" in problem["detail"]


def test_concurrent_requests_are_isolated(api, model_id, iris_rows):
    def predict_row(row_index):
        row = iris_rows[row_index] | ({"petal_width": f"bad {row_index}"} if row_index % 10 == 0 else {})
        response = api.http.post(f"/v1/models/{model_id}/predict", json={"rows": [row]}).json()
        return response["errors"][0]["value"] if "errors" in response else response["probabilities"][0]

    expected = api.predict(model_id, iris_rows)["probabilities"]
    with ThreadPoolExecutor(16) as executor:
        results = list(executor.map(predict_row, range(150)))
    assert results == [expected[row_index] if row_index % 10 else f"bad {row_index}" for row_index in range(150)]


def test_malformed_body_error_shows_expected_format(sqlite_api):
    model = sqlite_api.train(spec={"kind": "tree"}, evaluation={"method": "none"})
    for content in ("", "[object Object]", "x=1&y=2", '{"row": [{"x": 1}]}'):
        response = sqlite_api.http.post(f"/v1/models/{model['id']}/predict", content=content)
        assert '{"rows": [' in assert_problem_response(response, 422)["detail"]
