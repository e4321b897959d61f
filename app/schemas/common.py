"""Schemas that several routers use."""

from http import HTTPStatus
from typing import Any, Literal

from pydantic import BaseModel, Field

from ..errors import ErrorDetail
from ..tables import Label as Label

Cell = Label | None
Task = Literal["classification", "regression"]


class Page[Item](BaseModel):
    items: list[Item]
    total: int
    limit: int
    offset: int


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    failing_tasks: list[str] | None = Field(
        None, description="In a readiness response, any maintenance tasks that failed and are being restarted."
    )


class Problem(BaseModel):
    """An error in the RFC 9457 problem details format."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[ErrorDetail] = Field(description="Up to 100 invalid fields or cells, each with its location.")


def describe_problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return a route's `responses` for the error `statuses`. `build_openapi_document` sets their media type."""
    return {status: {"model": Problem, "description": HTTPStatus(status).phrase} for status in statuses}
