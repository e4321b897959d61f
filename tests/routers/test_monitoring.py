import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import pytest
from ensemblery.db.database import Database
from ensemblery.db.rows import InputCountsRow
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select, text, update
from support.servers import LONG_RUNNING_JOB, Server, assert_problem_response, get_json_body, wait_until

TREE_SPEC = {"kind": "tree", "max_depth": 2}


def make_customers(row_count, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.normal(40, 10, row_count).round(1),
            "spend": random.lognormal(3, 1, row_count).round(2),
            "plan": random.choice(["basic", "pro", "team"], row_count),
            "joined": (pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 700, row_count), "D")).astype(
                str
            ),
            "left": random.choice(["yes", "no"], row_count),
        }
    )


def scrape_metrics(server):
    response = server.http.get("/metrics", headers={"Connection": "close"})
    samples = [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]
    return {(sample.name.removeprefix("ensemblery_"), *sample.labels.values()): sample.value for sample in samples}


@pytest.fixture(scope="module")
def server(new_sqlite_url):
    """Two API processes behind one port."""
    with Server(new_sqlite_url(), "--workers", "2", log_level="info", log_format="json") as server:
        wait_until(lambda: server.read_log().count("Ready to predict") == 2)
        yield server


def test_drift_report_identifies_shifted_columns(api):
    model = api.train(api.upload(make_customers(2000, 0).to_csv(index=False))["id"], "left", spec=TREE_SPEC)
    drift_url = f"/v1/models/{model['id']}/drift"
    assert (api.get(drift_url)["rows"], api.get(drift_url)["status"]) == (0, "too_few_rows")
    undrifted = make_customers(400, 1)
    for start in range(0, 400, 10):
        api.predict(model["id"], undrifted[start : start + 10].to_dict("records"))
    assert (api.get(drift_url)["rows"], api.get(drift_url)["status"]) == (400, "stable")

    drifted = make_customers(9600, 2)  # large enough for the process pool
    drifted["age"] += 15
    drifted.loc[:1999, "plan"] = "enterprise"
    drifted.loc[:2999, "spend"] = None
    get_json_body(api.http.post(f"/v1/models/{model['id']}/predict", content=drifted.to_csv(index=False)))
    wait_until(lambda: api.get(drift_url)["rows"] == 10_000)
    report = api.get(drift_url)
    columns = {column["column"]: column for column in report["columns"]}
    assert [column["status"] for column in report["columns"]][:4] == ["drifted"] * 3 + ["stable"]
    assert (columns["joined"]["status"], report["status"]) == ("stable", "drifted")
    assert columns["plan"]["unseen"] == {"training": 0, "recent": pytest.approx(0.2)}
    assert columns["spend"]["missing"] == {"training": 0, "recent": pytest.approx(0.3)}
    assert {fractions["level"] for fractions in columns["plan"]["bins"]} == {"basic", "pro", "team"}
    for column in report["columns"]:
        for period in ("training", "recent"):
            bins = [column["missing"], column["unseen"], *column["bins"]]
            assert sum(fractions[period] for fractions in bins) == pytest.approx(1)

    is_model_row = InputCountsRow.model_id == model["id"]
    with Database(api.database_url).begin_write() as session:
        session.execute(update(InputCountsRow).where(is_model_row).values(hour=InputCountsRow.hour - 30))
    assert (api.get(drift_url)["rows"], api.get(drift_url, hours=48)["rows"]) == (0, 10_000)
    api.predict(model["id"], [model["example"]])
    assert api.http.delete(f"/v1/models/{model['id']}").is_success
    with Database(api.database_url).begin_read() as session:
        assert session.scalar(select(InputCountsRow).where(is_model_row)) is None


