"""Single changes to a tiling that make it faster, and are safe."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.errors import InputError
from perfmodel.kernels.catalogue import family_of
from perfmodel.problem.fields import as_flag
from perfmodel.problem.tiling import FOLLOWS, Machine, Tiling
from perfmodel.run.report import Report
from perfmodel.run.results import Record
from perfmodel.run.simulate import simulate
from perfmodel.targets.default import tile
from perfmodel.targets.registry import libraries_that_build
from perfmodel.tuner.cuts import likeliest_cuts
from perfmodel.tuner.safety import Guard, scenarios

_SUGGESTIONS, _LEAST_GAIN, _CUTS_TRIED = 3, 1.005, 6


def suggestions(report: Report) -> list[Record]:
    """The best of each field. Each is added to what the user gave, so typing its flags gives its
    time."""
    stated: Any = None if report.l2_state == "cold" else report.l2_state
    machine = Machine(l2_state=stated)
    guard = Guard(report.program, report.launch, scenarios(report.hw, machine))
    best: dict[str, Record] = {}
    for change, other in sorted(_faster(report), key=lambda pair: pair[1].time_us):
        field = next(iter(change))
        if (
            len(best) == _SUGGESTIONS
            or field in best
            or any(other.tiling == made.tiling for made in best.values())
            or guard.excess(guard.runs(other.program)) > 1
        ):
            continue
        best[field] = Record(
            change=change,
            flags=" ".join(as_flag(*item) for item in change.items()),
            time_us=other.time_us,
            time_low_us=other.time_low_us,
            time_high_us=other.time_high_us,
            speedup=report.time_us / other.time_us,
            within_error=report.time_us <= other.time_high_us,
            tiling=other.tiling,
            targets=libraries_that_build(tile(other.problem, other.tiling, other.hw).plan),
        )
    return list(best.values())


def _faster(report: Report) -> Iterator[tuple[dict[str, Any], Report]]:
    given = report.given.given() if report.given else {}
    settings: dict[str, Any] = {"l2_state": report.l2_state, "launch": report.launch}
    for name, value in dict.fromkeys(_changes(report)):
        if value == report.tiling[name]:
            continue
        followers = (f for f, leader in FOLLOWS.items() if leader == name)
        change = dict.fromkeys(
            (name, *(f for f in followers if given.get(f) == report.tiling[name])), value
        )
        with suppress(InputError):
            tiling = Tiling(**given | change)
            other = simulate(report.problem, tiling, report.hw, target=report.target, **settings)
            if report.time_us >= _LEAST_GAIN * other.time_us:
                yield change, other


def _changes(report: Report) -> Iterator[tuple[str, Any]]:
    t, sizes = report.tiling, family_of(report.problem, report.hw)
    for name, unit, extent in (
        ("base_m", sizes.m, sizes.m_max),
        ("base_n", sizes.n, report.problem.n),
        ("base_k", sizes.k, sizes.k_max),
        ("l1_k", t.base_k, sizes.k_max),
    ):
        tiles = ceil_div(extent, t[name])
        even = (ceil_div(extent, count) for count in (tiles, tiles + 1, max(tiles - 1, 1)))
        for value in (2 * t[name], t[name] // 2, *even):
            yield name, round_up(min(value, extent), unit)
    options: dict[str, Any] = {
        "l1_buffers": (2, 3, 4),
        "l0_buffers": (2,),
        "l0c_buffers": (1, 2),
        "unit_flag": (True,),
        "scheduler": ("serpentine", "swizzle", "row_major", "column_major", "block", "streamk"),
        "swizzle_offset": (2 * t.swizzle_offset, max(t.swizzle_offset // 2, 1)),
        "tail_split": (True, False),
        "full_load": ("none", "a", "b"),
        "split_k": (2 * t.split_k, max(t.split_k // 2, 1)),
        "output": ("direct", "ub", "gm"),
        "ub_buffers": (2,),
        "scale_l1_k": (4 * t.scale_l1_k,) * sizes.mx,
        "l2_bypass": ("none", "a", "b"),
        "cores_used": (report.hw.cores.cube,),
    }
    if report.problem.ranks > 1:
        options["comm_blocks"] = likeliest_cuts(report.problem, report.hw, _CUTS_TRIED)
    yield from ((name, value) for name, values in options.items() for value in values)
