"""The Idempotency-Key header of job_fields and batch_fields submissions."""

import secrets
from concurrent.futures import ThreadPoolExecutor

from support.servers import assert_problem_response, get_json_body


def post_with_key(api, path, key, wait=0, **fields):
    return api.http.post(path, json=fields, params={"wait": wait}, headers={"Idempotency-Key": key})


def test_concurrent_retries_create_one_job(api):
    key = secrets.token_hex()
    dataset = api.upload("x,y\n" + "1,a\n2,b\n" * 10)
    job_fields = {"dataset_id": dataset["id"], "target": "y", "spec": {"kind": "tree"}}
    with ThreadPoolExecutor(10) as pool:
        responses = list(pool.map(lambda _: post_with_key(api, "/v1/jobs", key, **job_fields), range(10)))
    (job,) = api.get("/v1/jobs", dataset_id=dataset["id"])["items"]
    assert {get_json_body(response)["id"] for response in responses} == {job["id"]}
    assert {response.headers["location"] for response in responses} == {f"/v1/jobs/{job['id']}"}
    assert sum("idempotent-replayed" in response.headers for response in responses) == 9

    problem = assert_problem_response(post_with_key(api, "/v1/jobs", key, **job_fields, seed=5), 422)
    assert f"{job['id']} with a different seed" in problem["detail"]
    assert get_json_body(post_with_key(api, "/v1/jobs", f"{key}2", wait=280, **job_fields))["id"] != job["id"]

    batch_fields = {"dataset_id": dataset["id"], "model": api.wait_for_model(job)["id"]}
    batch = get_json_body(post_with_key(api, "/v1/batches", key, wait=280, **batch_fields))
    assert api.http.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    assert get_json_body(post_with_key(api, "/v1/batches", key, **batch_fields)) == batch
    assert get_json_body(post_with_key(api, "/v1/jobs", key, **job_fields, seed=0))["id"] == job["id"]


def test_rejected_request_does_not_consume_key(sqlite_api):
    key = secrets.token_hex()
    assert_problem_response(post_with_key(sqlite_api, "/v1/jobs", key, dataset_id="iris", target="specie"), 422)
    response = post_with_key(sqlite_api, "/v1/jobs", key, dataset_id="iris", target="species", spec={"kind": "tree"})
    assert (response.status_code, "idempotent-replayed" in response.headers) == (202, False)
