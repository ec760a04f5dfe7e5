"""QuantBatchMatmulV3 and its relatives: the kernels for 8- and 4-bit types."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace

from perfmodel.kernels.family import Family
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze import quant_conditions as quant
from perfmodel.targets.blaze import quant_data as data
from perfmodel.targets.target import Choices, LibraryKernel, Purpose
from perfmodel.tiler.shape import Choice

_V3 = "ops-nn/matmul/quant_batch_matmul_v3/op_kernel/arch35"
_V4 = "ops-nn/matmul/quant_batch_matmul_v4/op_kernel/arch35"
_ACTIVATION = "ops-nn/matmul/quant_matmul_activation_quant/op_kernel/arch35"
_PER_BLOCK = quant.descaled("per_block") | common.NO_GROUPS
_UNPACKED_OR_PLAIN_A: common.Needs = {
    "takes NZ weights only with an untransposed A": lambda u: (
        u.problem.b_format == "ND" or not u.problem.trans_a
    )
}

_PER_TOKEN = quant.descaled("per_token") | common.NO_GROUPS
_PER_TOKEN |= {
    "adds the bias of fp8 or hif8 after the scales, where this problem adds it before them": (
        lambda u: not u.problem.bias or u.problem.a_dtype == "int8"
    )
}


def _mx_choices(units: Family) -> Choices:
    return quant.usual(units) | {"l1_buffers": (2, 3, 4)}


def _mix_choices(units: Family) -> Choices:
    """It walks its batches one after another, each from core 0."""
    full_loads = ("none", "a") if units.problem.batch_a == 1 else ("none",)
    order = "per_batch" if units.problem.batch > 1 else "serpentine"
    return common.PLAIN | common.TO_VECTOR_CORES | {"full_load": full_loads, "scheduler": (order,)}


def takes_mix_nz(units: Family) -> bool:
    problem = units.problem
    if problem.b_format != "NZ" or problem.trans_a or problem.a_dtype != problem.b_dtype:
        return False
    if problem.a_dtype == "int8":
        return problem.c_dtype == "bf16" and not problem.bias
    return problem.a_dtype in ("fp8_e4m3", "hif8")


def scales_that_fit(fields: Choice, units: Family) -> Choice:
    if not fields.keys() >= {"l1_m", "l1_n", "l1_k", "l1_buffers"}:
        return {}
    depths = dict.fromkeys(("l1_k_a", "l1_k_b"), fields["l1_k"])
    t = SimpleNamespace(**{"full_load": "none"} | depths | fields)
    return {"scale_l1_k": quant.deepest_scales(t, units)}


CUBE = LibraryKernel(
    name="the quantised cube kernel",
    source=f"{_V3}/qbmm_cube_tensor_api_blaze.h",
    needs=quant.descaled("none", "per_tensor", "per_channel") | common.NO_GROUPS,
    choices=quant.usual,
    own_depths=lambda u: True,
    evens_edges=True,
    limits=quant.IN_HALVES,
    rules=quant.STREAMS,
    write=data.cube,
)
CUBE_STREAMK = LibraryKernel(
    name="the per-tensor StreamK kernel",
    source=f"{_V3}/qbmm_pertensor_streamk_tensor_api_blaze.h",
    needs=quant.descaled("none", "per_tensor")
    | common.NO_GROUPS
    | common.NO_BATCH
    | {"writes floats": lambda u: u.problem.c_dtype in ("fp16", "bf16", "fp32")},
    choices=lambda u: common.STREAMK | {"l0c_buffers": (1,)},
    limits=quant.IN_HALVES,
    rules=common.SLICES_LAST_WAVE,
    write=data.streamk,
)
MIX_NZ = replace(
    CUBE,
    name="the per-token kernel for NZ weights",
    source=f"{_V3}/qbmm_mix_tensor_api_blaze.h",
    needs=_PER_TOKEN
    | {
        Purpose(
            "is for an untransposed A and NZ weights: e4m3, hif8, or int8 into bf16"
        ): takes_mix_nz
    },
    choices=lambda u: quant.usual(u) | common.TO_VECTOR_CORES,
    limits=quant.IN_HALVES | quant.FITS_UB,
    write=data.mix_nz,
)
MIX = replace(
    CUBE,
    name="the per-token kernel",
    source=f"{_V3}/qbmm_mix_online_dynamic.h",
    needs=_PER_TOKEN | {"leaves NZ weights to their own kernel": lambda u: not takes_mix_nz(u)},
    choices=_mix_choices,
    limits=quant.PACKED | quant.FITS_UB,
    rules=common.WHOLE_STEPS | quant.NESTED | quant.EDGES,
    write=data.mix,
)
PER_BLOCK = replace(
    CUBE,
    name="the per-block kernel",
    source=f"{_V3}/qbmm_mix_pertile_cmct.h",
    needs=_PER_BLOCK
    | _UNPACKED_OR_PLAIN_A
    | {
        Purpose("is for fp8 or hif8"): lambda u: u.problem.a_dtype != "int8",
        "has a bias only for int8": lambda u: not u.problem.bias,
    },
    choices=lambda u: quant.PER_BLOCK | quant.BYPASS_B | {"l1_buffers": (2, 4)},
    limits=quant.BLOCK_TILES,
    rules=quant.STREAMS | common.WHOLE_STEPS,
    write=data.per_block,
)
PER_BLOCK_INT8 = replace(
    PER_BLOCK,
    name="the int8 per-block kernel",
    source=f"{_V4}/quant_batch_matmul_v4.cpp",
    needs=_PER_BLOCK
    | {
        Purpose("is for int8"): lambda u: u.problem.a_dtype == "int8",
        "takes ND weights and 1×128 scales, and writes bf16": lambda u: (
            (u.problem.b_format, u.problem.scale_block_m, u.problem.c_dtype) == ("ND", 1, "bf16")
        ),
    },
    write=data.per_block_int8,
)
MX = LibraryKernel(
    name="the MX kernel",
    source=f"{_V3}/qbmm_mx_tensor_api_blaze.h",
    needs=quant.MX | common.NO_GROUPS,
    choices=_mx_choices,
    settle=scales_that_fit,
    evens_edges=True,
    limits=quant.IN_HALVES,
    rules=quant.STREAMS | quant.MX_SCALES,
    write=data.mx,
)
MX_STREAMK = replace(
    MX,
    name="the MX StreamK kernel",
    source=f"{_V3}/qbmm_mx_streamk_tensor_api_blaze.h",
    needs=quant.MX | common.NO_GROUPS | common.NO_BATCH,
    choices=lambda u: common.STREAMK | quant.BYPASS_B,
    evens_edges=False,
    rules=common.SLICES_LAST_WAVE | quant.STREAMS | quant.MX_SCALES,
    write=data.streamk,
)
MX_ACTIVATION = replace(
    MX,
    name="the MX kernel with GELU",
    source=f"{_ACTIVATION}/quant_matmul_activation_quant.h",
    needs=quant.MX_INPUTS
    | common.NO_GROUPS
    | {
        Purpose("is for an epilogue or an MX result"): lambda u: (
            u.problem.epilogue != "none" or u.mx_out
        ),
        "fuses only gelu or gelu_erf, and only into mxfp8": lambda u: (
            u.problem.epilogue in ("gelu", "gelu_erf") and u.problem.c_type.family == "mxfp8"
        ),
        "takes NZ weights in e4m3": lambda u: (
            (u.problem.b_format, u.problem.b_dtype) == ("NZ", "mxfp8")
        ),
    },
    choices=lambda u: _mx_choices(u) | common.TO_VECTOR_CORES | {"l2_bypass": ("none",)},
    evens_edges=False,
    limits=quant.IN_HALVES
    | {"cuts pieces of whole MX blocks": lambda t, u: t.base_n // t.tail_n % MX_BLOCK == 0},
    write=data.activation,
)

QUANTISED = (
    *(CUBE, CUBE_STREAMK, MIX_NZ, MIX, PER_BLOCK, PER_BLOCK_INT8),
    *(MX, MX_STREAMK, MX_ACTIVATION),
)
