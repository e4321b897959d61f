"""Response schemas for datasets."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from .. import tables
from ..errors import WarningDetail


class DatasetSummary(BaseModel):
    id: str
    name: str | None
    created_at: datetime
    rows: int
    n_columns: int
    size: int = Field(description="The size of the upload in bytes.")
    parent_id: str | None = Field(description="The dataset whose upload was reparsed to create this one.")


class Dataset(DatasetSummary):
    columns: list[tables.ColumnProfile]
    reading: tables.ReadOptions = Field(description="The effective read options, detected or specified.")
    warnings: list[WarningDetail]


class DatasetPreview(BaseModel):
    rows: list[dict[str, Any]]
    total: int
