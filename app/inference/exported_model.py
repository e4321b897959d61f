"""Exported model files: a stored model file plus its metadata under the key `about`."""

from typing import Any, Literal, NamedTuple

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..analysis.evaluation.conformal import ConformalPredictor
from ..ensembles.core.assertions import check_array, check_field_types, check_range, check_shape, check_sorted
from ..ensembles.core.serializable import ModelFormatError, check_condition
from ..ensembles.serialization import model_file
from ..ensembles.serialization.validate_model import check_model
from ..errors import InputError
from ..json_types import Json
from ..tables import InputSchema, Label
from ..tables.encoding.input_columns import InputColumn
from ..tables.limits import MAX_CLASSES, MAX_COLUMNS, MAX_MAGNITUDE
from ..tables.parsing.categories import format_label
from ..tables.parsing.dates import DATE_PARTS
from ..validation import make_error_details
from .predictor import OPTIONAL_FILE_FIELDS, REQUIRED_FILE_FIELDS, Predictor, build_predictor

MAX_BACKGROUND_ROWS = 64
# A file may decompress to BASE_DECOMPRESSED_BYTES + MAX_COMPRESSION_RATIO * its own size.
MAX_COMPRESSION_RATIO = 1000
BASE_DECOMPRESSED_BYTES = 2**28


class ExportedModel(NamedTuple):
    predictor: Predictor
    metadata: Json  # `model` and `details` as the API shows them, and `reports`


def dump_exported_model(file: bytes | memoryview, metadata: Json, thread_count: int) -> bytes:
    """Return the stored model `file` with `metadata` added."""
    return model_file.dump_document(model_file.load_document(file) | {"about": metadata}, thread_count)


def load_exported_model(file: bytes, max_bytes: int = model_file.MAX_MODEL_BYTES) -> ExportedModel:
    """Load and validate an untrusted file, or raise `InputError`. `about` is only checked to be JSON."""
    try:
        max_bytes = min(max_bytes, BASE_DECOMPRESSED_BYTES + MAX_COMPRESSION_RATIO * len(file))
        return _validate_document(model_file.load_document(file, max_bytes))
    except ModelFormatError as error:
        raise make_invalid_file_error(error) from error


def make_invalid_file_error(reason: object) -> InputError:
    return InputError(f"This model file cannot be used: {str(reason)[:500].removesuffix('.')}.")


def _validate_document(document: dict[str, Any]) -> ExportedModel:
    has_expected_keys = document.keys() - set(OPTIONAL_FILE_FIELDS) == {*REQUIRED_FILE_FIELDS, "about"}
    check_condition(has_expected_keys, f"its keys must be {', '.join(REQUIRED_FILE_FIELDS)} and about")
    for name in ("about", "schema"):
        check_condition(_is_json(document[name]) and isinstance(document[name], dict), f"`{name}` is not a JSON object")
    description = document["about"].get("model")
    check_condition(isinstance(description, dict) and "id" in description, "`about.model` has no `id`")
    schema = _parse_schema(document["schema"])
    _check_classes(document["classes"], document["class_names"])
    class_count = len(document["classes"])
    check_model(document["model"], schema.category_counts, class_count)
    _check_background(document["background"], schema)
    _check_conformal(document["conformal"], class_count)
    _check_output_options(document, class_count)
    with np.errstate(all="ignore"):
        predictor = build_predictor(str(description["id"]), document)
        _check_predictions(predictor)
    return ExportedModel(predictor, document["about"])


def _check_output_options(document: dict[str, Any], class_count: int) -> None:
    threshold = document["threshold"]
    is_probability = type(threshold) in (int, float) and 0 <= threshold <= 1
    is_valid_threshold = threshold is None or (is_probability and class_count == 2)
    check_condition(is_valid_threshold, "`threshold` must be null, or from 0 to 1 for a model with two classes")
    positive_index = document.get("positive_index", 1)
    is_valid_index = type(positive_index) is int and positive_index in ((0, 1) if class_count == 2 else (1,))
    check_condition(is_valid_index, "`positive_index` is out of range")
    lower_bound = document.get("lower_bound")
    is_valid_bound = lower_bound is None or (type(lower_bound) is float and lower_bound == 0 and not class_count)
    check_condition(is_valid_bound, "`lower_bound` must be null, or 0.0 for regression")


def _is_json(value: Any) -> bool:
    """Return whether `value` survives a JSON round trip. NaN, arrays, tuples and invalid Unicode do not."""
    try:
        return bool(orjson.loads(orjson.dumps(value)) == value)
    except orjson.JSONEncodeError:
        return False


