"""CATLASS, the vendor's template library: its kernels, its tiles and its `using` lines."""
