"""Fast path for a wide, short table, whose columns are mostly plain numbers or words.

Type detection makes dozens of Arrow and NumPy calls per column, which take about 1 ms however short the column is.
Here numbers are parsed and profiled as one matrix, and words skip the number and date parsers of each column.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import batched, compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import BoolArray, FloatArray
from ..limits import MAX_CLASSES, MAX_MAGNITUDE
from ..options import ReadOptions
from ..parsing.categories import Label
from ..parsing.cells import Cells, factorize_cells, is_text, to_float_array
from ..parsing.dates import parse_datetime
from ..parsing.durations import parse_duration
from ..parsing.missing import is_missing
from ..parsing.numbers import parse_number
from ..profile import ColumnProfile, ColumnRule
from ..readers.raw_table import RawTable
from ..table import Column
from .categories import make_category_column
from .profiling import profile_category_column, profile_number_matrix

MIN_WIDE_COLUMNS = 200
_CELLS_PER_BATCH = 2**18
_MAX_CACHED_TEXTS = 4096
# `detect_id_or_text` excludes no column with fewer rows, nor one with this few repeating values.
_MIN_ID_ROWS = 10
_MAX_WORDS = 19
# No leading zero and at most 15 integer digits, because other cells may be codes. An exponent is as Python writes it.
_PLAIN_NUMBER = r"^-?((0|[1-9][0-9]{0,14})(\.[0-9]+)?|[1-9](\.[0-9]+)?[eE][-+][0-9]{1,2})$"
_POSSIBLE_THOUSANDS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"
_MISSING_MARKERS = ["", "NA", "NaN", "nan"]


class BuiltColumn(NamedTuple):
    column: Column
    profile: ColumnProfile
    labels: list[Label] | None
    has_decimal_point: bool  # some cell determines that the decimal mark is a point


class _ParsedBatch(NamedTuple):
    """The parsed cells of several columns. The masks are (n_columns,)."""

    values: FloatArray  # (n_columns, n_rows)
    is_plain: BoolArray  # every cell is a plain number or missing
    has_decimal_point: BoolArray
    has_ambiguous_cell: BoolArray  # such as 1.234


def is_wide_table(table: RawTable, options: ReadOptions) -> bool:
    """Return whether `build_plain_columns` applies."""
    has_number_options = bool(options.missing) or options.decimal == ","
    return len(table.columns) >= MIN_WIDE_COLUMNS and len(table) <= MAX_CLASSES and not has_number_options


def build_plain_columns(table: RawTable, names: dict[int, str]) -> Iterator[tuple[int, BuiltColumn]]:
    """Yield the index of each column of plain numbers or words, with the result that type detection would give.

    `names` has the candidates by index: the columns whose type does not depend on their name or on an option.
    """
    remaining_names = dict(names)
    for index, built in _build_number_columns(table, names):
        del remaining_names[index]
        yield index, built
    yield from _build_word_columns(table, remaining_names)


def _build_word_columns(table: RawTable, names: dict[int, str]) -> Iterator[tuple[int, BuiltColumn]]:
    """Yield the category columns in which no cell is a number, a date or a duration. Equal columns are built once."""
    is_unparsable = lru_cache(_MAX_CACHED_TEXTS)(_is_unparsable)
    templates: dict[tuple[bool, tuple[str | None, ...]], BuiltColumn] = {}
    for index, name in names.items():
        cells = table.columns[index]
        if not is_text(cells):
            continue
        texts = tuple(cells.to_pylist())
        key = (index in table.string_column_indices, texts)
        if key not in templates:
            words = set(filter(None, texts))
            may_be_id_or_text = len(texts) >= _MIN_ID_ROWS and len(words) > min(_MAX_WORDS, len(texts) / 2)
            if may_be_id_or_text or all(map(is_missing, words)) or not all(map(is_unparsable, words)):
                continue
            if len(templates) * len(texts) > _CELLS_PER_BATCH:
                templates.clear()
            column, keep_case = make_category_column(*factorize_cells(cells), keep_strings=key[0])
            profile, labels = profile_category_column(name, "category", ColumnRule(keep_case=keep_case), column)
            templates[key] = BuiltColumn(column, profile, labels, has_decimal_point=False)
        yield index, templates[key]._replace(profile=templates[key].profile.model_copy(update={"name": name}))


def _is_unparsable(text: str) -> bool:
    return parse_number(text) is None and not parse_datetime(text) and parse_duration(text) is None


def _build_number_columns(table: RawTable, names: dict[int, str]) -> Iterator[tuple[int, BuiltColumn]]:
    row_count = len(table)
    is_comma_delimited = table.detected_options.get("delimiter") == ","
    accepts_ambiguous = is_comma_delimited and not _has_comma(table.columns)
    cell_types = {index: table.columns[index].type for index in names}
    for cell_type in (pa.string(), pa.float64(), pa.int16()):
        candidates = (index for index in names if cell_types[index] == cell_type)
        for batch_indices in batched(candidates, _CELLS_PER_BATCH // row_count, strict=False):
            cells = _concatenate_columns([table.columns[index] for index in batch_indices])
            batch = _parse_batch(cells, row_count)
            is_selected = batch.is_plain & (batch.has_decimal_point | ~batch.has_ambiguous_cell | accepts_ambiguous)
            if not is_selected.any():
                continue
            indices = list(compress(batch_indices, is_selected))
            values = batch.values[is_selected]
            has_points = batch.has_decimal_point[is_selected].tolist()
            has_marks = (batch.has_decimal_point | batch.has_ambiguous_cell)[is_selected].tolist()
            are_quoted = (index in table.string_column_indices for index in indices)
            rules = list(map(_make_rule, has_marks, are_quoted, strict=True))
            profiles = profile_number_matrix([names[index] for index in indices], rules, values)
            packed = Column.from_numbers(values.ravel())
            packed_rows = packed.packed_values.reshape(values.shape)
            for index, row, (profile, labels), has_point in zip(
                indices, packed_rows, profiles, has_points, strict=True
            ):
                yield index, BuiltColumn(Column(row, packed.decimals), profile, labels, has_point)


@cache
def _make_rule(has_decimal_mark: bool, is_quoted: bool) -> ColumnRule:
    return ColumnRule(decimal="." if has_decimal_mark else None, quoted=is_quoted)


def _concatenate_columns(columns: list[Cells]) -> Cells:
    return pa.chunked_array([pa.concat_arrays([chunk for cells in columns for chunk in cells.chunks])])


def _has_comma(columns: list[Cells]) -> bool:
    """Return whether any cell has a comma, which could be evidence for a decimal comma."""
    batches = batched(filter(is_text, columns), MIN_WIDE_COLUMNS, strict=False)
    return any(pc.any(pc.match_substring(_concatenate_columns(list(batch)), ",")).as_py() for batch in batches)


def _parse_batch(cells: Cells, row_count: int) -> _ParsedBatch:
    """Parse `cells`, which are consecutive columns of `row_count` rows each."""

    def to_matrix(mask: Cells) -> BoolArray:
        return np.asarray(mask.fill_null(False).to_numpy()).reshape(-1, row_count)

    if not is_text(cells):
        values = to_float_array(cells).reshape(-1, row_count)
        no_columns = np.zeros(len(values), bool)
        return _ParsedBatch(values, np.fmax.reduce(np.abs(values), axis=1) < MAX_MAGNITUDE, no_columns, no_columns)
    number_mask = pc.match_substring_regex(cells, _PLAIN_NUMBER)
    numbers = pc.if_else(number_mask, cells, pa.scalar(None, pa.string())).cast(pa.float64())
    values = to_float_array(numbers).reshape(-1, row_count)
    is_number = to_matrix(number_mask)
    is_marker = to_matrix(pc.is_in(cells.fill_null(""), pa.array(_MISSING_MARKERS)))
    is_ambiguous = to_matrix(pc.match_substring_regex(cells, _POSSIBLE_THOUSANDS))
    is_fraction = to_matrix(pc.match_substring_regex(cells, r"\.[0-9]+$"))
    has_decimal_point = (is_fraction & ~is_ambiguous).any(axis=1)
    # 1.250 next to 980 suggests thousands, and needs a warning.
    has_padded_cell = (is_ambiguous & to_matrix(pc.ends_with(cells, "0"))).any(axis=1)
    may_have_thousands = has_padded_cell & (is_number & ~is_ambiguous).any(axis=1) & ~has_decimal_point
    is_plain = (is_number | is_marker).all(axis=1) & is_number.any(axis=1) & ~may_have_thousands
    return _ParsedBatch(values, is_plain, has_decimal_point, is_ambiguous.any(axis=1))
