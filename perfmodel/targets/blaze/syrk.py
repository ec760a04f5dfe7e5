"""GemmSyrk's kernel."""

from __future__ import annotations

from math import isqrt

from perfmodel.arithmetic import round_down
from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze import operators, structs
from perfmodel.targets.blaze.values import shape_and_tile
from perfmodel.targets.target import Choices, LibraryKernel


def largest_side(units: Family, base_k: int, l1_k: int) -> int:
    """The tile fits half of L0C, a step of it half of L0A, and A's two blocks half of L1."""
    buffers = units.hw.buffers
    in_l0c = isqrt(units.l0c_elements // 2)
    in_l0 = buffers.l0a // 2 // common.size(units, base_k)
    in_l1 = buffers.l1 // 4 // common.size(units, l1_k)
    return round_down(min(in_l0c, in_l0, in_l1), units.m)


def _choices(units: Family) -> Choices:
    own: Choices = {"l0c_buffers": (1,), "l2_bypass": ("none",)}
    return common.PLAIN | units.choices() | common.TO_VECTOR_CORES | own


def _write(plan: Plan) -> str:
    problem, t = plan.problem, plan.tiling
    values = {"batch": problem.batch, "baseBlock": t.base_m, "kL1": t.l1_k}
    values |= {"usedCoreNum": t.cores_used, "alpha": problem.syrk_alpha, "beta": problem.syrk_beta}
    return operators.SYRK.export(plan, structs.SYRK, {}, shape_and_tile(plan) | values)


KERNEL = LibraryKernel(
    name="GemmSyrk's kernel",
    source="ops-nn/matmul/gemm_syrk/op_kernel/arch35/gemm_syrk_basic.h",
    needs=common.ON_950
    | common.DENSE_BATCHES
    | {
        "takes fp16 or bf16, and writes C in A's type": lambda u: (
            u.a_type.bits == 16 and u.problem.c_dtype == u.problem.a_dtype
        )
    },
    choices=_choices,
    limits={"needs the tile to fit half of L0C": lambda t, u: 2 * t.base_m**2 <= u.l0c_elements},
    rules={
        "lays L0 and L1 out for the tile and depths as given, which do not fit": lambda t, p: (
            t.base_m <= largest_side(p.units, t.base_k, t.l1_k)
        ),
        "needs l1_k to be at least base_k": lambda t, p: t.l1_k >= t.base_k,
    },
    write=_write,
)
