"""Routes for predictions. `FastPathMiddleware` serves small requests before they reach these functions."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel

from ..errors import ErrorDetail, InputError
from ..inference.predictions import Options, OutputFormat, PredictionOptions
from ..middleware.dependencies import CurrentRuntime, ModelRefPath, parse_read_options
from ..middleware.prediction_requests import handle_prediction_request
from ..middleware.request_bodies import Upload
from ..protocols.mlflow import MlflowAdapter
from ..protocols.native import FileOutputAdapter, RowsAdapter
from ..schemas import files
from ..schemas.common import describe_problems
from ..schemas.predictions import Predictions, Probabilities
from ..schemas.protocols import InvocationResponse
from ..services.jobs.batches import BatchRequest
from ..tables import ReadOptions
from ..validation import validate_input

router = APIRouter(prefix="/v1/models/{ref}", tags=["predictions"], responses=describe_problems(404, 413))

_DESCRIPTIONS = {name: field.description for name, field in (BatchRequest.model_fields | Options.model_fields).items()}
# File media types are not declared, or generated clients would type every response as JSON or a string.
_PREDICT_RESPONSE = "JSON, or a CSV or Parquet file if `output` is set"


async def _get_query_options(
    members: Annotated[bool, Query(description=_DESCRIPTIONS["members"])] = False,
    explain: Annotated[bool, Query(description=_DESCRIPTIONS["explain"])] = False,
    explain_class: Annotated[str | None, Query(description=_DESCRIPTIONS["explain_class"])] = None,
    coverage: Annotated[float | None, Query(gt=0, lt=1, description=_DESCRIPTIONS["coverage"])] = None,
    monitor: Annotated[bool, Query(description=_DESCRIPTIONS["monitor"])] = True,
) -> PredictionOptions:
    return PredictionOptions(
        members=members, explain=explain, explain_class=explain_class, coverage=coverage, monitor=monitor
    )


QueryOptions = Annotated[PredictionOptions, Depends(_get_query_options)]


class _OutputParameter(BaseModel):
    output: OutputFormat | None


@router.post(
    "/predict", response_model=Predictions, response_description=_PREDICT_RESPONSE, openapi_extra=files.PREDICT_OPENAPI
)
async def predict(
    runtime: CurrentRuntime,
    request: Request,
    ref: ModelRefPath,
    options: QueryOptions,
    id_columns: Annotated[list[str], Query(default_factory=list, description=_DESCRIPTIONS["id_columns"])],
    output: Annotated[OutputFormat | None, Query(description="Respond with a file of this format.")] = None,
) -> Response:
    """Predict class labels with their probabilities, or regression values.

    The body is JSON rows, or a file in any upload format.
    """

    def make_adapter(upload: Upload) -> RowsAdapter:
        adapter = _make_rows_adapter(request, upload, options)
        all_id_columns = (*id_columns, *(value for name, value in upload.form_fields if name == "id_columns"))
        raw_output = dict(upload.form_fields).get("output", output)
        if output_format := validate_input(_OutputParameter, {"output": raw_output}).output:
            return FileOutputAdapter(adapter.options, adapter.read_options, output_format, all_id_columns)
        if all_id_columns:
            raise InputError(ErrorDetail("Applies only to a file response. Set `output` too.", field="id_columns"))
        return adapter

    return await handle_prediction_request(runtime, request, ref, make_adapter)


@router.post("/predict_proba", response_model=Probabilities, openapi_extra=files.PREDICT_OPENAPI)
async def predict_proba(
    runtime: CurrentRuntime, request: Request, ref: ModelRefPath, options: QueryOptions
) -> Response:
    """Predict class probabilities as a matrix, with one column per entry of `classes`."""
    options = replace(options, as_probability_matrix=True)
    return await handle_prediction_request(
        runtime, request, ref, lambda upload: _make_rows_adapter(request, upload, options)
    )


@router.post("/invocations", response_model=InvocationResponse, openapi_extra=files.INVOKE_OPENAPI)
async def invoke_mlflow(runtime: CurrentRuntime, request: Request, ref: ModelRefPath) -> Response:
    """Predict from an MLflow scoring request: one of its four JSON formats, CSV or Parquet."""
    return await handle_prediction_request(
        runtime, request, ref, lambda upload: MlflowAdapter(_parse_explicit_read_options(request, upload))
    )


def _make_rows_adapter(request: Request, upload: Upload, query_options: PredictionOptions) -> RowsAdapter:
    """Return an adapter with the prediction options and read options of both the query and the form."""
    form_options = {name: value for name, value in upload.form_fields if name in Options.model_fields}
    options = query_options.with_overrides(validate_input(Options, form_options))
    return RowsAdapter(options, _parse_explicit_read_options(request, upload))


def _parse_explicit_read_options(request: Request, upload: Upload) -> ReadOptions | None:
    """Return the read options of the query and the form, or None if the request sets none."""
    read_options = parse_read_options(request, upload.form_fields)
    return read_options if read_options.model_dump(exclude_defaults=True) else None
