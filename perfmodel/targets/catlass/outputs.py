"""The ways from L0C to C: what each epilogue computes, the UB that it needs, and its types."""

from __future__ import annotations

from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.family import Family
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.catlass.entry import WIDE, Aliases, Output

_WORD = 4  # bytes of a sum, and of a scale
_LANES = 2  # the vector cores that share a tile's rows
_UB_ALIGNMENT = 32
_BLOCK = "Epilogue::Block::BlockEpilogue"
_TILE = "Epilogue::Tile::"
_FUSION = "Epilogue::Fusion::"
ELEMENTWISE = {"add": "TileElemWiseAdd", "gelu": "TileElemWiseGelu", "silu": "TileElemWiseSilu"}
VISITORS = {"add": "Add", "mul": "Mul", "silu": "Silu", "sigmoid": "Sigmoid"}


def _share(t: Any) -> Any:
    return ceil_div(t.base_m, _LANES)


def _elementwise(t: Any, problem: Matmul) -> Aliases:
    adds = problem.epilogue == "add"
    types = "CType, CType, CType" if adds else "CType, DType"
    policy = f"Epilogue::EpilogueAtlasA2ElemWise{'One' if adds else 'No'}Source"
    return {
        **({} if adds else {"DType": "Gemm::GemmType<ElementD, LayoutC>"}),
        "computeLength": _share(t) * t.base_n,
        "TileEpilogue": f"{_TILE}{ELEMENTWISE[problem.epilogue]}<ArchTag, CType, computeLength>",
        "EpilogueTileCopy": f"{_TILE}TileCopy<ArchTag, {types}>",
        "BlockEpilogue": f"{_BLOCK}<{policy}, {types}, TileEpilogue, EpilogueTileCopy>",
    }


def _a2_per_token(t: Any, problem: Matmul) -> Aliases:
    types = "CType, ScaleType, ScaleType, DType"
    return {
        "ScaleType": "Gemm::GemmType<float, layout::VectorLayout>",
        "DType": "Gemm::GemmType<ElementD, LayoutC>",
        "ComputeType": "Gemm::GemmType<float, layout::RowMajor>",
        **_broadcasts("", "ComputeType", problem),
        "EpilogueTileCopy": f"{_TILE}TileCopy<ArchTag, {types}>",
        "BlockEpilogue": _dequantiser("", types),
    }


def _a2_per_token_tla(t: Any, problem: Matmul) -> Aliases:
    return {
        **_broadcasts("Tla", "float", problem),
        "EpilogueTileCopy": _dequantiser_copy("layout::RowMajor"),
        "BlockEpilogue": _dequantiser("Tla", "ElementC, float, float, ElementD"),
    }


def _broadcasts(suffix: str, compute: str, problem: Matmul) -> Aliases:
    rows = 16 if problem.c_dtype == "fp32" else 32  # for two stages to fit UB
    arguments = f"{suffix}<ArchTag, {compute}, EpilogueTileShape"
    return {
        "EpilogueTileShape": f"MatrixShape<{rows}, 256>",
        "TileRowMul": f"{_TILE}TileRowBroadcastMul{arguments}>",
        "TileBroadcast": f"{_TILE}TileBroadcastOneBlk{arguments}::ROW>",
        "TileColumnMul": f"{_TILE}TileOneBlkColumnBroadcastMul{arguments}>",
    }


def _dequantiser(suffix: str, types: str) -> str:
    return (
        f"{_BLOCK}<Epilogue::EpilogueAtlasA2PerTokenDequant{suffix}<2>, {types}, TileRowMul, "
        f"TileBroadcast, TileColumnMul, EpilogueTileCopy, {_TILE}EpilogueHorizontalTileSwizzle>"
    )


def _dequantiser_copy(scales: str) -> str:
    return (
        f"{_TILE}TileCopyDequantTla<ArchTag, ElementC, LayoutTagC, float, {scales}, "
        f"float, {scales}, ElementD, LayoutTagC>"
    )


def _grouped_per_token(t: Any, problem: Matmul) -> Aliases:
    types = "ElementC, float, float, ElementD"
    return {
        "EpilogueTileShape": f"MatrixShape<{t.base_m}, {t.base_n}>",
        "TileDequant": f"{_TILE}TilePerTokenDequant<ArchTag, {types}, EpilogueTileShape>",
        "EpilogueTileCopy": _dequantiser_copy("layout::VectorLayout"),
        "BlockEpilogue": (
            f"{_BLOCK}<Epilogue::EpilogueAscend950PerTokenDequantTla<{t.ub_buffers}>, "
            f"EpilogueTileShape, {types}, TileDequant, EpilogueTileCopy>"
        ),
    }


def _per_token(t: Any, problem: Matmul) -> Aliases:
    types = "L0TileShape, ElementD, ElementC, float, float, float"
    return {"BlockEpilogue": f"{_BLOCK}<Epilogue::BlockEpilogueDequant, {types}>"}


def _per_block(t: Any, problem: Matmul) -> Aliases:
    bias = "float" if problem.bias else "void"
    types = f"L0TileShape, ElementD, ElementC, {bias}, float, float, LayoutTagA, LayoutTagB"
    return {"BlockEpilogue": f"{_BLOCK}<Epilogue::BlockEpiloguePertile, {types}>"}


