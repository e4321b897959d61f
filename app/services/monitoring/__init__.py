"""Worker heartbeats, Prometheus metrics and input drift."""
