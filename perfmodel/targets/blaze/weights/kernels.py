"""The 950's kernels for quantised weights. They lay out UB at fixed addresses and check nothing, so
each is held to the tilings that its own tiler could write."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze.weights import data, groups, split, swat
from perfmodel.targets.blaze.weights.grid import share
from perfmodel.targets.target import Choices, LibraryKernel, Purpose
from perfmodel.tiler.shape import Choice

_V2 = "ops-nn/matmul/weight_quant_batch_matmul_v2/op_kernel/arch35"
_V4 = "ops-nn/matmul/quant_batch_matmul_v4/op_kernel/arch35"

_ONE_PRODUCT: common.Needs = common.ON_950 | common.NO_GROUPS | common.NO_BATCH | common.NO_EPILOGUE
_ONE_PRODUCT |= {"has no descale": lambda u: u.problem.descale == "none"}
_WEIGHT_ONLY: common.Needs = _ONE_PRODUCT | {
    Purpose("is for fp16 or bf16 activations"): lambda u: not u.mx,
    "writes A's type": lambda u: u.problem.c_dtype == u.problem.a_dtype,
    "takes a bias in A's type, or in fp32 with bf16": lambda u: (
        u.problem.bias_dtype == u.problem.a_dtype
        or (u.problem.bias_dtype, u.problem.a_dtype) == ("fp32", "bf16")
        or not u.problem.bias
    ),
    "needs rows of 4-bit weights to be whole bytes": lambda u: (
        (u.problem.k if u.problem.trans_b else u.problem.n) * u.problem.b_type.bits % 8 == 0
    ),
}
_ON_A_GRID: Choices = {
    name: values
    for name, values in common.PLAIN.items()
    if name not in ("grid_m", "swizzle_offset")
}
_ON_A_GRID |= common.WHOLE_TILES | {
    "scheduler": ("block",),
    "full_load": ("none", "a"),
    "unit_flag": (False,),
}
_ONE_TILE: common.Limits = common.TILE | {
    "has the same tile in L1 as in L0": lambda t, u: (t.l1_m == t.base_m) & (t.l1_n == t.base_n)
}


def _depth_of_b(t: Any) -> Any:
    with suppress(KeyError):  # the tuner chooses one depth for both first
        return t.l1_k_b
    return t.l1_k


def _split_choices(units: Family) -> Choices:
    bypasses = ("none", "b") if split.is_fast_class(units.problem) else ("none",)
    return _ON_A_GRID | {"l0c_buffers": (1,), "l2_bypass": bypasses}


def _has_its_depth(t: Any, units: Family) -> Any:
    listed = (t.l1_k <= split.L1_K) & (t.l1_k >= units.k_max)
    for depth in split.l1_depths(units.problem):
        listed = listed | (t.l1_k == depth)
    return listed & (t.l1_k % t.base_k == 0)


def _weights_fit(t: Any, units: Family) -> Any:
    problem = units.problem
    usual = (t.l1_k <= split.L1_K) | (t.base_n * t.l1_k <= split.SIDE * split.L1_K)
    return (t.base_n <= split.widest(problem)) & (usual | (problem.antiquant == "per_group"))


def _fits_beside_weights(t: Any, units: Family) -> Any:
    held = t.full_load == "a"
    a = t.base_m * (held * round_up(units.k_max, 16) + (1 - held) * 2 * t.l1_k)
    return a + 2 * t.base_n * t.l1_k <= split.usable_l1(units)


def _rows_each(plan: Plan) -> int:
    return ceil_div(ceil_div(plan.problem.m, plan.tiling.base_m), plan.tiling.grid_m)


def _columns_each(plan: Plan) -> int:
    t = plan.tiling
    return ceil_div(ceil_div(plan.problem.n, t.base_n), t.cores_used // t.grid_m)


SPLIT = LibraryKernel(
    name="the weight-only kernel",
    source=f"{_V2}/cmct_convertor.h",
    needs=_WEIGHT_ONLY
    | {
        Purpose("is for scales by tensor or channel, MX, or int4 NZ"): lambda u: split.takes(
            u.problem
        ),
        "takes NZ weights only of 4 bits, with nothing transposed": lambda u: (
            u.problem.b_format == "ND"
            or (split.has_4_bit_fractals(u.problem) and not u.problem.trans_a)
        ),
    },
    choices=_split_choices,
    limits=_ONE_TILE
    | {
        "has l1_k = 256, or for some weights 512 or 1024, in whole steps of base_k": _has_its_depth,
        "needs a narrower or shallower tile of B to fit its division of UB": _weights_fit,
        "keeps 16 KiB of L1 for a bias, and A must fit beside the weights": _fits_beside_weights,
        "holds A only if K has several steps": lambda t, u: (
            (t.full_load == "none") | (t.l1_k < u.k_max)
        ),
    },
    rules={
        "loads A anew for each tile, so a full load needs one tile for each core": lambda t, p: (
            not p.held_a or _rows_each(p) * _columns_each(p) == 1
        )
    },
    converts_weights=True,
    write=data.by_columns,
)
GROUPS = LibraryKernel(
    name="the weight-only kernel for groups",
    source=f"{_V2}/weight_quant_batch_matmul_v2_reg_base.h",
    needs=_WEIGHT_ONLY
    | {
        Purpose("is for ND weights with per_group scales"): lambda u: (
            (u.problem.antiquant, u.problem.b_format) == ("per_group", "ND")
        ),
        "needs group_size below k": lambda u: u.problem.group_size < u.problem.k,
        "is followed for [n,k] int4 only in groups of 32 or a multiple of 64": lambda u: (
            u.problem.group_size in (32, round_up(u.problem.group_size, 64))
            or not (u.problem.trans_b and u.problem.b_dtype == "int4")
        ),
    },
    choices=lambda u: _ON_A_GRID,
    limits=_ONE_TILE
    | {
        "has tiles of up to 512": lambda t, u: (t.base_m <= 512) & (t.base_n <= 512),
        "needs base_k to divide a group, or to be whole groups": lambda t, u: (
            ((u.problem.group_size % t.base_k == 0) | (t.base_k % u.problem.group_size == 0))
            & (t.base_k % 32 == 0)
        ),
        "needs B's L1 depth to divide a group, or to be whole groups (pairs for [k,n])": (
            lambda t, u: groups.suits_groups(_depth_of_b(t), u)
        ),
        "needs UB to hold four loads of B and two results": lambda t, u: (
            groups.ub_bytes(t.base_n, _depth_of_b(t), u) <= u.hw.buffers.ub
        ),
    },
    rules=common.WHOLE_STEPS
    | {
        "needs one L1 depth to be a multiple of the other": lambda t, p: (
            p.held_a or max(t.l1_k_a, t.l1_k_b) % min(t.l1_k_a, t.l1_k_b) == 0
        ),
        "holds A only if each core has one row of tiles, and K several steps": lambda t, p: (
            not p.held_a or (_rows_each(p) == 1 and t.l1_k_b < p.problem.k)
        ),
        "needs rows of [k,n] weights in whole lines of 128 bytes, or one tile across": (
            lambda t, p: groups.rows_are_whole_lines(
                t.base_n, share(p.problem.n, t.cores_used // t.grid_m), p.units
            )
        ),
    },
    own_depths=lambda u: True,
    converts_weights=True,
    write=data.by_groups,
)


def _scales_that_fit(fields: Choice, units: Family) -> Choice:
    if not fields.keys() >= {"base_m", "base_n", "l1_k", "l1_buffers"}:
        return {}
    return {"scale_l1_k": swat.scale_depth(fields, units) or fields["l1_k"]}


A8W4 = LibraryKernel(
    name="the MX A8W4 kernel",
    source=f"{_V4}/quant_batch_matmul_v4.cpp",
    needs=_ONE_PRODUCT
    | {
        Purpose("is for mxfp8 activations in e4m3"): lambda u: u.problem.a_dtype == "mxfp8",
        "needs trans_b, and no trans_a": lambda u: u.problem.trans_b and not u.problem.trans_a,
        "writes fp16 or bf16": lambda u: u.problem.c_dtype in ("fp16", "bf16"),
        "needs k, and n of NZ weights, in multiples of 8": lambda u: (
            u.problem.k % 8 == 0 and (u.problem.b_format == "ND" or u.problem.n % 8 == 0)
        ),
    },
    choices=lambda u: common.PLAIN | {"l1_buffers": (2, 4), "l0c_buffers": (1,)},
    limits=_ONE_TILE
    | {
        "counts L1's depth in whole steps of base_k": lambda t, u: t.l1_k % t.base_k == 0,
        "needs UB to hold l1_buffers loads of B and as many results": swat.fits_ub,
        "needs each half of L1 to hold half of the slots": lambda t, u: swat.fits_l1(t, u, t.l1_k),
    },
    rules={
        "needs scales for whole steps, which fit beside them": lambda t, p: (
            t.scale_l1_k % t.l1_k == 0 and swat.fits_l1(t, p.units, t.scale_l1_k)
        )
    },
    settle=_scales_that_fit,
    evens_edges=True,
    converts_weights=True,
    write=data.a8w4,
)
WEIGHTS = (SPLIT, GROUPS, A8W4)
