"""The model file and its validation."""
