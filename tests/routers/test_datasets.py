"""The dataset routes."""

import csv
import gzip
import json

import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_iris
from support.servers import assert_problem_response, get_json_body

CSV_CONTENT = b"zip,price,y\n10115,1.5,a\n20095,,b\n10115,3,a\n"
ROWS = [
    {"zip": 10115, "price": 1.5, "y": "a"},
    {"zip": 20095, "price": None, "y": "b"},
    {"zip": 10115, "price": 3, "y": "a"},
]
UPLOAD_REQUESTS = {
    "no content type": {"content": CSV_CONTENT},
    "curl's default content type": {
        "content": CSV_CONTENT,
        "headers": {"Content-Type": "application/x-www-form-urlencoded"},
    },
    "wrong content type": {"content": CSV_CONTENT, "headers": {"Content-Type": "application/json"}},
    "multipart content type without a form": {
        "content": CSV_CONTENT,
        "headers": {"Content-Type": "multipart/form-data"},
    },
    "multipart form": {"files": {"file": ("prices.csv", CSV_CONTENT)}},
    "gzip": {"content": gzip.compress(CSV_CONTENT)},
    "JSON rows": {"json": {"rows": ROWS}},
    "JSON Lines": {"content": "\n".join(map(json.dumps, ROWS))},
    "Parquet": {"content": pd.DataFrame(ROWS).to_parquet()},
}


def get_rows(api, dataset, **params):
    return api.get(f"/v1/datasets/{dataset['id']}/rows", **params)["rows"]


def get_column_types(dataset):
    return {column["name"]: column["type"] for column in dataset["columns"]}


@pytest.mark.parametrize("upload_method", UPLOAD_REQUESTS)
def test_every_upload_method_gives_same_table(api, upload_method):
    response = api.http.post("/v1/datasets", **UPLOAD_REQUESTS[upload_method])
    dataset = get_json_body(response)
    assert (response.status_code, dataset["rows"]) == (201, 3)
    assert [column["missing"] for column in dataset["columns"]] == [0, 1, 0]
    assert api.get(response.headers["Location"]) == dataset
    assert get_rows(api, dataset) == ROWS


def test_large_chunked_upload_is_stored_and_paginated(api):
    lines = [b"n,word\n", *(b"%d,word number %d\n" % (index, index % 7) for index in range(80_000))]
    content = b"".join(lines)
    dataset = api.upload(content[start : start + 50_000] for start in range(0, len(content), 50_000))
    assert (dataset["rows"], dataset["size"]) == (80_000, len(content))
    for offset, expected in [(0, [0, 1, 2]), (998, [998, 999, 1000]), (79_999, [79_999]), (80_000, [])]:
        assert [row["n"] for row in get_rows(api, dataset, limit=3, offset=offset)] == expected
    assert api.http.get(f"/v1/datasets/{dataset['id']}/file").content == content


def test_error_in_large_file_reports_line_number(api):
    response = api.http.post("/v1/datasets", content="a,b\n" + "1,2\n" * 100_000 + "1,2,3\n")
    assert assert_problem_response(response, 422)["errors"][0]["line"] == 100_002


def test_read_options_apply_from_query_or_form(api):
    query_dataset = api.upload(CSV_CONTENT, types="zip:category", missing="3", name="mine")
    form = {"data": {"types": "zip:category", "missing": "3"}, "files": {"file": ("prices.csv", CSV_CONTENT)}}
    form_dataset = get_json_body(api.http.post("/v1/datasets", **form))
    assert query_dataset["columns"] == form_dataset["columns"]
    assert (get_column_types(query_dataset)["zip"], query_dataset["columns"][1]["missing"]) == ("category", 2)
    assert (query_dataset["name"], form_dataset["name"], query_dataset["reading"]["delimiter"]) == (
        "mine",
        "prices.csv",
        ",",
    )


