"""Training data, the model contract and the fit context."""
