"""Fitted feature transformations."""
