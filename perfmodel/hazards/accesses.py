"""The accesses to each block of storage that can still conflict with a later one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from perfmodel.compiled import inlined, record
from perfmodel.machine.topology import CHIP, MEMORIES
from perfmodel.program import isa
from perfmodel.program.addresses import bit_address, nibbles, overlap_groups, placement
from perfmodel.program.order import STEP
from perfmodel.program.program import Program

READ, WRITE, ADD = range(3)  # an ADD is atomic, so two of them do not conflict
# Its box reaches from its first element to its last, whatever steps lie between.
ACCESS = record(("step", STEP), i4="p0 p1 r0 r1 c0 c1 operand storage mode cluster lane time next")
# What the checker keeps of a storage. Buffers that overlap share one cell in each core.
_BY_AXIS = [(name, "i8", (3,)) for name in ("shape", "steps", "block", "grid")]
TRACK = record(*_BY_AXIS, i8="first_cell owner kept")
FREE, USED = range(2)  # of `ends`: the first of the accesses that were dropped, and the last in use


class Accesses(NamedTuple):
    tracks: np.ndarray
    reaches: np.ndarray  # by operand, if buffers overlap: the address of its first bit and last
    cells: np.ndarray  # the first access of each list, or 0
    records: np.ndarray  # record 0 is the access in hand
    ends: np.ndarray


def empty_accesses(program: Program, room: int) -> Accesses:
    table, groups = program.storage_table, overlap_groups(program.storages)
    tracks, base = np.zeros(len(table), TRACK), table[:, isa.BASE]
    tracks["steps"] = table[:, isa.STEP : isa.STEP + 3]
    for name, column in (("shape", isa.SHAPE), ("block", isa.BLOCK), ("grid", isa.GRID)):
        tracks[name] = table[base, column : column + 3]
    tracks["owner"] = [MEMORIES[level].owner for level in table[:, isa.LEVEL]]
    shared = groups >= 0
    tracks["block"][shared], tracks["grid"][shared] = tracks["shape"][shared], 1
    tracks["kept"] = shared | (table[base, isa.IS_WRITTEN] != 0)
    copies = np.where(tracks["owner"] == CHIP, 1, program.core_count)
    holder = np.where(shared, groups, base)
    cells = tracks["grid"].prod(axis=1) * copies * tracks["kept"] * (holder == range(len(table)))
    tracks["first_cell"] = (cells.cumsum() - cells)[holder]
    return Accesses(
        tracks,
        _reaches(program, np.flatnonzero(shared)),
        np.zeros(cells.sum(), np.int32),
        np.empty(room, ACCESS),
        np.zeros(2, np.int64),
    )


def _reaches(program: Program, overlapping: np.ndarray) -> np.ndarray:
    reaches = np.zeros((len(program.operands) if len(overlapping) else 0, 2), np.int64)
    for index in overlapping:
        buffer = program.storages[index]
        own = program.operands[:, isa.STORAGE] == index
        boxes, place = program.operands[own].astype(np.int64), placement(buffer, program.hw)
        first = boxes[:, isa.PLANE : isa.PLANES]
        last = first + (boxes[:, isa.PLANES :] - 1) * buffer.steps
        reaches[own, 0] = bit_address(place, *first.T)
        reaches[own, 1] = bit_address(place, *last.T) + buffer.dtype.bits - 1
    return reaches


@inlined
def may_conflict(old: Any, new: Any, accesses: Accesses) -> bool:
    """Whether two accesses of one cell may touch the same bytes in ways that need an order."""
    if old.mode == new.mode and new.mode != WRITE:
        return False
    if old.storage != new.storage:  # one may be a slice of the other, or they may overlap
        reaches, one, other = accesses.reaches, old.operand, new.operand
        if len(reaches) and reaches[one, 1]:
            return reaches[other, 0] <= reaches[one, 1] and reaches[one, 0] <= reaches[other, 1]
    meets = (old.p0 < new.p1) & (new.p0 < old.p1) & (old.r0 < new.r1) & (new.r0 < old.r1)
    return meets & (old.c0 < new.c1) & (new.c0 < old.c1)


@inlined
def covers(new: Any, old: Any, stepped: bool) -> bool:
    """Whether an access touches every element that an older one did."""
    if new.storage != old.storage:
        return False
    if stepped and (new.p0 != old.p0 or new.r0 != old.r0 or new.c0 != old.c0):
        return False
    inside = (new.p0 <= old.p0) & (old.p1 <= new.p1) & (new.r0 <= old.r0) & (old.r1 <= new.r1)
    return inside & (new.c0 <= old.c0) & (old.c1 <= new.c1)


@inlined
def drop(accesses: Accesses, cell: int, previous: int, at: int) -> None:
    records = accesses.records
    if previous:
        records[previous].next = records[at].next
    else:
        accesses.cells[cell] = records[at].next
    records[at].next, accesses.ends[FREE] = accesses.ends[FREE], at


@inlined
def add(accesses: Accesses, cell: int) -> bool:
    """Put the access in hand at the head of a cell's list. False if there is no room."""
    records, ends = accesses.records, accesses.ends
    place = ends[FREE]
    if place:
        ends[FREE] = records[place].next
    elif ends[USED] + 1 < len(records):
        place = ends[USED] = ends[USED] + 1
    else:
        return False
    records[place] = records[0]
    records[place].next, accesses.cells[cell] = accesses.cells[cell], place
    return True


def truly_meet(program: Program, one: np.void, other: np.void) -> bool:
    """Whether two accesses that may conflict share a bit, steps and layouts considered."""
    storages = [program.storages[access["storage"]] for access in (one, other)]
    axes = [
        [np.arange(access[f"{x}0"], access[f"{x}1"], s.steps[at]) for at, x in enumerate("prc")]
        for access, s in zip((one, other), storages, strict=True)
    ]
    if storages[0].base == storages[1].base:
        return all(np.isin(mine, theirs).any() for mine, theirs in zip(*axes, strict=True))
    places = [nibbles(s, program.hw, own) for s, own in zip(storages, axes, strict=True)]
    return bool(np.isin(places[0], places[1], kind="table").any())
