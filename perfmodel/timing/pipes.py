"""A core's in-order pipes, with their queues and flags."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined, int64, uint64
from perfmodel.program import isa
from perfmodel.timing import records
from perfmodel.timing.records import FLOW_BITS, LAST_TICK, RING

# The heads of a core's queues are a byte each of one integer, which stays in a register.
_HEADS_MASK = sum((RING - 1) << 8 * pipe for pipe in range(isa.PIPE_COUNT))
index = uint64  # an unsigned index needs no test for wrapping around


@inlined
def place(heads: int, pipe: int, offset: int) -> int:
    """Where in a core's rings the operation lies that is `offset` behind the head of a queue."""
    return index(pipe * RING + (((heads >> 8 * pipe) + offset) & (RING - 1)))


@inlined
def issue_time(operation: Any, core: Any, heads: int, queued: int, scalar: int) -> int:
    """The scalar unit first waits until the pipe's queue has room."""
    room = core.started[place(heads, int64(operation.pipe), queued - operation.reach)]
    return max(scalar, room) + operation.issue


@inlined
def complete(
    operation: Any, core: Any, heads: int, times: tuple[int, int, int, int], flag_latency: int
) -> int:
    """Take an operation off the head of its queue, and return the new heads."""
    begin, start, end, latency = times
    wait, to_set, pipe = operation.wait, operation.set, operation.pipe
    earlier = core.done[pipe]
    done = max(end + latency, earlier)
    core.busy[pipe] += done - max(begin, earlier)
    core.free[pipe], core.done[pipe] = end, done
    core.started[place(heads, int64(pipe), 0)] = start
    core.flags[wait] = 0  # flag 0 stands for none
    core.flags[to_set] = done + flag_latency
    return (heads + (1 << 8 * int64(pipe))) & _HEADS_MASK


@inlined
def request(core: Any, flow: Any, number: int, where: tuple[int, int, int], start: int) -> None:
    """Ask for a turn at the shared memory. A core issues nothing more until its read is done."""
    (flow.operation, flow.call, flow.turn), flow.start = where, start
    key = min(start, LAST_TICK) << FLOW_BITS | number
    if number & 1:
        core.write = key
    else:
        core.read, core.reading = key, 1


@inlined
def run_ahead(operations: np.ndarray, core: Any, flow: Any, number: int, flag_latency: int) -> None:
    """While none of a core's pipes waits, its work needs no queues: time it up to the next read
    from GM, and request that on `flow`. Most of a simulation is spent here."""
    at, stop, scalar, heads = core.next, core.stop, core.scalar, core.heads
    while at < stop:
        operation = operations[index(at)]
        time = core.flags[operation.wait] if operation.wait else 1
        if not operation.plain or time == 0:
            break
        scalar = issue_time(operation, core, heads, 0, scalar)
        start = max(max(scalar, time), core.free[operation.pipe])
        at += 1
        if operation.kind == records.READ:
            request(core, flow, number, (at - 1, core.call, core.turn), start)
            break
        times = (start, start, start + operation.occupancy, operation.latency)
        heads = complete(operation, core, heads, times, flag_latency)
    core.next, core.scalar, core.heads = at, scalar, heads
