"""Two ways in which the vendor's kernels for experts cut a group into tiles of unequal sizes."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.parts.grid import column_runs
from perfmodel.kernels.units import Units


def halved_height(rows: np.ndarray, side: int) -> Any:
    """Under four rows of tiles, a group is cut into one, two or four equal parts."""
    parts = np.where(rows > 2 * side, 4, 1 + (rows > side))
    return np.where(rows < 4 * side, np.maximum(ceil_div(rows, parts), 1), side)


def spread_widths(units: Units, side: int, cores: int) -> list[int]:
    """Whole rounds of columns with a tile for each core, of which the last two share what is left.
    Where tiles would then be under half as wide, there are fewer of them than cores."""
    problem, n = units.problem, units.columns
    unit = 1 if problem.trans_b and not units.mx_out else units.piece[1]
    if problem.b_format == "NZ":
        unit = max(units.piece[1], units.c0)
    if side % unit:
        unit = units.piece[1]
    across = min(max(2 * n // side, 1), cores)
    runs = column_runs(n, side, across, True, unit)
    widths = [run.width for run in runs if run.width for _ in range(run.tiles)]
    return [*widths[:-1], n - sum(widths[:-1])]