def _through_ub(t: Any, problem: Matmul) -> Aliases:
    halves = str(problem.c_type.bits == 8 * _WORD).lower()
    policy = f"Epilogue::EpilogueAscend950Fixpipe<{halves}>"
    return {"BlockEpilogue": f"{_BLOCK}<{policy}, L0TileShape, ElementC, ElementC>"}


def _visitor(t: Any, problem: Matmul) -> Aliases:
    """A tree of nodes, from the sums to the store. Each but the store has two buffers in UB."""
    in_ub, narrow = t.output == "ub", problem.c_dtype != "fp32"
    aliases: Aliases = {
        "LayoutD": "decltype(tla::MakeLayout<ElementD, LayoutTagC>(0U, 0U))",
        "Sums": f"{_FUSION}VisitorAccLoad<ElementC, {str(in_ub).lower()}>",
    }
    nodes, inputs = 1 + (not in_ub) + narrow, "Sums"
    if problem.function.operand:
        operand = f"{_FUSION}VisitorAuxLoad<ElementD, LayoutD>"
        aliases["Operand"] = _cast("ElementC, ElementD", operand) if narrow else operand
        nodes, inputs = nodes + 1 + narrow, "Sums, Operand"
    compute = f"{_FUSION}VisitorCompute<{_FUSION}{VISITORS[problem.epilogue]}, ElementC>"
    aliases["Result"] = f"{_FUSION}TreeVisitor<{compute}, {inputs}>"
    rounding = "ElementD, ElementC, AscendC::RoundMode::CAST_RINT"
    stored = _cast(rounding, "Result") if narrow else "Result"
    room = "(ArchTag::UB_SIZE - ArchTag::L0C_SIZE / 2)" if in_ub else "ArchTag::UB_SIZE"
    length = f"{room} / {2 * nodes} / sizeof(ElementC) / {_UB_ALIGNMENT} * {_UB_ALIGNMENT}"
    policy = f"Epilogue::EpilogueVisitor<{str(in_ub).lower()}>"
    return aliases | {
        "EVG": f"{_FUSION}TreeVisitor<{_FUSION}VisitorAuxStore<ElementD, LayoutD>, {stored}>",
        "ComputeLength": f"Int<{length}>",
        "BlockEpilogue": f"{_BLOCK}<{policy}, ArchTag, ComputeLength, EVG, ElementC>",
    }


def _cast(arguments: str, source: str) -> str:
    return f"{_FUSION}TreeVisitor<{_FUSION}VisitorCast<{arguments}>, {source}>"


def _sums_fit_half_l0c(t: Any, units: Family) -> Any:
    return _share(t) * round_up(t.base_n, _UB_ALIGNMENT) * _WORD <= units.hw.buffers.l0c // 2


def _stages_fit(t: Any, units: Family) -> Any:
    stage = (_share(t) * t.base_n + t.base_m + t.base_n) * _WORD
    return t.ub_buffers * stage <= units.hw.buffers.ub


DIRECT = Output(epilogues=("none", "relu"))
REDUCED = Output()  # a kernel that splits K cannot have FixPipe's relu
DESCALED = Output(
    descales=("per_tensor", "per_channel"),
    c_dtypes=(*WIDE, "int8"),
    note="One descale serves all groups.",
)
ADD = Output(
    "gm", epilogues=("add",), c_dtypes=("fp16", "fp32"), ub_buffers=(2,), aliases=_elementwise
)
ACTIVATION = Output("gm", ("none",), ("gelu", "silu"), ("fp16", "fp32"), (2,), True, _elementwise)
_HALVES = ("fp16", "bf16")
A2_PER_TOKEN = Output("gm", ("per_token",), ("none",), _HALVES, (2, 1), True, _a2_per_token)
A2_PER_TOKEN_TLA = Output("gm", ("per_token",), ("none",), WIDE, (2, 1), True, _a2_per_token_tla)
THROUGH_UB = Output("ub", c_dtypes=WIDE, aliases=_through_ub)
GM_VISITOR = Output("gm", ("none",), tuple(VISITORS), WIDE, (2,), True, _visitor)
UB_VISITOR = Output(
    "ub",
    epilogues=tuple(VISITORS),
    c_dtypes=WIDE,
    keeps_sums=True,
    aliases=_visitor,
    limits={"gives the sums half of L0C's size in UB, in rows of 32 elements": _sums_fit_half_l0c},
)
PER_TOKEN = Output(
    "ub",
    descales=("per_token",),
    c_dtypes=WIDE,
    keeps_sums=True,
    aliases=_per_token,
    note="Its quant modes are PERTOKEN_MODE and PERCHANNEL_MODE.",
)
GROUPED_PER_TOKEN = Output(
    "ub",
    descales=("per_token",),
    c_dtypes=WIDE,
    ub_buffers=(1, 2),
    keeps_sums=True,
    aliases=_grouped_per_token,
    limits={"needs each stage of half a tile, with its scales, to fit UB": _stages_fit},
)
PER_BLOCK = Output("ub", ("per_block",), ("none",), WIDE, (2,), True, _per_block)
