"""GroupedMatmul's kernels for weights that the vector cores convert. They lay out L1 and UB at
fixed addresses, so each is held to the depths and the largest tile that its tiler writes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.family import Family
from perfmodel.kernels.parts.grid import has_groups
from perfmodel.kernels.parts.group_cuts import spread_widths
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import DType
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze import expert_data as data
from perfmodel.targets.blaze import grouped
from perfmodel.targets.blaze.expert_data import BASE_K, L1_K, SIDE
from perfmodel.targets.blaze.weights.kernels import FLOAT_ACTIVATIONS
from perfmodel.targets.target import Choices, LibraryKernel, Purpose
from perfmodel.tiler.shape import Choice

_KERNELS = f"{grouped.KERNELS}/weight_quant_basic_block"
_SIDE_WITH_BIAS = 240
_GROUP_SIZES = (32, 64, 128, 256)
_PACKED_UNIT = 64  # of n and k, for NZ weights
_LINE_BYTES = 128
# Of the A8W4 kernel:
_A_SLOT = 80 * 1024
_SCALE_K = 4096
_NARROW = 128  # a tile up to this side has deeper steps


def tallest(problem: Matmul) -> int:
    return _SIDE_WITH_BIAS if problem.bias and not problem.a_type.is_mx else SIDE


def layout_for(a: DType, b: DType) -> Choice:
    """The layout of experts' weights, for the types that the library takes in only one."""
    return {"b_format": "NZ", "trans_b": a.is_mx} if b.is_mx and a.family != b.family else {}


def _has_its_layout(units: Family) -> bool:
    problem = units.problem
    layout = layout_for(problem.a_type, problem.b_type) or {"b_format": "ND"}
    return all(problem[name] == value for name, value in layout.items())


def _has_its_scales(units: Family) -> bool:
    p = units.problem
    if not has_groups(p):
        return p.antiquant != "per_tensor"
    return p.b_dtype == "int4" and p.group_size in _GROUP_SIZES and p.k % p.group_size == 0


_ANY_WEIGHTS: common.Needs = common.ON_950 | grouped.GROUPS | common.NO_EPILOGUE
_ANY_WEIGHTS |= {
    "splits only M": lambda u: u.problem.group_axis == "m",
    "takes a group_list of ends or sizes": lambda u: u.problem.group_list != "pairs",
    "has no descale": lambda u: u.problem.descale == "none",
    "takes fp4 only in e2m1": lambda u: u.problem.b_dtype != "mxfp4_e1m2",
    f"needs n and k of fp4 weights in multiples of {_PACKED_UNIT}": lambda u: (
        not u.problem.b_type.is_mx or u.problem.n % _PACKED_UNIT == u.problem.k % _PACKED_UNIT == 0
    ),
}
_WEIGHT_ONLY = _ANY_WEIGHTS | FLOAT_ACTIVATIONS
_WEIGHT_ONLY |= {
    "takes integer weights in ND, and fp4 in NZ without trans_b": _has_its_layout,
    "takes per_channel scales, or for int4 whole groups of 32, 64, 128 or 256": _has_its_scales,
}
_BY_ROWS: Choices = {
    name: values for name, values in common.PLAIN.items() if name != "swizzle_offset"
}
_BY_ROWS |= common.WHOLE_TILES | {"l0c_buffers": (1,), "unit_flag": (False,)}
_IN_BLOCKS: Choices = _BY_ROWS | {"scheduler": ("row_major", "spread"), "l2_bypass": ("none", "b")}
_TILE: common.Limits = common.TILE | {
    f"has tiles of up to {SIDE}×{SIDE}, and with a bias of 16-bit A {_SIDE_WITH_BIAS} rows": (
        lambda t, u: (t.base_m <= tallest(u.problem)) & (t.base_n <= SIDE)
    )
}
_DEPTHS = ("base_k", "l1_k", "l1_k_a", "l1_k_b")


def _steps_between(base_k: tuple[int, int], l1_k: tuple[int, int]) -> common.Limits:
    """The kernel settles its depths. This spares the tuner the pipelines that are far from them."""

    def holds(t: Any, units: Family) -> Any:
        long = (t.base_k >= min(base_k[0], units.k_max)) & (t.l1_k >= min(l1_k[0], units.k_max))
        return long & (t.base_k <= base_k[1]) & (t.l1_k <= l1_k[1])

    return {"has its own base_k and l1_k; leave them open": holds}


def _fixed_depths(fields: Choice, units: Family) -> Choice:
    return dict.fromkeys(_DEPTHS, L1_K) | {"base_k": BASE_K}


