"""Feature attributions and importances."""
