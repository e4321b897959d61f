"""The report on the members of an ensemble."""
