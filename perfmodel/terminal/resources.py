"""The bars of a report: for how long each resource works, and for how long it only waits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from perfmodel.terminal.console import bar, table, time

if TYPE_CHECKING:
    from perfmodel.run.report import Report


def resource_bars(report: Report) -> Table:
    """The bars are `pressure`, which decides the bound. Beside them is what msprof would show."""
    rows = table(" ", "busiest core ", "at work", "waiting", "msprof time", "ratio", " ")
    rows.box, rows.header_style, rows.collapse_padding = None, "dim", False
    for name, work in report.pressure.items():
        waiting, pipe = report.waiting.get(name), report.pipes.get(name)
        rows.add_row(
            Text(name, "bold" if name == report.bound else "dim"),
            Text(bar(work, waiting or 0.0), "cyan"),
            f"{work:.1%}",
            "" if waiting is None else f"{waiting:.1%}",
            time(pipe.busy_us) if pipe else "",
            f"{pipe.ratio:.1%}" if pipe else "",
            "← bound" if name == report.bound else "",
        )
    return rows
