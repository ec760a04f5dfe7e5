"""CATLASS's kernels for the 910B, which it calls AtlasA2. The simplest for each job comes first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from perfmodel.arithmetic import ceil_div
from perfmodel.targets.catlass import outputs, policies, schedulers
from perfmodel.targets.catlass.entry import A2, ENDS, GROUPED, WIDE, Entry, Stock

_INPUTS = (*WIDE, "int8")
_REDUCING = "BlockMmad, BlockEpilogue, BlockScheduler, ReduceAdd"
_STAGED = "BlockMmad, BlockEpilogue, BlockScheduler, workspaceStages"
_ROOM = "ArchTag::UB_SIZE / sizeof(ElementSum)"
_SPLITK_REDUCER = f"Gemm::Kernel::SplitkReduceAdd<ArchTag, ElementSum, ElementD, 1, {_ROOM}>"

_plain = partial(Entry, arch=A2, inputs=_INPUTS, output=outputs.DIRECT)
_per_token = partial(Entry, arch=A2, inputs=("int8",), output=outputs.A2_PER_TOKEN)
_unstaged = replace(outputs.A2_PER_TOKEN, ub_buffers=(2,))

_FULL_LOAD = _plain(
    "MatmulFullLoadA",
    "matmul_full_loadA",
    policy=policies.A2_FULL_LOAD,
    scheduler=schedulers.CONTIGUOUS,
    stocks=(Stock("25", offset=1, direction=0),),
)
_QUANT_FULL_LOAD = _per_token(
    "QuantMatmulFullLoadATla",
    "quant_matmul_full_loadA_tla",
    policy=policies.SHUFFLED_FULL_LOAD,
    scheduler=schedulers.CONTIGUOUS,
    stocks=(Stock("44", k_shuffle=True, offset=1, direction=0),),
    output=outputs.A2_PER_TOKEN_TLA,
    bypasses="ab",
    arguments=_STAGED,
    choices={"l1_buffers": (2,)},  # as CanImplement assumes
)

ENTRIES = (
    _plain(
        "BasicMatmul",
        "basic_matmul",
        policy=policies.A2_PINGPONG,
        stocks=(Stock("00", direction=0), Stock("04")),
        alike=("PaddingMatmul",),
    ),
    _plain(
        "BasicMatmulPreload",
        "basic_matmul_preload",
        policy=policies.A2_PRELOAD,
        stocks=(
            Stock("21", k_shuffle=True, direction=0),
            Stock("06", k_shuffle=True),
            Stock("06", 256, 128, k_shuffle=True),
        ),
        alike=("OptimizedMatmul", "OptimizedMatmulTla"),
    ),
    _plain(
        "MatmulBias",
        "matmul_bias",
        policy=policies.A2_BIAS,
        stocks=(Stock("20", direction=0),),
        bias=(True,),
    ),
    _plain(  # on this chip the TLA blocks have no copy for a bias
        "BasicMatmulTla",
        "basic_matmul_tla",
        policy=policies.PINGPONG,
        stocks=(Stock("13"),),
        inputs=(*_INPUTS, "hf32"),
        bypasses="ab",
    ),
    _plain(
        "SmallMatmul",
        "small_matmul",
        policy=policies.A2_SMALL,
        scheduler=schedulers.ROW_BY_ROW,
        stocks=(Stock("31", offset=1, direction=0),),
        limits={
            "takes all of K in one L1 step": lambda t, u: t.l1_k >= u.k_max,
            "needs a core for each tile": lambda t, u: (
                ceil_div(u.m_max, t.base_m) * ceil_div(u.problem.n, t.base_n) <= t.cores_used
            ),
        },
        choices={"l1_buffers": (2,)},
    ),
    _FULL_LOAD,
    replace(_FULL_LOAD, scheduler=schedulers.SWIZZLE, stocks=(Stock("25", direction=0),)),
    _plain(
        "SplitkMatmul",
        "splitk_matmul",
        policy=policies.A2_PINGPONG,
        scheduler=schedulers.A2_SPLIT_K,
        stocks=(Stock("09", direction=0), Stock("22")),
        output=replace(outputs.REDUCED, keeps_sums=True),
        arguments=_REDUCING,
        reducer=_SPLITK_REDUCER,
        alike=("PaddingSplitkMatmul",),
    ),
    _plain(
        "StreamkMatmul",
        "streamk_matmul",
        policy=policies.A2_STREAMK,
        scheduler=schedulers.STREAMK,
        stocks=(Stock("37", k_shuffle=True, direction=0),),
        output=outputs.REDUCED,
        arguments=_REDUCING,
        reducer=(
            "Gemm::Kernel::StreamkReduceAdd<ArchTag, BlockScheduler, "
            f"ElementSum, ElementC, {_ROOM}>"
        ),
    ),
    _plain(
        "BatchedMatmul",
        "batched_matmul",
        policy=policies.A2_PINGPONG,
        stocks=(Stock("01"),),
        takes="batches",
    ),
    _plain(
        "StridedBatchedMatmulTla",
        "strided_batched_matmul_tla",
        policy=policies.PINGPONG_V2,
        stocks=(Stock("45"),),
        takes="strided batches",
    ),
    _plain(
        "GroupedMatmulSliceM",
        "grouped_matmul_slice_m",
        policy=policies.A2_ASYNC,
        stocks=(
            Stock("02", k_shuffle=True, direction=1),
            Stock("02", 256, 128, k_shuffle=True, direction=0),
        ),
        takes="groups on m",
        bypasses="b",
        arguments=GROUPED,
        note=ENDS,
    ),
    _plain(
        "GroupedMatmulSliceK",
        "grouped_matmul_slice_k",
        policy=policies.A2_ASYNC,
        stocks=(Stock("05", k_shuffle=True, direction=1),),
        takes="groups on k",
        arguments=GROUPED,
        alike=("GroupedMatmul",),
        note=ENDS,
    ),
    _plain(
        "MatmulEpilogue",
        "matmul_epilogue",
        policy=policies.A2_PINGPONG,
        stocks=(Stock("03"),),
        inputs=WIDE,
        output=outputs.ADD,
    ),
    _plain(
        "MatmulActivation",
        "matmul_activation",
        policy=policies.A2_PINGPONG,
        stocks=(Stock("27"),),
        inputs=WIDE,
        output=outputs.ACTIVATION,
    ),
    _per_token(
        "QuantMatmulMultiStageWorkspace",
        "quant_matmul_multistage_workspace",
        policy=policies.A2_CALLBACK,
        stocks=(Stock("12", k_shuffle=True), Stock("42", 256, 128, k_shuffle=True)),
        arguments=_STAGED,
        alike=("QuantOptimizedMatmulTla",),
    ),
    _QUANT_FULL_LOAD,
    replace(
        _QUANT_FULL_LOAD,
        scheduler=schedulers.SWIZZLE,
        stocks=(Stock("44", k_shuffle=True, direction=0),),
    ),
    _per_token(
        "QuantMultiCoreSplitkMatmulTla",
        "quant_multi_core_splitk_matmul_tla",
        policy=policies.PINGPONG,
        scheduler=schedulers.SPLIT_K,
        stocks=(Stock("52", direction=0),),
        output=replace(outputs.A2_PER_TOKEN_TLA, ub_buffers=(2,)),
        arguments=_REDUCING,
        reducer=_SPLITK_REDUCER.replace("ElementD", "ElementC"),
        choices={"unit_flag": (False, True)},  # its example has the flag on, against the manual
    ),
    _per_token(
        "GroupedMatmulSliceMPerTokenDequantMultiStageWorkspace",
        "grouped_matmul_slice_m_per_token_dequant_multistage_workspace",
        policy=policies.A2_CALLBACK,
        stocks=(Stock("10", k_shuffle=True, direction=0),),
        takes="groups on m",
        bypasses="b",
        arguments=f"{_STAGED}, int64_t",
        note=ENDS,
    ),
    _per_token(
        "GroupedMatmulSliceMPerTokenDequant",
        "grouped_matmul_slice_m_per_token_dequant",
        policy=policies.A2_ASYNC,
        stocks=(Stock("07", l1_bytes=256, l0_bytes=64, k_shuffle=True, direction=0),),
        output=_unstaged,
        takes="groups on m",
        arguments=GROUPED,
        note=ENDS,
    ),
    _per_token(
        "GroupedMatmulSliceKPerTokenDequant",
        "grouped_matmul_slice_k_per_token_dequant",
        policy=policies.A2_ASYNC,
        stocks=(Stock("11", l1_bytes=256, l0_bytes=64, k_shuffle=True, direction=0),),
        output=_unstaged,
        takes="groups on k",
        arguments=GROUPED,
        note=ENDS,
    ),
)
