"""An entry's `using` lines, from the elements and tile shapes to the kernel."""

from __future__ import annotations

import textwrap
from typing import Any

from perfmodel.kernels.plan import Plan
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.catlass import policies, schedulers
from perfmodel.targets.catlass.entry import ELEMENTS, Aliases, Entry

CORES = "aicCoreUsed"  # as the examples name it
FOLDED = "The batches share B, so m counts the rows of all of them."
_WIDTH = 120
_HEADERS = {  # by the start of the names that each declares
    "Gemm::Block::BlockSchedulerAswt": "gemm/block/block_scheduler_aswt",
    "Epilogue::Block::": "epilogue/block/block_epilogue",
    "Epilogue::Fusion::": "epilogue/fusion/fusion",
    "Epilogue::Tile::TileCopy": "epilogue/tile/tile_copy",
    "Epilogue::Tile::TileElemWiseAdd": "epilogue/tile/tile_elemwise_add",
    "Epilogue::Tile::TileElemWiseGelu": "epilogue/tile/tile_elemwise_gelu",
    "Epilogue::Tile::TileElemWiseSilu": "epilogue/tile/tile_elemwise_silu",
    "Epilogue::Tile::TileRowBroadcastMul": "epilogue/tile/tile_broadcast_mul",
    "Epilogue::Tile::TileBroadcastOneBlk": "epilogue/tile/tile_broadcast_one_blk",
    "Epilogue::Tile::EpilogueHorizontalTileSwizzle": "epilogue/tile/tile_swizzle",
    "Epilogue::Tile::TilePerTokenDequant": "epilogue/tile/tile_pertoken_dequant",
}


def using_lines(entry: Entry, plan: Plan) -> str:
    t, problem = plan.tiling, plan.problem
    aliases = _operands(entry, problem) | _pipeline(entry, t, problem)
    aliases |= _tla_block(entry, problem) if entry.policy.tla else _block(problem)
    aliases |= entry.output.aliases(t, problem)
    aliases["BlockScheduler"] = _scheduler(entry, t)
    if entry.reducer:
        aliases |= {"ElementSum": ELEMENTS[problem.a_type.accumulator], "ReduceAdd": entry.reducer}
    if "workspaceStages" in entry.arguments:
        aliases["workspaceStages"] = t.ub_buffers
    aliases["MatmulKernel"] = f"Gemm::Kernel::{entry.kernel}<{entry.arguments}>"
    aliases[CORES] = t.cores_used
    lines = "\n".join(_declaration(*alias) for alias in aliases.items())
    headers = [f"gemm/kernel/{entry.source}"]
    headers += [header for name, header in _HEADERS.items() if name in lines]
    comments = [
        *filter(None, _comments(entry, plan)),
        "It needs the namespaces Catlass and tla, the headers of examples/00_basic_matmul, and:",
        *(f'#include "catlass/{header}.hpp"' for header in headers),
        *["struct MatmulShape { uint32_t m, n, k; };"] * ("MatmulShape" in entry.arguments),
    ]
    return "".join(f"// {line}\n" for line in comments) + lines


def _comments(entry: Entry, plan: Plan) -> list[str]:
    problem = plan.problem
    passes = ", and pass that as aicCoreNum" * (entry.scheduler.cuts == ("split_k",))
    return [
        f"{entry.kernel} for {problem.describe()}",
        f"Launch it on {CORES} cores{passes}.",
        FOLDED * plan.tiling.fold_batch,
        "The batch count is 1." * (entry.takes == "batches" and problem.batch == 1),
        "An operand that all batches share has a batch stride of 0."
        * (problem.batch_a != problem.batch_b),
        "All rows are one group." * ("groups" in entry.takes and not problem.groups),
        f"The epilogue's groupSizeM is {problem.scale_block_m}." * plan.units.per_block,
        entry.note,
        entry.output.note,
    ]


def _declaration(name: str, value: str | int) -> str:
    if isinstance(value, int):
        return f"constexpr uint32_t {name} = {value};"
    line = f"using {name} = {value};"
    return textwrap.fill(line, _WIDTH, subsequent_indent="    ", break_long_words=False)


def layout_of_b(problem: Matmul) -> str:
    if problem.b_format == "NZ":
        return "nZ" if problem.trans_b else "zN"
    return "ColumnMajor" if problem.trans_b else "RowMajor"


