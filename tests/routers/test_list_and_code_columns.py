"""A model with a list column and a code column, through the API."""

import random

import ensemblery
import pytest
from ensemblery.ensembles.serialization import model_file
from support.servers import assert_problem_response, get_json_body

COLOURS = ["red", "blue", "green", "black", "white", "grey", "pink", "brown", "teal", "gold"]
SPEC = {"kind": "tree"}


def generate_rows(seed, row_count):
    generator = random.Random(seed)
    rows = []
    for _ in range(row_count):
        colours = generator.sample(COLOURS, generator.randint(2, 7))
        deck = generator.choice("ABCD")
        cabin = f"{deck}/{generator.randrange(5000)}/{generator.choice('PS')}"
        rows.append({"colours": colours, "cabin": cabin, "y": 10.5 * ("red" in colours) + (deck == "B")})
    return rows


NEW_ROWS = generate_rows(1, 200)
EXPECTED = pytest.approx([row["y"] for row in NEW_ROWS])


def train_model(api, **params):
    dataset = get_json_body(api.http.post("/v1/datasets", json={"rows": generate_rows(0, 300)}, params=params))
    assert [column["type"] for column in dataset["columns"]] == ["category", "category", "number"]
    return api.train(dataset["id"], "y", spec=SPEC, task="regression", name="list-columns")


@pytest.fixture(scope="module")
def model(sqlite_api):
    return train_model(sqlite_api)


@pytest.fixture(scope="module")
def exported_file(sqlite_api, model):
    return sqlite_api.http.get(f"/v1/models/{model['id']}/export").content


def test_new_combinations_are_predicted_from_rows_and_files(sqlite_api, model):
    path = f"/v1/models/{model['id']}/predict"
    csv = "colours,cabin\n" + "".join(f"{';'.join(row['colours'])},{row['cabin']}\n" for row in NEW_ROWS)
    for request in ({"json": {"rows": NEW_ROWS}}, {"content": csv, "headers": {"Content-Type": "text/csv"}}):
        reply = get_json_body(sqlite_api.http.post(path, **request))
        assert reply["predictions"] == EXPECTED
        assert not reply["warnings"]


def test_reports_are_by_original_column(sqlite_api, model):
    path = f"/v1/models/{model['id']}"
    assert list(model["feature_importances"]) == ["colours", "cabin"]
    rows = [{"colours": "red|teal", "cabin": "B/7/P"}]
    reply = get_json_body(sqlite_api.http.post(f"{path}/predict", json={"rows": rows, "explain": True}))
    [explanation] = reply["explanations"]
    assert explanation["base"] + sum(explanation["contributions"].values()) == pytest.approx(11.5)
    assert explanation["contributions"]["colours"] > explanation["contributions"]["cabin"] > 0

    dependence = get_json_body(sqlite_api.http.get(f"{path}/partial_dependence", params={"column": "colours"}))
    means = dict(zip(dependence["values"], dependence["lines"][0]["mean"], strict=True))
    assert means["red"] - means["blue"] == pytest.approx(10.5)
    dependence = get_json_body(sqlite_api.http.get(f"{path}/partial_dependence", params={"column": "cabin"}))
    means = {cabin[0]: mean for cabin, mean in zip(dependence["values"], dependence["lines"][0]["mean"], strict=True)}
    assert means["B"] - means["A"] == pytest.approx(1)

    drift = get_json_body(sqlite_api.http.get(f"{path}/drift"))
    entries = {(entry["column"], entry["part"]): entry for entry in drift["columns"]}
    assert entries["colours", "has red"]["type"] == entries["cabin", "part 2"]["type"] == "number"
    assert {entry["label"] for entry in entries["cabin", "part 3"]["bins"]} == {"P", "S"}
    properties = get_json_body(sqlite_api.http.get(f"{path}/schema"))["properties"]
    assert sorted(properties["colours"]["items"]["enum"]) == sorted(COLOURS)
    assert (properties["cabin"]["x-separator"], properties["cabin"]["x-part-count"]) == ("/", 3)


def test_native_export_predicts_and_onnx_export_names_the_column(sqlite_api, model, exported_file, tmp_path):
    (tmp_path / "model").write_bytes(exported_file)
    assert ensemblery.load(tmp_path / "model").predict(NEW_ROWS)["predictions"] == EXPECTED
    response = sqlite_api.http.get(f"/v1/models/{model['id']}/export", params={"format": "onnx"})
    assert "list column 'colours'" in assert_problem_response(response, 409)["detail"]


@pytest.mark.parametrize(
    ("column_index", "fields", "expected_text"),
    [
        (0, {"indicator_count": 11}, "'colours' is inconsistent"),
        (0, {"separator": "]"}, "separator"),
        (0, {"kind": "other"}, "expansion"),
        (1, {"part_count": 2}, "below `part_count`"),
        (1, {"separators": ""}, "separators"),
    ],
)
def test_import_validates_expansions(sqlite_api, exported_file, column_index, fields, expected_text):
    document = model_file.load_document(exported_file)
    document["schema"]["inputs"][column_index]["expansion"] |= fields
    response = sqlite_api.http.post("/v1/models/import", content=model_file.dump_document(document, 1))
    assert expected_text in assert_problem_response(response, 422)["detail"]


def test_alias_does_not_move_to_a_model_that_rejects_lists(sqlite_api, model):
    path = "/v1/models/list-columns/aliases/production"
    get_json_body(sqlite_api.http.put(path, json={"version": model["version"]}))
    version = train_model(sqlite_api, types="colours:category")["version"]
    response = sqlite_api.http.put(path, json={"version": version})
    assert_problem_response(response, 409)
    assert "'colours' no longer accepts a list" in response.text
