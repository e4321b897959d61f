"""Routes that derive a new model version without retraining."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Request, Response

from ..json_types import Json
from ..middleware.dependencies import CurrentRuntime, ModelRefPath, make_example
from ..middleware.request_bodies import JsonRoute
from ..schemas.common import describe_problems
from ..schemas.models import Model
from ..services.registry import derived_versions
from ..services.registry.derived_versions import CalibrateRequest, ThresholdRequest
from .models import finalize_created_model

router = APIRouter(
    prefix="/v1/models/{ref}", tags=["reports"], route_class=JsonRoute, responses=describe_problems(404, 409)
)

ClassifierRefPath = Annotated[ModelRefPath, Path(openapi_examples=make_example("binary"))]
ThresholdBody = Annotated[
    ThresholdRequest,
    Body(openapi_examples={"fixed": {"value": {"threshold": 0.3}}, "tuned": {"value": {"maximize": "f1"}}}),
]
CalibrationBody = Annotated[CalibrateRequest, Body(openapi_examples=make_example({"method": "sigmoid"}))]


@router.post("/threshold", operation_id="choose_threshold", status_code=201, response_model=Model)
async def create_threshold_version(
    runtime: CurrentRuntime, request: Request, response: Response, ref: ClassifierRefPath, body: ThresholdBody
) -> Json:
    """Create a version of a binary classifier with a different decision threshold."""
    model_id = await runtime.model_resolver.resolve_ref(ref)
    model = await runtime.process_pool.run_task(derived_versions.create_threshold_version, model_id, body)
    return await finalize_created_model(runtime, request, response, model)


@router.post("/calibrate", status_code=201, response_model=Model)
async def calibrate_model(
    runtime: CurrentRuntime,
    request: Request,
    response: Response,
    ref: ClassifierRefPath,
    body: CalibrationBody = CalibrateRequest(),  # noqa: B008
) -> Json:
    """Create a version whose probabilities are calibrated on the held-out predictions."""
    model_id = await runtime.model_resolver.resolve_ref(ref)
    model = await runtime.process_pool.run_task(derived_versions.create_calibrated_version, model_id, body)
    return await finalize_created_model(runtime, request, response, model)
