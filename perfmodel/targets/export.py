"""A tiling in the forms that users paste."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from perfmodel.arithmetic import ceil_div
from perfmodel.errors import InputError
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import SCALE_BLOCK
from perfmodel.problem.fields import as_flag
from perfmodel.targets.rules import broken_rule
from perfmodel.tiler.default import tile

if TYPE_CHECKING:
    from perfmodel.run.report import Report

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


def _vendor(plan: Plan) -> str:
    t, quantised = plan.tiling, plan.units.a_type.bits <= 8
    text = _quantised_tiling_data(plan) if quantised else _plain_tiling_data(plan)
    extras = {"windowLen": t.swizzle_offset} if t.swizzle_offset != 4 else {}
    if plan.iterbatch:
        extras |= {"iterBatchL1": t.iter_batch_l1, "iterBatchL0": t.iter_batch_l0}
    return f"{text}\n{_assignments('Blaze scheduler parameters', extras)}" if extras else text


def _catlass(plan: Plan) -> str:
    t, p, units = plan.tiling, plan.problem, plan.units
    on_950 = plan.hw.paths.l0c_to_ub is not None

    def shape(*sides: int) -> str:
        if on_950:
            return f"Shape<{', '.join(f'Int<{side}>' for side in sides)}>"
        return f"GemmShape<{', '.join(map(str, sides))}>"

    unit_flag, stages = str(t.unit_flag).lower(), (t.l1_buffers, t.l0_buffers, t.l0c_buffers)
    third = t.scale_l1_k // t.l1_k if units.mx else str(p.a_dtype == "hf32").lower()
    a_stages = 1 if t.full_load == "a" else t.l1_buffers
    arguments = f"ArchTag, {unit_flag}, {third}, {t.l0c_buffers}, false, {a_stages}"
    plain = "MmadAscend950FullLoadA" if t.full_load == "a" else "MmadPingpong"
    arguments += f", {t.l1_buffers}, {t.l0_buffers}, {t.l0_buffers}"
    policy = f"{'MmadMx' if units.mx else plain}<{arguments}>"
    if units.per_block:
        policy = f"MmadPingpongPertile<ArchTag, {unit_flag}>"
    elif not on_950 and stages == (2, 2, 1) and p.a_dtype != "hf32":
        policy = f"MmadAtlasA2Pingpong<{unit_flag}>"
    order = "GemmIdentityBlockSwizzle" + "L1FullLoad" * (t.full_load == "a")
    launch = [f"launch on {t.cores_used} cube cores"]
    launch += [f"split-K factor {t.split_k}"] * (t.split_k > 1)
    launch += [f"output through {t.output.upper()}"] * (t.output != "direct")
    launch += [f"L2 bypass: {t.l2_bypass}"] * (t.l2_bypass != "none")
    return "\n".join(
        (
            f"using ArchTag = Arch::{'Ascend950' if on_950 else 'AtlasA2'};",
            f"using L1TileShape = {shape(t.l1_m, t.l1_n, t.l1_k)};",
            f"using L0TileShape = {shape(t.base_m, t.base_n, t.base_k)};",
            f"using DispatchPolicy = Gemm::{policy};",
            f"using BlockScheduler = Gemm::Block::{order}<{t.swizzle_offset}, "
            f"{t.swizzle_direction}>;",
            f"// {'; '.join(launch)}",
        )
    )


def _hivm(plan: Plan) -> str:
    t = plan.tiling
    lists = {
        "block_sizes": (t.l1_m, t.l1_n, t.l1_k),
        "process_sizes": (t.base_m, t.base_n, t.base_k),
    }
    singles = {
        name: t[name] for name in ("swizzle_offset", "swizzle_direction", "epilogue_p_tiles")
    }
    numbers = sorted({*lists["block_sizes"], *lists["process_sizes"], *singles.values()})
    lines = [f"%c{number}_i64 = arith.constant {number} : i64" for number in numbers]
    lines.append("// the last clauses of hivm.hir.matmul:")
    for name, sides in lists.items():
        lines.append(f"{name}({', '.join(f'%c{side}_i64' for side in sides)} : i64, i64, i64)")
    return "\n".join(lines + [f"{name} = %c{value}_i64 : i64" for name, value in singles.items()])


def _flags(plan: Plan) -> str:
    return " ".join(as_flag(name, value) for name, value in plan.tiling)


# Each form: the target whose rules a tiling must meet, and its writer.
FORMS: dict[str, tuple[str, Callable[[Plan], str]]] = {
    "vendor": ("blaze", _vendor),
    "catlass": ("catlass", _catlass),
    "hivm": ("hivm", _hivm),
    "flags": ("any", _flags),
}


def export(report: Report, form: str) -> str:
    """A report's tiling as `vendor`, `catlass`, `hivm` or `flags` text, if that can express it."""
    form = "vendor" if form == "blaze" else form
    if form not in FORMS or not report.problem:
        raise InputError(
            f"export = {form!r}: takes a matmul's report and one of {', '.join(FORMS)}"
        )
    (target, write), plan = FORMS[form], tile(report.problem, report.tiling, report.hw).plan
    if rule := broken_rule(target, plan):
        raise InputError(
            f"export = {form}: cannot express this tiling, since {rule}; "
            f"tune with --target {target}"
        )
    return write(plan)
