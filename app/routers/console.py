"""Routes for the web console's static files. It routes by URL fragment, so `/` is its only page."""

from pathlib import Path
from string import Template
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

_CONSOLE_DIRECTORY = Path(__file__).parents[1] / "console"
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"  # no script can insert a string as HTML
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # revalidate, so that a browser never mixes modules of two releases
}

router = APIRouter(include_in_schema=False)
_static_files = StaticFiles(directory=_CONSOLE_DIRECTORY)
_page_template = Template((_CONSOLE_DIRECTORY / "index.html").read_text(encoding="utf-8"))


@router.api_route("/", methods=["GET", "HEAD"], operation_id="console_page")
async def get_console_page(request: Request) -> Response:
    """Return the console's HTML. Under `root_path`, links are absolute, as the URL may lack its trailing slash."""
    prefix = quote(request.scope.get("root_path", "").rstrip("/")) or "."
    return HTMLResponse(_page_template.substitute(files=f"{prefix}/console"), headers=_RESPONSE_HEADERS)


@router.api_route("/console/{file:path}", methods=["GET", "HEAD"], operation_id="console_file")
async def get_console_file(request: Request, file: str) -> Response:
    response = await _static_files.get_response(file, request.scope)
    response.headers.update(_RESPONSE_HEADERS)
    if file.endswith(".js"):  # the Windows registry may map .js to text/plain, which browsers do not execute
        response.headers["Content-Type"] = "text/javascript; charset=utf-8"
    return response
