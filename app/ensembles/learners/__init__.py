"""One module for each spec `kind`, which defines `fit(spec, data, context) -> FitResult`. See docs/architecture.md."""
