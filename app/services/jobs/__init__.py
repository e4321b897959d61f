"""Training jobs and batches, from submission to publication."""
