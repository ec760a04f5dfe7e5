"""Whether TilingData is for the problem at hand. Only what it states is held against it."""

from __future__ import annotations

import re
from math import isclose
from typing import Any

from perfmodel.errors import InputError, contrast
from perfmodel.kernels.parts.grid import has_groups, scales_of
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze import quant_data, structs
from perfmodel.targets.blaze.grouped_data import GROUP_TYPES
from perfmodel.targets.blaze.operators import (
    BATCH,
    MATMUL,
    OPERATORS,
    KeyParts,
    Operator,
    operator_of,
)
from perfmodel.targets.blaze.structs import Struct, Values

_STRUCT_NAMES = {struct.name for operator in OPERATORS for struct in operator.structs}
_FOR_OPERATOR = re.compile(rf"^// for ({'|'.join(each.name for each in OPERATORS)})\s*$", re.M)
_SAME_NAME = ("m", "n", "k", "batch", "trans_a", "trans_b", "trans_batch_a", "epilogue")
_FLOAT32_ROUNDING = 1e-6


def _operators_for(problem: Matmul) -> tuple[Operator, ...]:
    """A batch may be folded, or be of one."""
    own = operator_of(problem)
    return (MATMUL, BATCH) if own in (MATMUL, BATCH) else (own,)


def structs_for(problem: Matmul) -> list[Struct]:
    return [struct for operator in _operators_for(problem) for struct in operator.structs]


def named_in(text: str, problem: Matmul) -> Values:
    """What the names of a text's struct and operator imply. Another operator's are refused."""
    named = _STRUCT_NAMES.intersection(re.findall(r"\w+", text))
    for theirs, ours in (
        (set(_FOR_OPERATOR.findall(text)), _operators_for(problem)),
        (named, structs_for(problem)),
    ):
        if theirs and theirs.isdisjoint(each.name for each in ours):
            raise InputError(
                f"its TilingData is for {min(theirs)}, and {problem.describe()} goes to "
                f"{operator_of(problem).name}"
            )
    return {"batch": 1} if named == {structs.MATMUL.name} else {}


def check_problem(values: Values, key: KeyParts, problem: Matmul) -> None:
    stated, own = key | values, _as_members(problem)
    stated.pop("scales", None)  # some keys name them too, in other words
    if values.get("x2QuantMode"):  # the older structs leave both modes at 0
        stated["scales"] = _scales(values.get("x1QuantMode"), values["x2QuantMode"])
    elif values.get("isPertoken"):
        stated["scales"] = "per_token"
    for unset in ("batchA", "batchB"):
        stated[unset] = stated.get(unset) or own[unset]
    differs = [name for name, value in own.items() if not _agree(stated.get(name, value), value)]
    if differs:
        raise InputError(f"its TilingData is {contrast(differs, stated, own)}")


def _as_members(problem: Matmul) -> dict[str, Any]:
    """The problem under the names of the members and of the key's parts."""
    own = {name: problem[name] for name in _SAME_NAME}
    own |= {"batchA": problem.batch_a, "batchB": problem.batch_b}
    own |= {"isBias": problem.bias, "groupNum": len(problem.group_sizes)}
    own |= {"mmadParam": problem.a_dtype == "hf32", "groupType": GROUP_TYPES[problem.group_axis]}
    if problem.a_type.bits <= 8:
        own["scales"] = _scales(*quant_data.quant_modes(problem))
    if problem.converts_weights:
        own |= {"antiquant": scales_of(problem), "offset": problem.antiquant_offset}
        own |= {"nz": problem.b_format == "NZ"}
    if has_groups(problem):
        own["groupSize"] = problem.group_size
    if problem.syrk:
        own |= {"alpha": problem.syrk_alpha, "beta": problem.syrk_beta}
    return own


def _scales(of_a: int | None, of_b: int) -> str:
    """The kinds of scale that have kernels of their own."""
    if of_b in (quant_data.MX, quant_data.PER_BLOCK):
        return "mx" if of_b == quant_data.MX else "per_block"
    return "per_token" if of_a == quant_data.PER_TOKEN else "per_tensor or per_channel"


def _agree(stated: Any, own: Any) -> bool:
    if isinstance(own, float):
        return isclose(stated, own, rel_tol=_FLOAT32_ROUNDING)
    return bool(stated == own)
