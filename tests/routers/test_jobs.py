import json

import pytest
from support.servers import LONG_RUNNING_JOB, assert_problem_response, get_json_body, wait_until

FOREST_SPEC = {"kind": "random_forest", "n_estimators": 20}
DEEPLY_NESTED_BODY = b'{"spec":' + b'{"kind":"bagging","estimator":' * 900 + b"{}" + b"}" * 901


def test_job_requires_only_dataset_and_target(api):
    response = api.submit(params={"wait": 280}, spec=None, evaluation=None)
    job = get_json_body(response)
    assert (response.status_code, job["status"], job["progress"], job["error"]) == (202, "succeeded", 1, None)
    assert (job["task"], job["spec"]["kind"]) == ("classification", "gradient_boosting")
    assert api.get(response.headers["Location"]) == job

    model = api.get(f"/v1/models/{job['model_id']}")
    assert (model["classes"], model["rows"]) == (["setosa", "versicolor", "virginica"], 150)
    assert (model["metrics"]["method"], model["metrics"]["rows"]) == ("cv", 150)
    assert model["metrics"]["accuracy"] > 0.9 > 0.4 > model["metrics"]["baseline"]["accuracy"]
    assert sum(model["feature_importances"].values()) == pytest.approx(1)


def test_json_body_is_accepted_with_curl_default_content_type(api):
    request = {"content": json.dumps({"dataset_id": "iris", "target": "species"}), "params": {"dry_run": True}}
    response = api.http.post("/v1/jobs", headers={"Content-Type": "application/x-www-form-urlencoded"}, **request)
    assert get_json_body(response)["rows"] == 150


def test_dry_run_resolves_spec_and_queues_nothing(api):
    job_count = api.get("/v1/jobs")["total"]
    spec = {"kind": "stacking", "cv": 3, "estimators": [FOREST_SPEC, {"kind": "linear"}]}
    response = api.submit(params={"dry_run": True}, spec=spec, exclude=["petal_width"])
    plan = get_json_body(response)
    assert (response.status_code, plan["fits"]) == (200, (3 + 1) * 21 + 1)
    assert plan["features"] == ["sepal_length", "sepal_width", "petal_length"]
    assert plan["spec"]["estimators"][0]["max_features"] == "sqrt"
    assert get_json_body(api.submit(params={"dry_run": True}, spec=plan["spec"]))["spec"] == plan["spec"]
    assert api.get("/v1/jobs")["total"] == job_count


def make_nested_spec(depth):
    return (
        {"kind": "tree"}
        if depth == 0
        else {"kind": "bagging", "n_estimators": 1, "estimator": make_nested_spec(depth - 1)}
    )


@pytest.mark.parametrize(
    ("fields", "field", "expected_text"),
    [
        ({"spec": {"kind": "forrest"}}, "spec", "random_forest"),
        ({"spec": {"max_depth": 3}}, "spec", "kind"),
        ({"spec": {**FOREST_SPEC, "n_estimator": 5}}, "spec.n_estimator", "no such field"),
        ({"spec": {**FOREST_SPEC, "max_samples": 1}}, "spec.max_samples", "'all'"),
        ({"spec": {**FOREST_SPEC, "min_samples_leaf": -1}}, "spec.min_samples_leaf", "at least 1"),
        ({"spec": {"kind": "voting", "voting": "loud", "estimators": [FOREST_SPEC]}}, "spec.voting", "soft"),
        (
            {"spec": {"kind": "voting", "estimators": [{**FOREST_SPEC, "max_depth": 0}]}},
            "spec.estimators.0.max_depth",
            "1",
        ),
        ({"spec": {"kind": "gradient_boosting", "loss": "huber"}}, "spec.loss", "classification"),
        ({"spec": make_nested_spec(9)}, "spec" + ".estimator" * 8, "depth"),
        ({"spec": {"kind": "linear"}, "evaluation": {"method": "oob"}}, "evaluation.method", "forest"),
        ({"target": "specie"}, "target", "species"),
        ({"target": None}, "target", "required"),
        ({"weight": "heavy"}, "weight", "heavy"),
        ({"dataset_id": "none\0"}, "dataset_id", "no dataset"),
        ({"name": "a@b"}, "name", "name alone"),
        ({"name": "model_0123456789abcdef"}, "name", "id"),
        ({"params": {"dryrun": True}}, "dryrun", "dry_run"),
        ({"params": {"wait": "nan"}}, "wait", "Must be"),
    ],
)
def test_invalid_job_is_rejected_at_submission_with_field_path(api, fields, field, expected_text):
    job_count = api.get("/v1/jobs")["total"]
    error = assert_problem_response(api.submit(**fields), 422)["errors"][0]
    assert error["field"] == field
    assert expected_text in error["message"]
    assert api.get("/v1/jobs")["total"] == job_count


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"{",
        b"null",
        b"[]",
        b"\xff",
        b'{"seed": NaN}',
        b'{"target": "\\ud800"}',
        b"[" * 100_000,
        DEEPLY_NESTED_BODY,
    ],
    ids=lambda content: repr(content[:20]),
)
def test_malformed_body_returns_422(api, content):
    assert_problem_response(api.http.post("/v1/jobs", content=content), 422)


