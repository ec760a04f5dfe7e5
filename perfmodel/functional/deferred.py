"""Putting off copies and MMADs until their results are needed.

An input that no instruction writes never changes. So a copy of it need only be noted, and whoever
reads the copy can read the input. MMADs that walk along K in such inputs are then one product,
which BLAS does at its full rate. Any other instruction first has the work done that it depends on
or would overwrite, so a buffer holds what the program says whenever it is looked at.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from perfmodel.compiled import compiled, inlined, int64, record
from perfmodel.machine.topology import CUBE_CORE, MEMORIES
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.program import isa
from perfmodel.program.program import Program
from perfmodel.program.walk import offset

_LONGEST_K = 4096  # of one product, which bounds the room for its scaled operands
_LAYERS = 4  # copies noted in one slot, where a ragged tile leaves some of an earlier one showing
_CONSTANT, _ORDINARY = -2, -1  # a storage's place, if it has none among the slots

_OPERAND = record(i8="storage plane row column planes rows columns")
_JOB = record(i8="core row first")  # an instruction to run now, and where its operands begin
_COPY = record(("to", _OPERAND), ("origin", _OPERAND), i8="row")
_ENDS = record(i8="jobs operands core product")  # `product` is the row of its first MMAD, or -1


class Tables(NamedTuple):
    instructions: np.ndarray
    operands: np.ndarray
    shifts: np.ndarray
    origins: np.ndarray
    first_slots: np.ndarray  # by storage
    slot_counts: np.ndarray


class Backlog(NamedTuple):
    """What one cluster has put off."""

    copies: np.ndarray  # by slot, the oldest first
    layers: np.ndarray  # how many each slot has
    product: np.ndarray  # its operands
    current: np.ndarray  # the operands of the instruction in hand
    ends: np.ndarray


class Jobs(NamedTuple):
    jobs: np.ndarray
    operands: np.ndarray


def tables_of(program: Program, overlaps: np.ndarray) -> Tables:
    """Work is put off only in those buffers of a cube core that have one name for their bytes."""
    table, storages = program.storage_table, program.storages
    stepped = {s.base for s in storages if s.base != s.index}
    defers = [MEMORIES[s.level].owner == CUBE_CORE and s.base not in stepped for s in storages]
    counts = table[:, isa.SHAPE].astype(np.int64) * (np.array(defers, bool) & ~overlaps)
    places = np.where(counts, counts.cumsum() - counts, _ORDINARY)
    inputs = np.array([s.role == "input" for s in storages], bool)
    places[inputs & (table[:, isa.IS_WRITTEN] == 0)] = _CONSTANT
    code = program.instructions, program.operands, program.shifts, program.call_origins
    return Tables(*code, places, counts)


def empty_backlog(tables: Tables) -> Backlog:
    slots, most = tables.slot_counts.sum(), tables.instructions[:, isa.COUNT].max(initial=0)
    product, current = np.zeros((2, most), _OPERAND)
    ends = np.array([(0, 0, 0, -1)], _ENDS)
    copies = np.empty((slots, _LAYERS), _COPY)
    return Backlog(copies, np.zeros(slots, np.int64), product, current, ends)


def due(tables: Tables, backlog: Backlog, steps: np.ndarray) -> Jobs:
    """What a cluster must run for its next steps of work, with each operand's box worked out."""
    room = len(steps) + backlog.copies.size + 1
    out = Jobs(np.empty(room, _JOB), np.empty(room * len(backlog.current), _OPERAND))
    jobs, operands = _follow(tables, backlog, steps, out)
    return Jobs(out.jobs[:jobs], out.operands[:operands])


@inlined
def _emit(backlog: Backlog, out: Jobs, row: int, count: int) -> int:
    """Add a job. Returns the place of its operands, to be filled in."""
    ends = backlog.ends[0]
    job = out.jobs[ends.jobs]
    job.core, job.row, job.first = ends.core, row, ends.operands
    ends.jobs, ends.operands = ends.jobs + 1, ends.operands + count
    return job.first


@inlined
def _run(tables: Tables, backlog: Backlog, out: Jobs, row: int, operands: np.ndarray) -> None:
    count = tables.instructions[row, isa.COUNT]
    first = _emit(backlog, out, row, count)
    for index in range(count):
        out.operands[first + index] = operands[index]


@inlined
def _run_product(tables: Tables, backlog: Backlog, out: Jobs) -> None:
    ends = backlog.ends[0]
    if ends.product >= 0:
        _run(tables, backlog, out, ends.product, backlog.product)
        ends.product = -1


@inlined
def _run_copies(backlog: Backlog, out: Jobs, slot: int) -> None:
    for layer in range(backlog.layers[slot]):
        copy = backlog.copies[slot, layer]
        first = _emit(backlog, out, copy.row, 2)
        out.operands[first], out.operands[first + 1] = copy.to, copy.origin
    backlog.layers[slot] = 0


@inlined
def _slot(tables: Tables, box: Any) -> int:
    """The one slot that a box lies in, or -1."""
    inside = box.planes == 1 and 0 <= box.plane < tables.slot_counts[box.storage]
    return tables.first_slots[box.storage] + box.plane if inside else -1


@inlined
def _holds(outer: Any, box: Any) -> bool:
    rows = (outer.row <= box.row) & (box.row + box.rows <= outer.row + outer.rows)
    columns = box.column + box.columns <= outer.column + outer.columns
    return rows & columns & (outer.column <= box.column)


