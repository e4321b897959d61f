"""Cross-origin requests."""

import pytest
from support.servers import Server, make_auth_headers

ALLOWED_ORIGIN = "https://shop.example"
API_KEY = "a-key-for-this-test-only-0123456789"


@pytest.fixture(scope="module")
def model(sqlite_api):
    return sqlite_api.train(spec={"kind": "tree"})


@pytest.fixture(scope="module")
def server(sqlite_api):
    origins = f"http://localhost:5173, {ALLOWED_ORIGIN}/"
    with Server(sqlite_api.database_url, "--no-worker", cors_origins=origins, api_key=API_KEY) as server:
        yield server


def test_only_listed_origin_can_read_responses_and_errors(server, model):
    predict_path = f"/v1/models/{model['id']}/predict"
    valid_body = {"rows": [model["example"]]}
    for status, path, body, key in [
        (200, predict_path, valid_body, API_KEY),  # takes the fast path
        (200, f"{predict_path}?output=csv", valid_body, API_KEY),
        (422, predict_path, {"rows": [{}]}, API_KEY),
        (401, predict_path, valid_body, "wrong"),
        (404, "/v2/models/nothing/infer", {}, API_KEY),
        (404, "/nowhere", {}, API_KEY),
    ]:
        for origin in (ALLOWED_ORIGIN, f"{ALLOWED_ORIGIN}.test"):
            response = server.http.post(path, json=body, headers={"Origin": origin, **make_auth_headers(key)})
            allowed_origin = response.headers.get("access-control-allow-origin")
            assert (response.status_code, allowed_origin) == (
                status,
                ALLOWED_ORIGIN if origin == ALLOWED_ORIGIN else None,
            )
    assert {"Location", "Ensemblery-Warnings"} <= set(response.headers["access-control-expose-headers"].split(", "))


def test_preflight_requires_no_key(server):
    preflight_headers = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,idempotency-key",
    }
    response = server.http.options("/v1/jobs", headers={"Origin": ALLOWED_ORIGIN, **preflight_headers})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, ALLOWED_ORIGIN)
    assert "idempotency-key" in response.headers["access-control-allow-headers"]
    assert not server.http.options(
        "/v1/jobs", headers={"Origin": "https://other.example", **preflight_headers}
    ).is_success
