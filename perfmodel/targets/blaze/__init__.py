"""The vendor's operator library for the 950: its kernels, its tilers and its TilingData."""
