"""The positive class in each view, and the confirmation of an incompatible alias move."""

import json
from urllib.parse import urlencode

from playwright.sync_api import expect
from support.browsers import make_churn_dataset
from support.servers import get_json_body


def test_views_use_positive_class_and_incompatible_alias_move_needs_confirmation(console, sqlite_api):
    table = make_churn_dataset(300)
    table["churned"] = table["churned"] == "yes"
    dataset_id = sqlite_api.upload(table.to_csv(index=False))["id"]
    request = {"dataset_id": dataset_id, "target": "churned", "name": "console-positive", "spec": {"kind": "linear"}}
    assert sqlite_api.train(**request, evaluation={"group": "months"})["positive_class"] is True
    alias_path = "/v1/models/console-positive/aliases/production"
    get_json_body(sqlite_api.http.put(alias_path, json={"version": 1}))

    page = console.open_route(sqlite_api.url, "models/console-positive")
    expect(page.locator(".footnote")).to_contain_text("Rows with the same months")
    console.open_route(sqlite_api.url, f"train?{urlencode({'request': json.dumps(request)})}")
    expect(page.get_by_label("Positive class")).to_contain_text("Default (true)")
    page.get_by_label("Positive class").select_option(label="false")
    console.click("Start training")
    expect(page.locator(".primary-metric")).to_contain_text("F1 (false)")
    console.click("Evaluation", "link")
    expect(console.get_region("Metrics")).to_contain_text("Recall (false)")
    expect(console.get_region("ROC curve")).to_contain_text("for false")

    console.click("Try it", "link")
    expect(console.get_region("Explanation")).to_contain_text("of false")
    page.get_by_label("Class to explain").select_option(label="true")
    expect(console.get_region("Explanation")).to_contain_text("of true")

    console.expected_errors.add(409)
    console.click("Versions and export", "link")
    expect(console.get_region("Post-processing")).to_contain_text("Predict false")
    console.click("Move to 2")
    expect(page.get_by_role("dialog")).to_contain_text("The positive class changes")
    console.click("Cancel")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert sqlite_api.get(alias_path)["version"] == 1
    console.click("Move to 2")
    console.click("Force move")
    expect(page.get_by_role("button", name="Roll back to 1")).to_be_visible()
    assert sqlite_api.get(alias_path)["version"] == 2
