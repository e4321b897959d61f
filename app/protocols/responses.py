"""Prediction results as the JSON body of `predict` and `predict_proba`, and the headers of file responses."""

from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from ..arrays import FloatArray, IntArray
from ..inference.predictions import OutputFormat, PredictionInput, PredictionResult, rank_prediction_sets
from ..inference.predictor import Predictor
from ..json_types import Json

if TYPE_CHECKING:
    from ..analysis.explanations.explainer import Explanations

MEDIA_TYPES: dict[OutputFormat, str] = {
    "csv": "text/csv; charset=utf-8",
    "csv_semicolon": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}
_MIN_FRAGMENT_ROWS = 64  # from this row count, serializing an array directly is faster than converting it to lists
_BLOCK_PROBABILITY_COUNT = 2**16  # formatting takes about 110 bytes of temporary objects per probability


def make_attachment_headers(file_stem: str, file_format: str) -> dict[str, str]:
    disposition = f'attachment; filename="{file_stem}.{file_format.removesuffix("_semicolon")}"'
    return {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}


def build_prediction_response(
    predictor: Predictor,
    prediction_input: PredictionInput,
    result: PredictionResult,
    include_probabilities: bool = True,
) -> Json:
    """Return the response body as input for `orjson.dumps`. Long arrays in it are `orjson.Fragment` objects."""
    predictions, class_indices, intervals, prediction_sets, explanations, member_predictions = result
    as_matrix = prediction_input.options.as_probability_matrix
    if as_matrix:
        outputs = _format_probability_matrix(predictions)
    elif len(predictions) < _MIN_FRAGMENT_ROWS and include_probabilities:
        outputs = predictor.format_predictions(predictions, class_indices)
    elif class_indices is None:
        outputs = {"predictions": _format_array(predictions[:, 0])}
        if include_probabilities:
            outputs["probabilities"] = None
    else:
        outputs = {"predictions": _get_labels(predictor, class_indices)}
        if include_probabilities:
            outputs["probabilities"] = _format_probability_objects(predictor.class_names, predictions)
    response = {"model_id": predictor.id, **outputs, "warnings": prediction_input.warnings}
    if as_matrix:
        response["classes"] = predictor.classes
    if member_predictions is not None:
        format_member = _format_probability_matrix if as_matrix else predictor.format_predictions
        response["members"] = {name: format_member(values) for name, values in member_predictions.items()}
    if intervals is not None:
        response["intervals"] = _format_array(intervals)
    if prediction_sets is not None:
        ranked_classes, set_sizes = rank_prediction_sets(predictions, prediction_sets)
        ranked_rows = zip(ranked_classes.tolist(), set_sizes.tolist(), strict=True)
        response["sets"] = [[predictor.classes[index] for index in indices[:size]] for indices, size in ranked_rows]
    if explanations is not None:
        response["explanations"] = _format_explanations(predictor, explanations)
    return response


def _format_explanations(predictor: Predictor, explanations: Explanations) -> list[Json]:
    base_values = explanations.base_values.tolist()
    output_values = explanations.output_values.tolist()
    labels = _get_labels(predictor, explanations.class_indices) if predictor.classes else [None] * len(base_values)
    rows = zip(base_values, output_values, explanations.contributions.tolist(), labels, strict=True)
    return [
        {
            "base": base_value,
            "output": output_value,
            "contributions": dict(zip(predictor.schema.column_names, contributions, strict=True)),
            "class": label,
            "scale": explanations.scale,
            "exact": explanations.is_exact,
        }
        for base_value, output_value, contributions, label in rows
    ]


def _get_labels(predictor: Predictor, class_indices: IntArray) -> list[object]:
    return list(map(predictor.classes.__getitem__, class_indices.tolist()))


def _format_probability_matrix(probabilities: FloatArray) -> Json:
    return {"probabilities": _format_array(probabilities)}


def _format_probability_objects(class_names: tuple[str, ...], probabilities: FloatArray) -> orjson.Fragment:
    """Serialize `probabilities` (n_rows, n_classes) as one object per row, five times faster than through dicts."""
    escaped_keys = (orjson.dumps(name).replace(b"%", b"%%") for name in class_names)
    row_template = b"{%b}" % b",".join(key + b":%b" for key in escaped_keys)
    block_row_count = max(1, _BLOCK_PROBABILITY_COUNT // len(class_names))
    formatted_blocks = []
    for start in range(0, len(probabilities), block_row_count):
        block = probabilities[start : start + block_row_count]
        numbers = _serialize_array(block.ravel())[1:-1].split(b",")
        formatted_blocks.append(b",".join([row_template] * len(block)) % tuple(numbers))
    return orjson.Fragment(b"[%b]" % b",".join(formatted_blocks))


def _format_array(values: FloatArray) -> Any:
    """Return a short array as a list, and a long one as a serialized JSON fragment."""
    return values.tolist() if len(values) < _MIN_FRAGMENT_ROWS else orjson.Fragment(_serialize_array(values))


def _serialize_array(values: FloatArray) -> bytes:
    return orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
