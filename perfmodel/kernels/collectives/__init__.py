"""Matmuls fused with a collective. Each operator is mixed into whichever family multiplies."""
