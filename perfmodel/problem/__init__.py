"""The vocabulary: data types and their rounding, `Matmul`, `Tiling` and `Machine`."""
