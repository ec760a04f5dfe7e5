"""The 950's kernels for quantised weights. They lay out UB at fixed addresses and check nothing, so
each is held to the tilings that its own tiler could write."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.family import Family
from perfmodel.kernels.parts import grid
from perfmodel.kernels.parts.group_ub import groups_of, has_whole_rows, is_paired, ub_bytes
from perfmodel.kernels.plan import Plan
from perfmodel.kernels.schedule import where
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze.weights import data, group_search, split, swat
from perfmodel.targets.target import Choices, LibraryKernel, Purpose
from perfmodel.tiler.shape import Choice

_V2 = "ops-nn/matmul/weight_quant_batch_matmul_v2/op_kernel/arch35"
_V4 = "ops-nn/matmul/quant_batch_matmul_v4/op_kernel/arch35"

_NZ_GROUPS = " or ".join(map(str, split.NZ_GROUPS))
_LONGEST = group_search.LONGEST_SIDE
_ONE_PRODUCT: common.Needs = {
    "runs only on the 950": lambda u: u.hw.paths.ub_to_l1 is not None,
    **common.NO_GROUPS,
    "takes a batch only if it shares B, and so can be folded into m": lambda u: (
        u.problem.batch == 1 or u.problem.foldable
    ),
    **common.NO_EPILOGUE,
    "has no descale": lambda u: u.problem.descale == "none",
}
FLOAT_ACTIVATIONS: common.Needs = {
    Purpose("is for fp16 or bf16 activations"): lambda u: not u.mx,
    "takes no trans_a": lambda u: not u.problem.trans_a,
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
_WEIGHT_ONLY = _ONE_PRODUCT | FLOAT_ACTIVATIONS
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
    "has the same tile in L1 as in L0": lambda t, u: (t.l1_m == t.base_m) & (t.l1_n == t.base_n),
    "needs L0C to hold the tile as it is written": lambda t, u: (
        t.base_m * t.base_n <= u.l0c_elements
    ),
}


def _folded(units: Family) -> Choices:
    return {"fold_batch": (True,)} if units.problem.batch > 1 else {}


def _step_of_b(t: Any, units: Family) -> Any:
    held, depth = t.full_load == "b", t.l1_k
    with suppress(KeyError):  # the tuner chooses one depth for both first
        depth = t.l1_k_b
    return where(held, round_up(units.k_max, t.base_k), depth)


def _split_choices(units: Family) -> Choices:
    bypasses = ("none", "b") if grid.is_fast_class(units.problem) else ("none",)
    evens = (False, True) if units.problem.trans_b or units.problem.b_format == "NZ" else (False,)
    own: Choices = {"l0c_buffers": (1,), "l2_bypass": bypasses, "tail_split": evens}
    return _ON_A_GRID | _folded(units) | own


def _has_its_depth(t: Any, units: Family) -> Any:
    listed = (t.l1_k <= split.L1_K) & (t.l1_k >= units.k_max)
    for depth in split.l1_depths(units.problem):
        listed = listed | (t.l1_k == depth)
    return listed & (t.l1_k % t.base_k == 0)


def _weights_fit(t: Any, units: Family) -> Any:
    problem = units.problem
    usual = (t.l1_k <= split.L1_K) | (t.base_n * t.l1_k <= split.SIDE * split.L1_K)
    return (t.base_n <= round_up(split.widest(problem), 16)) & (usual | grid.has_groups(problem))


def _fits_beside_weights(t: Any, units: Family) -> Any:
    whole = round_up(units.k_max, 16)
    a = t.base_m * where(t.full_load == "a", whole, 2 * where(t.l1_k < whole, t.l1_k, whole))
    return a + 2 * t.base_n * t.l1_k <= grid.usable_l1(units)


def _one_slot(t: Any, side: str) -> Any:
    return (t.full_load == side) | (t.l1_buffers == 1)


def _suits_groups(t: Any, units: Family) -> Any:
    """A step is part of a group, or whole ones. Those that are cut in two come in pairs."""
    size, k = units.problem.group_size, _step_of_b(t, units)
    whole = units.problem.trans_b & (k >= units.k_max)
    return whole | (size % k == 0) | (k % (size * (2 - units.problem.trans_b)) == 0)


def _fits_ub(t: Any, units: Family) -> Any:
    k, slots = _step_of_b(t, units), 2 - _one_slot(t, "b")
    return ub_bytes(groups_of(units.problem), t.base_n, k, slots, slots) <= units.hw.buffers.ub


def _fits_l1(t: Any, plan: Plan) -> bool:
    """Its slots are as large as the tiling says, whatever the problem's extents."""
    whole = round_up(plan.problem.k, t.base_k)
    a = t.base_m * plan.a.slots * (whole if plan.held_a else t.l1_k_a)
    b = t.base_n * plan.b.slots * (whole if plan.held_b else t.l1_k_b)
    biases = min(ceil_div(grid.rectangle(plan)[1], t.base_n), 2) * t.base_n
    return bool(2 * (a + b) + common.bias_bytes(plan.units, biases) <= plan.hw.buffers.l1)


