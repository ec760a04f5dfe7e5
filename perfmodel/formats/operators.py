"""The vendor's matmul operators: from the tensors that a profile records to a problem's fields.

Each operator's inputs are in the order of its `_def.cpp`, in hicann/ops-nn or ops-transformer.
To read another operator, add it to `OPERATORS`; to read another input, give it a test in
`_could_be` and a meaning in `describe`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

from perfmodel.arithmetic import ceil_div, split_evenly
from perfmodel.errors import InputError, NotModelled
from perfmodel.formats.tables import fold
from perfmodel.problem.dtypes import SCALE_BLOCK, dtype_named, with_mx_scales
from perfmodel.problem.matmul import Matmul

Fields = dict[str, Any]
_IS_MATMUL = re.compile("matmul|gemm|syrk|fusedlinear|^(add)?mv$")
_MODELLED_INPUTS = {"bias", "a_scale", "b_scale", "c_offset", "group_list"}
_SQUARE = "a square operand is taken as not transposed"


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str  # in capitals, without `DT_`
    format: str

    @property
    def size(self) -> int:
        """0 for an absent input, which keeps its place with an empty shape or the shape 0."""
        return prod(self.shape) if self.shape else 0

    @property
    def packed(self) -> bool:
        return "NZ" in self.format

    def matrix(self) -> tuple[int, tuple[int, int]]:
        """Its batches, and its rows and columns as stored. NZ shows them padded to fractals."""
        if self.packed and len(self.shape) >= 4:
            *batch, column_blocks, row_blocks, rows, columns = self.shape
            return prod(batch), (row_blocks * rows, column_blocks * columns)
        *batch, rows, columns = (1, *self.shape)
        return prod(batch), (rows, columns)

    def holds(self, sides: tuple[int, int]) -> bool:
        fractal = self.shape[-2:] if self.packed and len(self.shape) >= 4 else (1, 1)
        padding = (stored - side for stored, side in zip(self.matrix()[1], sides, strict=True))
        return all(0 <= extra < limit for extra, limit in zip(padding, fractal, strict=True))


class Call(NamedTuple):
    """One launch of an operator."""

    a: Tensor
    b: Tensor
    c: Tensor
    others: list[Tensor]  # the inputs after A and B


def _orientation(call: Call, assumed: list[str], ways_of_a: tuple[bool, ...]) -> Fields:
    """A profile has no transposes: M and N are C's, and each operand must fit one way round."""
    a, b, (m, n) = call.a, call.b, call.c.matrix()[1]
    fits = []
    for trans_a in ways_of_a:
        k = a.matrix()[1][0 if trans_a else 1]
        for trans_b in (False, True):
            if a.holds((k, m) if trans_a else (m, k)) and b.holds((n, k) if trans_b else (k, n)):
                fits.append({"m": m, "n": n, "k": k, "trans_a": trans_a, "trans_b": trans_b})
    if not fits:
        raise NotModelled("shapes that do not multiply as they are recorded")
    if len(fits) > 1:
        assumed.append(_SQUARE)
    return fits[0]


def _batched(call: Call, assumed: list[str]) -> Fields:
    fields, batch = _orientation(call, assumed, (False, True)), call.c.matrix()[0]
    if batch > 1:  # an operand that is broadcast along only some axes is read for each batch
        fields["batch"] = batch
        fields["batch_a"] = 1 if call.a.matrix()[0] == 1 else batch
        fields["batch_b"] = 1 if call.b.matrix()[0] == 1 else batch
    return fields


def _grouped(call: Call, assumed: list[str]) -> Fields:
    """Groups along M have a B each, and groups along K have a C each."""
    weights, results = call.b.matrix()[0], call.c.matrix()[0]
    if call.a.matrix()[0] > 1 or (weights > 1 and results > 1):
        raise NotModelled("groups in separate tensors")
    axis = "k" if results > 1 else "m"
    fields = _orientation(call, assumed, (axis == "k",))  # A's rows are what the groups split
    assumed.append("a profile does not record the groups' sizes, so they are taken as even")
    return fields | {"groups": split_evenly(fields[axis], weights * results), "group_axis": axis}


class Operator(NamedTuple):
    names: str  # a pattern for the profile's type, in lower case
    inputs: str  # after A and B, in the operator's order
    shape: Callable[[Call, list[str]], Fields] = _batched


OPERATORS = (
    Operator(r"(batch)?matmul(v[23])?", "bias b_offset"),
    Operator("gemmv3", "addend"),
    Operator("quantbatchmatmulv3", "b_scale c_offset bias a_scale"),
    Operator("quantbatchmatmulv4", "bias a_scale b_scale c_scale a_offset b_offset y_offset table"),
    Operator(
        r"groupedmatmul(v\d)?",
        "bias b_scale b_offset antiquant_scale antiquant_offset group_list a_scale",
        _grouped,
    ),
)


def is_matmul(name: str) -> bool:
    return bool(_IS_MATMUL.search(fold(name)))


def describe(name: str, inputs: list[Tensor], outputs: list[Tensor]) -> tuple[Fields, list[str]]:
    """The problem's fields, and what had to be assumed."""
    operator = next((op for op in OPERATORS if re.fullmatch(op.names, fold(name))), None)
    if operator is None:
        raise NotModelled(f"the operator {name}")
    if len(inputs) < 2 or len(outputs) != 1 or not all(t.size > 0 for t in inputs[:2] + outputs):
        raise NotModelled("operands that are empty, dynamic or in several tensors")
    call, assumed = Call(inputs[0], inputs[1], outputs[0], inputs[2:]), list[str]()
    fields = operator.shape(call, assumed)
    named = _name_inputs(operator, call, fields, assumed)
    if others := named.keys() - _MODELLED_INPUTS:
        raise NotModelled(f"the input {min(others)}")
    if "groups" in fields:
        # A list of tensors in one input shifts the others, so the group list is not in its place.
        listed = named["group_list"].shape[0] if "group_list" in named else None
        if listed != len(fields["groups"]) and (listed or len(fields["groups"]) == 1):
            raise NotModelled("groups in separate tensors")
    try:
        fields |= _types(call, named)
        if not dtype_named(fields["a_dtype"]).is_mx:
            fields |= _descale(named, fields)
        Matmul(**fields)
    except NotModelled:
        raise
    except InputError:
        raise NotModelled(f"the types {call.a.dtype}, {call.b.dtype}, {call.c.dtype}") from None
    return fields, assumed


def _name_inputs(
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
        fits = all(_could_be(slot, tensor, call, fields) for slot, tensor in named.items())
        if fits and ("b_scale" in named or "a_scale" not in named):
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


def _could_be(slot: str, tensor: Tensor, call: Call, fields: Fields) -> bool:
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
        quantised = call.a.dtype not in ("FLOAT", "FLOAT16", "BF16")
        return quantised and tensor.dtype != "INT32" and (in_blocks or tensor.size in (groups, n))
    return False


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
    if of_b.size in (groups, groups * n):
        tokens = m * groups if fields.get("group_axis") == "k" else m
        one_each = a_factors in (0, groups)
        if one_each and of_b.size == groups:
            return {"descale": "per_tensor"}
        if a_factors in (tokens, tokens * fields.get("batch_a", 1)):
            return {"descale": "per_token"}
        if one_each:
            return {"descale": "per_channel"}
    raise NotModelled("scales for groups of K")
