"""Response schemas for predictions. They only document the routes: for speed, responses are built without them."""

from typing import Literal

from pydantic import BaseModel, Field

from ..errors import WarningDetail
from .common import Label


class ModelOutputs(BaseModel):
    predictions: list[Label] = Field(description="Class labels in their training type, or regression values.")
    probabilities: list[dict[str, float]] | None = Field(description="Per row, by label. Null for regression.")


class Explanation(BaseModel):
    base: float = Field(description="The base value: the model's expected output.")
    output: float = Field(description="`base` plus the contributions.")
    contributions: dict[str, float] = Field(description="SHAP values by input column.")
    label: Label | None = Field(
        alias="class",
        description="The explained class: `explain_class`, else the positive class of a binary model, else the "
        "predicted class. Null for regression.",
    )
    scale: Literal["value", "probability", "log-odds"]
    exact: bool = Field(description="True for TreeSHAP, and false for an approximation.")


class _OptionalOutputs(BaseModel):
    intervals: list[list[float]] | None = Field(None, description="Prediction intervals, with `coverage`.")
    sets: list[list[Label]] | None = Field(None, description="Prediction sets, with `coverage`. Most probable first.")
    explanations: list[Explanation] | None = Field(None, description="Present with `explain`.")


class Predictions(_OptionalOutputs, ModelOutputs):
    model_id: str
    warnings: list[WarningDetail]
    members: dict[str, ModelOutputs] | None = Field(None, description="Present with `members`.")


class ProbabilityMatrix(BaseModel):
    probabilities: list[list[float]]


class Probabilities(_OptionalOutputs, ProbabilityMatrix):
    model_id: str
    classes: list[Label]
    warnings: list[WarningDetail]
    members: dict[str, ProbabilityMatrix] | None = Field(None, description="Present with `members`.")
