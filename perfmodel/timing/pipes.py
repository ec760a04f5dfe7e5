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
def complete(
    operation: Any,
    core: Any,
    flags: np.ndarray,
    number: int,
    times: tuple[int, int, int, int],
    latency: int,
) -> None:
    """Note an operation's times, and pass its flags on. A flag takes `latency` to be seen."""
    (begin, start, end, landed), pipe = times, operation.pipe
    earlier, at = core.done[pipe], place(operation, number)
    clears, sets, done = operation.clear, operation.set, max(landed, earlier)
    if begin > earlier:
        core.idle[pipe] += begin - earlier
    core.free[pipe], core.done[pipe], core.started[at] = end, done, start
    flags[clears] = 0
    flags[sets] = done + latency


@inlined
def run_plain(
    operation: Any, core: Any, flags: np.ndarray, number: int, start: int, latency: int
) -> None:
    """`complete` for an operation whose times all follow from its start."""
    end = start + operation.occupancy
    complete(operation, core, flags, number, (start, start, end, end + operation.latency), latency)
