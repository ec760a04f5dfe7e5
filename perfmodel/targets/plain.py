"""Telling an ordinary matmul from the other operators that a problem can describe."""

from __future__ import annotations

from functools import cache
from typing import Any

from perfmodel.problem.matmul import Matmul

_OF_ANY_MATMUL = (
    *("m", "n", "k", "batch", "batch_a", "batch_b", "groups", "group_axis", "group_list"),
    *("dtype", "a_dtype", "b_dtype", "c_dtype", "trans_a", "trans_b", "b_format"),
    *("bias", "bias_dtype", "descale", "scale_block_m", "epilogue", "round_first"),
    *("swish_beta", "clamp_limit", "glu_alpha", "glu_bias", "mx_scale_rule", "group_size"),
)


@cache
def _other_fields() -> dict[str, Any]:
    return {name: value for name, value in Matmul(m=1, n=1, k=1) if name not in _OF_ANY_MATMUL}


def is_plain(problem: Matmul) -> bool:
    """Whether both operands are of one kind, and no other operator's field is set."""
    unset = _other_fields().items() <= vars(problem).items()
    return unset and problem.a_type.family == problem.b_type.family


def has_row_groups(problem: Matmul) -> bool:
    """Whether groups split M, and take the weights one each and in order."""
    return problem.split_on == "m" and problem.group_weights == tuple(range(problem.weights))
