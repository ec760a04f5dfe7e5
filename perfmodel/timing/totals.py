"""What a run's cores did, by cube core and for the whole chip. All times are ticks."""

from typing import NamedTuple

import numpy as np

from perfmodel.compiled import compiled
from perfmodel.program import isa

# After a column for the time that each pipe is busy: the scalar unit's; when the cube core and its
# vector cores are done; and, if the cube core has any work, when it is done itself, and 1.
SCALAR, FINISH, HELD, WORKING = range(isa.PIPE_COUNT, isa.PIPE_COUNT + 4)


class Totals(NamedTuple):
    """A cube core's vector cores have their pipes averaged, as msprof's aiv columns are; mte2 and
    scalar are the cube core's own, as its aic columns are."""

    by_cube_core: np.ndarray
    sums: list[float]  # of those
    most_work: list[float]  # of each pipe and the scalar unit, on the core where it is most


def totals_of(cores: np.ndarray, cube_cores: int, first_tick: int) -> Totals:
    table = np.zeros((cube_cores + 2, WORKING + 1))
    _add_up(cores, first_tick, table)
    sums, most_work = table[cube_cores:].tolist()
    return Totals(table[:cube_cores], sums, most_work[: SCALAR + 1])


@compiled
def _add_up(cores: np.ndarray, first_tick: int, table: np.ndarray) -> None:
    """Fill in a row for each cube core, one of their sums, and one of the most work."""
    cubes = len(table) - 2
    lanes, sums, most = len(cores) // cubes - 1, table[cubes], table[cubes + 1]
    for number, core in enumerate(cores):
        row, is_cube, done, work = table[number % cubes], number < cubes, 0, 0
        for pipe in range(isa.PIPE_COUNT):
            done, work = max(done, core.done[pipe]), work + core.work[pipe]
            most[pipe] = max(most[pipe], core.work[pipe])
            if is_cube or pipe >= isa.VECTOR:
                row[pipe] += core.busy[pipe] / (1 if is_cube else lanes)
        most[SCALAR] = max(most[SCALAR], core.scalar_busy)
        row[FINISH] = max(row[FINISH], done, first_tick)
        if is_cube:
            row[SCALAR], row[HELD], row[WORKING] = core.scalar_busy, done * (work > 0), work > 0
    for cube in range(cubes):
        for column in range(len(sums)):
            sums[column] += table[cube, column]
