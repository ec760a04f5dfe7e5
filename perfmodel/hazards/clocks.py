"""Vector clocks over a program's steps: finds races, and flags that are set while still set.

Each pipe of each core is a lane. A lane's clock holds, for every lane, one more than the last
step known to have finished. Each block of storage keeps the accesses that can still conflict.
"""

from typing import Any

import numpy as np

from perfmodel.compiled import compiled, inlined, int64
from perfmodel.program import isa
from perfmodel.program.expand import is_empty
from perfmodel.program.flags import signal_peer
from perfmodel.program.order import NONE
from perfmodel.program.walk import offset

RACE, SET_TWICE, OVERFLOW = range(3)
OUT_OF_ROOM = -1
_ACCESS_FIELDS = ("p0", "p1", "r0", "r1", "c0", "c1", "step", "operand", "writes", "next")
ACCESS = np.dtype([(name, "i4") for name in _ACCESS_FIELDS])
_FREE, _USED, _FOUND = range(3)  # of `books`


@inlined
def _report(found: np.ndarray, books: np.ndarray, kind: int, steps: Any, operands: Any) -> None:
    if books[_FOUND] < len(found):
        at = books[_FOUND]
        found[at, 0], found[at, 1], found[at, 2] = kind, steps[0], steps[1]
        found[at, 3], found[at, 4] = operands[0], operands[1]
        books[_FOUND] += 1


@inlined
def _join(into: np.ndarray, row: int, other: np.ndarray, other_row: int) -> None:
    for lane in range(into.shape[1]):
        into[row, lane] = max(into[row, lane], other[other_row, lane])


@inlined
def _visit(
    new: Any,
    cell: int,
    lane: int,
    heads: np.ndarray,
    accesses: np.ndarray,
    lanes: np.ndarray,
    clocks: np.ndarray,
    found: np.ndarray,
    books: np.ndarray,
) -> bool:
    """Check an access against a block's list, drop those that it makes moot, and add it."""
    previous, at = 0, heads[cell]
    while at:
        old = accesses[at]
        following = old.next
        meets = max(old.p0, new.p0) < min(old.p1, new.p1)
        meets &= max(old.r0, new.r0) < min(old.r1, new.r1)
        meets &= max(old.c0, new.c0) < min(old.c1, new.c1)
        ordered = clocks[lane, lanes[old.step]] > old.step
        if meets and (old.writes or new.writes) and not ordered:
            _report(found, books, RACE, (old.step, new.step), (old.operand, new.operand))
        covered = new.p0 <= old.p0 and old.p1 <= new.p1 and new.r0 <= old.r0 and old.r1 <= new.r1
        covered &= new.c0 <= old.c0 and old.c1 <= new.c1
        if covered and (new.writes or (ordered and not old.writes)):
            if previous:
                accesses[previous].next = following
            else:
                heads[cell] = following
            old.next, books[_FREE] = books[_FREE], at
        else:
            previous = at
        at = following
    place = books[_FREE]
    if place:
        books[_FREE] = accesses[place].next
    else:
        books[_USED] += 1
        place = books[_USED]
        if place == len(accesses):
            return False
    accesses[place] = accesses[0]
    accesses[place].next, heads[cell] = heads[cell], place
    return True


