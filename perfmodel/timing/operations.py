"""Turning routines into the engine's operations, once for each routine however often it runs.

An operation's reach depends on the instructions before it, as far back as a queue is deep. So the
first passes of a loop are written out, then one that stands for all but the last, then the last.
"""

from typing import Any

import numpy as np

from perfmodel.compiled import compiled, inlined, int64
from perfmodel.program import isa
from perfmodel.program.flags import flag_number, signal_number
from perfmodel.program.walk import following
from perfmodel.timing import records
from perfmodel.timing.cores import Code
from perfmodel.timing.costs import Prices, Tables, price
from perfmodel.timing.memory import FIRST_BLOCK
from perfmodel.timing.pipes import index
from perfmodel.timing.records import ALWAYS, ALWAYS_SET, RECORDED, RING, UNUSED

# An operation's instructions are on one pipe, and come in this order.
_WAIT, _WORK, _SET, _ALONE = range(1, 5)
_FLAGS, _SIGNALS = range(2)


@inlined
def _measure_queue(operations: np.ndarray, own: np.ndarray, depth: int) -> None:
    """For the operations that a routine has on one pipe, find how many its queue holds that end
    with each; and for a unit flag, how far back the work lies that it follows. A routine is taken
    to follow one like itself."""
    oldest, reach, entries, since_work = 0, 0, 0, 1
    while len(own) and entries <= depth:  # what the routine before left in the queue
        oldest = oldest - 1 if oldest else len(own) - 1
        reach, entries = reach + 1, entries + operations[own[index(oldest)]].entries
    for at in own:
        operation = operations[at]
        reach, entries = reach + 1, entries + operation.entries
        while entries > depth:
            reach, entries = reach - 1, entries - operations[own[index(oldest)]].entries
            oldest = oldest + 1 if oldest + 1 < len(own) else 0
        operation.reach = reach
        if operation.kind == records.FOLLOW:
            operation.detail = min(since_work, RING)
        is_work = operation.kind == records.WORK or records.is_transfer(operation)
        since_work = 1 if is_work else since_work + 1


@inlined
def _measure_queues(code: Code, stretches: np.ndarray, own: np.ndarray, depth: int) -> None:
    for pipe in range(isa.PIPE_COUNT):
        count = 0
        for stretch in stretches:
            for at in range(stretch.first, stretch.stop if stretch.counts[pipe] else 0):
                own[index(count)] = at
                count += code.operations[index(at)].pipe == pipe
        _measure_queue(code.operations, own[:count], depth)


@inlined
def _stage(op: int) -> int:
    if isa.is_work(op):
        return _WORK
    if isa.is_wait(op) and not isa.is_signal(op):
        return _WAIT
    return _SET if op == isa.SET_FLAG else _ALONE


@inlined
def _number(numbers: np.ndarray, key: int) -> int:
    """Numbers are given out as they are first needed. `numbers[0]` is the last so far."""
    if not numbers[index(key)]:
        numbers[index(key)] = numbers[0] = numbers[0] + 1
    return numbers[index(key)]


@inlined
def _add_synchronisation(
    operation: Any, instruction: np.ndarray, chip: Any, numbers: np.ndarray
) -> None:
    op, id, other = instruction[isa.OP], instruction[isa.VALUE], instruction[isa.DETAIL]
    if op == isa.BARRIER:
        operation.kind = records.BARRIER
    elif isa.is_chip_wide(op):
        operation.kind = records.COMMIT if op == isa.COMMIT else records.WAIT_ROUND
        operation.detail = id
    elif isa.is_signal(op):
        operation.kind = records.SIGNAL if isa.is_set(op) else records.WAIT_SIGNAL
        key = signal_number(op, other == isa.OWN_CUBE, other, id, 1, chip.signal_ids)
        operation.detail = _number(numbers[_SIGNALS], 1 + key % (2 * chip.signal_ids))
        operation.peer = other
    else:
        key = flag_number(op, operation.pipe, other, id, chip.flag_ids)
        flag = UNUSED + _number(numbers[_FLAGS], key)
        if isa.is_wait(op):
            operation.wait, operation.clear, operation.unit = flag, flag, isa.is_unit(op)
        else:
            operation.set, operation.wakes = flag, 1 << other
        if op == isa.SET_UNIT:
            operation.kind = records.FOLLOW


@inlined
def _fuse(
    tables: Tables, prices: Prices, operation: Any, copy: Any, row: int, turn: int, stop: int
) -> tuple[int, int]:
    """Make one operation of the instructions from a place on. Returns the place after them."""
    instructions, chip = tables.instructions, prices.chip[0]
    operation.kind, operation.pipe, operation.row = records.IDLE, instructions[row, isa.PIPE], row
    operation.occupancy = operation.latency = 0
    operation.wait, operation.clear, operation.set = ALWAYS_SET, UNUSED, UNUSED
    operation.unit = operation.wakes = operation.entries = operation.turn = reached = 0
    while row < stop:
        instruction = instructions[index(row)]
        stage, elsewhere = _stage(instruction[isa.OP]), instruction[isa.PIPE] != operation.pipe
        if elsewhere or stage <= reached or (reached and stage == _ALONE):
            break
        if stage == _WORK:
            operation.row, operation.turn = row, turn
            price(tables, prices, row, operation, copy)
        else:
            _add_synchronisation(operation, instruction, chip, tables.numbers)
        operation.rows[operation.entries] = row
        operation.entries += 1
        reached, (row, turn) = stage, following(instructions, row, turn)
    operation.issue = operation.entries * chip.issue
    operation.unit &= operation.kind != records.IDLE
    plain = operation.kind in (records.IDLE, records.WORK, records.READ) and not operation.unit
    operation.queued_by = (
        1 << int64(operation.pipe) | operation.wakes | (RECORDED if plain else ALWAYS)
    )
    operation.ring = operation.pipe * RING
    return row, turn


