"""The tree grower: histograms, split search and row partitioning."""
