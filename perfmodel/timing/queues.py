"""Running one core, through its pipes' queues.

A core issues its operations in program order. One whose pipe is free is timed on the spot; one
whose pipe waits joins that pipe's queue, and a full queue stalls the core, as on the chip. A set
of pipes is an integer with a bit for each.
"""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from perfmodel.compiled import inlined, int64
from perfmodel.program import isa
from perfmodel.timing import cross_core, records
from perfmodel.timing.cores import Chip, Code
from perfmodel.timing.memory import Memory
from perfmodel.timing.pipes import complete, index, issue_time, place, request, run_ahead
from perfmodel.timing.recorder import Recorder, is_recording, new_event, note_transfer
from perfmodel.timing.records import NONE, is_transfer


@inlined
def run_core(
    code: Code, chip: Chip, memory: Memory, recorder: Recorder, c: int, runnable: int
) -> None:
    """Go on with the queues of the `runnable` pipes, then issue until the core has to wait."""
    core, backlog = chip.cores[index(c)], chip.backlogs[index(c)]
    while True:
        while runnable:
            runnable = _step(code, chip, memory, recorder, c, runnable)
        if not (core.waiting or core.reading or is_recording(recorder)):
            flow, flag_latency = memory.flows[index(2 * c)], chip.figures[0].flag_latency
            run_ahead(code.operations, core, flow, 2 * c, flag_latency)
        if core.reading:
            return
        if core.next == core.stop:
            if not _next_pass(code, core):
                return
        else:
            operation = code.operations[index(core.next)]
            if core.queued[operation.pipe] >= operation.reach:
                return
            runnable = _issue(operation, core, backlog)


@inlined
def _next_pass(code: Code, core: Any) -> bool:
    """Move on to the next pass, stretch or call. False if the core has run them all."""
    stretch = code.stretches[index(core.stretch)]
    if core.turn + 1 < stretch.passes:
        core.next, core.turn = stretch.first, core.turn + 1
        return True
    if not stretch.ends:
        core.stretch += 1
    elif core.call + 1 < core.last_call:
        core.call += 1
        core.stretch = code.starts[code.call_routines[core.call]]
    else:
        return False
    stretch = code.stretches[index(core.stretch)]
    core.next, core.stop, core.turn = stretch.first, stretch.stop, 0
    core.scalar_busy += stretch.issue * stretch.passes
    for pipe in range(isa.PIPE_COUNT):
        core.work[pipe] += stretch.work[pipe] * stretch.passes
    return True


@inlined
def _issue(operation: Any, core: Any, backlog: Any) -> int:
    """Put the core's next operation in its pipe's queue. Returns that pipe if it is the first."""
    pipe, queued = int64(operation.pipe), core.queued[operation.pipe]
    entry = place(core.heads, pipe, queued)
    backlog.operation[entry], backlog.call[entry] = core.next, core.call
    backlog.turn[entry] = core.turn
    backlog.issued[entry] = core.scalar = issue_time(
        operation, core, core.heads, queued, core.scalar
    )
    core.queued[operation.pipe] += 1
    core.next += 1
    return 0 if queued else 1 << pipe


@inlined
def _awaited(code: Code, chip: Chip, c: int, operation: Any, reached: int) -> tuple[int, int]:
    """When the flag, signal or barrier that an operation waits for comes, and the event that set
    it. The time is 0 if that is not yet known."""
    core = chip.cores[index(c)]
    if operation.wait:
        return core.flags[operation.wait], chip.backlogs[index(c)].setter[operation.wait]
    if operation.kind == records.WAIT_SIGNAL:
        return cross_core.receive(chip, c, code.instructions[operation.row])
    if operation.kind == records.BARRIER:
        return cross_core.pass_barrier(chip, c, max(reached, core.done[operation.pipe])), NONE
    return reached, NONE


@inlined
def _set_unit_flag(operation: Any, core: Any, backlog: Any, issued: int, chip: Chip) -> None:
    """The other pipe may start once the first block of the work followed has passed, but cannot
    end before the last has."""
    pipe, figures = int64(operation.pipe), chip.figures[0]
    lag = figures.flag_latency + (int(figures.cube_latency) if pipe == isa.CUBE else 0)
    followed = core.started[place(core.heads, pipe, -1 - int64(operation.detail))]
    core.flags[operation.set] = max(followed + lag, issued)
    backlog.trail[operation.set] = core.free[operation.pipe] + lag


@inlined
def _hold(core: Any, pipe: int, runnable: int) -> int:
    core.waiting |= 1 << pipe
    return runnable & ~(1 << pipe)


@inlined
def _dequeue(operation: Any, core: Any, runnable: int) -> int:
    """Count an operation out of its queue. Returns the pipes that can go on after it."""
    core.queued[operation.pipe] -= 1
    if core.queued[operation.pipe] == 0:
        runnable &= ~(1 << int64(operation.pipe))
        core.waiting &= ~(1 << int64(operation.pipe))
    woken = core.blocked & operation.wakes
    core.blocked &= ~woken
    return runnable | woken


@inlined
def _step(code: Code, chip: Chip, memory: Memory, recorder: Recorder, c: int, runnable: int) -> int:
    """Time the operation at the head of the first runnable pipe, or hold that pipe. Returns the
    pipes that are then runnable."""
    core, backlog, pipe = chip.cores[index(c)], chip.backlogs[index(c)], trailing_zeros(runnable)
    entry = place(core.heads, pipe, 0)
    at, issued = backlog.operation[entry], backlog.issued[entry]
    operation, reached = code.operations[at], max(issued, core.free[index(pipe)])
    ready, setter = _awaited(code, chip, c, operation, reached)
    if not ready:
        core.blocked |= 1 << pipe
        return _hold(core, pipe, runnable)

    start = max(reached, ready)
    begin, end, latency = start, start + operation.occupancy, operation.latency
    number = 2 * c + (operation.kind == records.WRITE)
    flow = memory.flows[index(number)]
    if is_transfer(operation):
        if core.granted != 1 << pipe:
            request(core, flow, number, (at, backlog.call[entry], backlog.turn[entry]), start)
            return _hold(core, pipe, runnable)
        core.granted, end, latency = 0, flow.end, latency + flow.latency
    if operation.unit:  # the profiler counts a wait inside an instruction as its time
        begin, end = reached, max(end, backlog.trail[operation.wait])
    busy_before, times = core.busy[index(pipe)], (begin, start, end, latency)
    core.heads = complete(operation, core, core.heads, times, chip.figures[0].flag_latency)
    done, kept = core.done[index(pipe)], NONE

    if is_recording(recorder):
        backlog.setter[operation.set] = kept = new_event(recorder, reached, done)
    if kept != NONE:
        event = recorder.events[kept]
        event.core, event.operation, event.call, event.setter = c, at, backlog.call[entry], setter
        event.issued, event.reached, event.start = issued, reached, start
        event.end, event.done, event.busy = end, done, core.busy[index(pipe)] - busy_before
        event.work, event.turn = operation.occupancy, operation.turn + backlog.turn[entry]
        event.l2_stall = event.hbm_stall = event.l2_bits = event.hbm_bits = 0
        if is_transfer(operation):
            note_transfer(event, flow, memory.copies[operation.detail].bits)

    if operation.kind == records.FOLLOW:
        _set_unit_flag(operation, core, backlog, issued, chip)
    elif operation.kind == records.SIGNAL:
        cross_core.send(chip, c, code.instructions[operation.row], done, kept)
    return _dequeue(operation, core, runnable)
