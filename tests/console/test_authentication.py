"""An empty server that requires an API key, behind a reverse proxy's path prefix."""

import pytest
from playwright.sync_api import expect
from support.servers import Server, get_json_body

ADMIN_KEY = "the-admin-key-of-this-test"
PREFIX = "/tools/ml"


@pytest.fixture
def server(sqlite_url):
    with Server(sqlite_url, "--root-path", PREFIX, api_key=ADMIN_KEY) as server:
        server.http.headers["Authorization"] = f"Bearer {ADMIN_KEY}"
        yield server


def submit_api_key(page, key):
    key_input = page.get_by_label("API key")
    expect(key_input).to_be_focused()
    key_input.fill(key)
    page.keyboard.press("Enter")


def test_key_prompt_sample_dataset_and_predict_only_key(console, server):
    console.expected_errors = {401, 403}
    console.page.route("**/*", lambda route: route.continue_(url=route.request.url.replace(PREFIX, "", 1)))
    page = console.open_route(server.url + PREFIX)
    submit_api_key(page, "a-wrong-key")
    expect(page.get_by_label("API key")).to_have_attribute("aria-invalid", "true")
    submit_api_key(page, ADMIN_KEY)

    page.get_by_role("link", name="Iris flowers").click()
    console.click("Start training")
    expect(page.get_by_role("heading", name="iris@1", exact=True)).to_be_visible()

    page.reload()
    console.click("Try it", "link")
    page.get_by_text("Equivalent curl command").click()
    expect(console.get_region("command")).to_contain_text(f"{PREFIX}/v1/models/iris@1/predict")
    assert ADMIN_KEY not in page.content() + "".join(console.request_urls)
    assert page.evaluate("localStorage.length") == 0

    console.click("Clear API key")
    expect(page.get_by_label("API key")).to_be_visible()
    console.open_route(server.url + PREFIX, "models/iris/try")
    submit_api_key(page, get_json_body(server.http.post("/v1/keys", json={"scope": "predict", "model": "iris"}))["key"])
    page.get_by_label("petal_length", exact=True).fill("1.4")
    page.get_by_label("petal_width", exact=True).fill("0.2")
    expect(page.get_by_role("status", name="Prediction")).to_have_text("setosa")
