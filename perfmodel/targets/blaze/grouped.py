"""GroupedMatmul's kernels. Each group's tiles go to the cores after those of the group before."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from perfmodel.arithmetic import ceil_div, last_extent
from perfmodel.kernels.family import Family
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze import float_conditions as floats
from perfmodel.targets.blaze import grouped_data as data
from perfmodel.targets.blaze import quant_conditions as quant
from perfmodel.targets.blaze.quantised import scales_that_fit
from perfmodel.targets.target import Choices, LibraryKernel, Purpose
from perfmodel.tiler.shape import Choice

KERNELS = "ops-transformer/gmm/grouped_matmul/op_kernel/arch35"
_QUANT = f"{KERNELS}/quant_adaptive_sliding_window_templates"
_MOST_GROUPS = 1024
_MX_LINE = 256  # elements
_LINE = 128  # elements. The kernels on the Matmul API cut a contiguous axis no finer
_TAIL = ("tail_m", "tail_n")


def _layout(units: Family) -> bool:
    problem = units.problem
    if problem.group_axis == "m":
        return not problem.trans_a
    return problem.trans_a and not problem.trans_b and problem.b_format == "ND" and not problem.bias


GROUPS: common.Needs = {
    Purpose("is for groups"): lambda u: bool(u.problem.groups),
    f"takes up to {_MOST_GROUPS} groups": lambda u: len(u.problem.group_sizes) <= _MOST_GROUPS,
    "splits M of an untransposed A, or K with trans_a, a plain ND B and no bias": _layout,
}
_FLOATS = floats.FLOATS | GROUPS
_FLOATS |= {"writes C in A's type, and has no hf32": lambda u: u.problem.c_dtype == u.a_type.name}
_FLOATS |= {
    "needs k and n of NZ weights in whole fractals of 32 bytes": lambda u: (
        u.problem.b_format == "ND" or u.problem.k % u.c0 == u.problem.n % u.c0 == 0
    )
}


def _takes_nz(units: Family) -> bool:
    problem = units.problem
    if problem.a_dtype == "int8":
        return problem.c_dtype != "int8"
    types = {problem.a_dtype, problem.b_dtype}
    return types in ({"fp8_e4m3"}, {"mxfp8"}, {"mxfp4"}) and problem.descale != "per_token"


_QUANTISED = GROUPS | {
    "has a bias only for int8 and fp4": lambda u: (
        not u.problem.bias or u.problem.a_dtype in ("int8", "mxfp4")
    ),
    "takes NZ weights in int8 unless C is too, in e4m3 unless per_token, or in fp4": lambda u: (
        u.problem.b_format == "ND" or _takes_nz(u)
    ),
    "writes int8 only with descale = per_channel": lambda u: (
        u.problem.c_dtype != "int8" or u.problem.descale == "per_channel"
    ),
}
_ON_M: common.Needs = {Purpose("is for groups along M"): lambda u: u.problem.group_axis == "m"}
_FP8_ON_K: common.Needs = {
    "splits K only for fp8 and hif8": lambda u: (
        u.problem.group_axis == "m" or u.problem.a_dtype != "int8"
    )
}


def _float_choices(units: Family) -> Choices:
    """Pieces would cut every group's own last wave, so the library has them only for one group."""
    one_group = len(units.problem.group_sizes) == 1
    return common.PLAIN | quant.BYPASS_B | ({} if one_group else common.WHOLE_TILES)


def own_pieces(fields: Choice, units: Family, contiguous: int = 0) -> Choice:
    """The quantised kernels cut up the last group's last wave themselves, as evenly as they can.
    Where the wave holds another group's tile too, that stays whole and the pieces save nothing.
    `contiguous` is the least piece of an axis that is contiguous in memory."""
    if "base_m" not in fields or "base_n" not in fields:
        return {}
    height, width, n = fields["base_m"], fields["base_n"], units.problem.n
    cores = fields.get("cores_used", units.hw.cores.cube)
    last_wave, rows = units.tile_count(height, width) % cores, units.rows[-1]
    if not 0 < last_wave <= ceil_div(rows, height) * ceil_div(n, width):
        return dict.fromkeys(_TAIL, 1)
    most = cores // last_wave
    least_m = max(units.m, contiguous * units.problem.trans_a)
    least_n = max(units.m, contiguous * (not units.problem.trans_b))
    along_m = min(ceil_div(last_extent(rows, height), least_m), most)
    along_n = min(ceil_div(last_extent(n, width), least_n), most)
    while along_m * along_n > most:
        along_m, along_n = (along_m - 1, along_n) if along_m >= along_n else (along_m, along_n - 1)
    return {"tail_m": along_m, "tail_n": along_n}


def _own_pieces_rules(contiguous: int) -> common.Rules:
    holds = common.as_settled(partial(own_pieces, contiguous=contiguous))
    name = "chooses the last wave's pieces itself; leave tail_m and tail_n open"
    return quant.NESTED | {name: holds}


