"""Response schemas for workers and input drift."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from ..analysis.drift import DriftStatus
from ..services.monitoring.heartbeats import WorkerState
from .common import Label


class Worker(BaseModel):
    id: str
    host: str
    pid: int
    state: WorkerState = Field(description="`lost` means that its heartbeat has timed out.")
    job_id: str | None
    memory: int = Field(description="The memory usage of its training process in bytes.")
    memory_limit: int
    created_at: datetime
    seen_at: datetime


class RowFractions(BaseModel):
    training: float
    recent: float | None = Field(description="Null until there are recent rows.")


class DriftBin(RowFractions):
    label: str
    low: float | None = Field(None, description="The inclusive lower edge of a numeric bin.")
    high: float | None = Field(None, description="The next bin's lower edge, or the training maximum.")
    level: Label | None = Field(None, description="The category. Null for the bin of infrequent categories.")


class ColumnDrift(BaseModel):
    column: str
    part: str | None = Field(description="The date part, list item or code part. Each has its own entry.")
    type: Literal["number", "category"]
    status: DriftStatus
    psi: float | None = Field(description="The population stability index over the bins, missing and unseen.")
    missing: RowFractions
    unseen: RowFractions = Field(
        description="Unseen categories, or numbers outside the training range. `training` is the expected fraction."
    )
    bins: list[DriftBin] = Field(description="With `missing` and `unseen`, each distribution sums to 1.")


class DriftReport(BaseModel):
    model_id: str
    hours: int
    rows: int = Field(description="The number of rows predicted in the time window.")
    status: DriftStatus = Field(description="The status of the column with the most drift.")
    columns: list[ColumnDrift] = Field(description="In descending order of drift.")
