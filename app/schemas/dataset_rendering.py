"""Serialization of a dataset in a pool process. With thousands of columns, it would block the event loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..db.database import Database
from ..json_types import Json
from .datasets import Dataset


class RenderedDataset(NamedTuple):
    id: str
    content: bytes


def render_dataset(database: Database, *, load_dataset: Callable[..., Json], **arguments: Any) -> RenderedDataset:
    """Return the response body for the dataset that `load_dataset(database, **arguments)` returns."""
    dataset = Dataset.model_validate(load_dataset(database, **arguments))
    return RenderedDataset(dataset.id, dataset.model_dump_json(by_alias=True).encode())
