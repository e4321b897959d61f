"""Detection of columns whose cells are lists of items (`red;blue`) or compound codes (`B/12/P`)."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from ...arrays import Array
from ..names import is_id_name
from ..parsing.categories import format_cell
from ..parsing.dates import parse_datetime
from ..parsing.lists import LIST_SEPARATORS, parse_bracketed_list, parse_numeric_part, split_cell
from ..parsing.missing import is_missing
from ..parsing.numbers import parse_number

MAX_CODE_PARTS = 8

_SAMPLE_ROWS = 1000
_MAX_SAMPLE_CELL_LENGTH = 2000
_MIN_MATCHING_FRACTION = 0.9  # of the sampled cells, for a format or a part's type to apply to the column
_MAX_PLAIN_CATEGORIES = 20  # so few values need no parts to generalize
_MIN_MULTI_ITEM_FRACTION = 0.1  # of the distinct cells
_MIN_REPEATED_ITEM_FRACTION = 0.25
_MIN_UNORDERED_FRACTION = 0.5
_MAX_WORDS_PER_COMMA_ITEM = 4  # on average
_CODE_SEPARATORS = ("/", "|", ";", "-", "_", ".", "/-_", ",")
_STRUCTURE_CHARACTER = re.compile(r"[-/|;_.,\n\[({]")
_CODE_PART = re.compile(r"[\w.+-]{0,24}")
_MIN_ROWS_PER_PART_CATEGORY = 4
_MIN_KEY_DISTINCT_FRACTION = 0.9
_MIN_SORTED_FRACTION = 0.9
_MIN_COUNTER_DENSITY = 0.5  # random numbers that fill this much of their range repeat in a fifth of the rows
_SENTENCE_END = re.compile(r"[a-z]{3}[.!?]$")
_CLAUSE_START = re.compile(r"(?:and|but|or|so|yet|which|who|because|though|although|however|then|it|i|we|they) ")
_URL_OR_UUID = re.compile(r"://|^www\.|^/|\.(?:com|org|net)\b|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}")


@dataclass(frozen=True)
class ListStructure:
    separator: str  # empty if the lists are in brackets


@dataclass(frozen=True)
class CodeStructure:
    separators: str
    part_count: int
    is_numeric_by_index: dict[int, bool]  # of the parts that are features


type CellStructure = ListStructure | CodeStructure


def detect_cell_structure(
    name: str, codes: Array, distinct_count: int, get_cell: Callable[[int], object]
) -> CellStructure | None:
    """Return how the cells of a column split into features, or None for a plain category, an id or free text.

    `codes`, (n_rows,), are arguments of `get_cell`, or negative for missing cells.
    """
    codes = codes[codes >= 0]
    row_count = len(codes)
    if row_count > _SAMPLE_ROWS:  # sorted, because the parts of an id are recognised by their row order
        codes = codes[np.sort(np.random.default_rng(0).choice(row_count, _SAMPLE_ROWS, replace=False))]
    texts_by_code = {code: format_cell(get_cell(code)).strip().lower() for code in np.unique(codes).tolist()}
    texts_by_code = {
        code: text
        for code, text in texts_by_code.items()
        if len(text) <= _MAX_SAMPLE_CELL_LENGTH and not is_missing(text)
    }
    texts = list(dict.fromkeys(texts_by_code.values()))
    if not any(map(_STRUCTURE_CHARACTER.search, texts)) or _get_fraction(_URL_OR_UUID.search, texts) > 0.5:
        return None
    if list_structure := _detect_list(texts):
        return list_structure
    is_key = distinct_count >= _MIN_KEY_DISTINCT_FRACTION * row_count
    if distinct_count <= _MAX_PLAIN_CATEGORIES or (is_key and is_id_name(name)):
        return None
    row_texts = [texts_by_code[code] for code in codes.tolist() if code in texts_by_code]
    return _detect_code(row_texts, row_count, is_key)


def _detect_list(texts: list[str]) -> ListStructure | None:
    """Return the list format of the distinct cells `texts`, if they have one."""
    bracketed_lists = [items for items in map(parse_bracketed_list, texts) if items is not None]
    if len(bracketed_lists) >= _MIN_MATCHING_FRACTION * len(texts):
        is_list = any(len(items) > 1 for items in bracketed_lists) or all(text[0] == "[" for text in texts)
        is_list &= len(texts) <= _MAX_PLAIN_CATEGORIES or (
            _has_repeated_items(bracketed_lists) and not _are_vectors(bracketed_lists)
        )
        return ListStructure("") if is_list else None
    for separator in (*LIST_SEPARATORS, "/"):
        separated_texts = [text for text in texts if separator in text]
        if len(separated_texts) < _MIN_MULTI_ITEM_FRACTION * len(texts):
            continue
        if separator == "/" and _get_fraction(lambda text: re.search("[0-9]", text), separated_texts) > 0.5:
            continue  # a code, a fraction or a date
        if separator == "," and _get_fraction(_has_thousands_separators, separated_texts) > 0.5:
            continue
        lists = [list(filter(None, split_cell(text, separator))) for text in texts]
        if (
            _get_fraction(lambda items: len(set(items)) > 1, lists) >= _MIN_MULTI_ITEM_FRACTION
            and _has_repeated_items(lists)
            and _are_items_unordered(lists)
            and not (separator == "," and _are_addresses(lists))
            and not _are_vectors(lists)
            and not _are_sentences(texts, lists, separator)
            and not _are_numbers_or_dates(separated_texts)
        ):
            return ListStructure(separator)
    return None


def _has_thousands_separators(text: str) -> bool:
    """Return whether the commas are all in amounts, as in `$25,000 - $49,999`, but unlike in `101,205,310`."""
    return not re.fullmatch("[0-9,]+", text) and not re.search(r"(?<![0-9]),|,(?![0-9]{3}(?![0-9]))", text)


def _has_repeated_items(lists: list[list[str]]) -> bool:
    """Return whether the distinct cells share items, so that an item generalizes where a combination cannot."""
    counts = Counter(chain.from_iterable(map(set, lists)))
    repeated_count = sum(count for count in counts.values() if count > 1)
    return repeated_count >= max(1, _MIN_REPEATED_ITEM_FRACTION * counts.total())


def _are_items_unordered(lists: list[list[str]]) -> bool:
    """Return whether the repeated items occur at several indices, unlike the fields of `Smith, John`."""
    indices_by_item = defaultdict(list)
    for items in lists:
        for index, item in enumerate(items):
            indices_by_item[item].append(index)
    repeated_indices = [indices for indices in indices_by_item.values() if len(indices) > 1]
    unordered_count = sum(len(indices) for indices in repeated_indices if len(set(indices)) > 1)
    has_one_length = len(set(map(len, lists))) == 1
    if has_one_length and len(indices_by_item) >= len(lists):  # a few names are both given names and surnames
        return False
    return unordered_count >= _MIN_UNORDERED_FRACTION * sum(map(len, repeated_indices))


def _are_addresses(lists: list[list[str]]) -> bool:
    """Return whether many items have fixed indices from the end, like the city and state of `Apt 2, Reno, NV`."""
    has_many_items = len(set(chain.from_iterable(lists))) > _MAX_PLAIN_CATEGORIES
    return has_many_items and not _are_items_unordered([items[::-1] for items in lists])


def _are_vectors(lists: list[list[str]]) -> bool:
    """Return whether the cells have one length and hold measurements, which are fractional or repeat in a cell."""
    if len(set(map(len, lists))) > 1:
        return False
    numbers = [parse_numeric_part(item) for item in chain.from_iterable(lists)]
    return None not in numbers and (
        any(number and number % 1 for number in numbers) or any(len(set(items)) < len(items) for items in lists)
    )


def _are_sentences(texts: list[str], lists: list[list[str]], separator: str) -> bool:
    items = list(chain.from_iterable(lists))
    if separator == "," and sum(len(item.split()) for item in items) > _MAX_WORDS_PER_COMMA_ITEM * len(items):
        return True
    has_clauses = _get_fraction(lambda items: any(map(_CLAUSE_START.match, items[1:])), lists) > 0.5
    return separator == "," and (has_clauses or _get_fraction(_SENTENCE_END.search, texts) > 0.5)


def _are_numbers_or_dates(texts: list[str]) -> bool:
    """Return whether the separators belong to values such as `1,5` or `March 25, 2024`."""
    sample = texts[:: len(texts) // 100 + 1]
    return _get_fraction(lambda text: parse_number(text) or parse_datetime(text), sample) > 0.7


def _detect_code(texts: list[str], row_count: int, is_key: bool) -> CodeStructure | None:
    """Return the code format of the sampled cells `texts`, which are in row order, if two or more parts vary."""
    separators, rows = _split_codes(texts)
    if not rows:
        return None
    parts = {index: part for index, part in enumerate(zip(*rows, strict=True)) if len(set(part)) > 1}
    if len(parts) < 2 or _are_numbers_or_dates(texts):
        return None
    numeric_parts = {index: part for index, part in parts.items() if _is_numeric_part(part)}
    category_parts = {
        index: part
        for index, part in parts.items()
        if index not in numeric_parts and len(set(part)) * _MIN_ROWS_PER_PART_CATEGORY <= len(part)
    }
    is_vector = len(numeric_parts) == len(parts) and (separators == "," or texts[0][0] in "[(")
    if separators == "," and not is_vector:  # a name or an address
        return None
    if is_key and not is_vector:
        groups = list(zip(*category_parts.values(), strict=True))
        category_parts = {index: part for index, part in category_parts.items() if not _is_in_runs(part)}
        if not category_parts:  # a serial number, a telephone number or a hash
            return None
        numeric_parts = {
            index: part for index, part in numeric_parts.items() if not _is_serial_number(part, groups, row_count)
        }
    is_numeric_by_index = {index: index in numeric_parts for index in sorted(numeric_parts | category_parts)}
    if len(is_numeric_by_index) < (1 if is_key else 2):
        return None
    return CodeStructure(separators, len(rows[0]), is_numeric_by_index)


def _split_codes(texts: list[str]) -> tuple[str, list[list[str]]]:
    """Return the separators that give nearly all `texts` the most parts, and the parts of those texts."""
    best_separators = ""
    best_rows: list[list[str]] = []
    min_row_count = _MIN_MATCHING_FRACTION * len(texts)
    for separators in _CODE_SEPARATORS:
        if sum(not set(separators).isdisjoint(text) for text in texts) < min_row_count:
            continue
        rows = [split_cell(text, separators) for text in texts]
        part_count = Counter(map(len, rows)).most_common(1)[0][0]
        rows = [row for row in rows if len(row) == part_count and all(map(_CODE_PART.fullmatch, row))]
        if len(rows) >= min_row_count and (len(best_rows[0]) if best_rows else 1) < part_count <= MAX_CODE_PARTS:
            best_separators = separators
            best_rows = rows
    return best_separators, best_rows


def _is_numeric_part(part: Collection[str]) -> bool:
    texts = [text for text in part if not is_missing(text)]
    return _get_fraction(lambda text: parse_numeric_part(text) is not None, texts) >= _MIN_MATCHING_FRACTION


def _is_in_runs(part: Collection[str]) -> bool:
    """Return whether equal values are adjacent, so that they tell a row's position in the file."""
    return sum(first != second for first, second in pairwise(part)) < 1.5 * len(set(part))


