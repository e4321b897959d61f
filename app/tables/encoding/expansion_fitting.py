"""Fitting of the expansion of a list or code column to its training rows."""

from collections import Counter

from ..detection.cell_structure import CodeStructure, ListStructure
from ..parsing.categories import make_category_key, normalize_category
from ..parsing.lists import split_cell
from .expansions import MAX_ITEM_FEATURES, CodeExpansion, CodePart, ListExpansion

_MIN_ITEM_FEATURES = 8
_MAX_INDICATOR_FEATURES = 2048  # of a table
_MAX_INDICATOR_CELLS = 2**26  # of a table, which is 512 MiB
_MIN_ITEM_ROWS = 2
_MAX_EXAMPLES = 20
_MAX_SINGLETON_FRACTION = 0.01  # of the rows; it estimates the probability that a new row has an unseen code


def compute_item_limit(row_count: int, list_column_count: int) -> int:
    """Return the most indicator features for each list column, which bounds the size of the training matrix."""
    table_limit = min(_MAX_INDICATOR_FEATURES, _MAX_INDICATOR_CELLS // row_count)
    return min(MAX_ITEM_FEATURES, max(_MIN_ITEM_FEATURES, table_limit // max(list_column_count, 1)))


def fit_list_expansion(
    structure: ListStructure, cell_counts: Counter[str], missing_keys: frozenset[str], item_limit: int
) -> tuple[ListExpansion, list[str]]:
    """Return the expansion and all items, the most frequent first. `cell_counts` has the row count of each cell."""
    spelling_counts = Counter[str]()
    for cell, count in cell_counts.items():
        for item in set(split_cell(cell, structure.separator)):
            spelling_counts[item] += count
    item_counts = _merge_spellings(spelling_counts, missing_keys)
    indicator_count = min(item_limit, sum(count >= _MIN_ITEM_ROWS for count in item_counts.values()))
    expansion = ListExpansion(kind="list", separator=structure.separator, indicator_count=indicator_count)
    return expansion, _sort_by_count(item_counts)


def fit_code_expansion(
    structure: CodeStructure, cell_counts: Counter[str], missing_keys: frozenset[str]
) -> tuple[CodeExpansion, list[str]]:
    """Return the expansion, and the whole codes if they repeat so often that new rows will rarely have others."""
    category_counts = {
        index: Counter[str]() for index, is_numeric in structure.is_numeric_by_index.items() if not is_numeric
    }
    code_counts = Counter[str]()
    for cell, count in cell_counts.items():
        texts = split_cell(cell, structure.separators)
        code_counts[structure.separators[0].join(texts)] += count
        if len(texts) == structure.part_count:
            for index, counts in category_counts.items():
                counts[texts[index]] += count
    parts = [
        CodePart(index=index, levels=sorted(_merge_spellings(category_counts.get(index, Counter()), missing_keys)))
        for index in structure.is_numeric_by_index
    ]
    expansion = CodeExpansion(
        kind="code",
        separators=structure.separators,
        part_count=structure.part_count,
        parts=parts,
        examples=[cell for cell, _ in cell_counts.most_common(_MAX_EXAMPLES)],
    )
    singleton_count = sum(count == 1 for count in code_counts.values())
    has_frequent_codes = singleton_count <= _MAX_SINGLETON_FRACTION * code_counts.total()
    return expansion, sorted(_merge_spellings(code_counts, missing_keys)) if has_frequent_codes else []


def _merge_spellings(spelling_counts: Counter[str], missing_keys: frozenset[str]) -> Counter[str]:
    """Return the row count of each category under its most frequent spelling, without missing values."""
    spelling_by_key: dict[str, str] = {}
    counts = Counter[str]()
    for spelling in _sort_by_count(spelling_counts):
        if (key := make_category_key(spelling, keep_case=False)) and key not in missing_keys:
            counts[spelling_by_key.setdefault(key, normalize_category(spelling))] += spelling_counts[spelling]
    return counts


def _sort_by_count(counts: Counter[str]) -> list[str]:
    """Return the keys by descending count. Ties are sorted, so that the order is independent of string hashes."""
    return sorted(counts, key=lambda text: (-counts[text], text))
