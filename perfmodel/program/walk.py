"""How every reader walks a routine. A place in one is a row and a turn: the pass, from 0, of the
loop that the row is in. Loops are not nested, and outside them the turn is 0.

The functions that take tables serve both Python and compiled code.
"""

import numpy as np
from numba.extending import register_jitable

from perfmodel.program import isa
from perfmodel.program.program import Program

_shared = register_jitable(forceinline=True, _nrt=False)


@_shared
def following(instructions: np.ndarray, row: int, turn: int) -> tuple[int, int]:
    """The place after this one."""
    if instructions[row, isa.LOOP_ROWS] == 0:
        return row + 1, turn
    if turn + 1 == instructions[row, isa.PASSES]:
        return row + 1, 0
    return row + 1 - instructions[row, isa.LOOP_ROWS], turn + 1


@_shared
def offset(
    operands: np.ndarray, shifts: np.ndarray, origins: np.ndarray, at: int, axis: int, turn: int
) -> int:
    """Where on an axis an operand begins, in one turn of the call that has these `origins`."""
    origin = origins[operands[at, isa.ORIGIN_PLANE + axis]]
    return int(operands[at, isa.PLANE + axis]) + int(origin) + turn * int(shifts[at, axis])


def commit_counts(program: Program) -> np.ndarray:
    """For each round, the commits that it waits for."""
    table = program.instructions
    commits = table[:, isa.OP] == isa.COMMIT
    counts = np.bincount(
        table[commits, isa.VALUE], runs(program)[commits], len(program.tables.rounds)
    )
    return counts.astype(np.int64)


def runs(program: Program) -> np.ndarray:
    """How often each instruction runs, on all cores together."""
    calls = np.bincount(program.call_routines, minlength=len(program.routines) - 1)
    return calls.repeat(np.diff(program.routines)) * program.instructions[:, isa.PASSES]
