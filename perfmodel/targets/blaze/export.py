"""A tiling as the fields of a TilingData struct."""

from __future__ import annotations

from typing import Any

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import SCALE_BLOCK

_EVEN_EDGES = {"mBaseTailSplitCnt": 1, "nBaseTailSplitCnt": 1, "mTailMain": 0, "nTailMain": 0}


def _assignments(title: str, fields: dict[str, Any]) -> str:
    return "\n".join(
        [f"// {title}", *(f"{name} = {int(value)};" for name, value in fields.items())]
    )


def _plain_tiling_data(plan: Plan) -> str:
    t, p = plan.tiling, plan.problem
    streamk = t.scheduler == "streamk" and plan.split_tiles > 0
    padded = streamk and p.n > 64 and p.n % 16 != 0 and p.m > 2 and p.m * p.n >= 256
    output = 2 if padded else 0 if t.output == "direct" else 1 if p.c_type.bits < 32 else 2
    model = (
        6
        if t.segment_k
        else 7
        if streamk and p.a_dtype == "fp32" and plan.slice_k >= 2048
        else int(streamk)
    )
    key = (
        2
        | p.trans_a << 4
        | p.trans_b << 6
        | model << 12
        | "nab".index(t.full_load[0]) << 16
        | output << 20
    )
    fields = {"usedCoreNum": t.cores_used, "m": p.m, "n": p.n, "k": p.k}
    fields |= {"mL1": t.l1_m, "nL1": t.l1_n, "kL1": t.l1_k_a}
    fields |= {"baseM": t.base_m, "baseN": t.base_n, "baseK": t.base_k}
    fields |= {"skSingleCoreK": plan.slice_k if streamk else p.k}
    fields |= {"mTailCnt": t.tail_m, "nTailCnt": t.tail_n, **_EVEN_EDGES}
    fields |= {"mmadParam": p.a_dtype == "hf32", "l1BufferNum": t.l1_buffers}
    fields |= {"l0cDB": t.l0c_buffers, "ubDB": t.ub_buffers}
    fields |= {"l2CacheDisable": ("none", "a", "b", "both").index(t.l2_bypass), "sliceM": t.base_m}
    fields |= {"srcNdStride": 1, "rowStride": 1 if p.trans_a else p.k, "innerBatch": 0}
    return _assignments(f"MatMulV3BasicTilingData, tiling key {key}", fields)


def _quantised_tiling_data(plan: Plan) -> str:
    t, p, units = plan.tiling, plan.problem, plan.units
    streamk = t.scheduler == "streamk" and plan.split_tiles > 0
    mix = not (units.mx or units.per_block or units.fixpipe_finishes or streamk)
    kernel = 11 if streamk else 4 if units.per_block else 2 * mix + (t.full_load == "a")
    level, flat = 0 if mix else 1 if units.per_block else 2, streamk or (units.mx and p.batch == 1)
    key = p.trans_a + 4 * p.trans_b + 16 * flat + 256 * kernel + 65536 * level
    modes = {"none": (0, 0), "per_tensor": (0, 1), "per_channel": (0, 2), "per_token": (4, 2)}
    modes["per_block"] = (32 if p.scale_block_m == 1 else 16, 16)
    x1, x2 = (8, 8) if units.mx else modes[p.descale]
    fields = (
        {}
        if flat and not streamk
        else {"batchA": p.batch_a, "batchB": p.batch_b, "batchC": p.batch}
    )
    fields |= {"x1QuantMode": x1, "x2QuantMode": x2}
    if units.per_block:
        fields |= {
            "groupSizeM": p.scale_block_m,
            "groupSizeN": SCALE_BLOCK,
            "groupSizeK": SCALE_BLOCK,
        }
    tile_sides = {"baseM": t.base_m, "baseN": t.base_n, "baseK": t.base_k}
    if mix:
        a, b = ceil_div(p.k if plan.held_a else t.l1_k_a, t.base_k), ceil_div(t.l1_k_b, t.base_k)
        fields |= {"usedCoreNum": t.cores_used, "M": p.m, "N": p.n, "Ka": p.k, "Kb": p.k}
        fields |= {
            "singleCoreM": t.base_m,
            "singleCoreN": t.base_n,
            "singleCoreK": p.k,
            **tile_sides,
        }
        fields |= {"stepKa": a, "stepKb": b, "stepM": 1, "stepN": 1}
        fields |= {"depthA1": a * (1 if plan.held_a else t.l1_buffers), "depthB1": b * t.l1_buffers}
        fields |= {"dbL0A": 2, "dbL0B": 2, "dbL0C": t.l0c_buffers, "isBias": p.bias}
    else:
        fields |= {"m": p.m, "n": p.n, "k": p.k, **tile_sides, "kAL1": t.l1_k_a, "kBL1": t.l1_k_b}
        fields |= {
            "scaleKL1": t.scale_l1_k * units.mx,
            "nBufferNum": t.l1_buffers,
            "isBias": p.bias,
        }
        fields |= {"dbL0C": t.l0c_buffers, "weightMustHitL2": t.l2_bypass not in ("b", "both")}
    if streamk:
        fields |= {"singleCoreK": plan.slice_k, "kL1": t.l1_k_a}
    fields |= {"mTailTile": t.tail_m, "nTailTile": t.tail_n, **_EVEN_EDGES}
    kind = (
        "TilingDataParams"
        if mix
        else "TensorAPIWithoutBatchTilingData"
        if flat and not streamk
        else "BasicAPITilingData"
    )
    return _assignments(
        f"QuantBatchMatmulV3{kind}, tiling key {key}, block dim {t.cores_used}", fields
    )


def tiling_data(plan: Plan) -> str:
    t, quantised = plan.tiling, plan.units.a_type.bits <= 8
    text = _quantised_tiling_data(plan) if quantised else _plain_tiling_data(plan)
    extras = {"windowLen": t.swizzle_offset} if t.swizzle_offset != 4 else {}
    if plan.iterbatch:
        extras |= {"iterBatchL1": t.iter_batch_l1, "iterBatchL0": t.iter_batch_l0}
    return f"{text}\n{_assignments('Blaze scheduler parameters', extras)}" if extras else text
