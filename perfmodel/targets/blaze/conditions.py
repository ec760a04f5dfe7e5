"""What the library's kernels have in common. Their blocks check none of it: a tiling that breaks a
condition would overwrite a buffer, or have a field ignored, and not fail to build."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import DTYPES
from perfmodel.targets.target import Choices
from perfmodel.tiler.shape import Choice

Needs = dict[str, Callable[[Family], bool]]
Limits = dict[str, Callable[[Any, Family], Any]]
Rules = dict[str, Callable[[Any, Plan], bool]]
Settle = Callable[[Choice, Family], Choice]

WINDOW = 4  # tile rows in a band. It is a constant of the kernels, and no field of a TilingData
ACCUMULATOR_BYTES = 4

ON_950: Needs = {
    "runs only on the 950; for this chip use the target catlass": lambda u: (
        u.hw.paths.l0c_to_ub is not None
    )
}
NO_GROUPS: Needs = {"takes no groups": lambda u: not u.problem.groups}
NO_EPILOGUE: Needs = {"has no epilogue": lambda u: u.problem.epilogue == "none"}
NO_BATCH: Needs = {"takes no batch": lambda u: u.problem.batch == 1}
DENSE_BATCHES: Needs = {
    "takes no trans_batch_a or trans_batch_c": lambda u: (
        not (u.problem.trans_batch_a or u.problem.trans_batch_c)
    )
}

# The plainest kernel. An entry states how it differs.
PLAIN: Choices = {
    "scheduler": ("serpentine",),
    "swizzle_offset": (WINDOW,),
    "swizzle_direction": (0,),
    "grid_m": (1,),
    "dealing": ("round_robin",),
    "preload": ("none",),
    "k_shuffle": (False,),
    "slicing": ("equal",),
    "full_load": ("none",),
    "split_k": (1,),
    "segment_k": (0,),
    "iter_batch_l1": (1,),
    "iter_batch_l0": (1,),
    "l1_buffers": (2,),
    "l1_layout": ("banked",),
    "l0_buffers": (2,),
    "unit_flag": (True,),
    "output": ("direct",),
    "epilogue_p_tiles": (1,),
    "l2_bypass": ("none",),
}
WHOLE_TILES: Choices = {"tail_split": (False,), "tail_m": (1,), "tail_n": (1,)}
TO_VECTOR_CORES: Choices = {"output": ("ub",), "ub_buffers": (1,)}
STREAMK: Choices = {name: values for name, values in PLAIN.items() if name != "split_k"}
STREAMK |= WHOLE_TILES | {"scheduler": ("streamk",)}


def as_settled(settle: Settle) -> Callable[[Any, Plan], bool]:
    """The rule that a tiling has the values that its kernel chooses for itself."""
    return lambda t, plan: settle(vars(t), plan.units).items() <= vars(t).items()


def size(units: Family, elements: Any) -> Any:
    """The bytes of so many elements of an operand."""
    return elements * units.a_type.bits // 8


def bias_bytes(units: Family, columns: Any) -> Any:
    problem = units.problem
    return problem.bias * columns * DTYPES[problem.bias_dtype].bits // 8


def last_wave(plan: Plan) -> int:
    t = plan.tiling
    return plan.units.tile_count(t.l1_m, t.l1_n) % t.cores_used


def _whole_fractals(t: Any, units: Family) -> Any:
    """L1 holds fractals of 16 rows of 32 bytes, and its slots are as large as the tile says."""
    problem = units.problem
    along_m = (not problem.trans_a) | (t.base_m % units.c0 == 0)
    return along_m & (problem.trans_b | (t.base_n % units.c0 == 0))


def _whole_k_fractals(t: Any, units: Family) -> Any:
    """Only fp32 has fractals of fewer than 16 along K, and only where K is contiguous."""
    problem = units.problem
    if problem.trans_b and not problem.trans_a:
        return True
    return (t.base_k % units.m == 0) & (t.l1_k % units.m == 0)


L0_TILE: Limits = {
    "needs a side that is contiguous in memory to be whole fractals of 32 bytes": _whole_fractals,
    "needs K steps in multiples of 16, unless K is contiguous in A and B": _whole_k_fractals,
    "takes base_n up to half the bias table": lambda t, u: (
        (not u.problem.bias) | (2 * ACCUMULATOR_BYTES * t.base_n <= u.hw.buffers.bias_table)
    ),
}
TILE: Limits = {
    "has the same tile in L1 as in L0, but for an operand that it holds": lambda t, u: (
        ((t.l1_m == t.base_m) | (t.full_load == "a"))
        & ((t.l1_n == t.base_n) | (t.full_load == "b"))
    ),
    **L0_TILE,
}
SLICES_LAST_WAVE: Rules = {
    "needs a last wave whose tiles it can slice: split_k over 1": lambda t, p: p.split_tiles > 0
}


def rows_on_a_vector_core(t: Any, units: Family) -> Any:
    return ceil_div(t.base_m, units.hw.cores.vector_per_cube)


def whole_k(units: Family) -> int:
    """The depth of an operand that stays in L1."""
    return round_up(units.k_max, max(units.k, units.m))


def _whole_steps(t: Any, plan: Plan) -> bool:
    return t.l1_k_b % t.base_k == 0 and (plan.held_a or t.l1_k_a % t.base_k == 0)


WHOLE_STEPS: Rules = {"counts L1 depths in whole steps of base_k": _whole_steps}
