"""Selection of the positive class of a binary target."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...errors import ErrorDetail, InputError
from ..parsing.categories import BOOLEAN_LITERALS, Label
from .class_labels import find_label_index, make_label_key

_TRUE_LABELS = {"1", "+1", "yes", "y", "t", "on", "positive", "pos", "ja", "j", "oui", "si", "sí", "sì", "sim"}
_FALSE_LABELS = {"0", "-1", "no", "n", "f", "off", "negative", "neg", "nein", "nee", "non", "não", "nao"}
_BOOLEAN_LABELS = BOOLEAN_LITERALS | dict.fromkeys(_TRUE_LABELS, True) | dict.fromkeys(_FALSE_LABELS, False)


def choose_positive_index(classes: Sequence[Label], class_indices: Array, positive_class: Label | None = None) -> int:
    """Return the index of `positive_class`, else of the true label of a boolean-like pair, else of the rarer class.

    `class_indices` has one entry for each row. A tie, or a target that is not binary, gives 1.
    """
    if positive_class is not None:
        return _find_positive_index(classes, positive_class)
    if len(classes) != 2:
        return 1
    truth_values = [_BOOLEAN_LABELS.get(make_label_key(label)) for label in classes]
    if set(truth_values) == {True, False}:
        return truth_values.index(True)
    return int(2 * np.count_nonzero(class_indices) <= len(class_indices))


def _find_positive_index(classes: Sequence[Label], positive_class: Label) -> int:
    """Return the index of `positive_class` among two classes. Case is ignored unless it distinguishes them."""
    if len(classes) != 2:
        actual = f"has {len(classes):,} classes" if classes else "is a regression target"
        message = f"`positive_class` needs two classes, and the target {actual}."
        raise InputError(ErrorDetail(message, field="positive_class"))
    return find_label_index(classes, positive_class, "positive_class")
