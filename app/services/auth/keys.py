"""Stored API keys. Only a digest is stored, so a key is shown once, at creation."""

import hashlib
import re
import secrets
from dataclasses import asdict
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import func, select

from ...db.database import Database
from ...db.pagination import Pagination, fetch_page
from ...db.rows import KeyRow, Now, generate_id, serialize_columns
from ...errors import NotFoundError, WarningDetail
from ...json_types import Json
from ..registry import refs

Scope = Literal["metrics", "predict", "train", "admin"]
IMPLIED_SCOPES: dict[str, set[Scope]] = {
    "metrics": {"metrics"},
    "predict": {"predict"},
    "train": {"metrics", "predict", "train"},
    "admin": {"metrics", "predict", "train", "admin"},
}
KEY_PREFIX = "ens_"
KEY_PATTERN = re.compile(KEY_PREFIX + "[0-9a-f]{48}")
KEY_ID_PATTERN = re.compile("key_[0-9a-f]{16}")


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    scope: Scope
    name: str | None = Field(None, max_length=100, pattern=r"^[^\x00-\x1f\x7f]*$", description="A display name.")
    model: refs.ModelName | None = Field(None, description="Restricts a predict key to this model name.")
    rate_limit: int | None = Field(None, ge=1, le=10**9, description="Requests per minute, across all API processes.")

    @model_validator(mode="after")
    def _check_model_scope(self) -> Self:
        if self.model is not None and self.scope != "predict":
            raise ValueError(f"`model` requires the scope `predict`, but `scope` is {self.scope!r}")
        return self


def hash_key(key: bytes) -> bytes:
    """Return the SHA-256 digest. A key has 192 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(key).digest()


def create_key(database: Database, *, request: KeyRequest, has_admin_key: bool) -> Json:
    """Store a new key and return it with its secret. `has_admin_key` is whether `ENSEMBLERY_API_KEY` is set."""
    key = KEY_PREFIX + secrets.token_hex(24)
    row = KeyRow(
        id=generate_id("key"), digest=hash_key(key.encode()), masked_key=f"{key[:8]}...", **request.model_dump()
    )
    with database.begin_write() as session:
        refs.increment_revision(session)
        session.add(row)
        admin_count = session.scalar(select(func.count()).where(KeyRow.scope == "admin", KeyRow.revoked_at.is_(None)))
        message = "All requests now require a key, and no admin key is stored. Run: ensemblery keys create admin"
        warnings = [] if admin_count or has_admin_key else [asdict(WarningDetail("no_admin_key", message))]
        return _serialize_key(row) | {"key": key, "warnings": warnings}


def list_keys(database: Database, *, pagination: Pagination) -> Json:
    return fetch_page(database, KeyRow, _serialize_key, pagination)


def revoke_key(database: Database, *, key_id: str) -> Json:
    with database.begin_write() as session:
        refs.increment_revision(session)
        if not KEY_ID_PATTERN.fullmatch(key_id) or (row := session.get(KeyRow, key_id)) is None:
            # Do not echo `key_id`: the caller may have passed the secret by mistake.
            raise NotFoundError("There is no key with this id. List the keys to see their ids.")
        row.revoked_at = row.revoked_at or session.scalar(select(Now()))
        return _serialize_key(row)


def has_any_key(database: Database) -> bool:
    with database.begin_read() as session:
        return session.scalar(select(KeyRow.id).limit(1)) is not None


def _serialize_key(row: KeyRow) -> Json:
    return serialize_columns(row, "id", "hint", "created_at", "revoked_at", *KeyRequest.model_fields)
