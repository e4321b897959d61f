"""Regenerates docs/console.png: `python tests/screenshot.py`."""

import tempfile

from support.browsers import launch_chromium, make_churn_dataset
from support.servers import PROJECT_ROOT, Server, get_json_body

MEMBERS = [{"kind": "random_forest", "min_samples_leaf": 5}, {"kind": "gradient_boosting"}, {"kind": "linear"}]

with (
    tempfile.TemporaryDirectory() as directory,
    Server(f"sqlite:///{directory}/screenshot.db") as server,
    launch_chromium() as browser,
):
    dataset = server.upload(make_churn_dataset(5000).to_csv(index=False), name="customers.csv")
    server.train(dataset["id"], "churned", name="churn", spec={"kind": "stacking", "estimators": MEMBERS})
    get_json_body(server.http.put("/v1/models/churn/aliases/production", json={"version": 1}))
    page = browser.new_page(viewport={"width": 1280, "height": 850}, device_scale_factor=1.5)
    page.goto(f"{server.url}/#/models/churn", wait_until="networkidle")
    page.get_by_role("img", name="Learning curve").wait_for()
    page.screenshot(path=PROJECT_ROOT / "docs" / "console.png", animations="disabled")
