"""Detection of totals above or between a table's rows.

A label alone is not enough, because a shop may be named Total. The row's numbers must add up the adjacent rows, or
the row must lack a cell that every data row has.
"""

import re
from collections import Counter
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Array, BoolArray, FloatArray, IntArray
from ..parsing.cells import Cells, get_cell_text, get_empty_mask, is_text
from ..parsing.number_columns import parse_number_column
from ..parsing.numbers import DecimalMark
from .cell_types import classify_cell
from .raw_table import RawTable

_TOTAL_WORD = (
    r"(grand|sub|sous)?[- ]?(totals?|totale|totaal|totaux)|sum|(zwischen|gesamt)?summe|summa|suma|somme|gesamt"
    r"|(gesamt|teil)?ergebnis|insgesamt|result|razem|итого?|всего|all|overall|average|mean|mittelwert"
)
_LABEL_PATTERN = rf"(?i)^\W*({_TOTAL_WORD})(\W.{{0,80}})?$|^.{{0,80}}\W({_TOTAL_WORD})\W*$|[合小总總][計计]"
_MEAN_LABEL = re.compile(r"\b(average|mean|mittelwert)\b")
_PLAIN_TOTAL_LABEL = re.compile(r"(totals?|totale|totaal|summe|gesamt|итого|合計|合计) ?:?")
_CERTAIN_LABEL = re.compile(r"\b((grand|sub|sous)[- ]?total[es]?|(zwischen|gesamt)summe)\b|小[計计]")
_LABEL_COLUMNS = 12
_UNLABELED_COLUMNS = 3
_MAX_UNLABELED_ROWS = 100_000
_HEAD_ROWS = 1_000
_TAIL_ROWS = 5
_MAX_SCANNED_COLUMNS = 64
_MAX_NUMBER_COLUMNS = 12
_MAX_NUMBER_CELLS = 2**23
_MAX_NESTED_GROUPS = 256
_MIN_COVERAGE = 0.5
_MIN_UNLABELED_TOTAL_ROWS = 10
_CONCLUSIVE = 2
_MIN_CONCLUSIVE_ADDENDS = 5
_RELATIVE_TOLERANCE = 1e-3  # for cells that were rounded after they were summed


class _Candidates(NamedTuple):
    rows: IntArray  # sorted
    labels: list[str]  # case-folded, or empty for a row without a label


class _Match(NamedTuple):
    start_index: int  # of the group's start among those that were compared
    evidence: int  # 0 for the total of one value, 1 if a coincidence is plausible, and otherwise `_CONCLUSIVE`


def find_subtotal_rows(table: RawTable) -> IntArray:
    """Return the sorted indices of the rows that are totals of other rows."""
    if len(table) < 3 or len(table.columns) < 2:
        return np.zeros(0, np.int64)
    labels = _find_labels(table)
    labeled = _make_candidates(labels)
    with_unlabeled = [
        _make_candidates(dict.fromkeys(rows.tolist(), "") | labels) for rows in _find_unlabeled_rows(table)
    ]
    if not labels and not with_unlabeled:
        return labeled.rows
    values = _parse_number_columns(table)
    rows = max(
        (_find_matching_rows(values, candidates, _MIN_COVERAGE) for candidates in (labeled, *with_unlabeled)), key=len
    )
    return np.union1d(rows, _find_incomplete_totals(table, values, labeled))


def _make_candidates(labels: dict[int, str]) -> _Candidates:
    rows = sorted(labels)
    return _Candidates(np.array(rows, np.int64), [labels[row] for row in rows])


def _find_labels(table: RawTable) -> dict[int, str]:
    """Return each row's cell that could label a total. Only a column with one near either end is scanned in full."""
    labels: dict[int, str] = {}
    for cells in filter(is_text, reversed(table.columns[:_LABEL_COLUMNS])):
        ends = [*cells.slice(0, _HEAD_ROWS).chunks, *cells.slice(max(0, len(cells) - _TAIL_ROWS)).chunks]
        if pc.any(pc.match_substring_regex(pa.concat_arrays(ends), _LABEL_PATTERN)).as_py():
            is_label = pc.match_substring_regex(cells, _LABEL_PATTERN).fill_null(False)
            rows = np.flatnonzero(is_label.to_numpy())
            if len(rows) <= 0.75 * len(cells):
                texts = pc.utf8_lower(pc.utf8_trim_whitespace(cells.filter(is_label))).to_pylist()
                labels.update(zip(rows.tolist(), texts, strict=True))
    return labels


