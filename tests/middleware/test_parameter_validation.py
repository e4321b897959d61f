"""Repeated parameters are rejected instead of being silently dropped."""

import re

import pytest
from support.servers import assert_problem_response, get_json_body

CSV_CONTENT = b"x,y\n1,a\n-9,b\n-8,a\n"
FILE_PART = ("file", ("table.csv", CSV_CONTENT))


def test_every_scalar_query_parameter_rejects_repetition(sqlite_api):
    checked_names = set()
    for path, operations in sqlite_api.get("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            parameters = [parameter for parameter in operation.get("parameters", ()) if parameter["in"] == "query"]
            scalar_names = {parameter["name"] for parameter in parameters if parameter["schema"].get("type") != "array"}
            if scalar_names:
                query = {parameter["name"]: ["1:number", "2:number"] for parameter in parameters}
                response = sqlite_api.http.request(method, re.sub(r"{\w+}", "1", path), params=query)
                errors = assert_problem_response(response, 422)["errors"]
                assert {error["field"] for error in errors} == scalar_names, path
                checked_names |= scalar_names
    assert checked_names >= {"column", "coverage", "delimiter", "limit", "wait"}


@pytest.mark.parametrize(
    ("request_options", "expected_field"),
    [
        ({"files": [FILE_PART, FILE_PART]}, "file"),
        ({"files": [FILE_PART], "data": {"file": "text"}}, "file"),
        ({"files": [FILE_PART, ("other", FILE_PART[1])]}, "other"),
        ({"files": [FILE_PART], "data": {"name": ["a", "b"]}}, "name"),
        ({"files": [FILE_PART], "data": {"name": "a"}, "params": {"name": "b"}}, "name"),
        ({"content": CSV_CONTENT, "params": {"header": "false", "header_rows": 1}}, "header_rows"),
        ({"content": CSV_CONTENT, "params": {"types": ["x:number", "x:category"]}}, "types"),
    ],
)
def test_repetition_in_an_upload_is_rejected(sqlite_api, request_options, expected_field):
    errors = assert_problem_response(sqlite_api.http.post("/v1/datasets", **request_options), 422)["errors"]
    assert [error["field"] for error in errors] == [expected_field]


def test_list_parameter_combines_the_query_and_the_form(sqlite_api):
    query = {"missing": "-9", "types": ["x:number", "y:category"]}
    response = sqlite_api.http.post("/v1/datasets", files=[FILE_PART], data={"missing": "-8"}, params=query)
    assert get_json_body(response)["columns"][0]["missing"] == 2


def test_repeated_json_key_or_header_is_rejected(sqlite_api):
    content = '{"dataset_id": "iris", "target": "species", "spec": {"kind": "tree", "max_depth": 1, "max_depth": 2}}'
    response = sqlite_api.http.post("/v1/jobs", content=content)
    assert assert_problem_response(response, 422)["errors"][0]["field"] == "max_depth"
    headers = [("Idempotency-Key", "a"), ("Idempotency-Key", "b")]
    response = sqlite_api.http.post("/v1/jobs", json={"dataset_id": "iris", "target": "species"}, headers=headers)
    assert assert_problem_response(response, 422)["errors"][0]["field"] == "Idempotency-Key"
