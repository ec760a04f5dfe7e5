"""Turning routines into the engine's operations, once for each routine however often it runs."""

import numpy as np

from perfmodel.compiled import compiled, inlined, int64
from perfmodel.program import isa
from perfmodel.program.flags import flag_number
from perfmodel.timing import records
from perfmodel.timing.costs import price
from perfmodel.timing.figures import L2_SETS


@inlined
def _measure_queues(
    operations: np.ndarray, first: int, stop: int, own: np.ndarray, depth: int
) -> None:
    """Find how many operations of its pipe, ending with each, a queue holds; and for a unit flag,
    how far back the work lies that it follows. A routine is taken to follow one like itself."""
    pipes = 0
    for at in range(first, stop):
        pipes |= 1 << int64(operations[at].pipe)
    for pipe in range(isa.PIPE_COUNT):
        count = 0
        for at in range(first, stop if pipes >> pipe & 1 else first):
            own[count] = at
            count += operations[at].pipe == pipe
        oldest, reach, entries, since_work = 0, 0, 0, 1
        while count and entries <= depth:  # what the routine before left in the queue
            oldest = oldest - 1 if oldest else count - 1
            reach, entries = reach + 1, entries + operations[own[oldest]].entries
        for position in range(count):
            operation = operations[own[position]]
            reach, entries = reach + 1, entries + operation.entries
            while entries > depth:
                reach, entries = reach - 1, entries - operations[own[oldest]].entries
                oldest = oldest + 1 if oldest + 1 < count else 0
            operation.reach = reach
            if operation.kind == records.FOLLOW:
                operation.detail = min(since_work, records.RING)
            is_work = operation.kind == records.WORK or records.is_transfer(operation)
            since_work = 1 if is_work else since_work + 1


@compiled
def price_routines(
    instructions: np.ndarray,
    operands: np.ndarray,
    routines: np.ndarray,
    storages: np.ndarray,
    per_mac: np.ndarray,
    functions: np.ndarray,
    paths: np.ndarray,
    chips: np.ndarray,
    operations: np.ndarray,
    copies: np.ndarray,
    starts: np.ndarray,
    totals: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Turn each routine into operations from `starts[routine]` on, and total its time on each
    pipe and on the scalar unit, transfers aside. Returns the number of blocks in GM."""
    chip, count, copied = chips[0], 0, 0
    for routine in range(len(routines) - 1):
        starts[routine] = count
        row, stop, works = routines[routine], routines[routine + 1], False
        while row < stop:
            operation, pipe = operations[count], instructions[row, isa.PIPE]
            operation.kind, operation.pipe, operation.row = records.IDLE, pipe, row
            operation.occupancy = operation.latency = operation.wait = operation.set = 0
            operation.unit = operation.wakes = operation.detail = 0
            # At most a wait, one other instruction and a set, in that order and on one pipe.
            stage = 0
            while row < stop and instructions[row, isa.PIPE] == pipe:
                op, id = instructions[row, isa.OP], instructions[row, isa.VALUE]
                other = instructions[row, isa.DETAIL]
                is_wait = isa.is_wait(op) and not isa.is_signal(op)
                place = 1 if is_wait else 3 if op == isa.SET_FLAG else 2
                if place == 2 and not isa.is_work(op):
                    place = 4 if stage == 0 else 0  # these stand alone
                if place <= stage:
                    break
                stage = place
                if isa.is_work(op):
                    price(
                        operation, copies[copied], row, instructions, operands, storages,
                        per_mac, functions, paths, chip,
                    )  # fmt: skip
                    operation.detail, works = copied, True
                    copied += operation.kind != records.WORK
                elif op == isa.SIGNAL:
                    operation.kind = records.SIGNAL
                elif op == isa.WAIT_SIGNAL:
                    operation.kind = records.WAIT_SIGNAL
                elif op == isa.BARRIER:
                    operation.kind = records.BARRIER
                else:
                    flag = flag_number(op, pipe, other, id, chip.flag_ids)
                    if is_wait:
                        operation.wait, operation.unit = flag, op == isa.WAIT_UNIT
                    else:
                        operation.set, operation.wakes = flag, 1 << other
                    if op == isa.SET_UNIT:
                        operation.kind = records.FOLLOW
                row += 1
            operation.entries = row - operation.row
            operation.issue = operation.entries * chip.issue
            if operation.kind == records.IDLE:
                operation.unit = 0
            operation.plain = operation.kind in (records.IDLE, records.READ) or (
                operation.kind == records.WORK and not operation.unit
            )
            totals[routine, pipe] += operation.occupancy
            totals[routine, isa.PIPE_COUNT] += operation.issue
            count += 1
        if works:
            operations[starts[routine]].issue += chip.call
            totals[routine, isa.PIPE_COUNT] += chip.call
        _measure_queues(operations, starts[routine], count, scratch, chip.queue_depth)
    starts[len(routines) - 1] = count
    blocks = L2_SETS
    for tensor in range(len(storages)):
        if storages[tensor, isa.LEVEL] == isa.GM:
            storages[tensor, isa.FIRST_BLOCK] = blocks
            grid = storages[tensor, isa.GRID] * storages[tensor, isa.GRID + 1]
            blocks += grid * storages[tensor, isa.GRID + 2]
    return blocks
