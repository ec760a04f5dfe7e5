"""Quantised weights: the pairs of unlike types, whose B the vector cores must convert."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perfmodel.problem.dtypes import MX_BLOCK

if TYPE_CHECKING:
    from perfmodel.problem.matmul import Matmul

GROUP_UNIT = 32  # a group size is a multiple of this
INTEGER_WEIGHTS = ("int8", "int4")
_ACTIVATIONS = ("fp16", "bf16")
_PAIRS = (
    "the pairs are two of one type (fp8 and MX formats of one width may mix), fp16 or bf16 with "
    "int8, int4 or mxfp4 weights, and mxfp8 with mxfp4 weights"
)


def check_operands(problem: Matmul) -> None:
    """Refuse types that no kernel multiplies, and scales that do not go with the types."""
    a, b = problem.a_type, problem.b_type
    types = f"a_dtype = {a.name}, b_dtype = {b.name}"
    integers = a.name in _ACTIVATIONS and b.name in INTEGER_WEIGHTS
    fp4 = a.family in (*_ACTIVATIONS, "mxfp8") and b.name == "mxfp4"
    if a.name == "int4":
        raise ValueError("a_dtype = int4: int4 is only for weights, with fp16 or bf16 activations")
    if not (integers or fp4 or (a.family and a.family == b.family)):
        raise ValueError(f"{types}: the chip cannot multiply these; {_PAIRS}")
    if problem.group_size % GROUP_UNIT:
        raise ValueError(f"group_size = {problem.group_size}: must be a multiple of {GROUP_UNIT}")
    if integers and problem.antiquant == "none":
        raise ValueError(f"{types}: needs antiquant = per_tensor, per_channel or per_group")
    if problem.antiquant != "none" and not integers:
        own = f"; mxfp4 has a scale of its own for each {MX_BLOCK}" * fp4
        limit = f"needs fp16 or bf16 activations and int8 or int4 weights, not {types}{own}"
        raise ValueError(f"antiquant = {problem.antiquant}: {limit}")
    if problem.antiquant_offset and not integers:
        raise ValueError("antiquant_offset = True: needs int8 or int4 weights, and antiquant")
    if (integers or fp4) and problem.split_on == "k":
        raise ValueError(f"group_axis = k: must be m, since {b.name} weights are one to a group")
    if (integers or fp4) and problem.descale == "per_block":
        raise ValueError(f"descale = per_block: needs two operands of one type, not {types}")
