"""Lookup of a class by a label in a request."""

from collections.abc import Sequence

from ...errors import ErrorDetail, InputError
from ..names import format_list, quote_value
from ..parsing.categories import Label, format_label, make_category_key


def find_label_index(classes: Sequence[Label], label: Label, field: str) -> int:
    """Return the index of `label` in `classes`, or raise an `InputError` that names `field`.

    Labels are compared as text, because a query has no other type. Case is ignored unless it distinguishes two classes.
    """
    if not classes:
        raise InputError(ErrorDetail("This is a regression model, so it has no classes.", field=field))
    for make_key in (format_label, make_label_key):
        keys = [make_key(candidate) for candidate in classes]
        if keys.count(make_key(label)) == 1:
            return keys.index(make_key(label))
    message = f"{quote_value(format_label(label))} is not a class of the target, which has {format_list(classes)}."
    raise InputError(ErrorDetail(message, field=field))


def make_label_key(label: Label) -> str:
    """Return the label's text, normalized in case and spacing."""
    return make_category_key(format_label(label), keep_case=False)
