"""Response schemas for models."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ..analysis.evaluation.options import Evaluation
from ..errors import WarningDetail
from ..tables import ColumnType
from .common import Label, Task
from .predictions import ModelOutputs
from .reports import CurvePoint


class ModelSummary(BaseModel):
    id: str
    name: str | None
    version: int | None
    kind: str
    task: Task
    target: str
    metrics: dict[str, Any] | None = Field(
        description="Held-out metrics with their evaluation `method` and number of `rows`, and the metrics of a "
        "`baseline` that predicts the mean or the class frequencies. `headline` has a 95% confidence interval."
    )
    oob_score: float | None = Field(description="The out-of-bag accuracy or R².")
    dataset_id: str | None
    job_id: str | None
    parent_id: str | None = Field(description="The model that this threshold or calibration was derived from.")
    aliases: list[str]
    has_held_out: bool = Field(description="Held-out predictions are stored. Calibration and most reports need them.")
    created_at: datetime


class Model(ModelSummary):
    classes: list[Label] | None
    positive_class: Label | None = Field(None, description="The class that precision, recall and thresholds refer to.")
    spec: dict[str, Any] = Field(description="The spec with its defaults filled in. It is valid in a new job.")
    oob_rows: int | None
    feature_importances: dict[str, float] | None = Field(description="Normalized importances by column.")
    importance_method: Literal["impurity", "permutation"] | None
    permutation_importances: dict[str, float] | None = Field(None, description="Normalized, on held-out rows.")
    threshold: float | None = Field(None, description="The minimum probability for predicting `positive_class`.")
    calibration: Literal["sigmoid", "isotonic"] | None = None
    requested_spec: dict[str, Any] | None = Field(None, description="The `search` or `auto` that selected `spec`.")
    features: list[str] = Field(description="The required input columns.")
    example: dict[str, Any] = Field(description="A valid input row.")
    rows: int = Field(description="The number of training rows.")
    seed: int
    weight: str | None
    exclude: list[str]
    evaluation: Evaluation
    size: int = Field(description="The stored size in bytes.")
    training_seconds: float
    warnings: list[WarningDetail]


class ModelDetails(BaseModel):
    model_id: str
    details: dict[str, Any] = Field(description="Fields that depend on the `kind`, with nested member details.")
    oob_curve: list[CurvePoint] | None


class OutOfBagRows(ModelOutputs):
    model_id: str
    total: int = Field(description="The number of rows that are out-of-bag for at least one member.")
    rows: list[int] = Field(description="The 0-based row indices in the dataset.")
    targets: list[Label]


class Tree(BaseModel):
    model_id: str
    index: int
    n_trees: int
    member: list[str] = Field(description="The path to the member that contains this tree.")
    tree: dict[str, Any]


class InputProperty(BaseModel):
    title: str
    type: list[Literal["number", "string", "boolean", "null"]]
    examples: list[Label | None]
    minimum: float | None = Field(None, description="The minimum of a numeric column in the training data.")
    maximum: float | None = None
    enum: list[Label | None] | None = Field(None, description="The categories of a categorical column, and null.")
    format: Literal["date", "date-time", "date-time-local", "time", "time-local"] | None = None
    earliest: str | None = Field(None, alias="x-minimum", description="The earliest date or time in training.")
    latest: str | None = Field(None, alias="x-maximum")
    unit: str | None = Field(None, alias="x-unit", description="The unit symbol in the training data, such as `€`.")
    column_type: ColumnType = Field(alias="x-type")
    had_missing: bool = Field(alias="x-missing-in-training")


class InputSchema(BaseModel):
    dialect: str = Field(alias="$schema")
    type: Literal["object"]
    properties: dict[str, InputProperty]
    required: list[str] = Field(description="All input columns, in the order of the training data.")
    examples: list[dict[str, Label | None]]
