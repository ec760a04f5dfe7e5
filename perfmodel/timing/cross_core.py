"""Signals between a cube core and its vector cores, and barriers across the chip."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined
from perfmodel.program import isa
from perfmodel.program.flags import signal_number, signal_peer

# A signal's row: how many were sent and received, then a ring of the times and setters pending.
_SENT, _RECEIVED, _PENDING = range(3)
_LATEST, _ARRIVALS = range(2)  # of a barrier


def empty_signals(count: int, pending: int) -> np.ndarray:
    signals = np.empty((count, _PENDING + 2 * pending), np.int64)
    signals[:, :_PENDING] = 0
    return signals


@inlined
def _wake(cores: np.ndarray, core: int, awake: np.ndarray, chip: Any) -> None:
    if not cores[core].awake:
        cores[core].awake = 1
        awake[chip.awake] = core
        chip.awake += 1


@inlined
def _number(instruction: np.ndarray, c: int, chip: Any) -> int:
    op, peer, id = instruction[isa.OP], instruction[isa.DETAIL], instruction[isa.VALUE]
    return signal_number(op, c, peer, id, chip.cube_cores, chip.signal_ids)


@inlined
def send(
    instruction: np.ndarray,
    c: int,
    time: int,
    setter: int,
    cores: np.ndarray,
    signals: np.ndarray,
    awake: np.ndarray,
    chip: Any,
) -> None:
    signal = signals[_number(instruction, c, chip)]
    at = _PENDING + 2 * signal[_SENT] % (len(signal) - _PENDING)
    signal[at], signal[at + 1] = time + chip.signal_latency, setter
    signal[_SENT] += 1
    _wake(cores, signal_peer(c, instruction[isa.DETAIL], chip.cube_cores), awake, chip)


@inlined
def receive(instruction: np.ndarray, c: int, signals: np.ndarray, chip: Any) -> tuple[int, int]:
    """The time and the setter of the oldest signal. The time is 0 if none has been sent."""
    signal = signals[_number(instruction, c, chip)]
    if signal[_SENT] == signal[_RECEIVED]:
        return 0, -1
    at = _PENDING + 2 * signal[_RECEIVED] % (len(signal) - _PENDING)
    signal[_RECEIVED] += 1
    return signal[at], signal[at + 1]


@inlined
def pass_barrier(
    c: int, time: int, cores: np.ndarray, barriers: np.ndarray, awake: np.ndarray, chip: Any
) -> int:
    """When the barrier of this kind of core lets it go; 0 while some have yet to arrive."""
    core, kind = cores[c], 1 if c >= chip.cube_cores else 0
    first, last = (chip.cube_cores, len(cores)) if kind else (0, chip.cube_cores)
    if not core.arrived:
        core.arrived = 1
        barriers[kind, _LATEST] = max(barriers[kind, _LATEST], time)
        barriers[kind, _ARRIVALS] += 1
        if barriers[kind, _ARRIVALS] == last - first:
            barriers[kind, _ARRIVALS] = 0
            for other in range(first, last):
                cores[other].released = barriers[kind, _LATEST] + chip.barrier_latency
                _wake(cores, other, awake, chip)
    released = core.released
    if released:
        core.arrived = core.released = 0
    return released
