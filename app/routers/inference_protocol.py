"""Routes of the Open Inference Protocol (KServe v2). Any model reference is a valid model name in it."""

import importlib.metadata
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Header, Path, Request, Response

from ..json_types import Json
from ..middleware.dependencies import CurrentRuntime, ModelNamePath, ModelRefPath, make_example
from ..middleware.prediction_requests import handle_prediction_request
from ..protocols.inference_protocol import InferenceProtocolAdapter, build_model_metadata
from ..protocols.tensors import JSON_LENGTH_HEADER
from ..schemas import files
from ..schemas import protocols as schemas
from ..schemas.common import describe_problems
from ..services.registry import models
from ..services.runtime.runtime import Runtime
from .health import check_readiness

router = APIRouter(prefix="/v2", tags=["open inference protocol"])

_MODEL_PROBLEMS = describe_problems(401, 403, 404, 422)
_INFERENCE_ROUTE_OPTIONS: Json = {
    "response_model": schemas.InferenceResponse,
    "response_description": "JSON, followed by any binary output tensors",
    "responses": _MODEL_PROBLEMS | describe_problems(413),
    "openapi_extra": files.INFER_OPENAPI,
}
VersionPath = Annotated[str, Path(description="A version number or an alias.", openapi_examples=make_example("1"))]
JsonLengthHeader = Annotated[
    str | None, Header(alias=JSON_LENGTH_HEADER, description="The byte length of the JSON before the binary tensors.")
]


@router.get("", responses=describe_problems(401, 403))
def get_server_metadata() -> schemas.ServerMetadata:
    """Get the server's name, version and protocol extensions."""
    version = importlib.metadata.version("ensemblery")
    return schemas.ServerMetadata(name="ensemblery", version=version, extensions=["binary_tensor_data"])


@router.get("/health/live", openapi_extra={"security": []})
async def check_server_live() -> schemas.ServerHealth:
    """Check server liveness."""
    return schemas.ServerHealth()


@router.get("/health/ready", responses=describe_problems(503), openapi_extra={"security": []})
async def check_server_ready(runtime: CurrentRuntime) -> schemas.ServerReadiness:
    """Check server readiness."""
    await check_readiness(runtime)
    return schemas.ServerReadiness()


@router.get("/models/{ref}", response_model=schemas.ModelMetadata, responses=_MODEL_PROBLEMS)
async def get_model_metadata(runtime: CurrentRuntime, ref: ModelRefPath) -> Json:
    """Get a model's input tensors, output tensors and versions."""
    metadata = await _load_metadata(runtime, ref, ref)
    return metadata | {"versions": await runtime.call_service(models.list_versions, name=ref)}


@router.get("/models/{ref}/ready", responses=_MODEL_PROBLEMS)
async def check_model_ready(runtime: CurrentRuntime, ref: ModelRefPath) -> schemas.ModelReadiness:
    """Check model readiness, loading the model if it is not cached."""
    await runtime.model_resolver.get_predictor(ref)
    return schemas.ModelReadiness(name=ref)


@router.post("/models/{ref}/infer", operation_id="infer", **_INFERENCE_ROUTE_OPTIONS)
async def run_inference(
    runtime: CurrentRuntime, request: Request, ref: ModelRefPath, json_length: JsonLengthHeader = None
) -> Response:
    """Run inference on a model.

    Send one tensor per column, or a single matrix. Input and output tensors may be JSON or binary.
    """
    return await handle_prediction_request(runtime, request, ref, lambda _: InferenceProtocolAdapter(ref, json_length))


@router.get("/models/{name}/versions/{version}", response_model=schemas.ModelMetadata, responses=_MODEL_PROBLEMS)
async def get_version_metadata(runtime: CurrentRuntime, name: ModelNamePath, version: VersionPath) -> Json:
    """Get a model version's input and output tensors."""
    return await _load_metadata(runtime, name, f"{name}@{version}")


@router.get("/models/{name}/versions/{version}/ready", responses=_MODEL_PROBLEMS)
async def check_version_ready(
    runtime: CurrentRuntime, name: ModelNamePath, version: VersionPath
) -> schemas.ModelReadiness:
    """Check a model version's readiness, loading it if it is not cached."""
    await runtime.model_resolver.get_predictor(f"{name}@{version}")
    return schemas.ModelReadiness(name=name)


@router.post("/models/{name}/versions/{version}/infer", operation_id="infer_version", **_INFERENCE_ROUTE_OPTIONS)
async def run_version_inference(
    runtime: CurrentRuntime,
    request: Request,
    name: ModelNamePath,
    version: VersionPath,
    json_length: JsonLengthHeader = None,
) -> Response:
    """Run inference on a model version."""
    adapter = InferenceProtocolAdapter(name, json_length)
    return await handle_prediction_request(runtime, request, f"{name}@{version}", lambda _: adapter)


async def _load_metadata(runtime: Runtime, name: str, ref: str) -> Json:
    """Return the metadata response for the model `ref`, under the protocol's model `name`."""
    predictor = await runtime.model_resolver.get_predictor(ref)
    versions = [] if predictor.version is None else [str(predictor.version)]
    return {"name": name, "versions": versions, **await to_thread.run_sync(build_model_metadata, predictor)}
