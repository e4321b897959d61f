"""The parts of the OpenAPI document that no single route declares."""

from collections.abc import Callable
from functools import cache
from http import HTTPStatus

from pydantic.json_schema import models_json_schema

from ..json_types import Json
from .components import SCHEMA_REF_PREFIX, Metrics, refine_components
from .files import REQUEST_BODY_MODELS
from .protocols import ProtocolError

API_DESCRIPTION = """
Upload a dataset, train an ensemble on it, and request predictions.

Every route has an example that runs unmodified on the bundled datasets `iris` and `diabetes`. Start with
**POST /v1/jobs**: its first examples train the models `iris` and `binary`, which the later routes use.
"""
_AUTHENTICATED_ROUTE_STATUSES = (429, 503)


@cache
def build_openapi_document(generate_document: Callable[[], Json]) -> Json:
    """Return FastAPI's document with the security scheme, manually parsed bodies, summaries and error responses."""
    document = generate_document()
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"key": []}, {}]
    _, undeclared_schemas = models_json_schema(
        [(model, "validation") for model in (*REQUEST_BODY_MODELS, ProtocolError, Metrics)],
        ref_template=SCHEMA_REF_PREFIX + "{model}",
    )
    components["schemas"] = undeclared_schemas["$defs"] | components["schemas"]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            _split_docstring(operation)
            _add_error_responses(operation, is_inference_protocol=path.startswith("/v2"))
    return refine_components(document)


def _split_docstring(operation: Json) -> None:
    """Use the first line of the route's docstring as the operation's summary, and the rest as its description."""
    summary, _, description = operation.pop("description").partition("\n\n")
    operation["summary"] = summary.removesuffix(".")
    if description:
        operation["description"] = description


def _add_error_responses(operation: Json, is_inference_protocol: bool) -> None:
    """Add the statuses that any authenticated route can return, and set the content of every error response."""
    if operation.get("security") != []:
        for status in _AUTHENTICATED_ROUTE_STATUSES:
            operation["responses"].setdefault(str(status), {"description": HTTPStatus(status).phrase})
    media_type = "application/json" if is_inference_protocol else "application/problem+json"
    reference = SCHEMA_REF_PREFIX + ("ProtocolError" if is_inference_protocol else "Problem")
    for status, response in operation["responses"].items():
        if int(status) >= 400:
            response["content"] = {media_type: {"schema": {"$ref": reference}}}
