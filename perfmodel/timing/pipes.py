"""A core's in-order pipes: the steps that every operation takes, whether it is queued or not."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined, uint64
from perfmodel.timing.records import RING

index = uint64  # an unsigned index needs no test for wrapping around


@inlined
def number_on_pipe(operation: Any, core: Any) -> int:
    """How many operations a core has issued to this one's pipe before it, in the pass in hand."""
    return core.before[operation.pipe] + operation.number


@inlined
def place(operation: Any, number: int) -> int:
    """Where in a core's rings an operation lies, from its number on its pipe."""
    return index(number & (RING - 1) | operation.ring)


@inlined
def issue_time(operation: Any, core: Any, number: int, scalar: int) -> int:
    """The scalar unit first waits until the pipe's queue has room."""
    room = core.started[place(operation, number - operation.reach)]
    return max(scalar, room) + operation.issue


@inlined
def note_start(
    operation: Any, core: Any, flags: np.ndarray, number: int, begin: int, start: int
) -> None:
    """An operation leaves its queue and takes its flag. Its pipe is busy from `begin`."""
    pipe, clears = operation.pipe, operation.clear
    if begin > core.done[pipe]:
        core.idle[pipe] += begin - core.done[pipe]
    core.started[place(operation, number)], flags[clears] = start, 0


@inlined
def note_end(
    operation: Any, core: Any, flags: np.ndarray, end: int, landed: int, latency: int
) -> None:
    """An operation frees its pipe, and sets its flag, which takes `latency` to be seen."""
    pipe, sets = operation.pipe, operation.set
    done = max(landed, core.done[pipe])
    core.free[pipe], core.done[pipe], flags[sets] = end, done, done + latency


@inlined
def run_plain(
    operation: Any, core: Any, flags: np.ndarray, number: int, start: int, latency: int
) -> None:
    """For an operation whose times all follow from its start."""
    end = start + operation.occupancy
    note_start(operation, core, flags, number, start, start)
    note_end(operation, core, flags, end, end + operation.latency, latency)
