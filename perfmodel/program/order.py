"""An order in which the flags allow a program to run, found without any notion of time.

A core issues instructions until a pipe's queue is full, and then each pipe runs as far as it can
before the next has its turn. That is the order least kind to a kernel with a missing flag. Only
barriers and rounds join one cluster to another, so the clusters take turns between them. A round
runs only when nothing else can.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perfmodel.compiled import compiled, inlined, record, uint64
from perfmodel.errors import InputError
from perfmodel.machine.schema import MAX_QUEUE_DEPTH
from perfmodel.machine.topology import IN_CLUSTER, IN_CORE
from perfmodel.program import isa
from perfmodel.program.flags import flag_number, flags_per_core, signal_number
from perfmodel.program.program import Program
from perfmodel.program.walk import commit_counts, following

# A step is one run of an instruction. `flag` is the number on the chip of what it sets or awaits.
STEP = record(i4="core call row turn flag")
_CURSOR = record(i8="call last_call row stop turn")
_RING = MAX_QUEUE_DEPTH  # a power of two
_BATCH = 1 << 14  # steps, few enough to stay in the host's cache


class State(NamedTuple):
    instructions: np.ndarray
    routines: np.ndarray
    call_routines: np.ndarray
    cursors: np.ndarray  # the next instruction that each core issues
    queues: np.ndarray  # by core and pipe, a ring of steps
    issued: np.ndarray  # by core and pipe, how many steps have entered the queue
    started: np.ndarray  # and how many have left it
    pending: np.ndarray  # by flag, the sets that no wait has taken
    cube_cores: int
    depth: int
    ids: int
    flags_per_core: int
    signal_ids: int


class Batch(NamedTuple):
    """Steps of one cluster; or with no `cluster`, chip-wide steps of one opcode: the barriers that
    all cores of a kind pass, commits, or waits for rounds. With no steps either, the next round."""

    cluster: int | None
    steps: np.ndarray


class Order:
    """Iterating runs the program once. A batch's steps last only until the next is asked for."""

    def __init__(self, program: Program, most_steps: int, purpose: str) -> None:
        if program.instruction_count > most_steps:
            raise InputError(
                f"the kernel has {program.instruction_count:.3g} instructions; "
                f"the limit for {purpose} it is {most_steps:.0e}"
            )
        hw, cores = program.hw, program.core_count
        self.uncommitted, self.rounds_run = commit_counts(program), 0
        cursors = np.zeros(cores, _CURSOR)
        cursors["call"], cursors["last_call"] = program.core_calls[:-1] - 1, program.core_calls[1:]
        ids, signal_ids = IN_CORE.ids(hw), IN_CLUSTER.ids(hw)
        self.first_signal = cores * flags_per_core(ids)
        signals = 2 * (cores - program.cube_cores) * signal_ids
        issued, started = np.zeros((2, cores, isa.PIPE_COUNT), np.int64)
        self.state = State(
            program.instructions, program.routines, program.call_routines, cursors,
            np.empty((cores, isa.PIPE_COUNT, _RING), STEP), issued, started,
            np.zeros(self.first_signal + signals, np.int32), program.cube_cores,
            hw.scalar.queue_depth, ids, flags_per_core(ids), signal_ids,
        )  # fmt: skip

    def __iter__(self) -> Iterator[Batch]:
        steps = np.empty(_BATCH, STEP)
        while True:
            for cluster in range(self.state.cube_cores):
                while count := _run_cluster(self.state, cluster, steps):
                    yield Batch(cluster, steps[:count])
            passed = self._pass_barrier()
            if not len(passed):
                passed = self._meet_the_link()
            if not len(passed):
                if self.rounds_run == len(self.uncommitted) or self.uncommitted[self.rounds_run]:
                    return
                self.rounds_run += 1
            yield Batch(None, passed)

    def waiting(self) -> np.ndarray:
        """The step at the head of each queue. After the last batch, these wait for ever."""
        state = self.state
        cores, pipes = np.nonzero(state.issued > state.started)
        return state.queues[cores, pipes, state.started[cores, pipes] % _RING]

    def queued(self, core: int, pipe: int) -> np.ndarray:
        places = np.arange(self.state.started[core, pipe], self.state.issued[core, pipe])
        return self.state.queues[core, pipe, places % _RING]

    def _pass_barrier(self) -> np.ndarray:
        state, steps = self.state, self.waiting()
        steps = steps[state.instructions[steps["row"], isa.OP] == isa.BARRIER]
        steps = steps[np.unique(steps["core"], return_index=True)[1]]
        on_cube = steps["core"] < state.cube_cores
        vector_cores = len(state.cursors) - state.cube_cores
        for arrived, launched in (
            (steps[on_cube], state.cube_cores),
            (steps[~on_cube], vector_cores),
        ):
            if len(arrived) == launched:
                state.started[arrived["core"], state.instructions[arrived["row"], isa.PIPE]] += 1
                return arrived
        return steps[:0]

    def _meet_the_link(self) -> np.ndarray:
        """Pass the commits that pipes have come to, or else their waits for rounds now run."""
        state, steps = self.state, self.waiting()
        op, pipe, round = state.instructions[steps["row"], : isa.DETAIL].T
        passes = op == isa.COMMIT
        np.subtract.at(self.uncommitted, round[passes], 1)
        if not passes.any():
            passes = (op == isa.WAIT_ROUND) & (round < self.rounds_run)
        state.started[steps["core"][passes], pipe[passes]] += 1
        return steps[passes]


