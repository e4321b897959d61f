"""The graph inputs, one for each original column, and their conversion to the feature matrix."""

import math

from ..tables.encoding.cell_parsers import IssueCollector
from ..tables.encoding.input_columns import InputColumn
from ..tables.encoding.schema import InputSchema
from ..tables.limits import MAX_MAGNITUDE
from ..tables.names import quote_value
from ..tables.parsing.dates import DATE_PARTS
from ..tables.parsing.numbers import parse_number
from .categories import convert_category
from .dates import DATE_FORMAT_HINT, TIME_FORMAT_HINT, convert_datetime
from .graph import DOUBLE, STRING, GraphBuilder, NotExportableError, Tensor, concat_columns

OUTPUT_NAMES = ("predictions", "probabilities")


def get_input_names(schema: InputSchema) -> dict[str, str]:
    """Map column names to input names, appending underscores to those that collide with an output name."""
    names = {column: column for column in schema.column_names}
    for column in OUTPUT_NAMES:
        if column in names:
            while names[column] in schema.column_names:
                names[column] += "_"
    return names


def build_features(graph: GraphBuilder, schema: InputSchema) -> Tensor:
    """Add the graph inputs and return the feature matrix, (n_rows, n_features)."""
    input_names = get_input_names(schema)
    features = []
    for column in schema.inputs:
        name = input_names[column.name]
        if column.expansion:
            raise NotExportableError(
                f"The {column.expansion.kind} column {quote_value(column.name)} is split into several features, which "
                "the graph cannot do. List it in `exclude`, or set `types` to category, and train again."
            )
        if column.type == "number":
            numbers = graph.add_input(name, DOUBLE, "A number. NaN is missing.")
            features.append(_mask_missing_markers(numbers, column, schema))
        elif column.type == "datetime":
            hint = DATE_FORMAT_HINT if column.rule.has_date else TIME_FORMAT_HINT
            strings = graph.add_input(name, STRING, f"{hint}. Empty is missing.")
            timestamps = convert_datetime(strings, column, schema.missing)
            features += [DATE_PARTS[part](timestamps) for part in column.parts]
        else:
            strings = graph.add_input(name, STRING, "A category. Empty, nan or None is missing.")
            features.append(convert_category(strings, column, schema))
    values = concat_columns(features)
    # Clip may replace NaN with a number, so NaN is restored afterwards. Infinities are also treated as missing.
    is_missing = values.apply_op("IsInf").apply_op("Or", values.apply_op("IsNaN"))
    return is_missing.apply_op("Where", math.nan, values.clip_magnitude(MAX_MAGNITUDE))


def _mask_missing_markers(values: Tensor, column: InputColumn, schema: InputSchema) -> Tensor:
    """Replace the dataset's numeric missing-value markers, such as -999, with NaN."""
    for number in filter(None, map(parse_number, schema.missing)):
        value = number.get_value(".")
        if math.isnan(schema.parsers[column.name].parse_cell(value, IssueCollector())):
            values = values.apply_op("Equal", value).apply_op("Where", math.nan, values)
    return values
