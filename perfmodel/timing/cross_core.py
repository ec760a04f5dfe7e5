"""Signals between a cube core and its vector cores, and barriers across the chip."""

import numpy as np

from perfmodel.compiled import inlined
from perfmodel.program import isa
from perfmodel.program.flags import signal_number, signal_peer
from perfmodel.timing.cores import PENDING, RECEIVED, SENT, Chip
from perfmodel.timing.records import NONE


@inlined
def _wake(chip: Chip, c: int) -> None:
    if not chip.cores[c].awake:
        chip.cores[c].awake = 1
        chip.awake[chip.sync[0].awake] = c
        chip.sync[0].awake += 1


@inlined
def _number(chip: Chip, c: int, instruction: np.ndarray) -> int:
    op, peer, id = instruction[isa.OP], instruction[isa.DETAIL], instruction[isa.VALUE]
    return signal_number(op, c, peer, id, chip.cube_cores, chip.figures[0].signal_ids)


@inlined
def send(chip: Chip, c: int, instruction: np.ndarray, time: int, setter: int) -> None:
    signal = chip.signals[_number(chip, c, instruction)]
    at = PENDING + 2 * signal[SENT] % (len(signal) - PENDING)
    signal[at], signal[at + 1] = time + chip.figures[0].signal_latency, setter
    signal[SENT] += 1
    _wake(chip, signal_peer(c, instruction[isa.DETAIL], chip.cube_cores))


@inlined
def receive(chip: Chip, c: int, instruction: np.ndarray) -> tuple[int, int]:
    """The time and the setter of the oldest signal. The time is 0 if none has been sent."""
    signal = chip.signals[_number(chip, c, instruction)]
    if signal[SENT] == signal[RECEIVED]:
        return 0, NONE
    at = PENDING + 2 * signal[RECEIVED] % (len(signal) - PENDING)
    signal[RECEIVED] += 1
    return signal[at], signal[at + 1]


@inlined
def pass_barrier(chip: Chip, c: int, time: int) -> int:
    """When the barrier of this kind of core lets it go; 0 while some have yet to arrive."""
    core, sync, kind = chip.cores[c], chip.sync[0], 1 if c >= chip.cube_cores else 0
    first, last = (chip.cube_cores, len(chip.cores)) if kind else (0, chip.cube_cores)
    if not core.arrived:
        core.arrived = 1
        sync.latest[kind] = max(sync.latest[kind], time)
        sync.arrivals[kind] += 1
        if sync.arrivals[kind] == last - first:
            sync.arrivals[kind] = 0
            for other in range(first, last):
                chip.cores[other].released = sync.latest[kind] + chip.figures[0].barrier_latency
                _wake(chip, other)
    released = core.released
    if released:
        core.arrived = core.released = 0
    return released
