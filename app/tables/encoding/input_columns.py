"""A model's input columns, their features, and the matching of a request's column names to them."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from ...arrays import FloatArray
from ...errors import ErrorDetail, InputError
from ..names import find_close_match, format_count, format_list, match_names, normalize_name, quote_value
from ..options import ColumnType
from ..parsing.categories import Label, format_label, make_category_key
from ..parsing.dates import DATE_PARTS
from ..profile import ColumnRule
from .cell_parsers import CategoryParser, CellParser, DateParser, IssueCollector, NumberParser
from .expansions import CellExpander, Expansion, Feature

type CellGetter = Callable[[Any], Sequence[Any]]

_MAX_NAME_SUGGESTIONS = 20  # each takes a fuzzy search over the request's names


class InputColumn(BaseModel):
    """A column that a model uses. The field names are keys of the model file."""

    name: str
    type: ColumnType
    rule: ColumnRule
    had_missing: bool
    levels: list[Label] = []  # the categories, in the order of their codes
    parts: list[str] = []  # the keys of `DATE_PARTS` that are features
    expansion: Expansion | None = None  # of a category column with several features
    min: int | float | str | None = None
    max: int | float | str | None = None
    example: Label | None = None

    def get_valid_example(self) -> Label | None:
        """Return `example`, clamped to the training range, which a rounded mean may exceed."""
        if self.type != "number" or self.example is None:
            return self.example
        return sorted((self.min or 0, self.example, self.max or 0), key=float)[1]

    def get_features(self) -> list[Feature]:
        if self.expansion:
            return self.expansion.get_features(self.levels)
        return [Feature(part, part) for part in self.parts] or [Feature("", self.type, self.levels)]

    def make_expander(self, missing_keys: frozenset[str]) -> CellExpander | None:
        """Return a function from a cell to all features, or None if the parsed value is the only feature."""
        if self.expansion:
            make_parser = partial(CategoryParser, self.name, self.rule, self.had_missing, missing_keys)
            return self.expansion.make_expander(self.levels, make_parser)
        if not self.parts:
            return None
        parser = self.make_parser(missing_keys)
        part_getters = [DATE_PARTS[part] for part in self.parts]

        def expand_date(cell: Any, issues: IssueCollector) -> list[float]:
            seconds = parser.parse_cell(cell, issues)
            return [get_part(seconds) for get_part in part_getters]

        return expand_date

    def make_parser(self, missing_keys: frozenset[str]) -> CellParser:
        arguments = self.name, self.rule, self.had_missing, missing_keys
        if self.type == "number":
            return NumberParser(*arguments, accepts_booleans=(self.min, self.max) == (0, 1))
        if self.type == "datetime":
            return DateParser(*arguments)
        return CategoryParser(*arguments, categories=self.levels)

    def write_features(self, values: FloatArray, out: FloatArray) -> None:
        """Write the features of the parsed `values`, (n_rows,), to the leading columns of `out`.

        A column with an `expansion` has no single parsed value, and uses `write_expanded_features`.
        """
        if not self.parts:
            out[:, 0] = values
            return
        seconds, codes = np.unique(values, return_inverse=True)
        for offset, part in enumerate(self.parts):
            out[:, offset] = DATE_PARTS[part](seconds)[codes]


class InputLayout:
    """Maps a model's input columns to features. A date, a list or a compound code has several, and others one."""

    def __init__(
        self,
        inputs: list[InputColumn],
        table_columns: list[str],
        target: str | None,
        missing: list[str],
        headerless: bool,
        reader_version: Literal[1, 2] = 1,
    ) -> None:
        """`table_columns` are all columns of the training table. `missing` and `reader_version` are its options."""
        self.inputs = inputs
        self.table_columns = table_columns
        self.target = target
        self.missing = missing
        self.headerless = headerless
        self.reader_version = reader_version
        self.column_names = [column.name for column in inputs]
        self.features: list[Feature] = []
        self.feature_columns: list[str] = []
        self.feature_slices: dict[str, slice] = {}
        for column in inputs:
            features = column.get_features()
            self.feature_slices[column.name] = slice(len(self.features), len(self.features) + len(features))
            self.features += features
            self.feature_columns += [column.name] * len(features)
        self.feature_names = [
            f"{name} ({feature.part})" if feature.part else name
            for name, feature in zip(self.feature_columns, self.features, strict=True)
        ]
        self.feature_kinds = [feature.kind for feature in self.features]
        self.category_names = [tuple(map(format_label, feature.levels)) for feature in self.features]
        self.category_counts = np.array([len(feature.levels) for feature in self.features], np.int64)
        missing_keys = make_missing_keys(missing)
        self.parsers = {column.name: column.make_parser(missing_keys) for column in inputs}
        self.expanders = {
            column.name: expander for column in inputs if (expander := column.make_expander(missing_keys))
        }
        self._cell_encoders: list[Callable[[Any, IssueCollector], Any]] = [
            self.expanders.get(name) or self.parsers[name].parse_cell for name in self.column_names
        ]
        self._expanded_indices = [index for index, name in enumerate(self.column_names) if name in self.expanders]
        self._get_row_cells = make_cell_getter(self.column_names)
        self._known_names = frozenset(table_columns)
        self._known_keys = frozenset(map(normalize_name, table_columns))

    def get_positional_names(self, column_count: int) -> list[str]:
        """Return the names for unnamed values: the input columns, or all training columns except the target."""
        for names in (self.column_names, [name for name in self.table_columns if name != self.target]):
            if len(names) == column_count:
                return names
        expected = f"{format_count(len(self.column_names), 'column')}: {format_list(self.column_names, 20)}"
        actual = format_count(column_count, "value")
        raise InputError(f"Each row has {actual} without names, but the model takes {expected}.")

    def match_columns(self, names: Collection[str], issues: IssueCollector) -> dict[str, str]:
        """Map each input column to one of a table's `names`, or raise an `InputError`."""
        matches = self._match_names(names, issues, row=None)
        issues.finalize_issues()
        return matches

    def _match_names(self, names: Collection[str], issues: IssueCollector, row: int | None) -> dict[str, str]:
        """Map each input column to one of `names`. If that fails, record the errors and return an empty dict."""
        matches = match_names(self.column_names, names, reserved_names=self._known_names)
        extra_names = self._report_extra_columns(names, issues)
        unmatched = {name: candidates for name, candidates in matches.items() if len(candidates) != 1}
        subject = "The table" if row is None else f"Row {row}"
        for name, candidates in unmatched.items():
            if candidates:
                message = (
                    f"{subject} has {format_list(candidates)}, which could each be the column {quote_value(name)}."
                )
            else:
                similar = len(issues.errors) < _MAX_NAME_SUGGESTIONS and find_close_match(name, extra_names[:1000])
                hint = (
                    f"Is {quote_value(similar)} a misspelling?"
                    if similar
                    else "If it is unknown, send it as null or empty."
                )
                message = f"{subject} has no column {quote_value(name)}, which the model uses. {hint}"
            issues.add_error(ErrorDetail(message, row=row, column=name))
        return {} if unmatched else {name: candidates[0] for name, candidates in matches.items()}

    def _report_extra_columns(self, names: Collection[str], issues: IssueCollector) -> list[str]:
        """Record a warning for each of `names` that the training table did not have, and return those names."""
        extra_names = [
            name for name in names if name not in self._known_names and normalize_name(name) not in self._known_keys
        ]
        for name in extra_names:
            issues.add_warning("extra_column", None, name)
        return extra_names


def make_missing_keys(markers: list[str]) -> frozenset[str]:
    """Return the category keys of the `missing` option's `markers`."""
    return frozenset(make_category_key(marker, keep_case=False) for marker in markers)


def make_cell_getter(names: list[str]) -> CellGetter:
    """Return a function that gets the cells `names` of a row, as a tuple."""
    return itemgetter(*names) if len(names) > 1 else lambda row: (row[names[0]],)
