"""HBM, shared evenly among the transfers that are using it.

Sharing evenly, rather than in turn, matters: cores that start together then stay together, and
leave HBM idle together, as they do on the chip. `hbm_served` is the service that a transfer would
have had if it had been there all along, so each ends at a point of service that is known when it
starts, whoever joins later. A transfer that only awaits another's bytes takes no share.
"""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined
from perfmodel.timing.records import FLOW_BITS, FLOW_MASK, NEVER
from perfmodel.timing.tournament import enter


@inlined
def serve_until(time: int, chip: Any) -> None:
    if time > chip.hbm_clock:
        if chip.hbm_sharers:
            served = (time - chip.hbm_clock) // chip.hbm_sharers
            chip.hbm_served += served
            time = chip.hbm_clock + served * chip.hbm_sharers
        chip.hbm_clock = time


@inlined
def _find_next_end(ends: np.ndarray, chip: Any) -> None:
    left = max((ends[1] >> FLOW_BITS) - chip.hbm_served, 0)
    chip.hbm_next_end = NEVER if ends[1] == NEVER else chip.hbm_clock + left * chip.hbm_sharers


@inlined
def join(flow: Any, number: int, work: int, ready: int, ends: np.ndarray, chip: Any) -> None:
    """Start a transfer that needs `work` of HBM's time, and others' bytes due at `ready`."""
    flow.shares, flow.ready = work > 0, ready
    chip.hbm_sharers += work > 0
    chip.hbm_busy += work
    enter(ends, number, (chip.hbm_served + work if work else ready) << FLOW_BITS | number)
    _find_next_end(ends, chip)


@inlined
def end_next(flows: np.ndarray, ends: np.ndarray, chip: Any) -> int:
    """Move on to the next end of a share. Returns the transfer that is then complete, or -1."""
    number = ends[1] & FLOW_MASK
    flow = flows[number]
    chip.hbm_clock, chip.hbm_served = chip.hbm_next_end, max(ends[1] >> FLOW_BITS, chip.hbm_served)
    chip.hbm_sharers -= flow.shares
    flow.shares, flow.end = 0, max(flow.passed, chip.hbm_clock)
    complete = flow.ready <= chip.hbm_served
    enter(ends, number, NEVER if complete else flow.ready << FLOW_BITS | number)
    _find_next_end(ends, chip)
    return number if complete else -1
