"""Routes for datasets."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from .. import tables
from ..db.pagination import Pagination
from ..json_types import Json
from ..middleware.dependencies import (
    CurrentRuntime,
    DatasetIdPath,
    OffsetQuery,
    PaginationParams,
    RowLimitQuery,
    parse_read_options,
)
from ..middleware.request_bodies import JsonRoute, receive_upload
from ..schemas import examples, files
from ..schemas.common import Page, describe_problems
from ..schemas.dataset_rendering import RenderedDataset, render_dataset
from ..schemas.datasets import Dataset, DatasetPreview, DatasetSummary
from ..services.datasets import datasets
from ..services.runtime.runtime import MAX_IN_PROCESS_BYTES, Runtime

_MAX_NAME_LENGTH = 255
_MAX_IN_PROCESS_CELLS = 2**15
_MAX_IN_PROCESS_COLUMNS = 500

router = APIRouter(prefix="/v1/datasets", tags=["datasets"], route_class=JsonRoute)


async def _load_dataset_summary(runtime: CurrentRuntime, dataset_id: DatasetIdPath) -> Json:
    await runtime.ensure_sample_dataset(dataset_id)
    return await runtime.call_service(datasets.get_dataset_summary, dataset_id=dataset_id)


CurrentDataset = Annotated[Json, Depends(_load_dataset_summary)]


@router.post(
    "", status_code=201, response_model=Dataset, responses=describe_problems(413), openapi_extra=files.UPLOAD_OPENAPI
)
async def upload_dataset(
    runtime: CurrentRuntime,
    request: Request,
    name: Annotated[str | None, Query(max_length=_MAX_NAME_LENGTH, description="A display name.")] = None,
) -> Response:
    """Upload a dataset.

    Send JSON rows, a file as the body with any Content-Type, or a form with the part `file`. The format and dialect
    are detected from the content and returned in `reading`. Query parameters override the detected values.
    """
    parse_read_options(request, [])  # reject an invalid option before receiving the body
    async with receive_upload(request, runtime.settings.max_upload_size) as upload:
        name = name or dict(upload.form_fields).get("name") or upload.filename
        # The cost of reading a file is not bounded by its size, so even a small one is read in the process pool.
        dataset = await runtime.call_in_process_pool(
            render_dataset,
            is_small=upload.path.stat().st_size <= MAX_IN_PROCESS_BYTES,
            load_dataset=datasets.create_dataset,
            path=upload.path,
            options=parse_read_options(request, upload.form_fields),
            name=name[:_MAX_NAME_LENGTH] if name else None,
        )
    return _make_created_response(request, dataset)


@router.get("", response_model=Page[DatasetSummary])
async def list_datasets(runtime: CurrentRuntime, pagination: PaginationParams) -> Json:
    """List datasets, newest first."""
    return await runtime.call_service(datasets.list_datasets, pagination=pagination)


@router.get("/{dataset_id}", response_model=Dataset, responses=describe_problems(404))
async def get_dataset(runtime: CurrentRuntime, dataset: CurrentDataset) -> Response:
    """Get a dataset's column profiles and read options."""
    call_service = _select_executor(runtime, dataset, row_count=0)
    rendered = await call_service(render_dataset, load_dataset=datasets.get_dataset, dataset_id=dataset["id"])
    return Response(rendered.content, media_type="application/json")


@router.get("/{dataset_id}/rows", response_model=DatasetPreview, responses=describe_problems(404))
async def get_dataset_rows(
    runtime: CurrentRuntime, dataset: CurrentDataset, limit: RowLimitQuery = 20, offset: OffsetQuery = 0
) -> Response:
    """Get a dataset's parsed rows, in the format that `predict` accepts."""
    is_within_preview = offset + limit <= datasets.PREVIEW_ROW_COUNT
    loaded_row_count = min(limit, dataset["rows"]) if is_within_preview else dataset["rows"]
    call_service = _select_executor(runtime, dataset, loaded_row_count)
    content = await call_service(
        datasets.preview_dataset, dataset_id=dataset["id"], pagination=Pagination(limit, offset)
    )
    return Response(content, media_type="application/json")


@router.get(
    "/{dataset_id}/file",
    response_class=StreamingResponse,
    responses={200: files.DOWNLOAD_RESPONSE, **describe_problems(404)},
)
async def download_dataset(runtime: CurrentRuntime, dataset: CurrentDataset) -> Response:
    """Download the original uploaded file."""
    chunks = await runtime.call_service(datasets.stream_source_bytes, dataset_id=dataset["id"])
    headers = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff"}
    headers["Content-Length"] = str(dataset["size"])
    return StreamingResponse(chunks, media_type="application/octet-stream", headers=headers)


@router.post(
    "/{dataset_id}/reread",
    operation_id="reread_dataset",
    status_code=201,
    response_model=Dataset,
    responses=describe_problems(404),
)
async def reparse_dataset(
    runtime: CurrentRuntime,
    request: Request,
    dataset: CurrentDataset,
    option_overrides: Annotated[tables.ReadOptions, Body(openapi_examples=examples.REREAD_EXAMPLES)],
) -> Response:
    """Create a dataset from the same upload, with different column types or read options."""
    new_dataset = await runtime.call_in_process_pool(
        render_dataset,
        load_dataset=datasets.reread_dataset,
        dataset_id=dataset["id"],
        option_overrides=option_overrides,
    )
    return _make_created_response(request, new_dataset)


@router.delete("/{dataset_id}", status_code=204, responses=describe_problems(404, 409))
async def delete_dataset(runtime: CurrentRuntime, dataset: CurrentDataset) -> None:
    """Delete a dataset, keeping the models that were trained on it."""
    await runtime.call_service(datasets.delete_dataset, dataset_id=dataset["id"])


def _select_executor(runtime: Runtime, dataset: Json, row_count: int) -> Callable[..., Awaitable[Any]]:
    """Return the method of `runtime` for a service that loads the column profiles and `row_count` rows of `dataset`."""
    column_count = dataset["n_columns"]
    is_cheap = column_count <= _MAX_IN_PROCESS_COLUMNS and row_count * column_count <= _MAX_IN_PROCESS_CELLS
    return runtime.call_service if is_cheap else runtime.call_in_process_pool


def _make_created_response(request: Request, dataset: RenderedDataset) -> Response:
    location = request.url_for("get_dataset", dataset_id=dataset.id).path
    return Response(dataset.content, 201, {"Location": location}, "application/json")
