"""What the engine runs, and the cores that run it."""

from typing import NamedTuple

import numpy as np

from perfmodel.compiled import inlined, record, uint64, zero_records
from perfmodel.program import isa
from perfmodel.program.program import Program
from perfmodel.timing.memory import Memory
from perfmodel.timing.records import (
    ALWAYS,
    ALWAYS_SET,
    CORE,
    ENTRY,
    LAST_TICK,
    NEVER,
    RECORDED,
    RING,
)
from perfmodel.timing.tournament import clear, empty_tournament

# What cores share besides memory: how many are awake, and a barrier for each kind of core.
# They run until the `horizon`, when the link has something to do.
SYNC = record(("latest", "i8", (2,)), ("arrivals", "i8", (2,)), i8="awake begun end horizon")
# A round of the link pipe. It is `released` by the last of its `commits`, and its `end` is 0 until
# that is known. Its `fixed` cost comes first, and then its time on the `wire`, in so many `steps`.
ROUND = record(i8="commits released start end fixed wire steps l2_bits hbm_bits")
NO_ROUNDS = np.zeros(0, ROUND)
# A signal's row: how many were sent and received, whether a core waits for the next, and then a
# ring of the times and setters pending.
SENT, RECEIVED, AWAITED, PENDING = range(4)
# Of a flag: when it was set, or 0; when the work that a unit flag follows ends; who set it.
TIME, TRAIL, SETTER = range(3)


class Code(NamedTuple):
    """A program as operations. No run changes it."""

    operations: np.ndarray
    stretches: np.ndarray  # the first is empty, and cores start from it
    starts: np.ndarray  # each routine's first stretch
    core_calls: np.ndarray
    call_routines: np.ndarray
    call_origins: np.ndarray


class Sizes(NamedTuple):
    """What a program needs of each. Only the flags and signals that it uses have numbers."""

    blocks: int
    flags: int
    signals: int


class Chip(NamedTuple):
    """The state of all cores."""

    cube_cores: int
    cores: np.ndarray
    queues: np.ndarray  # by core, and by place in its rings
    flags: np.ndarray  # by core, then TIME, TRAIL or SETTER, then number
    signals: np.ndarray  # by vector core and number
    requests: np.ndarray  # a tournament of each core's earliest transfer that has yet to start
    sync: np.ndarray
    rounds: np.ndarray


def empty_chip(program: Program, sizes: Sizes, rounds: np.ndarray) -> Chip:
    count, cubes = program.core_count, program.cube_cores
    pending = 1 << (program.hw.flags.cross_core_count - 1).bit_length()
    return Chip(
        cubes,
        zero_records(count, CORE),
        np.empty((count, isa.PIPE_COUNT * RING), ENTRY),
        np.zeros((count, 3, sizes.flags), np.int64),
        np.zeros((count - cubes, sizes.signals, PENDING + 2 * pending), np.int64),
        empty_tournament(count),
        np.zeros(1, SYNC),
        rounds,
    )


@inlined
def wake(chip: Chip, c: int) -> None:
    """Put a core on the stack of those that can run, which is linked through the cores."""
    core, sync = chip.cores[uint64(c)], chip.sync[0]
    if not core.awake:
        core.awake, core.next_awake, sync.awake = 1, sync.awake, c + 1


@inlined
def launch(code: Code, chip: Chip, memory: Memory, first_tick: int, recording: bool) -> None:
    """Wake every core, before its first call."""
    clear(chip.requests)
    for c in range(len(chip.cores) - 1, -1, -1):
        core = chip.cores[c]
        core.scalar, core.requests[0], core.requests[1] = first_tick, NEVER, NEVER
        core.waiting = ALWAYS | RECORDED * recording
        sharer = c - chip.cube_cores if c >= 2 * chip.cube_cores else c
        for writes in range(2):  # a cube core's two vector cores share their ports
            memory.flows[2 * c + writes].port = 2 * sharer + writes
        core.call, core.last_call = code.core_calls[c] - 1, code.core_calls[c + 1]
        core.number, core.cube = c, c % chip.cube_cores
        chip.flags[c, TIME, ALWAYS_SET] = 1
        wake(chip, c)
    chip.sync[0].begun, chip.sync[0].end = 1, first_tick
    chip.sync[0].horizon = first_tick if len(chip.rounds) else LAST_TICK
