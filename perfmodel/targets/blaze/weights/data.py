"""A plan's key and TilingData, for the kernels that convert weights."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.parts import grid
from perfmodel.kernels.parts.converted import group_slots, row_loads
from perfmodel.kernels.parts.group_ub import STRADDLE, groups_of
from perfmodel.kernels.parts.prefetch import prefetch_size
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.targets.blaze import values as shared
from perfmodel.targets.blaze import weight_structs as structs
from perfmodel.targets.blaze.operators import MX_A8W4, WEIGHT_QUANT, KeyParts
from perfmodel.targets.blaze.quant_data import TYPE_NUMBERS
from perfmodel.targets.blaze.structs import Values
from perfmodel.targets.blaze.weights import swat

_ONE_GROUP = "one group spans K: pass antiquantGroupSize = 0, and a scale for each channel"


def _key(plan: Plan, template: str) -> KeyParts:
    p = plan.problem
    return {
        "chip": "950",
        "template": template,
        "antiquant": grid.scales_of(p),
        "c_scale": template != "groups",  # unused, but that kernel is built only with it set
        "offset": p.antiquant_offset,
        "fp32_bias": p.bias and p.bias_dtype == "fp32",
        "nz": p.b_format == "NZ",
    }


def _on_grid(plan: Plan) -> Values:
    p, t = plan.problem, plan.tiling
    group = MX_BLOCK if p.b_type.is_mx else p.group_size * grid.has_groups(p)
    cores = {"cubeNumBlocksM": t.grid_m, "cubeNumBlocksN": t.cores_used // t.grid_m}
    sizes = {"mSize": p.m, "nSize": p.n, "kSize": p.k, "groupSize": group}
    return shared.cube_tiling(plan) | cores | sizes


def _loads(plan: Plan) -> tuple[int, int] | str:
    """The division of UB that the tiler picks for a tile."""
    p, t = plan.problem, plan.tiling
    if not grid.is_fast_class(p):
        return "by type" if p.trans_b else (256, 4)
    if grid.has_4_bit_fractals(p):
        return (512, 4) if grid.has_groups(p) or t.l1_k > 256 else (256, 4)
    return row_loads(plan)


def by_columns(plan: Plan) -> str:
    p, t, values = plan.problem, plan.tiling, _on_grid(plan)
    for name, run in zip(("main", "firstTail", "secondTail"), grid.runs_of(plan), strict=True):
        values |= {f"{name}BlockL1Size": run.width, f"{name}BlockCount": run.tiles}
    values |= {
        "singleCoreM": ceil_div(p.m, t.grid_m),
        "singleCoreN": t.base_n,
        "hasBias": p.bias,
        "weightL2Cacheable": t.l2_bypass == "none",
        "aPreloadSize": prefetch_size(plan),
    }
    key = _key(plan, "resplit" if grid.is_fast_class(p) else "basic") | {"loads": _loads(plan)}
    one_group = grid.scales_of(p) != p.antiquant
    return WEIGHT_QUANT.export(plan, structs.SPLIT, key, values, *[_ONE_GROUP] * one_group)


def _half_step(plan: Plan, n: int, k: int) -> tuple[int, int]:
    """The columns and the K that one vector core converts at once."""
    groups = groups_of(plan.problem)
    line = 32 * 8 // groups.bits
    if not groups.turned:
        unit = groups.size if k > groups.size else 1
        return round_up(n, line), round_up(ceil_div(k, 2), unit)
    k = round_up(k, line)
    return ceil_div(n, 2), max(k, groups.size + STRADDLE) if groups.odd and k > groups.size else k


def by_groups(plan: Plan) -> str:
    p, t, values = plan.problem, plan.tiling, _on_grid(plan)
    (core_m, core_n), slots = grid.rectangle(plan), group_slots(plan)
    b_steps = ceil_div(p.k, t.base_k) if plan.held_b else values["stepKb"]
    n, k = min(core_n, t.base_n), min(p.k, b_steps * t.base_k)
    half_n, half_k = _half_step(plan, n, k)
    values |= {
        "cubeNumBlocksM": ceil_div(p.m, core_m),
        "cubeNumBlocksN": ceil_div(p.n, core_n),
        "nBubSize": half_n,
        "kBubSize": half_k,
        "vecCoreParallel": slots == 1 and ceil_div(k, half_k) == 2 and half_n == n,
        "AL1Pingpong": plan.a.slots,
        "BL1Pingpong": slots,
        "singleCoreM": t.base_m,
        "singleCoreN": t.base_n,
        "singleCoreK": values["stepKa"] * t.base_k,
        "stepKb": b_steps,
        "depthB1": slots * b_steps,
        "iterateOrder": 1,
    }
    return WEIGHT_QUANT.export(plan, structs.GROUPS, _key(plan, "groups"), values)


def a8w4(plan: Plan) -> str:
    p, t, packed = plan.problem, plan.tiling, plan.problem.b_format == "NZ"
    n, k = swat.block_in_ub(t, plan.units)
    values = shared.shape_and_tile(plan) | shared.edges(plan)
    values |= {
        "tileShapeKL1": t.l1_k,
        "tileShapeScaleKL1": t.scale_l1_k,
        "usedCoreNum": t.cores_used,
        "cubeNumBlocksM": ceil_div(p.m, t.base_m),
        "cubeNumBlocksN": ceil_div(p.n, t.base_n),
        "iterateOrder": 1,
        "mTailTile": t.tail_m,
        "nTailTile": t.tail_n,
        "nBubSize": n,
        "kBubSize": k,
        "groupSize": MX_BLOCK,
        "hasBias": p.bias,
        "hasX1Scale": 1,
        "hasX2Scale": 1,
        "weightNz": packed,
        "yDtype": TYPE_NUMBERS[p.c_dtype],
        "l1BufferNum": t.l1_buffers,
    }
    notes = [f"pass the bias as {p.c_dtype}, C's type"] * (p.bias and p.bias_dtype != p.c_dtype)
    return MX_A8W4.export(plan, structs.SWAT, {"scales": "mx", "nz": packed}, values, *notes)
