"""Stored models: names, versions, aliases and artifacts."""