def _one_tile_along(plan: Plan) -> tuple[bool, bool]:
    """Whether a core has one tile along M, and along N."""
    rows, columns = grid.rectangle(plan)
    return rows <= plan.tiling.base_m, columns <= plan.tiling.base_n


def _pairs_odd_groups(t: Any, plan: Plan) -> bool:
    groups, k = groups_of(plan.problem), plan.problem.k
    return not groups.odd or is_paired(groups.size, k, plan.b.depth)


def _nests_depths(t: Any, plan: Plan) -> bool:
    shorter, longer = sorted((t.l1_k_a, t.l1_k_b))
    return plan.held_a or plan.held_b or longer >= plan.problem.k or longer % shorter == 0


def _has_whole_rows(t: Any, plan: Plan) -> bool:
    return has_whole_rows(groups_of(plan.problem), grid.rectangle(plan)[1], t.base_n)


SPLIT = LibraryKernel(
    name="the weight-only kernel",
    source=f"{_V2}/cmct_convertor.h",
    needs=_WEIGHT_ONLY
    | {
        Purpose(
            f"is for scales by tensor or channel, MX, or int4 NZ in groups of {_NZ_GROUPS}"
        ): lambda u: split.takes(u.problem),
        "takes NZ weights only of 4 bits, without trans_b or per_tensor scales": lambda u: (
            u.problem.b_format == "ND"
            or (grid.has_4_bit_fractals(u.problem) and u.problem.antiquant != "per_tensor")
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
        "needs narrower tiles of B to fit its division of UB": lambda t, p: (
            max(run.width for run in grid.runs_of(p) if run.tiles) <= split.widest(p.problem)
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
        Purpose("is for ND weights with per_group scales"): lambda u: grid.by_rectangles(u.problem),
    },
    choices=lambda u: (
        _ON_A_GRID | _folded(u) | {"full_load": ("none", "a", "b"), "l1_buffers": (2, 1)}
    ),
    limits=_ONE_TILE
    | {
        f"has tiles of up to {_LONGEST}": lambda t, u: (
            (t.base_m <= _LONGEST) & (t.base_n <= _LONGEST)
        ),
        "needs base_k to divide a group, or to be whole groups": lambda t, u: (
            ((u.problem.group_size % t.base_k == 0) | (t.base_k % u.problem.group_size == 0))
            & (t.base_k % 32 == 0)
        ),
        "needs B's L1 depth to divide a group, or to be whole groups (pairs for [k,n])": (
            _suits_groups
        ),
        "needs UB to hold a load of B and a result for each of B's slots in L1": _fits_ub,
        "has one L1 buffer only for all of K, and no full load": lambda t, u: (
            (t.l1_buffers == 2) | ((t.l1_k >= u.k_max) & (t.full_load == "none"))
        ),
    },
    rules=common.WHOLE_STEPS
    | {
        "needs rows of C for every row of its grid, in multiples of 16": lambda t, p: (
            ceil_div(p.problem.m, grid.rectangle(p)[0]) == t.grid_m
        ),
        "needs L1 to hold its slots at their full size": _fits_l1,
        "needs one L1 depth to be a multiple of the other": _nests_depths,
        "holds A only if each core has one row of tiles": lambda t, p: (
            not _one_slot(t, "a") or _one_tile_along(p)[0]
        ),
        "has one slot for B only if each core has one column of tiles": lambda t, p: (
            not _one_slot(t, "b") or _one_tile_along(p)[1]
        ),
        "needs [n,k] int4 in pairs of groups, unless those are multiples of 64": _pairs_odd_groups,
        "needs rows of [k,n] weights in whole lines of 128 bytes, or one tile across": (
            _has_whole_rows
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


def _has_cores_for_pieces(t: Any, plan: Plan) -> bool:
    if t.tail_m * t.tail_n * common.last_wave(plan) <= t.cores_used:
        return True
    wave = swat.last_wave(plan.problem, t, t.cores_used)
    return swat.piece_count(wave, [t.tail_m, t.tail_n]) <= t.cores_used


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
    choices=lambda u: common.PLAIN | _folded(u) | {"l1_buffers": (2, 4), "l0c_buffers": (1,)},
    limits=_ONE_TILE
    | {
        "counts L1's depth in whole steps of base_k": lambda t, u: t.l1_k % t.base_k == 0,
        "needs UB to hold l1_buffers loads of B and as many results": swat.fits_ub,
        "needs each half of L1 to hold half of the slots": lambda t, u: swat.fits_l1(t, u, t.l1_k),
    },
    rules={
        "cuts the last wave only into as many pieces as there are cores": _has_cores_for_pieces,
        "needs scales for whole steps, which fit beside them": lambda t, p: (
            t.scale_l1_k % t.l1_k == 0 and swat.fits_l1(t, p.units, t.scale_l1_k)
        ),
    },
    settle=_scales_that_fit,
    evens_edges=True,
    converts_weights=True,
    write=data.a8w4,
)
WEIGHTS = (SPLIT, GROUPS, A8W4)