def test_training_applies_weight_exclude_and_evaluation(api):
    lines = [f"{x % 2},{y},{9 if y == 'rare' else 1},{y}" for x in range(20) for y in ("usual", "usual", "rare")]
    dataset = api.upload("\n".join(["x,leak,w,y", *lines]))
    options = {"weight": "w", "exclude": ["leak"], "evaluation": {"method": "none"}}
    model = api.train(dataset["id"], "y", spec={"kind": "tree"}, **options)
    assert (model["features"], model["metrics"]) == (["x"], None)
    assert api.predict(model["id"], [{"x": 0}])["probabilities"][0]["rare"] == pytest.approx(9 / 11, abs=1e-4)


def test_seed_determines_model(api):
    importances = [api.train(spec=FOREST_SPEC, seed=seed)["feature_importances"] for seed in (1, 1, 2)]
    assert importances[0] == importances[1] != importances[2]


def test_event_stream_ends_at_cancellation_and_worker_runs_next_job(api):
    job = get_json_body(api.submit(**LONG_RUNNING_JOB))
    queued_job = get_json_body(api.submit(spec=FOREST_SPEC))
    updates = []
    with api.http.stream("GET", f"/v1/jobs/{job['id']}/events") as events:
        assert events.headers["content-type"].startswith("text/event-stream")
        for line in events.iter_lines():
            if line.startswith("data:"):
                updates.append(json.loads(line.removeprefix("data:")))
                if updates[-1]["progress"] > 0 and updates[-1]["status"] == "running":
                    assert job["id"] in assert_problem_response(api.http.delete("/v1/datasets/diabetes"), 409)["detail"]
                    assert get_json_body(api.http.post(f"/v1/jobs/{job['id']}/cancel"))["status"] == "cancelled"
    assert (updates[-1]["status"], updates[-1]["model_id"]) == ("cancelled", None)
    assert 0 < updates[-1]["progress"] < 1

    api.wait_for_model(queued_job)
    assert get_json_body(api.http.post(f"/v1/jobs/{queued_job['id']}/cancel"))["status"] == "succeeded"
    assert job["id"] in [item["id"] for item in api.get("/v1/jobs", status="cancelled")["items"]]


def test_wait_times_out_and_queued_job_can_be_cancelled(api):
    running, queued = (get_json_body(api.submit(**LONG_RUNNING_JOB)) for _ in range(2))
    wait_until(lambda: api.get(f"/v1/jobs/{running['id']}")["status"] == "running")
    assert api.get(f"/v1/jobs/{queued['id']}", wait=0.1)["status"] == "queued"
    cancelled = [get_json_body(api.http.post(f"/v1/jobs/{job['id']}/cancel")) for job in (queued, running)]
    assert [(job["status"], job["attempt"]) for job in cancelled] == [("cancelled", 0), ("cancelled", 1)]
