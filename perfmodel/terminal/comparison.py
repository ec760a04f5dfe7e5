"""Variants of one problem, side by side."""

from __future__ import annotations

from typing import Any

from rich.console import Group

from perfmodel.terminal.console import table, word


def comparison_view(comparison: Any) -> Group:
    reports, grid = comparison.reports, table("", *comparison.names)
    for name in comparison.differences[0]:
        grid.add_row(name, *(word(differences[name]) for differences in comparison.differences))
    grid.add_section()
    grid.add_row("time (us)", *(f"{r.time_us:.2f}" for r in reports), style="bold")
    grid.add_row("range, from", *(f"{r.time_low_us:.2f}" for r in reports))
    grid.add_row("range, to", *(f"{r.time_high_us:.2f}" for r in reports))
    grid.add_row("speed-up", *(f"{reports[0].time_us / r.time_us:.2f}×" for r in reports))
    grid.add_row("TFLOPS", *(f"{r.tflops:.1f}" for r in reports))
    for pipe in reports[0].pipes:
        if any(r.pipes[pipe].busy_us for r in reports):
            grid.add_row(f"{pipe} ratio", *(f"{r.pipes[pipe].ratio:.1%}" for r in reports))
    grid.add_row("HBM (GB/s)", *(f"{r.hbm_gbps:,.0f}" for r in reports))
    grid.add_row("bound", *(r.bound for r in reports))
    problems = [report.problem.describe() for report in reports]
    if len(set(problems)) > 1:
        problems = [
            f"{name}: {text}" for name, text in zip(comparison.names, problems, strict=True)
        ]
    return Group(*dict.fromkeys(problems), grid)
