"""Why a kernel takes its time, and what would make it faster."""

from __future__ import annotations

from perfmodel.explanation.critical_path import critical_path
from perfmodel.explanation.suggestions import suggestions
from perfmodel.machine import units
from perfmodel.run.arguments import check_report
from perfmodel.run.report import Report
from perfmodel.run.results import Record, Viewable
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
_LINK = ("links.mesh.rate links.switch.rate", "links.ccu. links.ai_cpu.")


class Explanation(Viewable, Record):
    """The critical path by cause, the time with each resource faster, and changes that help."""

    view = "explanation.explanation_view"
    has_tiling = True


def explain(report: Report) -> Explanation:
    """Work out `report.explain`, and return it."""
    check_report(report)
    timing = time_program(report.program, report.l2_state, report.launch, record=(0, NEVER))
    work = timing.cores["work"][: report.program.cube_cores].max(axis=1)
    resources = _RESOURCES | ({"link": _LINK} if len(timing.rounds) else {})
    explanation = report.explain = Explanation(
        time_us=report.time_us,
        bound=report.bound,
        critical_path=critical_path(timing, not report.tiling or report.tiling.split_k > 1),
        # The share of the chip that waits while the busiest core works.
        idle_core_loss=float(1 - work.sum() / (max(work.max(), 1) * report.hw.cores.cube)),
        if_twice_as_fast=Record((name, _faster(report, *keys)) for name, keys in resources.items()),
        suggestions=suggestions(report) if report.problem else [],
    )
    explanation.has_tiling = bool(report.problem)
    return explanation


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
