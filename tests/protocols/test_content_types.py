"""MLServer's content types. The requests have the shapes that the codecs of MLServer 1.7.1 produce."""

import base64
import json

import pytest
from support.servers import get_json_body

TRAINING_CSV = "x,wood,day,y\n" + "1,ash,2024-01-05,3\n9,ash,2024-03-06,7\n1,érable,2024-03-06,7\n" * 10
ROWS = [{"x": 1, "wood": "ash", "day": "2024-01-05"}, {"x": None, "wood": "érable", "day": "2024-03-06"}]


def make_input(name, data, content_type, datatype="BYTES", shape=None):
    tensor = {"name": name, "shape": shape or [len(data), 1], "datatype": datatype, "data": data}
    return tensor | {"parameters": {"content_type": content_type}}


NUMBER_INPUT = make_input("x", [1.0, None], "np", "FP64")
DATE_INPUT = make_input("day", ["2024-01-05T00:00:00", "2024-03-06T00:00:00+00:00"], "datetime")
FRAME_INPUTS = [NUMBER_INPUT, DATE_INPUT, make_input("wood", ["ash", "érable"], "str")]


@pytest.fixture(scope="module")
def expected(sqlite_api):
    sqlite_api.train(sqlite_api.upload(TRAINING_CSV)["id"], "y", name="codecs", spec={"kind": "linear"})
    return sqlite_api.predict("codecs", ROWS)


@pytest.fixture(scope="module")
def post_inference(sqlite_api, expected):
    def post_inference(inputs, content_type=None, outputs=None):
        request = {"inputs": inputs, "outputs": outputs, "parameters": {"content_type": content_type}}
        return sqlite_api.http.post("/v2/models/codecs/infer", json=request)

    return post_inference


@pytest.mark.parametrize(
    "category_input",
    [
        make_input("wood", ["ash", "érable"], "str"),
        make_input("wood", ["ash", "érable"], "str", shape=[-1]),
        make_input("wood", [["ash"], ["érable"]], "np", shape=[-1, 1]),
        make_input("wood", ["ash\0\0\0\0érable"], "np", shape=[2, 1]),
        make_input("wood", ["YXNo", "w6lyYWJsZQ=="], "base64"),
        make_input("wood", ["ash", "érable"], "base64"),
        make_input("wood", ['"ash"', '"érable"'], "pd_json"),
        make_input("wood", ["ash", "érable"], "custom"),
    ],
)
def test_input_codecs_match_native_protocol(post_inference, expected, category_input):
    response = get_json_body(post_inference([NUMBER_INPUT, DATE_INPUT, category_input]))
    labels, probabilities = response["outputs"]
    assert labels["data"] == expected["predictions"] == [3, 7]
    assert probabilities["data"] == [value for row in expected["probabilities"] for value in row.values()]
    assert "wood" not in response["parameters"]["warnings"]


@pytest.mark.parametrize(
    ("content_type", "inputs", "expected_output"),
    [
        ("pd", FRAME_INPUTS, make_input("predict", [3, 7], "np", "INT64")),
        (
            "np",
            [make_input("input-1", [*ROWS[0].values(), *ROWS[1].values()], "np", shape=[2, 3])],
            make_input("predict", [3, 7], "np", "INT64"),
        ),
        ("np", [make_input("input-1", [1, "ash", "2024-01-05"], "np")], make_input("predict", [3], "np", "INT64")),
        ("str", [make_input("input-1", ["1", "ash", "2024-01-05"], "str")], make_input("predict", ["3"], "str")),
    ],
)
def test_request_codec_gets_single_decodable_output(post_inference, content_type, inputs, expected_output):
    response = get_json_body(post_inference(inputs, content_type))
    assert response["outputs"] == [expected_output]
    assert response["parameters"]["content_type"] == content_type


def test_output_codecs(post_inference, expected):
    outputs = [
        {"name": "predict", "parameters": {"content_type": "base64"}},
        {"name": "predict_proba", "parameters": {"content_type": "pd_json"}},
    ]
    response = get_json_body(post_inference(FRAME_INPUTS, "pd", outputs))
    labels, probabilities = response["outputs"]
    assert list(map(base64.b64decode, labels["data"])) == [b"3", b"7"]
    assert list(map(json.loads, probabilities["data"])) == [list(row.values()) for row in expected["probabilities"]]
    assert (probabilities["shape"], response["parameters"]["content_type"]) == ([2, 1], "pd")


def test_probability_matrix_is_not_labelled_as_data_frame(post_inference):
    response = get_json_body(post_inference(FRAME_INPUTS, "pd", [{"name": "predict_proba"}]))
    (probabilities,) = response["outputs"]
    assert (probabilities["shape"], probabilities["parameters"]) == ([2, 2], {"content_type": "np"})
    assert "content_type" not in response["parameters"]


def test_single_element_needs_no_list(post_inference):
    inputs = [make_input(name, value, "str", shape=[1]) for name, value in ROWS[0].items()]
    assert get_json_body(post_inference(inputs))["outputs"][0]["data"] == [3]


@pytest.mark.parametrize(
    ("category_input", "expected_message"),
    [
        (make_input("wood", ["YXNo", "/w=="], "base64"), "element 1 is not UTF-8 text in base64"),
        (make_input("wood", ['"ash"', "oak"], "pd_json"), "element 1 is not JSON"),
        (make_input("wood", ["ash"], "np", shape=[2, 1]), "not a buffer of 2 fixed-width"),
        (make_input("wood", ["ash", "oak"], ["str"]), "`content_type` must be a string"),
        (make_input("wood", ["ash", "oak"], "str", shape=[-1, -1]), "'-1' in its `shape`"),
        (make_input("wood", ["ash", "oak", "elm"], "str", shape=[-1, 2]), "has 3 elements"),
    ],
)
def test_invalid_element_returns_descriptive_error(post_inference, category_input, expected_message):
    response = post_inference([NUMBER_INPUT, DATE_INPUT, category_input])
    assert response.status_code == 422
    assert expected_message in response.json()["error"]
