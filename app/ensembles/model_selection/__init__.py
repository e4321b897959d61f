"""Splits, metrics and search trials."""
