"""The tilers of TransposeBatchMatMul and its quantised form. Their tile is always the same."""

from __future__ import annotations

from perfmodel.arithmetic import round_up
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.tiler.matmul import l1_step
from perfmodel.targets.blaze.tiler.start import START
from perfmodel.tiler.shape import Choice, Shape

_STEP_BYTES = 128  # of K in one MMAD
_MOST_SCALE_STEPS = 32  # L1 steps in one load of MX scales


def choose(shape: Shape) -> Choice:
    base_k = shape.elements(_STEP_BYTES)
    choice = {"base_m": START, "base_n": START, "base_k": base_k, "l0c_buffers": 1}
    if shape.bits > 8 or shape.problem.descale == "per_token":
        return choice | {"l1_k": l1_step(shape, START, START, base_k)}
    l1_k = min(2 * base_k, round_up(shape.k, base_k))
    steps = min(max(shape.k // l1_k, 1), _MOST_SCALE_STEPS) if shape.units.mx else 1
    return choice | {"l1_k": l1_k, "scale_l1_k": steps * l1_k}


def is_followed(problem: Matmul) -> bool:
    """For one shape the library balances the cores by a rule of its own."""
    return problem.a_type.bits <= 8 or problem.m > 16 or (problem.n, problem.k) != (1024, 4096)
