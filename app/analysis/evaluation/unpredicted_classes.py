"""The warning for a classifier that never predicts a class of the scored rows."""

from collections.abc import Sequence

import numpy as np

from ...errors import WarningDetail
from .held_out import HeldOutPredictions

CLASS_NEVER_PREDICTED = "class_never_predicted"
_MAX_LISTED_CLASSES = 10


def make_unpredicted_class_warnings(
    held_out: HeldOutPredictions | None, class_names: Sequence[str]
) -> list[WarningDetail]:
    """Return one warning if a class has rows in `held_out` and is predicted for no row, else an empty list."""
    if held_out is None or not held_out.class_count:
        return []
    row_counts = np.bincount(held_out.labels, minlength=held_out.class_count)
    prediction_counts = np.bincount(held_out.predicted_classes, minlength=held_out.class_count)
    indices = np.flatnonzero((row_counts > 0) & (prediction_counts == 0))
    if not len(indices):
        return []
    names = ", ".join(repr(class_names[index][:100]) for index in indices[:_MAX_LISTED_CLASSES])
    if len(indices) > _MAX_LISTED_CLASSES:
        names += f" and {len(indices) - _MAX_LISTED_CLASSES:,} more"
    subject = f"class {names}, which has" if len(indices) == 1 else f"classes {names}, which have"
    remedy = "Choose a `threshold`, or train" if held_out.class_count == 2 else "Train"
    message = (
        f"The model never predicts the {subject} {row_counts[indices].sum():,} of the {len(held_out):,} scored rows. "
        f"{remedy} with `class_weight` or row weights."
    )
    return [WarningDetail(CLASS_NEVER_PREDICTED, message)]
