"""Specs, learners and fitted models. Nothing here knows of HTTP or SQL."""
