"""Response schemas for model reports. Counts are sums of sample weights, and an undefined metric is null."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from ..analysis.evaluation.confidence_intervals import Verdict
from ..errors import WarningDetail
from .common import Label, Task

Scores = dict[str, float | None]
PositiveClass = Annotated[
    Label | None, Field(description="The class of a binary model that precision, recall, F1 and thresholds refer to.")
]


class _MetricEstimate(BaseModel):
    metric: str
    value: float | None
    low: float | None = Field(description="`low` to `high` is a 95% bootstrap confidence interval over rows or groups.")
    high: float | None


class HeadlineMetric(_MetricEstimate):
    """The primary metric: ROC AUC or R², or log loss for single-class rows. A 0.1.0 classifier stores accuracy."""

    verdict: Verdict | None = Field(
        None,
        exclude_if=lambda verdict: verdict is None,
        description="How the confidence interval compares with the baseline's score. Absent from 0.1.0 metrics.",
    )


class ClassMetrics(BaseModel):
    label: Label
    rows: int
    weight: float
    precision: float | None
    recall: float | None
    f1: float | None
    roc_auc: float | None
    average_precision: float | None


class RocCurve(BaseModel):
    thresholds: list[float | None] = Field(description="Null at the first point, where no row is predicted positive.")
    false_positive_rate: list[float]
    true_positive_rate: list[float]


class PrecisionRecallCurve(BaseModel):
    thresholds: list[float]
    precision: list[float]
    recall: list[float]


class CalibrationCurve(BaseModel):
    predicted: list[float] = Field(description="The mean probability in each non-empty bin of width 0.1.")
    observed: list[float] = Field(description="The observed frequency of the class in each bin.")
    rows: list[int]
    error: float = Field(description="The expected calibration error: the weighted mean absolute difference.")


class ThresholdRow(BaseModel):
    threshold: float = Field(description="The minimum probability for predicting the class.")
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float
    accuracy: float
    balanced_accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None


class ClassCurves(BaseModel):
    """The one-vs-rest curves of a class."""

    label: Label
    roc: RocCurve
    precision_recall: PrecisionRecallCurve
    calibration: CalibrationCurve
    thresholds: list[ThresholdRow]


class Histogram(BaseModel):
    edges: list[float]
    counts: list[float]


class ResidualPoints(BaseModel):
    rows: list[int] = Field(description="The 0-based row indices in the dataset.")
    actual: list[float]
    predicted: list[float]


class Residuals(BaseModel):
    """The distribution of actual minus predicted values."""

    mean: float | None
    quantiles: dict[str, float]
    histogram: Histogram
    points: ResidualPoints = Field(description="A sample of up to 1,000 rows.")
    worst: ResidualPoints = Field(description="The 20 largest errors.")


class EvaluationReport(BaseModel):
    model_id: str
    dataset_id: str | None
    task: Task
    method: Literal["oob", "cv", "holdout", "dataset"]
    rows: int
    headline: HeadlineMetric
    metrics: Scores
    baseline: Scores = Field(description="The metrics of always predicting the class frequencies or the mean.")
    classes: list[Label] | None
    positive_class: PositiveClass = None
    threshold: float | None
    confusion_matrix: list[list[float]] | None = Field(description="One row per actual class, in `classes` order.")
    per_class: list[ClassMetrics] | None
    curves: list[ClassCurves] | None = Field(description="For `positive_class`, or the 20 most frequent classes.")
    residuals: Residuals | None
    warnings: list[WarningDetail]


class Member(BaseModel):
    name: str = Field(description="Members that share one spec are named by their index.")
    rows: int
    weight: float | None = Field(description="The normalized voting weight. Null for stacking.")
    metrics: Scores
    beats_baseline: bool | None
    score_without: float | None = Field(description="The ensemble's score without this member.")
    leave_out_effect: float | None = Field(description="The score lost without it. Negative if it hurts the ensemble.")


class ErrorOverlap(BaseModel):
    """Pairwise matrices, in the order of `members`."""

    error_correlation: list[list[float | None]]
    shared_errors: list[list[float | None]] | None = Field(description="The Jaccard index of the misclassified rows.")
    mean_correlation: float | None


class EnsembleGain(_MetricEstimate):
    over: str = Field(description="The best member. `value` is positive if the ensemble is better.")


class CurvePoint(BaseModel):
    n_estimators: int = Field(description="The number of trees, boosting rounds or members.")
    score: float | None = Field(description="Accuracy or R².")
    loss: float | None = Field(None, description="The Brier score, or the RMSE.")
    rows: int


class MembersReport(BaseModel):
    model_id: str
    member: list[str] = Field(description="The path to the nested ensemble that this report describes.")
    method: Literal["oob", "cv", "holdout"]
    rows: int
    metric: str
    positive_class: PositiveClass = None
    ensemble: Scores
    baseline: Scores
    n_members: int = Field(description="The member count. If over 50 share one spec, only the first 20 are listed.")
    members: list[Member]
    leave_out_method: Literal["exact", "reweighted"] | None
    overlap: ErrorOverlap | None
    gain: EnsembleGain | None
    curve: list[CurvePoint] | None
    verdict: str = Field(description="A one-sentence comparison of the ensemble with its best member.")


class Importance(BaseModel):
    column: str
    permutation: float | None = Field(description="The permutation importance: `error_rise`, normalized.")
    error_rise: float | None = Field(
        description="The increase in held-out squared error when the column is permuted, divided by the baseline's."
    )
    impurity: float | None


class Importances(BaseModel):
    model_id: str
    columns: list[Importance] = Field(description="In descending order of importance.")


class DependenceLine(BaseModel):
    label: Label | None = Field(description="The class whose probability this is. Null for regression.")
    mean: list[float]
    low: list[float] = Field(description="`low` and `high` are the 10th and 90th percentiles of the predictions.")
    high: list[float]


class PartialDependence(BaseModel):
    model_id: str
    column: str
    type: Literal["number", "category", "datetime"]
    values: list[Label | None] = Field(description="The grid. It ends in null if the training data had missing values.")
    rows: int
    lines: list[DependenceLine]


class LeaderboardEntry(BaseModel):
    model_id: str
    name: str | None
    version: int | None
    kind: str
    parent_id: str | None = Field(description="The model that this threshold or calibration was derived from.")
    created_at: datetime
    rank: int | None = Field(description="The rank within its group. Null without a score.")
    score: float | None
    headline: HeadlineMetric | None = Field(description="Uses the same metric for every model of the group.")
    positive_class: PositiveClass = None
    metrics: dict[str, Any] | None
    training_seconds: float | None
    comparable: bool = Field(description="It has the same evaluation rows and method as its group's best model.")
    caveat: str | None = Field(description="The reason if `comparable` is false.")


class LeaderboardGroup(BaseModel):
    """A group of models for the same prediction problem. Scores are not comparable across groups."""

    target: str
    task: Task
    weight: str | None
    group: str | None
    time: str | None
    positive_class: Label | None = Field(None, description="Null unless all of its models have the same one.")
    metric: str
    higher_is_better: bool
    models: list[LeaderboardEntry]


class Leaderboard(BaseModel):
    dataset_id: str
    comparable: bool = Field(description="There is one group, and all its models are comparable.")
    boards: list[LeaderboardGroup] = Field(description="The groups, in descending order of model count.")
    warnings: list[WarningDetail]
