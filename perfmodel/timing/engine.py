"""The event simulator's loop.

Only transfers to and from GM need ordering across cores: the earliest is resolved against the
shared memory, and its core runs on to its next. Nothing ticks by the cycle.
"""

from perfmodel.compiled import compiled, inlined, int64
from perfmodel.timing import hbm
from perfmodel.timing.cores import TIME, Chip, Code, launch
from perfmodel.timing.memory import Memory, open_memory
from perfmodel.timing.pipes import complete, index, number_on_pipe
from perfmodel.timing.queues import run_core
from perfmodel.timing.recorder import Recorder
from perfmodel.timing.records import FLOW_BITS, FLOW_MASK, LAST_TICK, NEVER, NONE
from perfmodel.timing.tournament import enter
from perfmodel.timing.transfers import start_transfer

FINISHED, DEADLOCKED, PAUSED, TOO_LONG = range(4)
AT_HORIZON, LINK_SERVED = range(4, 6)  # the link's turn: to take a step, or to hear from HBM
_TURNS_BETWEEN_INTERRUPTS = 1 << 16


@compiled
def advance(code: Code, chip: Chip, memory: Memory, recorder: Recorder, first_tick: int) -> int:
    """Give turns to the cores until the kernel ends, or it is time to look for an interrupt."""
    if not chip.sync[0].begun:
        open_memory(memory)
        launch(code, chip, first_tick)
    for _ in range(_TURNS_BETWEEN_INTERRUPTS):
        if chip.sync[0].awake:
            c, runnable = _take_awake(chip)
        else:
            key, next_end = chip.requests[1], memory.hbm[0].next_end
            if min(key >> FLOW_BITS, next_end) >= chip.sync[0].horizon:
                if chip.sync[0].horizon < LAST_TICK:
                    return AT_HORIZON
                return _finish(chip) if key == next_end == NEVER else TOO_LONG
            if next_end <= key >> FLOW_BITS:
                number = hbm.end_next(memory)
                if number >= 2 * len(chip.cores):
                    return LINK_SERVED
            else:
                number = _start_earliest(chip, memory)
            if number == NONE:
                continue
            c, runnable = number >> 1, _hand_back(code, chip, memory, number)
        run_core(code, chip, memory, recorder, c, runnable)
        _enter_request(chip, c)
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
def _enter_request(chip: Chip, c: int) -> None:
    core = chip.cores[index(c)]
    enter(chip.requests, c, min(core.read, core.write))


@inlined
def _take_awake(chip: Chip) -> tuple[int, int]:
    """A core that another has woken, and its pipes that may now be able to go on."""
    c = chip.sync[0].awake - 1
    core = chip.cores[index(c)]
    chip.sync[0].awake = core.next_awake
    core.awake, runnable, core.blocked = 0, core.blocked, 0
    return c, runnable


@inlined
def _start_earliest(chip: Chip, memory: Memory) -> int:
    """Start the earliest transfer requested. Returns its flow, or NONE if that waits on HBM."""
    number = chip.requests[1] & FLOW_MASK
    c = number >> 1
    if number & 1:
        chip.cores[index(c)].write = NEVER
    else:
        chip.cores[index(c)].read = NEVER
    # A cube core's two vector cores share their ports.
    port = memory.ports[index(number - 2 * chip.cube_cores if c >= 2 * chip.cube_cores else number)]
    if start_transfer(memory, number, port):
        return number
    _enter_request(chip, c)
    return NONE


@inlined
def _hand_back(code: Code, chip: Chip, memory: Memory, number: int) -> int:
    """Tell a core that its transfer has ended. Returns the pipe whose queue that frees."""
    core, flow = chip.cores[index(number >> 1)], memory.flows[index(number)]
    operation = code.operations[flow.operation]
    pipe = operation.pipe
    core.work[pipe] += flow.work
    core.reading &= number & 1
    if core.queued[pipe]:
        core.granted = 1 << int64(pipe)
        return core.granted
    times = (flow.start, flow.start, flow.end, flow.end + flow.latency + operation.latency)
    flags = chip.flags[index(number >> 1), TIME]
    latency = memory.figures[0].flag_latency
    complete(operation, core, flags, number_on_pipe(operation, core), times, latency)
    return 0
