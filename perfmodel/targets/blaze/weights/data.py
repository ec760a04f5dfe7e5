"""A plan's key and TilingData, for the kernels that convert weights."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.targets.blaze import values as shared
from perfmodel.targets.blaze import weight_structs as structs
from perfmodel.targets.blaze.operators import MX_A8W4, WEIGHT_QUANT, KeyParts
from perfmodel.targets.blaze.quant_data import TYPE_NUMBERS
from perfmodel.targets.blaze.structs import Values
from perfmodel.targets.blaze.weights import split, swat
from perfmodel.targets.blaze.weights.grid import share


def _key(plan: Plan, template: str) -> KeyParts:
    p = plan.problem
    return {
        "chip": "950",
        "template": template,
        "antiquant": p.antiquant,
        "offset": p.antiquant_offset,
        "fp32_bias": p.bias and p.bias_dtype == "fp32",
        "nz": p.b_format == "NZ",
    }


def _on_grid(plan: Plan) -> Values:
    p, t = plan.problem, plan.tiling
    group = MX_BLOCK if p.b_type.is_mx else p.group_size * (p.antiquant == "per_group")
    grid = {"cubeNumBlocksM": t.grid_m, "cubeNumBlocksN": t.cores_used // t.grid_m}
    sizes = {"mSize": p.m, "nSize": p.n, "kSize": p.k, "groupSize": group}
    return shared.cube_tiling(plan) | grid | sizes


def _loads(plan: Plan) -> tuple[int, int] | str:
    """The division of UB that the tiler picks for a tile."""
    p, t = plan.problem, plan.tiling
    if not split.is_fast_class(p):
        return "by type" if p.trans_b else (256, 4)
    if split.has_4_bit_fractals(p):
        return (512, 4) if p.antiquant == "per_group" or t.l1_k > 256 else (256, 4)
    if p.b_type.is_mx or t.l1_k > 512:
        return 1024, 2
    if t.l1_k > 256:
        return 512, 4
    if p.k <= 1024:
        return 256, 4
    return (512, 2) if t.base_n > 128 else (512, 4) if p.k <= 2048 else (1024, 2)


def by_columns(plan: Plan) -> str:
    p, t, values = plan.problem, plan.tiling, _on_grid(plan)
    fast, cores = split.is_fast_class(p), t.grid_m * values["cubeNumBlocksN"]
    rounds = p.n // t.base_n // values["cubeNumBlocksN"]
    whole = rounds * values["cubeNumBlocksN"]
    prefetches = fast and p.m < 512 and p.m * p.k < cores * split.room_for_a(plan.units)
    values |= {
        "singleCoreM": ceil_div(p.m, t.grid_m),
        "singleCoreN": t.base_n,
        "hasBias": p.bias,
        "mainBlockL1Size": t.base_n,
        "mainBlockCount": whole,
        "firstTailBlockL1Size": t.base_n,
        "firstTailBlockCount": ceil_div(p.n, t.base_n) - whole,
        "secondTailBlockL1Size": 0,
        "secondTailBlockCount": 0,
        "weightL2Cacheable": t.l2_bypass == "none",
        "aPreloadSize": prefetches * round_up(ceil_div(p.m * p.k, cores), 64),
    }
    key = _key(plan, "resplit" if fast else "basic") | {"loads": _loads(plan)}
    return WEIGHT_QUANT.export(plan, structs.SPLIT, key, values)


def by_groups(plan: Plan) -> str:
    p, t, values = plan.problem, plan.tiling, _on_grid(plan)
    core_m, core_n = share(p.m, t.grid_m), share(p.n, values["cubeNumBlocksN"])
    n, k, line = min(core_n, t.base_n), min(p.k, t.l1_k_b), 32 * 8 // p.b_type.bits
    if p.trans_b:
        in_ub = {"nBubSize": ceil_div(n, 2), "kBubSize": round_up(k, line)}
    else:
        unit = p.group_size if k > p.group_size else 1
        in_ub = {"nBubSize": round_up(n, line), "kBubSize": ceil_div(k // unit, 2) * unit}
    steps = ceil_div(p.k, t.l1_k_b) * ceil_div(core_n, t.base_n)
    a_slots, b_slots = 1 if plan.held_a else 2, 4 if steps >= 4 else min(steps, 2)
    halves_k = ceil_div(k, in_ub["kBubSize"]) == 2 and in_ub["nBubSize"] == n
    values |= in_ub | {
        # A core that would have no work must be left out of the grid.
        "cubeNumBlocksM": ceil_div(p.m, core_m),
        "cubeNumBlocksN": ceil_div(p.n, core_n),
        "vecCoreParallel": b_slots == 1 and halves_k,
        "AL1Pingpong": a_slots,
        "BL1Pingpong": b_slots,
        "singleCoreM": t.base_m,
        "singleCoreN": t.base_n,
        "singleCoreK": values["stepKa"] * t.base_k,
        "depthB1": b_slots * values["stepKb"],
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
    return MX_A8W4.export(plan, structs.SWAT, {"scales": "mx", "nz": packed}, values)
