"""A loaded model and its predictions. No database access."""
