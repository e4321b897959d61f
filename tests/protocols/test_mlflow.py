"""MLflow scoring requests, serialized with pandas as MLflow clients do."""

import json

import numpy as np
import pandas as pd
import pytest
from support.servers import assert_problem_response, get_json_body

TRAINING_CSV = "x,wood,y\n" + "1,ash,no\n9,ash,yes\n1,oak,yes\n9,oak,maybe\n" * 10
FRAME = pd.DataFrame({"x": [9, 1.25, np.nan, 1], "wood": ["oak", "ash", "oak", "elm"]})
SERIALIZERS = {
    "split": lambda frame: json.dumps({"dataframe_split": frame[["wood", "x"]].to_dict("split")}),
    "strict split": lambda frame: f'{{"dataframe_split": {frame.to_json(orient="split")}}}',
    "split without names": lambda frame: json.dumps({"dataframe_split": pd.DataFrame(frame.values).to_dict("split")}),
    "records": lambda frame: f'{{"dataframe_records": {frame.to_json(orient="records")}}}',
    "instances": lambda frame: json.dumps({"instances": frame.to_dict("records"), "params": None}),
    "matrix": lambda frame: f'{{"inputs": {frame.to_json(orient="values", indent=1)}}}',
    "columns": lambda frame: json.dumps({"inputs": frame.to_dict("list")}),
    "column tensors": lambda frame: json.dumps({"inputs": {name: frame[[name]].values.tolist() for name in frame}}),
    "named matrix": lambda frame: json.dumps({"inputs": {"features": frame.values.tolist()}}),
    "extra keys": lambda frame: json.dumps({"id": "a1", "inputs": frame.values.tolist(), "data": [[1], [2]]}),
    "omitted nulls": lambda frame: json.dumps(
        {
            "dataframe_records": [
                {key: cell for key, cell in row.items() if cell == cell} for row in frame.to_dict("records")
            ]
        }
    ),
    "csv": lambda frame: frame.to_csv(),
    "parquet": lambda frame: frame.to_parquet(),
}


@pytest.fixture(scope="module")
def post_invocation(sqlite_api):
    sqlite_api.train(sqlite_api.upload(TRAINING_CSV)["id"], "y", name="mlflow", spec={"kind": "tree"})
    return lambda **request_options: sqlite_api.http.post("/v1/models/mlflow/invocations", **request_options)


@pytest.mark.parametrize("repeat_count", [1, 15_000])
@pytest.mark.parametrize("request_format", SERIALIZERS)
def test_every_format_matches_native_protocol(sqlite_api, post_invocation, request_format, repeat_count):
    expected = sqlite_api.predict("mlflow", json.loads(FRAME.to_json(orient="records")))
    frame = FRAME.iloc[np.tile(range(4), repeat_count)].reset_index(drop=True)
    response = get_json_body(post_invocation(content=SERIALIZERS[request_format](frame)))
    assert response["predictions"] == expected["predictions"] * repeat_count
    assert expected["predictions"][:2] == ["maybe", "no"]
    assert {"unseen_level", "unseen_missing"} <= {warning["code"] for warning in response["warnings"]}


def test_single_row_input_with_explain_param(post_invocation):
    for row in ({"x": 9, "wood": "ash"}, [9, "ash"]):
        response = get_json_body(post_invocation(json={"inputs": row, "params": {"explain": True}}))
        assert (response["predictions"], list(response["explanations"][0]["contributions"])) == (["yes"], ["x", "wood"])


def test_unknown_params_and_misplaced_options_are_ignored_with_warning(post_invocation):
    request = {"inputs": [[9, "ash"]], "client_request_id": "a1", "params": {"explain": True}}
    expected = get_json_body(post_invocation(json=request))
    assert (expected["predictions"], expected["warnings"]) == (["yes"], [])
    request |= {"coverage": 0.9, "params": {"explain": True, "temperature": 0}}
    response = get_json_body(post_invocation(json=request))
    (warning,) = response["warnings"]
    assert response | {"warnings": []} == expected
    assert warning["code"] == "ignored_parameter"
    assert warning["message"].startswith("Ignored 'coverage'")
    assert "'temperature'" in warning["message"]


def test_omitted_key_does_not_shadow_other_spelling(post_invocation):
    response = get_json_body(post_invocation(json={"inputs": [{"x": 1, "wood": "ash"}, {"X": 9, "wood": "ash"}]}))
    assert (response["predictions"], response["warnings"]) == (["no", "yes"], [])


def test_single_column_model_accepts_scalar_and_flat_data(sqlite_api):
    model = sqlite_api.train(sqlite_api.upload("x,y\n" + "1,no\n9,yes\n" * 10)["id"], "y", spec={"kind": "tree"})
    for request, expected_labels in [
        ({"inputs": 9}, ["yes"]),
        ({"dataframe_split": {"columns": ["x"], "data": [1, 9]}}, ["no", "yes"]),
    ]:
        response = sqlite_api.http.post(f"/v1/models/{model['id']}/invocations", json=request)
        assert get_json_body(response)["predictions"] == expected_labels


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ({"columns": ["x"], "data": [[1]]}, "exactly one of"),
        ({"inputs": [], "instances": []}, "exactly one of"),
        ({"inputs": [[1, "ash"]], "params": {"explian": True}}, "params.explian"),
        ({"inputs": [[1, "ash"], [2]]}, "Row 1 has 1 value"),
        ({"inputs": [[1, "ash", 3]]}, "takes 2 columns"),
        ({"inputs": [["lots", "ash"]]}, "Row 0, column 'x'"),
        ({"inputs": {"x": [1, 2], "wood": ["ash"]}}, "of the same length"),
        ({"inputs": "rows.json"}, "Must be a list"),
        ({"dataframe_records": [{"x": 1}]}, "no column 'wood'"),
        ({"dataframe_split": {"columns": ["x", "x"], "data": [[1, 2]]}}, "'x' is duplicated"),
        ({"dataframe_split": {"columns": ["x"], "data": [[1, 2]]}}, "`columns` has 1 name"),
        ({"dataframe_records": [{"x": 1, "wood": "ash"}] + [{}] * 6000}, "Send null for missing values"),
        ({"dataframe_split": [[1, "ash"]]}, "Must be an object"),
    ],
)
def test_invalid_request_returns_descriptive_error(post_invocation, body, expected_message):
    assert expected_message in assert_problem_response(post_invocation(json=body), 422)["detail"]
