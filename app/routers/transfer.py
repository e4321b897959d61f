"""Routes for model export and import."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from ..json_types import Json
from ..middleware.dependencies import CurrentRuntime, ModelRefPath
from ..middleware.file_responses import make_file_response
from ..middleware.request_bodies import receive_upload
from ..protocols.responses import make_attachment_headers
from ..schemas import files
from ..schemas.common import describe_problems
from ..schemas.models import Model
from ..schemas.transfer import validate_model_metadata
from ..services.registry import model_import, refs
from ..services.reports import model_export
from ..temporary_files import create_temp_file
from ..validation import validate_input
from .models import finalize_created_model

router = APIRouter(prefix="/v1/models", tags=["export and import"])


class _NameParameter(BaseModel):
    name: refs.ModelName | None


@router.get(
    "/{ref}/export",
    response_class=StreamingResponse,
    responses={200: files.DOWNLOAD_RESPONSE, **describe_problems(404, 409)},
)
async def export_model(
    runtime: CurrentRuntime,
    ref: ModelRefPath,
    format: Annotated[model_export.ExportFormat, Query(description="The native format, or ONNX.")] = "ensemblery",
) -> Response:
    """Export a model.

    The native format stores any model with its metrics. If ONNX cannot represent the model, a 409 gives the reason.
    """
    model_id = await runtime.model_resolver.resolve_ref(ref)
    with create_temp_file() as path:
        await runtime.process_pool.run_task(model_export.export_model, model_id, format, path)
        file_stem = re.sub(r"[^A-Za-z0-9_.-]", "-", ref).strip("-") or model_id
        file = path.open("rb")  # remains readable after the path is unlinked
    return make_file_response(file, "application/octet-stream", make_attachment_headers(file_stem, format))


@router.post(
    "/import",
    status_code=201,
    response_model=Model,
    responses=describe_problems(413),
    openapi_extra=files.IMPORT_OPENAPI,
)
async def import_model(
    runtime: CurrentRuntime,
    request: Request,
    response: Response,
    name: Annotated[refs.ModelName | None, Query(description="Register the model as this name's next version.")] = None,
) -> Json:
    """Import a model.

    Send an exported native file as the body, or as the part `file` of a form. It is validated before it is stored.
    """
    max_bytes = runtime.settings.max_upload_size
    async with receive_upload(request, max_bytes) as upload:
        name = validate_input(_NameParameter, {"name": name or dict(upload.form_fields).get("name") or None}).name
        model = await runtime.process_pool.run_task(
            model_import.import_model, upload.path, name, max_bytes, validate_model_metadata
        )
    return await finalize_created_model(runtime, request, response, model)