def _find_unlabeled_rows(table: RawTable) -> list[IntArray]:
    """Return the rows with an empty cell, for each leading column in which those could be totals."""
    if len(table) > _MAX_UNLABELED_ROWS:
        return []
    columns = (cells for cells in table.columns[:_UNLABELED_COLUMNS] if not _is_number_column(cells))
    empty_rows = (np.flatnonzero(get_empty_mask(cells)) for cells in columns)
    return [rows for rows in empty_rows if 2 <= len(rows) <= len(table) / 3 or np.array_equal(rows, [0])]


def _is_number_column(cells: Cells) -> bool:
    cell_types = Counter(classify_cell(get_cell_text(cells, row)) for row in range(min(len(cells), 10)))
    return cell_types["number"] > cell_types["text"] + cell_types["date"]


def _parse_number_columns(table: RawTable) -> FloatArray:
    """Return the last few number columns, (n_rows, n_columns), with NaN for other cells. Amounts follow the keys."""
    column_count = min(_MAX_NUMBER_COLUMNS, max(2, _MAX_NUMBER_CELLS // len(table)))
    default_decimal: DecimalMark = "," if table.detected_options.get("delimiter") == ";" else "."
    number_columns = filter(_is_number_column, reversed(table.columns[:_MAX_SCANNED_COLUMNS]))
    columns = [
        parsed.get_values(parsed.detected_format or parsed.likely_format or default_decimal)
        for parsed in map(parse_number_column, islice(number_columns, column_count))
        if parsed
    ]
    values = np.array(columns).reshape(len(columns), len(table)).T
    return np.where(np.isinf(values), np.nan, values)


def _find_matching_rows(values: FloatArray, candidates: _Candidates, min_coverage: float) -> IntArray:
    """Return the candidates that add up the rows above them, and then those that add up the rows below them."""
    rows, labels = candidates
    if not len(rows) or not values.size:
        return rows[:0]
    with np.errstate(all="ignore"):
        is_total = _match_groups(values, candidates, min_coverage)
        values = values.copy()
        values[rows[is_total]] = np.nan
        remaining = np.flatnonzero(~is_total)[::-1]
        mirrored = _Candidates(len(values) - 1 - rows[remaining], [labels[index] for index in remaining])
        is_total[remaining] = _match_groups(values[::-1], mirrored, min_coverage)
    return rows[is_total]


def _match_groups(values: FloatArray, candidates: _Candidates, min_coverage: float) -> BoolArray:
    """Return which candidates, (n_candidates,), add up the data rows since an earlier candidate or the first row.

    To rule out coincidences, the groups must have a fraction `min_coverage` of the table's rows, and most rows with the
    same label must match.
    """
    rows, labels = candidates
    is_match = np.zeros(len(rows), bool)
    if not len(rows):
        return is_match
    # Each statistic is (3, n_columns): the sum, the count of values, and the count of nonzero values.
    own_statistics = np.stack(_get_addends(values[rows]), axis=1)
    statistics = np.stack([addends.cumsum(axis=0)[rows] for addends in _get_addends(values)], axis=1) - own_statistics
    total_statistics = np.zeros_like(statistics[0])  # of the matched rows, which are not data
    starts = [(0, total_statistics.copy())]  # where a group may start: its row, and the statistics of the data above
    is_covered = np.zeros(len(values), bool)
    match_count = evidence = 0
    for index, (row, label) in enumerate(zip(rows.tolist(), labels, strict=True)):
        data_statistics = statistics[index] - total_statistics
        match = None
        for start_indices in _get_start_indices(len(starts), is_labeled=bool(label)):
            groups = data_statistics - np.array([starts[start_index][1] for start_index in start_indices])
            if match := _match_row(values[row], groups, label):
                del starts[start_indices[match.start_index] + 1 :]
                break
        if match:
            is_match[index] = True
            is_covered[starts[-1][0] : row + 1] = True
            match_count += 1
            evidence += match.evidence
            total_statistics += own_statistics[index]
        elif index > 20 + 10 * match_count:
            break
        starts.append((row + 1, data_statistics if match else data_statistics + own_statistics[index]))
    if evidence < _CONCLUSIVE or is_covered.mean() < min_coverage:
        return np.zeros(len(rows), bool)
    is_lone_total = len(rows) == 1 and len(values) >= _MIN_UNLABELED_TOTAL_ROWS
    return _vote_by_label(labels, is_match, evidence > _CONCLUSIVE or is_lone_total)


def _get_addends(values: FloatArray) -> tuple[Array, Array, Array]:
    """Return what each cell adds to the sum, the count of values and the count of nonzero values."""
    numbers = np.nan_to_num(values)
    return numbers, ~np.isnan(values), numbers != 0


def _get_start_indices(start_count: int, is_labeled: bool) -> tuple[list[int], ...]:
    """Return the starts to try: the latest, then those of enclosing groups. Each one could match by coincidence."""
    enclosing = range(start_count - 2, max(0, start_count - _MAX_NESTED_GROUPS), -1) if is_labeled else ()
    return [start_count - 1], [*enclosing, 0]


def _match_row(cells: FloatArray, groups: FloatArray, label: str) -> _Match | None:
    """Return the first of `groups`, (n_groups, 3, n_columns), that `cells`, (n_columns,), are the total of.

    A total may have means, ratios or keys in its other columns.
    """
    sums, counts, nonzero_counts = groups.transpose(1, 0, 2)
    tolerances = _RELATIVE_TOLERANCE * np.abs(cells) + 1e-9
    is_sum = (np.abs(sums - cells) <= tolerances) & (counts > 0)
    is_mean = np.abs(sums / counts - cells) <= 10 * tolerances
    is_aggregate = is_mean if _MEAN_LABEL.search(label) else is_sum
    evidence_counts = (is_aggregate & (nonzero_counts > 1)).sum(axis=1)
    cell_count = np.count_nonzero(~np.isnan(cells))
    explained_counts = (is_sum | is_mean).sum(axis=1)
    explains_enough = explained_counts >= cell_count / (3 if label else 2)
    is_trivial_total = (is_sum.sum(axis=1) >= max(1, cell_count / 2)) & (nonzero_counts * is_sum <= 1).all(axis=1)
    is_total = (evidence_counts > 1) | ((evidence_counts == 1) & explains_enough) | is_trivial_total
    index = int(is_total.argmax())
    if not is_total[index]:
        return None
    is_unlikely = explained_counts[index] == cell_count or nonzero_counts[index].max() >= _MIN_CONCLUSIVE_ADDENDS
    return _Match(index, min(_CONCLUSIVE, int(evidence_counts[index]) * (_CONCLUSIVE if is_unlikely else 1)))


def _vote_by_label(labels: list[str], is_match: BoolArray, may_be_unlabeled: bool) -> BoolArray:
    """Return which rows have a label that mostly matches. A row without a label must match, as must nearly all such."""
    label_counts = Counter(labels)
    match_counts = Counter(label for label, matches in zip(labels, is_match, strict=True) if matches)
    accepts_unlabeled = may_be_unlabeled and match_counts[""] >= 0.9 * label_counts[""]
    return np.array(
        [
            match_counts[label] > label_counts[label] / 2 if label else accepts_unlabeled and matches
            for label, matches in zip(labels, is_match, strict=True)
        ]
    )


def _find_incomplete_totals(table: RawTable, values: FloatArray, candidates: _Candidates) -> IntArray:
    """Return the totals that lack a cell which all data rows have. That is enough for a single matching group.

    If the sums are stale, filtered or absent, the label must be one such as Subtotal, or else Total in a row with a
    number above those of all data rows.
    """
    rows, labels = candidates
    is_certain = {label: _CERTAIN_LABEL.search(label) is not None for label in set(labels)}
    is_plain = {label: _PLAIN_TOTAL_LABEL.fullmatch(label) is not None for label in is_certain}
    if not len(rows):
        return rows
    is_data = np.ones(len(table), bool)
    is_data[rows] = False
    is_incomplete = np.zeros(len(rows), bool)
    for is_empty in map(get_empty_mask, table.columns[:_LABEL_COLUMNS]):
        if not is_empty[is_data].any():
            is_incomplete |= is_empty[rows]
    exceeds_data = (values[rows] > np.fmax.reduce(values[is_data], axis=0, initial=-np.inf)).any(axis=1)
    complete_labels = {label for label, incomplete in zip(labels, is_incomplete, strict=True) if not incomplete}
    is_total = [
        label not in complete_labels and (is_certain[label] or (is_plain[label] and exceeds))
        for label, exceeds in zip(labels, exceeds_data, strict=True)
    ]
    incomplete = _Candidates(rows[is_incomplete], list(compress(labels, is_incomplete)))
    return np.union1d(rows[np.array(is_total)], _find_matching_rows(values, incomplete, min_coverage=0))
