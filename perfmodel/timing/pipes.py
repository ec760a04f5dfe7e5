"""A core's in-order pipes: the steps that every operation takes, whether it is queued or not."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined, uint64
from perfmodel.timing.records import FLOW_BITS, LAST_TICK, RING

index = uint64  # an unsigned index needs no test for wrapping around


@inlined
def place(operation: Any, core: Any, offset: int) -> int:
    """Where in a core's rings the place lies that is `offset` behind the head of a queue."""
    return index((core.head[operation.pipe] + offset) & (RING - 1) | operation.ring)


@inlined
def issue_time(operation: Any, core: Any, queued: int, scalar: int) -> int:
    """The scalar unit first waits until the pipe's queue has room."""
    room = core.started[place(operation, core, queued - operation.reach)]
    return max(scalar, room) + operation.issue


@inlined
def complete(
    operation: Any, core: Any, flags: np.ndarray, times: tuple[int, int, int, int], latency: int
) -> None:
    """Take an operation off the head of its queue. A flag takes `latency` to be seen."""
    (begin, start, end, landed), pipe = times, operation.pipe
    earlier, head = core.done[pipe], place(operation, core, 0)
    done = max(landed, earlier)
    core.busy[pipe] += done - max(begin, earlier)
    core.free[pipe], core.done[pipe], core.head[pipe] = end, done, head + uint64(1)
    core.started[head] = start
    flags[operation.clear] = 0
    flags[operation.set] = done + latency


@inlined
def request(core: Any, flow: Any, number: int, where: tuple[int, int, int], start: int) -> None:
    """Ask for a turn at the shared memory. A core issues nothing more until its read is done."""
    (flow.operation, flow.call, flow.turn), flow.start = where, start
    key = min(start, LAST_TICK) << FLOW_BITS | number
    if number & 1:
        core.write = key
    else:
        core.read, core.reading = key, 1