class _StoredSchema(BaseModel):
    """The JSON form of an `InputSchema`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    inputs: list[InputColumn] = Field(min_length=1, max_length=MAX_COLUMNS)
    table_columns: list[str]
    target: str
    missing: list[str]
    headerless: bool
    reader_version: Literal[1, 2] = 1


def _parse_schema(schema_json: Json) -> InputSchema:
    try:
        inputs = _StoredSchema.model_validate_json(orjson.dumps(schema_json)).inputs
    except ValidationError as error:
        raise ModelFormatError(make_error_details(error.errors(), schema_json, "schema")[0]) from None
    for column in inputs:
        check_condition(
            _is_consistent_column(column), f"the column {column.name[:100]!r} is inconsistent with its type"
        )
    schema = InputSchema.from_json(schema_json)
    check_condition(len(set(schema.column_names)) == len(schema.column_names), "two columns have the same name")
    bound_rows = [{column.name: getattr(column, bound) for column in schema.inputs} for bound in ("min", "max")]
    try:
        schema.encode_rows([schema.get_example_row(), *bound_rows])
    except InputError as error:
        raise ModelFormatError(
            f"a column's `example`, `min` or `max` cannot be parsed. {error.faults[0].message}"
        ) from None
    return schema


def _is_consistent_column(column: InputColumn) -> bool:
    """Return whether the column's date parts, expansion, categories and sample values agree with its type."""
    is_date = column.type == "datetime"
    is_number = column.type == "number"
    values = [value for value in (column.min, column.example, column.max) if value is not None]
    return (
        bool(column.name)
        and bool(column.parts) == is_date
        and len(set(column.parts) & DATE_PARTS.keys()) == len(column.parts)
        and not (column.levels and (is_date or is_number))
        and (not column.expansion or (column.type == "category" and column.expansion.is_consistent(column.levels)))
        and len(set(map(format_label, column.levels))) == len(column.levels)
        and (not (is_date or is_number) or all(isinstance(value, str) == is_date for value in values))
    )


def _check_classes(classes: Any, names: Any) -> None:
    check_condition(type(classes) is type(names) is tuple and _is_json([*classes, *names]), "`classes` is not a list")
    is_valid_count = len(classes) != 1 and len(classes) <= MAX_CLASSES
    check_condition(is_valid_count, f"`classes` has {len(classes):,} entries, but must have 0 or 2 to {MAX_CLASSES:,}")
    are_labels = all(isinstance(label, Label) for label in classes)
    check_condition(are_labels and tuple(map(format_label, classes)) == names, "`class_names` does not match `classes`")
    check_condition(len(set(names)) == len(names), "two classes have the same name")


def _check_background(rows: Any, schema: InputSchema) -> None:
    check_condition(isinstance(rows, np.ndarray), "`background` is not an array")
    check_shape(rows, "background", None, len(schema.category_counts), dtype=np.float64)
    check_condition(0 < len(rows) <= MAX_BACKGROUND_ROWS, f"`background` must have 1 to {MAX_BACKGROUND_ROWS} rows")
    values = np.where(np.isnan(rows), 0, rows)
    check_range(values, "background", -MAX_MAGNITUDE, MAX_MAGNITUDE)
    are_codes = (values == values.round()) & (values >= 0) & (values < schema.category_counts)
    check_condition(are_codes[:, schema.category_counts > 0].all(), "`background` has an invalid category code")


def _check_conformal(conformal: Any, class_count: int) -> None:
    """Validate the conformal predictor. Error messages use the keys of the model file."""
    if conformal is None:
        return
    check_condition(isinstance(conformal, ConformalPredictor), "`conformal` has the wrong type")
    check_field_types(conformal)
    scores = conformal.nonconformity_scores
    cumulative_weights = conformal.cumulative_weights
    check_array(scores, "misses", None, low=-1e-9)
    check_array(cumulative_weights, "shares", len(scores), low=0, high=1)
    check_condition(len(cumulative_weights) and cumulative_weights[-1] == 1, "`shares` does not end at 1")
    check_sorted(scores, "misses", strict=False)
    check_sorted(cumulative_weights, "shares", strict=False)
    check_range(conformal.effective_sample_size, "independent_rows", 0.5, 1e18)
    check_array(conformal.bin_centers, "centres", None)
    check_array(conformal.bin_mean_errors, "spreads", len(conformal.bin_centers), low=0)
    has_bins = len(conformal.bin_centers) > 0
    check_condition(has_bins == (class_count == 0), "`centres` must be empty for classification, and only then")


def _check_predictions(predictor: Predictor) -> None:
    """Check that the model predicts valid outputs. Parameters that are each in range can still overflow together."""
    all_missing_row = np.full(len(predictor.schema.category_counts), np.nan)
    outputs = predictor.predict(np.vstack([predictor.background, all_missing_row]))
    check_condition(np.isfinite(outputs).all(), "its predictions are not finite")
    check_condition(not predictor.classes or np.allclose(outputs.sum(axis=1), 1), "its probabilities do not sum to 1")
