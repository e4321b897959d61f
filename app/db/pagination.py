"""Limit and offset pagination of table rows."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import func, select

from ..json_types import Json
from .database import Database
from .rows import DatasetRow, JobRow, KeyRow, ModelRow, WorkerRow


@dataclass(frozen=True)
class Pagination:
    limit: int
    offset: int


def fetch_page[Row: (DatasetRow, JobRow, KeyRow, ModelRow, WorkerRow)](
    database: Database,
    table: type[Row],
    serialize_row: Callable[[Row], Json],
    pagination: Pagination,
    **filters: str | None,
) -> Json:
    """Return one page of `table`, newest first. `filters` are equality conditions on columns; None is ignored."""
    conditions = [getattr(table, column) == value for column, value in filters.items() if value is not None]
    query = select(table).where(*conditions).order_by(table.created_at.desc(), table.id)
    with database.begin_read() as session:
        items = [serialize_row(row) for row in session.scalars(query.limit(pagination.limit).offset(pagination.offset))]
        total = session.scalar(select(func.count()).select_from(table).where(*conditions))
    return {"items": items, "total": total, "limit": pagination.limit, "offset": pagination.offset}
