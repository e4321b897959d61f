"""Evaluation, member reports, explanations and drift of fitted models."""
