"""A job's evaluation options, and the choice of method. Importing this loads neither Numba nor scikit-learn."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ...ensembles.core.data import TrainingData
from ...ensembles.solvers.bag_design import has_unbiased_out_of_bag
from ...ensembles.specs import AutoSpec, BaseSpec, SearchSpec, Shape
from ...ensembles.specs.base import make_field_error
from ...ensembles.specs.fit_reuse import estimate_out_of_bag_fraction
from ...ensembles.specs.planning import walk_specs
from ...ensembles.specs.search import OUT_OF_BAG_WITH_TIMES_MESSAGE
from ...ensembles.specs.trees import OpenUnitFraction

EvaluationMethod = Literal["oob", "cv", "holdout", "nested", "none"]  # `nested` reuses the fit's internal splits

# A single holdout split is precise enough once the table has all of these.
_MIN_HOLDOUT_ROWS = 10_000
_MIN_HOLDOUT_GROUPS = 200
_MIN_HOLDOUT_MINORITY_ROWS = 500

# With these fold counts, a search's nested cross-validation costs less than repeating the search on five folds.
_NESTED_FOLD_COUNTS = range(3, 9)

# On a large table, the method `auto` scores a fit on a sample of the rows. The sample has at least all of these.
_MIN_SAMPLE_ROWS = 200_000
_MIN_SAMPLE_FRACTION = 0.25
_MIN_SAMPLE_ROWS_PER_CLASS = 5_000


def find_out_of_bag_search(spec: BaseSpec) -> str | None:
    """Return the path of the first search that scores out of bag, which a split by time rules out."""
    return next((path for path, child in walk_specs(spec) if isinstance(child, SearchSpec) and child.cv == "oob"), None)


class Evaluation(BaseModel):
    """How the model's metrics are measured. The model itself is always trained on all rows."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    method: Literal["auto", "oob", "cv", "holdout", "none"] = Field(
        "auto",
        description="`auto` scores out of bag where the model can, else by cross-validation on small tables and a "
        "holdout split on large ones. With no other field set, it also detects a `group` or `time` column. "
        "`none` gives no metrics.",
    )
    folds: int | None = Field(None, ge=2, le=100, description="For `cv`: the number of folds. Defaults to 5.")
    holdout: OpenUnitFraction | None = Field(
        None, description="For `holdout`: the fraction of rows in the test set. Defaults to 0.2."
    )
    group: str | None = Field(None, description="A column whose equal values stay on the same side of every split.")
    time: str | None = Field(None, description="A column of dates or numbers. Every split then tests on later rows.")

    @property
    def is_default(self) -> bool:
        """Whether every field has its default, so that detected group and time columns govern the splits."""
        return self == Evaluation()

    def check_spec(self, spec: BaseSpec, shape: Shape, path: str = "evaluation") -> None:
        """Raise `InputError` if these options conflict with each other or with the resolved `spec`."""
        if self.folds and self.holdout:
            raise make_field_error(path, "holdout", "Set `folds` or `holdout`, not both.")
        for field, method in (("folds", "cv"), ("holdout", "holdout")):
            if getattr(self, field) and self.method not in ("auto", method):
                raise make_field_error(path, field, f"`{field}` is for the method {method!r}, not {self.method!r}.")
        if self.method == "oob" and self.time is not None:
            message = "The method 'oob' ignores time order. With `time`, use 'cv' or 'holdout'."
            raise make_field_error(path, "method", message)
        if self.time is not None and (search_path := find_out_of_bag_search(spec)):
            raise make_field_error(search_path, "cv", OUT_OF_BAG_WITH_TIMES_MESSAGE)
        if self.method == "oob" and not estimate_out_of_bag_fraction(spec, shape.row_count):
            message = "Only a forest or bagging that samples rows supports the method 'oob'. Use 'cv' or 'holdout'."
            raise make_field_error(path, "method", message)

    def resolve_method(self, spec: BaseSpec, data: TrainingData) -> EvaluationMethod:
        """Return the requested method, or for `auto` the cheapest one that scores `spec` reliably on `data`."""
        if self.method != "auto":
            return self.method
        if self.folds or self.holdout:
            return "cv" if self.folds else "holdout"
        if isinstance(spec, AutoSpec):
            return "nested"
        group_count = len(data) if data.groups is None else len(np.unique(data.groups))
        allows_out_of_bag = data.times is None and (data.groups is None or group_count > 1)
        # An out-of-bag score represents the whole ensemble only if most rows have one.
        has_out_of_bag_rows = estimate_out_of_bag_fraction(spec, len(data)) >= 0.5
        if allows_out_of_bag and has_out_of_bag_rows and has_unbiased_out_of_bag(spec, data):
            return "oob"
        minority_count = len(data) - np.bincount(data.class_indices).max() if data.class_names else len(data)
        has_enough_rows = len(data) >= _MIN_HOLDOUT_ROWS and minority_count >= _MIN_HOLDOUT_MINORITY_ROWS
        if has_enough_rows and group_count >= _MIN_HOLDOUT_GROUPS:
            return "holdout"
        has_nested_folds = isinstance(spec, SearchSpec) and spec.cv in _NESTED_FOLD_COUNTS and data.times is None
        return "nested" if has_nested_folds and group_count >= _NESTED_FOLD_COUNTS.start else "cv"

    def get_training_fraction(self, data: TrainingData) -> float:
        """Return the fraction of a holdout split's training rows, `data`, to fit on. It is 1 for an explicit method."""
        if self.method != "auto" or self.holdout:
            return 1.0
        class_sizes = np.bincount(data.class_indices, minlength=data.output_count) if data.class_names else [len(data)]
        class_fraction = _MIN_SAMPLE_ROWS_PER_CLASS / max(1, int(min(class_sizes)))
        fraction = max(_MIN_SAMPLE_FRACTION, _MIN_SAMPLE_ROWS / len(data), class_fraction)
        return fraction if fraction <= 0.5 else 1.0
