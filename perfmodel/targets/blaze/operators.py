"""The library's operators: how each packs its tiling key, and the structs that its kernels take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.kernels.plan import Plan
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze import structs
from perfmodel.targets.blaze import weight_structs as weights
from perfmodel.targets.blaze.structs import Struct

KeyParts = dict[str, Any]


class Operator(NamedTuple):
    name: str
    # From the lowest bits up: each part's width and values. A key holds the value's index.
    key: Mapping[str, tuple[int, tuple[Any, ...]]]
    structs: tuple[Struct, ...]

    def pack(self, parts: KeyParts) -> int:
        """A part that is not given has its first value."""
        key = shift = 0
        for name, (width, values) in self.key.items():
            key |= values.index(parts.get(name, values[0])) << shift
            shift += width
        return key

    def unpack(self, key: int) -> KeyParts:
        parts, rest = {}, key
        for name, (width, values) in self.key.items():
            rest, index = divmod(rest, 1 << width)
            if index < len(values):
                parts[name] = values[index]
        if rest or len(parts) < len(self.key):
            raise InputError(f"tiling key {key} is not one of {self.name}'s on the 950")
        return parts

    def export(
        self, plan: Plan, struct: Struct, key: KeyParts, values: Mapping[str, float], *notes: str
    ) -> str:
        problem, t = plan.problem, plan.tiling
        number = self.pack({"trans_a": problem.trans_a, "trans_b": problem.trans_b} | key)
        lines = [f"// {struct.name}, tiling key {number}, block dim {t.cores_used}"]
        lines += [f"// for {self.name}"]
        lines += ["// the batches share B, and are folded into m"] * t.fold_batch
        lines += [f"// {note}" for note in notes]
        return "\n".join([*lines, *struct.assignments(values)])


_SWITCH = (False, True)
_TRANSPOSES = {"trans_a": (2, _SWITCH), "trans_b": (2, _SWITCH)}
_LEVELS = ("high", "basic", "tensor")  # the Matmul API, the library's own blocks, and Blaze's
_BATCHES = (
    *("plain", "iterbatch", "to_mul", "merged", "fused"),
    *("broadcast", "iterbatch_shared_a", "iterbatch_shared_b"),
)
_MODELS = (
    *("basic", "streamk", "k_equal_zero", "to_mul", "to_multi_mul"),
    *("slice", "segments", "streamk_segments"),
)
_FLOAT_KERNEL = {
    "batches": (4, _BATCHES),
    "model": (4, _MODELS),
    "full_load": (4, ("none", "a", "b")),
    "vector_cores": (4, (0, 1, 2)),  # that take the tile from FixPipe
}
FUSIONS = ("none", "add", "mul", "gelu_erf", "gelu", "relu")

_FLOAT_KEY = {"level": (4, _LEVELS)} | _TRANSPOSES | _FLOAT_KERNEL
MATMUL = Operator("MatMulV3", _FLOAT_KEY, (structs.MATMUL,))
BATCH = Operator("BatchMatMulV3", _FLOAT_KEY, (structs.BATCH, structs.ITERBATCH, structs.BROADCAST))
FUSED = Operator(
    "FusedMatMul",
    {"level": (4, _LEVELS), "trans_a": (1, _SWITCH), "trans_b": (3, _SWITCH)}
    | _FLOAT_KERNEL
    | {"epilogue": (4, FUSIONS), "rounds_first": (2, _SWITCH)},
    (structs.MATMUL, structs.BATCH, structs.ITERBATCH),
)
_QUANT_KERNELS = (
    *("cube", "cube_full_load", "mix", "mix_full_load", "per_block", "both_loaded"),
    *("iterbatch", "iterbatch_unbatched_c", "b_loaded", "ping_pong", "ping_pong_full_load"),
    "streamk",
)
QUANT = Operator(
    "QuantBatchMatmulV3",
    _TRANSPOSES | {"unbatched": (4, _SWITCH), "kernel": (8, _QUANT_KERNELS), "level": (2, _LEVELS)},
    (structs.QUANT, structs.QUANT_STREAMK, structs.QUANT_UNBATCHED, structs.QUANT_MIX),
)
QUANT_V4 = Operator(
    "QuantBatchMatmulV4",
    {
        "trans_b": (1, _SWITCH),
        "trans_a": (1, _SWITCH),
        "scales": (4, ("none", "per_tensor", "per_channel", "per_group", "mx", "per_block")),
        "offset": (2, _SWITCH),
        "nz": (1, _SWITCH),
        "template": (4, ("basis", "window")),
    },
    (structs.QUANT,),
)
ACTIVATION = Operator(
    "QuantMatmulActivationQuant",
    _TRANSPOSES | {"full_load": (2, ("none", "a"))},
    (structs.ACTIVATION,),
)
_GROUPED_TRANSPOSES = {"trans_b": (2, _SWITCH), "trans_a": (2, _SWITCH)}
GROUPED = Operator("GroupedMatmul", _GROUPED_TRANSPOSES, (structs.GROUPED,))
GROUPED_QUANT = Operator(
    "GroupedMatmul",
    _GROUPED_TRANSPOSES | {"kernel": (4, ("cube", "mix", "per_block"))},
    (structs.GROUPED_MX, structs.GROUPED_QUANT),
)
SYRK = Operator("GemmSyrk", {"kernel": (4, ("basic",)), "trans_a": (1, _SWITCH)}, (structs.SYRK,))
_PERMUTED = {"trans_batch_a": (4, _SWITCH), "trans_b": (4, _SWITCH)}
TRANSPOSED = Operator(
    "TransposeBatchMatMul",
    _PERMUTED | {"splits_batches": (4, _SWITCH), "level": (4, _LEVELS)},
    (structs.BROADCAST,),
)
TRANSPOSED_QUANT = Operator(
    "TransposeQuantBatchMatMul",
    _PERMUTED | {"splits_batches": (2, _SWITCH), "scales": (4, ("per_token", "mx", "per_channel"))},
    (structs.BROADCAST,),
)
ADD = Operator(
    "QuantBatchMatmulInplaceAdd",
    _TRANSPOSES | {"kernel": (4, ("cube", "cube_full_load", "unbatched", "unbatched_full_load"))},
    (structs.ADD, structs.MX_ADD),
)
GROUPED_ADD = Operator(
    "QuantGroupedMatmulInplaceAdd",
    _GROUPED_TRANSPOSES | {"kernel": (4, ("cube", "mix", "per_block", "added_in_ub"))},
    (structs.GROUPED_ADD, structs.GROUPED_ADD_PER_TENSOR),
)
_LOADS = ((512, 2), (512, 4), (1024, 2), (256, 4), "by type")  # a row's elements, and the slots
WEIGHT_QUANT = Operator(
    "WeightQuantBatchMatmulV2",
    {
        "chip": (8, ("reserved", "910", "950")),
        "algorithm": (4, ("vector",)),
        "template": (4, ("default", "split_k", "resplit", "basic", "window", "groups")),
        "loads": (6, _LOADS),
        "trans_a": (1, _SWITCH),
        "trans_b": (1, _SWITCH),
        "antiquant": (4, ("absent", "per_tensor", "per_channel", "per_group", "none")),
        "c_scale": (4, _SWITCH),
        "offset": (2, _SWITCH),
        "fp32_bias": (1, _SWITCH),
        "nz": (1, _SWITCH),
    },
    (weights.SPLIT, weights.GROUPS),
)
EXPERTS = Operator(
    "GroupedMatmul",
    {
        "nz": (4, _SWITCH),
        "offset": (4, (False, "a bias", True)),
        "result_scales": (4, ("none",)),
        "antiquant": (4, ("absent", "per_tensor", "per_channel", "per_group", "none")),
        **_GROUPED_TRANSPOSES,
        "loads": (4, (*_LOADS, (384, 3), (256, 2), "by tile")),
        "weight_list": (1, _SWITCH),
        "template": (4, ("default", "split_k", "resplit", "basic")),
    },
    (structs.EXPERTS,),
)
MX_A8W4 = QUANT_V4._replace(structs=(weights.SWAT,))
OPERATORS = (
    *(MATMUL, BATCH, FUSED, QUANT, QUANT_V4, ACTIVATION, GROUPED, GROUPED_QUANT, SYRK),
    *(TRANSPOSED, TRANSPOSED_QUANT, ADD, GROUPED_ADD, WEIGHT_QUANT, MX_A8W4, EXPERTS),
)


def operator_of(problem: Matmul) -> Operator:
    """The operator that a problem goes to. Its kernels say whether they take it."""
    quantised = problem.a_type.bits <= 8
    if problem.syrk:
        return SYRK
    if problem.accumulate:
        return GROUPED_ADD if problem.groups else ADD
    if problem.trans_batch_a or problem.trans_batch_c:
        return TRANSPOSED_QUANT if quantised else TRANSPOSED
    if problem.converts_weights:
        return EXPERTS if problem.groups else MX_A8W4 if quantised else WEIGHT_QUANT
    if problem.groups:
        return GROUPED_QUANT if quantised else GROUPED
    if not quantised:
        return FUSED if problem.epilogue != "none" else BATCH if problem.batch > 1 else MATMUL
    if problem.c_type.is_mx:
        return ACTIVATION
    return QUANT_V4 if (problem.a_dtype, problem.descale) == ("int8", "per_block") else QUANT
