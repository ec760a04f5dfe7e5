"""CATLASS's kernels for the Ascend950. The simplest for each job comes first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from perfmodel.problem.dtypes import SCALE_BLOCK
from perfmodel.targets.catlass import outputs, policies, schedulers
from perfmodel.targets.catlass.entry import ASCEND950, ENDS, FP8, GROUPED, MX, WIDE, Entry, Stock

_FLOATS = (*WIDE, "hf32", *FP8)
_EITHER = (False, True)
_B_IN_ND = {"takes B in ND": lambda u: u.problem.b_format == "ND"}
_square = partial(Stock, m=256, n=256)

_plain = partial(
    Entry,
    arch=ASCEND950,
    policy=policies.PINGPONG,
    inputs=(*_FLOATS, "int8"),
    output=outputs.DIRECT,
)
_splitting = partial(_plain, output=outputs.REDUCED, bias=_EITHER, bypasses="ab")
_mx = partial(
    _plain,
    policy=policies.MX,
    inputs=MX,
    needs=_B_IN_ND,
)
_aswt = partial(_plain, scheduler=schedulers.ASWT)

_BASIC = _plain(
    "BasicMatmulTla", "basic_matmul_tla", stocks=(_square("43"),), bias=_EITHER, bypasses="ab"
)
_FULL_LOAD = _plain(
    "MatmulFullLoadATla",
    "matmul_full_loadA_tla",
    policy=policies.FULL_LOAD,
    scheduler=schedulers.CONTIGUOUS,
    stocks=(_square("73", l1_bytes=256, l0_bytes=64, offset=1, direction=0),),
    bias=_EITHER,
    bypasses="ab",
)
_MX = _mx(
    "MxMatmulTla",
    "mx_matmul_tla",
    stocks=(_square("53", l1_bytes=256, direction=0),),
    bias=_EITHER,
    bypasses="ab",
)
_VISITOR = _plain(
    "BasicMatmulTlaUbVisitor",
    "basic_matmul_tla_ub_visitor",
    stocks=(_square("64"),),
    inputs=_FLOATS,
    output=outputs.UB_VISITOR,
    bias=_EITHER,
    bypasses="ab",
)

ENTRIES = (
    _BASIC,
    replace(_BASIC, policy=policies.ASYNC),
    _FULL_LOAD,
    replace(
        _FULL_LOAD,
        scheduler=schedulers.SWIZZLE,
        stocks=(_square("73", l1_bytes=256, l0_bytes=64, direction=0),),
    ),
    _splitting(
        "MultiCoreSplitkMatmulTla",
        "multi_core_splitk_matmul_tla",
        scheduler=schedulers.SPLIT_K,
        stocks=(_square("68", direction=0),),
    ),
    _splitting(
        "StreamkMatmulTla",
        "streamk_matmul_tla",
        scheduler=schedulers.STREAMK,
        stocks=(_square("66", direction=0),),
    ),
    _splitting(
        "TailMultiCoreSplitkMatmulTla",
        "tail_multi_core_splitk_matmul_tla",
        scheduler=schedulers.TAIL_SPLIT_K,
        stocks=(_square("69", direction=0),),
    ),
    _aswt(
        "KernelMatmulMixFixpipeOpti",
        "matmul_mix_fixpipe_opti",
        stocks=(_square("46", l1_bytes=256),),
        inputs=(*WIDE, "hf32"),
        output=outputs.THROUGH_UB,
    ),
    _plain("BatchedMatmulTla", "batched_matmul_tla", stocks=(_square("67"),), takes="batches"),
    _plain(
        "StridedBatchedMatmulTla",
        "strided_batched_matmul_tla",
        policy=policies.PINGPONG_V2,
        stocks=(Stock("45"),),
        inputs=(*WIDE, "int8"),
        takes="strided batches",
    ),
    _plain(
        "GroupedMatmulSliceMTla",
        "grouped_matmul_slice_m_tla",
        stocks=(_square("60", direction=1), _square("60", direction=0)),
        takes="groups on m",
        bypasses="b",
        arguments=GROUPED,
        note=ENDS,
    ),
    _VISITOR,
    replace(
        _VISITOR,
        kernel="BasicMatmulTlaVisitor",
        source="basic_matmul_tla_visitor",
        output=outputs.GM_VISITOR,
    ),
    _MX,
    replace(_MX, scheduler=schedulers.ASWT),
    _mx(
        "MxBatchedMatmulTla",
        "mx_batched_matmul_tla",
        stocks=(_square("58", l1_bytes=256),),
        takes="batches",
        bypasses="ab",
    ),
    _mx(
        "GroupedMxMatmulSliceMTla",
        "grouped_mx_matmul_slice_m_tla",
        stocks=(_square("55", l1_bytes=256, direction=1), _square("55", l1_bytes=256, direction=0)),
        takes="groups on m",
        bypasses="b",
        arguments=GROUPED,
        note="The group list holds sizes.",
    ),
    _aswt(
        "QuantMatmulPerGroupPerBlockTla",
        "quant_matmul_per_group_per_block_tla",
        policy=policies.PER_TILE,
        stocks=(Stock("51", 256, SCALE_BLOCK, SCALE_BLOCK, SCALE_BLOCK),),
        inputs=("int8", *FP8),
        output=outputs.PER_BLOCK,
        bias=_EITHER,
        bypasses="ab",
        arguments="GemmCoord, BlockMmad, BlockEpilogue, BlockScheduler",
        needs=_B_IN_ND,
        # Its epilogue takes one block of B's scales, and up to 128 rows on each vector core.
        choices={
            **dict.fromkeys(("base_n", "base_k", "l1_k"), (SCALE_BLOCK,)),
            "unit_flag": (False,),
        },
        limits={
            "takes up to 256 rows, in whole blocks of A's scales": lambda t, u: (
                (t.base_m <= 2 * SCALE_BLOCK) & (t.base_m % u.problem.scale_block_m == 0)
            )
        },
    ),
    _aswt(
        "KernelMatmulDequant",
        "matmul_full_dequant",
        stocks=(Stock("57", l1_bytes=256),),
        inputs=("int8", *FP8),
        output=outputs.PER_TOKEN,
        arguments="MatmulShape, BlockMmad, BlockEpilogue, BlockScheduler",
        needs={
            "takes A and B untransposed, in ND": lambda u: (
                not (u.problem.trans_a or u.problem.trans_b) and u.problem.b_format == "ND"
            )
        },
    ),
    _aswt(
        "GroupedMatmulSliceMPerTokenTla",
        "grouped_matmul_slice_m_per_token_dequant_tla",
        stocks=(_square("47"),),
        inputs=("int8",),
        output=outputs.GROUPED_PER_TOKEN,
        takes="a matrix or groups on m",
        arguments=GROUPED,
        needs={
            "stacks the groups' weights along K, so takes them untransposed and in ND": lambda u: (
                len(u.rows) == 1 or (not u.problem.trans_b and u.problem.b_format == "ND")
            )
        },
        note=ENDS,
    ),
    _aswt(
        "GroupedMatmulSliceMFixpipeDequantTla",
        "grouped_matmul_slice_m_per_tensor_per_channel_dequant_tla",
        policy=policies.DEQUANT,
        stocks=(_square("48", l1_bytes=256, l0_bytes=64),),
        inputs=("int8", *FP8),
        output=outputs.DESCALED,
        takes="a matrix or groups on m",
        bypasses="b",
        arguments=GROUPED,
        needs={
            "cannot descale int8's sums to fp32": lambda u: (
                (u.problem.a_dtype, u.problem.c_dtype) != ("int8", "fp32")
            )
        },
        note=ENDS,
    ),
)
