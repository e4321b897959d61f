"""Construction of category and text columns. `values` and `codes` are the result of `factorize_cells`."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Array
from ..names import is_id_name
from ..parsing.categories import fold_text, format_cell, format_label, normalize_category, to_json_number
from ..parsing.cells import factorize_cells
from ..profile import ExclusionReason
from ..table import Column, StringArray
from .cell_structure import detect_cell_structure

_MIN_ID_ROWS = 10
_MIN_DISTINCT_TEXTS = 20
_SHORT_DECIMAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,17})?")


def detect_id_or_text(
    name: str, values: pa.Array, codes: Array, reader_version: int | None = None
) -> ExclusionReason | None:
    """Return "id" or "text" if most cells are distinct, or None for a category.

    Lists and compound codes are categories even if distinct, because training splits them from `reader_version` 2.
    """
    reason = _classify_distinct_cells(name, values, codes)
    if (
        reason
        and reader_version != 1
        and detect_cell_structure(name, codes, len(values), lambda code: values[code].as_py())
    ):
        return None
    return reason


def _classify_distinct_cells(name: str, values: pa.Array, codes: Array) -> ExclusionReason | None:
    """Return "id" or "text" if most cells are distinct. All empty cells count as one value."""
    sample = [text for value in values[:: len(values) // 100 + 1].to_pylist() if (text := format_cell(value).strip())]
    is_long_text = sum(len(text.split()) >= 5 or len(text.encode()) >= 50 for text in sample) > len(sample) / 2
    if len(values) >= 0.95 * len(codes) and len(codes) >= (3 if is_id_name(name) else _MIN_ID_ROWS):
        return "text" if is_long_text else "id"
    if is_long_text and len(values) > _MIN_DISTINCT_TEXTS:
        nonempty_count = np.count_nonzero(pc.binary_length(values).to_numpy()[codes])
        return "text" if len(values) > nonempty_count / 2 else None
    return None


def make_text_column(values: pa.Array, codes: Array) -> Column:
    """Return a column of the trimmed strings, in which an empty string is missing."""
    values = values.cast(pa.large_string()).fill_null("")
    texts = pc.utf8_trim_whitespace(values)
    if texts != values:
        texts, merged_codes = factorize_cells(pa.chunked_array([texts]))
        codes = merged_codes[codes]
    empty_code = pc.index(texts, "").as_py()
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, texts.offset * 8)
    strings = StringArray(offsets, np.frombuffer(data_buffer or b"", np.uint8, offsets[-1]))
    return Column.from_codes(np.where(codes == empty_code, -1, codes), strings)


def make_category_column(values: pa.Array, codes: Array, keep_strings: bool) -> tuple[Column, bool]:
    """Return a column with each category in its most frequent spelling, and whether it is case-sensitive."""
    spellings = [normalize_category(format_cell(value)) for value in values.to_pylist()]
    keep_case = all(len(spelling) <= 2 for spelling in spellings)  # codes such as `Mb` and `MB` may differ in meaning
    counts = Counter[str]()
    for spelling, count in zip(spellings, np.bincount(codes, minlength=len(spellings)).tolist(), strict=True):
        counts[spelling] += count
    spelling_by_key: dict[str, str] = {}
    for spelling, _ in counts.most_common():
        if spelling:
            spelling_by_key.setdefault(fold_text(spelling, keep_case), spelling)

    texts = list(spelling_by_key.values())
    labels_and_keys = sorted(zip(texts if keep_strings else _convert_labels(texts), spelling_by_key, strict=True))
    code_by_key = {key: code for code, (_, key) in enumerate(labels_and_keys)}
    new_codes = np.array([code_by_key.get(fold_text(spelling, keep_case), -1) for spelling in spellings], np.int32)
    return Column.from_codes(new_codes[codes], [label for label, _ in labels_and_keys]), keep_case


def _convert_labels(texts: list[str]) -> Sequence[Any]:
    """Return `texts` as booleans or as numbers if all of them convert losslessly, or else unchanged."""
    if all(text.lower() in ("true", "false") for text in texts):
        return [text.lower() == "true" for text in texts]
    if all(map(_SHORT_DECIMAL.fullmatch, texts)):
        numbers = [to_json_number(float(text)) for text in texts]
        if list(map(format_label, numbers)) == texts:
            return numbers
    return texts
