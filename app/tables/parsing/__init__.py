"""Conversion of cells to values.

`numbers`, `units`, `bounds`, `dates`, `numeric_dates`, `durations`, `categories` and `missing` define each rule once,
for one cell, and do not import Arrow. The `*_columns` modules try a vectorized cast, then apply those rules to the
distinct cells.
"""
