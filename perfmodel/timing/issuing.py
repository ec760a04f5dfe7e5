"""Running one core, whose scalar unit issues its operations in program order.

One whose pipe is free is timed on the spot. One whose pipe waits joins that pipe's queue, and a
full queue stalls the core, as on the chip.
"""

from typing import Any

from perfmodel.compiled import inlined, int64
from perfmodel.program import isa
from perfmodel.timing import cross_core, records
from perfmodel.timing.cores import TIME, Chip, Code
from perfmodel.timing.hints import likely, unlikely
from perfmodel.timing.memory import Memory
from perfmodel.timing.pipes import index, issue_time, note_start, number_on_pipe, run_plain
from perfmodel.timing.queues import drain, enqueue, request
from perfmodel.timing.recorder import Recorder
from perfmodel.timing.records import NONE, RECORDED


@inlined
def run_core(
    code: Code, chip: Chip, memory: Memory, recorder: Recorder, core: Any, runnable: int
) -> None:
    """Go on with the queues of the `runnable` pipes, then issue until the core has to wait."""
    while True:
        if unlikely(runnable):
            drain(code, chip, memory, recorder, core, runnable)
        if unlikely(core.reading):
            return
        if unlikely(core.next == core.stop) and not _next_pass(code, core):
            return
        runnable = _issue(code, chip, memory, core)
        if likely(runnable == NONE):
            return


@inlined
def _issue(code: Code, chip: Chip, memory: Memory, core: Any) -> int:
    """Issue operations up to the end of the pass, or one that makes a queue runnable. Returns the
    pipes that are then runnable, or NONE if the core stops at a read from GM or a full queue."""
    flags, flag_latency = chip.flags[index(core.number), TIME], memory.figures[0].flag_latency
    at, stop, scalar, waiting, runnable = core.next, core.stop, core.scalar, core.waiting, 0
    while at < stop:
        operation = code.operations[index(at)]
        ready, number = flags[operation.wait], number_on_pipe(operation, core)
        if unlikely(operation.queued_by & waiting) or unlikely(not ready):
            if core.queued[operation.pipe] >= operation.reach:
                runnable = NONE
                break
            scalar, at = issue_time(operation, core, number, scalar), at + 1
            if _pass_signal(chip, memory.figures[0], core, operation, number, scalar):
                continue
            runnable = enqueue(chip, core, operation, (at - 1, number), scalar, ready)
            if runnable:
                break
            waiting = core.waiting
            continue
        scalar, at = issue_time(operation, core, number, scalar), at + 1
        start = max(scalar, ready, core.free[operation.pipe])
        if operation.kind == records.READ:
            note_start(operation, core, flags, number, start, start)
            request(code, memory, core, 0, (at - 1, core.call, core.turn), start)
            runnable = NONE
            break
        run_plain(operation, core, flags, number, start, flag_latency)
    core.next, core.scalar = at, scalar
    return runnable


@inlined
def _pass_signal(
    chip: Chip, figures: Any, core: Any, operation: Any, number: int, issued: int
) -> bool:
    """Time a signal, or a wait for one that has been sent, if its pipe is free. Returns whether it
    was such an operation."""
    pipe, sends = operation.pipe, operation.kind == records.SIGNAL
    is_signal = sends or operation.kind == records.WAIT_SIGNAL
    if not is_signal or core.waiting & (1 << int64(pipe) | RECORDED):
        return False
    ready = issued if sends else cross_core.receive(chip, core, operation)[0]
    if not ready:
        return False
    flags, start = chip.flags[index(core.number), TIME], max(issued, ready, core.free[pipe])
    run_plain(operation, core, flags, number, start, figures.flag_latency)
    if sends:
        cross_core.send(chip, core, operation, core.done[pipe] + figures.signal_latency, NONE)
    return True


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
