"""Row groups of a table, with normalized names that are comparable across files."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import IntArray
from ...tables import Table
from ...tables.parsing.categories import format_label, make_category_key
from ...tables.table import decode_value


class RowGroups(NamedTuple):
    names: list[str]  # the group of missing values has an empty name
    group_indices: IntArray  # (n_rows,) indices into `names`


def compute_row_groups(table: Table, name: str, rows: IntArray | slice = slice(None)) -> RowGroups:
    """Group the selected `rows` by their value in the column `name`."""
    column = table.columns[name]
    profile = next(profile for profile in table.profile.columns if profile.name == name)
    unique_values, group_indices = np.unique(column.get_values(rows), return_inverse=True)
    labels = ("" if math.isnan(value) else decode_value(value, column, profile) for value in unique_values.tolist())
    names = [make_category_key(format_label(label), profile.rule.keep_case) for label in labels]
    return RowGroups(names, group_indices)
