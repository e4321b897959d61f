"""Inference of the task from the target column's profile: its type, its name and the distribution of its values."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...arrays import FloatArray
from ...errors import WarningDetail
from ..names import quote_value, split_words
from ..parsing.categories import Label
from ..profile import HISTOGRAM_BINS, HISTOGRAM_ROWS, ColumnProfile

Task = Literal["classification", "regression"]

_CLASS_WORDS = {
    *("activity", "category", "categories", "class", "classes", "classification", "cluster", "code", "color", "colour"),
    *("cultivar", "diagnosis", "digit", "genre", "group", "id", "kind", "label", "letter", "segment", "species"),
    *("state", "status", "topic", "type", "variety", "klasse", "typ", "clase", "classe", "tipo"),
}
_QUANTITY_WORDS = {
    *("age", "amount", "cnt", "cost", "count", "demand", "depth", "distance", "duration", "fee", "frequency", "height"),
    *("income", "length", "price", "qty", "quality", "quantity", "rate", "rating", "revenue", "salary", "score"),
    *("size", "sold", "speed", "sum", "temperature", "time", "total", "volume", "weight", "width", "children"),
    *("anzahl", "menge", "preis", "precio", "prix"),
}
_COUNT_PREFIXES = {"n", "nb", "no", "num", "number", "count", "total"}
_MAX_NAMED_CLASSES = 200
_MIN_ROWS_PER_CLASS = 3
_MAX_TAIL_FRACTION = 0.02
_MAX_EXPECTED_ROWS_ABOVE_MAXIMUM = 6
_MIN_ANTIMODE_Z_SCORE = 3


class InferredTask(NamedTuple):
    task: Task
    warnings: list[WarningDetail]  # one if the values allow both tasks


def infer_task(target: ColumnProfile, labels: Sequence[Label] | None, row_count: int) -> InferredTask:
    """Return the default task. `labels` are the target's distinct values, and `row_count` excludes missing ones."""
    if target.type != "number" or target.distinct == 2:
        return InferredTask("classification", [])
    if not labels or any(float(label) % 1 for label in labels) or row_count < _MIN_ROWS_PER_CLASS * len(labels):
        return InferredTask("regression", [])
    named_task = _infer_task_from_name(target.name)
    if len(labels) > (_MAX_NAMED_CLASSES if named_task == "classification" else HISTOGRAM_BINS):
        return InferredTask("regression", [])
    task = named_task or ("classification" if _has_class_distribution(target, row_count) else "regression")
    meaning = "class codes" if task == "classification" else "amounts"
    other_task = "regression" if task == "classification" else "classification"
    message = (
        f"{quote_value(target.name)} has {len(labels)} distinct integers from {target.min} to {target.max}. By its "
        f"{'name' if named_task else 'distribution'} they are {meaning}, so the task is {task}. "
        f"To override this, set `task` to {other_task}."
    )
    return InferredTask(task, [WarningDetail("task_inferred", message, target.name)])


def _infer_task_from_name(name: str) -> Task | None:
    """Return the task that the last known word implies: classification for `price_class`, not for `class_size`."""
    words = split_words(name)
    if len(words) > 1 and words[0] in _COUNT_PREFIXES:
        return "regression"
    for word in reversed(words):
        if {word, word.removesuffix("s")} & _CLASS_WORDS:
            return "classification"
        is_plural = len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is", "targets", "values"))
        if word in _QUANTITY_WORDS or (is_plural and word == words[-1]):
            return "regression"
    return None


def _has_class_distribution(target: ColumnProfile, row_count: int) -> bool:
    """Return whether the values are small integers without the single mode and thin upper tail of a count."""
    minimum, maximum = float(target.min or 0), float(target.max or 0)
    if not -1 <= minimum < HISTOGRAM_BINS / 2 or maximum - minimum >= HISTOGRAM_BINS:
        return False
    counts = np.array(target.histogram) * min(row_count, HISTOGRAM_ROWS)  # one bin for each integer in this range
    if len(counts) < 2:
        return False
    may_be_zero_inflated = minimum == 0 and len(counts) > 4
    return _is_multimodal(counts[1:] if may_be_zero_inflated else counts) or not _has_thin_tail(counts)


def _is_multimodal(counts: FloatArray) -> bool:
    """Return whether some value is rarer than one on each side of it, by more than Poisson sampling error."""
    lower_peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((lower_peaks - counts > _MIN_ANTIMODE_Z_SCORE * np.sqrt(lower_peaks + counts)).any())


def _has_thin_tail(counts: FloatArray) -> bool:
    """Return whether the maximum is rare, or a geometric decay explains why no row has the next integer."""
    if counts[-1] <= _MAX_TAIL_FRACTION * counts.sum():
        return True
    is_decaying = counts[-1] <= counts.max() / 3
    return bool(is_decaying and counts[-1] ** 2 <= _MAX_EXPECTED_ROWS_ABOVE_MAXIMUM * max(counts[-2], 1))
