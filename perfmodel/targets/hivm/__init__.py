"""The matmul operations of the HIVM dialect, and their tiling clauses."""
