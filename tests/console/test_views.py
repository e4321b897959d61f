"""Unusual data, model versions, rejected requests and an unreachable server."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect
from support.browsers import make_churn_dataset
from support.servers import Server, get_json_body

MARKUP = "<img src=x onerror=alert(1)>"
MODEL_TABS = {
    "Overview": "Top features",
    "Evaluation": "Confusion matrix",
    "Members": "Error overlap",
    "Effects": "Partial dependence",
    "Try it": "Explanation",
}
FITS_VIEWPORT_SCRIPT = "document.documentElement.scrollWidth <= innerWidth"


def test_markup_is_escaped_and_long_names_fit_narrow_viewport(console, sqlite_api):
    classes = np.arange(400) % 50
    table = pd.DataFrame(
        {
            f"{MARKUP} column": [f"{MARKUP} category {class_index % 5}" for class_index in classes],
            "__proto__": classes // 5,
            "constructor": np.where(classes % 3, classes % 2, np.nan),
            "long" * 40: classes % 7,
            f"{MARKUP} target": [f"{MARKUP} class {class_index}" for class_index in classes],
        }
    )
    page = console.open_route(sqlite_api.url, "data")
    page.set_viewport_size({"width": 360, "height": 700})

    def assert_markup_is_escaped(locator):
        expect(locator).to_contain_text(MARKUP)
        expect(page.locator(".loading")).to_have_count(0)
        assert page.locator("main img").count() == 0
        assert page.evaluate(FITS_VIEWPORT_SCRIPT)

    console.upload_file(f"{MARKUP}.csv", table.to_csv(index=False))
    assert_markup_is_escaped(page.get_by_role("heading", level=1))
    dataset_id = page.url.rpartition("/")[2]
    console.click("Rows", "link")
    assert_markup_is_escaped(page.get_by_role("table", name="Rows").locator("tbody"))

    members = [{"kind": "tree", "name": MARKUP}, {"kind": "random_forest", "name": "constructor", "n_estimators": 5}]
    spec = {"kind": "voting", "estimators": members}
    model = sqlite_api.train(dataset_id, f"{MARKUP} target", spec=spec, evaluation={"folds": 2})
    console.open_route(sqlite_api.url, f"models/{model['id']}")
    for tab, title in MODEL_TABS.items():
        console.click(tab, "link")
        assert_markup_is_escaped(console.get_region(title))
    page.get_by_label("__proto__", exact=True).fill("7")
    expect(console.get_region("Explanation")).to_contain_text("__proto__7")
    console.open_route(sqlite_api.url, f"compare/{dataset_id}")
    assert_markup_is_escaped(console.get_region(f"Predicting {MARKUP} target"))


def test_wide_table_is_paginated_and_searchable(console, sqlite_api):
    names = [f"gene_{index}" for index in range(2000)]
    table = pd.DataFrame(np.random.default_rng(0).integers(9, size=(12, 2000)), columns=names)
    page = console.open_route(sqlite_api.url, f"data/{sqlite_api.upload(table.to_csv(index=False))['id']}")
    console.click("Next columns")
    expect(page.locator("tbody strong")).to_have_text(names[50:100])
    page.get_by_label("Find a column").fill("E_1999")
    expect(page.locator("tbody strong")).to_have_text(["gene_1999"])


def test_leaderboard_aliases_export_and_import(console, sqlite_api):
    dataset_id = sqlite_api.upload(make_churn_dataset(300).to_csv(index=False))["id"]
    for spec in ({"kind": "linear"}, {"kind": "tree", "max_depth": 1}):
        sqlite_api.train(dataset_id, "monthly_fee", name="fees", spec=spec)
    get_json_body(sqlite_api.http.put("/v1/models/fees/aliases/live", json={"version": 1}))
    ranked = sqlite_api.get(f"/v1/datasets/{dataset_id}/leaderboard", metric="mae")["boards"][0]["models"]

    page = console.open_route(sqlite_api.url, f"compare/{dataset_id}")
    console.click("MAE")
    expect(page.locator("tbody a")).to_have_text([f"fees@{model['version']}" for model in ranked])
    console.click("fees@2", "link")
    console.click("Evaluation", "link")
    expect(console.get_region("Actual against predicted").locator(".dots circle")).to_have_count(300)
    console.click("Try it", "link")
    expect(console.get_region("Predicted monthly_fee")).to_contain_text("Prediction interval")

    console.click("Versions and export", "link")
    for button, version in (("Move to 2", 2), ("Roll back to 1", 1)):
        console.click(button)
        expect(console.get_region("Aliases").get_by_role("link")).to_have_text(f"Version {version}")
        assert sqlite_api.get("/v1/models/fees/aliases/live")["version"] == version
    exported = console.download_file("Model file").path()

    console.click("Delete fees@2")
    console.click("Delete permanently")
    page.get_by_text("Import a model").click()
    assert sqlite_api.get("/v1/models", name="fees")["total"] == 1
    page.locator("input[type=file]").set_input_files(exported)
    expect(console.get_region("Structure")).to_contain_text("Decision tree")
    console.click("Evaluation", "link")
    expect(page.get_by_text("No held-out predictions")).to_be_visible()


def test_rejected_file_or_value_shows_error(console, sqlite_api):
    console.expected_errors = {422}
    page = console.open_route(sqlite_api.url, "data")
    console.upload_file("empty.csv", "")
    expect(page.get_by_role("alert")).to_contain_text("empty")

    # With too few held-out rows for an interval, the prediction must still appear.
    dataset = sqlite_api.upload("size,price\n1,1.5\n2,2.5\n3,3.5\n4,4.5\n5,5.5\n6,6.5\n")
    model = sqlite_api.train(dataset["id"], "price", spec={"kind": "linear"})
    size = console.open_route(sqlite_api.url, f"models/{model['id']}/try").get_by_label("size", exact=True)
    size.fill("big")
    expect(size).to_have_attribute("aria-invalid", "true")
    size.fill("10")
    expect(page.get_by_role("status", name="Prediction")).to_have_text("10.5")


def test_rejected_upload_is_retried_with_read_options(console, sqlite_api):
    console.expected_errors = {422}
    page = console.open_route(sqlite_api.url, "data")
    sizes = [*range(30), "5%"]
    console.upload_file("unclear.csv", "day,size\n" + "".join(f"01/02/2024,{size}\n" for size in sizes))
    page.get_by_label("Type of size").select_option(label="number")
    console.click("Retry upload")
    expect(page.get_by_role("alert")).to_contain_text("Set Date order to")
    page.get_by_label("Date order").select_option(label="day first")
    console.click("Retry upload")
    console.click("Rows", "link")
    assert sqlite_api.get(f"/v1/datasets/{page.url.split('/')[-2]}/rows", offset=30)["rows"] == [
        {"day": "2024-02-01", "size": None}
    ]


def test_oversized_file_is_scored_as_batch(console, tmp_path):
    console.expected_errors = {413}
    table = make_churn_dataset(100)
    with Server(f"sqlite:///{tmp_path}/small.db", max_predict_size=1000) as server:
        model = server.train(server.upload(table.to_csv(index=False))["id"], "churned", spec={"kind": "tree"})
        page = console.open_route(server.url, f"models/{model['id']}/score")
        console.upload_file("large.csv", table.to_csv(index=False))
        scored = pd.read_csv(console.download_file("Download").path())
        page.close()
    assert scored.prediction.tolist() == table.churned.tolist()


def test_retry_recovers_after_network_outage(console, sqlite_api):
    console.expected_errors = {"INTERNET_DISCONNECTED"}
    sqlite_api.upload("a,b\n1,2\n3,4\n", name="back again")
    page = console.open_route(sqlite_api.url, "nowhere")
    page.context.set_offline(True)
    console.click("Data", "link")
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")
    page.context.set_offline(False)
    console.click("Retry")
    expect(page.get_by_role("link", name="back again")).to_be_visible()
