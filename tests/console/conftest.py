import os
import re

import pytest
from playwright.sync_api import expect
from support.browsers import CHROMIUM_PATH, launch_chromium

TIMEOUT_MS = 120_000  # generous, because the first job may compile the kernels
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright occupies this thread's event loop, which other tests need."""
    if not CHROMIUM_PATH:
        abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
        abort_test("Chromium is not on the PATH.")
    with launch_chromium() as chromium:
        yield chromium


class ConsolePage:
    """A page object that records browser errors, except the HTTP statuses and network errors in `expected_errors`."""

    def __init__(self, page):
        self.page = page
        self.base_url = None
        self.expected_errors = set()
        self.errors = []
        self.request_urls = []
        page.on("console", self._record_log_message)
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("dialog", lambda dialog: self.errors.append(f"a script opened a {dialog.type}"))
        page.on("request", lambda request: self.request_urls.append(request.url))

    def _record_log_message(self, message):
        match = re.match(r"Failed to load resource: .*(status of (\d+)|ERR_(\w+))", message.text)
        is_expected = match and (match[3] or int(match[2])) in self.expected_errors
        if message.type in ("error", "warning") and not is_expected:
            self.errors.append(f"{message.text} {message.location['url']}")

    def open_route(self, base_url, route=""):
        self.base_url = f"{base_url}/"
        self.page.goto(f"{self.base_url}#/{route}")
        return self.page

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).click()

    def get_region(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def upload_file(self, name, text):
        file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        self.page.locator("input[type=file]").set_input_files(file)

    def download_file(self, button_name):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=button_name).click()
        return download.value


@pytest.fixture
def console(browser):
    """Fail the test on a browser error, including a Content Security Policy violation, or on an external request."""
    context = browser.new_context(reduced_motion="reduce")
    context.set_default_timeout(TIMEOUT_MS)
    console = ConsolePage(context.new_page())
    yield console
    context.close()
    assert console.errors == []
    assert [url for url in console.request_urls if not url.removeprefix("blob:").startswith(console.base_url)] == []
