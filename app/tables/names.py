"""Deduplication and matching of column names, and formatting of names and values for messages."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from ..errors import ErrorDetail, InputError
from .parsing.categories import fold_text, normalize_text

ID_WORDS = {"id", "uid", "uuid", "guid", "key", "pk", "index", "idx", "no", "nr", "num", "number", "row", "rownames"}
_COMPOUND_ID = re.compile(
    r"(account|client|cust|customer|emp|employee|item|member|order|passenger|patient|product|record|row|user)id"
)


def normalize_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case or whitespace."""
    return fold_text(normalize_text(name))


def make_unique_names(header: Sequence[str]) -> list[str]:
    """Rename empty names to `column_3` and duplicates to `price_2`. A name that occurs once is never changed."""
    original_names = [normalize_text(name) for name in header]
    reserved_names = set(original_names)
    suffixes: dict[str, int] = {}
    names: dict[str, None] = {}
    for number, original_name in enumerate(original_names, 1):
        name = stem = original_name or f"column_{number}"
        while name in names or (name != original_name and name in reserved_names):
            suffixes[stem] = suffixes.get(stem, 1) + 1
            name = f"{stem}_{suffixes[stem]}"
        names[name] = None
    return list(names)


def split_words(name: str) -> list[str]:
    """Return the lowercase words of a name in snake case or camel case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_id_name(name: str) -> bool:
    words = split_words(name)
    if not words:
        return name in ("#", "№")
    if words[0] in ("id", "unnamed") or words == ["index", "level"]:  # the last two are pandas' names for its index
        return True
    return words[-1] in ID_WORDS or _COMPOUND_ID.fullmatch(words[-1]) is not None


def match_names(
    names: Iterable[str], candidates: Collection[str], reserved_names: Collection[str] = ()
) -> dict[str, list[str]]:
    """Map each name to its exact match in `candidates`, or else to those that differ only in case or whitespace.

    A candidate in `reserved_names` belongs to another column, so it can only match exactly.
    """
    by_key: dict[str, list[str]] = {}
    for candidate in candidates:
        if candidate not in reserved_names:
            by_key.setdefault(normalize_name(candidate), []).append(candidate)
    return {name: [name] if name in candidates else by_key.get(normalize_name(name), []) for name in names}


def find_columns(requested_names: Collection[str], column_names: Sequence[str], field: str) -> list[str]:
    """Return the column name that matches each requested name, or raise an `InputError` for `field`."""
    matches = match_names(requested_names, dict.fromkeys(column_names)) if requested_names else {}
    errors = []
    for name in [name for name in requested_names if len(matches[name]) != 1][:10]:
        similar = find_close_match(name, column_names)
        hint = (
            f"Did you mean {quote_value(similar)}?" if similar else f"The columns are {format_list(column_names, 20)}."
        )
        errors.append(ErrorDetail(f"There is no column {quote_value(name)}. {hint}", field=field, column=name))
    if errors:
        raise InputError(*errors)
    return [matches[name][0] for name in requested_names]


def find_close_match(name: str, candidates: Iterable[str]) -> str | None:
    by_key = {normalize_name(candidate)[:100]: candidate for candidate in candidates}
    close_keys = difflib.get_close_matches(normalize_name(name)[:100], by_key, n=1)
    return by_key[close_keys[0]] if close_keys else None


def truncate_text(value: object) -> str:
    """Return `value` as text of at most 80 characters, with unpaired surrogates replaced."""
    text = str(value)
    return (text if len(text) <= 80 else text[:77] + "...").encode(errors="replace").decode()


def quote_value(value: object) -> str:
    return f"'{truncate_text(value)}'"


def format_list(values: Collection[object], max_count: int = 5) -> str:
    """Return text such as `'a', 'b' and 3 more`."""
    text = ", ".join(quote_value(value) for value in islice(values, max_count))
    return text if len(values) <= max_count else f"{text} and {len(values) - max_count:,} more"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