@compiled
def follow(
    sequence: np.ndarray,
    rows: np.ndarray,
    turns: np.ndarray,
    calls: np.ndarray,
    cores: np.ndarray,
    lanes: np.ndarray,
    partners: np.ndarray,
    earlier: np.ndarray,
    instructions: np.ndarray,
    operands: np.ndarray,
    shifts: np.ndarray,
    origins: np.ndarray,
    storages: np.ndarray,
    first_cells: np.ndarray,
    cube_cores: int,
    signal_limit: int,
    clocks: np.ndarray,
    pending: np.ndarray,
    spare: np.ndarray,
    held: np.ndarray,
    heads: np.ndarray,
    accesses: np.ndarray,
    books: np.ndarray,
    found: np.ndarray,
) -> int:
    """Walk the steps in order. Returns the hazards found: kind, two steps and two operands each.

    `pending` keeps the clock of each set until its wait; `held[step]` is its row there.
    """
    spares, in_barrier, new = len(spare), 0, accesses[0]
    for position in range(len(sequence)):
        step = sequence[position]
        row, lane = rows[step], lanes[step]
        op = instructions[row, isa.OP]
        clocks[lane, lane] = step + 1
        if op == isa.BARRIER:
            if in_barrier == 0:
                in_barrier = partners[step]
                for other in range(position + 1, position + in_barrier):
                    _join(clocks, lane, clocks, lanes[sequence[other]])
                for other in range(position + 1, position + in_barrier):
                    _join(clocks, lanes[sequence[other]], clocks, lane)
            in_barrier -= 1
        elif op >= isa.WAIT_FLAG:
            _join(clocks, lane, pending, held[partners[step]])
            spare[spares] = held[partners[step]]
            spares += 1
        elif op >= isa.SET_FLAG:
            before = earlier[step]
            for _ in range(signal_limit - 1 if op == isa.SIGNAL else 0):
                before = earlier[before] if before != NONE else before
            if before != NONE:
                wait = partners[before]
                if wait == NONE or clocks[lane, lanes[wait]] <= wait:
                    _report(found, books, SET_TWICE, (before, step), (NONE, NONE))
            if partners[step] != NONE:
                if spares == 0:
                    return OUT_OF_ROOM
                spares -= 1
                held[step] = spare[spares]
                for other in range(clocks.shape[1]):
                    pending[held[step], other] = clocks[lane, other]
        for index in range(instructions[row, isa.COUNT]):
            at, call, core = (
                instructions[row, isa.FIRST] + index,
                calls[step],
                int64(cores[step]),
            )
            if is_empty(operands, at):
                continue
            storage = storages[operands[at, isa.STORAGE]]
            new.p0 = offset(operands, shifts, origins[call], at, 0, turns[step])
            new.r0 = offset(operands, shifts, origins[call], at, 1, turns[step])
            new.c0 = offset(operands, shifts, origins[call], at, 2, turns[step])
            new.p1, new.r1 = new.p0 + operands[at, isa.PLANES], new.r0 + operands[at, isa.ROWS]
            new.c1 = new.c0 + operands[at, isa.COLUMNS]
            new.step, new.operand, new.writes = step, at, index < instructions[row, isa.WRITES]
            inside = min(new.p0, new.r0, new.c0, new.p1, new.r1, new.c1) >= 0
            inside &= new.p1 <= storage[isa.SHAPE] and new.r1 <= storage[isa.SHAPE + 1]
            if not inside or new.c1 > storage[isa.SHAPE + 2]:
                _report(found, books, OVERFLOW, (step, step), (at, at))
                continue
            if not storage[isa.IS_WRITTEN]:
                continue
            if storage[isa.LEVEL] == isa.UB and core < cube_cores:
                peer = instructions[row, isa.DETAIL] // isa.SECOND_CORE + index
                core = signal_peer(core, peer, cube_cores)
            copy = 0 if storage[isa.LEVEL] == isa.GM else core
            deep, high, wide = storage[isa.BLOCK], storage[isa.BLOCK + 1], storage[isa.BLOCK + 2]
            for p in range(new.p0 // deep, (new.p1 - 1) // deep + 1):
                for r in range(new.r0 // high, (new.r1 - 1) // high + 1):
                    for c in range(new.c0 // wide, (new.c1 - 1) // wide + 1):
                        cell = (copy * storage[isa.GRID] + p) * storage[isa.GRID + 1] + r
                        cell = cell * storage[isa.GRID + 2] + c
                        cell += first_cells[operands[at, isa.STORAGE]]
                        if not _visit(
                            new, cell, lane, heads, accesses, lanes, clocks, found, books
                        ):
                            return OUT_OF_ROOM
        if books[_FOUND] == len(found):
            break
    return books[_FOUND]
