"""Aliases: movable labels, such as `production`, that point to one version of a model name."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ...db.blobs import MissingBlobError
from ...db.database import Database
from ...db.rows import AliasRow, ModelRow, serialize_columns
from ...errors import ConflictError, ErrorDetail, IncompatibleVersionError, InputError, NotFoundError
from ...json_types import Json
from . import refs
from .compatibility import ModelSignature, find_breaking_changes, load_signature

MAX_HISTORY_LENGTH = 100
MAX_ALIASES = 1000  # per model name
NO_VERSION = 0  # the version of an alias that does not exist
MAX_CHANGES_IN_MESSAGE = 10

type SignatureLoader = Callable[[str], ModelSignature]


def list_aliases(database: Database, *, name: str) -> Json:
    with database.begin_read() as session:
        model_ids = _get_model_ids(session, name)
        rows = session.scalars(select(AliasRow).where(AliasRow.name == name).order_by(AliasRow.alias))
        return {"items": [_serialize_alias(session, row, model_ids) for row in rows]}


def get_alias(database: Database, *, name: str, alias: str) -> Json:
    with database.begin_read() as session:
        return _serialize_alias(session, _get_alias_row(session, name, alias), _get_model_ids(session, name))


def set_alias(
    database: Database, *, name: str, alias: str, version: int, expected_version: int | None, force: bool
) -> Json:
    """Create or move an alias, idempotently. Moving it to an incompatible version requires `force`."""
    if not refs.ALIAS_PATTERN.fullmatch(alias) or alias == refs.LATEST_ALIAS:
        rule = "An alias starts with a letter and has up to 50 letters, digits, `_`, `-` and `.`"
        raise InputError(ErrorDetail(f"{rule}. `{refs.LATEST_ALIAS}` always means the newest version.", field="alias"))
    get_signature = cache(partial(load_signature, database))
    if not force:
        _preload_signatures(database, get_signature, f"{name}@{alias}", f"{name}@{version}")
    with database.begin_write() as session:
        refs.increment_revision(session)
        model_ids = _get_model_ids(session, name)
        if version not in model_ids:
            raise NotFoundError(f"There is no model {name}@{version}.")
        row = session.get(AliasRow, (name, alias))
        current = _check_expected_version(session, row, f"{name}@{alias}", expected_version)
        if row is None:
            if session.scalars(select(func.count()).where(AliasRow.name == name)).one() >= MAX_ALIASES:
                raise ConflictError(f"{name!r} has reached the limit of {MAX_ALIASES:,} aliases. Delete some first.")
            row = AliasRow(name=name, alias=alias, model_id=model_ids[version], version_history=[])
            session.add(row)
        elif version != current:
            if not force:
                _check_compatibility(get_signature, row, version, model_ids[version])
            row.model_id = model_ids[version]
            row.version_history = [current, *row.version_history][:MAX_HISTORY_LENGTH]
        session.flush()
        return _serialize_alias(session, row, model_ids)


def roll_back_alias(database: Database, *, name: str, alias: str, expected_version: int | None, force: bool) -> Json:
    """Undo the last move of an alias. Each further call undoes one more.

    Restoring the direct predecessor needs no `force`, so that a forced move can be reverted at once. A rollback that
    skips deleted versions is not the inverse of any move, and is checked like a new one.
    """
    with database.begin_write() as session:
        refs.increment_revision(session)
        row = _get_alias_row(session, name, alias)
        model_ids = _get_model_ids(session, name)
        current = _check_expected_version(session, row, f"{name}@{alias}", expected_version)
        if (previous := _find_previous_version(row, current, model_ids)) is None:
            raise ConflictError(f"{name}@{alias} has no other version in its history that still exists.")
        if not force and previous != row.version_history[0]:
            _check_compatibility(partial(load_signature, database), row, previous, model_ids[previous])
        row.model_id = model_ids[previous]
        row.version_history = row.version_history[row.version_history.index(previous) + 1 :]
        session.flush()
        return _serialize_alias(session, row, model_ids)


def delete_alias(database: Database, *, name: str, alias: str) -> None:
    with database.begin_write() as session:
        refs.increment_revision(session)
        session.delete(_get_alias_row(session, name, alias))


def _preload_signatures(database: Database, get_signature: SignatureLoader, *model_refs: str) -> None:
    """Fill the cache of `get_signature`, so that large model files are not loaded under the write lock."""
    with suppress(NotFoundError, MissingBlobError):  # a new alias needs no check; `set_alias` reports a missing version
        model_ids = {refs.resolve_ref(database, ref=ref) for ref in model_refs}
        if len(model_ids) > 1:
            for model_id in model_ids:
                get_signature(model_id)


def _check_compatibility(get_signature: SignatureLoader, row: AliasRow, version: int, model_id: str) -> None:
    if changes := find_breaking_changes(get_signature(row.model_id), get_signature(model_id)):
        sentences = [f"Version {version} is incompatible with the version that {row.name}@{row.alias} points to."]
        sentences += map(str, changes[:MAX_CHANGES_IN_MESSAGE])
        if len(changes) > MAX_CHANGES_IN_MESSAGE:
            sentences.append(f"There are {len(changes):,} changes in total.")
        raise IncompatibleVersionError(" ".join([*sentences, "Set `force` to move the alias anyway."]), changes)


def _get_model_ids(session: Session, name: str) -> dict[int, str]:
    """Map each version of `name` to its model id."""
    query = select(ModelRow.version, ModelRow.id).where(ModelRow.name == name)
    rows = session.execute(query).all() if refs.NAME_PATTERN.fullmatch(name) else []
    if not rows:
        raise NotFoundError(f"No model has the name {name[:120]!r}. Aliases belong to a name, not to an id or version.")
    return {version or NO_VERSION: model_id for version, model_id in rows}


def _get_alias_row(session: Session, name: str, alias: str) -> AliasRow:
    is_well_formed = refs.NAME_PATTERN.fullmatch(name) and refs.ALIAS_PATTERN.fullmatch(alias)
    if not is_well_formed or (row := session.get(AliasRow, (name, alias))) is None:
        raise NotFoundError(f"There is no alias {f'{name}@{alias}'[:160]!r}.")
    return row


def _get_current_version(session: Session, row: AliasRow | None) -> int:
    return (row and session.scalar(select(ModelRow.version).where(ModelRow.id == row.model_id))) or NO_VERSION


def _check_expected_version(session: Session, row: AliasRow | None, ref: str, expected: int | None) -> int:
    """Return the alias's current version, or raise `ConflictError` if `expected` is given and differs."""
    current = _get_current_version(session, row)
    if expected not in (None, current):
        state = f"points to version {current}" if current else "does not exist"
        raise ConflictError(f"{ref} {state}, but `expected_version` is {expected}. Nothing was changed.")
    return current


def _find_previous_version(row: AliasRow, current: int, model_ids: dict[int, str]) -> int | None:
    """Return the version that a rollback would restore, if any."""
    return next((version for version in row.version_history if version in model_ids and version != current), None)


def _serialize_alias(session: Session, row: AliasRow, model_ids: dict[int, str]) -> Json:
    current = _get_current_version(session, row)
    return {
        "ref": f"{row.name}@{row.alias}",
        **serialize_columns(row, "name", "alias", "model_id", "moved_at"),
        "version": current,
        "previous_version": _find_previous_version(row, current, model_ids),
    }
