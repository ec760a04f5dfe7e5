"""Why a pipe waits for ever."""

from __future__ import annotations

import numpy as np

from perfmodel.hazards.words import Hazard, where
from perfmodel.program import isa
from perfmodel.program.order import STEP, Order
from perfmodel.program.program import Program


def describe_deadlock(
    program: Program, order: Order, wait: np.void, last_set: np.void | None
) -> Hazard:
    if program.instructions[wait["row"], isa.OP] == isa.BARRIER:
        cause = "not every core reaches it"
    elif program.instructions[wait["row"], isa.OP] == isa.WAIT_ROUND:
        cause = f"a commit of round {order.rounds_run} is never reached"
    elif (unreached := _next_set(program, order, wait)) is None:
        cause = "no set is left for it"
        cause += "" if last_set is None else f"; the last was {where(program, last_set)}"
    else:
        cause = f"its set, {where(program, unreached)}, is never reached"
        core, pipe = unreached["core"], program.instructions[unreached["row"], isa.PIPE]
        if not len(order.queued(core, pipe)):  # the pipe is idle, so the scalar unit is stalled
            full = program.instructions[order.state.cursors["row"][core], isa.PIPE]
            cause += f": it cannot be issued past {isa.PIPES[full].upper()}'s full queue"
            cause += f" of {order.state.depth}"
    return Hazard("deadlock", f"{where(program, wait)} waits for ever: {cause}")


def _next_set(program: Program, order: Order, wait: np.void) -> np.void | None:
    """The first set of a wait's flag that has not run: in a queue, or yet to be issued."""
    table, core = program.instructions, int(wait["core"])
    op, pipe, id, other = table[wait["row"], : isa.FIRST].tolist()
    matches = (table[:, isa.OP] == isa.SET_OF_WAIT[op]) & (table[:, isa.VALUE] == id)
    member, cluster = divmod(core, program.cube_cores)
    if not isa.is_signal(op):
        matches &= (table[:, isa.PIPE] == other) & (table[:, isa.DETAIL] == pipe)
    elif member:
        matches &= table[:, isa.DETAIL] == member - 1
        core = cluster
    else:
        core += (other + 1) * program.cube_cores
    for setter in range(isa.PIPE_COUNT):
        steps = order.queued(core, setter)
        if matches[steps["row"]].any():
            return steps[matches[steps["row"]]][0]
    cursor = order.state.cursors[core]
    for call in range(max(cursor["call"], program.core_calls[core]), cursor["last_call"]):
        first, stop = program.routines[program.call_routines[call] :][:2]
        if call == cursor["call"]:
            first = _first_left(table, cursor)
        if len(rows := np.flatnonzero(matches[first:stop])):
            return np.array([(core, call, first + rows[0], 0, wait["flag"])], STEP)[0]
    return None


def _first_left(table: np.ndarray, cursor: np.void) -> int:
    """The first row of its routine that a core has yet to issue, in this pass or a later one."""
    row = int(cursor["row"])
    if row == cursor["stop"] or cursor["turn"] + 1 == table[row, isa.PASSES]:
        return row
    last = row + int(np.argmax(table[row:, isa.LOOP_ROWS] > 0))
    return last + 1 - int(table[last, isa.LOOP_ROWS])
