"""Routes for model aliases."""

from typing import Annotated

from fastapi import APIRouter, Body, Path

from ..json_types import Json
from ..middleware.dependencies import CurrentRuntime, ModelNamePath, make_example
from ..middleware.request_bodies import JsonRoute
from ..schemas.aliases import Alias, AliasList, AliasRollbackRequest, AliasUpdateRequest
from ..schemas.common import describe_problems
from ..services.registry import aliases

router = APIRouter(
    prefix="/v1/models/{name}/aliases", tags=["aliases"], route_class=JsonRoute, responses=describe_problems(404)
)

_UPDATE_EXAMPLES = {**make_example({"version": 1}), "conditional": {"value": {"version": 2, "expected_version": 1}}}
AliasPath = Annotated[str, Path(description="An alias name.", openapi_examples=make_example("production"))]
UpdateBody = Annotated[AliasUpdateRequest, Body(openapi_examples=_UPDATE_EXAMPLES)]
RollbackBody = Annotated[AliasRollbackRequest | None, Body(openapi_examples=make_example({"expected_version": 2}))]


@router.put("/{alias}", response_model=Alias, responses=describe_problems(409))
async def set_alias(runtime: CurrentRuntime, name: ModelNamePath, alias: AliasPath, body: UpdateBody) -> Json:
    """Create or move an alias.

    The change is atomic. Every API process resolves `name@alias` to the new version within a second.
    """
    updated_alias = await runtime.call_service(aliases.set_alias, name=name, alias=alias, **body.model_dump())
    await runtime.model_resolver.refresh_refs()
    return updated_alias


@router.get("/{alias}", response_model=Alias)
async def get_alias(runtime: CurrentRuntime, name: ModelNamePath, alias: AliasPath) -> Json:
    """Get an alias and the version that it points to."""
    return await runtime.call_service(aliases.get_alias, name=name, alias=alias)


@router.get("", response_model=AliasList)
async def list_aliases(runtime: CurrentRuntime, name: ModelNamePath) -> Json:
    """List the aliases of a model name."""
    return await runtime.call_service(aliases.list_aliases, name=name)


@router.post("/{alias}/rollback", response_model=Alias, responses=describe_problems(409))
async def roll_back_alias(
    runtime: CurrentRuntime, name: ModelNamePath, alias: AliasPath, body: RollbackBody = None
) -> Json:
    """Roll an alias back to its previous version.

    Set `expected_version` so that a retried request cannot roll back twice.
    """
    options = (body or AliasRollbackRequest.model_validate({})).model_dump()
    updated_alias = await runtime.call_service(aliases.roll_back_alias, name=name, alias=alias, **options)
    await runtime.model_resolver.refresh_refs()
    return updated_alias


@router.delete("/{alias}", status_code=204)
async def delete_alias(runtime: CurrentRuntime, name: ModelNamePath, alias: AliasPath) -> None:
    """Delete an alias, keeping the model versions."""
    await runtime.call_service(aliases.delete_alias, name=name, alias=alias)
    await runtime.model_resolver.refresh_refs()
