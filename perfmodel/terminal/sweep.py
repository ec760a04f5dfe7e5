"""A sweep's rows: the inputs that tell them apart, and their main results."""

from __future__ import annotations

from typing import Any

from rich.console import Group

from perfmodel.terminal.console import table, word

MOST_ROWS = 60
_RESULTS = (
    *("time_us", "time_low_us", "time_high_us", "tflops", "mac_utilization", "bound"),
    *("speedup", "within_error", "error"),
)
_LONGEST_GROUPS = 24  # characters that a printed row has room for


def sweep_view(result: Any) -> Group:
    rows, more = result[:MOST_ROWS], len(result) - MOST_ROWS
    varied = [name for name in result.inputs if len({str(row.get(name)) for row in rows}) > 1]
    if "groups" in varied and any(len(str(row.groups)) > _LONGEST_GROUPS for row in rows):
        varied.remove("groups")
    results = [name for name in _RESULTS if any(row.get(name) for row in rows)]
    names = list(dict.fromkeys((*(varied or "mnk"), *results)))

    def cell(value: Any) -> str:
        return word(round(value, 3) if isinstance(value, float) else "" if value is None else value)

    grid = table(*names)
    for row in rows:
        grid.add_row(*(cell(row.get(name)) for name in names))
    return Group(grid, *[f"and {more:,} more rows"] * (more > 0))
