"""The vendor's kernels for quantised weights: their tilers, their rules and their TilingData."""
