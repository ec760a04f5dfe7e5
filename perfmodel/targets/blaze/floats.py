"""MatMulV3, BatchMatMulV3 and FusedMatMul: the kernels for 16- and 32-bit floats."""

from __future__ import annotations

from dataclasses import replace

from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze import float_conditions as floats
from perfmodel.targets.blaze import float_data as data
from perfmodel.targets.target import LibraryKernel, Purpose

_MATMUL = "ops-nn/matmul/mat_mul_v3/op_kernel/arch35"
_BATCH = "ops-nn/matmul/batch_mat_mul_v3/op_kernel/arch35"
_FUSED = "ops-nn/matmul/fused_mat_mul/op_kernel/arch35"
_TO_VECTOR_CORES = common.TO_VECTOR_CORES | {"unit_flag": (False,)}

BASIC = LibraryKernel(
    name="the basic kernel",
    source=f"{_MATMUL}/mat_mul_pingpong_basic.h",
    needs=floats.UNFUSED
    | floats.OWN_OPERANDS
    | {"is not for long fp32 sums": lambda u: not floats.in_segments(u)},
    choices=floats.usual,
    limits=floats.STREAMS,
    write=data.blaze,
)
SEGMENTED = replace(
    BASIC,
    name="the fp32 kernel",
    source=f"{_MATMUL}/mat_mul_basic_split_k.h",
    needs=floats.UNFUSED | common.NO_BATCH | {Purpose("is for long fp32 sums"): floats.in_segments},
    choices=lambda u: floats.usual(u) | floats.segments(u),
)
SEGMENTED_BATCHES = LibraryKernel(
    name="the batched fp32 kernel",
    source=f"{_MATMUL}/mat_mul_pingpong_basic_cmct.h",
    needs=floats.UNFUSED | floats.BATCHES | floats.OWN_OPERANDS | floats.LONG_FP32,
    choices=lambda u: floats.older_block(u) | floats.segments(u),
    settle=floats.flag_if_one_l0c,
    limits=floats.STREAMS,
    rules=floats.FLAG_OR_TWO_L0C,
    write=data.older,
)
A_FULL_LOAD = replace(
    BASIC,
    name="the A full-load kernel",
    source=f"{_MATMUL}/mat_mul_al1_full_load.h",
    needs=floats.UNFUSED | {"needs one A for all batches": lambda u: u.problem.batch_a == 1},
    choices=lambda u: floats.usual(u) | {"full_load": ("a",)},
)
B_FULL_LOAD = replace(
    BASIC,
    name="the B full-load kernel",
    source=f"{_MATMUL}/mat_mul_bl1_full_load.h",
    needs=floats.UNFUSED | {"needs one B for all batches": lambda u: u.problem.batch_b == 1},
    choices=lambda u: (
        floats.usual(u)
        | {"full_load": ("b",), "output": ("direct", "ub") if u.problem.batch == 1 else ("direct",)}
    ),
    rules=floats.THROUGH_UB,
)
FIXPIPE = replace(
    BASIC,
    name="the FixPipe kernel",
    source=f"{_MATMUL}/mat_mul_fixpipe.h",
    needs={**BASIC.needs, **common.NO_BATCH},
    choices=lambda u: floats.usual(u) | {"output": ("ub",), "ub_buffers": (2, 1)},
    rules=floats.THROUGH_UB,
)
STREAMK = replace(
    BASIC,
    name="the StreamK kernel",
    source=f"{_MATMUL}/mat_mul_streamk.h",
    needs=floats.UNFUSED | floats.OWN_OPERANDS,
    choices=lambda u: floats.streamk(u) | {"l1_buffers": (2, 4, 1)},
    rules=floats.SLICES,
)
BROADCAST = replace(
    BASIC,
    name="the broadcast kernel",
    source=f"{_BATCH}/batch_mat_mul_v3_asw_broadcast.h",
    needs=floats.UNFUSED
    | floats.SHARED_OPERAND
    | {"is not for long fp32 sums": lambda u: not floats.long_fp32(u)},
    write=data.broadcast,
)
SEGMENTED_BROADCAST = replace(
    BASIC,
    name="the fp32 broadcast kernel",
    source=f"{_BATCH}/batch_mat_mul_v3_asw_kernel_advanced.h",
    needs=floats.UNFUSED | floats.SHARED_OPERAND | floats.LONG_FP32,
    choices=lambda u: (
        floats.usual(u) | floats.segments(u, floats.API_SEGMENT_K) | {"l1_buffers": (2,)}
    ),
    rules=common.WHOLE_STEPS,
    write=data.broadcast_by_api,
)
ITERBATCH = LibraryKernel(
    name="the iterbatch kernel",
    source=f"{_BATCH}/batch_mat_mul_v3_iterbatch_basicapi_cmct.h",
    needs=floats.UNFUSED | floats.RUNS_OF_BATCHES | floats.OWN_OPERANDS,
    choices=floats.iterbatch_outputs,
    limits=floats.WHOLE_MATRICES,
    rules=floats.RUNS,
    write=data.iterbatch,
)
ITERBATCH_BROADCAST = replace(
    ITERBATCH,
    name="the broadcast iterbatch kernel",
    source=f"{_BATCH}/batch_mat_mul_v3_iterbatch_broadcast.h",
    needs=floats.UNFUSED | floats.RUNS_OF_BATCHES | floats.SHARED_OPERAND,
    choices=floats.iterbatch,
    rules=floats.RUNS
    | {"needs iter_batch_l1 to divide batch": lambda t, p: p.problem.batch % t.iter_batch_l1 == 0},
    write=data.broadcast,
)

