"""Post-processes the OpenAPI components, which become the types of generated clients."""

import json
import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from ..json_types import Json
from .reports import HeadlineMetric

SCHEMA_REF_PREFIX = "#/components/schemas/"
# From Python class name to published component name. Changing a published name breaks generated clients.
PUBLISHED_COMPONENT_NAMES = {
    "AliasList": "Aliases",
    "AliasRollbackRequest": "AliasRollback",
    "AliasUpdateRequest": "AliasMove",
    "ClassMetrics": "ClassFigures",
    "CreatedKey": "NewKey",
    "DatasetPreview": "Preview",
    "DriftBin": "Bin",
    "DriftReport": "Drift",
    "EnsembleGain": "Gain",
    "ErrorDetail": "Fault",
    "ErrorOverlap": "Overlap",
    "HeadlineMetric": "Headline",
    "InferenceResponse": "InferenceReply",
    "InvocationResponse": "InvocationReply",
    "LeaderboardEntry": "Contender",
    "LeaderboardGroup": "Board",
    "ModelDetails": "Details",
    "ModelOutputs": "Answers",
    "RequestedOutput": "WantedOutput",
    "RowFractions": "Shares",
    "WarningDetail": "Notice",
}
# Responses declare these fields as plain objects, which avoids validating stored values again.
_UNTYPED_FIELD_COMPONENTS = {"spec": "Spec", "requested_spec": "Spec", "metrics": "Metrics"}
_COMPONENTS_WITH_UNTYPED_FIELDS = ("Job", "JobPlan", "Model", "ModelSummary")


class Scores(BaseModel):
    """The most common classification and regression metrics. Others appear as additional properties."""

    model_config = ConfigDict(extra="allow")

    accuracy: float | None = None
    balanced_accuracy: float | None = None
    log_loss: float | None = None
    roc_auc: float | None = None
    f1: float | None = None
    r2: float | None = None
    rmse: float | None = None
    mae: float | None = None


class Metrics(Scores):
    method: str
    rows: int
    group: str | None = Field(None, description="The column that the splits were grouped by, specified or detected.")
    time: str | None = Field(None, description="The column that the splits were ordered by, specified or detected.")
    headline: HeadlineMetric
    baseline: Scores = Field(description="The metrics of always predicting the mean or the class frequencies.")


def refine_components(generated_document: Json) -> Json:
    """Return a copy of the document with published component names, a named `Spec` union and typed `metrics`."""
    document = _rename_components(generated_document)
    schemas = document["components"]["schemas"]
    union = schemas["JobRequest"]["properties"]["spec"]
    spec_schema = {"title": "Spec", "oneOf": union["oneOf"], "discriminator": union["discriminator"]}
    for reference in spec_schema["discriminator"]["mapping"].values():
        variant = schemas[reference.removeprefix(SCHEMA_REF_PREFIX)]
        variant["required"] = ["kind", *variant.get("required", [])]
    for component_name in _COMPONENTS_WITH_UNTYPED_FIELDS:
        for field_name, field in schemas[component_name]["properties"].items():
            if field_type := _UNTYPED_FIELD_COMPONENTS.get(field_name):
                _replace_with_reference(field.get("anyOf", [field])[0], field_type, "type", "additionalProperties")
    _replace_spec_unions(schemas)
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            _move_default_to_extension(field)
    schemas["Spec"] = spec_schema
    return document


def _get_published_name(class_name: str) -> str:
    """Return the component name of a class. Pydantic's `Page_Job_` for `Page[Job]` is published as `JobPage`."""
    return PUBLISHED_COMPONENT_NAMES.get(class_name) or re.sub(r"^Page_(\w+)_$", r"\1Page", class_name)


def _rename_components(document: Json) -> Json:
    """Return a copy of `document` with the published names in component keys, titles and references."""
    text = re.sub(rf"(?<={SCHEMA_REF_PREFIX})\w+", lambda match: _get_published_name(match[0]), json.dumps(document))
    renamed: Json = json.loads(text)
    schemas = renamed["components"]["schemas"]
    for class_name, published_name in PUBLISHED_COMPONENT_NAMES.items():
        schemas[class_name]["title"] = published_name
    renamed["components"]["schemas"] = {_get_published_name(name): schema for name, schema in schemas.items()}
    return renamed


def _replace_with_reference(schema: Json, component_name: str, *replaced_keywords: str) -> None:
    for keyword in replaced_keywords:
        schema.pop(keyword, None)
    schema["$ref"] = SCHEMA_REF_PREFIX + component_name


def _replace_spec_unions(node: Any) -> None:
    """Replace each copy of the spec union that Pydantic inlined under `node` with a reference to `Spec`."""
    if isinstance(node, dict) and "tree" in node.get("discriminator", {}).get("mapping", ()):
        _replace_with_reference(node, "Spec", "oneOf", "discriminator", "title")
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            _replace_spec_unions(child)


def _move_default_to_extension(field: Json) -> None:
    """Move `default` to `x-default`, since openapi-typescript makes a field with a `default` required."""
    default = field.pop("default", None)
    if default is not None and "const" not in field:
        field["x-default"] = default
        field["description"] = f"{field.get('description', '')} Default: `{json.dumps(default)}`.".strip()
