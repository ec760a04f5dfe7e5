"""The event simulator's loop.

Only transfers to and from GM need ordering across cores: the earliest is resolved against the
shared memory, and its core runs on to its next. Nothing ticks by the cycle.
"""

from typing import Any

from perfmodel.compiled import compiled, inlined, int64
from perfmodel.timing import hbm
from perfmodel.timing.cores import TIME, Chip, Code, launch
from perfmodel.timing.hints import likely, unlikely
from perfmodel.timing.issuing import run_core
from perfmodel.timing.memory import Memory, open_memory
from perfmodel.timing.pipes import index, note_end
from perfmodel.timing.recorder import Recorder, is_recording
from perfmodel.timing.records import FLOW_BITS, FLOW_MASK, LAST_TICK, NEVER, NONE, WRITE
from perfmodel.timing.tournament import enter
from perfmodel.timing.transfers import start_transfer

FINISHED, DEADLOCKED, PAUSED, TOO_LONG = range(4)
AT_HORIZON, LINK_SERVED = range(4, 6)  # the link's turn: to take a step, or to hear from HBM
_TURNS_BETWEEN_INTERRUPTS = 1 << 16


@compiled
def advance(code: Code, chip: Chip, memory: Memory, recorder: Recorder, first_tick: int) -> int:
    """Give turns to the cores until the kernel ends, or it is time to look for an interrupt."""
    sync = chip.sync[0]
    if not sync.begun:
        open_memory(memory)
        launch(code, chip, memory, first_tick, is_recording(recorder))
    for _ in range(_TURNS_BETWEEN_INTERRUPTS):
        if unlikely(sync.awake):
            core = chip.cores[index(sync.awake - 1)]
            runnable = _take_awake(sync, core)
        else:
            key, next_end = chip.requests[1], memory.hbm[0].next_end
            if likely(key >> FLOW_BITS < next_end) and likely(key >> FLOW_BITS < sync.horizon):
                number = key & FLOW_MASK
                core, flow = chip.cores[index(number >> 1)], memory.flows[index(number)]
                core.requests[number & 1] = NEVER
                if unlikely(not start_transfer(memory, number, flow)):
                    _enter_request(chip, core)
                    continue
            elif next_end < sync.horizon:
                number = hbm.end_next(memory)
                if number == NONE:
                    continue
                if number >= 2 * len(chip.cores):
                    return LINK_SERVED
                core, flow = chip.cores[index(number >> 1)], memory.flows[index(number)]
            elif sync.horizon < LAST_TICK:
                return AT_HORIZON
            else:
                return _finish(chip) if key == next_end == NEVER else TOO_LONG
            runnable = _hand_back(code, chip, memory, core, flow)
        run_core(code, chip, memory, recorder, core, runnable)
        _enter_request(chip, core)
    return PAUSED


@inlined
def _finish(chip: Chip) -> int:
    sync, blocked = chip.sync[0], 0
    for core in chip.cores:
        blocked |= core.blocked
        for pipe, done in enumerate(core.done):
            core.busy[pipe] = done - core.idle[pipe]
            sync.end = max(sync.end, done)
    return DEADLOCKED if blocked else FINISHED


@inlined
def _enter_request(chip: Chip, core: Any) -> None:
    enter(chip.requests, core.number, min(core.requests[0], core.requests[1]))


@inlined
def _take_awake(sync: Any, core: Any) -> int:
    """Take the top core off the stack of those woken. Returns its pipes that may now go on."""
    sync.awake = core.next_awake
    core.awake, runnable, core.blocked = 0, core.blocked, 0
    return runnable


@inlined
def _hand_back(code: Code, chip: Chip, memory: Memory, core: Any, flow: Any) -> int:
    """Tell a core that its transfer has ended. Returns the pipe whose queue that frees."""
    operation = code.operations[flow.operation]
    pipe = operation.pipe
    core.work[pipe] += flow.work
    if unlikely(core.queued[pipe]):
        core.reading &= operation.kind == WRITE
        core.granted = 1 << int64(pipe)
        return core.granted
    landed = flow.end + flow.latency + operation.latency
    flags = chip.flags[index(core.number), TIME]
    latency = memory.figures[0].flag_latency
    note_end(operation, core, flags, flow.end, landed, latency)
    core.reading = 0
    return 0