def test_reread_creates_dataset_and_inherits_options(api):
    original = api.upload(CSV_CONTENT, types="zip:category")
    reparsed = get_json_body(
        api.http.post(f"/v1/datasets/{original['id']}/reread", json={"types": {"price": "category"}})
    )
    assert get_column_types(reparsed) == {"zip": "category", "price": "category", "y": "category"}
    assert api.get(f"/v1/datasets/{original['id']}") == original
    assert reparsed["parent_id"] == original["id"]

    assert api.http.delete(f"/v1/datasets/{original['id']}").status_code == 204
    assert_problem_response(api.http.get(f"/v1/datasets/{original['id']}"), 404)
    assert api.http.get(f"/v1/datasets/{reparsed['id']}/file").content == CSV_CONTENT


@pytest.mark.parametrize(
    ("request_options", "expected_message"),
    [
        ({"content": b""}, "empty"),
        ({"content": CSV_CONTENT, "params": {"delimeter": ";"}}, "delimeter"),
        ({"content": CSV_CONTENT, "params": {"types": "absent:text"}}, "absent"),
        ({"files": {"upload": ("a.csv", CSV_CONTENT)}}, "`file`"),
        ({"files": {"file": (None, "a.csv")}}, "file=@"),
        ({"content": CSV_CONTENT, "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, "multipart"),
    ],
)
def test_invalid_upload_returns_error_and_stores_nothing(api, request_options, expected_message):
    dataset_count = api.get("/v1/datasets")["total"]
    assert expected_message in assert_problem_response(api.http.post("/v1/datasets", **request_options), 422)["detail"]
    assert api.get("/v1/datasets")["total"] == dataset_count


def test_list_is_paginated_newest_first(api):
    dataset_ids = [api.upload(CSV_CONTENT)["id"] for _ in range(3)]
    pages = [api.get("/v1/datasets", limit=2, offset=offset) for offset in (0, 2)]
    assert [item["id"] for page in pages for item in page["items"]][:3] == dataset_ids[::-1]
    assert assert_problem_response(api.http.get("/v1/datasets?limit=0"), 422)["errors"][0]["field"] == "limit"


@pytest.mark.parametrize("resource", ["datasets", "jobs", "models"])
@pytest.mark.parametrize("unknown_id", ["nothing", "a%00b", "%ff", "iris@99999999999999999999"])
def test_unknown_id_returns_404(api, resource, unknown_id):
    assert_problem_response(api.http.get(f"/v1/{resource}/{unknown_id}"), 404)


def test_sample_datasets_match_scikit_learn(api):
    iris = load_iris()
    diabetes = load_diabetes(scaled=False)
    for name, sample, targets in (
        ("iris", iris, iris.target_names[iris.target]),
        ("diabetes", diabetes, diabetes.target),
    ):
        rows = [list(row.values()) for row in api.get(f"/v1/datasets/{name}/rows", limit=1000)["rows"]]
        assert rows == [[*row, target] for row, target in zip(sample.data.tolist(), targets.tolist(), strict=True)]


def test_batch_and_reread_keep_the_rows_of_a_report(sqlite_api):
    api = sqlite_api
    groups = "".join(
        f"{shop},{size},a\n{shop},{size + 5},b\nSubtotal,{2 * size + 5},\n" for size, shop in enumerate("KLM", 1)
    )
    content = f"shop,size,y\n{groups}N,4,a\nN,9,b\n"
    dataset = api.upload(content)
    assert (dataset["rows"], dataset["reading"]["subtotal_lines"]) == (8, [4, 7, 10])
    assert api.upload(content, subtotal_lines="4,7")["rows"] == 9
    version_1_dataset = api.upload(content, reader_version=1)
    assert get_json_body(api.http.post(f"/v1/datasets/{version_1_dataset['id']}/reread", json={}))["rows"] == 11

    model = api.train(dataset["id"], "y", spec={"kind": "tree"}, evaluation={"method": "none"})
    for scored_dataset, subtotal_id in ((dataset, None), (version_1_dataset, "Subtotal")):
        request = {"model": model["id"], "dataset_id": scored_dataset["id"], "id_columns": ["shop"]}
        batch = get_json_body(api.http.post("/v1/batches", params={"wait": 280}, json=request))
        rows = list(csv.DictReader(api.http.get(f"/v1/batches/{batch['id']}/result").text.splitlines()))
        assert [row["shop"] or None for row in rows[:4]] == ["K", "K", subtotal_id, "L"]
        assert [row["prediction"] for index, row in enumerate(rows) if index % 3 < 2] == ["a", "b"] * 4
