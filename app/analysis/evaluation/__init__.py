"""Held-out predictions and the metrics computed from them."""