def _by_group(fields: Choice, units: Family) -> Choice:
    """The kernels that take a list of blocks make the tiles of each group equally high, and read
    the weights past L2 where one tile spans a group."""
    if "base_m" not in fields:
        return {}
    problem, rows = units.problem, ceil_div(units.m_max, fields["base_m"])
    in_lines = problem.k * problem.b_type.bits % (8 * _LINE_BYTES) == 0
    return {"even_m": rows, "even_n": 1, "l2_bypass": "b" if rows == 1 and in_lines else "none"}


def _a8w4_depths(fields: Choice, units: Family) -> Choice:
    """The kernel works these out for each tile. Here the largest tile's serve all."""
    if not fields.keys() >= {"base_m", "base_n"}:
        return {}
    m, n = min(fields["base_m"], round_up(units.m_max, 16)), min(fields["base_n"], units.problem.n)
    if fields.get("scheduler") == "spread":
        n = max(spread_widths(units, SIDE, fields.get("cores_used", units.hw.cores.cube)))
    b = 2 * L1_K if n <= _NARROW and m * 2 * L1_K <= _A_SLOT else L1_K
    a = b * max(min(ceil_div(n, 2 * m), _A_SLOT // (m * b)), 1)  # so that both load as long
    base_k = 256 if max(m, n) <= _NARROW else 128
    return {"base_k": base_k, "l1_k": b, "l1_k_a": a, "l1_k_b": b, "scale_l1_k": _SCALE_K}


def _spreads_as_its_tiler(t: Any, plan: Plan) -> bool:
    if t.scheduler != "spread":
        return True
    own = data.columns_as_fields(spread_widths(plan.units, SIDE, t.cores_used))
    return own == {"scheduler": t.scheduler, "base_n": t.base_n}


def _settling(
    kernel: LibraryKernel, names: tuple[str, ...], settle: common.Settle
) -> LibraryKernel:
    rule = f"chooses {', '.join(names)} itself; leave them open"
    rules = {**kernel.rules, rule: common.as_settled(settle)}
    return replace(kernel, settle=settle, left_to_library=frozenset(names), rules=rules)


_LISTED = LibraryKernel(
    name="the experts' kernel for a list of blocks",
    source=f"{_KERNELS}/grouped_matmul_weight_quant_resplit_controller.h",
    needs=_WEIGHT_ONLY
    | {
        Purpose("is for fp4, or for [n,k] weights with per_channel scales"): lambda u: (
            u.problem.b_type.is_mx or data.lists_columns(u.problem)
        )
    },
    choices=lambda u: _IN_BLOCKS,
    limits=_TILE | _steps_between((BASE_K, BASE_K), (L1_K, L1_K)),
    rules={f"spreads only tiles of {SIDE} that then differ in width": _spreads_as_its_tiler},
    evens_edges=True,
    converts_weights=True,
    write=data.write,
)
_OWN_WAYS = ("even_m", "even_n", "l2_bypass")
LISTED = _settling(
    _LISTED, (*_DEPTHS, *_OWN_WAYS), lambda t, u: _fixed_depths(t, u) | _by_group(t, u)
)
_HALVING = replace(
    _LISTED,
    name="the experts' basic kernel",
    source=f"{_KERNELS}/grouped_matmul_weight_quant_basic_controller.h",
    needs=_WEIGHT_ONLY
    | {
        Purpose("is for [k,n] integer weights, or for per_group scales"): lambda u: (
            not (u.problem.b_type.is_mx or data.lists_columns(u.problem))
        )
    },
    choices=lambda u: _BY_ROWS | {"scheduler": ("halved",)},
    limits={
        **_LISTED.limits,
        f"halves a tile over {SIDE // 2} wide unless n has one for each core": lambda t, u: (
            (2 * t.base_n <= SIDE) | (u.problem.n >= t.base_n * t.cores_used)
        ),
    },
    rules={},
    evens_edges=False,
)
HALVING = _settling(_HALVING, _DEPTHS, _fixed_depths)
_A8W4 = replace(
    _LISTED,
    name="the experts' MX A8W4 kernel",
    needs=_ANY_WEIGHTS
    | {
        Purpose("is for MX activations"): lambda u: u.mx,
        "takes mxfp8 in e4m3": lambda u: u.problem.a_dtype == "mxfp8",
        "takes weights in NZ with trans_b": _has_its_layout,
        "writes fp16 or bf16, and takes a bias in that type": lambda u: (
            u.problem.c_dtype in ("fp16", "bf16")
            and (not u.problem.bias or u.problem.bias_dtype == u.problem.c_dtype)
        ),
    },
    choices=lambda u: _IN_BLOCKS | {"unit_flag": (True,)},
    limits=_TILE | _steps_between((128, 256), (L1_K, 2 * L1_K)),
    own_depths=lambda u: True,
)
A8W4 = _settling(
    _A8W4,
    (*_DEPTHS, "scale_l1_k", *_OWN_WAYS),
    lambda t, u: _a8w4_depths(t, u) | _by_group(t, u),
)

EXPERTS = (LISTED, HALVING, A8W4)
