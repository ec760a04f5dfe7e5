"""Completing a tiling around a library's choice, and making it fit the buffers."""
