"""The `Allow` header of a 405 response."""

import re

from support.servers import assert_problem_response


def test_allow_header_lists_every_documented_method(sqlite_api):
    operations_by_template = sqlite_api.get("/openapi.json")["paths"]
    for template, operations in operations_by_template.items():
        if f"{template.rpartition('/')[0]}/{{ref}}" in operations_by_template.keys() - {template}:
            continue  # the last segment is also a valid model name
        expected_methods = {method.upper() for method in operations} | ({"HEAD"} if "get" in operations else set())
        response = sqlite_api.http.request("TRACE", re.sub(r"\{\w+\}", "x", template))
        assert (response.status_code, response.headers["allow"]) == (405, ", ".join(sorted(expected_methods))), template


def test_allow_header_on_undocumented_routes(sqlite_api):
    for path in ("/", "/console/index.html", "/docs", "/openapi.json", "/docs/files/swagger-ui.css"):
        response = sqlite_api.http.post(path)
        assert_problem_response(response, 405)
        assert response.headers["allow"] == "GET, HEAD"


def test_wrong_method_on_fast_path_names_allowed_method(sqlite_api):
    expected_message = "This path does not allow PUT. It allows POST."
    assert (
        assert_problem_response(sqlite_api.http.put("/v1/models/x/predict", json={}), 405)["detail"] == expected_message
    )
    assert sqlite_api.http.put("/v2/models/x/infer", json={}).json() == {"error": expected_message}