@inlined
def _settling_passes(instructions: np.ndarray, row: int, depth: int) -> int:
    """After how many passes of a row's loop every queue holds only the loop's instructions."""
    while instructions[row, isa.LOOP_ROWS] == 0:
        row += 1
    first, fewest = row + 1 - instructions[row, isa.LOOP_ROWS], depth
    for pipe in range(isa.PIPE_COUNT):
        entries = 0
        for other in range(first, row + 1):
            entries += instructions[other, isa.PIPE] == pipe
        fewest = min(fewest, entries) if entries else fewest
    return 1 + (depth + fewest - 1) // fewest


@compiled
def room_needed(instructions: np.ndarray, depth: int) -> tuple[int, int, int]:
    """The most operations and copies that a program can turn into, and its number of loops."""
    operations = copies = loops = written = 0
    for row in range(len(instructions)):
        passes, pipe = instructions[row, isa.PASSES], instructions[row, isa.PIPE]
        if not written:
            written = (
                min(passes, _settling_passes(instructions, row, depth) + 2) if passes > 1 else 1
            )
        operations += written
        if isa.is_work(instructions[row, isa.OP]) and pipe in (isa.MTE2, isa.FIXPIPE, isa.MTE3):
            copies += written
        if passes == 1 or instructions[row, isa.LOOP_ROWS]:
            loops, written = loops + (passes > 1), 0
    return operations, copies + 1, loops


@inlined
def _add_stretch(code: Code, number: int, stop: int, passes: int) -> int:
    """The operations from the end of the stretch before, up to `stop`. Returns the next number."""
    stretch = code.stretches[number]
    stretch.first, stretch.stop, stretch.passes = code.stretches[number - 1].stop, stop, passes
    for operation in code.operations[stretch.first : stop]:
        stretch.work[operation.pipe] += operation.occupancy
        stretch.issue += operation.issue
        operation.number = stretch.counts[operation.pipe]
        stretch.counts[operation.pipe] += 1
    return number + 1


@inlined
def _is_repeat(instructions: np.ndarray, row: int, earlier: Any) -> bool:
    """Whether an operation of an earlier pass is made again from this row on. One that ends its
    pass may not be, as what follows it may differ."""
    last = earlier.rows[index(earlier.entries - 1)]
    within = last + 1 == row + earlier.entries and not instructions[last, isa.LOOP_ROWS]
    return earlier.rows[0] == row and within


@inlined
def _lower(
    tables: Tables,
    prices: Prices,
    code: Code,
    copies: np.ndarray,
    routine: int,
    copied: int,
    made: np.ndarray,
) -> tuple[int, int]:
    """Write a routine's operations and stretches. Returns the counts of stretches and copies.
    `made` is room for the operation that was last made from each row."""
    instructions, chip, stretch = tables.instructions, prices.chip[0], code.starts[routine]
    first = count = code.stretches[stretch - 1].stop
    row, turn, stop = tables.routines[routine], 0, tables.routines[routine + 1]
    works, settled, repeating = False, 0, False
    made[row:stop] = first
    while row < stop:
        passes = instructions[index(row), isa.PASSES]
        if turn <= 1:
            settled = 0
        elif not settled:
            settled = _settling_passes(instructions, row, chip.queue_depth)
        if settled and turn == settled and passes > settled + 2 and not repeating:
            stretch, repeating = _add_stretch(code, stretch, count, 1), True
        elif turn > settled and repeating:
            stretch, repeating = _add_stretch(code, stretch, count, passes - turn), False
            turn = passes - 1
        operation, earlier = code.operations[index(count)], code.operations[made[index(row)]]
        if turn and _is_repeat(instructions, row, earlier):
            code.operations[index(count)] = earlier
            operation.turn, row = turn, row + earlier.entries
        else:
            made[index(row)] = count
            row, turn = _fuse(tables, prices, operation, copies[index(copied)], row, turn, stop)
            if records.is_transfer(operation):
                operation.detail, copied = copied, copied + 1
            works |= operation.kind == records.WORK or records.is_transfer(operation)
        count += 1
    stretch = _add_stretch(code, stretch, count, 1)
    code.stretches[stretch - 1].ends = True
    if works:
        code.operations[first].issue += chip.call
        code.stretches[code.starts[routine]].issue += chip.call
    return stretch, copied


@compiled
def price_routines(
    tables: Tables, prices: Prices, code: Code, copies: np.ndarray, scratch: np.ndarray
) -> tuple[int, int, int]:
    """Fill in `code`, whose stretches start as zeros, and `copies`. Returns the `Sizes`."""
    blocks = FIRST_BLOCK
    for storage in tables.storages:
        if storage[isa.LEVEL] == isa.GM:
            storage[isa.FIRST_BLOCK] = blocks
            blocks += storage[isa.GRID] * storage[isa.GRID + 1] * storage[isa.GRID + 2]
    code.stretches[0].ends, code.starts[0], copied = True, 1, 0
    for routine in range(len(tables.routines) - 1):
        stop, copied = _lower(tables, prices, code, copies, routine, copied, scratch)
        stretches, code.starts[routine + 1] = code.stretches[code.starts[routine] : stop], stop
        _measure_queues(code, stretches, scratch, prices.chip[0].queue_depth)
    return blocks, UNUSED + 1 + tables.numbers[_FLAGS, 0], 1 + tables.numbers[_SIGNALS, 0]