@inlined
def _trace(tables: Tables, backlog: Backlog, box: Any) -> bool:
    """Turn a box that is read into the box of a constant with the same values, if one is known."""
    if tables.first_slots[box.storage] == _CONSTANT or box.planes <= 0:  # or an absent bias
        return True
    slot = _slot(tables, box)
    if slot < 0 or backlog.layers[slot] == 0:
        return False
    copy = backlog.copies[slot, backlog.layers[slot] - 1]
    if not _holds(copy.to, box):
        return False
    box.storage, box.plane = copy.origin.storage, copy.origin.plane
    box.row += copy.origin.row - copy.to.row
    box.column += copy.origin.column - copy.to.column
    return True


@inlined
def _note_copy(backlog: Backlog, out: Jobs, row: int, slot: int) -> None:
    """Copies that this one wholly overwrites are never run."""
    to, copies, layers = backlog.current[0], backlog.copies[slot], backlog.layers
    while layers[slot] and _holds(to, copies[layers[slot] - 1].to):
        layers[slot] -= 1
    if layers[slot] == _LAYERS:
        _run_copies(backlog, out, slot)
    copy = copies[layers[slot]]
    copy.to, copy.origin, copy.row = to, backlog.current[1], row
    layers[slot] += 1


@inlined
def _follows(old: Any, new: Any, down: bool, across: bool) -> bool:
    """Whether a box goes on where another ends, down or across; or with neither, is the same."""
    same = (old.storage == new.storage) & (old.plane == new.plane)
    rows = (new.row == old.row + old.rows * down) & (down | (new.rows == old.rows))
    columns = new.column == old.column + old.columns * across
    return same & rows & columns & (across | (new.columns == old.columns))


@inlined
def _lengthen_product(tables: Tables, backlog: Backlog, row: int) -> bool:
    """Join the MMAD in hand to the product, if it goes on along K. The operands are c, a, b,
    perhaps their scales, and perhaps the bias, which only a first MMAD uses."""
    old, new, first = backlog.product, backlog.current, backlog.ends[0].product
    if first < 0 or tables.instructions[row, isa.VALUE]:
        return False
    k, pairs = old[1].columns, (tables.instructions[row, isa.COUNT] - 1) // 2
    if k >= _LONGEST_K or pairs != (tables.instructions[first, isa.COUNT] - 1) // 2:
        return False
    if pairs > 1 and not k == old[3].columns * MX_BLOCK == old[4].rows * MX_BLOCK:
        return False
    for index in range(1 + 2 * pairs):  # K runs across a and its scales, and down b and its
        if not _follows(old[index], new[index], index > 0 and index % 2 == 0, index % 2 == 1):
            return False
    for index in range(1, 1 + 2 * pairs, 2):
        old[index].columns += new[index].columns
        old[index + 1].rows += new[index + 1].rows
    return True


@inlined
def _put_off(tables: Tables, backlog: Backlog, out: Jobs, row: int) -> bool:
    """False if the instruction in hand must run now. Even so, it may read from constants."""
    instruction, operands = tables.instructions[row], backlog.current
    op, slot = instruction[isa.OP], _slot(tables, operands[0])
    is_copy = op == isa.COPY and not instruction[isa.DETAIL] & isa.TRANSPOSE
    if slot < 0 or not (is_copy or op == isa.MMAD):
        return False
    constant = True
    for index in range(1, instruction[isa.COUNT]):
        constant &= _trace(tables, backlog, operands[index])
    if constant and is_copy:
        _note_copy(backlog, out, row, slot)
    elif constant and not _lengthen_product(tables, backlog, row):
        _run_product(tables, backlog, out)
        backlog.ends[0].product = row
        for index in range(instruction[isa.COUNT]):
            backlog.product[index] = operands[index]
    return constant


@inlined
def _catch_up(tables: Tables, backlog: Backlog, out: Jobs, box: Any) -> None:
    """Run whatever was put off in the slots of a box."""
    if box.storage == backlog.product[0].storage:
        _run_product(tables, backlog, out)
    end = min(box.plane + box.planes, tables.slot_counts[box.storage])
    for plane in range(max(box.plane, 0), end):
        _run_copies(backlog, out, tables.first_slots[box.storage] + plane)


@compiled
def _follow(tables: Tables, backlog: Backlog, steps: np.ndarray, out: Jobs) -> tuple[int, int]:
    ends, operands, shifts = backlog.ends[0], tables.operands, tables.shifts
    ends.jobs = ends.operands = 0
    for step in steps:
        row, ends.core, origins = int64(step.row), step.core, tables.origins[step.call]
        count = tables.instructions[row, isa.COUNT]
        for index in range(count):
            box, at = backlog.current[index], tables.instructions[row, isa.FIRST] + index
            box.storage, box.planes = operands[at, isa.STORAGE], operands[at, isa.PLANES]
            box.rows, box.columns = operands[at, isa.ROWS], operands[at, isa.COLUMNS]
            box.plane = offset(operands, shifts, origins, at, 0, step.turn)
            box.row = offset(operands, shifts, origins, at, 1, step.turn)
            box.column = offset(operands, shifts, origins, at, 2, step.turn)
        if not _put_off(tables, backlog, out, row):
            for index in range(count):
                _catch_up(tables, backlog, out, backlog.current[index])
            _run(tables, backlog, out, row, backlog.current)
    return ends.jobs, ends.operands
