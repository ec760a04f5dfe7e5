"""HBM, shared evenly among the transfers that are using it.

Sharing evenly, rather than in turn, matters: cores that start together then stay together, and
leave HBM idle together, as they do on the chip. `served` is the service that a transfer would
have had if it had been there all along, so each ends at a point of service that is known when it
starts, whoever joins later. A transfer that only awaits another's bytes takes no share.
"""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined
from perfmodel.timing.memory import Memory
from perfmodel.timing.records import FLOW_BITS, FLOW_MASK, NEVER, NONE
from perfmodel.timing.tournament import enter


@inlined
def serve_until(time: int, hbm: Any) -> None:
    if time > hbm.clock:
        if hbm.sharers:
            served = (time - hbm.clock) // hbm.sharers
            hbm.served += served
            time = hbm.clock + served * hbm.sharers
        hbm.clock = time


@inlined
def _find_next_end(ends: np.ndarray, hbm: Any) -> None:
    left = max((ends[1] >> FLOW_BITS) - hbm.served, 0)
    hbm.next_end = NEVER if ends[1] == NEVER else hbm.clock + left * hbm.sharers


@inlined
def join(memory: Memory, number: int, work: int, ready: int) -> None:
    """Start a transfer that needs `work` of HBM's time, and others' bytes due at `ready`."""
    flow, hbm, ends = memory.flows[number], memory.hbm[0], memory.ends
    flow.shares, flow.ready = work > 0, ready
    hbm.sharers += work > 0
    memory.counters[0].hbm_busy += work
    enter(ends, number, (hbm.served + work if work else ready) << FLOW_BITS | number)
    _find_next_end(ends, hbm)


@inlined
def end_next(memory: Memory) -> int:
    """Move on to the next end of a share. Returns the flow that is then complete, or NONE."""
    hbm, ends = memory.hbm[0], memory.ends
    number = ends[1] & FLOW_MASK
    flow = memory.flows[number]
    hbm.clock, hbm.served = hbm.next_end, max(ends[1] >> FLOW_BITS, hbm.served)
    hbm.sharers -= flow.shares
    flow.shares, flow.end = 0, max(flow.passed, hbm.clock)
    complete = flow.ready <= hbm.served
    enter(ends, number, NEVER if complete else flow.ready << FLOW_BITS | number)
    _find_next_end(ends, hbm)
    return number if complete else NONE
