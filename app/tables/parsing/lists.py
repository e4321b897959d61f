"""Splitting of one cell into the items of a list or the parts of a compound code."""

import re

import orjson

from .missing import is_missing

LIST_SEPARATORS = ";|\n,"  # in order of precedence: the items of `a, b; c` are `a, b` and `c`

_CLOSING_BRACKETS = {"[": "]", "{": "}", "(": ")"}
_QUOTED_ITEM = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_BRACKETED_ITEM = re.compile(rf"({_QUOTED_ITEM})|([^\s,;|][^,;|]*+)", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"\bnp\.\w++\(([^()]*+)\)")  # how Python prints a NumPy scalar in a list
_NUMPY_VECTOR = re.compile(r"[-+.\d\s]++(?:e[-+][-+.\d\s]++)*+")  # NumPy prints arrays without commas
_NULL_LITERALS = frozenset(("null", "NULL", "None", "nan", "NaN"))
_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)(?:e-[0-9]+|e\+?[0-7]?[0-9])?")


def split_cell(text: str, separators: str) -> list[str]:
    """Return the trimmed items of a bracketed list, or else split `text` at each character of `separators`.

    Empty items are kept. A missing-value marker such as `N/A` is one item.
    """
    text = text.strip()
    if (items := parse_bracketed_list(text)) is not None:
        return items
    if not separators or is_missing(text):
        return [text]
    if "(" in text:  # `Food (fruit, nuts), Drinks` has two items
        items = re.findall(rf"(?:\([^()]*+\)|[^{re.escape(separators)}])++", text)
    else:
        for separator in separators[1:]:
            text = text.replace(separator, separators[0])
        items = text.split(separators[0])
    return [item.strip() for item in items]


def parse_bracketed_list(text: str) -> list[str] | None:
    """Return the items of a flat list as JSON, Python, NumPy or Postgres writes it, or None for any other text."""
    if len(text) < 2 or _CLOSING_BRACKETS.get(text[0]) != text[-1]:
        return None
    content = _NUMPY_SCALAR.sub(r"\1", text[1:-1]) if "np." in text else text[1:-1]
    if _NUMPY_VECTOR.fullmatch(content):
        return content.split()
    items = []
    for quoted_item, bare_item in _BRACKETED_ITEM.findall(content):
        if quoted_item:
            items.append(_unquote(quoted_item).strip())
        elif bare_item[0] in "[{:" or text[0] in bare_item:  # a nested list, an object, or `(a) and (b)`
            return None
        else:
            item = bare_item.rstrip()
            items.append("" if item in _NULL_LITERALS else item)
    return items


def parse_numeric_part(text: str) -> float | None:
    """Return the value of a number with a decimal point and no unit, or else None. It is within `MAX_MAGNITUDE`."""
    return float(text) if _PLAIN_NUMBER.fullmatch(text) else None


def _unquote(literal: str) -> str:
    """Return the value of a JSON or Python string literal. If JSON lacks one of its escapes, all are kept as text."""
    content = literal[1:-1]
    if "\\" not in content:
        return content
    if literal[0] == "'":
        content = content.replace("\\'", "'").replace('"', '\\"')
    try:
        return str(orjson.loads(f'"{content}"'))
    except orjson.JSONDecodeError:
        return literal[1:-1]
