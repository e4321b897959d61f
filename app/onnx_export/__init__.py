"""Export of a fitted model as an ONNX graph whose inputs are the original columns. See docs/export.md."""

import json
from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
from onnx import helper

from ..ensembles.core.model import Model
from ..tables import InputSchema, Label
from ..tables.parsing.categories import format_label
from .feature_matrix import FeatureTensor
from .graph import DOUBLE, GraphBuilder, NotExportableError
from .inputs import build_features, get_input_names
from .models import convert_model

__all__ = ["NotExportableError", "export_onnx"]


def export_onnx(
    model: Model,
    schema: InputSchema,
    classes: Sequence[Label],
    threshold: float | None,
    name: str,
    *,
    positive_index: int = 1,
    lower_bound: float | None = None,
) -> bytes:
    """Return the serialized ONNX model. `classes` is empty for regression. Raises `NotExportableError`."""
    input_names = get_input_names(schema)
    graph = GraphBuilder(set(input_names.values()))
    features = FeatureTensor(build_features(graph, schema), schema.category_counts)
    outputs = convert_model(model, features, len(classes) or 1)
    if classes:
        if threshold is None:
            class_indices = outputs.apply_op("ArgMax", axis=1)
        else:
            is_positive = outputs.select_columns([positive_index]) >= threshold
            class_indices = is_positive.apply_op("Where", positive_index, 1 - positive_index)
        labels = _make_label_array(classes)
        label_type = helper.np_dtype_to_tensor_dtype(labels.dtype)
        graph.add_output("predictions", class_indices.apply_op("Squeeze", [1]).gather_from(labels), label_type)
        graph.add_output("probabilities", outputs, DOUBLE, len(classes))
    else:
        if lower_bound is not None:
            outputs = outputs.apply_op("Max", float(lower_bound))
        graph.add_output("predictions", outputs.apply_op("Squeeze", [1]), DOUBLE)

    proto = graph.model_proto
    proto.graph.name = name
    proto.producer_name = "ensemblery"
    proto.producer_version = version("ensemblery")
    metadata = {
        "classes": list(classes) or None,
        "positive_class": classes[positive_index] if len(classes) == 2 else None,
        "target": schema.target,
        "inputs": input_names,
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in metadata.items()})
    return bytes(proto.SerializeToString())


def _make_label_array(classes: Sequence[Label]) -> np.ndarray:
    """Return the labels as a boolean or numeric array if that is lossless, otherwise as strings."""
    labels = np.array(classes)
    is_lossless = labels.dtype.kind in "bif" and labels.tolist() == list(classes)
    return labels if is_lossless else np.array([format_label(label) for label in classes], object)