def test_metrics_and_drift_are_summed_across_processes(server):
    model = server.train(spec=TREE_SPEC, name="counted")
    client = httpx.Client(base_url=server.url, headers={"Connection": "close"}, timeout=60, trust_env=False)

    def send_requests(index):
        ref = "counted" if index % 4 else f"absent{index}"
        client.post(f"/v1/models/{ref}/predict", json={"rows": [model["example"]]})
        client.get(f"/no/route/{index}")

    round_count = 0
    with client, ThreadPoolExecutor(8) as executor:
        while (
            round_count == 0 or scrape_metrics(server)["model_cache_loads_total",] < 2
        ):  # until both have loaded the model
            list(executor.map(send_requests, range(40)))
            round_count += 1
    totals = []
    wait_until(
        lambda: (
            totals.append(scrape_metrics(server)["request_seconds_count", "unknown"]) or totals[-1] == 40 * round_count
        )
    )
    assert totals == sorted(totals)
    metrics = scrape_metrics(server)
    assert [metrics["requests_total", "predict", status] for status in ("200", "404")] == [
        30 * round_count,
        10 * round_count,
    ]
    assert metrics["request_seconds_bucket", "+Inf", "predict"] == 40 * round_count
    assert metrics["request_seconds_sum", "predict"] > 0
    assert metrics["model_cache_bytes",] > 0
    assert metrics["database_up",] == 1
    wait_until(lambda: scrape_metrics(server)["api_processes",] == 2)
    assert not any("absent" in label or "counted" in label for labels in metrics for label in labels)
    wait_until(lambda: server.get("/v1/models/counted/drift")["rows"] == 30 * round_count)


def test_worker_state_and_queue_age_are_reported(server):
    def get_worker():
        (worker,) = server.get("/v1/workers")["items"]
        return worker

    running, queued = get_json_body(server.submit(**LONG_RUNNING_JOB)), get_json_body(server.submit(**LONG_RUNNING_JOB))
    wait_until(lambda: get_worker()["job_id"] == running["id"])
    assert (get_worker()["state"], get_worker()["pid"]) == ("working", server.get_trainer_process().ppid())
    assert 0 < get_worker()["memory"] < get_worker()["memory_limit"]
    metrics = scrape_metrics(server)
    assert [metrics["jobs", "running"], metrics["jobs", "queued"], metrics["workers", "working"]] == [1, 1, 1]
    assert metrics["queue_age_seconds",] > 0
    for job in (queued, running):
        get_json_body(server.http.post(f"/v1/jobs/{job['id']}/cancel"))
    wait_until(lambda: get_worker()["state"] == "idle")
    assert scrape_metrics(server)["queue_age_seconds",] == 0


def test_log_links_requests_to_jobs_and_omits_user_data(server):
    dataset = server.upload("x,y\n" + "1,private-a\n2,private-b\n" * 10)
    job = {"dataset_id": dataset["id"], "target": "y", "spec": TREE_SPEC}
    response = server.http.post("/v1/jobs?wait=200", json=job, headers={"X-Request-Id": "from-the-proxy"})
    assert response.headers["X-Request-Id"] == "from-the-proxy"
    job = get_json_body(response)
    invalid_body = {"rows": [{"x": "private-c"}]}
    assert_problem_response(server.http.post(f"/v1/models/{job['model_id']}/predict", json=invalid_body), 422)

    # A response that fails validation raises an error that quotes the value.
    with Database(server.database_url).begin_write() as session:
        corrupt_summary = text("UPDATE datasets SET summary = json_set(summary, '$.rows', 'private-d') WHERE id = :id")
        session.execute(corrupt_summary, {"id": dataset["id"]})
    failed = server.http.get("/v1/datasets", headers={"X-Request-Id": "invalid id"})
    assert_problem_response(failed, 500)
    wait_until(lambda: "GET /v1/datasets 500" in server.read_log() and f"created={job['id']}" in server.read_log())

    lines = [json.loads(line) for line in server.read_log().splitlines()]

    def get_messages(**ids):
        return "\n".join(line["message"] for line in lines if ids.items() <= line.items())

    assert f"created={job['id']}" in get_messages(request_id="from-the-proxy")
    assert "The job started" in get_messages(job_id=job["id"])
    assert "ResponseValidationError" in get_messages(request_id=failed.headers["X-Request-Id"])
    assert "private" not in server.read_log()
    assert "invalid id" not in server.read_log()
