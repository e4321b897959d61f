"""Limits and queues for expensive requests, on a second API process that shares the database of `sqlite_api`."""

import http.client
import json
import selectors
from contextlib import ExitStack, closing

import pytest
from support.servers import Server, assert_problem_response, get_json_body, has_exited, wait_until

ROW = {"sepal_length": 5, "sepal_width": 3, "petal_length": 1.5, "petal_width": 0.2}
MAX_OUTPUTS = 90_000
MEMBERS = [{"kind": "linear", "name": "linear"}, {"kind": "tree", "name": "tree"}]


@pytest.fixture(scope="module")
def server(sqlite_api):
    settings = {"max_predict_outputs": MAX_OUTPUTS, "max_queued_requests": 1}
    with Server(sqlite_api.database_url, "--no-worker", **settings) as server:
        yield server


@pytest.fixture(scope="module")
def model_id(sqlite_api):
    return sqlite_api.train(spec={"kind": "voting", "estimators": MEMBERS})["id"]


def list_pool_processes(server):
    children = server.get_process_tree()[1:]
    return [child for child in children if not has_exited(child) and "--multiprocessing-fork" in child.cmdline()]


@pytest.mark.parametrize(("options", "outputs_per_row"), [({}, 3), ({"members": True}, 9), ({"explain": True}, 7)])
def test_outputs_above_the_limit_are_rejected(server, sqlite_api, options, outputs_per_row):
    spec = {"kind": "voting", "estimators": MEMBERS} if "members" in options else {"kind": "tree"}
    path = f"/v1/models/{sqlite_api.train(spec=spec)['id']}/predict"
    max_row_count = MAX_OUTPUTS // outputs_per_row

    response = server.http.post(path, json={"rows": [ROW] * (max_row_count + 1), **options})
    (error,) = assert_problem_response(response, 422)["errors"]
    assert error["field"] == "outputs"
    assert f"up to {max_row_count:,} rows" in error["message"]
    assert "/v1/batches" in error["message"]
    body = get_json_body(server.http.post(path, json={"rows": [ROW] * max_row_count, **options}))
    assert body["predictions"] == ["setosa"] * max_row_count


def test_small_body_with_a_large_response_is_streamed(server, model_id):
    body = {"instances": [[5, 3, 1, 0]] * 9000, "params": {"members": True}}
    response = server.http.post(f"/v1/models/{model_id}/invocations", json=body)
    assert len(response.request.content) < 2**18 < 2**20 < int(response.headers["Content-Length"])
    assert get_json_body(response)["members"]["tree"]["predictions"] == ["setosa"] * 9000


def test_full_queue_rejects_requests_and_drops_abandoned_work(server, model_id):
    """Suspends the two pool processes, so that a report runs until its process is killed."""
    path = f"/v1/models/{model_id}/evaluation"

    def send_request(stack):
        connection = stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)))
        connection.request("GET", path)
        return connection

    def receive_first_response(connections):
        with selectors.DefaultSelector() as selector:
            for connection in connections:
                selector.register(connection.sock, selectors.EVENT_READ, connection)
            return selector.select(120)[0][0].data.getresponse()

    with ExitStack() as stack:
        server.get(path)
        list_pool_processes(server)[0].suspend()
        assert receive_first_response([send_request(stack), send_request(stack)]).status == 200
        processes = list_pool_processes(server)
        for process in processes:
            process.suspend()

        response = receive_first_response([send_request(stack) for _ in range(3)])
        assert (response.status, response.headers["Retry-After"]) == (503, "2")
        assert "overloaded" in json.load(response)["detail"]
        assert server.get("/health/ready") == {"status": "ok"}
        assert server.http.get("/metrics").is_success
        assert server.predict(model_id, [ROW], explain=True)["predictions"] == ["setosa"]
        assert server.upload(b"x,y\n1,2\n")["rows"] == 1

    wait_until(lambda: all(map(has_exited, processes)))
    wait_until(lambda: 'operation="get_evaluation",status="400"} 3' in server.http.get("/metrics").text)
    assert server.get(path)["model_id"] == model_id


def test_deleted_model_is_not_found_by_another_process(server, sqlite_api):
    path = f"/v1/models/{sqlite_api.train(spec={'kind': 'tree'})['id']}"

    def get_statuses():
        responses = [server.http.post(f"{path}/predict", json={"rows": [ROW] * count}) for count in (5000, 1)]
        return [response.status_code for response in (*responses, server.http.get(f"{path}/trees/0"))]

    assert get_statuses() == [200, 200, 200]
    sqlite_api.http.delete(path).raise_for_status()
    assert get_statuses() == [404, 404, 404]
