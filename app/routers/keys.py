"""Routes for API keys. They require an admin key, except from loopback on a server that has no keys."""

from typing import Annotated

from fastapi import APIRouter, Body, Path
from fastapi.openapi.models import Example

from ..json_types import Json
from ..middleware.dependencies import CurrentRuntime, PaginationParams
from ..middleware.request_bodies import JsonRoute
from ..schemas.common import Page, describe_problems
from ..schemas.keys import CreatedKey, Key
from ..services.auth import keys

KEY_EXAMPLES = {
    "admin": Example(summary="An admin key, which enables authentication", value={"scope": "admin"}),
    "page": Example(
        summary="A rate-limited prediction key for a web page",
        value={"scope": "predict", "name": "shop", "model": "iris", "rate_limit": 600},
    ),
}

router = APIRouter(prefix="/v1/keys", tags=["keys"], route_class=JsonRoute)


@router.post("", status_code=201, response_model=CreatedKey)
async def create_key(
    runtime: CurrentRuntime, body: Annotated[keys.KeyRequest, Body(openapi_examples=KEY_EXAMPLES)]
) -> Json:
    """Create an API key.

    Only this response contains the secret. Once any key exists, every request needs one, so create an admin key first.
    """
    key = await runtime.call_service(keys.create_key, request=body, has_admin_key=runtime.settings.api_key is not None)
    await runtime.key_cache.try_refresh_keys()
    return key


@router.get("", response_model=Page[Key])
async def list_keys(runtime: CurrentRuntime, pagination: PaginationParams) -> Json:
    """List API keys, newest first, including revoked keys."""
    return await runtime.call_service(keys.list_keys, pagination=pagination)


@router.post("/{key_id}/revoke", response_model=Key, responses=describe_problems(404))
async def revoke_key(
    runtime: CurrentRuntime, key_id: Annotated[str, Path(description="The key's `id`, not its secret.")]
) -> Json:
    """Revoke an API key, effective in every API process within a second."""
    key = await runtime.call_service(keys.revoke_key, key_id=key_id)
    await runtime.key_cache.try_refresh_keys()
    return key
