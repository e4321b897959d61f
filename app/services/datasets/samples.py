"""Sample datasets from scikit-learn. Each is stored under a fixed id when a request first uses it."""

import contextlib
import csv
from collections.abc import Iterator, Sequence

import numpy as np

from ... import tables
from ...db.database import Database
from ...errors import ConflictError, NotFoundError
from ...temporary_files import create_temp_file
from . import datasets


def _load_iris_rows() -> Iterator[Sequence[object]]:
    from sklearn.datasets import load_iris  # deferred: the import takes a second

    iris = load_iris()
    yield "sepal_length", "sepal_width", "petal_length", "petal_width", "species"
    yield from ((*sizes, species) for sizes, species in zip(iris.data, iris.target_names[iris.target], strict=True))


def _load_diabetes_rows() -> Iterator[Sequence[object]]:
    from sklearn.datasets import load_diabetes

    yield "age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6", "progression"
    yield from np.column_stack(load_diabetes(return_X_y=True, scaled=False))


SAMPLE_LOADERS = {"iris": _load_iris_rows, "diabetes": _load_diabetes_rows}


def is_sample_missing(database: Database, *, dataset_id: str) -> bool:
    with contextlib.suppress(NotFoundError):
        datasets.get_dataset_summary(database, dataset_id=dataset_id)
        return False
    return True


def create_sample_dataset(database: Database, *, dataset_id: str) -> None:
    with create_temp_file() as path, contextlib.suppress(ConflictError):  # a concurrent request may create it
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(SAMPLE_LOADERS[dataset_id]())
        options = tables.ReadOptions()
        datasets.create_dataset(database, path=path, options=options, name=dataset_id, dataset_id=dataset_id)
