"""What the engine runs, and the cores that run it."""

from typing import NamedTuple

import numpy as np

from perfmodel.compiled import record
from perfmodel.program.program import Program
from perfmodel.timing.records import BACKLOG, CORE, NEVER
from perfmodel.timing.tournament import empty_tournament

# What cores share besides memory: how many are awake, and a barrier for each kind of core.
SYNC = record(("latest", "i8", (2,)), ("arrivals", "i8", (2,)), i8="awake")
# A signal's row: how many were sent and received, then a ring of the times and setters pending.
SENT, RECEIVED, PENDING = range(3)


class Code(NamedTuple):
    """A program as operations. No run changes it."""

    operations: np.ndarray
    stretches: np.ndarray  # the first is empty, and cores start from it
    starts: np.ndarray  # each routine's first stretch
    instructions: np.ndarray
    call_routines: np.ndarray
    call_origins: np.ndarray


class Chip(NamedTuple):
    """The state of all cores."""

    figures: np.ndarray
    cube_cores: int
    cores: np.ndarray
    backlogs: np.ndarray
    requests: np.ndarray  # a tournament of each core's earliest transfer that has yet to start
    awake: np.ndarray  # a stack of the cores that can run
    sync: np.ndarray
    signals: np.ndarray


def start_chip(program: Program, figures: np.ndarray, first_tick: int) -> Chip:
    """Every core awake, before its first call."""
    count, flags = program.core_count, program.hw.flags
    cores, sync = np.zeros(count, CORE), np.zeros(1, SYNC)
    cores["scalar"], cores["read"], cores["write"], sync["awake"] = first_tick, NEVER, NEVER, count
    cores["call"], cores["last_call"] = program.core_calls[:-1] - 1, program.core_calls[1:]
    signal_count = 2 * (count - program.cube_cores) * flags.cross_core_ids
    signals = np.empty((signal_count, PENDING + 2 * flags.cross_core_count), np.int64)
    signals[:, :PENDING] = 0
    backlogs, awake = np.empty(count, BACKLOG), np.arange(count - 1, -1, -1)
    requests = empty_tournament(count)
    return Chip(figures, program.cube_cores, cores, backlogs, requests, awake, sync, signals)
