"""Expansions: stored rules that turn one category column into several features. Field names are model file keys.

An expansion lists its features, and makes a `CellExpander` that computes all of them from one cell. Nothing else
depends on the kind of expansion: importances and explanations sum a column's features.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from ...arrays import Array, FloatArray
from ..detection.cell_structure import MAX_CODE_PARTS
from ..parsing.categories import Label, format_cell
from ..parsing.lists import LIST_SEPARATORS, parse_numeric_part, split_cell
from ..parsing.missing import is_missing
from .cell_parsers import CategoryParser, IssueCollector

MAX_ITEM_FEATURES = 128

type CellExpander = Callable[[Any, IssueCollector], list[float]]
type ParserFactory = Callable[[Sequence[Label]], CategoryParser]  # from categories to a parser for the column

_ANY_LIST_SEPARATOR = re.compile(f"[{LIST_SEPARATORS}]")


class Feature(NamedTuple):
    """One feature of an input column."""

    part: str  # its name within the column; empty if it is the column's own value
    kind: str  # "number" or "time" if values outside the training range are reported
    levels: Sequence[Label] = ()  # empty unless it is categorical


class ListExpansion(BaseModel):
    """The number of items in a list, and an indicator for each frequent item. The column's `levels` are all items.

    If some items have no indicator, a last, categorical feature holds the list's rarest item.
    """

    model_config = ConfigDict(extra="forbid")

    kind: Literal["list"]
    separator: str = Field(pattern=r"^[;|\n,/]?$")  # empty if training had lists in brackets
    indicator_count: int = Field(ge=0, le=MAX_ITEM_FEATURES)  # the first levels, which are the most frequent

    def get_features(self, levels: Sequence[Label]) -> list[Feature]:
        indicators = [Feature(f"has {item}", "indicator") for item in levels[: self.indicator_count]]
        rarest_item = [Feature("rarest item", "category", levels)] if len(levels) > self.indicator_count else []
        return [Feature("item count", "count"), *indicators, *rarest_item]

    def get_typical_cells(self, levels: Sequence[Label]) -> Sequence[Label]:
        """Return valid cells to compare predictions for, the most frequent first."""
        return levels

    def is_consistent(self, levels: Sequence[Label]) -> bool:
        return self.indicator_count <= len(levels) and all(isinstance(item, str) and item for item in levels)

    def make_expander(self, levels: Sequence[Label], make_parser: ParserFactory) -> CellExpander:
        parser = make_parser(levels)
        known_items = frozenset(levels)
        unseen_code = len(levels)

        def parse_item(item: str, issues: IssueCollector) -> Sequence[float]:
            """Return the item's code, or several codes if it is known items with another separator than training's."""
            if item not in known_items and len(pieces := _ANY_LIST_SEPARATOR.split(item)) > 1:
                ignored_issues = IssueCollector()
                if parser.parse_cell(item, ignored_issues) == unseen_code:
                    codes = [parser.parse_cell(piece, ignored_issues) for piece in pieces if piece.strip()]
                    if any(code < unseen_code for code in codes):
                        return [parser.parse_cell(piece, issues) for piece in pieces if piece.strip()]
            return (parser.parse_cell(item, issues),)

        def expand_cell(cell: Any, issues: IssueCollector) -> list[float]:
            features = [0.0] * (1 + self.indicator_count)
            if type(cell) is str and cell in known_items:
                items = [cell]
            else:
                items = _split_request_cell(cell, self.separator, parser, issues)
            codes = {code for item in items if item for code in parse_item(item, issues)}
            known_codes = [int(code) for code in codes if code < unseen_code]
            features[0] = len(known_codes)
            for code in known_codes:
                if code < self.indicator_count:
                    features[1 + code] = 1.0
            if len(levels) > self.indicator_count:
                features.append(max(known_codes, default=unseen_code if unseen_code in codes else math.nan))
            # Without brackets, a file cannot tell an empty list from a missing value.
            if (items or self.separator) and all(map(math.isnan, codes)):
                features[0] = parser.parse_cell(None, issues)
            return features

        return expand_cell


class CodePart(BaseModel):
    model_config = ConfigDict(extra="forbid")

    index: int = Field(ge=0)
    levels: list[str] = []  # empty for a number


class CodeExpansion(BaseModel):
    """A feature for each part of a compound code, and one for the whole code if the column has `levels`."""

    model_config = ConfigDict(extra="forbid")

    kind: Literal["code"]
    separators: str = Field(pattern=r"^[-/|;_.,]{1,3}$")
    part_count: int = Field(ge=2, le=MAX_CODE_PARTS)
    parts: list[CodePart] = Field(min_length=1, max_length=MAX_CODE_PARTS)
    examples: list[str] = Field(min_length=1)  # the most frequent codes

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        indices = [part.index for part in self.parts]
        if indices != sorted(set(indices)) or indices[-1] >= self.part_count:
            raise ValueError("the `index` of each part must be above the previous one, and below `part_count`")
        if any(len(set(part.levels)) < len(part.levels) for part in self.parts):
            raise ValueError("a part has duplicate `levels`")
        return self

    def get_features(self, levels: Sequence[Label]) -> list[Feature]:
        parts = [
            Feature(f"part {part.index + 1}", "category" if part.levels else "number", part.levels)
            for part in self.parts
        ]
        return [*parts, Feature("", "category", levels)] if levels else parts

    def get_typical_cells(self, levels: Sequence[Label]) -> Sequence[Label]:
        """Return valid cells to compare predictions for, the most frequent first."""
        return self.examples

    def is_consistent(self, levels: Sequence[Label]) -> bool:
        return all(isinstance(code, str) for code in levels)

    def make_expander(self, levels: Sequence[Label], make_parser: ParserFactory) -> CellExpander:
        code_parser = make_parser(levels)
        part_parsers = [(part.index, make_parser(part.levels) if part.levels else None) for part in self.parts]

        def report_other_format(text: str, issues: IssueCollector) -> None:
            code = code_parser.parse_cell(text, IssueCollector())
            if math.isnan(code):
                code_parser.parse_cell(None, issues)  # reports a missing value
            elif code == len(levels) and not (is_missing(text) and code_parser.had_missing):
                issues.add_warning("unseen_format", code_parser.name, text)

        def parse_parts(texts: list[str], issues: IssueCollector) -> list[float]:
            if len(texts) != self.part_count:
                report_other_format(self.separators[0].join(texts), issues)
                return [math.nan] * len(part_parsers)
            values = []
            for index, parser in part_parsers:
                text = texts[index]
                value = parser.parse_cell(text, issues) if parser and text else parse_numeric_part(text)
                if value is None and not is_missing(text):
                    report_other_format(self.separators[0].join(texts), issues)
                values.append(math.nan if value is None else value)
            return values

        def expand_cell(cell: Any, issues: IssueCollector) -> list[float]:
            texts = _split_request_cell(cell, self.separators, code_parser, issues)
            features = parse_parts(texts, issues)
            if levels:  # a new combination of known parts gets no warning
                features.append(code_parser.parse_cell(self.separators[0].join(texts), IssueCollector()))
            return features

        return expand_cell


Expansion = Annotated[ListExpansion | CodeExpansion, Field(discriminator="kind")]


def write_expanded_features(
    expand_cell: CellExpander, distinct_cells: Sequence[Any], codes: Array, issues: IssueCollector, out: FloatArray
) -> None:
    """Fill `out`, (n_rows, n_features), given each row's index into `distinct_cells` in `codes`, (n_rows,)."""
    features = np.empty((len(distinct_cells), out.shape[1]))
    for index, cell in enumerate(distinct_cells):
        features[index] = expand_cell(cell, issues)
    for offset in range(out.shape[1]):
        out[:, offset] = features[codes, offset]


def _split_request_cell(cell: Any, separators: str, parser: CategoryParser, issues: IssueCollector) -> list[str]:
    """Return the items of a string or of a JSON array. Record an error for an object or a nested array."""
    if not isinstance(cell, list | tuple | dict):
        return split_cell(format_cell(cell), separators)
    elements = [cell] if isinstance(cell, dict) else cell
    for element in elements:
        if isinstance(element, list | dict):
            parser.parse_cell(element, issues)  # rejects it
            return []
    return [format_cell(element).strip() for element in elements]
