"""Response schemas for API keys."""

from datetime import datetime

from pydantic import BaseModel, Field

from ..errors import WarningDetail
from ..services.auth.keys import Scope


class Key(BaseModel):
    id: str
    hint: str = Field(description="The first characters of the secret.")
    name: str | None
    scope: Scope
    model: str | None
    rate_limit: int | None
    created_at: datetime
    revoked_at: datetime | None


class CreatedKey(Key):
    key: str = Field(description="The secret. No other response contains it.")
    warnings: list[WarningDetail]
