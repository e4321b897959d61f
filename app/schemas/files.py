"""OpenAPI definitions for the routes that accept or return files, whose bodies FastAPI does not parse."""

from typing import Any

from pydantic import BaseModel, Field

from .. import tables
from ..json_types import Json
from ..protocols.native import PredictRequest
from ..protocols.responses import MEDIA_TYPES
from . import examples
from .components import SCHEMA_REF_PREFIX
from .protocols import InferenceRequest, InvocationRequest

_BINARY_SCHEMA = {"type": "string", "format": "binary"}
_BINARY_CONTENT = {"application/octet-stream": {"schema": _BINARY_SCHEMA}}
_FORM_CONTENT = {
    "multipart/form-data": {"schema": {"type": "object", "required": ["file"], "properties": {"file": _BINARY_SCHEMA}}}
}


class UploadRequest(BaseModel):
    rows: list[dict[str, Any]] = Field(description="One object per row, from column name to value.")


# No route declares these, so `build_openapi_document` adds their schemas.
REQUEST_BODY_MODELS = (UploadRequest, PredictRequest, InferenceRequest, InvocationRequest)


def _describe_json_content(body_model: type[BaseModel], example_values: Json) -> Json:
    schema = {"$ref": SCHEMA_REF_PREFIX + body_model.__name__}
    body_examples = {name: {"value": value} for name, value in example_values.items()}
    return {"application/json": {"schema": schema, "examples": body_examples}}


def _describe_table_input(body_model: type[BaseModel], json_examples: Json, csv_example: str) -> Json:
    """Return the `openapi_extra` of a route that accepts JSON rows, or a file with read options in the query."""
    option_schemas = tables.ReadOptions.model_json_schema()["properties"]
    option_schemas["types"] = {
        "type": "array",
        "items": {"type": "string"},
        "description": "A column and its type, as in `zip:category`. Repeat it for more columns.",
    }
    option_schemas["subtotal_lines"] = {
        "type": "string",
        "description": option_schemas["subtotal_lines"]["description"],
    }
    parameters = [
        {"name": name, "in": "query", "description": schema.get("description", ""), "schema": schema}
        for name, schema in option_schemas.items()
    ]
    csv_content = {"text/csv": {"schema": {"type": "string"}, "examples": {"file": {"value": csv_example}}}}
    content = _describe_json_content(body_model, json_examples) | csv_content | _FORM_CONTENT | _BINARY_CONTENT
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}


DOWNLOAD_RESPONSE: Json = {"content": _BINARY_CONTENT}
PREDICTION_FILE_RESPONSE: Json = {
    "content": {media_type.partition(";")[0]: {"schema": _BINARY_SCHEMA} for media_type in MEDIA_TYPES.values()}
}
UPLOAD_OPENAPI = _describe_table_input(UploadRequest, {"rows": {"rows": examples.CUSTOMER_ROWS}}, examples.CUSTOMER_CSV)
PREDICT_OPENAPI = _describe_table_input(PredictRequest, {"rows": {"rows": examples.IRIS_ROWS}}, examples.IRIS_CSV)
INVOKE_OPENAPI = _describe_table_input(InvocationRequest, examples.INVOCATION_EXAMPLES, examples.IRIS_CSV)
IMPORT_OPENAPI = {"requestBody": {"required": True, "content": _BINARY_CONTENT | _FORM_CONTENT}}
_INFER_CONTENT = _describe_json_content(InferenceRequest, examples.INFERENCE_EXAMPLES) | _BINARY_CONTENT
INFER_OPENAPI = {"requestBody": {"required": True, "content": _INFER_CONTENT}}
