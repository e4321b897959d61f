"""Access control for every route, including undocumented ones, with every kind of client."""

import asyncio
import re

import httpx
import pytest
from ensemblery.main import app as default_app
from ensemblery.main import create_app
from ensemblery.middleware import operations
from ensemblery.settings import Settings
from fastapi.routing import iter_route_contexts
from support.servers import Server, assert_problem_response, get_json_body, make_auth_headers

ADMIN_KEY = "a-key-for-these-tests"
REMOTE_HEADERS = [
    {"Host": "shop.example"},
    {"Host": "localhost.shop.example"},
    {"Host": "127.0.0.1.shop.example:8000"},
    {"Origin": "https://shop.example"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
    {"X-Forwarded-For": "127.0.0.1"},
    {"X-Forwarded-Proto": "https"},
    {"X-Real-IP": "192.0.2.1"},
    {"Forwarded": "for=192.0.2.1"},
]
# Specified by path, independently of the middleware's table, so that these tests detect a mistake in it.
PUBLIC_PATHS = re.compile(r"/|/console/.*|/docs|/docs/files/.*|/openapi\.json|(/v2)?/health/(live|ready)")
PREDICT_SCOPE_PATHS = re.compile(r"/v1/models/[^/]+/(predict|predict_proba|invocations|schema)|/v2|/v2/.*")
ROUTES = list(iter_route_contexts(default_app.routes))


def iter_requests(ref="0"):
    """Yield (method, path, request options) for every route. A small body takes the fast path, and a form does not."""
    for route in ROUTES:
        path = re.sub(r"{.*?}", "1", re.sub(r"{.*?}", ref, route.path_format, count=1))
        for method in sorted(route.methods or ["GET"]):
            yield method, path, {"content": b"{}"}
            if method == "POST":
                yield method, path, {"files": {"other": b""}}


def list_protected_requests(ref="0"):
    return [(method, path, options) for method, path, options in iter_requests(ref) if not PUBLIC_PATHS.fullmatch(path)]


def assert_error_response(response, status):
    assert response.status_code == status, (response.request, response.text)
    if response.request.method == "HEAD":
        return
    if response.url.path.startswith("/v2"):
        assert (response.headers["content-type"], list(response.json())) == ("application/json", ["error"])
    else:
        assert_problem_response(response, status)


@pytest.fixture(scope="module")
def server(new_sqlite_url):
    with Server(new_sqlite_url(), "--root-path", "/ml", api_key=ADMIN_KEY, access_log=1) as server:
        server.http.headers.update(make_auth_headers(ADMIN_KEY))
        server.allowed_model = server.train(spec={"kind": "tree"}, name="churn")
        server.other_model = server.train(spec={"kind": "tree"}, name="churn2")
        del server.http.headers["Authorization"]
        yield server


def create_key_headers(server, **fields):
    response = server.http.post("/v1/keys", json=fields, headers=make_auth_headers(ADMIN_KEY))
    return make_auth_headers(get_json_body(response)["key"])


def test_scope_table_lists_only_existing_unique_operation_ids():
    operation_ids = list(map(operations.get_operation_id, ROUTES))
    assert len(set(operation_ids)) == len(operation_ids)
    assert set(operation_ids) >= set(operations.REQUIRED_SCOPES)


def test_matcher_uses_published_operation_id():
    match_operation = operations.make_operation_matcher(default_app.routes)
    assert match_operation("GET", "/v1/jobs/1/events") == ("follow_job", "train", "1")
    assert match_operation("POST", "/v2/models/churn/infer") == ("infer", "predict", "churn")


def test_keyless_server_rejects_remote_requests(sqlite_api):
    for method, path, options in list_protected_requests():
        for headers in REMOTE_HEADERS:
            assert_error_response(sqlite_api.http.request(method, path, headers=headers, **options), 403)
    for path in ("/health/live", "/health/ready", "/", "/docs", "/openapi.json", "/docs/files/swagger-ui.css"):
        assert sqlite_api.http.get(path, headers=REMOTE_HEADERS[0]).status_code == 200


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]"])
def test_same_origin_is_allowed_for_every_loopback_host(sqlite_api, host):
    headers = {"Host": f"{host}:{sqlite_api.port}", "Origin": f"http://{host}:{sqlite_api.port}"}
    assert sqlite_api.http.get("/v1/models", headers=headers).status_code == 200


@pytest.mark.parametrize("connection", [{"client": ("192.0.2.1", 1)}, {"root_path": "/prefix"}])
def test_remote_client_or_root_path_requires_key(sqlite_api, connection):
    """Runs in process, where the transport can simulate a client address."""
    app = create_app(Settings(database_url=sqlite_api.database_url, api_key=None))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app, **connection), base_url="http://localhost")
    # Until the key cache has loaded, the server assumes that a key is required.
    assert_problem_response(asyncio.run(client.get("/v1/models")), 401)
    asyncio.run(app.state.runtime.key_cache.refresh_keys())
    assert_problem_response(asyncio.run(client.get("/v1/models")), 403)


def test_missing_or_invalid_key_returns_401(server):
    assert {"/v1/models/churn/predict", "/v2/models/churn/infer", "/metrics"} <= {
        path for _, path, _ in list_protected_requests("churn")
    }
    for method, path, options in list_protected_requests("churn"):
        for authorization in (None, "Bearer", f"Bearer {ADMIN_KEY}x", f"Basic {ADMIN_KEY}", "Bearer ключ".encode()):
            response = server.http.request(
                method, path, headers={"Authorization": authorization} if authorization else {}, **options
            )
            assert_error_response(response, 401)
            assert response.headers["WWW-Authenticate"] == "Bearer"


