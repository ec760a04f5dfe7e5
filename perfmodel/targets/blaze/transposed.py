"""TransposeBatchMatMul and TransposeQuantBatchMatMul: the kernels whose C is [m, batch, n]."""

from __future__ import annotations

from dataclasses import replace

from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import MX_PAIR
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze import float_conditions as floats
from perfmodel.targets.blaze import quant_conditions as quant
from perfmodel.targets.blaze import structs
from perfmodel.targets.blaze.float_data import batch_values
from perfmodel.targets.blaze.operators import operator_of
from perfmodel.targets.blaze.values import scale_steps
from perfmodel.targets.target import LibraryKernel, Purpose

_PLAIN = "ops-nn/matmul/transpose_batch_mat_mul/op_kernel/arch35"
_QUANT = "ops-nn/matmul/transpose_quant_batch_mat_mul/op_kernel/arch35"
_NOTES = {
    "per_channel": "pass the scale as uint64",
    "per_token": "the batches share the scales of A's rows",
}


def _write(plan: Plan) -> str:
    problem = plan.problem
    scales = "mx" if plan.units.mx else problem.descale
    key = {"trans_batch_a": problem.trans_batch_a, "level": "tensor", "scales": scales}
    values = batch_values(plan) | scale_steps(plan) | {"batchSplitFactor": 1}
    notes = [_NOTES[scales]] if scales in _NOTES else []
    notes += ["repeat the scale for each batch"] * (bool(notes) and problem.a_type.bits > 8)
    return operator_of(problem).export(plan, structs.BROADCAST, key, values, *notes)


def _has_float_types(units: Family) -> bool:
    p = units.problem
    if p.descale != "none":
        return (p.a_dtype, p.descale, p.c_dtype) == ("fp16", "per_channel", "int8")
    return p.c_dtype == ("fp32" if units.a_type.bits == 32 else p.a_dtype)


_LAYOUT = common.ON_950 | common.NO_EPILOGUE | floats.OWN_OPERANDS
_LAYOUT |= {
    "writes C as [m, batch, n]: trans_batch_c": lambda u: u.problem.trans_batch_c,
    "takes no trans_a or bias": lambda u: not (u.problem.trans_a or u.problem.bias),
}
_QUANTISED = _LAYOUT | {
    Purpose("is for 8-bit types"): lambda u: u.a_type.bits <= 8,
    "takes A as [m, batch, k]: trans_batch_a": lambda u: u.problem.trans_batch_a,
    "writes fp16 or bf16": lambda u: u.problem.c_dtype in ("fp16", "bf16"),
}

FLOATS = LibraryKernel(
    name="TransposeBatchMatMul's kernel",
    source=f"{_PLAIN}/transpose_batch_mat_mul_asw_kernel.h",
    needs=_LAYOUT
    | {
        Purpose("is for fp16, bf16 or fp32"): lambda u: u.a_type.bits >= 16,
        "writes C in A's type, or int8 from fp16 with descale = per_channel": _has_float_types,
        "takes NZ weights only in 16 bits": lambda u: (
            u.problem.b_format == "ND" or u.a_type.bits == 16
        ),
    },
    choices=floats.usual,
    limits=floats.STREAMS,
    write=_write,
)
HIF8 = LibraryKernel(
    name="TransposeQuantBatchMatMul's hif8 kernel",
    source=f"{_QUANT}/transpose_quant_batch_mat_mul_asw_kernel_advanced.h",
    needs=_QUANTISED
    | {
        Purpose("is for hif8, fp8 or MX types"): lambda u: u.problem.a_dtype == "hif8",
        "takes descale = per_channel": lambda u: u.problem.descale == "per_channel",
    },
    choices=lambda u: common.PLAIN | common.WHOLE_TILES,
    own_depths=lambda u: True,
    limits=quant.PACKED,
    rules=common.WHOLE_STEPS | quant.NESTED,
    write=_write,
)
FP8 = replace(
    HIF8,
    name="TransposeQuantBatchMatMul's fp8 kernel",
    needs=_QUANTISED
    | {
        Purpose("is for fp8"): lambda u: u.a_type.family == "fp8",
        "takes descale = per_token": lambda u: u.problem.descale == "per_token",
        "takes only k = 512 and n = 128, without trans_b": lambda u: (
            (u.problem.k, u.problem.n, u.problem.trans_b) == (512, 128, False)
        ),
    },
    choices=lambda u: common.PLAIN | common.WHOLE_TILES | common.TO_VECTOR_CORES,
    limits=quant.PACKED | quant.FITS_UB,
)
MX = replace(
    HIF8,
    name="TransposeQuantBatchMatMul's MX kernel",
    needs=_QUANTISED
    | {
        Purpose("is for MX types"): lambda u: u.mx,
        "takes mxfp8 in e4m3, and no descale": lambda u: (
            (u.problem.a_dtype, u.problem.b_dtype, u.problem.descale) == ("mxfp8", "mxfp8", "none")
        ),
        f"needs k in multiples of {MX_PAIR}": lambda u: u.problem.k % MX_PAIR == 0,
    },
    own_depths=lambda u: False,
    rules=common.WHOLE_STEPS | quant.SCALES_IN_STEPS,
)

KERNELS = (FLOATS, HIF8, FP8, MX)
