"""Types of the server's responses, which are plain JSON objects at run time.

Importing the server's schemas would load most of the server, so a test compares these with the OpenAPI document.
"""

from typing import Any, Literal, NotRequired, TypedDict

from .files import OutputFormat

Json = dict[str, Any]
Label = bool | int | float | str
Task = Literal["classification", "regression"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Scope = Literal["predict", "metrics", "train", "admin"]


class Notice(TypedDict):
    code: str
    message: str
    column: str | None


class DatasetSummary(TypedDict):
    id: str
    name: str | None
    created_at: str
    rows: int
    n_columns: int
    size: int
    parent_id: str | None


class Dataset(DatasetSummary):
    columns: list[Json]
    reading: Json
    warnings: list[Notice]


class State(TypedDict):
    """Fields that a job and a batch share."""

    id: str
    status: Status
    progress: float
    model_id: str | None
    error: str | None
    errors: list[Json]
    dataset_id: str
    attempt: int
    created_at: str
    started_at: str | None
    finished_at: str | None
    warnings: list[Notice]


class Job(State):
    task: Task
    target: str
    positive_class: Label | None
    spec: Json
    fits: int
    name: str | None
    seed: int
    weight: str | None
    exclude: list[str]
    evaluation: Json


class Batch(State):
    model: str
    output: OutputFormat
    id_columns: list[str]
    coverage: float | None
    explain: bool
    explain_class: Label | None
    rows: int
    columns: list[str] | None
    size: int | None


class ModelSummary(TypedDict):
    id: str
    name: str | None
    version: int | None
    kind: str
    task: Task
    target: str
    metrics: Json | None
    oob_score: float | None
    dataset_id: str | None
    job_id: str | None
    parent_id: str | None
    aliases: list[str]
    has_held_out: bool
    created_at: str


class Model(ModelSummary):
    classes: list[Label] | None
    positive_class: Label | None
    spec: Json
    requested_spec: Json | None
    oob_rows: int | None
    feature_importances: dict[str, float] | None
    importance_method: Literal["impurity", "permutation"] | None
    permutation_importances: dict[str, float] | None
    threshold: float | None
    calibration: Literal["sigmoid", "isotonic"] | None
    features: list[str]
    example: Json
    rows: int
    seed: int
    weight: str | None
    exclude: list[str]
    evaluation: Json
    size: int
    training_seconds: float
    warnings: list[Notice]


class _PredictionResponse(TypedDict):
    model_id: str
    warnings: list[Notice]
    members: NotRequired[dict[str, Json]]
    intervals: NotRequired[list[list[float]]]
    sets: NotRequired[list[list[Label]]]
    explanations: NotRequired[list[Json]]


class Predictions(_PredictionResponse):
    predictions: list[Label]
    probabilities: list[dict[str, float]] | None


class Probabilities(_PredictionResponse):
    classes: list[Label]
    probabilities: list[list[float]]


class Alias(TypedDict):
    ref: str
    name: str
    alias: str
    version: int
    model_id: str
    previous_version: int | None
    moved_at: str


class Key(TypedDict):
    id: str
    hint: str
    name: str | None
    scope: Scope
    model: str | None
    rate_limit: int | None
    created_at: float
    revoked_at: float | None


class NewKey(Key):
    key: str
    warnings: list[Notice]
