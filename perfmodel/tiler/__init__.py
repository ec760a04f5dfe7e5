"""The default tiler: the vendor's rules, and the completion of a partial tiling."""
