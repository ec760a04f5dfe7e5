"""Why a kernel takes its time, and what would make it faster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.errors import InputError
from perfmodel.explanation.critical_path import critical_path
from perfmodel.kernels.units import Units
from perfmodel.machine import units
from perfmodel.problem.fields import as_flag
from perfmodel.problem.tiling import FOLLOWS, Tiling
from perfmodel.run.report import Record, Report
from perfmodel.run.simulate import simulate
from perfmodel.timing.clock import time_program
from perfmodel.timing.records import NEVER

# What "twice as fast" means for each resource: the spec's keys that double, and those that halve.
_RESOURCES = {
    "cube": ("cube.rate.", "cube.overhead"),
    "mte1": ("paths.l1_to_l0a.rate paths.l1_to_l0b.rate paths.l1_to_scale.rate", ""),
    "mte2": (
        "paths.gm_to_l1.rate paths.gm_to_ub.rate hbm.core_rate "
        "paths.gm_to_l1.in_flight paths.gm_to_ub.in_flight",
        "paths.gm_to_l1.row_cost paths.gm_to_l1.floor",
    ),
    "fixpipe": (
        "paths.l0c_to_gm.rate paths.l0c_to_gm.in_flight paths.l0c_to_ub.rate fixpipe.elements",
        "paths.l0c_to_gm.floor",
    ),
    "vector": ("vector.rate. vector.ub_rate", "vector.call_overhead vector.operation_overhead"),
    "mte3": ("paths.ub_to_gm.rate paths.ub_to_gm.in_flight", "paths.ub_to_gm.floor"),
    "l2": ("l2.read_bandwidth l2.write_bandwidth", ""),
    "hbm": ("hbm.bandwidth", ""),
    "latency": (
        "",
        "paths.gm_to_l1.latency paths.l0c_to_gm.latency "
        "paths.gm_to_ub.latency paths.ub_to_gm.latency hbm.latency",
    ),
    "scalar": ("", "scalar.issue scalar.call flags.latency"),
    "launch": ("", "launch."),
}
_SUGGESTIONS, _LEAST_GAIN = 3, 1.005


def explain(report: Report) -> Record:
    """Work out `report.explain`, and return it."""
    timing = time_program(report.program, report.l2_state, report.launch, record=(0, NEVER))
    work = timing.cores["work"][: report.program.cube_cores].max(axis=1)
    report.explain = Record(
        bound=report.bound,
        critical_path=critical_path(timing),
        # The share of the chip that waits while the busiest core works.
        idle_core_loss=float(1 - work.sum() / (max(work.max(), 1) * report.hw.cores.cube)),
        if_twice_as_fast=Record(
            (name, _faster(report, *keys)) for name, keys in _RESOURCES.items()
        ),
        suggestions=_suggestions(report) if report.problem else [],
    )
    return report.explain


def _faster(report: Report, doubled: str, halved: str) -> float:
    values = {}
    for prefixes, factor in ((doubled, 2.0), (halved, 0.5)):
        for key, entry in report.hw.entries.items():
            if key.startswith(tuple(prefixes.split())):
                number, unit = units.split(entry.value)
                values[key] = f"{number * factor} {unit}"
    return time_program(
        report.program, report.l2_state, report.launch, hw=report.hw.with_values(values)
    ).time_us


def _changes(report: Report) -> Iterator[dict[str, Any]]:
    t, hw = report.tiling, report.hw
    sizes = Units(report.problem, hw)
    for name, unit, extent in (
        ("base_m", sizes.m, sizes.m_max),
        ("base_n", sizes.n, report.problem.n),
        ("base_k", sizes.k, sizes.k_max),
        ("l1_k", t.base_k, sizes.k_max),
    ):
        tiles = ceil_div(extent, t[name])
        for value in (
            2 * t[name],
            t[name] // 2,
            ceil_div(extent, tiles),
            ceil_div(extent, tiles + 1),
            ceil_div(extent, max(tiles - 1, 1)),
        ):
            yield {name: round_up(min(value, extent), unit)}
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
        "cores_used": (hw.cores.cube,),
    }
    yield from ({name: value} for name, values in options.items() for value in values)


def _suggestions(report: Report) -> list[Record]:
    """Each is added to what the user gave, so typing its flags gives its time."""
    given, found, tried = report.given.given() if report.given else {}, [], set()
    for change in _changes(report):
        ((name, value),) = change.items()
        if value == report.tiling[name] or (name, value) in tried:
            continue
        tried.add((name, value))
        change |= {
            other: value
            for other, leader in FOLLOWS.items()
            if leader == name and given.get(other) == report.tiling[name]
        }
        with suppress(InputError):
            other = simulate(
                report.problem,
                Tiling(**given | change),
                report.hw,
                l2_state=report.l2_state,
                launch=report.launch,
            )
            if (speedup := report.time_us / other.time_us) >= _LEAST_GAIN:
                flags = " ".join(as_flag(*item) for item in change.items())
                found.append(
                    Record(
                        change=change,
                        flags=flags,
                        time_us=other.time_us,
                        speedup=speedup,
                        tiling=other.tiling,
                    )
                )
    best: dict[str, Record] = {}
    for suggestion in sorted(found, key=lambda s: s.time_us):
        best.setdefault(next(iter(suggestion.change)), suggestion)
    return list(best.values())[:_SUGGESTIONS]