# FusedMatMul is built on the library's older blocks.
FUSED_RELU = LibraryKernel(
    name="FusedMatMul's kernel",
    source=f"{_MATMUL}/mat_mul_pingpong_basic_cmct.h",
    needs=floats.fuses("relu"),
    choices=lambda u: floats.older_block(u) | floats.full_loads(u),
    settle=floats.flag_if_one_l0c,
    limits=floats.STREAMS,
    rules=floats.FLAG_OR_TWO_L0C,
    write=data.older,
)
FUSED_OPERAND = LibraryKernel(
    name="FusedMatMul's add and mul kernel",
    source=f"{_MATMUL}/mat_mul_mix_basic_cmct.h",
    needs=floats.fuses("add", "mul"),
    choices=lambda u: floats.usual(u) | floats.full_loads(u) | _TO_VECTOR_CORES,
    limits=floats.STREAMS,
    write=data.older,
)
FUSED_GELU = replace(
    FUSED_OPERAND,
    name="FusedMatMul's GELU kernel",
    source=f"{_FUSED}/fused_mat_mul_gelu_basic_cmct.h",
    needs=floats.fuses("gelu", "gelu_erf")
    | common.NO_BATCH
    | {
        "takes fp16 or bf16": lambda u: u.a_type.bits == 16,
        "takes no bias": lambda u: not u.problem.bias,
        "does not round the sum first": lambda u: not u.problem.round_first,
    },
    choices=lambda u: floats.usual(u) | _TO_VECTOR_CORES,
)
FUSED_STREAMK = replace(
    STREAMK,
    name="FusedMatMul's StreamK kernel",
    source=f"{_MATMUL}/mat_mul_streamk_basic_cmct.h",
    needs=floats.fuses("relu", "add", "mul"),
    choices=lambda u: floats.streamk(u) | ({} if u.fixpipe_finishes else common.TO_VECTOR_CORES),
    write=data.older,
)
FUSED_ITERBATCH = replace(
    ITERBATCH,
    name="FusedMatMul's iterbatch kernel",
    needs=floats.fuses("relu", "add", "mul") | floats.RUNS_OF_BATCHES,
)

FUSED = (FUSED_RELU, FUSED_OPERAND, FUSED_GELU, FUSED_STREAMK, FUSED_ITERBATCH)
UNFUSED = (
    *(BASIC, SEGMENTED, SEGMENTED_BATCHES, BROADCAST, SEGMENTED_BROADCAST),
    *(A_FULL_LOAD, B_FULL_LOAD, FIXPIPE, STREAMK, ITERBATCH, ITERBATCH_BROADCAST),
)
