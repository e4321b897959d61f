import json
from pathlib import Path

import pytest
from ensemblery.db.database import Database
from ensemblery.db.rows import KeyRow
from ensemblery.routers.keys import KEY_EXAMPLES
from sqlalchemy import select
from support.servers import Server, assert_problem_response, get_json_body, make_auth_headers, run_command, wait_until


def test_key_lifecycle_across_two_servers(new_database_url):
    url = new_database_url()
    with Server(url, "--no-worker") as first_server, Server(url, "--no-worker") as second_server:

        def get_statuses(key=None):
            headers = make_auth_headers(key["key"]) if key else {}
            return [
                server.http.get("/v1/keys", headers=headers).status_code for server in (first_server, second_server)
            ]

        assert get_statuses() == [200, 200]
        admin_key = get_json_body(first_server.http.post("/v1/keys", json=KEY_EXAMPLES["admin"]["value"]))
        assert get_statuses(admin_key) == [200, 200]  # immediately, before the second server's next poll
        assert get_statuses() == [401, 401]

        admin_headers = make_auth_headers(admin_key["key"])
        predict_key = get_json_body(
            second_server.http.post("/v1/keys", json=KEY_EXAMPLES["page"]["value"], headers=admin_headers)
        )
        assert get_statuses(predict_key) == [403, 403]
        listed = first_server.http.get("/v1/keys", headers=admin_headers)
        assert [key["id"] for key in get_json_body(listed)["items"]] == [predict_key["id"], admin_key["id"]]
        with Database(url).begin_read() as session:
            stored = repr(session.execute(select(KeyRow.__table__)).all())
        assert predict_key["key"][8:] not in listed.text + stored

        # The rate limit applies across both processes: each request adds 20 s to the stored backlog.
        request = {"scope": "admin", "rate_limit": 3}
        limited_key = get_json_body(first_server.http.post("/v1/keys", json=request, headers=admin_headers))
        assert get_statuses(limited_key) == [200, 200]
        with Database(url).begin_read() as session:
            backlog_query = select(KeyRow.theoretical_arrival_time - KeyRow.created_at).where(
                KeyRow.id == limited_key["id"]
            )
            wait_until(lambda: session.rollback() or session.scalar(backlog_query) >= 40)

        def get_error_response():
            response = second_server.http.get("/v1/keys", headers=make_auth_headers(limited_key["key"]))
            return response if response.is_error else None

        rejection = wait_until(get_error_response)
        assert "3 requests a minute" in assert_problem_response(rejection, 429)["detail"]
        assert int(rejection.headers["Retry-After"]) > 0

        for key in (predict_key, limited_key, admin_key):
            response = first_server.http.post(f"/v1/keys/{key['id']}/revoke", headers=admin_headers)
            assert get_json_body(response)["revoked_at"]
            assert get_statuses(key)[0] == 401
        wait_until(lambda: get_statuses(admin_key) == [401, 401])
        assert get_statuses() == [401, 401]  # revoking the last key does not disable authentication


@pytest.mark.parametrize(
    ("fields", "expected_text"),
    [
        ({}, "scope"),
        ({"scope": "root"}, "scope"),
        ({"scope": "train", "model": "churn"}, "predict"),
        ({"scope": "predict", "model": "churn@production"}, "the name alone"),
        ({"scope": "predict", "rate_limit": 0}, "rate_limit"),
        ({"scope": "predict", "name": "a\0b"}, "name"),
        ({"scope": "predict", "modle": "churn"}, "modle"),
    ],
)
def test_invalid_key_request_is_rejected(sqlite_api, fields, expected_text):
    assert expected_text in assert_problem_response(sqlite_api.http.post("/v1/keys", json=fields), 422)["detail"]


def test_key_commands_need_no_server_and_stored_key_permits_root_path(sqlite_url):
    assert "There is no database" in run_command(sqlite_url, "keys", "list").stderr
    assert not Path(sqlite_url.removeprefix("sqlite:///")).exists()
    created = run_command(sqlite_url, "keys", "create", "train", "--name", "nightly")
    assert "no admin key" in created.stderr
    with Server(sqlite_url, "--no-worker", "--root-path", "ml/") as server:
        headers = make_auth_headers(created.stdout.strip())
        assert get_json_body(server.http.get("/v1/models", headers=headers))["items"] == []
        (listed,) = json.loads(run_command(sqlite_url, "keys", "list", "--json").stdout)
        assert (listed["name"], listed["scope"]) == ("nightly", "train")
        assert run_command(sqlite_url, "keys", "revoke", listed["id"]).returncode == 0
        wait_until(lambda: server.http.get("/v1/models", headers=headers).status_code == 401)
    assert "revoked" in run_command(sqlite_url, "keys", "list").stdout
