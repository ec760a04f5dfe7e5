"""An operator's inputs after A and B: which of a profile's tensors is which, and what it means."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

from perfmodel.arithmetic import ceil_div
from perfmodel.errors import NotModelled
from perfmodel.formats.calls import Call, Fields, Tensor, batched, grouped
from perfmodel.problem.dtypes import SCALE_BLOCK, dtype_named, with_mx_scales

_MODELLED_INPUTS = {"bias", "a_scale", "b_scale", "c_offset", "group_list", "old_c"}


def could_be(slot: str, tensor: Tensor, call: Call, fields: Fields) -> bool:
    """Whether the operator's definition allows this tensor as this input."""
    groups, m, n = len(fields.get("groups", "1")), fields["m"], fields["n"]
    in_blocks = len(tensor.shape) > 1
    if slot == "bias":
        return tensor.shape[-1] == n and tensor.dtype not in ("INT64", "UINT64", "FLOAT8_E8M0")
    if slot == "group_list":
        return tensor.dtype == "INT64" and tensor.shape in ((groups,), (groups, 2))
    if slot == "c_offset":
        return call.c.dtype == "INT8" and tensor.dtype == "FLOAT" and tensor.size in (1, n)
    if slot == "a_scale":
        return tensor.dtype.startswith("FLOAT") and (in_blocks or tensor.size in (groups, m))
    if slot == "b_scale":
        quantised = call.a.dtype not in ("FLOAT", "FLOAT16", "BF16") or call.c.dtype == "INT8"
        counted = tensor.size in (groups, n, n * fields.get("batch", 1))
        return quantised and tensor.dtype != "INT32" and (in_blocks or counted)
    return slot == "old_c" and tensor.shape == call.c.shape


def types_and_scales(call: Call, named: dict[str, Tensor], shape: Fields) -> Fields:
    if others := named.keys() - _MODELLED_INPUTS:
        raise NotModelled(f"the input {min(others)}")
    fields = _types(call, named)
    return fields if dtype_named(fields["a_dtype"]).is_mx else fields | _descale(named, shape)


class Operator(NamedTuple):
    names: str  # a pattern for the profile's type, in lower case
    inputs: str  # after A and B, in the order of the operator's `_def.cpp`
    shape: Callable[[Call, list[str]], Fields] = batched  # it lists what it had to assume
    meaning: Callable[[Call, dict[str, Tensor], Fields], Fields] = types_and_scales
    could_be: Callable[[str, Tensor, Call, Fields], bool] = could_be
    takes: Callable[[Call], bool] = lambda call: True  # where entries share a name
    required: str = ""  # an input that it cannot do without


GROUPED = Operator(
    r"groupedmatmul(v\d)?",
    "bias b_scale b_offset antiquant_scale antiquant_offset group_list a_scale",
    grouped,
)


def name_inputs(
    operator: Operator, call: Call, fields: Fields, assumed: list[str]
) -> dict[str, Tensor]:
    """Some profiles keep the places of absent inputs. Others close them up, but keep the order."""
    slots, tensors = operator.inputs.split(), call.others
    if any(tensor.size for tensor in tensors[len(slots) :]):
        raise NotModelled("operands that are empty, dynamic or in several tensors")
    if len(tensors) >= len(slots) or not all(tensor.size for tensor in tensors):
        return {slot: tensor for slot, tensor in zip(slots, tensors, strict=False) if tensor.size}
    readings = []
    for chosen in combinations(slots, len(tensors)):
        named = dict(zip(chosen, tensors, strict=True))
        fits = all(operator.could_be(slot, tensor, call, fields) for slot, tensor in named.items())
        if operator.required:
            whole = operator.required in named
        else:
            whole = "b_scale" in named or "a_scale" not in named
        if fits and whole:
            readings.append(named)
    # Only an int8 product has a result, in int32, that needs no scale.
    if call.a.dtype == "INT8" and call.c.dtype != "INT32":
        readings = [named for named in readings if "b_scale" in named]
    if not readings:
        raise NotModelled("inputs that fit none of the operator's")
    usual = max(readings, key=lambda named: ("a_scale" in named, "bias" in named))
    if len(readings) > 1:
        names = ", ".join(usual)
        assumed.append(f"absent inputs are left out and the rest are ambiguous: taken as {names}")
    return usual


def _types(call: Call, named: dict[str, Tensor]) -> Fields:
    a, b, c = (dtype_named(tensor.dtype).name for tensor in (call.a, call.b, call.c))
    if "b_scale" in named and "E8M0" in named["b_scale"].dtype:
        a, b = with_mx_scales(a), with_mx_scales(b)
    elif dtype_named(a).is_mx:
        raise NotModelled("fp4 without MX scales")
    fields: Fields = {"a_dtype": a, "b_dtype": b, "c_dtype": c, "bias": "bias" in named}
    # An int8 product's bias is modelled as int32, whether it is added before or after the scale.
    if "bias" in named and a != "int8":
        fields["bias_dtype"] = dtype_named(named["bias"].dtype).name
    return fields | {"b_format": "NZ" if call.b.packed else "ND"}


def _descale(named: dict[str, Tensor], fields: Fields) -> Fields:
    """Told from how many factors each operand has."""
    if "b_scale" not in named:
        return {"descale": "none"}
    m, n, groups = fields["m"], fields["n"], len(fields.get("groups", "1"))
    of_a, of_b = named.get("a_scale"), named["b_scale"]
    m_blocks, n_blocks, k_blocks = (ceil_div(fields[axis], SCALE_BLOCK) for axis in "mnk")
    if of_a and len(of_a.shape) > 1 and len(of_b.shape) > 1:
        b_in_blocks = of_b.size == groups * fields.get("batch_b", 1) * k_blocks * n_blocks
        rows = of_a.size / (fields.get("batch_a", 1) * k_blocks)
        if b_in_blocks and rows in (m, m_blocks):
            return {"descale": "per_block", "scale_block_m": 1 if rows == m else SCALE_BLOCK}
    a_factors = of_a.size if of_a else 0
    if of_b.size in (groups, groups * n, n * fields.get("batch", 1)):
        tokens = m * groups if fields.get("group_axis") == "k" else m
        one_each = a_factors in (0, groups)
        if one_each and of_b.size == groups:
            return {"descale": "per_tensor"}
        if a_factors in (tokens, tokens * fields.get("batch_a", 1)):
            return {"descale": "per_token"}
        if one_each:
            return {"descale": "per_channel"}
    raise NotModelled("scales for groups of K")
