"""FastAPI dependencies and parameter types that several routers use."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.openapi.models import Example

from .. import tables
from ..db.pagination import Pagination
from ..services.runtime.runtime import Runtime

_NO_NUL_PATTERN = r"^[^\x00]*$"  # Postgres rejects text that contains a NUL


def make_example(value: Any) -> dict[str, Example]:
    """Return `value` in the format of FastAPI's `openapi_examples`."""
    return {"sample": {"value": value}}


def parse_read_options(request: Request, form_fields: list[tuple[str, str]]) -> tables.ReadOptions:
    """Return the read options from `form_fields` and the query."""
    return tables.ReadOptions.from_query([*form_fields, *request.query_params.multi_items()])


async def _get_runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _get_key_id(request: Request) -> str | None:
    return request.scope.get("key_id")


CurrentRuntime = Annotated[Runtime, Depends(_get_runtime)]
CurrentKeyId = Annotated[str | None, Depends(_get_key_id)]  # None on a server without API keys
OffsetQuery = Annotated[int, Query(ge=0, le=10**12, description="The number of items to skip.")]
RowLimitQuery = Annotated[int, Query(ge=0, le=100_000, description="The maximum number of rows to return.")]
FilterQuery = Annotated[str | None, Query(max_length=100, pattern=_NO_NUL_PATTERN, description="Filter by this value.")]
DatasetIdPath = Annotated[str, Path(description="A dataset id.", openapi_examples=make_example("iris"))]
ModelNamePath = Annotated[str, Path(description="A model name.", openapi_examples=make_example("iris"))]
ModelRefPath = Annotated[
    str,
    Path(
        description="A model reference: an id, a name (its latest version), `name@3` or `name@alias`.",
        openapi_examples=make_example("iris"),
    ),
]


async def _get_pagination(
    limit: Annotated[int, Query(ge=1, le=1000, description="The page size.")] = 50, offset: OffsetQuery = 0
) -> Pagination:
    return Pagination(limit, offset)


PaginationParams = Annotated[Pagination, Depends(_get_pagination)]
