"""A feed in which the cores of a grid first bring all of A into L2, a share each.

Later loads of A then hit, and do not queue in HBM behind the weights. There is no instruction for
it: a core copies its share to L1, and never reads it.
"""

from __future__ import annotations

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.parts import grid
from perfmodel.kernels.parts.feeds import FeedA
from perfmodel.kernels.parts.tasks import Tasks, rank_on_core
from perfmodel.kernels.schedule import Schedule
from perfmodel.program.scalars import Span
from perfmodel.replay import replayed

# The vendor's choices.
_MOST_ROWS = 511
_LINE = 64  # elements


def prefetch_size(s: Schedule) -> int:
    """The elements of one core's share, or 0. They must fit between the slots of B."""
    problem, t = s.problem, s.tiling
    if problem.m > _MOST_ROWS or not (grid.is_on_grid(s) and grid.is_fast_class(problem)):
        return 0
    cores, whole = t.cores_used // t.grid_m * t.grid_m, problem.m * problem.k
    each = round_up(ceil_div(whole, cores), _LINE)
    fits = each + 2 * t.l1_n * t.l1_k_b <= grid.usable_l1(s.units)
    return each if fits and whole < cores * grid.room_for_a(s.units) else 0


@replayed
def _shares(tasks: Tasks, s: Schedule) -> tuple[np.ndarray, ...]:
    """The rows, and the start and length along K, that a core fetches before each task. The
    vendor's share is one run of memory; here it is as much of the core's own rows."""
    m, k, t = s.problem.m, s.problem.k, s.tiling
    across = t.cores_used // t.grid_m
    each = round_up(ceil_div(k, across), _LINE)
    start = np.minimum(tasks.core % across * each, k)
    length = np.minimum(k - start, each) * (rank_on_core(tasks.core)[0] == 0)
    rows = np.minimum(m - tasks.row, ceil_div(m, t.grid_m)) * (length > 0)
    return rows, start, length


class PrefetchedA(FeedA):
    def begin_tile(self) -> None:
        body, task, s = self.body, self.task, self.schedule
        height, start, length = map(body.argument, _shares(task.every, s))
        for rows in body.repeat(height, s.l1_rows):
            for k in body.repeat(length, self.buffering.depth):
                source = self.gm["a"][0, rows + task.row, k + start]
                body.copy(self.l1[0, Span(0, rows.size), Span(0, k.size)], source)
