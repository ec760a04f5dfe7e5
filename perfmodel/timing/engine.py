"""The event simulator.

A core issues its operations in program order. One whose pipe is free is timed on the spot; one
whose pipe waits joins that pipe's queue, and a full queue stalls the core, as on the chip. Only
transfers to and from GM need ordering across cores: the earliest is resolved against the shared
memory, and its core runs on to its next. Nothing ticks by the cycle.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from perfmodel.compiled import compiled, inlined, int64
from perfmodel.program import isa
from perfmodel.timing import cross_core, hbm, records
from perfmodel.timing.pipes import complete, index, issue_time, place, request, run_ahead
from perfmodel.timing.records import FLOW_BITS, FLOW_MASK, LAST_TICK, NEVER
from perfmodel.timing.tournament import enter
from perfmodel.timing.transfers import start_transfer

FINISHED, PAUSED, TOO_LONG = range(3)
NONE = -1


@inlined
def _next_call(
    core: Any, call_routines: np.ndarray, starts: np.ndarray, totals: np.ndarray
) -> None:
    core.call += 1
    routine = call_routines[core.call]
    core.next, core.stop = starts[routine], starts[routine + 1]
    core.scalar_busy += totals[routine, isa.PIPE_COUNT]
    for pipe in range(isa.PIPE_COUNT):
        core.work[pipe] += totals[routine, pipe]


@inlined
def _record_transfer(event: Any, flow: Any, bits: int) -> None:
    event.work, event.l2_bits, event.hbm_bits = flow.left_port - flow.start, bits, flow.hbm_bits
    event.l2_stall, event.hbm_stall = flow.passed - flow.left_port, flow.end - flow.passed


@compiled
def advance(
    operations: np.ndarray,
    starts: np.ndarray,
    totals: np.ndarray,
    copies: np.ndarray,
    instructions: np.ndarray,
    call_routines: np.ndarray,
    origins: np.ndarray,
    storages: np.ndarray,
    paths: np.ndarray,
    chips: np.ndarray,
    blocks: np.ndarray,
    cores: np.ndarray,
    backlogs: np.ndarray,
    signals: np.ndarray,
    barriers: np.ndarray,
    flows: np.ndarray,
    requests: np.ndarray,
    ends: np.ndarray,
    awake: np.ndarray,
    events: np.ndarray,
    budget: int,
) -> int:
    """Run until the kernel ends or `budget` transfers have been resolved."""
    chip = chips[0]
    flag_latency, recording = chip.flag_latency, len(events) > 0
    while True:
        # Find the core to run: one that another has woken, or the next whose transfer ends.
        granted = NONE
        if chip.awake:
            chip.awake -= 1
            c = awake[chip.awake]
            core = cores[index(c)]
            core.awake, runnable, core.blocked = 0, core.blocked, 0
        else:
            key = requests[1]
            if key == NEVER and chip.hbm_next_end == NEVER:
                return FINISHED
            if min(key >> FLOW_BITS, chip.hbm_next_end) >= LAST_TICK:
                return TOO_LONG
            if budget == 0:
                return PAUSED
            budget -= 1
            ends_in_hbm = chip.hbm_next_end <= key >> FLOW_BITS
            number = hbm.end_next(flows, ends, chip) if ends_in_hbm else key & FLOW_MASK
            if number < 0:
                continue
            c, flow = number >> 1, flows[index(number)]
            core, operation = cores[index(c)], operations[flow.operation]
            if not ends_in_hbm:
                if number & 1:
                    core.write = NEVER
                else:
                    core.read = NEVER
                # A cube core's two vector cores share one port.
                port = cores[index(c - chip.cube_cores if c >= 2 * chip.cube_cores else c)]
                if not start_transfer(
                    flow, number, copies[operation.detail], port,
                    origins, storages, paths, blocks, ends, chip,
                ):  # fmt: skip
                    enter(requests, c, min(core.read, core.write))
                    continue
            core.work[operation.pipe] += flow.work
            core.reading &= number & 1
            if core.waiting:
                granted = int64(operation.pipe)
                runnable = 1 << granted
            else:  # `run_ahead` asked for it
                times = (flow.start, flow.start, flow.end, operation.latency + flow.latency)
                core.heads = complete(operation, core, core.heads, times, flag_latency)
                run_ahead(operations, core, flow, number, flag_latency)
                if core.reading:
                    enter(requests, c, core.read)
                    continue
                runnable = 0

        # Run it until it can go no further.
        backlog = backlogs[index(c)]
        while True:
            if runnable:  # a pipe that waited can go on with its queue
                p = trailing_zeros(runnable)
                entry = place(core.heads, p, 0)
                at, call = int64(backlog.operation[entry]), int64(backlog.call[entry])
                operation, issued = operations[index(at)], backlog.issued[entry]
            else:
                if not (core.waiting or core.reading or recording):
                    run_ahead(operations, core, flows[index(2 * c)], 2 * c, flag_latency)
                if core.reading:
                    break
                if core.next == core.stop:
                    if core.call + 1 >= core.last_call:
                        break
                    _next_call(core, call_routines, starts, totals)
                    continue
                at, call, operation = core.next, core.call, operations[index(core.next)]
                p = int64(operation.pipe)
                queued = core.queued[index(p)]
                if queued >= operation.reach:
                    break
                issued = core.scalar = issue_time(operation, core, core.heads, queued, core.scalar)
                entry = place(core.heads, p, queued)
                backlog.operation[entry], backlog.call[entry] = at, call
                backlog.issued[entry] = issued
                core.queued[index(p)], core.next = queued + 1, at + 1
                if queued:
                    continue

            # The operation is at the head of its pipe. `ready` is when what it waits for comes.
            kind, done_before = operation.kind, core.done[index(p)]
            reached, setter = max(issued, core.free[index(p)]), backlog.setter[operation.wait]
            ready = core.flags[operation.wait] if operation.wait else 1
            if kind == records.BARRIER:
                arrival = max(reached, done_before)
                ready = cross_core.pass_barrier(c, arrival, cores, barriers, awake, chip)
            elif kind == records.WAIT_SIGNAL:
                ready, setter = cross_core.receive(instructions[operation.row], c, signals, chip)
            start, latency = max(reached, ready), operation.latency
            end, held = start + operation.occupancy, ready == 0
            transfers = kind == records.READ or kind == records.WRITE
            number = 2 * c + (kind == records.WRITE)
            flow = flows[index(number)]
            if held:
                core.blocked |= 1 << p
            elif transfers and p == granted:
                granted, end, latency = NONE, flow.end, latency + flow.latency
            elif transfers:
                request(core, flow, number, at, call, start)
                held = True
            if held:
                runnable &= ~(1 << p)
                core.waiting |= 1 << p
                continue

            begin, busy_before = start, core.busy[index(p)]
            if operation.unit:  # the profiler counts a wait inside an instruction as its time
                begin, end = reached, max(end, backlog.trail[operation.wait])
            followed = core.started[place(core.heads, p, -int64(operation.detail))]
            core.heads = complete(
                operation, core, core.heads, (begin, start, end, latency), flag_latency
            )
            done = core.done[index(p)]
            kept = recording and done >= chip.record_from and reached <= chip.record_to
            event_number = chip.recorded if kept else NONE
            if kind == records.FOLLOW:
                # The other pipe may start once the first block has passed, but cannot end before
                # the last has.
                lag = flag_latency + (int(chip.cube_latency) if p == isa.CUBE else 0)
                core.flags[operation.set] = max(followed + lag, issued)
                backlog.trail[operation.set] = end + lag
            elif kind == records.SIGNAL:
                instruction = instructions[operation.row]
                cross_core.send(instruction, c, done, event_number, cores, signals, awake, chip)
            core.queued[index(p)] -= 1
            if core.queued[index(p)] == 0:
                runnable &= ~(1 << p)
                core.waiting &= ~(1 << p)
            runnable |= core.blocked & operation.wakes
            core.blocked &= ~int64(operation.wakes)

            if recording:
                backlog.setter[operation.set] = event_number
            if kept:  # the last event takes any overflow, which the caller then refuses
                event = events[min(chip.recorded, len(events) - 1)]
                chip.recorded += 1
                event.core, event.operation, event.call = c, at, call
                event.setter = setter if operation.wait or kind == records.WAIT_SIGNAL else NONE
                event.issued, event.reached, event.start = issued, reached, start
                event.end, event.done, event.busy = end, done, core.busy[index(p)] - busy_before
                event.work = operation.occupancy
                event.l2_stall = event.hbm_stall = event.l2_bits = event.hbm_bits = 0
                if transfers:
                    _record_transfer(event, flow, copies[operation.detail].bits)
        enter(requests, c, min(core.read, core.write))
