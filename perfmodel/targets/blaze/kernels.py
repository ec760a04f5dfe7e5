"""The kernels of the vendor's operator library."""

from __future__ import annotations

from typing import Any

from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK
from perfmodel.targets.blaze.export import tiling_data
from perfmodel.targets.blaze.tiler.choose import TILER
from perfmodel.targets.target import Choices, LibraryKernel, Target


def _nominal_l1(t: Any, plan: Plan) -> bool:
    """Both libraries lay L1 out for the tile as it is written, however small the problem."""
    if t.full_load != "none" or plan.iterbatch:
        return True
    bits, problem = plan.units.a_type.bits, plan.problem
    # A step deeper than K is never filled, so only its real depth counts.
    a, b = (min(depth, max(plan.step, plan.depth)) for depth in (t.l1_k_a, t.l1_k_b))
    slot = (t.l1_m * a + t.l1_n * b) * bits // 8
    bias = problem.bias * t.l1_n * DTYPES[problem.bias_dtype].bits // 8
    return t.l1_buffers * (slot + bias) <= plan.hw.buffers.l1


def _mx_upper_half(t: Any, plan: Plan) -> bool:
    if not plan.units.mx:
        return True
    streamed = t.l1_n + t.l1_m * (t.full_load == "none")
    slots = t.l1_buffers // 2 * streamed * min(t.l1_k, plan.step) * plan.units.a_type.bits // 8
    scales = streamed * min(t.scale_l1_k, plan.depth + MX_BLOCK) // MX_BLOCK
    return slots + scales + 4 * t.l1_n * plan.problem.bias <= plan.hw.buffers.l1 // 2


def _same_tile(t: Any, plan: Plan) -> bool:
    return (t.l1_m == t.base_m or plan.held_a) and (t.l1_n == t.base_n or plan.held_b)


def _unit_flag(t: Any, plan: Plan) -> bool:
    fused = t.output != "direct" and not plan.units.fixpipe_finishes
    return t.unit_flag == (not fused and not plan.iterbatch)


def _full_load(t: Any, units: Family) -> Any:
    if units.a_type.bits <= 8:
        return (t.full_load == "none") | (t.full_load == "a") & (t.l1_m == t.base_m)
    whole_a, whole_b = t.l1_m >= units.m_max, t.l1_n >= units.problem.n
    return ((t.full_load != "a") | whole_a) & ((t.full_load != "b") | whole_b)


def _shared_choices(units: Family) -> Choices:
    to_vector_cores = "ub" if units.hw.paths.l0c_to_ub else "gm"
    return {
        "swizzle_direction": (0,),
        "l1_buffers": (2, 3, 4) if units.mx else (1, 2, 4),
        "l0_buffers": (2,),
        "epilogue_p_tiles": (1,),
        "output": ("direct", to_vector_cores),
    }


def _streamk_choices(units: Family) -> Choices:
    own: Choices = {"scheduler": ("streamk",), "full_load": ("none",)}
    return _shared_choices(units) | own | ({"l0c_buffers": (1,)} if units.a_type.bits > 8 else {})


_RULES = {
    "has the unit flag on, and off for fusion and iterbatch": _unit_flag,
    "has the same tile in L1 as in L0": _same_tile,
    "loads scales every whole number of L1 steps": lambda t, p: (
        not p.units.mx or t.scale_l1_k % t.l1_k == 0 or t.scale_l1_k >= p.depth
    ),
    "takes base_n up to half the bias table": lambda t, p: (
        not p.problem.bias or 8 * t.base_n <= p.hw.buffers.bias_table
    ),
    "lays L1 out for the nominal tile": _nominal_l1,
    "keeps MX's odd slots in the upper half of L1": _mx_upper_half,
}
BASIC = LibraryKernel(
    name="the basic kernel",
    source="matmul/mat_mul_v3",
    choices=lambda units: _shared_choices(units) | {"scheduler": ("serpentine",), "split_k": (1,)},
    limits={"holds a whole operand, or for quantised types one stripe of A": _full_load},
    rules=_RULES,
    own_depths=lambda units: units.a_type.bits == 8 and not units.mx,
    write=tiling_data,
)
STREAMK = LibraryKernel(
    name="the StreamK kernel",
    source="matmul/mat_mul_v3",
    choices=_streamk_choices,
    rules=_RULES,
    own_depths=BASIC.own_depths,
    write=tiling_data,
)
BLAZE = Target("blaze", "vendor", (BASIC, STREAMK), lambda hw: TILER)
