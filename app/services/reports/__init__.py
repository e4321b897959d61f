"""Reports on stored models."""
