"""Encoding of tables, files and request rows as feature matrices."""
