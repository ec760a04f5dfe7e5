"""The pipes' queues, where operations wait for a flag, a signal, a barrier or the memory.

Every kind of operation can be timed here, and in a recorded run all are.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from perfmodel.compiled import inlined, int64
from perfmodel.program import isa
from perfmodel.timing import cross_core, records
from perfmodel.timing.cores import SETTER, TIME, TRAIL, Chip, Code
from perfmodel.timing.hints import prefetch
from perfmodel.timing.memory import Memory
from perfmodel.timing.pipes import (
    index,
    note_end,
    note_start,
    place,
    run_plain,
)
from perfmodel.timing.places import locate
from perfmodel.timing.recorder import Recorder, is_recording, new_event, note_transfer
from perfmodel.timing.records import FLOW_BITS, LAST_TICK, NONE, RING, is_transfer


@inlined
def request(
    code: Code, memory: Memory, core: Any, writes: int, where: tuple[int, int, int], start: int
) -> None:
    """Ask for a turn at the shared memory. A core issues nothing more until its read is done."""
    (at, call, turn), number = where, 2 * core.number + writes
    flow, operation = memory.flows[index(number)], code.operations[index(at)]
    copy, turn = operation.detail, int64(operation.turn + turn)
    flow.operation, flow.copy, flow.start = at, copy, start
    core.requests[writes] = min(start, LAST_TICK) << FLOW_BITS | number
    if not writes:
        core.reading = 1
    locate(flow, memory.copies[copy], code.call_origins[index(call)], turn)
    prefetch(memory.blocks[index(flow.block)])
    prefetch(memory.ages[index(flow.block)])


@inlined
def _awaited(chip: Chip, figures: Any, core: Any, operation: Any, reached: int) -> tuple[int, int]:
    """When the flag, signal or barrier that an operation waits for comes, and the event that sent
    a signal. The time is 0 if that is not yet known."""
    if operation.kind < records.WAIT_SIGNAL or operation.kind == records.COMMIT:
        return chip.flags[index(core.number), TIME, operation.wait], NONE
    if operation.kind == records.WAIT_SIGNAL:
        return cross_core.receive(chip, core, operation)
    if operation.kind == records.BARRIER:
        arrival = max(reached, core.done[operation.pipe])
        return cross_core.pass_barrier(chip, core, arrival, figures.barrier_latency), NONE
    return chip.rounds[operation.detail].end, NONE


@inlined
def _set_unit_flag(operation: Any, core: Any, flag: np.ndarray, issued: int, figures: Any) -> None:
    """The other pipe may start once the first block of the work followed has passed, but cannot
    end before the last has."""
    lag = figures.flag_latency + (int(figures.cube_latency) if operation.pipe == isa.CUBE else 0)
    followed = core.started[place(operation, core.head[operation.pipe] - int64(operation.detail))]
    flag[TIME], flag[TRAIL] = max(followed + lag, issued), core.free[operation.pipe] + lag


@inlined
def _hold(core: Any, pipe: int, runnable: int) -> int:
    core.waiting |= 1 << pipe
    return runnable & ~(1 << pipe)


@inlined
def _block(core: Any, pipe: int, runnable: int) -> int:
    """Hold a pipe until another pipe or core wakes it."""
    core.blocked |= 1 << pipe
    return _hold(core, pipe, runnable)


@inlined
def _dequeue(operation: Any, core: Any, pipe: int, runnable: int) -> int:
    """Count an operation out of its queue. Returns the pipes that can go on after it."""
    woken = core.blocked & operation.wakes
    core.head[index(pipe)] += 1
    core.queued[index(pipe)] -= 1
    if core.queued[index(pipe)] == 0:
        runnable &= ~(1 << pipe)
        core.waiting &= ~(1 << pipe)
    if woken:
        core.blocked &= ~woken
        runnable |= woken
    return runnable


@inlined
def _entry(queues: np.ndarray, core: Any, pipe: int, number: int) -> Any:
    """Where a pipe's queue keeps the operation of that number."""
    return queues[index(pipe * RING + ((number - core.first[index(pipe)]) & (RING - 1)))]


