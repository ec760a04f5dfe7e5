"""The rules by which the vendor's operator library tiles its matmuls.

The constants in this package are those rules' own; buffer sizes and rates come from the spec.
Each step returns fields of a tiling.
"""
