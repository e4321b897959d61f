"""Claims jobs, supervises the process that trains them, and publishes their models."""
