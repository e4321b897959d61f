"""`client.models`: trained models and their reports."""

import builtins
from collections.abc import Sequence
from typing import IO, Any, Literal, cast

from .connection import Resource, build_path, get_id
from .data import TableInput, open_table_input
from .datasets import DatasetRef, ensure_dataset
from .files import Destination, FilePath, get_suffix
from .options import to_name_list
from .replies import Json, Label, Model, ModelSummary

ModelRef = str | ModelSummary  # an id, a name, `name@3`, `name@alias`, or a model response


class Models(Resource):
    def get(self, model: ModelRef) -> Model:
        return cast(Model, self._connection.get_json(build_path("models", model)))

    def delete(self, model: ModelRef) -> None:
        self._connection.request_json("DELETE", build_path("models", model))

    def export(self, model: ModelRef, to: Destination, format: Literal["ensemblery", "onnx"] | None = None) -> None:
        """Write the model to `to`. `format` defaults to ONNX for a `.onnx` path, and otherwise to the native format."""
        if format is None and get_suffix(to) == ".onnx":
            format = "onnx"
        self._connection.download_file("GET", build_path("models", model, "export"), to, query={"format": format})

    def import_file(self, file: FilePath | bytes | IO[bytes], name: str | None = None) -> Model:
        """Upload a model file in the native format, as the next version of `name`."""
        with open_table_input(file) as content:
            path = build_path("models", "import")
            return cast(Model, self._connection.post_json(path, query={"name": name}, file=content))

    def choose_threshold(
        self,
        model: ModelRef,
        threshold: float | None = None,
        *,
        maximize: Literal["f1", "accuracy", "balanced_accuracy"] | None = None,
        name: str | None = None,
    ) -> Model:
        """Create a version with the decision threshold `threshold`, or with the one that is best for `maximize`."""
        return cast(Model, self._post_json(model, "threshold", threshold=threshold, maximize=maximize, name=name))

    def calibrate(
        self, model: ModelRef, method: Literal["sigmoid", "isotonic"] | None = None, *, name: str | None = None
    ) -> Model:
        """Create a version whose probabilities are calibrated on the held-out predictions."""
        return cast(Model, self._post_json(model, "calibrate", method=method, name=name))

    def evaluate(
        self,
        model: ModelRef,
        data: TableInput | DatasetRef,
        *,
        target: str | None = None,
        weight: str | None = None,
        include_training_rows: bool | None = None,
    ) -> Json:
        """Compute the `evaluation` report on a stored dataset, or on a table to upload."""
        with ensure_dataset(self._connection, data) as dataset_id:
            options = {"target": target, "weight": weight, "include_training_rows": include_training_rows}
            return self._post_json(model, "evaluate", idempotent=True, dataset_id=dataset_id, **options)

    def evaluation(self, model: ModelRef, label: Label | None = None) -> Json:
        """Return the metrics, curves and residuals on held-out rows. `label` selects the class of the curves."""
        return self._get_json(model, "evaluation", label=str(label).lower() if isinstance(label, bool) else label)

    def members(self, model: ModelRef, *, metric: str | None = None, member: Sequence[str] = ()) -> Json:
        """Return each member's score and contribution. `member` is the path to a nested ensemble."""
        return self._get_json(model, "members", metric=metric, member=to_name_list(member))

    def importances(self, model: ModelRef) -> Json:
        """Return the feature importances."""
        return self._get_json(model, "importances")

    def partial_dependence(self, model: ModelRef, column: str, points: int | None = None) -> Json:
        """Return the mean prediction as a function of `column`. `points` sets the grid resolution."""
        return self._get_json(model, "partial_dependence", column=column, points=points)

    def details(self, model: ModelRef) -> Json:
        """Return the training details: rounds used, learning curves and member weights."""
        return self._get_json(model, "details")

    def input_schema(self, model: ModelRef) -> Json:
        """Return the JSON Schema of one input row."""
        return self._get_json(model, "schema")

    def out_of_bag(self, model: ModelRef, limit: int = 1000, offset: int = 0) -> Json:
        """Return the out-of-bag predictions of up to `limit` training rows, starting at row `offset`."""
        return self._get_json(model, "oob", limit=limit, offset=offset)

    def tree(self, model: ModelRef, index: int, *, member: Sequence[str] = (), max_depth: int | None = None) -> Json:
        """Return the nodes of tree `index`. `member` is the path to a nested ensemble."""
        return self._get_json(model, "trees", index, member=to_name_list(member), max_depth=max_depth)

    def drift(self, model: ModelRef, hours: int | None = None) -> Json:
        """Compare the distribution of the last `hours` of prediction inputs with the training data."""
        return self._get_json(model, "drift", hours=hours)

    def _get_json(self, model: ModelRef, *segments: str | int, **query: Any) -> Json:
        return cast(Json, self._connection.get_json(build_path("models", model, *segments), **query))

    def _post_json(self, model: ModelRef, endpoint: str, *, idempotent: bool = False, **fields: Any) -> Json:
        body = {name: value for name, value in fields.items() if value is not None}
        path = build_path("models", model, endpoint)
        return cast(Json, self._connection.post_json(path, json=body, idempotent=idempotent))

    def list(
        self, limit: int | None = 50, *, name: str | None = None, dataset: DatasetRef | None = None
    ) -> builtins.list[ModelSummary]:
        """List models, newest first. `name` selects the versions of one name. `limit=None` returns all."""
        dataset_id = dataset and get_id(dataset)
        return self._connection.fetch_pages(build_path("models"), limit, name=name, dataset_id=dataset_id)
