"""The end-to-end workflow, the training form and job monitoring."""

import json
import re
import subprocess
from urllib.parse import quote

import pandas as pd
import pytest
from playwright.sync_api import expect
from support.browsers import make_churn_dataset
from support.servers import LONG_RUNNING_JOB, get_json_body, wait_until

DROP_FILE_SCRIPT = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def build_train_route(**request):
    return f"train?request={quote(json.dumps(request))}"


def read_displayed_request(console):
    return json.loads(console.get_region("request").inner_text())


def test_upload_train_evaluate_and_predict_workflow(console, sqlite_api):
    table = make_churn_dataset(400)
    page = console.open_route(sqlite_api.url)
    expect(page.get_by_text("Drop a file here")).to_be_visible()
    page.evaluate(DROP_FILE_SCRIPT, ["Journey.csv", table.to_csv(index=False)])

    expect(page.get_by_role("img", name="Values from 1 to 72")).to_be_visible()
    page.get_by_label("Type of region").select_option(label="category")
    console.click("Apply")
    expect(page.get_by_role("button", name="Apply", exact=True)).to_be_hidden()
    expect(page.get_by_role("row", name="region").locator(".category-bar")).to_be_visible()

    console.click("Train a model", "link")
    page.get_by_label("Target", exact=True).select_option(label="churned")
    page.get_by_role("button", name="Stacking").click()
    page.get_by_role("group", name="Member 2").get_by_label("Kind").select_option(label="Decision tree")
    page.get_by_text("Feature columns").click()
    page.get_by_label("age", exact=True).uncheck()
    expect(console.get_region("Job summary")).to_contain_text("Features6")
    console.click("Start training")

    expect(page.get_by_role("heading", name="journey@1", exact=True)).to_be_visible()
    model = sqlite_api.get("/v1/models/journey")
    assert [member["kind"] for member in model["spec"]["estimators"]] == ["random_forest", "tree", "linear"]
    assert "age" not in model["features"]
    assert sqlite_api.get("/v1/models/journey/schema")["properties"]["region"]["x-type"] == "category"
    expect(page.locator(".primary-metric .stat-value")).to_have_text(f"{model['metrics']['roc_auc']:.3f}")
    expect(console.get_region("Structure")).to_contain_text("Decision tree")

    console.click("Evaluation", "link")
    matrix = sqlite_api.get("/v1/models/journey/evaluation")["confusion_matrix"]
    counts = [f"{count:.0f}" for row in matrix for count in row]
    expect(console.get_region("Confusion matrix").locator("tbody td")).to_have_text(counts)
    console.get_region("ROC curve").get_by_role("group").press("ArrowRight")
    expect(console.get_region("ROC curve").get_by_role("status")).to_contain_text("True positive rate: 0.0%")
    console.click("Members", "link")
    expect(console.get_region("Error overlap").locator("tbody td")).to_have_count(9)
    console.click("Effects", "link")
    console.click("contract", "link")
    expect(console.get_region("Partial dependence")).to_contain_text("two years")

    console.click("Try it", "link")
    changes = {"months": 2, "contract": "monthly", "support_calls": 5}
    row = sqlite_api.get("/v1/models/journey/schema")["examples"][0] | changes
    probability = sqlite_api.predict("journey", [row], monitor=False)["probabilities"][0]["yes"]
    page.get_by_label("months", exact=True).fill("2")
    page.get_by_label("contract").select_option(label="monthly")
    page.get_by_label("support_calls", exact=True).fill("5")
    for _ in ("as typed", "after a reload"):
        expect(page.get_by_label("Probabilities")).to_contain_text(f"yes{probability:.1%}")
        expect(page.get_by_role("status", name="Prediction")).to_have_text("yes")
        expect(console.get_region("Explanation")).to_contain_text("support_calls5")
        expect(page).to_have_url(re.compile("support_calls"))
        page.reload()
    assert sqlite_api.get("/v1/models/journey/drift")["rows"] == 0

    console.click("Score a file", "link")
    console.upload_file("new.csv", table.head(60).to_csv(index=False))
    download = console.download_file("Download")
    scored = pd.read_csv(download.path())
    assert download.suggested_filename == "new-scored.csv"
    assert scored.months.tolist() == table.months[:60].tolist()
    response = sqlite_api.predict("journey", table.head(60).to_dict("records"), monitor=False)
    assert scored.prediction.tolist() == response["predictions"]
    console.click("Drift", "link")
    expect(page.get_by_text("60 rows predicted")).to_be_visible()

    console.click("Score a file", "link")
    page.get_by_label("Add explanations").check()
    page.get_by_label("Output format").select_option(label="CSV with semicolons and decimal commas")
    console.upload_file("new.csv", table.head(5).to_csv(index=False))
    explained = pd.read_csv(console.download_file("Download").path(), sep=";", decimal=",")
    assert explained.probability_yes.tolist() == pytest.approx(scored.probability_yes[:5].tolist())
    assert set(explained.reason_1) <= set(model["features"])