@inlined
def _flag(state: State, core: int, row: int) -> int:
    instruction = state.instructions[uint64(row)]
    op, id, other = instruction[isa.OP], instruction[isa.VALUE], instruction[isa.DETAIL]
    if isa.is_signal(op):
        number = signal_number(op, core, other, id, state.cube_cores, state.signal_ids)
        return len(state.cursors) * state.flags_per_core + number
    if isa.is_set(op) or isa.is_wait(op):
        number = flag_number(op, instruction[isa.PIPE], other, id, state.ids)
        return core * state.flags_per_core + number
    return 0


@inlined
def _issue(state: State, core: int) -> None:
    """Fill a core's queues in program order, until the next instruction finds its own full."""
    cursor, issued, started = state.cursors[core], state.issued[core], state.started[core]
    row, turn = cursor.row, cursor.turn
    while row < cursor.stop or cursor.call + 1 < cursor.last_call:
        if row == cursor.stop:
            cursor.call += 1
            routine = state.call_routines[cursor.call]
            row, cursor.stop = state.routines[routine], state.routines[routine + 1]
            continue
        pipe = uint64(state.instructions[uint64(row), isa.PIPE])
        if issued[pipe] - started[pipe] == state.depth:
            break
        step = state.queues[uint64(core), pipe, uint64(issued[pipe] & (_RING - 1))]
        step.core, step.call, step.row, step.turn = core, cursor.call, row, turn
        step.flag = _flag(state, core, row)
        issued[pipe] += 1
        row, turn = following(state.instructions, row, turn)
    cursor.row, cursor.turn = row, turn


@inlined
def _run_pipe(state: State, core: int, pipe: int, steps: np.ndarray, count: int) -> int:
    """Take steps off a queue until one has to wait. Returns the new count of `steps`."""
    queue, head = state.queues[core, pipe], state.started[core, pipe]
    while head < state.issued[core, pipe]:
        step = queue[uint64(head & (_RING - 1))]
        op, flag = state.instructions[uint64(step.row), isa.OP], uint64(step.flag)
        if isa.is_chip_wide(op) or (isa.is_wait(op) and state.pending[flag] == 0):
            break
        state.pending[flag] += isa.is_set(op) - isa.is_wait(op)
        steps[uint64(count)] = step
        head, count = head + 1, count + 1
    state.started[core, pipe] = head
    return count


@compiled
def _run_cluster(state: State, cluster: int, steps: np.ndarray) -> int:
    """Run a cluster until all its pipes wait or `steps` is nearly full. Returns how many ran."""
    count, before = 0, -1
    while count != before:
        before = count
        for core in range(cluster, len(state.cursors), state.cube_cores):
            if count + isa.PIPE_COUNT * _RING > len(steps):
                return count
            _issue(state, core)
            for pipe in range(isa.PIPE_COUNT):
                count = _run_pipe(state, core, pipe, steps, count)
    return count
