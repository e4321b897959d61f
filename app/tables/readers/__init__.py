"""Readers that split each file format into a `RawTable` of unparsed cells."""
