"""Routes that list, inspect and delete models."""

import asyncio
from typing import Annotated

import orjson
from anyio import to_thread
from fastapi import APIRouter, Path, Query, Request, Response

from .. import tables
from ..db.pagination import Pagination
from ..json_types import Json
from ..middleware.dependencies import (
    CurrentRuntime,
    FilterQuery,
    ModelRefPath,
    OffsetQuery,
    PaginationParams,
    RowLimitQuery,
    make_example,
)
from ..schemas.common import Page, describe_problems
from ..schemas.models import InputSchema, Model, ModelDetails, ModelSummary, OutOfBagRows, Tree
from ..services.registry import models
from ..services.reports import inspection
from ..services.runtime.model_resolver import PROPAGATION_SECONDS
from ..services.runtime.runtime import Runtime

router = APIRouter(prefix="/v1/models", tags=["models"])


@router.get("", response_model=Page[ModelSummary])
async def list_models(
    runtime: CurrentRuntime, pagination: PaginationParams, name: FilterQuery = None, dataset_id: FilterQuery = None
) -> Json:
    """List models, or the versions of `name`, newest first."""
    return await runtime.call_service(models.list_models, pagination=pagination, name=name, dataset_id=dataset_id)


@router.get("/{ref}", response_model=Model, responses=describe_problems(404))
async def get_model(runtime: CurrentRuntime, ref: ModelRefPath) -> Json:
    """Get a model's spec, held-out metrics and feature importances."""
    return await runtime.call_service(models.get_model, ref=ref)


@router.get("/{ref}/schema", response_model=InputSchema, responses=describe_problems(404))
async def get_input_schema(runtime: CurrentRuntime, ref: ModelRefPath) -> Response:
    """Get the JSON Schema of an input row, with the training data's types, categories and ranges."""
    predictor = await runtime.model_resolver.get_predictor(ref)
    content = await to_thread.run_sync(lambda: orjson.dumps(tables.build_row_schema(predictor.schema)))
    return Response(content, media_type="application/json")


@router.get("/{ref}/details", response_model=ModelDetails, responses=describe_problems(404))
async def get_model_details(runtime: CurrentRuntime, ref: ModelRefPath) -> Json:
    """Get training details: boosting rounds, learning curves, member weights and the out-of-bag curve."""
    return await runtime.call_service(models.get_model_details, ref=ref)


@router.get("/{ref}/oob", response_model=OutOfBagRows, responses=describe_problems(404, 409))
async def get_oob_predictions(
    runtime: CurrentRuntime, ref: ModelRefPath, limit: RowLimitQuery = 1000, offset: OffsetQuery = 0
) -> Response:
    """Get the out-of-bag predictions of the training rows."""
    model_id = await runtime.model_resolver.resolve_ref(ref)
    content = await runtime.process_pool.run_task(inspection.get_oob_predictions, model_id, Pagination(limit, offset))
    return Response(content, media_type="application/json")


@router.get("/{ref}/trees/{index}", response_model=Tree, responses=describe_problems(404))
async def get_tree(
    runtime: CurrentRuntime,
    ref: ModelRefPath,
    index: Annotated[int, Path(ge=0, description="The 0-based tree index.", openapi_examples=make_example(0))],
    member: Annotated[
        list[str],
        Query(default_factory=list, description="Index only this member's trees. Repeat it for nested members."),
    ],
    max_depth: Annotated[int | None, Query(ge=0, le=10**6, description="Omit nodes below this depth.")] = None,
) -> Response:
    """Get one fitted tree of a model or of a nested member, with the original column names."""
    model_id = await runtime.model_resolver.resolve_ref(ref)
    content = await runtime.process_pool.run_task(inspection.get_tree, model_id, index, tuple(member), max_depth)
    return Response(content, media_type="application/json")


@router.delete("/{ref}", status_code=204, responses=describe_problems(404, 409))
async def delete_model(
    runtime: CurrentRuntime, ref: Annotated[ModelRefPath, Path(openapi_examples=make_example("iris@1"))]
) -> None:
    """Delete one model version, whose number is never reused."""
    await runtime.call_service(models.delete_model, ref=ref)
    # The response is delayed until the other API processes have stopped serving the model.
    await asyncio.gather(runtime.model_resolver.refresh_refs(), asyncio.sleep(PROPAGATION_SECONDS))


async def finalize_created_model(runtime: Runtime, request: Request, response: Response, model: Json) -> Json:
    """Make the new `model` resolvable by name, set the Location header, and return `model`."""
    await runtime.model_resolver.refresh_refs()
    response.headers["Location"] = request.url_for("get_model", ref=model["id"]).path
    return model
