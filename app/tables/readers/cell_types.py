"""Classification of single cells, for the heuristics that locate a table's header, totals and notes."""

import re
from typing import Literal

from ..parsing.dates import parse_datetime
from ..parsing.missing import is_missing
from ..parsing.numbers import is_alphabetic_unit, parse_number

type Row = list[str]
type CellType = Literal["missing", "number", "date", "text"]

TOTAL_LABEL = re.compile(
    r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|summa|suma|somme|gesamt(summe|ergebnis)?|insgesamt|razem|итого"
    r"|всего|合計|合计|总计|average|mean)( (général|general|result|\d{4}|of .*|for .*|\(.*\)))? ?:?",
    re.IGNORECASE,
)


def classify_cell(cell: str) -> CellType:
    if is_missing(cell):
        return "missing"
    if (number := parse_number(cell)) and not is_alphabetic_unit(number.unit):
        return "number"
    return "date" if parse_datetime(cell) else "text"


def is_number_or_date(cell: str) -> bool:
    return classify_cell(cell) in ("number", "date")
