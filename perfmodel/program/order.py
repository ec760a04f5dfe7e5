"""An order in which the flags allow a program to run, found without any notion of time.

Each pipe runs as far as it can before the next has its turn. That is the order least kind to a
kernel with a missing flag, and it keeps each core's work together.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from perfmodel.compiled import compiled, inlined
from perfmodel.errors import InputError
from perfmodel.program import isa
from perfmodel.program.flags import flag_number, flags_per_core, signal_number
from perfmodel.program.program import Program
from perfmodel.program.walk import list_places

MAX_STEPS = 10**8
NONE = -1
OLDEST, NEWEST = 0, 1  # the two ends of a flag's list of sets


@dataclass
class Order:
    """A step is one instruction of one call. Steps are numbered core by core in program order."""

    rows: np.ndarray  # each step's instruction
    turns: np.ndarray  # and the pass of its loop
    calls: np.ndarray  # and its call
    cores: np.ndarray  # and its core
    sequence: np.ndarray  # the steps that ran, in the order found
    partners: np.ndarray  # a wait's set and a set's wait; a barrier's number of cores
    earlier: np.ndarray  # for a set, the previous set of the same flag
    rounds: np.ndarray  # the positions in `sequence` at which a barrier has let the cores go
    stuck: np.ndarray  # the steps at which pipes wait for ever


def find_order(program: Program) -> Order:
    count = program.instruction_count
    if count > MAX_STEPS:
        raise InputError(
            f"the kernel has {count:.3g} instructions; "
            f"the limit for running or checking it is {MAX_STEPS:.0e}"
        )
    calls, rows, turns = places = np.empty((3, count), np.int32)
    list_places(program.instructions, program.routines, program.call_routines, places)
    core_steps = calls.searchsorted(program.core_calls.astype(np.int32))
    cores = np.arange(program.core_count, dtype=np.int16).repeat(np.diff(core_steps))

    flags = program.hw.flags
    per_core = flags_per_core(flags.ids)
    lists = np.full((program.core_count * (per_core + 2 * flags.cross_core_ids), 2), NONE, np.int32)
    cursors = core_steps[:-1].repeat(isa.PIPE_COUNT).reshape(-1, isa.PIPE_COUNT)
    sequence, partners, earlier, later = np.full((4, count), NONE, np.int32)
    done, rounds = 0, [0]
    while True:
        done, released = _run_to_barrier(
            program.instructions, rows, core_steps, cursors, program.cube_cores, flags.ids,
            flags.cross_core_ids, per_core, lists, sequence, partners, earlier, later, done,
        )  # fmt: skip
        rounds.append(done)
        if not released:
            break
    stuck = cursors[cursors < core_steps[1:, None]]
    return Order(
        rows, turns, calls, cores, sequence[:done], partners, earlier, np.array(rounds), stuck
    )


@inlined
def _pass_flag(
    is_set: bool,
    flag: int,
    step: int,
    lists: np.ndarray,
    partners: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
) -> bool:
    """Queue a set, or match a wait with the oldest set. False if a wait finds none."""
    oldest, newest = lists[flag, OLDEST], lists[flag, NEWEST]
    if is_set:
        earlier[step], lists[flag, NEWEST] = newest, step
        if oldest == NONE:
            lists[flag, OLDEST] = step
        else:
            later[newest] = step
    elif oldest != NONE:
        partners[step], partners[oldest], lists[flag, OLDEST] = oldest, step, later[oldest]
    return is_set or oldest != NONE


@inlined
def _barrier_pipe(
    instructions: np.ndarray, rows: np.ndarray, cursors: np.ndarray, core: int, stop: int
) -> int:
    for pipe in range(isa.PIPE_COUNT):
        step = cursors[core, pipe]
        if step < stop and instructions[rows[step], isa.OP] == isa.BARRIER:
            return pipe
    return NONE


@compiled
def _run_to_barrier(
    instructions: np.ndarray,
    rows: np.ndarray,
    core_steps: np.ndarray,
    cursors: np.ndarray,
    cube_cores: int,
    ids: int,
    cross_core_ids: int,
    per_core: int,
    lists: np.ndarray,
    sequence: np.ndarray,
    partners: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
    done: int,
) -> tuple[int, bool]:
    """Run each cube core with its vector cores until all wait, then release a barrier if due."""
    core_count = len(cursors)
    for cube in range(cube_cores):
        before = NONE
        while before != done:
            before = done
            for core in range(cube, core_count, cube_cores):
                for pipe in range(isa.PIPE_COUNT):
                    step = cursors[core, pipe]
                    while step < core_steps[core + 1]:
                        row = rows[step]
                        if instructions[row, isa.PIPE] == pipe:
                            op, id = instructions[row, isa.OP], instructions[row, isa.VALUE]
                            other = instructions[row, isa.DETAIL]
                            if op == isa.BARRIER:
                                break
                            if op >= isa.SET_FLAG:
                                if op == isa.SIGNAL or op == isa.WAIT_SIGNAL:
                                    flag = core_count * per_core + signal_number(
                                        op, core, other, id, cube_cores, cross_core_ids
                                    )
                                else:
                                    flag = core * per_core + flag_number(op, pipe, other, id, ids)
                                is_set = op <= isa.SIGNAL
                                if not _pass_flag(
                                    is_set, flag, step, lists, partners, earlier, later
                                ):
                                    break
                            sequence[done] = step
                            done += 1
                        step += 1
                    cursors[core, pipe] = step
    for kind in range(2):
        first, last = (cube_cores, core_count) if kind else (0, cube_cores)
        arrived = first < last
        for core in range(first, last):
            arrived &= _barrier_pipe(instructions, rows, cursors, core, core_steps[core + 1]) >= 0
        if arrived:
            for core in range(first, last):
                pipe = _barrier_pipe(instructions, rows, cursors, core, core_steps[core + 1])
                sequence[done], partners[cursors[core, pipe]] = cursors[core, pipe], last - first
                cursors[core, pipe] += 1
                done += 1
            return done, True
    return done, False
