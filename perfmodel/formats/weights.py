"""The operators whose weights are quantised apart from A, as a profile records them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.errors import NotModelled
from perfmodel.formats import calls, inputs
from perfmodel.formats.calls import Call, Fields, Tensor
from perfmodel.formats.inputs import Operator
from perfmodel.problem.dtypes import dtype_named, with_mx_scales
from perfmodel.problem.weights import GROUP_UNIT

_ACTIVATIONS = ("FLOAT16", "BF16", "BFLOAT16")
_IN_A_WORD = {"INT32": "INT4", "FLOAT": "FLOAT4_E2M1"}  # eight of these, along the last axis
_READ = {"antiquant_scale", "antiquant_offset", "bias", "group_list", "c_scale", "c_offset"}

Shape = Callable[[Call, list[str]], Fields]


def _unpacked(call: Call) -> Call:
    b = call.b
    if b.dtype not in _IN_A_WORD:
        return call
    return call._replace(b=Tensor((*b.shape[:-1], 8 * b.shape[-1]), _IN_A_WORD[b.dtype], b.format))


def _has_4_bits(call: Call) -> bool:
    return any(name in _unpacked(call).b.dtype for name in ("INT4", "FLOAT4"))


def _is_weight_only(call: Call) -> bool:
    return call.a.dtype in _ACTIVATIONS and call.b.dtype not in _ACTIVATIONS


def _is_a8w4(call: Call) -> bool:
    return call.a.dtype.startswith("FLOAT8") and _has_4_bits(call)


def _shape(usual: Shape) -> Shape:
    return lambda call, assumed: usual(_unpacked(call), assumed)


def _one_matrix(call: Call, assumed: list[str]) -> Fields:
    """Scales lie the same way round as their weights, which settles that for a square B."""
    guesses: list[str] = []
    fields = calls.batched(_unpacked(call), guesses)
    scales = call.others[0].shape if call.others else ()
    if fields["n"] == fields["k"] != fields["m"] and len(set(scales)) == len(scales) == 2:
        return fields | {"trans_b": scales[0] == fields["n"]}
    assumed += guesses
    return fields


def _could_be(slot: str, tensor: Tensor, call: Call, fields: Fields) -> bool:
    if slot == "antiquant_scale":
        return tensor.dtype in (call.a.dtype, "FLOAT8_E8M0")
    if slot == "antiquant_offset":
        return tensor.dtype == call.a.dtype and _is_weight_only(call) and call.b.dtype != "FLOAT"
    if slot == "a_scale":
        return tensor.dtype == "FLOAT8_E8M0" and _is_a8w4(call)
    if slot == "bias" and tensor.size != fields["n"] * len(fields.get("groups", "1")):
        return False
    if slot == "c_scale":
        return call.c.dtype == "INT8" and "INT64" in tensor.dtype
    return slot != "b_scale" and inputs.could_be(slot, tensor, call, fields)


def _group_size(k: int, groups: int) -> int:
    """Of the sizes that make so many groups, a power of two if there is one."""
    least = round_up(ceil_div(k, groups), GROUP_UNIT)
    for size in (1 << (least - 1).bit_length(), least):
        if ceil_div(k, size) == groups:
            return size
    raise NotModelled(f"groups of K whose size is no multiple of {GROUP_UNIT}")


def _antiquant(named: dict[str, Tensor], shape: Fields) -> Fields:
    scale, matrices = named["antiquant_scale"], len(shape.get("groups", "1"))
    if "INT64" in scale.dtype:
        raise NotModelled("weights that FixPipe scales")
    fields: Fields = {"antiquant_offset": "antiquant_offset" in named}
    if scale.size == matrices:
        return fields | {"antiquant": "per_tensor"}
    groups, rest = divmod(scale.size, matrices * shape["n"])
    if rest:
        raise NotModelled("scales that do not fit their weights")
    if groups == 1:
        return fields | {"antiquant": "per_channel"}
    return fields | {"antiquant": "per_group", "group_size": _group_size(shape["k"], groups)}


def _meaning(call: Call, named: dict[str, Tensor], shape: Fields) -> Fields:
    if others := named.keys() - _READ - ({"a_scale"} if _is_a8w4(call) else set()):
        raise NotModelled(f"the input {min(others)}")
    if "antiquant_scale" not in named:
        raise NotModelled("quantised weights without their scales")
    a, b, c = (dtype_named(tensor.dtype) for tensor in _unpacked(call)[:3])
    if b.is_mx != ("E8M0" in named["antiquant_scale"].dtype):
        raise NotModelled("fp4 without MX scales" if b.is_mx else f"MX scales for {b.name}")
    fields: Fields = {"a_dtype": with_mx_scales(a.name), "b_dtype": b.name, "c_dtype": c.name}
    fields |= {"bias": "bias" in named, "b_format": "NZ" if call.b.packed else "ND"}
    if "bias" in named:
        fields["bias_dtype"] = dtype_named(named["bias"].dtype).name
    if "c_scale" in named:
        fields["descale"] = "per_tensor" if named["c_scale"].size == 1 else "per_channel"
    return fields if b.is_mx else fields | _antiquant(named, shape)


_operator = partial(Operator, meaning=_meaning, could_be=_could_be, required="antiquant_scale")
OPERATORS = (
    _operator(
        r"weightquantbatchmatmulv[23]",
        "antiquant_scale antiquant_offset c_scale c_offset bias",
        _one_matrix,
    ),
    _operator(
        "quantbatchmatmulv4",
        "bias a_scale antiquant_scale y_scale a_offset b_offset y_offset table",
        _shape(calls.batched),
        takes=_is_a8w4,
    ),
    _operator(
        inputs.GROUPED.names,
        inputs.GROUPED.inputs,
        _shape(inputs.GROUPED.shape),
        takes=lambda call: _is_weight_only(call) or _is_a8w4(call),
    ),
)
