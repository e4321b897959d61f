"""The Open Inference Protocol, tested with tritonclient."""

import gzip
from itertools import product

import numpy as np
import pytest
import tritonclient.http as triton
from support.servers import get_json_body
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

TRAINING_CSV = "id,x,wood,y\n" + "".join(
    f"{index},{index % 10},{'ash' if index % 3 else 'oak'},{'yes' if index % 10 > 4 else 'no'}\n" for index in range(90)
)
FOREST_SPEC = {"kind": "random_forest", "n_estimators": 10}


@pytest.fixture(scope="module")
def api(sqlite_api):
    return sqlite_api


@pytest.fixture(scope="module")
def model_versions(api):
    dataset = api.upload(TRAINING_CSV)
    return [api.train(dataset["id"], "y", name="woods", spec=FOREST_SPEC, seed=seed) for seed in (1, 2)]


@pytest.fixture(scope="module")
def client(api, model_versions):
    with triton.InferenceServerClient(f"127.0.0.1:{api.port}") as client:
        yield client


def make_tensor(name, values, dtype=None, is_binary=True):
    array = np.array(values, dtype)
    tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return tensor.set_data_from_numpy(array, is_binary)


def test_health_and_metadata(client, model_versions):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert all(client.is_model_ready(*ref) for ref in [["woods"], ["woods", "2"], [model_versions[0]["id"]]])
    assert not any(client.is_model_ready(*ref) for ref in [["unknown"], ["woods", "3"]])
    metadata = client.get_model_metadata("woods")
    assert (metadata["name"], metadata["versions"]) == ("woods", ["1", "2"])
    assert metadata["parameters"]["classes"] == '["no","yes"]'
    assert [tuple(tensor.values()) for tensor in metadata["inputs"] + metadata["outputs"]] == [
        ("x", "FP64", [-1, 1]),
        ("wood", "BYTES", [-1, 1]),
        ("predict", "BYTES", [-1, 1]),
        ("predict_proba", "FP64", [-1, 2]),
    ]
    assert client.get_model_metadata("woods", "1")["versions"] == ["1"]


@pytest.mark.parametrize("repeat_count", [0, 1, 100, 10_000])
@pytest.mark.parametrize(("is_binary", "compression"), [(True, None), (False, None), (True, "gzip"), (True, "deflate")])
def test_tensor_predictions_match_native_protocol(api, client, repeat_count, is_binary, compression):
    numbers = [1, 9, np.nan, 4.5]
    categories = ["ash", "oak", "", "elm"]
    rows = [{"x": None if np.isnan(x) else x, "wood": wood} for x, wood in zip(numbers, categories, strict=True)]
    expected = api.predict("woods", rows)
    inputs = [
        make_tensor("wood", categories * repeat_count, object, is_binary),
        make_tensor("x", np.reshape(numbers * repeat_count, (-1, 1)), np.float32, is_binary),
    ]
    outputs = None if is_binary else [triton.InferRequestedOutput(name, False) for name in ("predict_proba", "predict")]
    result = client.infer("woods", inputs, outputs=outputs, request_id="a1", request_compression_algorithm=compression)
    labels = [label.decode() if is_binary else label for label in result.as_numpy("predict")[:, 0]]
    assert labels == expected["predictions"] * repeat_count
    expected_probabilities = [list(row.values()) for row in expected["probabilities"]]
    assert result.as_numpy("predict_proba").tolist() == expected_probabilities * repeat_count
    response = result.get_response()
    assert (response["model_name"], response["model_version"], response["id"]) == ("woods", "2", "a1")
    assert ("elm" in response["parameters"].get("warnings", "")) == bool(repeat_count)


def test_version_alias_and_id_resolve_to_same_model(api, client, model_versions):
    get_json_body(api.http.put("/v1/models/woods/aliases/stable", json={"version": 1}))
    inputs = [make_tensor("row", [["1", "ash"]], object)]
    model_id = model_versions[0]["id"]
    for name, version in (("woods", "1"), ("woods", "stable"), ("woods@stable", ""), (model_id, "")):
        for query in (None, {"bypass": "fast_path"}):
            response = client.infer(name, inputs, version, query_params=query).get_response()
            assert (response["model_version"], response["parameters"]["model_id"]) == ("1", model_id)


def test_matrix_input_has_model_columns_or_training_columns(api, client):
    for matrix in ([["9", "ash"], ["1", "oak"]], [["500", "9", "ash"], ["501", "1", "oak"]]):
        result = client.infer("woods", [make_tensor("x", matrix, object)])
        assert result.as_numpy("predict").tolist() == [[b"yes"], [b"no"]]
    model = api.train("diabetes", "progression", spec={"kind": "linear"})
    result = client.infer(model["id"], [make_tensor("input-0", [list(model["example"].values())], np.float64)])
    assert result.as_numpy("predict").tolist() == [api.predict(model["id"], [model["example"]])["predictions"]]
    assert result.as_numpy("predict_proba") is None


@pytest.mark.parametrize(("labels", "dtype"), [([3, 7], np.int64), ([False, True], bool), ([0.5, 2], np.float64)])
def test_labels_keep_type_and_float32_matches_category(api, client, labels, dtype):
    rows = [{"dose": dose, "y": label} for dose, label in zip((0.1, 0.3), labels, strict=True)] * 10
    dataset = get_json_body(api.http.post("/v1/datasets", params={"types": "dose:category"}, json={"rows": rows}))
    model = api.train(dataset["id"], "y", spec={"kind": "tree"})
    for repeat_count, is_binary in product((1, 600), (True, False)):
        inputs = [make_tensor("dose", [0.1, 0.3] * repeat_count, np.float32, is_binary)]
        predictions = client.infer(model["id"], inputs).as_numpy("predict")
        assert (predictions.dtype, predictions[:, 0].tolist()) == (dtype, labels * repeat_count)


@pytest.mark.parametrize(
    ("tensor_arguments", "expected_message"),
    [
        ([("x", [1.0])], "no column 'wood'"),
        ([("x", [1.0, 2.0]), ("wood", ["ash"], object)], "'wood' has 1 rows, but the first has 2"),
        ([("x", ["1", "many"], object), ("wood", ["ash", "oak"], object)], "Row 1, column 'x': 'many' is not a number"),
        ([("x", [1.0]), ("wood", [b"\xff"], object)], "not UTF-8"),
        ([("matrix", [[1.0] * 5])], "5 values without names, but the model takes 2 columns"),
    ],
)
def test_invalid_input_raises_descriptive_error(client, tensor_arguments, expected_message):
    with pytest.raises(InferenceServerException, match=expected_message):
        client.infer("woods", [make_tensor(*arguments) for arguments in tensor_arguments])


def test_errors_use_protocol_format(api, model_versions):
    corrupt_body = {"content": gzip.compress(b"{") + b"more", "headers": {"Content-Encoding": "gzip"}}
    for status, response in [
        (404, api.http.get("/v2/models/unknown")),
        (404, api.http.post("/v2/models/woods/versions/9/infer", content="{}")),
        (422, api.http.post("/v2/models/woods/infer", content="[")),
        (422, api.http.post("/v2/models/woods/infer", **corrupt_body)),
    ]:
        assert (response.status_code, response.headers["content-type"]) == (status, "application/json")
        assert list(response.json()) == ["error"]
