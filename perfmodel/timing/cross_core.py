"""Signals between a cube core and its vector cores, barriers across the chip, and commits."""

from typing import Any

from perfmodel.compiled import inlined
from perfmodel.timing.cores import AWAITED, PENDING, RECEIVED, SENT, Chip, wake
from perfmodel.timing.pipes import index
from perfmodel.timing.records import NONE


@inlined
def _ends(chip: Chip, core: Any, operation: Any) -> tuple[int, int]:
    """The core at a signal's other end, and which of all vector cores is at one end."""
    other = core.cube + (operation.peer + 1) * chip.cube_cores
    return other, index(max(core.number, other) - chip.cube_cores)


@inlined
def _pending(chip: Chip, count: int) -> int:
    return index(PENDING + (2 * count & (chip.signals.shape[2] - PENDING - 1)))


@inlined
def send(chip: Chip, core: Any, operation: Any, time: int, setter: int) -> None:
    other, vector_core = _ends(chip, core, operation)
    signal = chip.signals[vector_core, operation.detail]
    at = _pending(chip, signal[SENT])
    signal[at], signal[at + index(1)] = time, setter
    signal[SENT] += 1
    if signal[AWAITED]:
        signal[AWAITED] = 0
        wake(chip, other)


@inlined
def receive(chip: Chip, core: Any, operation: Any) -> tuple[int, int]:
    """The time and the setter of the oldest signal. The time is 0 if none has been sent."""
    signal = chip.signals[_ends(chip, core, operation)[1], operation.detail]
    if signal[SENT] == signal[RECEIVED]:
        signal[AWAITED] = 1
        return 0, NONE
    at = _pending(chip, signal[RECEIVED])
    signal[RECEIVED] += 1
    return signal[at], signal[at + index(1)]


@inlined
def commit(chip: Chip, operation: Any, time: int) -> None:
    round, sync = chip.rounds[operation.detail], chip.sync[0]
    round.commits, round.released = round.commits - 1, max(round.released, time)
    if round.commits == 0:
        sync.horizon = min(sync.horizon, round.released)


@inlined
def pass_barrier(chip: Chip, core: Any, time: int, latency: int) -> int:
    """When the barrier of this kind of core lets it go; 0 while some have yet to arrive."""
    sync, kind = chip.sync[0], 1 if core.number >= chip.cube_cores else 0
    first, last = (chip.cube_cores, len(chip.cores)) if kind else (0, chip.cube_cores)
    if not core.arrived:
        core.arrived = 1
        sync.latest[kind] = max(sync.latest[kind], time)
        sync.arrivals[kind] += 1
        if sync.arrivals[kind] == last - first:
            sync.arrivals[kind] = 0
            for other in range(first, last):
                chip.cores[index(other)].released = sync.latest[kind] + latency
                wake(chip, other)
    released = core.released
    if released:
        core.arrived = core.released = 0
    return released
