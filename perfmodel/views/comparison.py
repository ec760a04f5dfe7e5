"""Reports side by side: variants of one problem, and a tuner's result."""

from __future__ import annotations

from typing import Any

from rich.console import Group

from perfmodel.problem.fields import as_flag
from perfmodel.problem.tiling import FOLLOWS
from perfmodel.views.console import table, time, word
from perfmodel.views.summary import describe_tiling, describe_verdict


def comparison_view(comparison: Any) -> Group:
    reports, grid = comparison.reports, table("", *comparison.names)
    for name in comparison.differences[0]:
        grid.add_row(name, *(word(differences[name]) for differences in comparison.differences))
    grid.add_section()
    grid.add_row("time (us)", *(f"{r.time_us:.2f}" for r in reports), style="bold")
    grid.add_row("speed-up", *(f"{reports[0].time_us / r.time_us:.2f}×" for r in reports))
    grid.add_row("TFLOPS", *(f"{r.tflops:.1f}" for r in reports))
    for pipe in reports[0].pipes:
        if any(r.pipes[pipe].busy_us for r in reports):
            grid.add_row(f"{pipe} ratio", *(f"{r.pipes[pipe].ratio:.1%}" for r in reports))
    grid.add_row("HBM (GB/s)", *(f"{r.hbm_gbps:,.0f}" for r in reports))
    grid.add_row("bound", *(r.bound for r in reports))
    return Group(reports[0].problem.describe(), grid)


def tuned_view(tuned: Any) -> Group:
    best, default = tuned.best, tuned.default
    grid = table("", "time", "gain", "cores", "bound ", "tiling ")
    for label, r in (
        *((str(rank), r) for rank, r in enumerate(tuned.top, 1)),
        ("default", default),
    ):
        gain = f"{default.time_us / r.time_us - 1:+.1%}"
        grid.add_row(
            label,
            time(r.time_us),
            gain,
            str(r.tiling.cores_used),
            r.bound,
            describe_tiling(r.tiling),
            style="bold" if r is best else "",
        )
    own = {
        name: value
        for name, value in tuned.changed.items()
        if value != best.tiling[FOLLOWS.get(name, name)] or name not in FOLLOWS
    }
    changes = ", ".join(
        f"{name} {word(default.tiling[name])} → {word(value)}"
        for name, value in (own or tuned.changed).items()
    )
    lines = [
        f"Changed from the default: {changes}"
        if changes
        else "The default is the best tiling found."
    ]
    if tuned.target == "any":
        lines.append("This is for a kernel of your own: no library is known to build it.")
    if tuned.speedup < 1:
        lines.append(f"The default is faster, but {tuned.target} cannot build it.")
    lines.append(
        f"Simulated {tuned.simulated:,} of about {tuned.candidates:,} candidates. "
        f"No untried one can be more than {tuned.gap:.1%} ahead."
    )
    if tuned.partial:
        lines.append(
            f"PARTIAL: {'interrupted' if tuned.interrupted else 'the time budget ended'}; "
            "this is the best so far."
        )
    if best.verify:
        lines.append(f"Verify: {describe_verdict(best.verify)}")
    if best.unvalidated:
        lines.append(f"No measurement on this chip has validated: {', '.join(best.unvalidated)}")
    flags = " ".join(as_flag(*item) for item in tuned.flags.items())
    head = f"{best.problem.describe()} on {best.hw.name}, for {tuned.target}"
    return Group(head, grid, "", *lines, *([f"Flags: {flags}"] if flags else []))
