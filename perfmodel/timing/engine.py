"""The event simulator.

A core issues its operations in program order. One whose pipe is free is timed on the spot; one
whose pipe waits joins that pipe's queue, and a full queue stalls the core, as on the chip. Only
transfers to and from GM need ordering across cores: the earliest is resolved against the shared
memory, and its core runs on to its next. Nothing ticks by the cycle.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from perfmodel.compiled import compiled, inlined
from perfmodel.program import isa
from perfmodel.program.flags import signal_number, signal_peer
from perfmodel.timing import hbm, records
from perfmodel.timing.pipes import (
    SETTER,
    TIME,
    TRAIL,
    complete,
    head_of,
    index,
    issue_time,
    run_ahead,
)
from perfmodel.timing.records import FLOW_BITS, FLOW_MASK, LAST_TICK, NEVER
from perfmodel.timing.tournament import enter
from perfmodel.timing.transfers import start_transfer

FINISHED, PAUSED, TOO_LONG, RECORDING_FULL = range(4)
ARRIVALS = 1  # of a barrier, beside its TIME
SENT, RECEIVED = 0, 1  # of a cross-core flag


@inlined
def _wake(cores: np.ndarray, core: int, awake: np.ndarray, chip: Any) -> None:
    if not cores[core].awake:
        cores[core].awake = 1
        awake[chip.awake] = core
        chip.awake += 1


@inlined
def _join_barrier(
    c: int,
    time: int,
    cores: np.ndarray,
    barriers: np.ndarray,
    awake: np.ndarray,
    chip: Any,
) -> None:
    """Each kind of core has a barrier: its latest arrival, and how many have come."""
    kind = 1 if c >= chip.cube_cores else 0
    first, last = (chip.cube_cores, len(cores)) if kind else (0, chip.cube_cores)
    cores[c].arrived = 1
    barriers[kind, TIME] = max(barriers[kind, TIME], time)
    barriers[kind, ARRIVALS] += 1
    if barriers[kind, ARRIVALS] == last - first:
        barriers[kind, ARRIVALS] = 0
        for other in range(first, last):
            cores[other].released = barriers[kind, TIME] + chip.barrier_latency
            _wake(cores, other, awake, chip)


@compiled
def advance(
    operations: np.ndarray,
    starts: np.ndarray,
    totals: np.ndarray,
    copies: np.ndarray,
    instructions: np.ndarray,
    operands: np.ndarray,
    call_routines: np.ndarray,
    origins: np.ndarray,
    storages: np.ndarray,
    paths: np.ndarray,
    chips: np.ndarray,
    blocks: np.ndarray,
    cores: np.ndarray,
    pipes: np.ndarray,
    queues: np.ndarray,
    started: np.ndarray,
    flags: np.ndarray,
    signal_counts: np.ndarray,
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
    depth, mask, flag_latency = chip.queue_depth, started.shape[2] - 1, chip.flag_latency
    recording = len(events) > 0
    while True:
        granted, resumes = -1, False
        if chip.awake:
            chip.awake -= 1
            c = awake[chip.awake]
            core = cores[index(c)]
            core.awake, runnable, blocked = 0, core.blocked, 0
        else:
            key = requests[1]
            if budget == 0:
                return PAUSED
            budget -= 1
            resumes = chip.hbm_next_end <= key >> FLOW_BITS or key == NEVER
            if resumes:
                if chip.hbm_next_end == NEVER:
                    return FINISHED
                if chip.hbm_next_end > LAST_TICK:
                    return TOO_LONG
                key = hbm.end_next(flows, ends, chip)
                if key < 0:
                    continue
            c = (key & FLOW_MASK) >> 1
            core = cores[index(c)]
            if key & 1:
                granted, core.write = isa.FIXPIPE if c < chip.cube_cores else isa.MTE3, NEVER
            else:
                granted, core.read = isa.MTE2, NEVER
            runnable, blocked = 1 << granted, core.blocked
        scalar, at, stop, waiting = core.scalar, core.next, core.stop, core.waiting
        heads, own_flags = core.heads, flags[TIME, index(c)]
        own_pipes, own_queues, own_started = pipes[index(c)], queues[index(c)], started[index(c)]

        while True:
            if runnable:  # a pipe that waited can go on with its queue
                p = trailing_zeros(runnable)
                pipe = own_pipes[index(p)]
                entry = own_queues[index(p), index(head_of(heads, p) & mask)]
                number, call, issued = np.int64(entry.operation), np.int64(entry.call), entry.issued
                operation = operations[index(number)]
            else:
                if not waiting and not recording:
                    at, scalar, heads = run_ahead(
                        operations,
                        (at, stop, scalar, heads),
                        own_pipes,
                        own_started,
                        own_flags,
                        chip,
                    )
                if core.read != NEVER:
                    break
                if at == stop:
                    if core.call + 1 >= core.last_call:
                        break
                    core.call += 1
                    routine = call_routines[core.call]
                    at, stop = starts[routine], starts[routine + 1]
                    core.scalar_busy += totals[routine, isa.PIPE_COUNT]
                    for p in range(isa.PIPE_COUNT):
                        own_pipes[p].work += totals[routine, p]
                    continue
                number, call, operation = at, core.call, operations[index(at)]
                p = np.int64(operation.pipe)
                pipe = own_pipes[index(p)]
                tail = head_of(heads, p) + pipe.queued
                if pipe.queued + operation.entries > depth:
                    break
                issued = scalar = issue_time(operation, tail, scalar, own_started[index(p)], depth)
                entry = own_queues[index(p), index(tail & mask)]
                entry.operation, entry.call, entry.issued = number, call, issued
                pipe.queued += operation.entries
                at += 1
                if waiting >> p & 1:
                    continue

            reached = max(issued, pipe.free)
            start, waits, setter = reached, False, -1
            if operation.wait:
                time = own_flags[operation.wait]
                start, waits = max(start, time), time == 0
            kind, latency, set_time = operation.kind, operation.latency, 0
            work = operation.occupancy
            end, requested = start + work, False
            if kind >= records.TRANSFER and not waits:
                if kind == records.TRANSFER:
                    copy = copies[operation.detail]
                    if start > LAST_TICK:
                        return TOO_LONG
                    flow_number = c << 1 | copy.writes
                    flow, requested = flows[index(flow_number)], True
                    if p == granted:
                        granted = -1
                        # A cube core's two vector cores share one port.
                        port = cores[index(c - chip.cube_cores if c >= 2 * chip.cube_cores else c)]
                        if resumes or start_transfer(
                            flow, flow_number, copy, call, start, port,
                            operands, origins, storages, paths, blocks, ends, chip,
                        ):  # fmt: skip
                            work, end, requested = flow.work, flow.end, False
                            latency += flow.latency
                            pipe.work += work
                    elif copy.writes:
                        core.write = start << FLOW_BITS | flow_number
                    else:
                        core.read = start << FLOW_BITS | flow_number
                elif kind == records.FOLLOW:
                    # The other pipe may start once the first block has passed, but cannot end
                    # before the last has.
                    lag = flag_latency + (int(chip.cube_latency) if p == isa.CUBE else 0)
                    set_time = max(pipe.start + lag, issued)
                    flags[TRAIL, index(c), operation.set] = pipe.free + lag
                elif kind == records.BARRIER:
                    if not core.arrived:
                        _join_barrier(c, max(start, pipe.done), cores, barriers, awake, chip)
                    start = end = max(start, core.released)
                    waits = core.released == 0
                    if not waits:
                        core.arrived = core.released = 0
                else:
                    row = operation.row
                    op, peer = instructions[row, isa.OP], instructions[row, isa.DETAIL]
                    id = instructions[row, isa.VALUE]
                    flag = signal_number(op, c, peer, id, chip.cube_cores, chip.signal_ids)
                    side = SENT if kind == records.SIGNAL else RECEIVED
                    place = signal_counts[flag, side] % signals.shape[1]
                    if side == SENT:
                        signals[flag, place, TIME] = max(start, pipe.done) + chip.signal_latency
                        signals[flag, place, SETTER] = chip.recorded
                        _wake(cores, signal_peer(c, peer, chip.cube_cores), awake, chip)
                    elif signal_counts[flag, SENT] > signal_counts[flag, RECEIVED]:
                        start = end = max(start, signals[flag, place, TIME])
                        setter = signals[flag, place, SETTER]
                    else:
                        waits = True
                    signal_counts[flag, side] += not waits
            if waits or requested:
                runnable &= ~(1 << p)
                waiting |= 1 << p
                blocked |= waits << p
                continue

            begin = start
            if operation.unit:  # the profiler counts a wait inside an instruction as its time
                begin, end = reached, max(end, flags[TRAIL, index(c), operation.wait])
            times = (begin, start, end, latency)
            busy_before = pipe.busy
            heads = complete(
                operation, pipe, heads, times, own_started[index(p)], own_flags, flag_latency
            )
            if set_time:
                own_flags[operation.set] = set_time
            pipe.queued -= operation.entries
            if pipe.queued == 0:
                runnable &= ~(1 << p)
                waiting &= ~(1 << p)
            runnable |= blocked & operation.wakes
            blocked &= ~np.int64(operation.wakes)

            if recording:
                if operation.wait:
                    setter = flags[SETTER, index(c), operation.wait]
                kept = pipe.done >= chip.record_from and reached <= chip.record_to
                if operation.set:
                    flags[SETTER, index(c), operation.set] = chip.recorded if kept else -1
                if kind == records.SIGNAL and not kept:
                    signals[flag, place, SETTER] = -1
                if kept:
                    if chip.recorded == len(events):
                        return RECORDING_FULL
                    event = events[chip.recorded]
                    chip.recorded += 1
                    event.core, event.operation, event.call, event.setter = c, number, call, setter
                    event.issued, event.reached, event.start = issued, reached, start
                    event.end, event.done, event.busy = end, pipe.done, pipe.busy - busy_before
                    event.work = work
                    event.l2_stall = event.hbm_stall = event.l2_bits = event.hbm_bits = 0
                    if kind == records.TRANSFER:
                        flow = flows[c << 1 | copies[operation.detail].writes]
                        event.l2_bits, event.hbm_bits = copies[operation.detail].bits, flow.hbm_bits
                        event.work, event.l2_stall = (
                            flow.left_port - start,
                            flow.passed - flow.left_port,
                        )
                        event.hbm_stall = flow.end - flow.passed

        core.scalar, core.next, core.stop = scalar, at, stop
        core.waiting, core.blocked, core.heads = waiting, blocked, heads
        enter(requests, c, min(core.read, core.write))
