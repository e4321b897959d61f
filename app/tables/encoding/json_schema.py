"""JSON Schema for a model's input row, from which a client can render a form."""

from typing import Any

from .expansions import CodeExpansion, ListExpansion
from .input_columns import InputColumn
from .schema import InputSchema

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


def build_row_schema(schema: InputSchema) -> dict[str, Any]:
    """Return a JSON Schema with the training categories and ranges. `required` lists the columns in order."""
    return {
        "$schema": _DIALECT,
        "type": "object",
        "properties": {column.name: _build_column_schema(column) for column in schema.inputs},
        "required": schema.column_names,
        "examples": [schema.get_example_row()],
    }


def _build_column_schema(column: InputColumn) -> dict[str, Any]:
    keywords: dict[str, Any]
    if column.type == "number":
        keywords = {"type": ["number", "null"], "minimum": column.min, "maximum": column.max}
        unit = column.rule.unit
        keywords["x-unit"] = unit if unit and unit not in column.rule.unit_exponents else None  # 12% is sent as 0.12
    elif column.type == "datetime":
        keywords = {"type": ["string", "null"], "format": _get_datetime_format(column)}
        keywords |= {"x-minimum": column.min, "x-maximum": column.max}
    elif isinstance(column.expansion, ListExpansion):
        keywords = {"type": ["string", "array", "null"], "items": {"enum": column.levels}}
        keywords["x-separator"] = column.expansion.separator.strip() or ","
    elif isinstance(column.expansion, CodeExpansion):
        keywords = {"type": ["string", "array", "null"], "x-part-count": column.expansion.part_count}
        keywords["x-separator"] = column.expansion.separators[0]
    else:
        json_types = dict.fromkeys(_JSON_TYPES[type(category)] for category in column.levels)
        keywords = {"type": [*json_types, "null"], "enum": [*column.levels, None]}
    return {
        "title": column.name,
        **{keyword: value for keyword, value in keywords.items() if value is not None},
        "examples": [column.get_valid_example()],
        "x-type": column.type,
        "x-missing-in-training": column.had_missing,
    }


def _get_datetime_format(column: InputColumn) -> str:
    """Return the `format` keyword. `time` and `date-time` require a zone, so OpenAPI's `-local` is used without one."""
    if not column.rule.has_time:
        return "date"
    return ("date-time" if column.rule.has_date else "time") + ("" if column.rule.zoned else "-local")