def test_every_route_rejects_unknown_parameter(sqlite_api):
    for method, path, options in list_protected_requests():
        if path.startswith("/v1") and "files" not in options:
            response = sqlite_api.http.request(method, path, params={"verison": 1}, **options)
            assert "verison: There is no such parameter" in assert_problem_response(response, 422)["detail"], path
    response = sqlite_api.http.post("/v1/datasets", files={"file": b"x;y\n1;2\n"}, data={"delimter": ";"})
    assert "delimter: There is no such parameter" in assert_problem_response(response, 422)["detail"]


def test_model_restricted_key_can_only_predict_with_its_model(server):
    key = create_key_headers(server, scope="predict", model="churn")
    for ref in ("churn", "churn@1", server.allowed_model["id"]):
        for method, path, options in list_protected_requests(ref):
            response = server.http.request(method, path, headers=key, **options)
            if PREDICT_SCOPE_PATHS.fullmatch(path):
                assert response.status_code not in (401, 403), (method, path)
            else:
                assert_error_response(response, 403)
        response = server.http.post(
            f"/v1/models/{ref}/predict", json={"rows": [server.allowed_model["example"]]}, headers=key
        )
        assert get_json_body(response)["model_id"] == server.allowed_model["id"]

    for ref in (
        "churn2",
        "churn2@1",
        server.other_model["id"],
        "CHURN",
        "chur",
        "absent",
        "churn%0A",
        "churn2%40churn",
    ):
        for method, path, options in list_protected_requests(ref):
            if ref in path:
                assert_error_response(server.http.request(method, path, headers=key, **options), 403)
    assert_problem_response(server.http.get("/v1/no/such/route", headers=key), 404)


def test_latest_and_idempotency_keys_are_scoped_to_api_key(server):
    first_key, second_key = (create_key_headers(server, scope="train") | {"Idempotency-Key": "1"} for _ in range(2))
    problem = assert_problem_response(server.http.post("/v1/jobs/latest/cancel", headers=first_key), 404)
    assert "with this key" in problem["detail"]
    for path, fields in (("jobs", {"target": "species", "spec": {"kind": "tree"}}), ("batches", {"model": "churn"})):
        options = {"json": {"dataset_id": "iris", **fields}}
        first_id, second_id = (
            get_json_body(server.http.post(f"/v1/{path}", headers=key, **options))["id"]
            for key in (first_key, second_key)
        )
        assert (
            get_json_body(server.http.post(f"/v1/{path}/latest/cancel", headers=first_key))["id"]
            == first_id
            != second_id
        )


def test_metrics_key_can_only_read_metrics(server):
    key = create_key_headers(server, scope="metrics")
    for method, path, options in list_protected_requests("churn"):
        response = server.http.request(method, path, headers=key, **options)
        assert response.status_code == (200 if path == "/metrics" else 403)


def test_key_routes_require_admin_scope(server):
    scoped_keys = [create_key_headers(server, scope=scope) for scope in ("train", "predict")]
    for method, path, options in list_protected_requests():
        statuses = [server.http.request(method, path, headers=key, **options).status_code for key in scoped_keys]
        is_admin_only = path.startswith(("/v1/keys", "/docs/"))
        assert [status == 403 for status in statuses] == [is_admin_only, not PREDICT_SCOPE_PATHS.fullmatch(path)], (
            method,
            path,
        )
        assert max(statuses) < 500, (method, path)


@pytest.mark.parametrize("prefix", ["", "/ml"], ids=["prefix stripped", "prefix forwarded"])
def test_routes_and_links_work_under_root_path(server, prefix):
    headers = {"Authorization": f"bearer {ADMIN_KEY}", "Host": "ml.example", "X-Forwarded-For": "192.0.2.1"}
    created = server.http.post(f"{prefix}/v1/datasets", content="x,y\n1,a\n", headers=headers)
    assert created.headers["Location"] == f"/ml/v1/datasets/{created.json()['id']}"
    get_json_body(
        server.http.post(
            f"{prefix}/v1/models/churn/predict", json={"rows": [server.allowed_model["example"]]}, headers=headers
        )
    )
    assert_problem_response(server.http.get(f"{prefix}/v1/models"), 401)
    assert server.get(f"{prefix}/openapi.json")["servers"] == [{"url": "/ml"}]
    for page in (f"{prefix}/docs", prefix or "/"):
        links = re.findall(r'(?:src|href)="([^"#]+)"', server.http.get(page).text)
        assert links
        assert all(link.startswith("/ml/") for link in links)
        assert all(server.http.get(prefix + link.removeprefix("/ml")).is_success for link in links)


def test_log_redacts_keys_in_path_and_query(server):
    created = get_json_body(server.http.post("/v1/keys", json={"scope": "train"}, headers=make_auth_headers(ADMIN_KEY)))
    for secret in (ADMIN_KEY, created["key"]):
        server.http.get(f"/v1/models?key={secret}", headers=make_auth_headers(secret))
        assert secret not in server.http.post(f"/v1/keys/{secret}/revoke", headers=make_auth_headers(ADMIN_KEY)).text
    server.get("/health/live")
    assert f"key={created['id']}" in server.read_log()
    assert "POST /v1/keys/[key]/revoke 404" in server.read_log()
    assert ADMIN_KEY not in server.read_log()
    assert created["key"] not in server.read_log()
