"""Detection of column types, formats and roles, and column profiling."""
