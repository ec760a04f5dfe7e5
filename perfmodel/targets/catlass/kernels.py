"""The kernels of CATLASS."""

from __future__ import annotations

from typing import Any

from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK
from perfmodel.targets.catlass.export import using_lines
from perfmodel.targets.catlass.square import TILER
from perfmodel.targets.target import Choices, LibraryKernel, Target
from perfmodel.tiler.shape import Choice


def _nominal_catlass(t: Any, plan: Plan) -> bool:
    buffers, size = plan.hw.buffers, plan.units.a_type.bits / 8
    in_l1 = size + plan.units.mx * t.scale_l1_k / t.l1_k / MX_BLOCK
    streamed = t.l1_n + t.l1_m * (t.full_load == "none")
    bias = plan.problem.bias * t.l1_n * DTYPES[plan.problem.bias_dtype].bits // 8
    held = (t.full_load == "a") * t.l1_m * plan.problem.k * in_l1
    return (
        t.l0_buffers * t.base_m * t.base_k * size <= buffers.l0a
        and t.l0_buffers * t.base_n * t.base_k * size <= buffers.l0b
        and 4 * t.l0c_buffers * t.l1_m * t.l1_n <= buffers.l0c
        and t.l1_buffers * streamed * t.l1_k * in_l1 + held + bias <= buffers.l1
        and (not plan.problem.bias or 4 * t.base_n <= buffers.bias_table)
    )


def _catlass_bypass(t: Any, plan: Plan) -> bool:
    a_once, b_once = t.l1_n >= plan.problem.n, t.l1_m >= plan.units.m_max
    return {"none": True, "a": a_once, "b": b_once, "both": a_once and b_once}[t.l2_bypass]


def _whole_rows(t: Any, plan: Plan) -> bool:
    c0 = plan.units.c0
    return plan.hw.paths.l0c_to_ub is not None or t.l1_m % c0 == t.l1_n % c0 == 0


def _choices(units: Family) -> Choices:
    return {
        "scheduler": ("swizzle",),
        "tail_split": (False,),
        "full_load": ("none", "a"),
        "segment_k": (0,),
        "iter_batch_l1": (1,),
        "l0c_buffers": (2, 1) if units.per_block else (1, 2),
        "output": ("direct",) if units.fixpipe_finishes else ("ub", "gm"),
    }


def _settle(fields: Choice, units: Family) -> Choice:
    l0c_buffers = fields.get("l0c_buffers", 2 if units.per_block else 1)
    settled = {"l2_bypass": "none", "l0c_buffers": l0c_buffers, "unit_flag": l0c_buffers == 1}
    return settled | ({"scale_l1_k": fields["l1_k"]} if "l1_k" in fields else {})


PINGPONG = LibraryKernel(
    name="the ping-pong kernel",
    source="include/catlass/gemm/block/block_mmad_pingpong.hpp",
    choices=_choices,
    limits={
        "has the same tile in L1 as in L0": lambda t, u: (
            (t.l1_m == t.base_m) & (t.l1_n == t.base_n)
        ),
        "does not split K in a full load": lambda t, u: (t.full_load == "none") | (t.split_k == 1),
        "has up to 3 L1 stages with a bias": lambda t, u: t.l1_buffers + u.problem.bias <= 4,
    },
    rules={
        "needs one L0C buffer for the unit flag": lambda t, p: (
            not t.unit_flag or t.l0c_buffers == 1
        ),
        "has one L1 depth, of base_k at least": lambda t, p: t.l1_k_a == t.l1_k >= t.base_k,
        "loads scales every whole number of L1 steps": lambda t, p: (
            not p.units.mx or t.scale_l1_k % t.l1_k == 0
        ),
        "bypasses L2 only for an operand that one tile spans": _catlass_bypass,
        "needs sides of whole 32 bytes on the 910": _whole_rows,
        "needs the nominal tile to fit every buffer": _nominal_catlass,
    },
    settle=_settle,
    write=using_lines,
)
CATLASS = Target("catlass", "catlass", (PINGPONG,), lambda hw: TILER)
