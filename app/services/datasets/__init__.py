"""Stored datasets and the bundled samples."""
