"""A model's input schema, which encodes rows, columns, files and data frames as a feature matrix."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...arrays import FloatArray
from ...errors import ErrorDetail, InputError, WarningDetail
from ..names import find_columns
from ..options import ReadOptions
from ..parsing.categories import Label
from ..parsing.json_objects import flatten_record
from .cell_parsers import CategoryParser, ColumnCells, IssueCollector
from .input_columns import CellGetter, InputColumn, InputLayout, make_cell_getter

if TYPE_CHECKING:
    from ..readers.layout import HeaderHints

_ALL_COLUMNS = "*"
_MIN_COLUMN_WISE_ROWS = 128  # fewer rows are faster to parse cell by cell
_BATCH_ROWS = 2048  # rows whose cells stay in cache while each column is parsed in turn


class InputSchema(InputLayout):
    """Each `encode_*` method returns a matrix, (n_rows, n_features), and warnings, or raises all cell errors."""

    def to_json(self) -> dict[str, Any]:
        return {
            "inputs": [column.model_dump(mode="json", exclude_defaults=True) for column in self.inputs],
            "table_columns": self.table_columns,
            "target": self.target,
            "missing": self.missing,
            "headerless": self.headerless,
            "reader_version": self.reader_version,
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        return cls(**{**document, "inputs": [InputColumn.model_validate(column) for column in document["inputs"]]})

    def __reduce__(self) -> tuple[Any, ...]:
        """Support pickling, which scikit-learn uses to copy and save an estimator."""
        return self.from_json, (self.to_json(),)

    def get_example_row(self) -> dict[str, Label | None]:
        return {column.name: column.get_valid_example() for column in self.inputs}

    def encode_rows(self, rows: Any) -> tuple[FloatArray, list[WarningDetail]]:
        """Encode a list of parsed JSON objects. Each row's values are independent of the other rows."""
        if not isinstance(rows, list | tuple):
            raise InputError(ErrorDetail("Must be a list of objects, one for each row.", field="rows"))
        issues = IssueCollector()
        column_count = len(self.column_names)
        matrix = np.empty((len(rows), len(self.feature_columns)))
        if len(rows) < _MIN_COLUMN_WISE_ROWS:
            self._parse_row_wise(self._iter_row_cells(rows, 0, issues), matrix, issues)
            return matrix, issues.finalize_issues()
        for start in range(0, len(rows), _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            cells = list(chain.from_iterable(self._iter_row_cells(rows[batch], start, issues)))
            columns = (cells[index::column_count] for index in range(column_count))
            self._parse_column_wise(columns, start, matrix[batch], issues)
        return matrix, issues.finalize_issues()

    def encode_columnar(
        self, columns: Mapping[str, ColumnCells], is_stringified: bool = False
    ) -> tuple[FloatArray, list[WarningDetail]]:
        """Encode columns of equal length, by the same rules as `encode_rows`.

        Set `is_stringified` for a format without null, in which a missing category arrives as `nan` or `None`.
        """
        issues = IssueCollector()
        if columns.keys() != self.parsers.keys():
            columns = {name: columns[match] for name, match in self.match_columns(columns, issues).items()}
        if is_stringified:
            columns = {name: self._replace_missing_markers(name, cells) for name, cells in columns.items()}
        shape = len(columns[self.column_names[0]]), len(self.feature_columns)
        if shape[0] < _MIN_COLUMN_WISE_ROWS:
            matrix = np.empty(shape)
            cell_lists = [self.parsers[name].to_list(columns[name]) for name in self.column_names]
            self._parse_row_wise(zip(*cell_lists, strict=True), matrix, issues)
        else:
            matrix = np.empty(shape, order="F")
            self._parse_column_wise((columns[name] for name in self.column_names), 0, matrix, issues)
        return matrix, issues.finalize_issues()

    def encode_file(
        self, path: Path | str, options: ReadOptions | None = None, keep_padding: bool = False
    ) -> tuple[FloatArray, list[WarningDetail]]:
        """Encode every row of a file. `keep_padding` includes the rows of delimiters below the last value."""
        from ..readers.files import read_scoring_table
        from .table_encoder import encode_raw_table

        options = self.resolve_read_options(options or ReadOptions())
        table = read_scoring_table(Path(path), options, self.get_header_hints(), keep_padding)
        return encode_raw_table(self, table, options)

    def encode_frame(self, frame: Any) -> tuple[FloatArray, list[WarningDetail]]:
        """Encode a pandas or Polars data frame, or a mapping of names to arrays."""
        from ..readers.frames import frame_to_raw_table
        from .table_encoder import encode_raw_table

        return encode_raw_table(self, frame_to_raw_table(frame, self.reader_version), ReadOptions())

    def resolve_read_options(self, options: ReadOptions) -> ReadOptions:
        """Return `options` with the training table's reader version, unless they request an older one."""
        reader_version = min(options.reader_version or self.reader_version, self.reader_version)
        return options.model_copy(update={"reader_version": reader_version})

    def get_header_hints(self) -> HeaderHints:
        from ..readers.layout import HeaderHints

        return HeaderHints(self._known_keys, self.headerless)

    def _parse_row_wise(self, rows: Iterable[Sequence[Any]], out: FloatArray, issues: IssueCollector) -> None:
        """Fill `out`, (n_rows, n_features), from rows that have one cell per input column."""
        for issues.row_index, cells in enumerate(rows):
            values = list(map(call, self._cell_encoders, cells, repeat(issues)))
            for index in reversed(self._expanded_indices):  # flattens the lists that expanders return
                values[index : index + 1] = values[index]
            out[issues.row_index] = values

    def _parse_column_wise(
        self, columns: Iterable[ColumnCells], first_row: int, out: FloatArray, issues: IssueCollector
    ) -> None:
        """Fill `out`, (n_rows, n_features), from the cells of each input column."""
        for column, cells in zip(self.inputs, columns, strict=True):
            parser = self.parsers[column.name]
            features = out[:, self.feature_slices[column.name]]
            if column.expansion:
                expand_cell = self.expanders[column.name]
                for issues.row_index, cell in enumerate(parser.to_list(cells), first_row):
                    features[issues.row_index - first_row] = expand_cell(cell, issues)
            else:
                column.write_features(parser.parse_column(cells, first_row, issues), features)

    def _iter_row_cells(self, rows: Sequence[Any], first_row: int, issues: IssueCollector) -> Iterator[Sequence[Any]]:
        """Yield each row's cells, one per input column."""
        getters: dict[tuple[str, ...], CellGetter | None] = {}
        for issues.row_index, row in enumerate(rows, first_row):
            try:
                cells = self._get_row_cells(row)
            except KeyError, TypeError:
                cells = self._match_row_cells(row, getters, issues) or [None] * len(self.column_names)
            else:
                if len(row) > len(self.column_names) and not row.keys() <= self._known_names:
                    self._report_extra_columns(row, issues)
            yield cells

    def _match_row_cells(
        self, row: Any, getters: dict[tuple[str, ...], CellGetter | None], issues: IssueCollector
    ) -> Sequence[Any] | None:
        """Return the cells of a row with nested or inexact keys, or None if it is invalid. `getters` is a cache."""
        if not isinstance(row, dict):
            message = f"Row {issues.row_index} must be an object of column names and values."
            issues.add_error(ErrorDetail(message, field=f"rows.{issues.row_index}", row=issues.row_index))
            return None
        if dict in map(type, row.values()):
            row = flatten_record(row, preserved_columns=self._known_names)
        keys = tuple(row)
        if keys not in getters:
            matches = self._match_names(row, issues, issues.row_index)
            getters[keys] = make_cell_getter([matches[name] for name in self.column_names]) if matches else None
        get_cells = getters[keys]
        return get_cells(row) if get_cells else None

    def _replace_missing_markers(self, name: str, cells: ColumnCells) -> ColumnCells:
        parser = self.parsers[name]
        if not isinstance(parser, CategoryParser) or isinstance(cells, np.ndarray):
            return cells
        markers = parser.missing_markers
        return [None if type(cell) is str and cell in markers else cell for cell in cells]


def resolve_id_columns(requested_names: Sequence[str], column_names: list[str]) -> list[str]:
    """Return the table's names for the columns to output with the predictions. `*` selects all columns."""
    if _ALL_COLUMNS in requested_names and _ALL_COLUMNS not in column_names:
        return column_names
    return find_columns(requested_names, column_names, "id_columns")
