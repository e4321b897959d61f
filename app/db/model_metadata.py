"""The metadata of a stored model: one typed object for each JSON column of the `models` table."""

from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, model_validator

from ..errors import WarningDetail
from ..json_types import Json

type _ClassLabel = bool | int | float | str

# Attributes whose key differs in the database, in exported files and in responses.
_STORED_KEYS = {
    "row_count": "rows",
    "oob_row_count": "oob_rows",
    "size_bytes": "size",
    "scored_rows_checksum": "scored_rows",
    "fit_details": "details",
    "loss_increases": "error_rises",
    "imported_reports": "reports",
}


class JsonDocument(BaseModel):
    """An immutable object that is stored as JSON."""

    model_config = ConfigDict(
        frozen=True, alias_generator=lambda name: _STORED_KEYS.get(name, name), validate_by_name=True
    )

    def to_json(self) -> Json:
        """Return the JSON object under its stored keys. Optional fields that were never set are omitted."""
        return self.model_dump(by_alias=True, exclude_unset=True)


class StoredSummary(JsonDocument):
    """The fields that a list of models shows."""

    kind: str
    task: Literal["classification", "regression"]
    target: str
    metrics: Json | None  # `method`, `rows`, `headline`, `baseline` and one key per score; None if not evaluated
    oob_score: float | None


class StoredEvaluation(JsonDocument):
    """The evaluation settings of the training job, including detected group and time columns."""

    method: str
    folds: int | None
    holdout: float | None
    group: str | None
    time: str | None


class StoredDescription(JsonDocument):
    """The remaining fields that the response for a single model shows."""

    classes: list[_ClassLabel] | None  # None for regression
    positive_class: _ClassLabel | None  # None unless there are two classes
    spec: Json
    requested_spec: Json | None = None  # the `search` or `auto` spec that selected `spec`
    oob_row_count: int | None
    feature_importances: dict[str, float] | None
    importance_method: Literal["impurity", "permutation"] | None
    permutation_importances: dict[str, float] | None = None
    features: list[str]
    example: Json  # a valid input row
    row_count: int
    seed: int
    weight: str | None
    exclude: list[str]
    evaluation: StoredEvaluation
    size_bytes: int
    training_seconds: float
    warnings: list[WarningDetail]
    scored_rows_checksum: int | None = None  # equal for models that were evaluated on the same rows
    calibration: Literal["sigmoid", "isotonic"] | None = None
    threshold: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_positive_class(cls, fields: Json) -> Json:
        """Default to the second of two classes, because release 0.1.0 stored no `positive_class`."""
        classes = fields["classes"] or []
        return fields | {"positive_class": fields.get("positive_class", classes[1]) if len(classes) == 2 else None}


class StoredDetails(JsonDocument):
    """Training results that can be large, and are loaded only on request."""

    fit_details: Json  # its keys depend on the kind of model
    oob_curve: list[Json] | None
    loss_increases: dict[str, float | None] | None = None  # per column, when that column is permuted
    imported_reports: dict[str, Json] = {}  # by report name, as exported; empty unless the model was imported

    def drop_imported_reports(self) -> Self:
        return self.model_validate(self.model_dump(exclude={"imported_reports"}, exclude_unset=True))


class ModelMetadata(NamedTuple):
    summary: StoredSummary
    description: StoredDescription
    details: StoredDetails
