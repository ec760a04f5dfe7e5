"""From the TilingData of a kernel for quantised weights to the tiling that it would run."""

from __future__ import annotations

from perfmodel.arithmetic import round_up
from perfmodel.kernels.parts.grid import by_rectangles
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.structs import Values
from perfmodel.targets.blaze.weights import groups
from perfmodel.tiler.shape import Choice

_RUNS = ("main", "firstTail", "secondTail")


def on_grid(values: Values, fields: Choice, problem: Matmul) -> Choice:
    """`fields` are those that every kernel's members give."""
    own: Choice = {name: fields[name] for name in ("base_m", "base_n", "base_k") if name in fields}
    own |= {name: round_up(own[name], 16) for name in ("base_m", "base_n") if name in own}
    if rows := values.get("cubeNumBlocksM"):
        own |= {"scheduler": "block", "grid_m": rows}
        cores = rows * values.get("cubeNumBlocksN", 0)
        if cores := max(cores, fields.get("cores_used", 0)):
            own["cores_used"] = cores
    if "l0c_buffers" in fields:
        own["l0c_buffers"] = fields["l0c_buffers"]
    if "weightL2Cacheable" in values:
        own["l2_bypass"] = "none" if values["weightL2Cacheable"] else "b"
    widths = {values.get(f"{run}BlockL1Size") for run in _RUNS if values.get(f"{run}BlockCount")}
    if widths and "base_n" in own:
        own["tail_split"] = widths != {min(own["base_n"], round_up(problem.n, 16))}
    if not fields.keys() >= {"l1_k_a", "l1_k_b"}:
        return own
    a, b = fields["l1_k_a"], fields["l1_k_b"]
    if not by_rectangles(problem):  # that kernel reads A's depth only to see if it is the greater
        return own | {"full_load": "a" if a > b else "none", "l1_k": b}
    a_slots = values.get("AL1Pingpong") or (1 if a >= problem.k else 2)
    return own | groups.depths(a, b, a_slots, values.get("BL1Pingpong") or 2)
