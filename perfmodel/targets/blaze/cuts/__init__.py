"""How the vendor's fused operators (MC2, in ops-transformer) cut their rows into rounds.

The figures in this package are those of the vendor's own estimates. The simulator uses none.
"""
