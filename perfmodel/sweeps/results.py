"""A sweep's results as its source. They state every field, also those that only followed from
another, and those must not outlive a change of that other."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from perfmodel.errors import InputError
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import with_changes

_DERIVED = ("bias_dtype", "c_dtype", "dtype", "batch_a", "batch_b")


def ready_for(fields: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A result's fields with `changes`, less those that the changes leave to be settled again."""
    outdated = []
    if not changes.keys().isdisjoint(Matmul.model_fields) and (problem := _problem(fields)):
        outdated = [name for name in _DERIVED if _problem(fields | {name: None}) == problem]
        if "groups" in changes and problem.groups:
            outdated.append(problem.group_axis)
        if problem.syrk and not changes.keys().isdisjoint("mn"):
            outdated += ["m", "n"]
    return with_changes({k: v for k, v in fields.items() if k not in outdated}, changes)


def idle_edit(fields: Mapping[str, Any], cells: Mapping[str, Any]) -> str:
    """Why a cell that was edited by hand would not mean what it says, or nothing."""
    batch, a, b = (_number(fields.get(name)) for name in ("batch", "batch_a", "batch_b"))
    shared = _problem(fields) if a == b == 1 < batch else None
    if shared and _number(cells.get("flops")) not in (0, shared.flops):
        return f"batch = {batch}: is neither batch_a nor batch_b, 1; change or empty those too"
    depth, a, b = (_number(fields.get(name)) for name in ("l1_k", "l1_k_a", "l1_k_b"))
    if 0 != a == b != depth != 0:
        return f"l1_k = {depth}: is neither l1_k_a nor l1_k_b, {a}; change or empty those too"
    return ""


def _problem(fields: Mapping[str, Any]) -> Matmul | None:
    try:
        return Matmul(**{k: v for k, v in fields.items() if k in Matmul.model_fields})
    except InputError:
        return None


def _number(cell: Any) -> int:
    """0 for a cell that holds none."""
    text = str(cell).removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 40 else 0
