"""The Swagger UI page works offline, and every OpenAPI example runs unmodified."""

import re
from typing import get_args

from ensemblery.ensembles.specs import Spec
from ensemblery.schemas.examples import JOB_EXAMPLES
from jsonschema import Draft202012Validator


def iter_example_requests(path, operation):
    """Yield the httpx request arguments for each example of `operation`."""
    query = {}
    for parameter in operation.get("parameters", []):
        examples = [example["value"] for example in parameter.get("examples", {}).values()]
        if parameter["in"] == "path":
            path = path.replace(f"{{{parameter['name']}}}", str(examples[0]))
        elif examples or parameter.get("required"):
            query[parameter["name"]] = examples[0]
    if "requestBody" not in operation:
        yield {"url": path, "params": query}
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        for example in content.get("examples", {}).values():
            body = {"json" if media_type == "application/json" else "content": example["value"]}
            yield {"url": path, "params": query, "headers": {"Content-Type": media_type}, **body}


def list_operations(paths):
    """Return (path, method, operation) in document order, with deletions last and reversed."""
    operations = []
    deletions = []
    for path in paths:
        if not path.startswith("/v1/keys"):  # creating a key would enable authentication on the shared server
            for method, operation in paths[path].items():
                (deletions if method == "delete" else operations).append((path, method, operation))
    return operations + deletions[::-1]


def test_every_route_example_succeeds_and_matches_response_schema(api):
    document = api.get("/openapi.json")
    for path, method, operation in list_operations(document["paths"]):
        requests = list(iter_example_requests(path, operation))
        if operation["operationId"] == "import_model":
            requests = [{"url": path, "content": api.http.get("/v1/models/iris/export").content}]
        assert requests, f"{method} {path} has no example"
        for request in requests:
            response = api.http.request(method, **request)
            assert response.is_success, (method, request, response.text)
            documented_content = operation["responses"][str(response.status_code)].get("content", {})
            if response.content and response.headers["content-type"] == "application/json":
                schema = documented_content["application/json"]["schema"] | {"components": document["components"]}
                Draft202012Validator(schema).validate(response.json())
            if operation["operationId"].startswith("submit_"):
                assert response.json()["status"] == "succeeded", response.text


def test_every_kind_has_an_example():
    kinds = {spec.model_fields["kind"].default for spec in get_args(get_args(Spec)[0])}
    requests = [example["value"] for example in JOB_EXAMPLES.values()]
    assert kinds == {request["spec"]["kind"] for request in requests if "spec" in request}


def test_swagger_ui_loads_only_local_assets(sqlite_api):
    page = sqlite_api.http.get("/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) == 3
    assert all(link.startswith("/docs/") and sqlite_api.http.get(link).is_success for link in links)
    assert "http" not in page
