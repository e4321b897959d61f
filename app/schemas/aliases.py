"""Request and response schemas for aliases."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

_VERSION_LIMIT = 10**15


class AliasRollbackRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    expected_version: int | None = Field(
        None,
        ge=0,
        lt=_VERSION_LIMIT,
        description="Fail with 409 unless the alias points to this version. 0 requires that it does not exist.",
    )
    force: bool = Field(
        False,
        description="Move the alias even to an incompatible version: one with another task, target, classes, positive "
        "class or input type, or with a newly required input column. Otherwise that is a 409 that lists the changes.",
    )


class AliasUpdateRequest(AliasRollbackRequest):
    version: int = Field(ge=1, lt=_VERSION_LIMIT, description="The model version to point to.")


class Alias(BaseModel):
    ref: str = Field(description="The model reference, such as `churn@production`.")
    name: str
    alias: str
    version: int
    model_id: str
    previous_version: int | None = Field(description="The version that a rollback would restore.")
    moved_at: datetime


class AliasList(BaseModel):
    items: list[Alias]
