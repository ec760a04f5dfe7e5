"""The TilingData and tiling keys of the quantised operators."""

from __future__ import annotations

from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import MX_BLOCK, SCALE_BLOCK
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze import structs
from perfmodel.targets.blaze.operators import KeyParts, operator_of
from perfmodel.targets.blaze.structs import Struct, Values
from perfmodel.targets.blaze.values import cube_tiling, edges, shape_and_tile

# BasicQuantMode
NONE, PER_TENSOR, PER_CHANNEL, PER_TOKEN, MX, PER_BLOCK, PER_GROUP = 0, 1, 2, 4, 8, 16, 32
TYPE_NUMBERS = {"fp32": 0, "fp16": 1, "int32": 3, "bf16": 27}  # ge::DataType


def quant_modes(problem: Matmul) -> tuple[int, int]:
    """Of A's scales and of B's. Only groups of int32 are written without a scale."""
    if problem.a_type.is_mx:
        return MX, MX
    return {
        "none": (NONE, NONE if problem.groups and problem.c_dtype == "int32" else PER_TENSOR),
        "per_tensor": (NONE, PER_TENSOR),
        "per_channel": (NONE, PER_CHANNEL),
        "per_token": (PER_TOKEN, PER_CHANNEL),
        "per_block": (PER_GROUP if problem.scale_block_m == 1 else PER_BLOCK, PER_BLOCK),
    }[problem.descale]


def scale_notes(problem: Matmul) -> list[str]:
    """What the caller must pass for the kernel to compute this problem."""
    a_mode, b_mode = quant_modes(problem)
    if problem.split_on == "k" and problem.descale == "per_tensor":
        return ["pass the scale as float32"]  # with uint64, the library has no such key
    if b_mode == PER_TENSOR and problem.descale == "none":
        return ["pass a uint64 scale of 1"]
    return ["pass the scale as uint64"] if a_mode == NONE != b_mode else []


def _scale_block(problem: Matmul) -> tuple[int, int, int]:
    if problem.descale == "per_block":
        return problem.scale_block_m, SCALE_BLOCK, SCALE_BLOCK
    return (1, 1, MX_BLOCK) if problem.a_type.is_mx else (0, 0, 0)


def values_of(plan: Plan) -> Values:
    problem, t = plan.problem, plan.tiling
    values = shape_and_tile(plan) | edges(plan)
    for operand, count in zip("ABC", problem.planes, strict=True):
        values |= {f"batch{operand}{axis}": 1 for axis in (1, 2, 3)}
        values |= {f"batch{operand}4": count, f"batch{operand}": count}
    values |= zip(("x1QuantMode", "x2QuantMode"), quant_modes(problem), strict=True)
    values |= zip(("groupSizeM", "groupSizeN", "groupSizeK"), _scale_block(problem), strict=True)
    return values | {
        "isBias": problem.bias,
        "biasThreeDim": 0,
        "biasDtype": TYPE_NUMBERS[problem.bias_dtype if problem.bias else "int32"],
        "kAL1": t.l1_k_b if plan.held_a else t.l1_k_a,
        "kBL1": t.l1_k_b,
        "scaleKL1": t.scale_l1_k if plan.units.mx else 0,
        "nBufferNum": t.l1_buffers,
        "dbL0C": t.l0c_buffers,
        "weightMustHitL2": t.l2_bypass == "none",
        "mTailTile": t.tail_m,
        "nTailTile": t.tail_n,
    }


def _export(plan: Plan, struct: Struct, key: KeyParts, more: Values | None = None) -> str:
    values, notes = values_of(plan) | (more or {}), scale_notes(plan.problem)
    return operator_of(plan.problem).export(plan, struct, key, values, *notes)


def _kernel(plan: Plan, name: str) -> str:
    return f"{name}_full_load" if plan.held_a else name


def _by_batch(plan: Plan, kernel: str) -> str:
    """For the kernels that have a smaller struct for one batch."""
    unbatched = plan.problem.batch == 1
    key = {"kernel": _kernel(plan, kernel), "level": "tensor", "unbatched": unbatched}
    return _export(plan, structs.QUANT_UNBATCHED if unbatched else structs.QUANT, key)


def cube(plan: Plan) -> str:
    return _export(plan, structs.QUANT, {"kernel": _kernel(plan, "cube"), "level": "tensor"})


def mx(plan: Plan) -> str:
    return _by_batch(plan, "cube")


def mix_nz(plan: Plan) -> str:
    return _by_batch(plan, "mix")


def mix(plan: Plan) -> str:
    scales = {"isPerTensor": 0, "isPertoken": 1, "isDoubleScale": 0}
    key = {"kernel": _kernel(plan, "mix"), "level": "high"}
    return _export(plan, structs.QUANT_MIX, key, cube_tiling(plan) | scales)


def per_block(plan: Plan) -> str:
    return _export(plan, structs.QUANT, {"kernel": "per_block", "level": "basic"})


def per_block_int8(plan: Plan) -> str:
    return _export(plan, structs.QUANT, {"scales": "per_block", "template": "window"})


def streamk(plan: Plan) -> str:
    key = {"kernel": "streamk", "level": "tensor", "unbatched": True}
    slices = {"singleCoreK": plan.slice_k, "kL1": plan.tiling.l1_k_b}
    return _export(plan, structs.QUANT_STREAMK, key, slices)


def activation(plan: Plan) -> str:
    problem = plan.problem
    finish = {"activationType": problem.epilogue == "gelu_erf", "roundMode": 0, "dstTypeMax": 0}
    finish["scaleAlg"] = problem.mx_scale_rule == "blas"
    return _export(plan, structs.ACTIVATION, {"full_load": plan.tiling.full_load}, finish)
