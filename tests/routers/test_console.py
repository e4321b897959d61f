"""The routes that serve the console's files. tests/console/ runs the console in a browser."""

import pytest
from support.servers import assert_problem_response


@pytest.mark.parametrize("path", ["/", "/console/main.js", "/console/icon.svg"])
def test_content_security_policy_forbids_inline_and_external_sources(sqlite_api, path):
    policy = sqlite_api.http.get(path).headers["content-security-policy"]
    directives = {name: sources for name, *sources in map(str.split, policy.split(";"))}
    assert directives.pop("require-trusted-types-for") == ["'script'"]
    assert directives["default-src"] == directives["frame-ancestors"] == ["'none'"]
    assert {source for sources in directives.values() for source in sources} == {"'none'", "'self'"}


def test_modules_are_revalidated_by_etag(sqlite_api):
    response = sqlite_api.http.get("/console/main.js")
    assert response.headers["cache-control"] == "no-cache"
    assert (
        sqlite_api.http.get("/console/main.js", headers={"If-None-Match": response.headers["etag"]}).status_code == 304
    )


@pytest.mark.parametrize("file", ["absent.js", "views", "", "%2e%2e/settings.py", "%2Fetc%2Fhostname", "a%00b"])
def test_path_outside_console_files_returns_404(sqlite_api, file):
    assert_problem_response(sqlite_api.http.get(f"/console/{file}"), 404)