def _is_serial_number(part: Collection[str], groups: list[tuple[str, ...]], row_count: int) -> bool:
    """Return whether a key's numeric part counts the rows, in the whole column or in each of the rows' `groups`.

    A counter is sorted, or, in a shuffled file, fills its range without repeating.
    """
    numbers = list(map(parse_numeric_part, part))
    for row_groups in ([()] * len(groups), groups):
        numbers_by_group = defaultdict(list)
        for group, number in zip(row_groups, numbers, strict=True):
            if number is not None:
                numbers_by_group[group].append(number)
        if len(numbers_by_group) * _MIN_ROWS_PER_PART_CATEGORY > len(numbers):
            continue
        steps = np.concatenate([np.diff(values) for values in numbers_by_group.values()])
        is_sorted = max((steps >= 0).mean(), (steps <= 0).mean()) >= _MIN_SORTED_FRACTION
        range_size = sum(max(values) - min(values) + 1 for values in numbers_by_group.values())
        distinct_count = sum(len(set(values)) for values in numbers_by_group.values())
        is_unique = distinct_count >= _MIN_KEY_DISTINCT_FRACTION * len(numbers)
        if is_sorted or (is_unique and row_count >= _MIN_COUNTER_DENSITY * range_size):
            return True
    return False


def _get_fraction[T](predicate: Callable[[T], object], values: Collection[T]) -> float:
    return sum(bool(predicate(value)) for value in values) / max(len(values), 1)