def _mx_ways(fields: Choice, units: Family) -> Choice:
    """What the MX kernel decides for itself. It makes the tiles of each group equally high, and
    reads B past L2 where one tile spans a group."""
    if "base_m" not in fields or "base_n" not in fields:
        return {}
    problem, rows = units.problem, ceil_div(units.m_max, fields["base_m"])
    lines = (problem.k,) if problem.trans_b else (problem.n, fields["base_n"])
    aligned = problem.b_format == "NZ" or all(extent % _MX_LINE == 0 for extent in lines)
    own = {"even_m": 1 if problem.trans_a else rows, "even_n": 1}
    return own | {"l2_bypass": "b" if rows == 1 and aligned else "none"}


def third_slot_fits(t: Any, units: Family) -> bool:
    """A third slot of A lies in one half of L1, and a third of B in the other."""
    a, b = common.size(units, t.base_m * t.l1_k_a), common.size(units, t.base_n * t.l1_k_b)
    scales = (t.base_m + t.base_n) * quant.scale_bytes(units, t.scale_l1_k)
    half = a + b + scales + common.bias_bytes(units, t.base_n)
    return half + max(a, b) <= units.hw.buffers.l1 // 2


FLOATS = LibraryKernel(
    name="the grouped kernel",
    source=f"{KERNELS}/non_quant/grouped_matmul_kernel_arch35.h",
    needs=_FLOATS | common.NO_EPILOGUE,
    choices=_float_choices,
    limits=floats.STREAMS,
    rules=common.WHOLE_STEPS
    | {
        "reads B past L2 only where a tile spans a group": lambda t, p: (
            t.l2_bypass == "none" or t.base_m >= p.units.m_max
        )
    },
    write=data.floats,
)
CUBE = LibraryKernel(
    name="the grouped cube kernel",
    source=f"{_QUANT}/gqmm_cube_tensor_api_kernel.h",
    needs=quant.descaled("none", "per_tensor", "per_channel") | _QUANTISED | _ON_M,
    choices=lambda u: common.PLAIN,
    own_depths=lambda u: True,
    settle=own_pieces,
    left_to_library=frozenset(_TAIL),
    limits=quant.IN_HALVES,
    rules=_own_pieces_rules(0) | common.WHOLE_STEPS,
    write=data.quantised,
)
CUBE_ON_K = replace(
    CUBE,
    name="the grouped cube kernel for K",
    source=f"{_QUANT}/gqmm_cube_on_the_fly.h",
    needs=quant.descaled("none", "per_tensor", "per_channel")
    | {"takes descale = per_tensor": lambda u: u.problem.descale == "per_tensor"}
    | _QUANTISED
    | _FP8_ON_K
    | {Purpose("is for groups along K"): lambda u: u.problem.group_axis == "k"},
    limits=quant.PACKED,
    settle=lambda fields, u: own_pieces(fields, u, _LINE),
    rules=_own_pieces_rules(_LINE) | common.WHOLE_STEPS,
)
MIX = replace(
    CUBE_ON_K,
    name="the grouped per-token kernel",
    source=f"{_QUANT}/gqmm_mix_online_dynamic.h",
    needs=quant.descaled("per_token") | _QUANTISED | _FP8_ON_K,
    choices=lambda u: common.PLAIN | common.TO_VECTOR_CORES,
    limits=quant.PACKED | quant.FITS_UB,
)
PER_BLOCK = replace(
    CUBE_ON_K,
    name="the grouped per-block kernel",
    source=f"{_QUANT}/gqmm_cgmct_pertile_kernel.h",
    needs=quant.descaled("per_block")
    | GROUPS
    | {
        "takes ND fp8 or hif8 with 1×128 scales, and no bias": lambda u: (
            u.problem.a_dtype != "int8"
            and (u.problem.b_format, u.problem.scale_block_m, u.problem.bias) == ("ND", 1, False)
        )
    },
    choices=lambda u: quant.PER_BLOCK,
    limits=quant.BLOCK_TILES,
)
MX = replace(
    CUBE,
    name="the grouped MX kernel",
    source=f"{_QUANT}/gqmm_tensor_api_mx_kernel.h",
    needs=quant.MX
    | _QUANTISED
    | {
        "takes fp4 only in groups along M, and with k over 2": lambda u: (
            u.a_type.bits == 8 or (u.problem.group_axis == "m" and u.problem.k > 2)
        )
    },
    choices=lambda u: (
        common.PLAIN | quant.BYPASS_B | {"l1_buffers": (2,) if u.problem.trans_a else (2, 3)}
    ),
    evens_edges=True,
    left_to_library=frozenset((*_TAIL, "l2_bypass", "even_m")),
    settle=lambda fields, u: (
        own_pieces(fields, u) | _mx_ways(fields, u) | scales_that_fit(fields, u)
    ),
    write=data.mx,
    rules=_own_pieces_rules(0)
    | quant.MX_SCALES
    | {
        "needs a third slot of A, and of B, to fit a half of L1": lambda t, p: (
            t.l1_buffers < 3 or third_slot_fits(t, p.units)
        ),
        "chooses even_m and l2_bypass itself; leave them open": common.as_settled(_mx_ways),
    },
)

GROUPED = (FLOATS, CUBE, CUBE_ON_K, MIX, PER_BLOCK, MX)
