"""Options: the settings that the bound does not see, such as tile order, output and L2 bypass."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.tiler.shape import Choice
from perfmodel.tuner.columns import FULL_LOADS
from perfmodel.tuner.freedom import Freedom

_BANDS = (1, 2, 3, 4, 6, 8, 12, 16, 32)


def option_groups(freedom: Freedom, kernel: int, t: Any, chosen: set[str]) -> list[list[Choice]]:
    """For a complete tiling, groups of alternatives that its kernel has. `chosen` names the fields
    of shapes and pipelines; any other for which the kernel lists values is a group too."""
    units, entry = freedom.units, freedom.kernels[kernel]
    tiles = units.tile_count(t.l1_m, t.l1_n)
    several = tiles * t.split_k > t.cores_used or t.full_load != "none" or t.iter_batch_l1 > 1
    groups = [
        list(_orders(freedom, t)) if tiles > t.cores_used else [],
        list(_bypasses(freedom)),
        list(_outputs(freedom, several)),
        list(_depths(freedom, t)) if entry.own_depths(units) else [],
        list(_scale_depths(freedom, t)),
        [{"segment_k": 0}] if t.segment_k else [],
    ]
    if freedom.tiny and not several and t.l1_k >= units.k_max:  # fewer flags to set at the start
        single = {"l1_buffers": 2 if units.mx else 1, "l0c_buffers": 1 + units.per_block}
        groups.append([single, single | {"l0_buffers": 1}])
    known = chosen | {"scheduler", "swizzle_offset", "swizzle_direction", "output", "l2_bypass"}
    groups += [
        [{name: value} for value in values]
        for name, values in freedom.choices[kernel].items()
        if name not in known and len(values) > 1
    ]

    def open_part(option: Choice) -> Choice:
        settable = entry.left_to_library.isdisjoint(option)
        if not settable or not all(freedom.has(kernel, *item) for item in option.items()):
            return {}
        return {name: value for name, value in option.items() if name not in freedom.given}

    groups = [list(filter(None, map(open_part, group))) for group in groups]
    return [group for group in groups if group]


def _orders(freedom: Freedom, t: Any) -> Iterator[Choice]:
    counts = (ceil_div(freedom.units.m_max, t.l1_m), ceil_div(freedom.units.problem.n, t.l1_n))
    for direction in (0, 1) if min(counts) > 1 else ():
        for band in (*(band for band in _BANDS if band < counts[direction]), counts[direction]):
            yield {"swizzle_offset": band, "swizzle_direction": direction}
    if t.scheduler != "streamk":
        others = {"row_major", "column_major", "swizzle", "serpentine"} - {t.scheduler}
        yield from ({"scheduler": name} for name in sorted(others))
        if t.tail_m == t.tail_n == 1:
            yield {"scheduler": "block"}


def _bypasses(freedom: Freedom) -> Iterator[Choice]:
    problem, l2 = freedom.units.problem, freedom.units.hw.l2
    (a, b, c), m, n = problem.planes, problem.m, problem.n
    bits = (a * m + b * n) * problem.k * problem.a_type.bits + c * m * n * problem.c_type.bits
    if bits / 8 > l2.capacity * l2.usable * (1 - l2.spread):
        yield from ({"l2_bypass": side} for side in FULL_LOADS)


def _outputs(freedom: Freedom, several: bool) -> Iterator[Choice]:
    ways = ["ub"] if freedom.units.hw.paths.l0c_to_ub else []
    if freedom.units.fixpipe_finishes:
        yield {"output": "direct"}
    else:
        ways.append("gm")
    for way in ways:
        yield from ({"output": way, "ub_buffers": count} for count in (1, 2)[: 1 + several])


def _depths(freedom: Freedom, t: Any) -> Iterator[Choice]:
    if t.full_load == "none" and t.l1_k < freedom.units.k_max:
        for a, b in ((1, 1), (2, 1), (1, 2)):
            yield {"l1_k_a": a * t.l1_k, "l1_k_b": b * t.l1_k}


def _scale_depths(freedom: Freedom, t: Any) -> Iterator[Choice]:
    whole = round_up(freedom.units.k_max, t.l1_k)
    if freedom.units.mx:
        yield from ({"scale_l1_k": k} for k in sorted({min(t.l1_k << i, whole) for i in range(7)}))


def iterbatch_candidates(freedom: Freedom) -> Iterator[Choice]:
    """Runs of whole batches. The target's tiler fills in the rest."""
    batch, cores = freedom.units.problem.batch, freedom.cores
    if batch > 1 and freedom.allows(iter_batch_l1=2):
        counts = {ceil_div(batch, cores * rounds) for rounds in (1, 2, 3, 4, 6, 8, 16)}
        for in_l1 in sorted((counts | {2, 4, 8, 16, min(batch, 16)}) - {1}):
            in_l0s = sorted({1, 2, 4, 8, 16, min(in_l1, 16)})
            for in_l0 in (count for count in in_l0s if count <= in_l1 <= batch):
                for flag in (False, True):
                    yield {"iter_batch_l1": in_l1, "iter_batch_l0": in_l0, "unit_flag": flag}
