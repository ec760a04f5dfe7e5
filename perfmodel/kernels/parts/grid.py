"""How the vendor's weight-only kernels deal tiles to a grid of cores.

The kernel for groups gives each core a rectangle of C. In the other, each row of cores has some
rows of C, and its cores take the columns of tiles in turn. Either way a core's part is measured
out first, so its last tile may be short.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.parts.tasks import Tasks
from perfmodel.kernels.schedule import Schedule
from perfmodel.kernels.units import Units
from perfmodel.problem.matmul import Matmul

FRACTAL = 16
USUAL_WIDTH = 256  # with `tail_split`, only the last round of tiles may be wider
USUAL_DEPTH = 256
_BIAS_ROOM = 16 * 1024


def share(extent: int, parts: Any) -> Any:
    """The rows or columns of C that one core of a grid has."""
    return round_up(ceil_div(extent, parts), FRACTAL)


def has_groups(problem: Matmul) -> bool:
    """One group over all of K is a scale for each channel."""
    return problem.antiquant == "per_group" and problem.group_size < problem.k


def by_rectangles(problem: Matmul) -> bool:
    return has_groups(problem) and problem.b_format == "ND"


def scales_of(problem: Matmul) -> str:
    """The kind of scale that the operator is told."""
    one_group = problem.antiquant == "per_group" and not has_groups(problem)
    return "per_channel" if one_group else problem.antiquant


def has_4_bit_fractals(problem: Matmul) -> bool:
    return problem.b_type.bits == 4 and problem.b_format == "NZ" and not problem.trans_b


def is_fast_class(p: Matmul) -> bool:
    """The vendor spreads its columns evenly over all the cores, and has them prefetch A."""
    by_rows = p.trans_b and (scales_of(p) == "per_channel" or p.b_type.is_mx)
    return (by_rows or has_4_bit_fractals(p)) and not p.trans_a and p.c_dtype != "int8"


def usable_l1(units: Units) -> int:
    """In elements, for the kernel that takes columns in turn."""
    return (units.hw.buffers.l1 - _BIAS_ROOM * units.problem.bias) // 2


def room_for_a(units: Units) -> int:
    """In elements, beside two slots of weights of the usual size."""
    return usable_l1(units) - 2 * USUAL_WIDTH * USUAL_DEPTH


def suits_grid(problem: Matmul) -> bool:
    """One product of 16-bit activations and narrower weights."""
    return problem.batch == 1 and not problem.groups and not problem.a_type.is_mx


def is_on_grid(s: Schedule) -> bool:
    plain = not (s.hands_over or s.split_tiles) and s.units.windows == 1
    feeds_l1 = s.hw.paths.ub_to_l1 is not None
    return s.tiling.scheduler == "block" and plain and feeds_l1 and suits_grid(s.problem)


def reloads(s: Schedule) -> bool:
    """A full load has one slot for all of K. Only the kernel for groups keeps it, and only A's,
    from one tile to the next."""
    one_tile = (s.rows, s.columns) == (s.l1_rows, s.l1_columns)
    return bool(one_tile and (s.held_b or (s.held_a and not by_rectangles(s.problem))))


def rectangle(s: Schedule) -> tuple[int, int]:
    """The rows and columns of one core. A grid has no more cores than there are tiles."""
    problem, t = s.problem, s.tiling
    down = min(t.grid_m, ceil_div(problem.m, s.l1_rows))
    across = min(t.cores_used // t.grid_m, ceil_div(problem.n, s.l1_columns))
    return share(problem.m, down), share(problem.n, across)


class Run(NamedTuple):
    """Neighbouring tiles of one width."""

    width: int
    tiles: int


def column_runs(n: int, side: int, across: int, evens: bool, unit: int) -> tuple[Run, Run, Run]:
    """Whole rounds of tiles, one tile for each of `across` cores, and then two runs for the rest.

    With `evens` the rest and the round before it are shared out, in multiples of `unit`. The very
    last tile may end beyond n.
    """
    width = min(side, USUAL_WIDTH) if evens else side
    rounds, rest = divmod(round_up(n, unit) if evens else n, width * across)
    if not (evens and rest):
        return Run(width, rounds * across), Run(width, ceil_div(rest, width)), Run(0, 0)
    main = Run(width, max(rounds - 1, 0) * across)
    rest = ceil_div(n - main.width * main.tiles, unit)
    tiles = across * ceil_div(rest * unit, side * across)
    each, wider = divmod(rest, tiles)
    return main, Run(each * unit, tiles - wider), Run((each + 1) * unit * bool(wider), wider)


def column_unit(problem: Matmul) -> int:
    """Weights can be cut between any two rows of memory."""
    return 1 if problem.trans_b and problem.b_format == "ND" else FRACTAL


def runs_of(s: Schedule) -> tuple[Run, Run, Run]:
    t, problem = s.tiling, s.problem
    side = min(t.l1_n, round_up(problem.n, FRACTAL))
    return column_runs(
        problem.n, side, t.cores_used // t.grid_m, t.tail_split, column_unit(problem)
    )


def _rectangles(s: Schedule) -> Tasks:
    """A core goes down its rectangle, and then across."""
    (height, width), m, n, tasks = rectangle(s), s.problem.m, s.problem.n, Tasks()
    down = ceil_div(m, height)
    tasks.core = np.arange(down * ceil_div(n, width))
    tasks.row, tasks.column = tasks.core % down * height, tasks.core // down * width
    tasks.m, tasks.n = np.minimum(m - tasks.row, height), np.minimum(n - tasks.column, width)
    if s.l1_columns < width:
        tasks, _ = tasks.cut("n", s.l1_columns, "column")
    return tasks.cut("m", s.l1_rows, "row")[0] if s.l1_rows < height else tasks


def _columns_in_turn(s: Schedule) -> Tasks:
    """A core goes across, and then down."""
    t, m, n, bands = s.tiling, s.problem.m, s.problem.n, Tasks()
    height, across = ceil_div(m, t.grid_m), t.cores_used // t.grid_m
    bands.row = np.arange(0, m, height)
    bands.core, bands.m = bands.row // height * across, np.minimum(m - bands.row, height)
    if s.l1_rows < height:
        bands, _ = bands.cut("m", s.l1_rows, "row")
    runs = np.array(runs_of(s))
    widths = runs[:, 0].repeat(runs[:, 1])
    starts, numbers = widths.cumsum() - widths, widths.nonzero()[0]
    band, place = np.divmod(np.arange(len(bands) * len(numbers)), len(numbers))
    tasks, number = bands.take(band), numbers[place]
    tasks.core, tasks.column = tasks.core + number % across, starts[number]
    tasks.n = np.minimum(widths[number], n - tasks.column)
    return tasks


def grid_tiles(s: Schedule) -> Tasks:
    tasks = _rectangles(s) if by_rectangles(s.problem) else _columns_in_turn(s)
    tasks.k = s.problem.k
    return tasks
