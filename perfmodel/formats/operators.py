"""The vendor's matmul operators: from the tensors that a profile records to a problem's fields.

They are those of hicann/ops-nn and ops-transformer. To read another, add it to `OPERATORS`.
"""

from __future__ import annotations

import re

from perfmodel.errors import InputError, NotModelled
from perfmodel.formats import calls, weights
from perfmodel.formats.calls import Call, Fields, Tensor
from perfmodel.formats.inputs import GROUPED, Operator, name_inputs
from perfmodel.formats.tables import fold
from perfmodel.problem.matmul import Matmul

_IS_MATMUL = re.compile("matmul|gemm|syrk|fusedlinear|^(add)?mv$")

OPERATORS = (
    *weights.OPERATORS,
    Operator(r"(batch)?matmul(v[23])?", "bias b_offset"),
    Operator("gemmv3", "addend"),
    Operator("quantbatchmatmulv3", "b_scale c_offset bias a_scale"),
    Operator("quantbatchmatmulv4", "bias a_scale b_scale c_scale a_offset b_offset y_offset table"),
    GROUPED,
    Operator("gemmsyrk", "", calls.syrk),
    Operator("transposebatchmatmul", "bias b_scale", calls.transposed_batches),
    Operator("transposequantbatchmatmul", "bias a_scale b_scale", calls.transposed_batches),
    Operator("quantbatchmatmulinplaceadd", "b_scale old_c a_scale", calls.added_to),
    Operator(
        "quantgroupedmatmulinplaceadd", "b_scale group_list old_c a_scale", calls.groups_added_to
    ),
    Operator("groupedmatmuladd", "group_list old_c", calls.groups_added_to),
)


def is_matmul(name: str) -> bool:
    return bool(_IS_MATMUL.search(fold(name)))


def describe(name: str, inputs: list[Tensor], outputs: list[Tensor]) -> tuple[Fields, list[str]]:
    """The problem's fields, and what had to be assumed."""
    entries = [op for op in OPERATORS if re.fullmatch(op.names, fold(name))]
    if not entries:
        raise NotModelled(f"the operator {name}")
    if len(inputs) < 2 or len(outputs) != 1 or not all(t.size > 0 for t in inputs[:2] + outputs):
        raise NotModelled("operands that are empty, dynamic or in several tensors")
    call, assumed = Call(inputs[0], inputs[1], outputs[0], inputs[2:]), list[str]()
    operator = next((op for op in entries if op.takes(call)), entries[-1])
    fields = operator.shape(call, assumed)
    named = name_inputs(operator, call, fields, assumed)
    if "groups" in fields:
        # A list of tensors in one input shifts the others, so the group list is not in its place.
        listed = named["group_list"].shape[0] if "group_list" in named else None
        if listed != len(fields["groups"]) and (listed or len(fields["groups"]) == 1):
            raise NotModelled("groups in separate tensors")
    try:
        fields |= operator.meaning(call, named, fields)
        Matmul(**fields)
    except NotModelled:
        raise
    except InputError:
        raise NotModelled(f"the types {call.a.dtype}, {call.b.dtype}, {call.c.dtype}") from None
    return fields, assumed
