"""Where the 910B's library quantises A instead of converting B. That changes the values, so its
MSD kernels are not modelled. The conditions are those of `*_tiling_msd.cpp`."""

from __future__ import annotations

from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul

_NOTE = (
    "the vendor's library would run its MSD kernel here, which quantises A and is not modelled; "
    "this is the time of the kernel that converts the weights"
)
_MOST_ROWS = 64


def notes(problem: Matmul, hw: Hardware) -> list[str]:
    return [_NOTE] if _is_picked(problem, hw) else []


def _is_picked(p: Matmul, hw: Hardware) -> bool:
    if hw.paths.ub_to_l1 or p.trans_a or p.groups or p.batch_b > 1 or p.c_dtype == "int8":
        return False
    m, is_int4 = p.m * p.batch, p.b_dtype == "int4"
    if p.antiquant == "per_channel":
        suits_int4 = p.trans_b and p.b_format == "ND" and p.n >= 2 * m
        return m <= _MOST_ROWS and p.k % 32 == p.n % 32 == 0 and (suits_int4 or not is_int4)
    if p.antiquant == "per_group" and is_int4 and not p.trans_b and p.group_size in (64, 128):
        return m <= p.group_size // 8 and p.k % p.group_size == p.n % 64 == 0
    return False
