"""QuantBatchMatmulInplaceAdd and QuantGroupedMatmulInplaceAdd: kernels that add atomically to C."""

from __future__ import annotations

from dataclasses import replace

from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze import grouped, operators, quant_data, quantised, structs
from perfmodel.targets.blaze import quant_conditions as quant
from perfmodel.targets.blaze.grouped_data import group_list_note, group_values
from perfmodel.targets.blaze.values import cube_tiling, scale_steps, shape_and_tile
from perfmodel.targets.target import Purpose

_PLAIN = "ops-nn/matmul/quant_batch_matmul_inplace_add/op_kernel/arch35"
_GROUPED = "ops-transformer/gmm/quant_grouped_matmul_inplace_add/op_kernel/arch35"
_TWO_SCALES = "the descale is the product of A's float32 scale and B's"


def _write(plan: Plan) -> str:
    values, notes = quant_data.values_of(plan), [_TWO_SCALES] * (not plan.units.mx)
    values["x1QuantMode"] = values["x2QuantMode"]
    key = {"kernel": "cube_full_load" if plan.held_a else "cube"}
    return operators.ADD.export(plan, structs.ADD, key, values, *notes)


def _write_grouped(plan: Plan) -> str:
    problem, t = plan.problem, plan.tiling
    struct, values = structs.GROUPED_ADD, cube_tiling(plan) | scale_steps(plan)
    if problem.descale == "per_tensor":
        struct, values = structs.GROUPED_ADD_PER_TENSOR, shape_and_tile(plan)
        values |= {"kAL1": t.l1_k_a, "kBL1": t.l1_k_b, "dbL0C": t.l0c_buffers}
        values |= dict.fromkeys(("aQuantMode", "bQuantMode"), quant_data.PER_TENSOR)
    notes = [group_list_note(problem), *[_TWO_SCALES] * (not plan.units.mx)]
    key = {"kernel": "mix" if plan.hands_over else "cube"}
    return operators.GROUPED_ADD.export(plan, struct, key, group_values(problem) | values, *notes)


_GRADIENT = common.ON_950 | common.NO_EPILOGUE | common.NO_BATCH | common.DENSE_BATCHES
_GRADIENT |= {
    "takes hif8 or MX types": lambda u: u.mx or u.problem.a_dtype == "hif8",
    "takes trans_a, a plain ND B and no bias, and adds to fp32": lambda u: (
        (u.problem.trans_a, u.problem.trans_b, u.problem.b_format) == (True, False, "ND")
        and (u.problem.bias, u.problem.c_dtype) == (False, "fp32")
    ),
}
_UNGROUPED = _GRADIENT | {
    Purpose("is for a problem without groups"): lambda u: not u.problem.groups
}
_ON_K = _GRADIENT | grouped.GROUPS | {"splits only K": lambda u: u.problem.group_axis == "k"}


def _hif8(descale: str) -> common.Needs:
    return {
        Purpose("is for hif8"): lambda u: not u.mx,
        f"takes descale = {descale}": lambda u: u.problem.descale == descale,
    }


PER_TENSOR = replace(
    quantised.CUBE,
    name="the per-tensor in-place add",
    source=f"{_PLAIN}/qbmmia_cube_basic_api_cmct.h",
    needs=_UNGROUPED | _hif8("per_tensor"),
    choices=lambda u: quant.usual(u) | {"l2_bypass": ("none",)},
    write=_write,
)
MX = replace(
    quantised.MX,
    name="the MX in-place add",
    source=f"{_PLAIN}/qbmmia_mx_tensor_api_blaze.h",
    needs=_UNGROUPED | quant.MX_INPUTS | {"takes mxfp8": lambda u: u.a_type.bits == 8},
    write=_write,
)
GROUPED_PER_TENSOR = replace(
    grouped.CUBE,
    name="the grouped per-tensor in-place add",
    source=f"{_GROUPED}/qgmm_inplace_add_cube_basic_api.h",
    needs=_ON_K | _hif8("per_tensor"),
    write=_write_grouped,
)
GROUPED_PER_CHANNEL = replace(
    grouped.MIX,
    name="the grouped per-channel in-place add",
    source=f"{_GROUPED}/qgmm_inplace_add_mix_online_dynamic.h",
    needs=_ON_K | _hif8("per_channel"),
    write=_write_grouped,
)
GROUPED_MX = replace(
    grouped.CUBE_ON_K,
    name="the grouped MX in-place add",
    source=f"{_GROUPED}/qgmm_inplace_add_cube_on_the_fly.h",
    needs=_ON_K | quant.MX_INPUTS,
    rules={**grouped.CUBE_ON_K.rules, **quant.SCALES_IN_STEPS},
    write=_write_grouped,
)

KERNELS = (PER_TENSOR, MX, GROUPED_PER_TENSOR, GROUPED_PER_CHANNEL, GROUPED_MX)
