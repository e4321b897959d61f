"""Response schemas for training jobs and batches."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from ..analysis.evaluation.options import Evaluation
from ..db.rows import JobStatus
from ..errors import ErrorDetail, WarningDetail
from ..inference.predictions import OutputFormat
from .common import Label, Task


class _JobState(BaseModel):
    """The fields that training jobs and batches share."""

    id: str
    status: JobStatus
    progress: float = Field(description="The completed fraction, from 0 to 1.")
    model_id: str | None
    error: str | None = Field(description="The failure message.")
    errors: list[ErrorDetail]
    dataset_id: str
    attempt: int = Field(description="The number of times that a worker has claimed the job.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class _TrainingPlan(BaseModel):
    task: Task
    target: str
    positive_class: Label | None = Field(
        None, description="Null unless there are two classes, or if rows with a weight of 0 could change the rarer one."
    )
    spec: dict[str, Any] = Field(description="The spec with its defaults filled in. It is valid in a new job.")
    fits: int = Field(description="The maximum number of base models per fit of the spec. Each tree counts as one.")
    warnings: list[WarningDetail]


class JobPlan(_TrainingPlan):
    classes: list[Label] | None
    rows: int = Field(description="The number of training rows.")
    features: list[str]


class Job(_TrainingPlan, _JobState):
    name: str | None
    seed: int
    weight: str | None
    exclude: list[str]
    evaluation: Evaluation


class Batch(_JobState):
    model_id: str = Field(description="The id that `model` resolved to at submission.")
    model: str
    output: OutputFormat
    id_columns: list[str]
    coverage: float | None
    explain: bool
    explain_class: Label | None = None
    rows: int
    columns: list[str] | None = Field(description="The result's column names. Null until the batch succeeds.")
    size: int | None = Field(description="The size of the result in bytes.")
    warnings: list[WarningDetail]
