"""From the TilingData of a kernel for quantised weights to the tiling that it would run."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.structs import Values
from perfmodel.tiler.shape import Choice


def on_grid(values: Values, fields: Choice, problem: Matmul) -> Choice:
    """`fields` are those that every kernel's members give. A is held if it has one slot."""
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
    if not fields.keys() >= {"l1_k_a", "l1_k_b"}:
        return own
    a, b = fields["l1_k_a"], fields["l1_k_b"]
    held = a > b and values.get("AL1Pingpong", 1) == 1
    if held and ("AL1Pingpong" in values or _has_one_tile_each(own, problem)):
        return own | {"full_load": "a", "l1_k": b}
    a = b if held else a
    return own | {"full_load": "none", "l1_k": min(a, b), "l1_k_a": a, "l1_k_b": b}


def _has_one_tile_each(fields: Choice, problem: Matmul) -> bool:
    if not fields.keys() >= {"base_m", "base_n", "grid_m", "cores_used"}:
        return False
    rows, columns = ceil_div(problem.m, fields["base_m"]), ceil_div(problem.n, fields["base_n"])
    return bool(rows <= fields["grid_m"] and columns <= fields["cores_used"] // fields["grid_m"])
