"""An in-order pipe with its queue and flags.

The head of each pipe's queue is packed into one integer for the core, and an operation's fields
are read before anything is stored, so that no address waits on a chain of loads.
"""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined
from perfmodel.program import isa
from perfmodel.timing import records

TIME, SETTER, TRAIL = range(3)  # of a flag; a time of 0 means that it is clear
HEAD_BITS = 10
_NO_CARRIES = sum(((1 << HEAD_BITS - 1) - 1) << HEAD_BITS * pipe for pipe in range(isa.PIPE_COUNT))
index = np.uint64  # an unsigned index needs no test for wrapping around


@inlined
def head_of(heads: int, pipe: int) -> int:
    """Only its low bits count, so mask it before use."""
    return heads >> HEAD_BITS * pipe


@inlined
def issue_time(operation: Any, tail: int, scalar: int, started: np.ndarray, depth: int) -> int:
    """The scalar unit first waits until the pipe's queue has room for the operation's entries."""
    room = started[index((tail + operation.entries - 1 - depth) & (len(started) - 1))]
    return max(scalar, room) + operation.issue


@inlined
def complete(
    operation: Any,
    pipe: Any,
    heads: int,
    times: tuple[int, int, int, int],
    started: np.ndarray,
    flags: np.ndarray,
    flag_latency: int,
) -> int:
    """Take an operation off the head of its queue, and return the new heads."""
    begin, start, end, latency = times
    wait, to_set, number, entries = operation.wait, operation.set, operation.pipe, operation.entries
    earlier, head, mask = pipe.done, head_of(heads, number), len(started) - 1
    done = max(end + latency, earlier)
    busy, last_start = pipe.busy + done - max(begin, earlier), start if end > start else pipe.start
    pipe.free, pipe.done, pipe.busy, pipe.start = end, done, busy, last_start
    started[index(head & mask)] = start
    started[index((head + 1) & mask)] = start
    started[index((head + 2) & mask)] = start
    flags[wait] = 0  # flag 0 stands for none
    flags[to_set] = done + flag_latency
    return (heads + (np.int64(entries) << HEAD_BITS * number)) & _NO_CARRIES


@inlined
def run_ahead(
    operations: np.ndarray,
    position: tuple[int, int, int, int],
    pipes: np.ndarray,
    started: np.ndarray,
    flags: np.ndarray,
    chip: Any,
) -> tuple[int, int, int]:
    """While no pipe of a core waits, on-chip work needs no queues. Most time is spent here."""
    at, stop, scalar, heads = position
    depth, flag_latency = chip.queue_depth, chip.flag_latency
    while at < stop:
        operation = operations[index(at)]
        time = flags[operation.wait] if operation.wait else 1
        if operation.kind > records.IDLE or time == 0:
            break
        pipe, ring = pipes[operation.pipe], started[operation.pipe]
        scalar = issue_time(operation, head_of(heads, operation.pipe), scalar, ring, depth)
        start = max(max(scalar, time), pipe.free)
        times = (start, start, start + operation.occupancy, operation.latency)
        heads = complete(operation, pipe, heads, times, ring, flags, flag_latency)
        at += 1
    return at, scalar, heads
