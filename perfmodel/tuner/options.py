"""The settings that the bound does not see: tile order, output, L2 bypass, and a few depths."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.tuner.space import FULL_LOADS, Columns, Space

Fields = dict[str, Any]
_BANDS = (1, 2, 3, 4, 6, 8, 12, 16, 32)
_NOT_FIELDS = ("tiles", "shape", "streamk", "bound", "estimate", "ticks")
# The options that carry over from one pipeline of a shape to another.
OPTIONS = ("scheduler", "swizzle_offset", "swizzle_direction", "l2_bypass", "output", "ub_buffers")


def fields_of(space: Space, candidates: Columns, row: int) -> Fields:
    """One row of the space as a tiling's fields, with its usual options."""
    fields: Fields = {
        name: int(v[row]) for name, v in candidates.items() if name not in _NOT_FIELDS
    }
    fields["full_load"] = FULL_LOADS[fields["full_load"]]
    banded = "swizzle" if space.target in ("catlass", "hivm") else "serpentine"
    fields["scheduler"] = "streamk" if candidates["streamk"][row] else banded
    if space.given.get("grid_m", 1) > 1:
        fields["scheduler"] = "block"
    if space.target == "catlass":
        fields |= {"l2_bypass": "none", "scale_l1_k": fields["l1_k"]}
        fields["l0c_buffers"] = 2 if space.units.per_block else 1
        fields["unit_flag"] = space.given.get("l0c_buffers", fields["l0c_buffers"]) == 1
    elif space.target == "blaze" and fields["scheduler"] == "streamk" and space.size > 1:
        fields["l0c_buffers"] = 1
    elif space.target == "any":
        fields["unit_flag"] = True
    return fields


def option_groups(space: Space, t: Any) -> list[list[Fields]]:
    """For a complete tiling, groups of alternatives. Any pick of one from each group is valid."""
    units, target = space.units, space.target
    tiles = units.tile_count(t.l1_m, t.l1_n)
    several = tiles * t.split_k > t.cores_used or t.full_load != "none" or t.iter_batch_l1 > 1
    groups = [list(_orders(space, t)) if tiles > t.cores_used else []]
    if target != "hivm":
        groups += [list(_bypasses(space)), list(_outputs(space, t, several))]
        groups += [list(_depths(space, t)), list(_scale_depths(space, t))]
        if several and target == "catlass":
            groups.append(
                [{"l0c_buffers": 2, "unit_flag": False}, {"l0c_buffers": 1, "unit_flag": True}]
            )
        if space.tiny and not several and t.l1_k >= units.k_max:  # fewer flags to set at the start
            single = {"l1_buffers": 2 if units.mx else 1, "l0c_buffers": 1 + units.per_block}
            groups.append([single, single | {"l0_buffers": 1}][: 1 + (target != "blaze")])
        if t.segment_k:
            groups.append([{"segment_k": 0}])
    open_groups = (
        [{k: v for k, v in o.items() if k not in space.given} for o in g] for g in groups
    )
    return [group for group in ([o for o in g if o] for g in open_groups) if group]


def _orders(space: Space, t: Any) -> Iterator[Fields]:
    units, target = space.units, space.target
    counts = (ceil_div(units.m_max, t.l1_m), ceil_div(space.problem.n, t.l1_n))
    if min(counts) == 1 and target != "any":
        return
    for direction in (0,) if target == "blaze" else (0, 1):
        for band in (*(band for band in _BANDS if band < counts[direction]), counts[direction]):
            yield {"swizzle_offset": band, "swizzle_direction": direction}
    if target == "any" and t.scheduler != "streamk":
        yield from ({"scheduler": name} for name in ("row_major", "column_major", "swizzle"))
        if t.tail_m == t.tail_n == 1:
            yield {"scheduler": "block"}


def _bypasses(space: Space) -> Iterator[Fields]:
    problem, l2 = space.problem, space.hw.l2
    (a, b, c), m, n = problem.planes, problem.m, problem.n
    footprint = (a * m + b * n) * problem.k * space.size + c * m * n * problem.c_type.bits / 8
    if footprint > l2.capacity * l2.usable * (1 - l2.spread):
        yield from ({"l2_bypass": side} for side in FULL_LOADS)


def _outputs(space: Space, t: Any, several: bool) -> Iterator[Fields]:
    units = space.units
    ways = ["ub"] if space.hw.paths.l0c_to_ub else []
    if units.fixpipe_finishes:
        yield {"output": "direct"}
    elif space.target != "blaze" or not ways:
        ways.append("gm")
    for way in ways:
        yield from ({"output": way, "ub_buffers": count} for count in (1, 2)[: 1 + several])


def _depths(space: Space, t: Any) -> Iterator[Fields]:
    if space.deepest_ratio > 1 and t.full_load == "none" and t.l1_k < space.units.k_max:
        for a, b in ((1, 1), (2, 1), (1, 2)):
            yield {"l1_k_a": a * t.l1_k, "l1_k_b": b * t.l1_k}


def _scale_depths(space: Space, t: Any) -> Iterator[Fields]:
    whole = round_up(space.units.k_max, t.l1_k)
    if space.units.mx:
        yield from ({"scale_l1_k": k} for k in sorted({min(t.l1_k << i, whole) for i in range(7)}))


def iterbatch_candidates(space: Space) -> Iterator[Fields]:
    """Runs of whole batches. The default tiler fills in the rest."""
    batch, cores = space.problem.batch, space.cores
    if batch > 1 and space.target in ("blaze", "any"):
        counts = {ceil_div(batch, cores * rounds) for rounds in (1, 2, 3, 4, 6, 8, 16)}
        for in_l1 in sorted((counts | {2, 4, 8, 16, min(batch, 16)}) - {1}):
            in_l0s = sorted({1, 2, 4, 8, 16, min(in_l1, 16)})
            for in_l0 in (count for count in in_l0s if count <= in_l1 <= batch):
                for flag in (False, True):
                    yield {"iter_batch_l1": in_l1, "iter_batch_l0": in_l0, "unit_flag": flag}