@inlined
def enqueue(
    chip: Chip, core: Any, operation: Any, where: tuple[int, int], issued: int, ready: int
) -> int:
    """Queue an operation, given its place in the code and its number on its pipe, and when its flag
    was set. Returns its pipe if that is now runnable."""
    (at, number), pipe = where, int64(operation.pipe)
    queued = core.queued[index(pipe)]
    if not queued:
        core.head[index(pipe)] = core.first[index(pipe)] = number
    entry = _entry(chip.queues[index(core.number)], core, pipe, number)
    entry.issued, entry.operation, entry.call, entry.turn = issued, at, core.call, core.turn
    core.queued[index(pipe)] = queued + 1
    if queued:
        return 0
    return 1 << pipe if ready else _block(core, pipe, 0)


@inlined
def drain(
    code: Code, chip: Chip, memory: Memory, recorder: Recorder, core: Any, runnable: int
) -> None:
    """Go on with the queues of the `runnable` pipes, and of those that they wake, until all wait.
    Plain work is timed here, in half the time that `_step` takes."""
    flags, flag_latency = chip.flags[index(core.number), TIME], memory.figures[0].flag_latency
    queues = chip.queues[index(core.number)]
    while runnable:
        pipe = trailing_zeros(runnable)
        number = core.head[index(pipe)]
        entry = _entry(queues, core, pipe, number)
        operation = code.operations[entry.operation]
        ready = flags[operation.wait]
        if not ready:
            runnable = _block(core, pipe, runnable)
        elif operation.kind > records.IDLE or operation.unit or is_recording(recorder):
            runnable = _step(code, chip, memory, recorder, core, entry, runnable)
        else:
            start = max(entry.issued, ready, core.free[index(pipe)])
            run_plain(operation, core, flags, number, start, flag_latency)
            runnable = _dequeue(operation, core, pipe, runnable)


@inlined
def _step(
    code: Code, chip: Chip, memory: Memory, recorder: Recorder, core: Any, entry: Any, runnable: int
) -> int:
    """Time the operation at the head of the first runnable pipe, or hold that pipe. Returns the
    pipes that are then runnable."""
    c, pipe = core.number, trailing_zeros(runnable)
    flags = chip.flags[index(c)]
    operation, figures = code.operations[entry.operation], memory.figures[0]
    reached = max(entry.issued, core.free[index(pipe)])
    ready, setter = _awaited(chip, figures, core, operation, reached)
    if not ready:
        return _block(core, pipe, runnable)

    start = max(reached, ready)
    begin, end, latency = start, start + operation.occupancy, operation.latency
    writes = int64(operation.kind == records.WRITE)
    flow = memory.flows[index(2 * c + writes)]
    if is_transfer(operation):
        if core.granted != 1 << pipe:
            request(code, memory, core, writes, (entry.operation, entry.call, entry.turn), start)
            return _hold(core, pipe, runnable)
        core.granted, end, latency = 0, flow.end, latency + flow.latency
    if operation.unit:  # the profiler counts a wait inside an instruction as its time
        begin, end = reached, max(end, flags[TRAIL, operation.wait])
    earlier = core.done[index(pipe)]
    note_start(operation, core, flags[TIME], core.head[index(pipe)], begin, start)
    note_end(operation, core, flags[TIME], end, end + latency, figures.flag_latency)
    done, kept = core.done[index(pipe)], NONE

    if is_recording(recorder):
        setter = flags[SETTER, operation.wait] if operation.wait else setter
        flags[SETTER, operation.set] = kept = new_event(recorder, reached, done)
    if kept != NONE:
        event = recorder.events[kept]
        event.core, event.operation, event.call, event.setter = (
            c,
            entry.operation,
            entry.call,
            setter,
        )
        event.issued, event.reached, event.start = entry.issued, reached, start
        event.end, event.done, event.busy = end, done, done - max(begin, earlier)
        event.work, event.turn = operation.occupancy, operation.turn + entry.turn
        event.l2_stall = event.hbm_stall = event.l2_bits = event.hbm_bits = 0
        if is_transfer(operation):
            note_transfer(event, flow, memory.copies[operation.detail].bits)

    if operation.kind == records.FOLLOW:
        _set_unit_flag(operation, core, flags[:, operation.set], entry.issued, figures)
    elif operation.kind == records.SIGNAL:
        cross_core.send(chip, core, operation, done + figures.signal_latency, kept)
    elif operation.kind == records.COMMIT:
        cross_core.commit(chip, operation, done)
    return _dequeue(operation, core, pipe, runnable)
