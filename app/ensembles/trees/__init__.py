"""The tree kernels: binning, growth, boosting steps and prediction."""
