"""Resolution of a `ref`: a model id, a name (its newest version), `name@3` or `name@alias`."""

import re
from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from ...db.database import Database
from ...db.rows import AliasRow, ModelRow, RevisionRow
from ...errors import NotFoundError

NAME_PATTERN = re.compile(r"\w[\w.-]{0,99}")
MODEL_ID_PATTERN = re.compile(r"model_[0-9a-f]{16}")
ALIAS_PATTERN = re.compile(r"[^\W\d_][\w.-]{0,49}")
LATEST_ALIAS = "latest"
MAX_HINT_ALIASES = 20
_NAMED_REF_PATTERN = re.compile(rf"({NAME_PATTERN.pattern})(?:@([0-9]{{1,15}})|@({ALIAS_PATTERN.pattern}))?")


def _validate_name(name: str) -> str:
    if "@" in name:
        raise ValueError("must be the name alone, without `@version` or `@alias`")
    if not NAME_PATTERN.fullmatch(name) or MODEL_ID_PATTERN.fullmatch(name):
        raise ValueError(
            "must have up to 100 letters, digits, `_`, `-` and `.`, must not start with `-` or `.`, "
            "and must not have the form of a model id"
        )
    return name


ModelName = Annotated[str, AfterValidator(_validate_name)]


def get_model_row(session: Session, ref: str) -> ModelRow:
    if (row := _find_model_row(session, ref)) is None:
        raise NotFoundError(f"There is no model {ref[:160]!r}. {_make_not_found_hint(session, ref)}")
    return row


def resolve_ref(database: Database, *, ref: str) -> str:
    """Return the id of the model that `ref` refers to."""
    with database.begin_read() as session:
        return get_model_row(session, ref).id


def resolve_refs(database: Database, *, refs: Collection[str]) -> dict[str, str]:
    """Map each ref to its model id, omitting the refs that no longer resolve."""
    with database.begin_read() as session:
        model_ids = set(session.scalars(select(ModelRow.id)))  # most refs are ids, which this query resolves
        ids_by_ref = {ref: row.id for ref in refs if ref not in model_ids and (row := _find_model_row(session, ref))}
    return ids_by_ref | {ref: ref for ref in refs if ref in model_ids}


def get_revision(database: Database) -> int:
    with database.begin_read() as session:
        return session.scalars(select(RevisionRow.number)).one()


def increment_revision(session: Session) -> None:
    """Invalidate the ref and key caches of all API processes. The row lock also serializes such changes."""
    session.execute(update(RevisionRow).values(number=RevisionRow.number + 1))


def lock_revision(session: Session) -> None:
    """Block job submissions, alias changes and deletions of models or datasets until this transaction ends."""
    session.execute(select(RevisionRow.id).with_for_update())


def _find_model_row(session: Session, ref: str) -> ModelRow | None:
    if MODEL_ID_PATTERN.fullmatch(ref):
        return session.get(ModelRow, ref)
    if not (match := _NAMED_REF_PATTERN.fullmatch(ref)):
        return None
    name, version, alias = match.groups()
    if alias not in (None, LATEST_ALIAS):
        return session.scalar(select(ModelRow).join(AliasRow).where(AliasRow.name == name, AliasRow.alias == alias))
    versions = select(ModelRow).where(ModelRow.name == name).order_by(ModelRow.version.desc()).limit(1)
    return session.scalar(versions if version is None else versions.where(ModelRow.version == int(version)))


def _make_not_found_hint(session: Session, ref: str) -> str:
    name = ref.partition("@")[0]
    if ref.startswith("job_"):
        return "That is a job id. Once the job has succeeded, use its `model_id`."
    newest = _find_model_row(session, name) if NAME_PATTERN.fullmatch(name) else None
    if newest and newest.name == name:
        aliases = select(AliasRow.alias).where(AliasRow.name == name).order_by(AliasRow.alias).limit(MAX_HINT_ALIASES)
        alias_list = ", ".join(session.scalars(aliases)) or "none"
        return f"The newest version of {name!r} is {newest.version}, and its aliases are: {alias_list}."
    return "A ref is a model id, a name, name@version or name@alias. A name exists once its job has succeeded."
