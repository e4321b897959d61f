"""A fitted model together with everything that serving it requires."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import tables
from ..analysis.drift import DriftProfile
from ..analysis.evaluation.conformal import ConformalPredictor
from ..analysis.explanations.importances import ColumnMapping
from ..arrays import FloatArray, IntArray
from ..ensembles.core.data import FeatureMatrix
from ..ensembles.core.model import Model
from ..ensembles.models.voting import predict_class_indices
from ..ensembles.serialization import model_file
from ..json_types import Json
from ..tables.encoding.input_ranges import InputRanges

if TYPE_CHECKING:
    from ..analysis.explanations.explainer import Explainer

# The keys of a model file. Each is also the name of a `Predictor` field.
REQUIRED_FILE_FIELDS = ("model", "schema", "classes", "class_names", "background", "conformal", "threshold", "profile")
OPTIONAL_FILE_FIELDS = ("positive_index", "lower_bound")  # absent from format 1


@dataclass(eq=False)
class Predictor:
    """A loaded model with its input schema, class labels and output options."""

    id: str
    model: Model
    schema: tables.InputSchema
    classes: tuple[Any, ...]  # labels in their original types; empty for regression
    class_names: tuple[str, ...]  # the labels as JSON object keys
    background: FloatArray  # (n_rows, n_features) synthetic reference rows for explanations
    conformal: ConformalPredictor | None = None  # None without held-out predictions
    threshold: float | None = None  # minimum probability at which the positive class is predicted
    profile: Any = None  # the serialized `DriftProfile` of the training rows
    positive_index: int = 1  # index in `classes` of the positive class; used only with two classes
    lower_bound: float | None = None  # regression predictions and interval bounds are clipped to it
    input_counter: Callable[[FloatArray], None] | None = field(default=None, init=False)  # for drift monitoring
    version: int | None = field(default=None, init=False)
    memory_bytes: int = field(default=0, init=False)
    seconds_per_row: float = field(default=math.inf, init=False)  # as last measured on a small request

    def predict(self, values: FloatArray, thread_count: int = 1) -> FloatArray:
        """Map (n_rows, n_features) `values` to (n_rows, n_classes) probabilities, or (n_rows, 1) regression values."""
        return self.clip_values(self.model.predict(FeatureMatrix(values, self.schema.category_counts), thread_count))

    def clip_values(self, values: FloatArray) -> FloatArray:
        """Return predictions or interval bounds, clipped to `lower_bound`."""
        return values if self.lower_bound is None else np.maximum(values, self.lower_bound)

    @property
    def positive_class(self) -> tables.Label | None:
        """The label that the threshold and explanations refer to. None unless there are two classes."""
        return self.classes[self.positive_index] if len(self.classes) == 2 else None

    def select_class_indices(self, predictions: FloatArray) -> IntArray | None:
        """Return each row's predicted index in `classes`, applying `threshold`. None for regression."""
        return predict_class_indices(predictions, self.threshold, self.positive_index) if self.classes else None

    def format_predictions(self, predictions: FloatArray, class_indices: IntArray | None = None) -> Json:
        """Return labels and probabilities, or regression values, as JSON. `class_indices` defaults to the argmax."""
        if not self.classes:
            return {"predictions": predictions[:, 0].tolist(), "probabilities": None}
        if class_indices is None:
            class_indices = predict_class_indices(predictions)
        return {
            "predictions": [self.classes[index] for index in class_indices.tolist()],
            "probabilities": [dict(zip(self.class_names, row, strict=True)) for row in predictions.tolist()],
        }

    @cached_property
    def input_ranges(self) -> InputRanges:
        schema = self.schema
        bounds = np.full((2, len(schema.category_counts)), np.nan) if self.profile is None else self.profile["bounds"]
        return InputRanges.from_sample(
            schema.feature_columns, schema.feature_kinds, np.asarray(bounds, np.float64), self.background
        )

    @cached_property
    def explainer(self) -> Explainer:
        from ..analysis.explanations.explainer import Explainer  # deferred: importing Numba would delay startup

        columns = ColumnMapping.from_feature_columns(self.schema.feature_columns)
        return Explainer(self.model, self.background, columns, self.schema.category_counts, self.lower_bound)

    def load_drift_profile(self) -> DriftProfile | None:
        """Deserialize `profile`, or raise `ModelFormatError` if it does not match the schema."""
        return None if self.profile is None else DriftProfile.from_dict(self.profile, self.schema.category_counts)

    def to_bytes(self, thread_count: int) -> bytes:
        """Serialize to a model file."""
        document = {name: getattr(self, name) for name in (*REQUIRED_FILE_FIELDS, *OPTIONAL_FILE_FIELDS)}
        document["schema"] = self.schema.to_json()
        return model_file.dump_document(document, thread_count)


def build_predictor(model_id: str, document: dict[str, Any]) -> Predictor:
    """Build a predictor from a decoded model file, and measure its memory usage."""
    fields = {name: document[name] for name in REQUIRED_FILE_FIELDS}
    fields |= {name: document[name] for name in OPTIONAL_FILE_FIELDS if name in document}
    fields["schema"] = tables.InputSchema.from_json(fields["schema"])
    predictor = Predictor(model_id, **fields)
    predictor.load_drift_profile()  # validates it
    # Models build some arrays lazily, so predict once before measuring.
    predictor.predict(np.full((1, len(predictor.schema.category_counts)), np.nan))
    predictor.memory_bytes = _measure_memory_bytes(predictor)
    return predictor


def _measure_memory_bytes(root: object) -> int:
    """Return the total size of the objects that are reachable from `root`."""
    total_bytes = 0
    visited_ids = set()
    stack = [root]
    while stack:
        value = stack.pop()
        if id(value) in visited_ids or callable(value):
            continue
        visited_ids.add(id(value))
        total_bytes += sys.getsizeof(value)  # an array counts its data only if it owns it
        if isinstance(value, np.ndarray):
            stack.append(value.base)
        elif isinstance(value, dict):
            stack += [*value, *value.values()]
        elif isinstance(value, list | tuple | set | frozenset):
            stack += value
        elif hasattr(value, "__dict__"):
            stack += vars(value).values()
    return total_bytes
