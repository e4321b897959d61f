"""Conversion of strings to category codes. The graph cannot run the column's parser, so it embeds its results."""

import math
import re

import numpy as np
from onnx import numpy_helper

from ..tables.encoding.cell_parsers import CategoryParser, IssueCollector
from ..tables.encoding.input_columns import InputColumn
from ..tables.encoding.schema import InputSchema
from ..tables.parsing.categories import fold_text, format_label
from ..tables.parsing.numbers import parse_number
from .graph import INT64, ML_DOMAIN, Tensor
from .text import strip_whitespace

_SPACE = r"[\s\x{a0}]"
_MAX_PATTERN_LENGTH = 30_000  # ONNX runtimes use RE2, which rejects patterns that need too much memory


def convert_category(strings: Tensor, column: InputColumn, schema: InputSchema) -> Tensor:
    """Return category codes, (n_rows, 1). A lookup table maps common spellings, and regexes other case or spacing."""
    parser = schema.parsers[column.name]
    assert isinstance(parser, CategoryParser)
    unseen_code = float(len(column.levels))
    issues = IssueCollector()
    texts = [*map(format_label, column.levels), *schema.missing]
    parsed_codes = {text: parser.parse_cell(text, issues) for text in sorted(_generate_spellings(texts))}
    table = {text: code for text, code in parsed_codes.items() if code != unseen_code}
    table |= dict.fromkeys(sorted(parser.missing_markers), math.nan)
    strings.graph.reserve_bytes(sum(len(text.encode()) + 16 for text in table))
    codes = strip_whitespace(strings).apply_op(
        "LabelEncoder",
        domain=ML_DOMAIN,
        keys_strings=list(table),
        values_tensor=numpy_helper.from_array(np.array(list(table.values()))),
        default_tensor=numpy_helper.from_array(np.array([unseen_code])),
    )
    keep_case = column.rule.keep_case
    texts_by_key = {fold_text(text, keep_case): text for text in ["", *texts]}
    patterns = ["|".join(map(_make_pattern, dict.fromkeys([key, text]))) for key, text in texts_by_key.items()]
    if sum(map(len, patterns)) > _MAX_PATTERN_LENGTH:
        return codes
    pattern_codes = np.array([unseen_code, *(parser.parse_cell(f" {text}", issues) for text in texts_by_key.values())])
    matched_codes = _find_matching_pattern(strings, patterns, keep_case).gather_from(pattern_codes)
    return codes.apply_op("Equal", unseen_code).apply_op("Where", matched_codes, codes)


def _generate_spellings(texts: list[str]) -> set[str]:
    """Return `texts` with their common case variants and number formats."""
    spellings = {"", "0", "1", *texts}
    for text in texts:
        spellings |= {text.lower(), text.upper(), text.title(), text.capitalize()}
        if (number := parse_number(text)) and not number.unit:
            value = number.get_value(".")
            spellings |= {format_label(value), repr(value)}
    return spellings


def _make_pattern(text: str) -> str:
    return f"{_SPACE}+".join(map(re.escape, text.split()))


def _find_matching_pattern(text: Tensor, patterns: list[str], keep_case: bool) -> Tensor:
    """Return the 1-based index of the only matching pattern, or 0. One regex match determines each bit of the index."""
    flags = "" if keep_case else "(?i)"
    pattern_index = text.graph.as_tensor(0)
    for bit in range(len(patterns).bit_length()):
        bit_mask = 1 << bit
        alternatives = "|".join(pattern for index, pattern in enumerate(patterns, 1) if index & bit_mask)
        has_bit = text.apply_op("RegexFullMatch", pattern=f"{flags}{_SPACE}*(?:{alternatives}){_SPACE}*")
        pattern_index = pattern_index.apply_op("Add", has_bit.cast_to(INT64).apply_op("Mul", bit_mask))
    return pattern_index
