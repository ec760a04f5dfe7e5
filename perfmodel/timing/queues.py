"""Running one core, through its pipes' queues.

A core issues its operations in program order. One whose pipe is free is timed on the spot; one
whose pipe waits joins that pipe's queue, and a full queue stalls the core, as on the chip.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from perfmodel.compiled import inlined, int64
from perfmodel.program import isa
from perfmodel.timing import cross_core, records
from perfmodel.timing.cores import SETTER, TIME, TRAIL, Chip, Code
from perfmodel.timing.hints import likely, unlikely
from perfmodel.timing.memory import Memory
from perfmodel.timing.pipes import (
    index,
    issue_time,
    note_end,
    note_start,
    number_on_pipe,
    place,
    run_plain,
)
from perfmodel.timing.places import locate
from perfmodel.timing.recorder import Recorder, is_recording, new_event, note_transfer
from perfmodel.timing.records import FLOW_BITS, LAST_TICK, NONE, RING, is_transfer


@inlined
def run_core(
    code: Code, chip: Chip, memory: Memory, recorder: Recorder, core: Any, runnable: int
) -> None:
    """Go on with the queues of the `runnable` pipes, then issue until the core has to wait."""
    while True:
        while unlikely(runnable):
            runnable = _step(code, chip, memory, recorder, core, runnable)
        if unlikely(core.reading):
            return
        if unlikely(core.next == core.stop) and not _next_pass(code, core):
            return
        runnable = _issue(code, chip, memory, core)
        if likely(runnable == NONE):
            return


@inlined
def _issue(code: Code, chip: Chip, memory: Memory, core: Any) -> int:
    """Issue operations up to the end of the pass, or one that joins an empty queue. Returns the
    pipes that are then runnable, or NONE if the core stops at a read from GM or a full queue. Most
    operations need no queue, and are timed here."""
    flags, flag_latency = chip.flags[index(core.number), TIME], memory.figures[0].flag_latency
    at, stop, scalar, waiting, runnable = core.next, core.stop, core.scalar, core.waiting, 0
    while at < stop:
        operation = code.operations[index(at)]
        ready, number = flags[operation.wait], number_on_pipe(operation, core)
        if unlikely(operation.queued_by & waiting) or unlikely(not ready):
            pipe = operation.pipe
            queued = core.queued[pipe]
            if queued >= operation.reach:
                runnable = NONE
                break
            if not queued:
                core.head[pipe] = core.first[pipe] = number
            entry = _entry(chip, core, pipe, number)
            entry.issued = scalar = issue_time(operation, core, number, scalar)
            entry.operation, entry.call, entry.turn = at, core.call, core.turn
            core.queued[pipe], at = queued + 1, at + 1
            if queued:
                continue
            runnable = 1 << int64(pipe)
            break
        scalar, at = issue_time(operation, core, number, scalar), at + 1
        start = max(scalar, ready, core.free[operation.pipe])
        if operation.kind == records.READ:
            note_start(operation, core, flags, number, start, start)
            _request(code, memory, core, 0, (at - 1, core.call, core.turn), start)
            runnable = NONE
            break
        run_plain(operation, core, flags, number, start, flag_latency)
    core.next, core.scalar = at, scalar
    return runnable


@inlined
def _request(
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


@inlined
def _next_pass(code: Code, core: Any) -> bool:
    """Move on to the next pass, stretch or call. False if the core has run them all."""
    stretch = code.stretches[index(core.stretch)]
    if core.turn + 1 >= stretch.passes and stretch.ends and core.call + 1 >= core.last_call:
        return False
    for pipe in range(isa.PIPE_COUNT):
        core.before[pipe] += stretch.counts[pipe]
    if core.turn + 1 < stretch.passes:
        core.next, core.turn = stretch.first, core.turn + 1
        return True
    if not stretch.ends:
        core.stretch += 1
    else:
        core.call += 1
        core.stretch = code.starts[code.call_routines[core.call]]
    stretch = code.stretches[index(core.stretch)]
    core.next, core.stop, core.turn = stretch.first, stretch.stop, 0
    passes = stretch.passes
    core.scalar_busy += stretch.issue * passes
    for pipe in range(isa.PIPE_COUNT):
        core.work[pipe] += stretch.work[pipe] * passes
    return True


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
def _entry(chip: Chip, core: Any, pipe: int, number: int) -> Any:
    """Where a pipe's queue keeps the operation of that number."""
    behind = index((number - core.first[index(pipe)]) & (RING - 1))
    return chip.queues[index(core.number), index(pipe) * index(RING) + behind]


@inlined
def _drain(code: Code, chip: Chip, memory: Memory, core: Any, pipe: int) -> None:
    """Time the front of a queue for as long as it neither waits nor wakes another pipe. That takes
    half as long as `_step`, which is left the last operation at least."""
    flags, flag_latency = chip.flags[index(core.number), TIME], memory.figures[0].flag_latency
    number, stop = core.head[pipe], core.head[pipe] + core.queued[pipe]
    while number + 1 < stop:
        entry = _entry(chip, core, pipe, number)
        operation = code.operations[entry.operation]
        ready, wakes = flags[operation.wait], operation.wakes & core.blocked
        if operation.kind > records.IDLE or operation.unit or wakes or not ready:
            break
        start = max(entry.issued, ready, core.free[pipe])
        run_plain(operation, core, flags, number, start, flag_latency)
        number += 1
    core.head[pipe], core.queued[pipe] = number, stop - number


@inlined
def _step(
    code: Code, chip: Chip, memory: Memory, recorder: Recorder, core: Any, runnable: int
) -> int:
    """Time the operation at the head of the first runnable pipe, or hold that pipe. Returns the
    pipes that are then runnable."""
    c, pipe = core.number, trailing_zeros(runnable)
    flags = chip.flags[index(c)]
    entry = _entry(chip, core, pipe, core.head[index(pipe)])
    operation, figures = code.operations[entry.operation], memory.figures[0]
    reached = max(entry.issued, core.free[index(pipe)])
    ready, setter = _awaited(chip, figures, core, operation, reached)
    if not ready:
        core.blocked |= 1 << pipe
        return _hold(core, pipe, runnable)

    start = max(reached, ready)
    begin, end, latency = start, start + operation.occupancy, operation.latency
    writes = int64(operation.kind == records.WRITE)
    flow = memory.flows[index(2 * c + writes)]
    if is_transfer(operation):
        if core.granted != 1 << pipe:
            _request(code, memory, core, writes, (entry.operation, entry.call, entry.turn), start)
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
    after = _dequeue(operation, core, pipe, runnable)
    if after == runnable and operation.kind <= records.IDLE and not is_recording(recorder):
        _drain(code, chip, memory, core, index(pipe))
    return after
