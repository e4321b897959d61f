"""Missing-value markers of number and date columns. In a category column, only an empty cell is missing."""

import re

_MARKERS = "na n/a n.a. n.a nan -nan nat null (null) none nil <na> \\n ? . .. - -- --- \u2013 \u2014 0000-00-00"
_SPREADSHEET_ERRORS = (
    "#n/a #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #error! #nv #wert! #bezug! #zahl! #valeur! #n/d"
)
_ALL_MARKERS = frozenset(["", "#n/a n/a", "0000-00-00 00:00:00", *_MARKERS.split(), *_SPREADSHEET_ERRORS.split()])
STRINGIFIED_MISSING = ("nan", "NaN", "None", "<NA>", "NaT")  # `str` of Python's, NumPy's and pandas' missing values
_ERROR_PATTERN = re.compile(r"#{3,}|err:[0-9]{3}")  # a cell too narrow for its value, and LibreOffice's errors


def is_missing(text: str) -> bool:
    text = text.strip().lower()
    return text in _ALL_MARKERS or _ERROR_PATTERN.fullmatch(text) is not None
