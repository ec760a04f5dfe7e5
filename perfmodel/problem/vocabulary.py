"""All the fields together, as flags, columns and JSON keys name them."""

from collections.abc import Mapping
from typing import Any

from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine, Tiling

_PROBLEM, _TILING, _MACHINE = (frozenset(model.model_fields) for model in (Matmul, Tiling, Machine))
FIELDS = Matmul.model_fields | Tiling.model_fields | Machine.model_fields


def overridden(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with `changes`. A new `dtype` replaces the operands' own types too, and so the
    weights' scales unless B's type is among the changes. No collective, or one rank, is the
    matmul alone, so that a grid or a comparison can have it beside the others."""
    replaced = ["a_dtype", "b_dtype"] if "dtype" in changes else []
    if replaced and "b_dtype" not in changes:
        replaced += ["antiquant", "antiquant_offset"]
    changed = {name: value for name, value in values.items() if name not in replaced} | {**changes}
    if str(changes.get("collective", "")).lower() == "none" or changes.get("ranks") in (1, "1"):
        changed |= {"collective": "none", "ranks": 1, "comm_blocks": None}
    return changed


def split_fields(values: Mapping[str, Any]) -> tuple[Matmul, Tiling, dict[str, Any]]:
    """Flat values as a problem, a tiling and the machine's fields."""
    problem, tiling, machine = (
        {name: value for name, value in values.items() if name in names}
        for names in (_PROBLEM, _TILING, _MACHINE)
    )
    return Matmul(**problem), Tiling(**tiling), machine
