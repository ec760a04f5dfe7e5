"""HBM, shared evenly among the flows that have requests in it.

Sharing evenly, rather than in turn, matters: cores that start together then stay together, as they
do on the chip. `served` is the service that a flow would have had if it had been there all along,
so its requests are `due` at a point of service that is known when it makes them, whoever joins
later. A transfer that only awaits another's bytes takes no share.

A load frees its pipe when its last request goes out, which is a window before that is due. The
next load's requests queue behind it, so HBM does not idle between the two. The last request lands
once all that went out before it have been served, so nothing later can change that time.
"""

from typing import Any

from perfmodel.compiled import inlined, int64, uint64
from perfmodel.timing.memory import Memory
from perfmodel.timing.records import FLOW_BITS, FLOW_MASK, NEVER, NONE
from perfmodel.timing.tournament import enter


@inlined
def serve_until(time: int, hbm: Any) -> None:
    if time > hbm.clock:
        if hbm.sharers:
            served = int64(uint64(time - hbm.clock) // uint64(hbm.sharers))
            hbm.served += served
            time = hbm.clock + served * hbm.sharers
        hbm.clock = time


@inlined
def _find_next_end(memory: Memory) -> None:
    hbm, mark, leaving = memory.hbm[0], memory.marks[1], memory.leaving[1]
    left = max((mark >> FLOW_BITS) - hbm.served, 0)
    hbm.next_mark = NEVER if mark == NEVER else hbm.clock + left * hbm.sharers
    hbm.next_end = min(hbm.next_mark, NEVER if leaving == NEVER else leaving >> FLOW_BITS)


@inlined
def _mark(memory: Memory, number: int, flow: Any) -> None:
    """Note the next point of service at which something happens to a flow."""
    point = min(flow.due if flow.shares else NEVER, flow.release if flow.held else NEVER)
    enter(memory.marks, number, NEVER if point == NEVER else point << FLOW_BITS | number)


@inlined
def _land(memory: Memory, number: int, now: int) -> None:
    """Free the pipe, and settle how long its data still queue in HBM."""
    flow, hbm = memory.flows[uint64(number)], memory.hbm[0]
    flow.end = max(flow.passed, now)
    if number & 1:  # a store has waited for all that it evicts
        return
    if flow.hbm_bits and flow.release < flow.ready:
        not_yet_asked = hbm.releases - hbm.held * hbm.served
        lands = hbm.drained - not_yet_asked
    elif flow.ready > hbm.served:  # another flow's bytes, which come at that flow's share
        lands = min(hbm.clock + (flow.ready - hbm.served) * hbm.sharers, hbm.drained)
    else:
        lands = now
    flow.queued = max(lands - flow.end, 0)
    flow.latency = max(flow.latency, lands + memory.figures[0].hbm_latency - flow.end)


@inlined
def join(memory: Memory, number: int, work: int, ready: int, window: int) -> bool:
    """Start a transfer that needs `work` of HBM's time, and others' bytes due at `ready`. It may
    leave `window` of that behind. Returns whether it has ended."""
    flow, hbm = memory.flows[uint64(number)], memory.hbm[0]
    if work:
        hbm.sharers += 1 - flow.shares
        flow.shares, flow.due = 1, max(flow.due, hbm.served) + work
        hbm.drained = max(hbm.drained, flow.start) + work
        memory.counters[0].hbm_busy += work
        ready = max(ready, flow.due)
    flow.ready, flow.release = ready, ready - window
    flow.held = flow.release > hbm.served
    if not (work or flow.held):
        _land(memory, number, flow.start)
        return True
    if not flow.held:
        enter(memory.leaving, number, flow.left_port << FLOW_BITS | number)
    elif work:
        hbm.held += 1
        hbm.releases += flow.release
    _mark(memory, number, flow)
    _find_next_end(memory)
    return False


@inlined
def _pass_mark(memory: Memory) -> int:
    """Serve up to the next mark. Returns the flow whose last request has then gone out, or NONE."""
    hbm, number = memory.hbm[0], memory.marks[1] & FLOW_MASK
    flow = memory.flows[uint64(number)]
    hbm.clock, hbm.served = hbm.next_mark, max(memory.marks[1] >> FLOW_BITS, hbm.served)
    if flow.shares and flow.due <= hbm.served:
        hbm.sharers -= 1
        flow.shares = 0
    released = flow.held and flow.release <= hbm.served
    if released:
        flow.held = 0
        if flow.hbm_bits:
            hbm.held -= 1
            hbm.releases -= flow.release
        if flow.left_port > hbm.clock and flow.ready > hbm.served:  # the port is the slower
            enter(memory.leaving, number, flow.left_port << FLOW_BITS | number)
            released = False
    _mark(memory, number, flow)
    return number if released else NONE


@inlined
def end_next(memory: Memory) -> int:
    """Move on to `next_end`. Returns the flow whose pipe is then free, or NONE."""
    hbm = memory.hbm[0]
    now = hbm.next_end
    if hbm.next_mark == now:
        number = _pass_mark(memory)
    else:
        number = memory.leaving[1] & FLOW_MASK
        enter(memory.leaving, number, NEVER)
        serve_until(now, hbm)
    _find_next_end(memory)
    if number != NONE:
        _land(memory, number, now)
    return number