def test_job_survives_reload_and_can_be_cancelled(console, sqlite_api, request):
    page = console.open_route(sqlite_api.url, build_train_route(**LONG_RUNNING_JOB, name="endless"))
    console.click("Start training")
    page.wait_for_url("**/jobs/*")
    job_path = f"/v1/jobs/{page.url.rpartition('/')[2]}"
    request.addfinalizer(lambda: sqlite_api.http.post(f"{job_path}/cancel"))

    page.reload()
    progress = page.get_by_role("progressbar")
    initial_progress = progress.evaluate("bar => bar.value")
    wait_until(lambda: progress.evaluate("bar => bar.value") > initial_progress)
    console.click("Home", "link")
    console.get_region("Running jobs").get_by_role("link", name="endless").click()
    console.click("Cancel job")
    expect(page.get_by_text("The job was cancelled")).to_be_visible()
    assert sqlite_api.get(job_path)["status"] == "cancelled"

    console.click("Edit and train again", "link")
    expect(page.get_by_label("Learning rate")).to_have_value("0.001")


def test_validation_error_appears_at_nested_field(console, sqlite_api):
    console.expected_errors = {422}
    bagging = {"kind": "bagging", "estimator": {"kind": "tree", "max_depth": 0}}
    spec = {"kind": "voting", "estimators": [{"kind": "tree"}, bagging]}
    page = console.open_route(sqlite_api.url, build_train_route(dataset_id="iris", target="species", spec=spec))

    depth_input = (
        page.get_by_role("group", name="Member 2").get_by_role("group", name="Estimator").get_by_label("Max depth")
    )
    expect(depth_input).to_have_accessible_description(re.compile("at least 1"))
    expect(page.locator("[aria-invalid]")).to_have_count(1)
    console.click("Start training")
    expect(depth_input).to_be_focused()

    depth_input.fill("3")
    expect(console.get_region("Job summary")).to_contain_text("Classes3")
    expect(page.locator("[aria-invalid]")).to_have_count(0)
    expect(depth_input).to_be_focused()
    page.get_by_label("Model name").fill("two words")
    expect(page.get_by_label("Model name")).to_have_accessible_description(re.compile("up to 100 letters"))


def test_default_request_of_every_kind_is_valid(console, sqlite_api):
    page = console.open_route(sqlite_api.url, build_train_route(dataset_id="iris", target="species"))
    kind_select = page.get_by_label("Kind").first
    expect(kind_select).to_be_visible()
    selectable_kinds = set()
    for index in range(kind_select.locator("option").count()):
        kind_select.select_option(index=index)
        request = read_displayed_request(console)
        selectable_kinds.add(get_json_body(sqlite_api.http.post("/v1/jobs?dry_run=true", json=request))["spec"]["kind"])
    spec_schema = sqlite_api.get("/openapi.json")["components"]["schemas"]["Spec"]
    assert selectable_kinds == set(spec_schema["discriminator"]["mapping"])


def test_curl_command_includes_typed_values_and_runs(console, sqlite_api):
    console.expected_errors = {422}  # a partly typed value may be validated
    dataset = sqlite_api.upload(make_churn_dataset(60).rename(columns={"churned": "it's $HOME"}).to_csv(index=False))
    search = {"kind": "search", "estimator": {"kind": "tree"}, "params": {"max_depth": [2]}}
    page = console.open_route(
        sqlite_api.url, build_train_route(dataset_id=dataset["id"], target="it's $HOME", spec=search)
    )
    page.get_by_label("Values of max_depth").clear()
    page.get_by_label("Values of max_depth").press_sequentially("2, null")
    tree = page.get_by_role("group", name="Estimator")
    tree.get_by_text("Parameters", exact=True).click()
    tree.get_by_label("Min impurity decrease").press_sequentially("0.05")
    tree.get_by_label("Max features").fill("1.0")
    assert read_displayed_request(console)["spec"] == {
        "kind": "search",
        "estimator": {"kind": "tree", "min_impurity_decrease": 0.05, "max_features": "all"},
        "params": {"max_depth": [2, None]},
    }

    tree.get_by_label("Max leaf nodes").press_sequentially("null")
    assert read_displayed_request(console)["spec"]["estimator"]["max_leaf_nodes"] is None

    console.click("curl")
    command = console.get_region("request").inner_text()
    job = json.loads(subprocess.run(["sh", "-c", f"{command} --noproxy '*'"], capture_output=True, check=True).stdout)
    assert (job["status"], job["target"]) == ("succeeded", "it's $HOME"), job
    console.open_route(sqlite_api.url, f"jobs/{job['id']}")
    expect(console.get_region("Search").locator("tbody tr")).to_have_count(2)


@pytest.mark.parametrize("route", ["nowhere", "models/missing", "data/missing", "jobs/%E0"])
def test_unknown_route_or_id_shows_not_found(console, sqlite_api, route):
    console.expected_errors = {404}
    expect(console.open_route(sqlite_api.url, route).get_by_role("heading", name="Not found")).to_be_visible()
