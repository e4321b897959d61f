import itertools
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import pytest
from support.servers import Server, assert_problem_response, get_json_body, wait_until

MODEL_NAMES = (f"aliased{number}" for number in itertools.count())


@pytest.fixture
def versions(api):
    name = next(MODEL_NAMES)
    return [api.train(name=name, spec={"kind": "tree"}, evaluation={"method": "none"}) for _ in range(3)]


def move_alias(api, versions, version, alias="production", **fields):
    return api.http.put(f"/v1/models/{versions[0]['name']}/aliases/{alias}", json={"version": version, **fields})


def test_alias_moves_and_rolls_back(api, versions):
    name = versions[0]["name"]
    row = versions[0]["example"]
    path = f"/v1/models/{name}/aliases/production"
    for version in (1, 2, 2, 3):
        moved = get_json_body(move_alias(api, versions, version))
        assert api.predict(moved["ref"], [row])["model_id"] == versions[version - 1]["id"]
    assert api.get(f"/v1/models/{name}/aliases")["items"] == [api.get(path)] == [moved]
    assert [model["aliases"] for model in api.get("/v1/models", name=name)["items"]] == [["production"], [], []]

    rolled_back = get_json_body(api.http.post(f"{path}/rollback", json={"expected_version": 3}))
    assert (rolled_back["version"], rolled_back["previous_version"]) == (2, 1)
    assert_problem_response(api.http.post(f"{path}/rollback", json={"expected_version": 3}), 409)
    assert get_json_body(api.http.post(f"{path}/rollback"))["version"] == 1
    assert api.predict(f"{name}@production", [row])["model_id"] == versions[0]["id"]
    assert "no other version" in assert_problem_response(api.http.post(f"{path}/rollback"), 409)["detail"]
    assert api.get(f"/v1/models/{name}@latest")["version"] == 3

    problem = assert_problem_response(api.http.get(f"/v1/models/{name}@prod"), 404)
    assert "is 3, and its aliases are: production" in problem["detail"]

    for alias in ("7", "latest", "a b", "a%00"):
        assert_problem_response(move_alias(api, versions, 1, alias), 422)
    assert_problem_response(move_alias(api, versions, 4), 404)
    path_with_id = f"/v1/models/{versions[0]['id']}/aliases/production"
    assert_problem_response(api.http.put(path_with_id, json={"version": 1}), 404)


def test_only_one_concurrent_move_with_same_expected_version_succeeds(api, versions):
    with ThreadPoolExecutor(8) as pool:
        for expected, target_versions in ((0, [1] * 8), (1, [2, 3] * 4)):
            responses = list(pool.map(partial(move_alias, api, versions, expected_version=expected), target_versions))
            assert sorted(response.status_code for response in responses) == [200] + [409] * 7


def test_aliased_version_cannot_be_deleted(api, versions):
    name = versions[0]["name"]
    for version in (1, 2, 3):
        move_alias(api, versions, version)
    for ref in (f"{name}@3", f"{name}@production", versions[2]["id"]):
        assert f"{name}@production" in assert_problem_response(api.http.delete(f"/v1/models/{ref}"), 409)["detail"]
    assert api.http.delete(f"/v1/models/{name}@2").status_code == 204
    assert get_json_body(api.http.post(f"/v1/models/{name}/aliases/production/rollback"))["version"] == 1
    assert api.http.delete(f"/v1/models/{name}/aliases/production").status_code == 204
    assert_problem_response(api.http.post(f"/v1/models/{name}@production/predict", json={"rows": []}), 404)
    assert api.http.delete(f"/v1/models/{name}@1").status_code == 204


def test_parent_cannot_be_deleted_before_derived_model(api):
    parent = api.train("diabetes", "sex", spec={"kind": "linear"})
    child = get_json_body(api.http.post(f"/v1/models/{parent['id']}/threshold", json={"threshold": 0.3}))
    assert child["id"] in assert_problem_response(api.http.delete(f"/v1/models/{parent['id']}"), 409)["detail"]
    assert [api.http.delete(f"/v1/models/{model['id']}").status_code for model in (child, parent)] == [204, 204]


def test_second_process_follows_alias_without_errors_when_old_version_is_deleted(sqlite_api):
    api = sqlite_api
    name = next(MODEL_NAMES)
    versions = [api.train(name=name, spec={"kind": "tree"}, seed=seed) for seed in range(3)]
    move_alias(api, versions, 1)
    stop_event = threading.Event()
    with Server(api.database_url, "--no-worker") as second_server, ThreadPoolExecutor(2) as pool:

        def predict_repeatedly(row_count, served_ids):
            while not stop_event.wait(0.005):
                result = second_server.predict(f"{name}@production", [versions[0]["example"]] * row_count)
                served_ids.append(result["model_id"])

        served_ids_by_caller = [], []
        # One row is predicted in the API process, and 4,000 rows in the process pool.
        futures = [
            pool.submit(predict_repeatedly, 1, served_ids_by_caller[0]),
            pool.submit(predict_repeatedly, 4000, served_ids_by_caller[1]),
        ]

        def is_served(model):
            return any(map(Future.done, futures)) or all(
                model["id"] in served_ids for served_ids in served_ids_by_caller
            )

        try:
            for old, new in zip([None, *versions], versions, strict=False):
                move_alias(api, versions, new["version"])
                assert old is None or api.http.delete(f"/v1/models/{old['id']}").status_code == 204
                wait_until(partial(is_served, new))
        finally:
            stop_event.set()
        for future in futures:
            future.result()
    for served_ids in served_ids_by_caller:
        assert [model_id for model_id, _ in itertools.groupby(served_ids)] == [model["id"] for model in versions]