def _operands(entry: Entry, problem: Matmul) -> Aliases:
    layout = "LayoutTag" if entry.policy.tla else "Layout"
    aliases: Aliases = {
        "ElementA": ELEMENTS[problem.a_dtype],
        "ElementB": ELEMENTS[problem.b_dtype],
        "ElementC": ELEMENTS[problem.c_dtype],
    }
    if entry.output.keeps_sums:
        aliases["ElementC"] = ELEMENTS[problem.a_type.accumulator]
        aliases["ElementD"] = ELEMENTS[problem.c_dtype]
    in_sum = problem.bias and problem.descale != "per_block"
    if entry.policy.tla or in_sum:
        aliases["ElementBias"] = ELEMENTS[problem.bias_dtype] if in_sum else "void"
    return aliases | {
        f"{layout}A": f"layout::{'ColumnMajor' if problem.trans_a else 'RowMajor'}",
        f"{layout}B": f"layout::{layout_of_b(problem)}",
        f"{layout}C": "layout::RowMajor",
    }


def _pipeline(entry: Entry, t: Any, problem: Matmul) -> Aliases:
    policy = entry.policy

    def shape(*sides: int) -> str:
        if policy.tla:
            return f"Shape<{', '.join(f'Int<{side}>' for side in sides)}>"
        return f"GemmShape<{', '.join(map(str, sides))}>"

    values = policies.USUAL | {
        "arch": "ArchTag",
        "unit_flag": t.unit_flag,
        "k_shuffle": t.k_shuffle,
        "hf32": problem.a_dtype == "hf32",
        "scale_factor": t.scale_l1_k // t.l1_k,
        "l0c": t.l0c_buffers,
        "l1": t.l1_buffers,
        "l1_a": 1 if policy.holds_a else t.l1_buffers,
        "l1_b": t.l1_buffers,
        "l0_a": t.l0_buffers,
        "l0_b": t.l0_buffers,
        "unused": False,
    }
    arguments = (values[name] for name in policy.parameters)
    words = [str(value).lower() if isinstance(value, bool) else str(value) for value in arguments]
    return {
        "ArchTag": f"Arch::{entry.arch}",
        "L1TileShape": shape(t.l1_m, t.l1_n, t.l1_k),
        "L0TileShape": shape(t.base_m, t.base_n, t.base_k),
        "DispatchPolicy": f"Gemm::{policy.name}<{', '.join(words)}>",
    }


def _block(problem: Matmul) -> Aliases:
    aliases: Aliases = {f"{x}Type": f"Gemm::GemmType<Element{x}, Layout{x}>" for x in "ABC"}
    types = "AType, BType, CType"
    if problem.bias:
        aliases["BiasType"] = "Gemm::GemmType<ElementBias, layout::VectorLayout>"
        types += ", BiasType"
    if problem.epilogue == "relu":
        aliases["TileCopy"] = f"Gemm::Tile::ReluTileCopy<ArchTag, {types}>"
        types += ", TileCopy" if problem.bias else ", void, TileCopy"
    block = f"Gemm::Block::BlockMmad<DispatchPolicy, L1TileShape, L0TileShape, {types}>"
    return aliases | {"BlockMmad": block}


def _tla_block(entry: Entry, problem: Matmul) -> Aliases:
    aliases: Aliases = {}
    copy, scales, options = "PackedTileCopyTla", "", ", true" * (problem.epilogue == "relu")
    if problem.a_type.is_mx:
        for side, is_b in (("A", "false"), ("B", "true")):
            arguments = f"float8_e8m0_t, LayoutTag{side}, {is_b}"
            layout = f"decltype(tla::MakeMxScaleLayout<{arguments}>(0U, 0U))"
            aliases[f"LayoutMxScale{side}"] = layout
            scales += f"float8_e8m0_t, LayoutMxScale{side}, "
        copy = "PackedMxTileCopyTla"
    elif entry.output.way == "ub":  # only 32-bit results can be shared between the vector cores
        halves = entry.output.keeps_sums or problem.c_dtype == "fp32"
        mode = "SPLIT_M" if halves else "NO_SPLIT"
        copy, options = "PackedTileCopyTlaToUB", f", Gemm::Tile::CopyL0CToUBMode::{mode}"
    elif entry.policy is policies.DEQUANT:
        options = f", false, Gemm::Tile::ScaleGranularity::{problem.descale.upper()}"
    return aliases | {
        "TileCopy": (
            f"Gemm::Tile::{copy}<ArchTag, ElementA, LayoutTagA, ElementB, LayoutTagB, {scales}"
            f"ElementC, LayoutTagC, ElementBias{options}>"
        ),
        "BlockMmad": (
            "Gemm::Block::BlockMmadTla<DispatchPolicy, L1TileShape, L0TileShape, "
            "ElementA, ElementB, ElementC, ElementBias, TileCopy>"
        ),
    }


def _scheduler(entry: Entry, t: Any) -> str:
    arguments = f"{t.swizzle_offset}, {t.swizzle_direction}"
    if entry.scheduler is schedulers.ASWT:
        arguments = "L1TileShape, L0TileShape" + ", true" * ("groups" in entry.takes)
    return f"Gemm::Block::{entry.scheduler.name}<{arguments}>"
